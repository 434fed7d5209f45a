//! Installs a project's packages, with dbt's lock file.
//!
//! Everything is first fetched into a scratch directory, so a failure leaves the installed packages
//! and the lock file as they were.

mod fetch;
mod hub;
mod lock;
mod resolve;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use crate::project::{PROJECT_FILE, Project};
use fetch::Fetcher;
use lock::Pinned;
use source::Source;

#[derive(Debug, Clone, Copy, Default)]
pub struct Request {
    /// Choose versions anew, even if the list of packages has not changed.
    pub upgrade: bool,
    /// Write the lock file, and install nothing.
    pub lock_only: bool,
}

/// Gives a line for each package.
pub fn install(
    project: &Project,
    request: Request,
    runtime: &tokio::runtime::Handle,
) -> Result<Vec<String>> {
    let lines = lock_and_install(project, request, runtime);
    let conceal = |text: &str| project.options().without_secrets(text);
    lines
        .map(|lines| lines.iter().map(|line| conceal(line)).collect())
        .map_err(|error| anyhow!(conceal(&format!("{error:#}"))))
}

fn lock_and_install(
    project: &Project,
    request: Request,
    runtime: &tokio::runtime::Handle,
) -> Result<Vec<String>> {
    let root = &project.root().directory;
    let asked = project.packages_asked_in(root).map_err(anyhow::Error::msg)?;
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let directory = project.packages_directory();
    std::fs::create_dir_all(&directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    let scratch = tempfile::Builder::new().prefix(".fetching").tempdir_in(&directory)?;
    let fetcher = Fetcher::new(project, scratch.path(), runtime);

    let hash = lock::hash(&asked);
    let locked = if request.upgrade { None } else { lock::read(project, &hash)? };
    let sources = match &locked {
        Some(sources) => sources.clone(),
        None => resolve::resolve(&fetcher, &asked)?,
    };
    let pinned = fetcher.all(&sources)?;
    if let Some(name) =
        pinned.iter().map(|it| &*it.name).chain([&*project.root().name]).duplicates().next()
    {
        anyhow::bail!("two of the packages, or a package and the project, are named `{name}`");
    }
    if !request.lock_only {
        replace(root, &directory, scratch.path(), &pinned)?;
    }
    if locked.is_none() {
        lock::write(project, &pinned, &hash)?;
    }
    let verb = if request.lock_only { "Locked" } else { "Installed" };
    Ok(pinned.iter().map(|it| format!("{verb} {}: {}", it.name, it.source)).collect())
}

fn replace(root: &Path, directory: &Path, scratch: &Path, pinned: &[Pinned]) -> Result<()> {
    let (root, directory) = (root.canonicalize()?, directory.canonicalize()?);
    // Elsewhere, what looks like a package that is no longer wanted may be someone's project.
    let is_ours = directory.starts_with(&root) && directory != root;
    let entries = std::fs::read_dir(&directory)?.flatten().map(|entry| entry.path());
    let stale = entries.filter(|path| is_ours && path.join(PROJECT_FILE).is_file());
    let wanted = pinned.iter().map(|it| directory.join(&it.name));
    let replaced: Vec<PathBuf> = stale.chain(wanted).unique().collect();

    let local = pinned.iter().filter(|it| matches!(it.source, Source::Local { .. }));
    for own in local.map(|it| &it.directory).chain([&root]) {
        ensure!(
            replaced.iter().all(|path| !own.starts_with(path)),
            "installing would replace {}: choose another `packages-install-path`",
            own.display()
        );
    }
    // Moving a link moves the link alone, and the scratch directory is removed afterwards.
    for (index, path) in replaced.iter().enumerate().filter(|it| it.1.symlink_metadata().is_ok()) {
        std::fs::rename(path, scratch.join(format!("replaced-{index}")))
            .with_context(|| format!("cannot replace {}", path.display()))?;
    }
    for package in pinned {
        let destination = directory.join(&package.name);
        match package.source {
            Source::Local { .. } => link(&package.directory, &destination),
            _ => std::fs::rename(&package.directory, &destination),
        }
        .with_context(|| format!("cannot install {}", destination.display()))?;
    }
    Ok(())
}

/// Windows lets few users make links, so there a local package is copied.
fn link(package: &Path, destination: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    if std::os::unix::fs::symlink(package, destination).is_ok() {
        return Ok(());
    }
    let files = ignore::Walk::new(package).flatten().map(ignore::DirEntry::into_path);
    let files = files.filter(|path| path.is_file()).collect_vec();
    files.iter().try_for_each(|file| {
        let copy = destination.join(file.strip_prefix(package).unwrap_or(file));
        copy.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::copy(file, copy).map(drop)
    })
}
