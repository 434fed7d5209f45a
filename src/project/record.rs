//! Nodes as dbt describes them: in `manifest.json`, and to templates as `model` and in `graph`.

mod built;
mod checksum;
mod declared;
mod field;
mod others;
mod shape;

use std::sync::Arc;

use itertools::Itertools;

use super::config::{project_entries, updated, upsert};
use super::{Config, Declaration, Definition, Node, NodeId, NodeKind, Package, Project, python};
use crate::base::{FileId, Reference, Relation, Value};
pub use field::Record;
use field::{Field, record};
use shape::{Shaper, shape};

pub(super) fn macro_id(package: &str, name: &str) -> String {
    ["macro", package, name].join(".")
}

impl NodeKind {
    /// Where the manifest and `graph` have the enabled nodes of this kind.
    pub fn manifest_section(self) -> &'static str {
        match self {
            NodeKind::Function => self.section(),
            _ if self.has_code() || self.is_refable() => "nodes",
            _ => self.section(),
        }
    }
}

impl Project {
    /// A node's entry in the manifest, with its SQL if that has been `compiled`.
    pub fn record<'a>(self: &'a Arc<Project>, id: NodeId, compiled: Option<&'a str>) -> Record<'a> {
        let (declaration, node) = (self.declaration(id), self.node(id));
        let recorder = Recorder { project: self, id, declaration, node };
        let mut record = identity(self, declaration);
        let mut config = shaped_config(self, declaration, &node.config);
        if node.is_enabled() && !self.is_enabled(id) {
            config.set("enabled", false);
        }
        match declaration.kind {
            NodeKind::Source => recorder.source(&mut record, &mut config),
            NodeKind::UnitTest => recorder.unit_test(&mut record),
            kind if kind.has_code() || kind.is_refable() => {
                recorder.built(&mut record, &mut config, compiled)
            }
            _ => recorder.declared(&mut record, &config),
        }
        record!(record; "config": config, "created_at": self.created_at());
        record
    }

    /// dbt keeps the data tests of a disabled node among the others, with `enabled` off.
    pub fn is_listed_as_disabled(self: &Arc<Project>, id: NodeId) -> bool {
        if self.kind(id) == NodeKind::Test {
            !self.node(id).is_enabled()
        } else {
            !self.is_enabled(id)
        }
    }

    /// A node as templates see it.
    pub fn describe(self: &Arc<Project>, id: NodeId) -> Value {
        self.record(id, None).into_value()
    }

    /// A node's config with dbt's defaults.
    pub(super) fn full_config(self: &Arc<Project>, id: NodeId) -> Value {
        shaped_config(self, self.declaration(id), &self.node(id).config).into_value()
    }

    /// `graph`. It is built on one thread, since rayon's workers may all be waiting for it.
    pub(super) fn graph(self: &Arc<Project>) -> &Value {
        self.graph.get_or_init(|| {
            let enabled = self.ids().filter(|&id| !self.is_listed_as_disabled(id));
            let mut sections = enabled.into_group_map_by(|&id| self.kind(id).manifest_section());
            let names = NodeKind::ALL.map(NodeKind::manifest_section).into_iter().unique();
            let section = |name| {
                let entry = |id| (self.declaration(id).unique_id.clone(), self.describe(id));
                (name, Value::map(sections.remove(name).into_iter().flatten().map(entry)))
            };
            let groups = self.group_records().map(|(id, group)| (id, group.into_value()));
            let sections = names.filter(|&name| name != "unit_tests").map(section);
            Value::map(sections.chain([("groups", Value::map(groups))]))
        })
    }

    /// The properties file that describes a node which is defined elsewhere, and its package.
    pub(super) fn patch_file(&self, node: &Declaration) -> Option<(&Arc<Package>, FileId)> {
        let is_described = matches!(node.definition, Definition::File | Definition::Block(_))
            || node.kind == NodeKind::Snapshot;
        let file = self.files.get(node.properties.span.file).filter(|_| is_described)?;
        Some((self.package_of(file), file.id))
    }

    /// The unique ids of the macros that a node's own code calls.
    pub(super) fn macros_called(self: &Arc<Project>, id: NodeId) -> Vec<String> {
        self.node(id).macros.iter().map(|(package, name)| macro_id(package, name)).collect()
    }

    fn created_at(&self) -> Value {
        self.options().invocation.started_at.as_duration().as_secs_f64().into()
    }

    /// The unique ids of the blocks that the description of `entry` names.
    fn doc_blocks<'a>(&self, package: &Package, entry: &Value) -> Field<'a> {
        Field::list(self.docs_in(package, entry).map(|doc| doc.unique_id()))
    }
}

/// The node as it is known while it is being parsed and named.
pub(super) fn while_parsing(
    project: &Arc<Project>,
    node: &Declaration,
    config: &Config,
    this: &Relation,
) -> Value {
    let (mut record, config) = (identity(project, node), shaped_config(project, node, config));
    let [database, schema, alias] = this.parts.clone();
    record!(record;
        "database": database,
        "schema": schema,
        "alias": alias,
        "version": node.version.as_ref().map(|it| &it.own),
        "description": "",
        "columns": Record::default(),
        "tags": config.get("tags"),
        "meta": config.get("meta"),
        "config": config,
    );
    record.into_value()
}

fn identity<'a>(project: &Project, node: &'a Declaration) -> Record<'a> {
    let mut record = Record(Vec::with_capacity(48));
    record!(record;
        "name": &node.name,
        "resource_type": node.kind.as_str(),
        "package_name": &node.package.name,
        "path": &node.path,
        "original_file_path": project.path_in(&node.package, node.span.file),
        "unique_id": &node.unique_id,
        "fqn": Field::list(&node.fqn),
    );
    record
}

fn shaped_config<'a>(
    project: &'a Arc<Project>,
    node: &'a Declaration,
    config: &'a Config,
) -> Record<'a> {
    let shaper = Shaper { project, package: &node.package };
    shaper.entries(shape("configs").inner(node.kind.as_str()), config.entries())
}

#[derive(Clone, Copy)]
struct Recorder<'a> {
    project: &'a Arc<Project>,
    id: NodeId,
    declaration: &'a Declaration,
    node: &'a Node,
}

impl<'a> Recorder<'a> {
    fn shaper(self) -> Shaper<'a> {
        Shaper { project: self.project, package: &self.declaration.package }
    }

    /// Adds the fields of the shape `name`, from the node's entry.
    fn add_shaped(self, record: &mut Record<'a>, name: &str) {
        record.0.append(&mut self.shaper().record(shape(name), &self.node.properties).0);
    }

    fn add_description(self, record: &mut Record<'a>) {
        let properties = &self.node.properties;
        let columns = properties.get("columns").into_iter().flat_map(Value::items);
        let columns =
            columns.filter_map(|it| Some((python::str(it.get("name")?), self.column(it))));
        // A later entry of the same name replaces the earlier one.
        let columns: indexmap::IndexMap<_, _, rustc_hash::FxBuildHasher> = columns.collect();
        record!(record;
            "description": self.shaper().description(properties.get("description")),
            "doc_blocks": self.project.doc_blocks(&self.declaration.package, properties),
            "columns": Record(columns.into_iter().collect()),
        );
    }

    fn column(self, written: &'a Value) -> Field<'a> {
        let mut column = self.shaper().record(shape("column"), written);
        column.0.retain(|(key, _)| !matches!(&**key, "tests" | "data_tests"));
        if let Some(config) = written.get("config") {
            let both = |key| [written, config].into_iter().filter_map(move |it| it.get(key));
            column.set("meta", both("meta").fold(Value::map::<Value>([]), |a, b| updated(&a, b)));
            column.set("tags", Field::list(both("tags").flat_map(super::config::listed).dedup()));
        }
        column.set("config", record! { "meta": column.get("meta"), "tags": column.get("tags") });
        record!(column; "doc_blocks": self.project.doc_blocks(&self.declaration.package, written));
        column.into()
    }

    fn depends_on(self) -> Record<'a> {
        let parents = self.project.parents(self.id).into_iter();
        record! {
            "macros": Field::list(self.project.macros_called(self.id)),
            "nodes": Field::list(parents.map(|id| &self.project.declaration(id).unique_id)),
        }
    }

    fn refs(self) -> Field<'a> {
        Field::list(self.node.references.iter().filter_map(|(reference, _)| {
            let Reference::Ref { package, name, version } = reference else { return None };
            let number = |it: &'a Arc<str>| {
                it.parse::<i64>().map_or(it.into(), |it| Field::Owned(it.into()))
            };
            let version: Option<Field<'a>> = version.as_ref().map(number);
            Some(record! { "name": name, "package": package.as_ref(), "version": version })
        }))
    }

    fn sources(self) -> Field<'a> {
        Field::list(self.node.references.iter().filter_map(|(reference, _)| match reference {
            Reference::Source { source, table } => Some(Field::list([source, table])),
            Reference::Ref { .. } => None,
        }))
    }

    fn links(self, kind: NodeKind) -> Field<'a> {
        let links = self.node.links.iter().filter(|link| link.kind == kind);
        Field::list(links.map(|link| Field::list(link.package.iter().chain([&link.name]))))
    }

    /// Each setting as the last place that has it wrote it, so that it is the same for all targets.
    fn unrendered_config(self) -> Value {
        let Declaration { kind, package, fqn, .. } = self.declaration;
        let mut entries = Vec::new();
        let mut set = |key, value: &Value| upsert(&mut entries, key, value.clone());
        let of_project = |package: &'a Package| {
            project_entries(&package.written, *kind, fqn)
                .map(|(key, value)| (super::config::canonical(key), value))
        };
        of_project(package).for_each(|(key, value)| set(key, value));
        let patch = match kind {
            NodeKind::Source => Value::NULL,
            NodeKind::Exposure => self.node.properties.get("config").cloned().into(),
            _ => self.declaration.patch(&self.node.properties),
        };
        for (key, value) in patch.entries() {
            set(super::config::canonical(key.clone()), value);
        }
        for (key, value) in Config::of_calls(&self.node.calls).entries() {
            set(key.clone(), value);
        }
        if !package.is_root {
            of_project(self.project.root()).for_each(|(key, value)| set(key, value));
        }
        Value::map(entries)
    }
}
