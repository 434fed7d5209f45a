//! Reads the lists of the properties files: entries that describe a node, and entries that are one.

use std::sync::Arc;

use super::{Entry, Index, fqn, versions};
use crate::base::{Code, Diagnostic, Reference, Value};
use crate::project::config::{updated, without};
use crate::project::generic::Subject;
use crate::project::yaml::Renderer;
use crate::project::{
    Config, Declaration, NodeId, NodeKind, Package, Project, Resource, Role, Version,
};

pub(super) fn read(index: &mut Index, project: &Project) {
    let mut files = Vec::new();
    for package in project.packages() {
        let renderer = Arc::new(project.properties_renderer(package));
        for resource in package.resources.iter().filter(|it| it.role == Role::Properties) {
            match project.files[resource.file].yaml() {
                Ok(yaml) => {
                    files.push(Yaml { package, resource, yaml, renderer: renderer.clone() })
                }
                Err(error) => index.problems.push(error.clone()),
            }
        }
    }
    let mut reader = Reader { index, project, files };

    for kind in [NodeKind::Model, NodeKind::Seed, NodeKind::Snapshot] {
        for entry in reader.section(kind.section()) {
            reader.describe_tested(kind, &entry);
        }
    }
    for kind in [NodeKind::Analysis, NodeKind::Test, NodeKind::Function] {
        for entry in reader.section(kind.section()) {
            reader.describe(kind, &entry, &entry.name);
        }
    }
    reader.declare_sources();
    for entry in reader.section("unit_tests") {
        reader.declare_unit_test(&entry);
    }
    for kind in [NodeKind::Exposure, NodeKind::Metric, NodeKind::SavedQuery] {
        for entry in reader.section(kind.section()) {
            reader.index.declare(entry.declaration(kind));
        }
    }
    for entry in reader.section("semantic_models") {
        reader.declare_semantic_model(&entry);
    }
    reader.index.groups = reader.section("groups");
    reader.index.macros = reader.section("macros");
}

struct Reader<'a> {
    index: &'a mut Index,
    project: &'a Project,
    files: Vec<Yaml<'a>>,
}

struct Yaml<'a> {
    package: &'a Arc<Package>,
    resource: &'a Resource,
    yaml: &'a Value,
    renderer: Arc<Renderer>,
}

impl Yaml<'_> {
    fn entries(&self, parent: &Value, key: &str, problems: &mut Vec<Diagnostic>) -> Vec<Entry> {
        let Some(list) = parent.get(key) else { return Vec::new() };
        if list.as_list().is_none() {
            problems.push(list.mismatch(key, "a list of entries that start with `- name:`"));
        }
        let named = |value: &Value| {
            let Some(name) = value.get("name") else {
                let message = format!("this entry of `{key}` has no `name`");
                let problem = Diagnostic::new(Code::MissingKey, value.span, message);
                problems.push(problem.help("start it with `- name: …`"));
                return None;
            };
            let name = self.renderer.render(name, &|_| false, problems);
            Some(Entry {
                package: self.package.clone(),
                resource: self.resource.clone(),
                name: crate::project::config::text(&name),
                span: name.span,
                value: value.clone(),
            })
        };
        list.items().iter().filter_map(named).collect()
    }
}

impl Entry {
    fn declaration(&self, kind: NodeKind) -> Declaration {
        let path = self.resource.path.clone();
        let fqn = fqn(&self.package, &path, [&self.name]);
        let declaration = Declaration::new(kind, &self.package, fqn, self.span, path);
        Declaration { properties: self.value.clone(), ..declaration }
    }
}

impl Reader<'_> {
    /// The entries under `key` in all files.
    fn section(&mut self, key: &str) -> Vec<Entry> {
        let problems = &mut self.index.problems;
        self.files.iter().flat_map(|file| file.entries(file.yaml, key, problems)).collect()
    }

    fn describe_tested(&mut self, kind: NodeKind, entry: &Entry) {
        if kind == NodeKind::Model && entry.value.get("versions").is_some_and(Value::is_truthy) {
            return self.describe_versions(entry);
        }
        let described = if kind == NodeKind::Snapshot && entry.value.get("relation").is_some() {
            let path = format!("{}/{}.sql", entry.resource.path, entry.name).into();
            vec![self.index.declare(Declaration { path, ..entry.declaration(kind) })]
        } else {
            self.describe(kind, entry, &entry.name)
        };
        let reference = Reference::Ref { package: None, name: entry.name.clone(), version: None };
        self.add_tests(kind, entry.clone(), Value::NULL, reference, &described);
    }

    fn describe_versions(&mut self, entry: &Entry) {
        let renderer = self.project.properties_renderer(&entry.package);
        for found in versions::of(entry, &renderer, &mut self.index.problems) {
            let entry = Entry { value: found.properties, ..entry.clone() };
            let mut described = self.describe(NodeKind::Model, &entry, &found.file_name);
            if described.is_empty() && found.version.is_latest() {
                described = self.describe(NodeKind::Model, &entry, &entry.name);
            }
            described.iter().for_each(|&id| self.rename(id, &entry.name, &found.version));
            let version = Some(found.version.own.to_string().into());
            let reference = Reference::Ref { package: None, name: entry.name.clone(), version };
            self.add_tests(NodeKind::Model, entry, Value::NULL, reference, &described);
        }
    }

    fn rename(&mut self, id: NodeId, name: &Arc<str>, version: &Version) {
        let Index { declarations, by_name, .. } = &mut *self.index;
        let declaration = &mut declarations[id.index()];
        by_name.entry(declaration.name.clone()).or_default().retain(|&it| it != id);
        by_name.entry(name.clone()).or_default().push(id);
        let suffix = format!("v{}", version.own);
        declaration.unique_id =
            format!("model.{}.{name}.{suffix}", declaration.package.name).into();
        declaration.name = name.clone();
        declaration.fqn.pop();
        declaration.fqn.extend([name.clone(), suffix.into()]);
        declaration.version = Some(version.clone().into());
    }

    /// Gives `entry` to the nodes that are so far called `name`.
    fn describe(&mut self, kind: NodeKind, entry: &Entry, name: &str) -> Vec<NodeId> {
        let Index { declarations, by_name, by_file, problems, .. } = &mut *self.index;
        let mut named = by_name.get(name).cloned().unwrap_or_default();
        named.retain(|id| {
            let declaration = &declarations[id.index()];
            declaration.kind == kind && declaration.version.is_none()
        });
        // A project may describe the model of a package, unless it has one of that name itself.
        let is_own = |id: &NodeId| Arc::ptr_eq(&declarations[id.index()].package, &entry.package);
        // And a package's entry goes to the node that a project has put in the place of its own.
        let is_replaced = |id: &NodeId| {
            let mut config = Config::default();
            config.apply_project(
                &self.project.root().settings,
                kind,
                &declarations[id.index()].fqn,
            );
            config.get("enabled").and_then(Value::as_bool) == Some(false)
        };
        let is_free = |id: &NodeId| declarations[id.index()].properties.is_null();
        match named.iter().find(|id| is_own(id)).copied() {
            Some(own) if named.len() > 1 && is_replaced(&own) && named.iter().all(is_free) => {
                named.retain(|id| !is_own(id))
            }
            Some(_) => named.retain(is_own),
            None => {}
        }
        for &id in &named {
            let declaration = &mut declarations[id.index()];
            if let Some(first) = declaration.properties.get("name") {
                let message = format!("the {} `{name}` is described twice", kind.as_str());
                let problem = Diagnostic::new(Code::DuplicateName, entry.span, message);
                let problem = problem.related(first.span, "first described here");
                problems.push(problem.help("keep one entry"));
                continue;
            }
            declaration.properties = entry.value.clone();
            by_file.entry(entry.resource.file).or_default().push(id);
        }
        named
    }

    fn add_tests(
        &mut self,
        kind: NodeKind,
        entry: Entry,
        parent: Value,
        reference: Reference,
        ids: &[NodeId],
    ) {
        let start = self.index.tests.len();
        let subject = Subject { kind, entry, parent, reference, id: ids.first().copied() };
        let sites = subject.sites(&mut self.index.problems);
        self.index.tests.extend(sites.into_iter().map(|site| (site, Default::default())));
        let places = start..self.index.tests.len();
        if !places.is_empty() {
            self.index.tests_of.extend(ids.iter().map(|&id| (id, places.clone())));
        }
    }

    fn declare_sources(&mut self) {
        let problems = &mut self.index.problems;
        let mut sources = Vec::new();
        for file in &self.files {
            for source in file.entries(file.yaml, "sources", problems) {
                let tables = file.entries(&source.value, "tables", problems);
                sources
                    .push((Entry { value: without(&source.value, &["tables"]), ..source }, tables));
            }
        }
        let (overrides, sources): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|(source, _)| source.value.get("overrides").is_some());
        for (mut source, mut tables) in sources {
            let is_for_it = |(it, _): &&(Entry, _)| {
                let package = it.value.get("overrides").and_then(Value::as_str);
                it.name == source.name && package == Some(&source.package.name)
            };
            if let Some((patch, patches)) = overrides.iter().find(is_for_it) {
                source.value = updated(&source.value, &patch.value);
                for table in &mut tables {
                    let patch = patches.iter().find(|it| it.name == table.name);
                    patch.inspect(|patch| table.value = updated(&table.value, &patch.value));
                }
            }
            tables.into_iter().for_each(|table| self.declare_table(&source, table));
        }
    }

    fn declare_table(&mut self, source: &Entry, table: Entry) {
        let Entry { package, resource, name, .. } = &table;
        let id = self.index.declare(Declaration {
            unique_id: format!("source.{}.{}.{name}", package.name, source.name).into(),
            fqn: fqn(package, &resource.path, [&source.name, name]),
            path: self.project.path_in(package, resource.file).into(),
            parent_properties: source.value.clone(),
            ..table.declaration(NodeKind::Source)
        });
        self.index.by_source.entry([source.name.clone(), name.clone()]).or_default().push(id);
        let reference = Reference::Source { source: source.name.clone(), table: name.clone() };
        self.add_tests(NodeKind::Source, table, source.value.clone(), reference, &[id]);
    }

    /// A unit test of a versioned model is a node for each version.
    fn declare_unit_test(&mut self, entry: &Entry) {
        let Some(model) = entry.value.get("model").map(Value::to_string) else {
            let problem =
                Diagnostic::new(Code::MissingKey, entry.span, "this unit test has no `model`");
            return self.index.problems.push(problem.help("add `model:` and the model's name"));
        };
        let named = self.index.named(&model).iter().map(|id| &self.index.declarations[id.index()]);
        let versioned = named.filter(|it| it.kind == NodeKind::Model).map(|it| it.version.clone());
        let mut versions: Vec<_> = versioned.filter(Option::is_some).collect();
        if versions.is_empty() {
            versions.push(None);
        }
        let wanted = entry.value.get("versions").unwrap_or(&Value::NULL);
        versions.retain(|it| it.as_ref().is_none_or(|it| versions::includes(wanted, &it.own)));
        for version in versions {
            let suffix = version.as_ref().map(|it| format!("_v{}", it.own)).unwrap_or_default();
            let Entry { package, resource, name, .. } = entry;
            let path = self.project.path_in(package, resource.file);
            self.index.declare(Declaration {
                unique_id: format!("unit_test.{}.{model}.{name}{suffix}", package.name).into(),
                fqn: fqn(package, path.split_once('/').map_or("", |it| it.1), [&model, name]),
                version,
                ..entry.declaration(NodeKind::UnitTest)
            });
        }
    }

    fn declare_semantic_model(&mut self, entry: &Entry) {
        let id = self.index.declare(entry.declaration(NodeKind::SemanticModel));
        for measure in entry.value.get("measures").into_iter().flat_map(Value::items) {
            let Some(name) = measure.get("name") else { continue };
            let text: Arc<str> = name.to_string().into();
            self.index.by_measure.entry(text.clone()).or_default().push(id);
            if measure.get("create_metric").is_some_and(Value::is_truthy) {
                let generic = || Value::from(format!("Metric created from measure {text}"));
                let value = Value::map([
                    ("name", name.clone()),
                    ("label", measure.get("label").unwrap_or(name).clone()),
                    ("description", measure.get("description").cloned().unwrap_or_else(generic)),
                    ("type", "simple".into()),
                    (
                        "type_params",
                        Value::map([
                            ("measure", name.clone()),
                            ("expr", measure.get("expr").unwrap_or(name).clone()),
                        ]),
                    ),
                    ("config", entry.value.get("config").cloned().into()),
                ]);
                let metric = Entry { name: text, span: name.span, value, ..entry.clone() };
                self.index.declare(metric.declaration(NodeKind::Metric));
            }
        }
    }
}
