//! Parses one node as dbt does: renders it with `execute` off to learn its config and what it reads,
//! then names its relation.

mod entry;
mod naming;
mod source;

use std::sync::Arc;

pub(super) use naming::apply_quoting;

use super::config::is_rendered_late;
use super::node::Link;
use super::{
    Config, Context, Declaration, Definition, GenericTest, Node, NodeId, NodeKind, Project,
    reference_in,
};
use crate::base::{Diagnostic, Span, TableName, Value};
use crate::template::{self, BUILT_IN_PACKAGE, Rendered, Scope, Template};

pub(super) fn node(project: &Arc<Project>, id: NodeId) -> Node {
    let declaration = project.declaration(id);
    let target = project.target();
    let (database, dataset) = (target.project.clone(), target.dataset.clone());
    // As in dbt, a version of a model is parsed under the name of its file.
    let table = match declaration.version {
        Some(_) => super::package::stem(&declaration.path).into(),
        None => declaration.name.clone(),
    };
    let node = Node {
        config: Config::default(),
        relation: TableName { project: database, dataset, table }.into(),
        properties: Value::NULL,
        template: None,
        references: Vec::new(),
        errors: Vec::new(),
        unknown: None,
        kind: declaration.kind,
        links: Vec::new(),
        calls: Vec::new(),
        macros: Vec::new(),
        macro_files: Vec::new(),
    };
    let mut parser = Parser { project, id, declaration, node };
    parser.node.properties = parser.render_properties(&declaration.properties);
    if let Definition::Upstream(relation) = &declaration.definition {
        parser.node.config = Config::defaults(NodeKind::Model);
        return Node { relation: (**relation).clone(), ..parser.node };
    }
    match declaration.kind {
        NodeKind::Source => parser.source(),
        kind if kind.has_code() || kind == NodeKind::Seed => parser.built_node(),
        _ => parser.entry(),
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
        self.merge();
        if let Err(error) = self.render_code() {
            self.node.errors.push(error);
        }
        if self.declaration.kind == NodeKind::Operation {
            // A hook has no table to misname, and it is rendered again with the results of the run.
            self.node.unknown = None;
        }
        if !self.node.calls.is_empty() {
            self.merge();
        }
        self.name_relation();
        if self.declaration.kind != NodeKind::Test {
            self.find_late_references();
            self.find_foreign_keys();
        }
    }

    fn render_code(&mut self) -> Result<(), Diagnostic> {
        let Declaration { kind, span, definition, .. } = self.declaration;
        let file = &self.project.files[span.file];
        let template = match definition {
            _ if *kind == NodeKind::Seed => return Ok(()),
            _ if self.declaration.is_python() => return self.read_python(),
            Definition::Upstream(_) => return Ok(()),
            Definition::Generic(test) => return self.render_test(test),
            Definition::File => {
                let text = file.text().map_err(Clone::clone)?;
                Template::compile(text, Span::new(file.id, 0..text.len()))?
            }
            Definition::Block(block) => Template::compile(
                &file.text().map_err(Clone::clone)?[block.body.range],
                block.body,
            )?,
            Definition::Hook { sql, .. } => {
                let text = sql.as_str().ok_or_else(|| sql.mismatch("a run hook", "a string"))?;
                Template::compile(text, sql.span)?
            }
            Definition::Entry => {
                let relation = self.node.properties.get("relation").unwrap_or(&Value::NULL);
                reference_in(relation)?;
                Template::compile(&snapshot_code(relation), relation.span)?
            }
        };
        self.node.calls = self.note(template.render(&self.scope(None))).configs;
        self.node.template = Some(template.shelved().into());
        Ok(())
    }

    fn render_test(&mut self, test: &GenericTest) -> Result<(), Diagnostic> {
        test.problem.clone().map_or(Ok(()), Err)?;
        let Declaration { package, span, .. } = self.declaration;
        let found = self.project.macros().resolve(&package.name, &test.macro_name());
        // Most tests are these two, which read nothing but their subject.
        match found.filter(|it| *it.package == *BUILT_IN_PACKAGE) {
            Some(found) if matches!(&*test.name, "unique" | "not_null") => {
                self.node.references.push((test.site.subject.reference.clone(), *span));
                self.node.macros.push((found.package.clone(), found.name.clone()));
            }
            _ => {
                let rendered = test.render(*span, |arguments| self.scope(arguments))?;
                self.node.calls = self.note(rendered).configs;
            }
        }
        if !test.config.entries().is_empty() {
            let renderer = self.project.properties_renderer(package);
            let render = |(key, value): &(Value, Value)| match value.as_str() {
                Some(_) => (key.clone(), renderer.render(value, &|_| false, &mut self.node.errors)),
                None => (key.clone(), value.clone()),
            };
            let config = Value::map(test.config.entries().iter().map(render));
            self.node.calls.push(config);
        }
        Ok(())
    }

    /// dbt allows only literals in these calls of a Python model, and Jinja spells those alike.
    fn read_python(&mut self) -> Result<(), Diagnostic> {
        let file = &self.project.files[self.declaration.span.file];
        let text = file.text().map_err(Clone::clone)?;
        for (start, _) in text.match_indices("dbt.") {
            let (line, rest) = (text[..start].rsplit('\n').next(), &text[start + "dbt.".len()..]);
            let is_call = ["ref(", "source(", "config("].iter().any(|it| rest.starts_with(it));
            if !is_call || line.is_some_and(|it| it.contains('#')) {
                continue;
            }
            // A string may hold a bracket, so the call ends at the first that completes it.
            let call = rest.match_indices(')').take(32).find_map(|(end, _)| {
                let span = Span::new(file.id, start..start + "dbt.".len() + end + 1);
                Template::compile(&format!("{{{{ {} }}}}", &rest[..=end]), span).ok()
            });
            if let Some(rendered) = call.map(|it| it.render(&self.scope(None))) {
                self.node.references.extend(rendered.references);
                self.node.calls.extend(rendered.configs);
            }
        }
        Ok(())
    }

    fn render_properties(&mut self, entry: &Value) -> Value {
        let is_late = |key: &str| match key {
            "description" | "tests" | "data_tests" | "loaded_at_query" => true,
            // These are templates of the semantic layer.
            "filter" | "where" => {
                matches!(self.declaration.kind, NodeKind::Metric | NodeKind::SavedQuery)
            }
            _ => is_rendered_late(key),
        };
        if !super::yaml::has_jinja(entry, &is_late) {
            return entry.clone();
        }
        let renderer = self.project.properties_renderer(&self.declaration.package);
        renderer.render(entry, &is_late, &mut self.node.errors)
    }

    fn merge(&mut self) {
        let patch = self.declaration.patch(&self.node.properties);
        self.node.config = self.merged([&patch].into_iter().chain(&self.node.calls));
    }

    /// The package's `dbt_project.yml`, then `layers`, then the root's if that is another.
    fn merged<'a>(&self, layers: impl IntoIterator<Item = &'a Value>) -> Config {
        let Declaration { kind, package, fqn, .. } = self.declaration;
        let mut config = Config::defaults(*kind);
        config.apply_project(&package.settings, *kind, fqn);
        layers.into_iter().for_each(|layer| config.apply(layer));
        if !package.is_root {
            config.apply_project(&self.project.root().settings, *kind, fqn);
        }
        config
    }

    fn scope(&self, arguments: Option<Value>) -> Scope {
        let Node { config, relation, .. } = &self.node;
        Context::parsing(self.project, self.id, config.clone(), relation.clone(), arguments)
    }

    /// Keeps what a render of the node's own code showed about it.
    fn note(&mut self, mut rendered: Rendered) -> Rendered {
        self.node.references.append(&mut rendered.references);
        let link = |(package, name, span)| Link { kind: NodeKind::Function, package, name, span };
        self.node.links.extend(rendered.functions.drain(..).map(link));
        for (called, _) in rendered.macros.iter().filter(|(_, is_direct)| *is_direct) {
            let name = (called.package.clone(), called.name.clone());
            if !self.node.macros.contains(&name) {
                self.node.macros.push(name);
            }
        }
        self.note_outcome(rendered)
    }

    fn note_outcome(&mut self, rendered: Rendered) -> Rendered {
        self.node.errors.extend(rendered.error.clone());
        self.node.unknown = self.node.unknown.take().or(rendered.unknown.clone());
        for (called, _) in &rendered.macros {
            if !self.node.macro_files.contains(&called.block.span.file) {
                self.node.macro_files.push(called.block.span.file);
            }
        }
        rendered
    }

    fn note_text(&mut self, text: &str, span: Span) {
        match Template::compile(text, span) {
            Ok(template) => _ = self.note(template.render(&self.scope(None))),
            Err(error) => self.node.errors.push(error),
        }
    }

    fn note_reference(&mut self, call: &Value) {
        match reference_in(call) {
            Ok(reference) => self.node.references.push((reference, call.span)),
            Err(error) => self.node.errors.push(error),
        }
    }

    /// Hooks and set sources are rendered when the node runs, but what they read is an edge now.
    fn find_late_references(&mut self) {
        let config = &self.node.config;
        let sources = ["variable_set_relation", "variable_set_sql"];
        let sources = sources.iter().filter_map(|key| config.get("execute_ext")?.get(key));
        let late = config.hooks("pre-hook").chain(config.hooks("post-hook")).chain(sources);
        let late = late.filter(|it| it.as_str().is_some_and(template::has_jinja));
        for value in late.cloned().collect::<Vec<_>>() {
            self.note_text(&value.to_string(), value.span);
        }
    }

    fn find_foreign_keys(&mut self) {
        let properties = self.node.properties.clone();
        let columns = properties.get("columns").into_iter().flat_map(Value::items);
        let owners = [&properties].into_iter().chain(columns);
        for constraint in owners.filter_map(|it| it.get("constraints")).flat_map(Value::items) {
            let is_foreign = constraint.get("type").and_then(Value::as_str) == Some("foreign_key");
            if let Some(to) =
                constraint.get("to").filter(|_| is_foreign && self.node.kind == NodeKind::Model)
            {
                self.note_reference(to);
            }
        }
    }
}

/// The code of a snapshot that is defined in YAML.
pub(super) fn snapshot_code(relation: &Value) -> String {
    format!("select * from {{{{ {relation} }}}}")
}

impl Declaration {
    /// The config that `properties` give the node. Some keys may also stand beside `config`.
    pub(super) fn patch(&self, properties: &Value) -> Value {
        let beside: &[&str] = match self.kind {
            NodeKind::Exposure => &["meta", "tags"],
            kind if kind.has_code() || kind.is_refable() => {
                &["meta", "docs", "group", "contract", "access"]
            }
            _ => &[],
        };
        let beside = beside.iter().filter_map(|key| properties.entry(key));
        let beside = beside.map(|(key, value)| (key.clone(), value.clone()));
        let is_python_model = self.kind == NodeKind::Model && self.is_python();
        let implied = is_python_model.then(|| ("materialized".into(), "table".into()));
        let config = properties.get("config").unwrap_or(&Value::NULL);
        match implied.into_iter().chain(beside).collect::<Vec<_>>() {
            others if others.is_empty() => config.clone(),
            others => super::config::updated(&Value::map(others), config),
        }
    }
}
