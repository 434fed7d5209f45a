//! A dbt project: its files, its nodes with their merged configs, and the graph.
//!
//! A [`Project`] is a snapshot that computes on demand. Loading lists the files and reads only
//! `dbt_project.yml` and the profile; a node is parsed when first asked for. Parsing a node never
//! looks at another node, so an edit to a model invalidates that node alone.

mod call;
mod config;
mod context;
mod docs;
mod dotenv;
mod files;
mod generic;
mod graph;
mod index;
mod lookup;
mod node;
mod options;
mod package;
mod packages;
mod parse;
mod python;
mod record;
mod select;
mod state;
mod target;
mod unit;
mod upstream;
pub mod yaml;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use call::reference_in;
pub use config::Config;
pub use context::{Context, Surroundings};
pub use docs::Doc;
pub use files::{File, Files};
pub use generic::GenericTest;
pub use graph::Graph;
pub use node::{Declaration, Definition, Node, NodeId, NodeKind, RunHook, Version};
pub use options::{Invocation, Options, State, Vars};
pub use package::{Package, Resource, Role};
pub use packages::PackageEntry;
pub use record::Record;
pub use select::{Indirect, Selected, Selection};
pub use target::Target;
pub use unit::{Fixture, Given, Mocks, UnitTest};

use crate::base::{Diagnostic, FileId, Value};
use crate::template::Macros;
use docs::Docs;
use index::Index;

pub const PROJECT_FILE: &str = "dbt_project.yml";

/// Cloning copies pointers, and shares all that has been computed.
#[derive(Clone)]
pub struct Project {
    files: Files,
    setup: Arc<Setup>,
    macros: Arc<OnceLock<Arc<Macros>>>,
    index: Arc<OnceLock<Index>>,
    docs: Arc<OnceLock<Docs>>,
    nodes: OnceLock<Vec<Arc<OnceLock<Node>>>>,
    graph: OnceLock<Value>,
}

/// What an edit invalidated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stale {
    Nothing,
    /// These nodes. Every `NodeId` keeps its meaning.
    Nodes(Vec<NodeId>),
    /// Whatever called a macro of this file. Every `NodeId` keeps its meaning.
    Macros(FileId),
    Everything,
}

/// What loading finds out before any node is looked at.
struct Setup {
    options: Arc<Options>,
    target: Target,
    /// The root project comes first.
    packages: Vec<Arc<Package>>,
    fatal: Option<Diagnostic>,
    problems: Vec<Diagnostic>,
    /// The one finding for whatever is undefined while packages are not installed.
    missing_packages: Option<Diagnostic>,
    /// `selectors.yml` and `dependencies.yml`.
    selectors: FileId,
    dependencies: FileId,
    upstreams: OnceLock<Vec<upstream::Upstream>>,
    /// The manifests of `--state` and of `--defer`. Each is read once, since the command may replace it.
    state: OnceLock<Result<state::Manifest, String>>,
    deferred: OnceLock<Result<state::Manifest, String>>,
}

impl Project {
    /// The nearest directory at or above `start` that holds a `dbt_project.yml`.
    pub fn find_root(start: &Path) -> Option<&Path> {
        start.ancestors().find(|directory| directory.join(PROJECT_FILE).is_file())
    }

    pub fn load(options: Options) -> Project {
        Project::from_files(options, Files::default())
    }

    /// The project as it is on disk now, with this snapshot's unsaved texts.
    pub fn reload(&self, options: Options) -> Project {
        Project::from_files(options, self.files.forgetting_disk())
    }

    /// The same texts, read in another way.
    pub fn with_options(&self, options: Options) -> Project {
        Project::from_files(options, self.files.clone())
    }

    fn from_files(options: Options, mut files: Files) -> Project {
        let setup = Arc::new(Setup::load(options, &mut files));
        let (macros, index, docs, nodes, graph) = Default::default();
        Project { files, setup, macros, index, docs, nodes, graph }
    }

    /// Gives a file its unsaved text or, with `None`, has it read from disk again.
    pub fn edit(&mut self, path: &Path, text: Option<&str>) -> Stale {
        let Some(old) = self.files.replace(path, text) else { return Stale::Nothing };
        let file = self.files[old.id].clone();
        self.graph.take();
        match old.role.get().filter(|_| text.is_some() || path.exists()) {
            Some(Role::Model | Role::Seed | Role::Test | Role::Analysis | Role::Function) => {
                let ids = self.nodes_in(file.id).to_vec();
                if let Some(slots) = self.nodes.get_mut() {
                    ids.iter().for_each(|id| slots[id.index()] = Arc::default());
                }
                Stale::Nodes(ids)
            }
            Some(Role::Macros) if self.defines_the_same_macros(&old, &file) => {
                self.macros = Arc::default();
                self.forget(|node| node.macro_files.contains(&file.id));
                Stale::Macros(file.id)
            }
            Some(Role::Macros) => {
                (self.macros, self.index, self.nodes) = Default::default();
                Stale::Everything
            }
            Some(Role::Docs | Role::Fixture) => {
                self.docs = Arc::default();
                Stale::Everything
            }
            Some(Role::Properties | Role::Snapshots) => {
                (self.index, self.nodes) = Default::default();
                Stale::Everything
            }
            // When it was opened, no package listed it.
            None if old.is_unsaved && text.is_some() && !holds_settings(path) => Stale::Nothing,
            None => {
                *self = self.with_options(self.options().clone());
                Stale::Everything
            }
        }
    }

    fn defines_the_same_macros(&self, old: &File, new: &File) -> bool {
        let names = |file: &File| -> Vec<Arc<str>> {
            file.macros(&self.package_of(file).name).0.iter().map(|it| it.name.clone()).collect()
        };
        names(old) == names(new)
    }

    fn forget(&mut self, is_stale: impl Fn(&Node) -> bool) {
        for slot in self.nodes.get_mut().into_iter().flatten() {
            // An older snapshot may yet fill a slot that it shares, from its own text.
            let is_shared = Arc::strong_count(slot) > 1;
            if slot.get().map_or(is_shared, &is_stale) {
                *slot = Arc::default();
            }
        }
    }

    /// Why this is no usable project, if it is not.
    pub fn fatal(&self) -> Option<&Diagnostic> {
        self.setup.fatal.as_ref()
    }

    /// What is wrong with the project outside its nodes and its docs blocks.
    pub fn problems(&self) -> Vec<Diagnostic> {
        let mut problems = [&self.setup.problems[..], &self.index().problems].concat();
        for (package, file) in self.files_of(Role::Macros) {
            let (macros, errors) = file.macros(&package.name);
            problems.extend_from_slice(errors);
            // A package's macros for other warehouses are none of the user's business.
            if package.is_root {
                problems.extend(macros.iter().filter_map(|it| it.syntax_error()).cloned());
            }
        }
        problems
    }

    pub fn options(&self) -> &Options {
        &self.setup.options
    }

    pub fn target(&self) -> &Target {
        &self.setup.target
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn root(&self) -> &Arc<Package> {
        &self.setup.packages[0]
    }

    pub fn packages(&self) -> &[Arc<Package>] {
        &self.setup.packages
    }

    /// The innermost package that holds `file`, or else the root.
    pub fn package_of(&self, file: &File) -> &Arc<Package> {
        let mut installed = self.packages()[1..].iter();
        installed.find(|package| file.path.starts_with(&package.directory)).unwrap_or(self.root())
    }

    /// Where commands keep what they write.
    pub fn target_directory(&self) -> PathBuf {
        let configured = self.root().settings.get("target-path").and_then(Value::as_str);
        let path = self.options().target_path.as_deref().or(configured.map(Path::new));
        self.root().directory.join(path.unwrap_or(Path::new("target")))
    }

    /// Replaces a JSON file of the target directory in one step, so that two runs never leave a mix.
    pub fn write_artifact(
        &self,
        name: &str,
        content: &impl serde::Serialize,
    ) -> anyhow::Result<()> {
        self.replace_artifact(name, |out| Ok(serde_json::to_writer(out, content)?))
    }

    /// The same, for a file that `write` streams.
    pub fn replace_artifact(
        &self,
        name: &str,
        write: impl FnOnce(&mut (dyn std::io::Write + Send)) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let directory = self.target_directory();
        std::fs::create_dir_all(&directory)?;
        // Unlike the default of `tempfile`, this gives the file the usual permissions.
        let file =
            tempfile::Builder::new().make_in(&directory, |path| std::fs::File::create_new(path))?;
        let mut writer = std::io::BufWriter::with_capacity(1 << 16, file);
        write(&mut writer)?;
        writer.into_inner()?.persist(directory.join(name))?;
        Ok(())
    }

    /// A file's path for people: from the project's root, with forward slashes.
    pub fn display_path(&self, file: FileId) -> String {
        self.relative(&self.files[file].path)
    }

    /// The same, of any path.
    pub fn relative(&self, path: &Path) -> String {
        files::slashed(path.strip_prefix(&self.root().directory).unwrap_or(path))
    }

    /// A file's path from the directory of `package`: dbt's `original_file_path`.
    pub fn path_in(&self, package: &Package, file: FileId) -> String {
        let path = &*self.files[file].path;
        files::slashed(path.strip_prefix(&package.directory).unwrap_or(path))
    }

    /// A switch under `flags` in the project's `dbt_project.yml`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.root().settings.get("flags")?.get(name)?.as_bool()
    }

    fn files_of(&self, role: Role) -> impl Iterator<Item = (&Arc<Package>, &Arc<File>)> {
        self.packages().iter().flat_map(move |package| {
            let resources = package.resources.iter().filter(move |it| it.role == role);
            resources.map(move |resource| (package, &self.files[resource.file]))
        })
    }

    pub fn macros(&self) -> &Arc<Macros> {
        self.macros.get_or_init(|| {
            let of_package = |package: &Arc<Package>| {
                let files = package.resources.par_iter().filter(|it| it.role == Role::Macros);
                let macros = files.flat_map_iter(|it| &self.files[it.file].macros(&package.name).0);
                (package.name.clone(), macros.cloned().collect())
            };
            let packages = self.packages().iter().map(of_package).collect();
            Arc::new(Macros::new(self.root().name.clone(), packages, self.root().dispatch()))
        })
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::build(self))
    }

    /// Of every node, enabled or not. Those of generic tests come last.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        (0..self.index().len() as u32).map(NodeId)
    }

    /// Unlike the declaration, this costs nothing for a generic test.
    pub fn kind(&self, id: NodeId) -> NodeKind {
        self.index().declarations.get(id.index()).map_or(NodeKind::Test, |it| it.kind)
    }

    pub fn ids_of(&self, kind: NodeKind) -> impl Iterator<Item = NodeId> {
        self.ids().filter(move |&id| self.kind(id) == kind)
    }

    /// The nodes of that name, of any kind but generic tests.
    pub fn named(&self, name: &str) -> &[NodeId] {
        self.index().named(name)
    }

    /// The generic tests that are written under `id` and its columns.
    pub fn tests_of(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let index = self.index();
        let places = index.tests_of.get(&id).cloned().unwrap_or_default();
        places.map(|place| NodeId((index.declarations.len() + place) as u32))
    }

    /// The enabled hooks of that kind, in the order in which they run.
    pub fn run_hooks(self: &Arc<Project>, wanted: RunHook) -> Vec<NodeId> {
        let is_wanted = |&id: &NodeId| {
            matches!(self.declaration(id).definition, Definition::Hook { when, .. } if when == wanted)
                && self.node(id).is_enabled()
        };
        self.ids_of(NodeKind::Operation).filter(is_wanted).collect()
    }

    /// The one way to work on nodes in parallel. It first builds what they all need, since that
    /// takes rayon's workers, which would otherwise be stuck waiting for it.
    pub fn in_parallel(&self, ids: Vec<NodeId>) -> impl IndexedParallelIterator<Item = NodeId> {
        self.macros();
        self.index();
        ids.into_par_iter()
    }

    pub fn declaration(&self, id: NodeId) -> &Declaration {
        let index = self.index();
        index.declarations.get(id.index()).unwrap_or_else(|| {
            let (site, declared) = &index.tests[id.index() - index.declarations.len()];
            declared.get_or_init(|| site.declare(self).into())
        })
    }

    pub fn node(self: &Arc<Project>, id: NodeId) -> &Node {
        let slots = self.nodes.get_or_init(|| self.ids().map(|_| Arc::default()).collect());
        slots[id.index()].get_or_init(|| parse::node(self, id))
    }

    /// Whether the node's file holds only white space. As in dbt, such a node is never run.
    pub fn is_empty(&self, id: NodeId) -> bool {
        let Declaration { definition, kind, span, .. } = self.declaration(id);
        matches!(definition, Definition::File)
            && *kind != NodeKind::Seed
            && self.files[span.file].text().is_ok_and(|text| text.trim().is_empty())
    }

    /// The nodes that `file` defines or describes.
    pub fn nodes_in(&self, file: FileId) -> &[NodeId] {
        self.index().by_file.get(&file).map_or(&[], Vec::as_slice)
    }
}

fn holds_settings(path: &Path) -> bool {
    let names =
        [PROJECT_FILE, ".env", "profiles.yml", "packages.yml", "dependencies.yml", "selectors.yml"];
    names.iter().any(|name| path.ends_with(name))
}

impl Setup {
    fn load(mut options: Options, files: &mut Files) -> Setup {
        let [project_file, dotenv, selectors, dependencies] =
            [PROJECT_FILE, ".env", "selectors.yml", "dependencies.yml"]
                .map(|name| files.open(&options.project_dir.join(name)));
        let mut problems = Vec::new();
        options.dotenv = Arc::default();
        let outer = |name: &str| options.env_var(name);
        options.dotenv = dotenv::read(&dotenv, project_file.start(), outer, &mut problems).into();
        let options = Arc::new(options);
        let written = project_file.yaml();
        let target = Target::load(&options, files, written.as_ref().unwrap_or(&Value::NULL));
        let root = Package::load(&options, &target, files, &options.project_dir, &mut problems);
        let (root, fatal) = match root {
            Ok(root) => (root, target.other_adapter()),
            Err(fatal) => (Package::empty(&options.project_dir), Some(fatal)),
        };
        let installed = root.installed_directories();
        let mut packages = vec![Arc::new(root)];
        for directory in installed {
            match Package::load(&options, &target, files, &directory, &mut problems) {
                Ok(package) => packages.push(Arc::new(package)),
                Err(problem) => problems.push(problem),
            }
        }
        let missing_packages = packages::missing(files, &options.project_dir, packages.len() - 1)
            .unwrap_or_else(|problem| {
                problems.push(problem);
                None
            });
        problems.extend(missing_packages.clone());
        let (selectors, dependencies) = (selectors.id, dependencies.id);
        let (upstreams, state, deferred) = Default::default();
        Setup {
            options,
            target,
            packages,
            fatal,
            problems,
            missing_packages,
            selectors,
            dependencies,
            upstreams,
            state,
            deferred,
        }
    }
}
