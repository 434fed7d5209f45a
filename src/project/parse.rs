//! Parses one node as dbt does: renders it with `execute` off to learn its config and what it reads,
//! then names its relation.

use std::sync::Arc;

use super::config::{is_rendered_late, updated};
use super::context::describe;
use super::{Config, Context, Declaration, Node, NodeId, NodeKind, Project};
use crate::base::{Kind, TableName, Value};
use crate::template::{self, Rendered, Scope, Template, Unknown};

pub(super) fn node(project: &Arc<Project>, id: NodeId) -> Node {
    let declaration = project.declaration(id);
    let target = project.target();
    let (database, dataset) = (target.project.clone(), target.dataset.clone());
    let node = Node {
        config: Config::defaults(declaration.kind),
        relation: TableName { project: database, dataset, table: declaration.name.clone() }.into(),
        properties: Value::NULL,
        template: None,
        references: Vec::new(),
        errors: Vec::new(),
        unknown: None,
        macro_files: Vec::new(),
    };
    let mut parser = Parser { project, id, declaration, node };
    match declaration.kind {
        NodeKind::Source => parser.source(),
        NodeKind::Model | NodeKind::Seed => parser.built_node(),
    }
    parser.node
}

struct Parser<'a> {
    project: &'a Arc<Project>,
    id: NodeId,
    declaration: &'a Declaration,
    node: Node,
}

impl Parser<'_> {
    fn built_node(&mut self) {
        self.node.properties = self.render_properties(&self.declaration.properties);
        let mut layers: Vec<Value> =
            self.node.properties.get("config").into_iter().cloned().collect();
        self.node.config = self.merge(&layers);
        if self.declaration.kind == NodeKind::Model && !self.declaration.is_python() {
            match self.project.files[self.declaration.span.file].template() {
                Ok(template) => {
                    self.node.template = Some(template.clone());
                    layers.extend(self.note(template.render(&self.scope())).configs);
                    self.node.config = self.merge(&layers);
                }
                Err(error) => self.node.errors.push(error.clone()),
            }
        }
        self.name_relation();
        self.find_late_references();
    }

    fn source(&mut self) {
        let source = self.render_properties(&self.declaration.parent_properties);
        let table = self.render_properties(&self.declaration.properties);
        let layers =
            [&source, &table].map(|entry| entry.get("config").cloned().unwrap_or(Value::NULL));
        self.node.config = self.merge(&layers);

        let [source_quoting, table_quoting] =
            [&source, &table].map(|it| it.get("quoting").unwrap_or(&Value::NULL));
        self.apply_quoting(&updated(source_quoting, table_quoting));
        let either = |first, second| source.get(first).or(source.get(second));
        let parts = [
            either("database", "project"),
            either("schema", "dataset").or(source.get("name")),
            table.get("identifier"),
        ];
        for (index, part) in parts.into_iter().enumerate() {
            part.inspect(|part| self.set_part(index, part));
        }
        self.node.properties = table;
    }

    fn render_properties(&mut self, entry: &Value) -> Value {
        if entry.is_null() {
            return Value::NULL;
        }
        let is_late = |key: &str| {
            matches!(key, "description" | "tests" | "data_tests" | "loaded_at_query" | "tables")
                || is_rendered_late(key)
        };
        let renderer = self.project.properties_renderer(&self.declaration.package);
        renderer.render(entry, &is_late, &mut self.node.errors)
    }

    /// The package's `dbt_project.yml`, then `layers`, then the root's if that is another.
    fn merge(&self, layers: &[Value]) -> Config {
        let Declaration { kind, package, fqn, .. } = self.declaration;
        let mut config = Config::defaults(*kind);
        config.apply_project(package, *kind, fqn);
        layers.iter().for_each(|layer| config.apply(layer));
        if !package.is_root {
            config.apply_project(self.project.root(), *kind, fqn);
        }
        config
    }

    fn scope(&self) -> Scope {
        Context::parsing(
            self.project,
            self.id,
            self.node.config.clone(),
            self.node.relation.clone(),
        )
    }

    /// Keeps what a render showed about the node.
    fn note(&mut self, mut rendered: Rendered) -> Rendered {
        self.node.references.append(&mut rendered.references);
        self.node.errors.extend(rendered.error.clone());
        self.node.unknown = self.node.unknown.take().or(rendered.unknown.clone());
        for (called, _) in &rendered.macros {
            if !self.node.macro_files.contains(&called.block.span.file) {
                self.node.macro_files.push(called.block.span.file);
            }
        }
        rendered
    }

    fn name_relation(&mut self) {
        if let Some(quoting) = self.project.root().settings.get("quoting") {
            self.apply_quoting(quoting);
        }
        let (macros, root) = (self.project.macros(), self.project.root());
        let components = [
            ("database", "generate_database_name"),
            ("schema", "generate_schema_name"),
            ("alias", "generate_alias_name"),
        ];
        for (index, (key, name)) in components.into_iter().enumerate() {
            let custom = self.node.config.get(key).cloned().unwrap_or(Value::NULL);
            if custom.is_unknown() {
                self.set_part(index, &custom);
                continue;
            }
            // A package's macro names its own nodes alone, and the root's names all others.
            let own = [&self.declaration.package, root].into_iter();
            let found = own.filter_map(|it| Some((macros.get(&it.name, name)?, it))).next();
            let is_dispatched = || {
                ["default", "bigquery"]
                    .iter()
                    .any(|it| macros.get(&root.name, &format!("{it}__{name}")).is_some())
            };
            if found.is_none() && custom.is_null() && !is_dispatched() {
                continue;
            }
            let Some((namer, package)) = found.or(macros.get("dbt", name).zip(Some(root))) else {
                continue;
            };
            let node =
                describe(self.project, self.declaration, &self.node.config, &self.node.relation);
            let span = custom.span.or(self.declaration.span);
            let named = namer.call(&[custom, node], &[], &Context::naming(self.project, package));
            self.node.macro_files.push(namer.block.span.file);
            let named = self.note(named);
            if named.error.is_none() {
                self.set_part(index, &named.value.at(span));
            }
        }
    }

    fn set_part(&mut self, index: usize, part: &Value) {
        self.node.relation.parts[index] = match part.kind {
            Kind::Null => None,
            _ => Some(part.to_string().trim().into()),
        };
        if part.is_unknown() {
            let reason = "this name needs an environment variable that is not set".to_owned();
            self.node.unknown.get_or_insert(Unknown { span: part.span, reason });
        }
    }

    fn apply_quoting(&mut self, quoting: &Value) {
        let keys = [["database", "project"], ["schema", "dataset"], ["identifier"; 2]];
        for (quoted, keys) in self.node.relation.quoted.iter_mut().zip(keys) {
            *quoted = keys.iter().find_map(|key| quoting.get(key)?.as_bool()).unwrap_or(*quoted);
        }
    }

    /// Hooks and set sources are rendered when the node runs, but what they read is an edge now.
    fn find_late_references(&mut self) {
        let config = self.node.config.clone();
        let sources = ["variable_set_relation", "variable_set_sql"];
        let sources = sources.iter().filter_map(|key| config.get("execute_ext")?.get(key));
        for late in config.hooks("pre-hook").chain(config.hooks("post-hook")).chain(sources) {
            let Some(text) = late.as_str().filter(|text| template::has_jinja(text)) else {
                continue;
            };
            match Template::compile(text, late.span) {
                Ok(template) => _ = self.note(template.render(&self.scope())),
                Err(error) => self.node.errors.push(error),
            }
        }
    }
}
