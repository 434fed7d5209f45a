//! `package-lock.yml`, which dbt reads and writes alike.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use sha1::{Digest, Sha1};

use super::source::Source;
use crate::base::{Kind, Span, Value};
use crate::project::{PackageEntry, Project, yaml};

const LOCK_FILE: &str = "package-lock.yml";

/// A package that has been fetched.
#[derive(Clone)]
pub(super) struct Pinned {
    /// With one version, or a commit.
    pub(super) source: Source,
    /// The name in its `dbt_project.yml`.
    pub(super) name: String,
    pub(super) directory: PathBuf,
}

/// `None` if there is no lock file, or if it is for another list of packages.
pub(super) fn read(project: &Project, hash: &str) -> Result<Option<Vec<Source>>> {
    let Ok(text) = std::fs::read_to_string(project.root().directory.join(LOCK_FILE)) else {
        return Ok(None);
    };
    let broken = |why: String| anyhow!("{LOCK_FILE}: {why}; `--upgrade` writes it anew");
    let lock = yaml::parse(text.trim_start_matches('\u{feff}'), Span::NOWHERE.file);
    let lock = lock.map_err(|error| broken(error.message))?;
    if lock.get("sha1_hash").is_none_or(|it| it.to_string() != hash) {
        return Ok(None);
    }
    let entries = project.package_entries(lock.get("packages").unwrap_or(&Value::NULL));
    entries.map_err(broken)?.iter().map(Source::read).try_collect().map(Some)
}

pub(super) fn write(project: &Project, pinned: &[Pinned], hash: &str) -> Result<()> {
    let mut text = "packages:\n".to_owned();
    for Pinned { source, name, .. } in pinned {
        let mut fields = match source {
            Source::Hub { package, versions, .. } => {
                vec![("package", Some(package)), ("version", versions.first())]
            }
            Source::Git { url, revision, subdirectory } => vec![
                ("git", Some(&url.written)),
                ("revision", revision.as_ref()),
                ("subdirectory", subdirectory.as_ref()),
            ],
            Source::Tarball { url, .. } => vec![("tarball", Some(&url.written))],
            Source::Local { path } => vec![("local", Some(&path.written))],
        };
        fields.push(("name", Some(name)));
        let fields = fields.into_iter().sorted().filter_map(|(key, it)| Some((key, scalar(it?))));
        writeln!(text, "  - {}", fields.map(|(key, it)| format!("{key}: {it}")).join("\n    "))?;
    }
    writeln!(text, "sha1_hash: {}", scalar(hash))?;
    std::fs::write(project.root().directory.join(LOCK_FILE), text)
        .with_context(|| format!("cannot write {LOCK_FILE}"))
}

/// Quoted only if YAML would otherwise read something else.
fn scalar(text: &str) -> String {
    let read = yaml::parse_mapping(&format!("key: {text}")).ok();
    match read.is_some_and(|it| it.get("key").and_then(Value::as_str) == Some(text)) {
        true => text.to_owned(),
        false => serde_json::Value::from(text).to_string(),
    }
}

/// dbt's digest of a list of packages: each with its defaults, as Python writes JSON.
pub(super) fn hash(asked: &[PackageEntry]) -> String {
    let line = |entry: &PackageEntry| {
        let has = |key| entry.rendered.get(key).is_some();
        let keys = match () {
            _ if has("package") => "package version install_prerelease",
            _ if has("git") => "git revision warn-unpinned subdirectory",
            _ if has("tarball") => "tarball",
            _ => "local",
        };
        let field = |key| match entry.rendered.get(key) {
            Some(value) => (key, value.clone()),
            None => (key, (key == "install_prerelease").then_some(false).into()),
        };
        let fields = keys.split(' ').chain(has("name").then_some("name")).map(field);
        python_json(&Value::map(fields.chain([("unrendered", entry.written.clone())])))
    };
    let digest = Sha1::digest(asked.iter().map(line).sorted().join("\n"));
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn python_json(value: &Value) -> String {
    match &value.kind {
        Kind::List(items) => format!("[{}]", items.iter().map(python_json).join(", ")),
        Kind::Map(entries) => {
            let sorted = entries.iter().sorted_by_key(|(key, _)| key.as_str());
            let entry = |(key, it): &(Value, Value)| [key, it].map(python_json).join(": ");
            format!("{{{}}}", sorted.map(entry).join(", "))
        }
        _ => {
            let json = serde_json::to_string(value).unwrap_or_default();
            let escaped = |unit: u16| match u8::try_from(unit) {
                Ok(byte @ ..128) => char::from(byte).to_string(),
                _ => format!("\\u{unit:04x}"),
            };
            json.encode_utf16().map(escaped).collect()
        }
    }
}
