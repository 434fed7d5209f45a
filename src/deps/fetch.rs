//! Brings packages into a scratch directory: over HTTP, or with the user's own `git`.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use url::Url;

use super::hub::Listing;
use super::lock::Pinned;
use super::source::{Location, Source};
use crate::config::is_loopback;
use crate::project::{PROJECT_FILE, PackageEntry, Project};

const HUB: &str = "https://hub.getdbt.com/";
const MAX_DOWNLOAD_BYTES: usize = 256 << 20;
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

pub(super) struct Fetcher<'a> {
    project: &'a Project,
    scratch: &'a Path,
    runtime: &'a tokio::runtime::Handle,
    listings: Mutex<FxHashMap<String, Arc<Listing>>>,
    fetched: Mutex<FxHashMap<Source, Pinned>>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(
        project: &'a Project,
        scratch: &'a Path,
        runtime: &'a tokio::runtime::Handle,
    ) -> Fetcher<'a> {
        let (listings, fetched) = Default::default();
        Fetcher { project, scratch, runtime, listings, fetched }
    }

    /// The packages that `source` asks for in turn.
    pub(super) fn needs(&self, source: &Source) -> Result<Vec<PackageEntry>> {
        let entries = match source {
            Source::Hub { package, versions, takes_prereleases } => {
                let listing = self.listing(package)?;
                let (_, release) = listing.choose(versions, *takes_prereleases)?;
                self.project.package_entries(&(&release.packages).into())
            }
            _ => self.project.packages_asked_in(&self.fetch(source)?.directory),
        };
        entries.map_err(anyhow::Error::msg)
    }

    /// All at once, since each waits on the network.
    pub(super) fn all(&self, sources: &[Source]) -> Result<Vec<Pinned>> {
        std::thread::scope(|scope| {
            let start = |source: &'_ Source| {
                let (thread, source) = (std::thread::Builder::new(), source.clone());
                let fetch = move || self.fetch(&source).with_context(|| source.to_string());
                thread.stack_size(crate::template::STACK_SIZE).spawn_scoped(scope, fetch)
            };
            let threads = sources.iter().map(start).collect::<Result<Vec<_>, _>>()?;
            let ends = threads.into_iter().map(|thread| thread.join());
            ends.map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    fn fetch(&self, wanted: &Source) -> Result<Pinned> {
        if let Some(pinned) = self.fetched.lock().get(wanted) {
            return Ok(pinned.clone());
        }
        let (place, mut source) =
            (tempfile::tempdir_in(self.scratch)?.keep().join("package"), wanted.clone());
        std::fs::create_dir(&place)?;
        let directory = match &mut source {
            Source::Hub { package, versions, takes_prereleases } => {
                let listing = self.listing(package)?;
                let (version, release) = listing.choose(versions, *takes_prereleases)?;
                *versions = vec![version.to_owned()];
                unpack(&self.get(&release.downloads.tarball)?, &place)?
            }
            Source::Tarball { url, .. } => unpack(&self.get(guarded(url)?)?, &place)?,
            Source::Git { url, revision, subdirectory } => {
                *revision =
                    Some(self.check_out(url, revision.as_deref().unwrap_or("HEAD"), &place)?);
                let inner = place.join(subdirectory.as_deref().unwrap_or_default());
                let inner = inner.canonicalize().context("there is no such `subdirectory`")?;
                ensure!(inner.starts_with(place.canonicalize()?), "`subdirectory` leads out of it");
                inner
            }
            Source::Local { path } => (self.project.root().directory.join(&path.rendered))
                .canonicalize()
                .context("cannot open this directory")?,
        };
        let name = self.project.name_in(&directory).map_err(anyhow::Error::msg)?;
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        ensure!(is_name, "its name `{name}` has more than letters, digits and underscores");
        let pinned = Pinned { source, name, directory };
        self.fetched.lock().insert(wanted.clone(), pinned.clone());
        Ok(pinned)
    }

    fn listing(&self, package: &str) -> Result<Arc<Listing>> {
        if let Some(listing) = self.listings.lock().get(package) {
            return Ok(listing.clone());
        }
        let is_part = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let is_name = package.split_once('/').is_some_and(|it| is_part(it.0) && is_part(it.1));
        ensure!(is_name, "a package of the hub has a name such as `dbt-labs/dbt_utils`");
        let hub = self.project.options().env_var("DBT_PACKAGE_HUB_URL").unwrap_or(HUB.into());
        let json = self.get(&format!("{}/api/v1/{package}.json", hub.trim_end_matches('/')))?;
        let listing: Arc<Listing> =
            serde_json::from_slice(&json).context("the hub's answer is not a list of releases")?;
        self.listings.lock().insert(package.to_owned(), listing.clone());
        Ok(listing)
    }

    fn get(&self, url: &str) -> Result<Vec<u8>> {
        let url = Url::parse(url).context("this is not a URL")?;
        let host = url.host_str().unwrap_or_default().to_owned();
        crate::warehouse::install_crypto();
        let mut client = reqwest::Client::builder()
            .user_agent(concat!("dbt-fanout/", env!("CARGO_PKG_VERSION")))
            .https_only(url.scheme() == "https")
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(60));
        if is_loopback(&host) {
            client = client.no_proxy();
        }
        let download = async {
            let mut response = client.build()?.get(url).send().await?.error_for_status()?;
            let mut body = Vec::new();
            while let Some(chunk) =
                response.chunk().await?.filter(|_| body.len() <= MAX_DOWNLOAD_BYTES)
            {
                body.extend_from_slice(&chunk);
            }
            Ok(body)
        };
        let body = self.runtime.block_on(download).map_err(reqwest::Error::without_url);
        let body = body.with_context(|| format!("cannot get it from {host}"))?;
        ensure!(
            body.len() <= MAX_DOWNLOAD_BYTES,
            "it is larger than {} MiB",
            MAX_DOWNLOAD_BYTES >> 20
        );
        Ok(body)
    }

    /// Gives the commit. The repository is kept apart, so no address stays among the files.
    fn check_out(&self, url: &Location, revision: &str, place: &Path) -> Result<String> {
        ensure!(!revision.starts_with('-') && !revision.contains(':'), "that is no revision");
        let repository = place.with_extension("git");
        let git = |arguments: &[&str]| {
            let mut command = Command::new("git");
            command.args(arguments).env("GIT_DIR", &repository).env("GIT_WORK_TREE", place);
            // Under a hook of the project's own repository, this names that repository's index.
            command.env_remove("GIT_INDEX_FILE").current_dir(&self.project.root().directory);
            let output = command.output().context("cannot start `git`")?;
            let [out, error] =
                [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
            match output.status.success() {
                true => Ok(out.trim().to_owned()),
                false => Err(anyhow!(error.trim().replace(&url.rendered, &url.to_string()))),
            }
        };
        let address = guarded(url)?;
        git(&["init", "--quiet"])?;
        // A server gives a branch, a tag or a whole commit id alone. Any other name needs the history.
        let target = match git(&["fetch", "--quiet", "--depth=1", "--", address, revision]) {
            Ok(_) => "FETCH_HEAD",
            Err(_) => git(&["fetch", "--quiet", "--", address, "+refs/*:refs/fetched/*"])
                .map(|_| revision)?,
        };
        let commit = git(&["rev-parse", "--verify", "--quiet", &format!("{target}^{{commit}}")]);
        let commit = commit.ok().context("the repository has no such revision")?;
        git(&["checkout", "--quiet", "--force", "--detach", &commit])?;
        Ok(commit)
    }
}

/// The address, unless it would carry a token over plain HTTP.
fn guarded(location: &Location) -> Result<&str> {
    if let Ok(url) = Url::parse(&location.rendered)
        && url.scheme() == "http"
        && !url.host_str().is_some_and(is_loopback)
        && (!url.username().is_empty()
            || url.password().is_some()
            || location.written.contains("DBT_ENV_SECRET"))
    {
        bail!("this would send credentials over plain HTTP: use https");
    }
    Ok(&location.rendered)
}

/// Gives the directory of the package. Links are left out, since they could lead anywhere.
fn unpack(archive: &[u8], place: &Path) -> Result<PathBuf> {
    let mut archive =
        tar::Archive::new(flate2::read::GzDecoder::new(archive).take(MAX_UNPACKED_BYTES));
    let mut unpack = || -> Result<()> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            ensure!(
                !entry.path()?.components().any(|it| it == Component::ParentDir),
                "a path has `..`"
            );
            if entry.header().entry_type().is_file() {
                entry.unpack_in(place)?;
            }
        }
        Ok(())
    };
    unpack().context("this is not a usable .tar.gz")?;
    ensure!(archive.into_inner().limit() > 0, "it unpacks to more than 1 GiB");
    let inner = std::fs::read_dir(place)?.flatten().map(|entry| entry.path());
    let mut directories = [place.to_owned()].into_iter().chain(inner);
    directories.find(|it| it.join(PROJECT_FILE).is_file()).context("it holds no dbt project")
}
