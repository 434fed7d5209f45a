//! What dbt's package hub says of a package, and the choice of its version.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use semver::Version;
use serde::Deserialize;
use serde_json::Value as Json;

use super::source::requirements;
use crate::template::DBT_VERSION;

#[derive(Deserialize)]
pub(super) struct Listing {
    versions: BTreeMap<String, Release>,
}

#[derive(Deserialize)]
pub(super) struct Release {
    #[serde(default)]
    pub(super) packages: Json,
    #[serde(default)]
    require_dbt_version: Json,
    pub(super) downloads: Downloads,
}

#[derive(Deserialize)]
pub(super) struct Downloads {
    pub(super) tarball: String,
}

impl Listing {
    /// The newest release that meets all of `wanted`, and that runs on our version of dbt.
    pub(super) fn choose(
        &self,
        wanted: &[String],
        takes_prereleases: bool,
    ) -> Result<(&str, &Release)> {
        let bounds: Vec<Bound> = wanted.iter().map(|it| Bound::parse(it)).try_collect()?;
        let takes_prereleases =
            takes_prereleases || bounds.iter().any(|it| !it.version.pre.is_empty());
        let dbt = version(DBT_VERSION)?;
        let fits = |release: &Release| {
            let needs = requirements(&(&release.require_dbt_version).into());
            needs.iter().flat_map(|it| Bound::parse(it)).all(|it| it.allows(&dbt))
        };
        let releases = self.versions.iter().filter(|(_, release)| fits(release));
        let releases = releases.filter_map(|(name, it)| Some((version(name).ok()?, name, it)));
        let releases = releases.filter(|it| takes_prereleases || it.0.pre.is_empty());
        let releases = releases.sorted_by(|a, b| b.0.cmp(&a.0)).collect_vec();
        let chosen = releases.iter().find(|it| bounds.iter().all(|bound| bound.allows(&it.0)));
        chosen.map(|&(_, name, release)| (name.as_str(), release)).with_context(|| {
            let newest = releases.iter().take(5).map(|it| it.1).join(", ");
            format!("no release for dbt {DBT_VERSION} meets all of that; the newest are: {newest}")
        })
    }
}

/// Unlike Cargo's, a bare version means exactly that one.
struct Bound {
    operator: String,
    version: Version,
}

impl Bound {
    fn parse(text: &str) -> Result<Bound> {
        let rest = text.trim_start_matches(['<', '>', '=']);
        Ok(Bound {
            operator: text[..text.len() - rest.len()].into(),
            version: version(rest.trim())?,
        })
    }

    fn allows(&self, version: &Version) -> bool {
        match version.cmp_precedence(&self.version) {
            std::cmp::Ordering::Less => self.operator.starts_with('<'),
            std::cmp::Ordering::Equal => !matches!(&*self.operator, "<" | ">"),
            std::cmp::Ordering::Greater => self.operator.starts_with('>'),
        }
    }
}

/// dbt also takes `1.0.0b1` for `1.0.0-b1`.
fn version(text: &str) -> Result<Version> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let hyphen = if rest.starts_with(char::is_alphabetic) { "-" } else { "" };
    let spelled = [&text[..text.len() - rest.len()], hyphen, rest].concat();
    spelled.parse().ok().with_context(|| format!("`{text}` is not a version such as `1.2.0`"))
}
