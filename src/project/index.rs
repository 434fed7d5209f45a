//! Finds every node from the listing and the properties files, and looks nodes up by name.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::yaml::Renderer;
use super::{Declaration, NodeId, NodeKind, Package, Project, Resource, Role};
use crate::base::{Code, Diagnostic, FileId, Reference, Span, Value};

#[derive(Default)]
pub(super) struct Index {
    pub(super) declarations: Vec<Declaration>,
    pub(super) by_file: FxHashMap<FileId, Vec<NodeId>>,
    pub(super) problems: Vec<Diagnostic>,
    by_name: FxHashMap<Arc<str>, Vec<NodeId>>,
}

impl Index {
    pub(super) fn build(project: &Project) -> Index {
        let files: Vec<_> = project.files_of(Role::Properties).collect();
        files.par_iter().for_each(|(_, file)| _ = file.yaml());

        let mut index = Index::default();
        let resources = || {
            let packages = project.packages().iter();
            packages.flat_map(|package| package.resources.iter().map(move |it| (package, it)))
        };
        for (package, resource) in resources() {
            match resource.role {
                Role::Model => index.declare_file(NodeKind::Model, package, resource),
                Role::Seed => index.declare_file(NodeKind::Seed, package, resource),
                Role::Macros | Role::Properties => {}
            }
        }
        for (package, resource) in resources().filter(|(_, it)| it.role == Role::Properties) {
            match project.files[resource.file].yaml() {
                Ok(yaml) => index.read_properties(project, package, resource, yaml),
                Err(error) => index.problems.push(error.clone()),
            }
        }
        index
    }

    fn declare(&mut self, declaration: Declaration) {
        let id = NodeId(self.declarations.len() as u32);
        self.by_file.entry(declaration.span.file).or_default().push(id);
        self.by_name.entry(declaration.name.clone()).or_default().push(id);
        self.declarations.push(declaration);
    }

    fn declare_file(&mut self, kind: NodeKind, package: &Arc<Package>, resource: &Resource) {
        let file_name = resource.path.rsplit('/').next().unwrap_or_default();
        let name: Arc<str> = file_name.rsplit_once('.').map_or(file_name, |it| it.0).into();
        self.declare(Declaration {
            kind,
            package: package.clone(),
            unique_id: format!("{}.{}.{name}", kind.as_str(), package.name).into(),
            fqn: fqn(package, resource, [name.clone()]),
            name,
            span: Span::new(resource.file, 0..0),
            path: resource.path.clone(),
            properties: Value::NULL,
            parent_properties: Value::NULL,
        });
    }

    fn read_properties(
        &mut self,
        project: &Project,
        package: &Arc<Package>,
        resource: &Resource,
        yaml: &Value,
    ) {
        let renderer = project.properties_renderer(package);
        for kind in [NodeKind::Model, NodeKind::Seed] {
            for (name, _, entry) in self.named_entries(&renderer, yaml, kind.section()) {
                self.describe(kind, package, &name, entry);
            }
        }
        for (source, _, parent) in self.named_entries(&renderer, yaml, "sources") {
            for (name, span, entry) in self.named_entries(&renderer, parent, "tables") {
                self.declare(Declaration {
                    kind: NodeKind::Source,
                    package: package.clone(),
                    unique_id: format!("source.{}.{source}.{name}", package.name).into(),
                    fqn: fqn(package, resource, [source.clone(), name.clone()]),
                    name,
                    span,
                    path: resource.path.clone(),
                    properties: entry.clone(),
                    parent_properties: parent.clone(),
                });
            }
        }
    }

    /// The entries of the list under `key`, with their names.
    fn named_entries<'a>(
        &mut self,
        renderer: &Renderer,
        parent: &'a Value,
        key: &str,
    ) -> Vec<(Arc<str>, Span, &'a Value)> {
        let Some(list) = parent.get(key) else { return Vec::new() };
        if list.as_list().is_none() {
            self.problems.push(list.mismatch(key, "a list of entries that start with `- name:`"));
        }
        let named = |entry: &'a Value| {
            let Some(name) = entry.get("name") else {
                let message = format!("this entry of `{key}` has no `name`");
                let problem = Diagnostic::new(Code::MissingKey, entry.span, message);
                self.problems.push(problem.help("start it with `- name: …`"));
                return None;
            };
            let name = renderer.render(name, &|_| false, &mut self.problems);
            Some((name.to_string().into(), name.span, entry))
        };
        list.items().iter().filter_map(named).collect()
    }

    fn describe(&mut self, kind: NodeKind, package: &Package, name: &str, entry: &Value) {
        let named = self.by_name.get(name).into_iter().flatten().copied();
        let named: Vec<NodeId> =
            named.filter(|id| self.declarations[id.index()].kind == kind).collect();
        let is_own = |id: &NodeId| self.declarations[id.index()].package.name == package.name;
        // A project may describe the model of a package, unless it has one of that name itself.
        let own: Vec<NodeId> = named.iter().copied().filter(is_own).collect();
        for id in if own.is_empty() { named } else { own } {
            let declaration = &mut self.declarations[id.index()];
            if let (Some(first), Some(again)) =
                (declaration.properties.get("name"), entry.get("name"))
            {
                let message = format!("the {} `{name}` is described twice", kind.as_str());
                let problem = Diagnostic::new(Code::DuplicateName, again.span, message);
                let problem = problem.related(first.span, "first described here");
                self.problems.push(problem.help("keep one entry"));
                continue;
            }
            declaration.properties = entry.clone();
            self.by_file.entry(entry.span.file).or_default().push(id);
        }
    }
}

fn fqn<const N: usize>(
    package: &Package,
    resource: &Resource,
    names: [Arc<str>; N],
) -> Vec<Arc<str>> {
    let directories = resource.path.rsplit_once('/').into_iter().flat_map(|it| it.0.split('/'));
    [package.name.clone()].into_iter().chain(directories.map(Into::into)).chain(names).collect()
}

pub(super) fn lookup(
    project: &Arc<Project>,
    from: &Package,
    reference: &Reference,
    at: Span,
) -> Result<NodeId, Diagnostic> {
    let (code, name, package, source) = match reference {
        Reference::Ref { package, name, .. } => (Code::UnknownRef, name, package.as_ref(), None),
        Reference::Source { source, table } => (Code::UnknownSource, table, None, Some(&**source)),
    };
    let index = project.index();
    let is_in_reach = |declaration: &Declaration| {
        declaration.source_name() == source
            && package.is_none_or(|it| *it == declaration.package.name)
    };
    let named = index.by_name.get(name).into_iter().flatten().copied();
    let candidates = named.filter(|&id| is_in_reach(project.declaration(id)));
    // dbt looks in the root project, then in the caller's package, then in the others.
    let nearest =
        candidates.clone().filter(|&id| project.node(id).is_enabled()).min_by_key(|&id| {
            let package = &project.declaration(id).package;
            (!package.is_root, package.name != from.name)
        });
    nearest.ok_or_else(|| {
        if let Some(disabled) = candidates.clone().next() {
            let enabled = project.node(disabled).config.get("enabled");
            return Diagnostic::new(code, at, format!("`{reference}` is disabled"))
                .related(enabled.map_or(Span::NOWHERE, |it| it.span), "disabled here")
                .help("enable it, or stop reading it");
        }
        let problem = Diagnostic::new(code, at, format!("`{reference}` is not in the project"));
        let sources = || index.declarations.iter().filter_map(Declaration::source_name);
        let names = index.declarations.iter().filter(|it| is_in_reach(it)).map(|it| &*it.name);
        match source {
            Some(source) if !sources().any(|it| it == source) => problem.suggest(
                source,
                sources(),
                "declare it under `sources:` in a properties file",
            ),
            Some(_) => problem.suggest(name, names, "add it to the source's `tables:`"),
            None => problem.suggest(name, names, format!("add a model or seed named `{name}`")),
        }
    })
}

impl Project {
    pub(super) fn properties_renderer(&self, package: &Package) -> Renderer {
        Renderer::new(
            self.options(),
            Some(&self.target().context),
            self.vars_for(package).cloned().collect(),
        )
    }
}
