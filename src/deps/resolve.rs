//! Finds the packages that packages need, and one version of each that suits all who ask.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::fetch::Fetcher;
use super::source::Source;
use crate::project::PackageEntry;

const MAX_PACKAGES: usize = 500;

/// As in dbt, requirements only ever add up: one that a superseded release made still holds.
pub(super) fn resolve(fetcher: &Fetcher<'_>, asked: &[PackageEntry]) -> Result<Vec<Source>> {
    let mut wanted: Vec<Source> = Vec::new();
    let mut pending = asked.to_vec();
    while !pending.is_empty() {
        let mut changed = Vec::new();
        for entry in std::mem::take(&mut pending) {
            changed.extend(add(&mut wanted, Source::read(&entry)?)?);
        }
        ensure!(wanted.len() <= MAX_PACKAGES, "there are more than {MAX_PACKAGES} packages");
        for source in changed.into_iter().unique().map(|place| &wanted[place]) {
            pending.extend(fetcher.needs(source).with_context(|| source.to_string())?);
        }
    }
    Ok(wanted)
}

/// Gives the place of the package if this asks anything new of it.
fn add(wanted: &mut Vec<Source>, new: Source) -> Result<Option<usize>> {
    let Some(place) = wanted.iter().position(|it| it.identity() == new.identity()) else {
        wanted.push(new);
        return Ok(Some(wanted.len() - 1));
    };
    let before = wanted[place].clone();
    match (&mut wanted[place], &new) {
        (Source::Hub { versions, .. }, Source::Hub { versions: more, .. }) => {
            *versions = versions.iter().chain(more).unique().cloned().collect();
        }
        (Source::Git { revision: own @ None, .. }, Source::Git { revision, .. }) => {
            own.clone_from(revision);
        }
        (Source::Git { revision: own, .. }, Source::Git { revision, .. }) => ensure!(
            revision.is_none() || *own == *revision,
            "one repository is asked for twice: {before}, and {new}"
        ),
        _ => {}
    }
    Ok((wanted[place] != before).then_some(place))
}
