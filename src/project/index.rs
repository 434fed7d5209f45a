//! Finds every node from the listing and the properties files.
//!
//! Generic tests outnumber all other nodes, so they are only counted here. They have the last ids,
//! and each is declared when first asked for.

mod entries;
mod versions;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::generic::Site;
use super::{Declaration, Definition, NodeId, NodeKind, Package, Project, Resource, Role, RunHook};
use crate::base::{Diagnostic, FileId, Span, Value};
use crate::template::{self, BlockKind};

#[derive(Default)]
pub(super) struct Index {
    /// All but the generic tests.
    pub(super) declarations: Vec<Declaration>,
    pub(super) tests: Vec<(Site, OnceLock<Box<Declaration>>)>,
    /// The places in `tests` of those written under a node.
    pub(super) tests_of: FxHashMap<NodeId, Range<usize>>,
    pub(super) by_file: FxHashMap<FileId, Vec<NodeId>>,
    by_name: FxHashMap<Arc<str>, Vec<NodeId>>,
    /// By source and table, since many sources may have a table of one name.
    pub(super) by_source: FxHashMap<[Arc<str>; 2], Vec<NodeId>>,
    pub(super) by_measure: FxHashMap<Arc<str>, Vec<NodeId>>,
    /// The entries under `groups` and `macros`.
    pub(super) groups: Vec<Entry>,
    pub(super) macros: Vec<Entry>,
    pub(super) problems: Vec<Diagnostic>,
}

/// An item of a list in a properties file.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) package: Arc<Package>,
    pub(super) resource: Resource,
    /// Rendered.
    pub(super) name: Arc<str>,
    pub(super) span: Span,
    pub(super) value: Value,
}

impl Index {
    pub(super) fn build(project: &Project) -> Index {
        let files: Vec<_> = project.files_of(Role::Properties).collect();
        files.par_iter().for_each(|(_, file)| _ = file.yaml());

        let mut index = Index::default();
        for package in project.packages() {
            for resource in &package.resources {
                index.declare_file(project, package, resource);
            }
        }
        // As in dbt, the hooks of packages run before the project's own.
        for package in project.packages()[1..].iter().chain([project.root()]) {
            index.declare_hooks(package);
        }
        entries::read(&mut index, project);
        for declaration in project.upstreams().iter().flat_map(|it| it.declarations()) {
            index.declare(declaration);
        }
        for (place, (site, _)) in index.tests.iter().enumerate() {
            let id = NodeId((index.declarations.len() + place) as u32);
            index.by_file.entry(site.file()).or_default().push(id);
        }
        index
    }

    pub(super) fn len(&self) -> usize {
        self.declarations.len() + self.tests.len()
    }

    /// The nodes of that name, but for generic tests.
    pub(super) fn named(&self, name: &str) -> &[NodeId] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    fn declare(&mut self, declaration: Declaration) -> NodeId {
        let id = NodeId(self.declarations.len() as u32);
        self.by_file.entry(declaration.span.file).or_default().push(id);
        self.by_name.entry(declaration.name.clone()).or_default().push(id);
        self.declarations.push(declaration);
        id
    }

    fn declare_file(&mut self, project: &Project, package: &Arc<Package>, resource: &Resource) {
        let (kind, path) = match resource.role {
            Role::Model => (NodeKind::Model, resource.path.clone()),
            Role::Seed => (NodeKind::Seed, resource.path.clone()),
            Role::Test => (NodeKind::Test, resource.path.clone()),
            Role::Function => (NodeKind::Function, resource.path.clone()),
            Role::Analysis => (NodeKind::Analysis, format!("analysis/{}", resource.path).into()),
            Role::Snapshots => return self.declare_snapshots(project, package, resource),
            Role::Macros | Role::Properties | Role::Docs | Role::Fixture => return,
        };
        let (fqn, span) = (fqn(package, &path, [resource.stem()]), Span::new(resource.file, 0..0));
        let declaration = Declaration::new(kind, package, fqn, span, path);
        self.declare(Declaration { definition: Definition::File, ..declaration });
    }

    fn declare_snapshots(&mut self, project: &Project, package: &Arc<Package>, file: &Resource) {
        let (blocks, errors) = match project.files[file.file].text() {
            Ok(text) => template::blocks(text, file.file),
            Err(error) => (Vec::new(), vec![error.clone()]),
        };
        self.problems.extend(errors);
        for block in blocks.into_iter().filter(|block| block.kind == BlockKind::Snapshot) {
            let fqn = fqn(package, &file.path, [file.stem(), &block.name]);
            let declaration = Declaration::new(
                NodeKind::Snapshot,
                package,
                fqn,
                block.name_span,
                file.path.clone(),
            );
            self.declare(Declaration {
                definition: Definition::Block(block.into()),
                ..declaration
            });
        }
    }

    fn declare_hooks(&mut self, package: &Arc<Package>) {
        for when in [RunHook::Start, RunHook::End] {
            let hooks = package.settings.get(when.as_str()).map_or(&[][..], super::config::listed);
            for (index, sql) in hooks.iter().enumerate() {
                let name = format!("{}-{}-{index}", package.name, when.as_str());
                let path: Arc<str> = format!("hooks/{name}.sql").into();
                let fqn = fqn(package, &path, [&name]);
                self.declare(Declaration {
                    definition: Definition::Hook { when, index, sql: sql.clone() },
                    ..Declaration::new(NodeKind::Operation, package, fqn, sql.span, path)
                });
            }
        }
    }
}

/// The package, the directories of `path`, and `names`.
pub(super) fn fqn<const N: usize>(
    package: &Package,
    path: &str,
    names: [&str; N],
) -> Vec<Arc<str>> {
    let directories = path.rsplit_once('/').into_iter().flat_map(|it| it.0.split('/'));
    [package.name.clone()].into_iter().chain(directories.chain(names).map(Into::into)).collect()
}
