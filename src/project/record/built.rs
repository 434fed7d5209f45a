//! The records of the nodes that have code, and of seeds.

use std::borrow::Cow;

use itertools::Itertools;

use super::field::{Field, Record, record};
use super::{Recorder, checksum};
use crate::base::{Moment, Value};
use crate::project::config::listed;
use crate::project::parse::snapshot_code;
use crate::project::{Declaration, Definition, GenericTest, NodeKind, Project, python};

impl<'a> Recorder<'a> {
    pub(super) fn built(
        self,
        record: &mut Record<'a>,
        config: &mut Record<'a>,
        compiled: Option<&'a str>,
    ) {
        let Recorder { project, id, declaration, node } = self;
        let [database, schema, alias] = &node.relation.parts;
        let has_relation = match declaration.kind {
            NodeKind::Test => self.stores_failures(config),
            kind => kind.is_refable() && !node.is_ephemeral(),
        };
        let patch_path = project.patch_file(declaration).map(|(package, file)| {
            format!("{}://{}", package.name, project.path_in(package, file))
        });
        let hook = matches!(declaration.definition, Definition::Hook { .. });
        let hook_tag = declaration
            .name
            .rsplit_once('-')
            .filter(|_| hook)
            .map(|(name, _)| &name[declaration.package.name.len() + 1..]);
        if hook {
            record.set("original_file_path", "./dbt_project.yml");
        }
        record!(record;
            "database": database.as_ref(),
            "schema": schema.as_deref().unwrap_or_default(),
            "alias": alias.as_deref().unwrap_or_default(),
            "relation_name": has_relation.then(|| node.relation.to_string()),
            "checksum": checksum::of_file(project, declaration),
            "tags": Field::list(hook_tag.into_iter().chain(project.tags(id))),
            "meta": config.get("meta"),
            "group": project.group(id),
            "docs": self.shaper().record(super::shape("docs"), self.setting("docs")),
            "patch_path": patch_path,
            "build_path": (),
            "unrendered_config": self.unrendered_config(),
            "raw_code": self.raw_code(),
        );
        self.add_description(record);
        if declaration.kind == NodeKind::Seed {
            return record!(record;
                "root_path": declaration.package.directory.to_string_lossy(),
                "depends_on": record! { "macros": Field::list(project.macros_called(id)) },
            );
        }
        let mut contract = self.shaper().record(super::shape("contract"), self.setting("contract"));
        record!(contract; "checksum": checksum::of_contract(node));
        record!(record;
            "language": if declaration.is_python() { "python" } else { "sql" },
            "refs": self.refs(),
            "sources": self.sources(),
            "metrics": self.links(NodeKind::Metric),
            "functions": self.links(NodeKind::Function),
            "depends_on": self.depends_on(),
            "contract": contract,
            "compiled_path": compiled.map(|_| project.relative(&project.compiled_path(declaration))),
        );
        if let Some(code) = compiled {
            record!(record;
                "compiled": true,
                "compiled_code": code,
                "extra_ctes_injected": true,
                "extra_ctes": Field::empty_list(),
            );
        }
        match (&declaration.definition, declaration.kind) {
            (Definition::Generic(test), _) => self.generic_test(record, test),
            (Definition::Hook { index, .. }, _) => record.set("index", Value::from(*index as i64)),
            (_, NodeKind::Model) => self.model(record, config),
            (_, NodeKind::Function) => self.add_shaped(record, "function"),
            _ => {}
        }
    }

    fn setting(self, key: &str) -> &'a Value {
        self.node.config.get(key).unwrap_or(&Value::NULL)
    }

    /// As in dbt, each of the two configs for this follows from the other.
    fn stores_failures(self, config: &mut Record<'a>) -> bool {
        let (stores, kind) = match self.setting("store_failures_as").as_str() {
            Some(kind) => (kind != "ephemeral", kind),
            None => match self.setting("store_failures").as_bool() {
                Some(stores) => (stores, if stores { "table" } else { "ephemeral" }),
                None => return false,
            },
        };
        config.set("store_failures", stores);
        config.set("store_failures_as", kind);
        stores
    }

    fn raw_code(self) -> Cow<'a, str> {
        let Declaration { kind, span, definition, .. } = self.declaration;
        let text = || self.project.files[span.file].text().map_or("", |text| text);
        match definition {
            _ if *kind == NodeKind::Seed => "".into(),
            Definition::Upstream(_) => "".into(),
            Definition::File => text().trim().into(),
            Definition::Block(block) => text()[block.body.range].into(),
            Definition::Hook { sql, .. } => python::str(sql),
            Definition::Entry => {
                self.node.properties.get("relation").map_or(String::new(), snapshot_code).into()
            }
            Definition::Generic(test) => {
                let setting = |(key, value): &(Value, Value)| match value.as_str() {
                    Some(text) => format!("{key}=\"{}\"", text.replace('"', "\\\"")),
                    None => format!("{key}={}", python::str(value)),
                };
                match self.node.calls.last().filter(|_| test.config.is_truthy()) {
                    Some(config) => {
                        let settings = config.entries().iter().map(setting).join(",");
                        format!("{}{{{{ config({settings}) }}}}", test.code()).into()
                    }
                    None => test.code().into(),
                }
            }
        }
    }

    fn generic_test(self, record: &mut Record<'a>, test: &'a GenericTest) {
        let subject = &test.site.subject;
        let is_source = subject.kind == NodeKind::Source;
        let key = subject.parent.get("name").map_or(Cow::from(&*subject.entry.name), python::str);
        let attached = test.subject().filter(|_| !is_source);
        record!(record;
            "column_name": test.column.as_ref(),
            "file_key_name": format!("{}.{key}", subject.kind.section()),
            "attached_node": attached.map(|id| &self.project.declaration(id).unique_id),
            "test_metadata": record! {
                "name": &test.name,
                "kwargs": &test.arguments,
                "namespace": test.namespace.as_ref(),
            },
        );
    }

    fn model(self, record: &mut Record<'a>, config: &mut Record<'a>) {
        let version = self.declaration.version.as_ref();
        if let Some(begin) = self.node.config.get("begin") {
            config.set("begin", iso(begin, ""));
        }
        record!(record;
            "access": config.get("access"),
            "version": version.map(|it| &it.own),
            "latest_version": version.map(|it| &it.latest),
            "deprecation_date": self.node.properties.get("deprecation_date").map(|it| iso(it, "+00:00")),
            "primary_key": Field::list(self.primary_key()),
        );
        self.add_shaped(record, "model");
    }

    /// From a constraint, or else from the tests for unique values.
    fn primary_key(self) -> Vec<&'a Value> {
        let properties = &self.node.properties;
        let declared = |owner: &'a Value| {
            let mut constraints = owner.get("constraints")?.items().iter();
            constraints.find(|it| it.get("type").and_then(Value::as_str) == Some("primary_key"))
        };
        if let Some(constraint) = declared(properties) {
            return constraint.get("columns").into_iter().flat_map(listed).collect();
        }
        let mut columns = properties.get("columns").into_iter().flat_map(Value::items);
        if let Some(column) = columns.find(|column| declared(column).is_some()) {
            return Vec::from_iter(column.get("name"));
        }
        let (mut unique, mut required) = (Vec::new(), Vec::new());
        for id in self.project.tests_of(self.id) {
            let Some(test) = self.project.declaration(id).generic_test() else { continue };
            let keys = ["column_name", "combination_of_columns"];
            let columns = keys.iter().find_map(|key| test.arguments.get(key)).into_iter();
            let columns = columns.flat_map(listed).filter(|it| it.as_str().is_some());
            match &*test.name {
                "unique" | "unique_combination_of_columns" => {
                    unique.extend(columns.map(|it| (it, self.project.node(id).is_enabled())))
                }
                "not_null" => required.extend(columns),
                _ => {}
            }
        }
        let best = unique.into_iter().max_set_by_key(|(column, is_enabled)| {
            if required.contains(column) { 2 } else { u8::from(*is_enabled) }
        });
        best.into_iter().map(|it| it.0).sorted_by_key(|it| it.as_str()).dedup().collect()
    }
}

/// As Python's `isoformat` has it, with `zone` after a time that has none.
fn iso(written: &Value, zone: &str) -> String {
    match Moment::parse(&written.to_string()) {
        Some(Moment::Date(date)) => format!("{date}T00:00:00{zone}"),
        Some(Moment::Civil(at)) => format!("{at}{zone}"),
        Some(Moment::Utc(at)) => format!("{at}+00:00"),
        None => written.to_string(),
    }
}

impl Project {
    /// Where `compile` leaves the SQL of a node.
    pub fn compiled_path(&self, node: &Declaration) -> std::path::PathBuf {
        let file = self.path_in(&node.package, node.span.file);
        let shares_file = file.rsplit('/').next() != node.path.rsplit('/').next();
        let block =
            matches!(node.definition, Definition::Block(_)).then(|| format!("{}.sql", node.name));
        let inner = block.as_deref().or(shares_file.then_some(&*node.path));
        let parts = ["compiled", &node.package.name, &file].into_iter().chain(inner);
        // A name is the user's text, and must not lead out of the directory.
        let parts =
            parts.flat_map(|it| it.split(['/', '\\', ':'])).filter(|it| !matches!(*it, "" | ".."));
        parts.fold(self.target_directory(), |path, part| path.join(part))
    }
}
