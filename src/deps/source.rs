//! Where a package comes from.

use std::fmt;

use anyhow::{Result, bail};

use crate::base::Value;
use crate::project::PackageEntry;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Hub {
        package: String,
        /// Such as `>=1.0.0`. All must hold.
        versions: Vec<String>,
        takes_prereleases: bool,
    },
    Git {
        url: Location,
        revision: Option<String>,
        subdirectory: Option<String>,
    },
    Tarball {
        url: Location,
        name: String,
    },
    Local {
        path: Location,
    },
}

/// A URL or a path. It prints as it was written, since the rendered one may hold a token.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub(super) rendered: String,
    pub(super) written: String,
}

impl Source {
    pub(super) fn read(entry: &PackageEntry) -> Result<Source> {
        let text = |key| entry.rendered.get(key).map(Value::to_string);
        let location = |key| {
            Some(Location { rendered: text(key)?, written: entry.written.get(key)?.to_string() })
        };
        if let Some(package) = text("package") {
            let Some(version) = entry.rendered.get("version") else {
                bail!(
                    "the package `{package}` needs a `version`, such as `[\">=1.0.0\", \"<2.0.0\"]`"
                );
            };
            let takes_prereleases = ["install_prerelease", "install-prerelease"]
                .iter()
                .any(|key| entry.rendered.get(key).is_some_and(Value::is_truthy));
            return Ok(Source::Hub { package, versions: requirements(version), takes_prereleases });
        }
        Ok(match (location("git"), location("tarball").zip(text("name")), location("local")) {
            (Some(url), ..) => {
                Source::Git { url, revision: text("revision"), subdirectory: text("subdirectory") }
            }
            (_, Some((url, name)), _) => Source::Tarball { url, name },
            (.., Some(path)) => Source::Local { path },
            _ if text("private").is_some() => {
                bail!(
                    "a `private` package needs dbt's hosted service: name its repository with `git`"
                )
            }
            _ => bail!("each package needs `package`, `git`, `local`, or `tarball` with `name`"),
        })
    }

    /// The same for two requests of one package, whatever their versions.
    pub(super) fn identity(&self) -> (&str, Option<&str>) {
        match self {
            Source::Hub { package, .. } => (package, None),
            Source::Git { url, subdirectory, .. } => {
                (url.rendered.trim_end_matches(".git"), subdirectory.as_deref())
            }
            Source::Tarball { url: location, .. } | Source::Local { path: location } => {
                (&location.rendered, None)
            }
        }
    }
}

/// From a string with commas, or a list.
pub(super) fn requirements(written: &Value) -> Vec<String> {
    let items = written.as_list().unwrap_or(std::slice::from_ref(written));
    let items = items.iter().filter(|it| !it.is_null()).map(Value::to_string);
    items.flat_map(|it| it.split(',').map(|it| it.trim().to_owned()).collect::<Vec<_>>()).collect()
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed_in = self.written.split_once("://").and_then(|(scheme, rest)| {
            Some((scheme, rest.rsplit_once('@').filter(|_| scheme.starts_with("http"))?.1))
        });
        match signed_in {
            Some((scheme, host)) => write!(f, "{scheme}://{host}"),
            None => f.write_str(&self.written),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Hub { package, versions, .. } => write!(f, "{package} {}", versions.join(", ")),
            Source::Git { url, revision: Some(revision), .. } => write!(f, "{url} at {revision}"),
            Source::Git { url: location, .. }
            | Source::Tarball { url: location, .. }
            | Source::Local { path: location } => location.fmt(f),
        }
    }
}
