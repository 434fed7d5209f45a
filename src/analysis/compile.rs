//! Compiles a node: renders it with `execute` on, and puts in the ephemeral models that it reads.
//! The editor and the engine share this, and differ only in their [`Surroundings`].

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::MappedSql;
use crate::base::{Code, Diagnostic, Kind, Span, Value};
use crate::project::{Context, NodeId, Project, Surroundings};
use crate::sql;
use crate::template::{self, Rendered, Scope, Template, Unknown};

/// In one query. Each ephemeral model holds all that it reads, so a chain costs its length squared.
const MAX_EPHEMERALS: usize = 300;

#[derive(Debug, Clone, Default)]
pub struct Compiled {
    pub sql: MappedSql,
    /// The query for `variable_set_relation` or `variable_set_sql`.
    pub set_query: Option<MappedSql>,
    pub sql_header: Option<MappedSql>,
    pub errors: Vec<Diagnostic>,
    /// If there is one, the SQL is a sketch: it must be neither run nor blamed on the user.
    pub unknown: Option<Unknown>,
    /// The first call of `is_incremental()`.
    pub is_incremental: Option<Span>,
    /// The nodes that the SQL names, itself or through ephemeral models.
    pub reads: Vec<NodeId>,
}

pub fn compile(project: &Arc<Project>, id: NodeId, surroundings: &Surroundings) -> Compiled {
    let mut compiler = Compiler::new(project, id, surroundings);
    let node = project.node(id);
    let Some(mut rendered) = project.render(id, surroundings) else { return compiler.compiled };
    let calls = std::mem::take(&mut rendered.configs);
    compiler.compiled.is_incremental = rendered.is_incremental;
    compiler.compiled.sql = compiler.with_ephemerals(rendered);

    // While parsing, every `ref` stands for the node itself. So where `config()` is given SQL that
    // may hold one, the value to use is that of this render.
    let latest = |parsed: Option<&Value>, path: &[&str]| {
        let parsed = parsed?;
        let mut values =
            calls.iter().rev().filter_map(|call| path.iter().try_fold(call, |it, key| it.get(key)));
        Some(values.find(|value| value.span == parsed.span).unwrap_or(parsed).clone())
    };
    compiler.compiled.sql_header =
        latest(node.config.get("sql_header"), &["sql_header"]).as_ref().map(MappedSql::written);
    let execute_ext = node.config.get("execute_ext").unwrap_or(&Value::NULL);
    for (key, prefix) in [("variable_set_relation", "SELECT * FROM "), ("variable_set_sql", "")] {
        if let Some(source) = latest(execute_ext.get(key), &["execute_ext", key]) {
            compiler.compiled.set_query = Some(compiler.query(prefix, &source));
        }
    }
    compiler.compiled
}

/// Compiles a hook, or any other string of a node's config, in that node's scope.
pub fn compile_text(
    project: &Arc<Project>,
    id: NodeId,
    surroundings: &Surroundings,
    text: &Value,
) -> Compiled {
    let mut compiler = Compiler::new(project, id, surroundings);
    compiler.compiled.sql = compiler.render_value(text);
    compiler.compiled
}

/// Compiles a query that belongs to no node.
pub fn compile_inline(project: &Arc<Project>, surroundings: &Surroundings, text: &str) -> Compiled {
    let scope = Context::of_package(project, project.root(), surroundings.clone());
    let mut compiler =
        Compiler { project, id: None, surroundings, scope, compiled: Compiled::default() };
    compiler.compiled.sql = compiler.query("", &text.into());
    compiler.compiled
}

struct Compiler<'a> {
    project: &'a Arc<Project>,
    id: Option<NodeId>,
    surroundings: &'a Surroundings,
    scope: Scope,
    compiled: Compiled,
}

impl<'a> Compiler<'a> {
    fn new(project: &'a Arc<Project>, id: NodeId, surroundings: &'a Surroundings) -> Compiler<'a> {
        let scope = Context::of_node(project, id, surroundings.clone());
        Compiler { project, id: Some(id), surroundings, scope, compiled: Compiled::default() }
    }

    fn render_value(&mut self, value: &Value) -> MappedSql {
        let Some(text) = value.as_str().filter(|text| template::has_jinja(text)) else {
            return MappedSql::written(value);
        };
        match Template::compile(text, value.span) {
            Ok(template) => self.note(self.id, template.render(&self.scope)).0,
            Err(error) => {
                self.compiled.errors.push(error);
                MappedSql::default()
            }
        }
    }

    fn query(&mut self, prefix: &str, source: &Value) -> MappedSql {
        let mut query = MappedSql::from(prefix.to_owned());
        match &source.kind {
            // Markers are for the model's own SQL.
            Kind::Relation(relation) => {
                let unmarked = crate::base::Relation { marker: None, ..(**relation).clone() };
                query.push(&MappedSql::written(&Value::from(unmarked).at(source.span)));
            }
            _ => query.push(&self.render_value(source)),
        }
        let reads = self.compiled.reads.clone();
        self.inject(query, &reads)
    }

    /// Keeps what rendering `id` showed, and gives its SQL and the nodes that it names.
    fn note(&mut self, id: Option<NodeId>, rendered: Rendered) -> (MappedSql, Vec<NodeId>) {
        let package = id.map_or(self.project.root(), |id| &self.project.declaration(id).package);
        let mut reads = Vec::new();
        for (reference, at) in &rendered.references {
            match self.project.lookup(package, reference, *at) {
                Ok(read) if !reads.contains(&read) => reads.push(read),
                Ok(_) => {}
                Err(error) => self.compiled.errors.push(error),
            }
        }
        self.compiled.reads.extend(&reads);
        self.compiled.errors.extend(rendered.error);
        self.compiled.unknown = self.compiled.unknown.take().or(rendered.unknown);
        (MappedSql::rendered(rendered.text, rendered.map), reads)
    }

    fn with_ephemerals(&mut self, rendered: Rendered) -> MappedSql {
        let (sql, reads) = self.note(self.id, rendered);
        self.inject(sql, &reads)
    }

    /// Puts each ephemeral model that `sql` names at the head of its WITH clause, as dbt does.
    fn inject(&mut self, sql: MappedSql, reads: &[NodeId]) -> MappedSql {
        let project = self.project;
        let is_named = |&id: &NodeId| sql.text().contains(&*project.node(id).cte_name());
        let ctes = match &self.surroundings.mocks {
            Some(mocks) => {
                let inputs = mocks.inputs.iter().filter(|(id, _)| is_named(id)).sorted();
                inputs.map(|(&id, sql)| (id, sql.clone().into())).collect()
            }
            None => {
                let ephemeral = reads.iter().copied().filter(|&id| project.node(id).is_ephemeral());
                self.ephemerals(ephemeral.filter(is_named).collect())
            }
        };
        if ctes.is_empty() {
            return sql;
        }
        let (at, has_with) = with_clause(sql.text());
        let mut injected = MappedSql::default();
        injected.push_slice(&sql, 0..at);
        for (index, (&id, cte)) in ctes.iter().enumerate() {
            injected.push_str(match (index, has_with) {
                (0, false) => "with",
                (0, true) => "",
                _ => ",",
            });
            injected.push_str(&format!(" {} as (\n", project.node(id).cte_name()));
            injected.push(cte);
            injected.push_str("\n)");
        }
        injected.push_str(if has_with { "," } else { " " });
        injected.push_slice(&sql, at..sql.text().len());
        injected
    }

    /// The SQL of `roots` and of the ephemeral models that they read, each after those it reads.
    fn ephemerals(&mut self, roots: Vec<NodeId>) -> IndexMap<NodeId, MappedSql> {
        let mut ordered = IndexMap::new();
        if let Some(id) = roots.first().filter(|_| has_too_many_ephemerals(self.project, &roots)) {
            let message = format!("this reads more than {MAX_EPHEMERALS} ephemeral models");
            let span = self.project.declaration(self.id.unwrap_or(*id)).span;
            let refusal = Diagnostic::new(Code::LimitExceeded, span, message);
            self.compiled.errors.push(refusal.help("make some of them views or tables"));
            return ordered;
        }
        let mut entered = FxHashSet::from_iter(self.id);
        let mut stack: Vec<(NodeId, Option<MappedSql>)> =
            roots.into_iter().rev().map(|id| (id, None)).collect();
        while let Some((id, sql)) = stack.pop() {
            if let Some(sql) = sql {
                ordered.insert(id, sql);
            } else if self.project.node(id).is_ephemeral() && entered.insert(id) {
                let node = self.project.node(id);
                self.compiled.errors.extend(node.errors.iter().cloned());
                let surroundings =
                    Surroundings { is_incremental: false, ..self.surroundings.clone() };
                let Some(rendered) = self.project.render(id, &surroundings) else { continue };
                let (sql, reads) = self.note(Some(id), rendered);
                stack.push((id, Some(sql)));
                stack.extend(reads.into_iter().rev().map(|read| (read, None)));
            }
        }
        ordered
    }
}

fn has_too_many_ephemerals(project: &Arc<Project>, roots: &[NodeId]) -> bool {
    let (mut found, mut waiting) = (FxHashSet::default(), roots.to_vec());
    while let Some(id) = waiting.pop().filter(|_| found.len() <= MAX_EPHEMERALS) {
        if project.node(id).is_ephemeral() && found.insert(id) {
            waiting.extend(project.parents(id));
        }
    }
    found.len() > MAX_EPHEMERALS
}

/// Where CTEs go: after the query's own `WITH [RECURSIVE]` if it has one, or else at its start.
fn with_clause(sql: &str) -> (usize, bool) {
    let mut tokens = sql::significant_tokens(sql);
    match (tokens.next(), tokens.next()) {
        (Some(with), Some(next)) if with.is("with") => {
            (if next.is("recursive") { next } else { with }.range.end(), true)
        }
        // dbt puts them before leading comments.
        _ => (sql.len() - sql.trim_start().len(), false),
    }
}
