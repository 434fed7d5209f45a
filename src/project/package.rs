//! The root project or an installed package: its `dbt_project.yml`, and the files that it lists.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;

use super::config::is_rendered_late;
use super::files::slashed;
use super::yaml::Renderer;
use super::{Files, Options, PROJECT_FILE, Target};
use crate::base::{Code, Diagnostic, FileId, Value};

pub struct Package {
    pub name: Arc<str>,
    pub directory: PathBuf,
    pub is_root: bool,
    /// `dbt_project.yml`, rendered but for its vars and hooks.
    pub settings: Value,
    /// The same, unrendered.
    pub(super) written: Value,
    pub resources: Vec<Resource>,
}

#[derive(Debug, Clone)]
pub struct Resource {
    pub role: Role,
    pub file: FileId,
    /// From the directory that it was found in, such as `staging/orders.sql` under `models`.
    pub path: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Model,
    Seed,
    /// `{% snapshot %}` blocks.
    Snapshots,
    /// A singular test.
    Test,
    /// Rows for unit tests.
    Fixture,
    Analysis,
    Function,
    /// Macros or generic tests.
    Macros,
    Properties,
    /// Markdown with `{% docs %}` blocks.
    Docs,
}

/// A setting that lists directories, its default, and the role of each kind of file in them.
type Listing = (&'static str, &'static str, &'static [(&'static str, Role)]);

const LISTINGS: &[Listing] = &[
    ("model-paths", "models", &[("sql", Role::Model), ("py", Role::Model)]),
    ("seed-paths", "seeds", &[("csv", Role::Seed)]),
    ("snapshot-paths", "snapshots", &[("sql", Role::Snapshots)]),
    ("analysis-paths", "analyses", &[("sql", Role::Analysis)]),
    ("macro-paths", "macros", &[("sql", Role::Macros)]),
    ("test-paths", "tests", &[("sql", Role::Test), ("csv", Role::Fixture)]),
    ("function-paths", "functions", &[("sql", Role::Function), ("py", Role::Function)]),
];

impl Resource {
    /// The file's name without its extension.
    pub fn stem(&self) -> &str {
        stem(&self.path)
    }
}

pub(super) fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.rsplit_once('.').map_or(name, |it| it.0)
}

impl Package {
    pub(super) fn load(
        options: &Arc<Options>,
        target: &Target,
        files: &mut Files,
        directory: &Path,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Package, Diagnostic> {
        let file = files.open(&directory.join(PROJECT_FILE));
        let written = file.yaml().clone()?;
        let is_late = |key: &str| {
            matches!(key, "vars" | "on-run-start" | "on-run-end" | "query-comment")
                || is_rendered_late(key)
        };
        let renderer = Renderer::new(options, Some(&target.context), Vec::new());
        let settings = renderer.render(&written, &is_late, problems);
        let name = settings.get("name").and_then(Value::as_str).ok_or_else(|| {
            Diagnostic::new(Code::MissingKey, file.start(), "the project has no `name`")
                .help("add a line such as `name: shop`")
        })?;
        let mut package = Package {
            name: name.into(),
            directory: directory.to_owned(),
            is_root: directory == options.project_dir,
            settings,
            written,
            resources: Vec::new(),
        };
        package.resources = package.list(files);
        Ok(package)
    }

    pub(super) fn empty(directory: &Path) -> Package {
        let (name, resources) = Default::default();
        Package {
            name,
            directory: directory.into(),
            is_root: true,
            settings: Value::NULL,
            written: Value::NULL,
            resources,
        }
    }

    /// dbt's `project_id`.
    pub fn hashed_name(&self) -> String {
        super::python::md5(&self.name)
    }

    fn list(&self, files: &mut Files) -> Vec<Resource> {
        let (ignored, _) = Gitignore::new(self.directory.join(".dbtignore"));
        let mut resources = Vec::new();
        let mut seen = rustc_hash::FxHashSet::default();
        let has_docs_paths = self.settings.get("docs-paths").is_some();
        let shared = [("yml", Role::Properties), ("yaml", Role::Properties), ("md", Role::Docs)];
        let (shared, docs) = shared.split_at(if has_docs_paths { 2 } else { 3 });
        let listings =
            LISTINGS.iter().map(|&(key, default, own)| (key, default, [own, shared].concat()));
        for (setting, default, roles) in
            listings.chain(has_docs_paths.then(|| ("docs-paths", "", docs.to_vec())))
        {
            for directory in self.directories(setting, default) {
                for path in paths_under(&directory, files) {
                    let inner = slashed(path.strip_prefix(&directory).unwrap_or(&path));
                    let Some(role) = role_of(&inner, &roles) else { continue };
                    let is_ignored = !ignored.is_empty()
                        && path.starts_with(&self.directory)
                        && ignored.matched_path_or_any_parents(&path, false).is_ignore();
                    let file = files.open(&path);
                    if is_ignored || !seen.insert(file.id) {
                        continue;
                    }
                    file.role.get_or_init(|| role);
                    resources.push(Resource { role, file: file.id, path: inner.into() });
                }
            }
        }
        resources
    }

    fn directories(&self, setting: &str, default: &str) -> Vec<PathBuf> {
        let paths =
            self.settings.get(setting).map_or_else(|| vec![default], |it| strings(it).collect());
        // Collecting the components drops a leading `./`, which an editor's paths do not have.
        paths.into_iter().map(|path| self.directory.join(path).components().collect()).collect()
    }

    pub(super) fn packages_directory(&self) -> PathBuf {
        let mut directories = self.directories("packages-install-path", "dbt_packages");
        directories.pop().unwrap_or_else(|| self.directory.join("dbt_packages"))
    }

    pub(super) fn installed_directories(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.packages_directory()).into_iter().flatten().flatten();
        let mut directories: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        directories.retain(|directory| directory.join(PROJECT_FILE).is_file());
        directories.sort();
        directories
    }

    /// The search order for each macro namespace.
    pub fn dispatch(&self) -> Vec<(Arc<str>, Vec<Arc<str>>)> {
        let order = |entry: &Value| {
            let namespace = entry.get("macro_namespace")?.as_str()?;
            Some((namespace.into(), strings(entry.get("search_order")?).map(Into::into).collect()))
        };
        self.settings.get("dispatch").into_iter().flat_map(Value::items).filter_map(order).collect()
    }

    /// The maps of vars that this package gives to the nodes of `package`, the strongest first.
    pub(super) fn vars_for(&self, package: &str) -> impl Iterator<Item = &Value> {
        let vars = self.settings.get("vars");
        vars.and_then(|vars| vars.get(package)).into_iter().chain(vars)
    }
}

fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_str().into_iter().chain(value.items().iter().filter_map(Value::as_str))
}

/// In order, with those that so far exist only in the editor.
fn paths_under(directory: &Path, files: &Files) -> Vec<PathBuf> {
    let walk =
        ignore::WalkBuilder::new(directory).standard_filters(false).follow_links(true).build();
    let on_disk = walk.flatten().filter(|entry| entry.file_type().is_some_and(|it| it.is_file()));
    let unsaved = files.unsaved().filter(|path| path.starts_with(directory));
    let mut paths: Vec<PathBuf> = on_disk.map(ignore::DirEntry::into_path).collect();
    paths.extend(unsaved.map(|path| path.to_path_buf()));
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

fn role_of(path: &str, roles: &[(&str, Role)]) -> Option<Role> {
    let name = path.rsplit('/').next()?;
    // As in dbt, these are editors' backups and lock files.
    let (_, extension) = name.rsplit_once('.').filter(|_| !name.starts_with(['.', '#', '~']))?;
    let &(_, role) = roles.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension))?;
    match (role, path.split_once('/').map(|it| it.0)) {
        (Role::Test, Some("generic")) => Some(Role::Macros),
        (Role::Test | Role::Fixture, Some("fixtures")) => Some(Role::Fixture),
        (Role::Fixture, _) => None,
        _ => Some(role),
    }
}
