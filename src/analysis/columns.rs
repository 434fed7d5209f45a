//! Infers a node's columns from its SQL and from those of the nodes upstream.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashSet;

use super::{Analysis, Compiled};
use crate::base::{Column, DataType, ScalarType, Value};
use crate::config::{Materialization, MetaColumns, SetSource};
use crate::project::{NodeId, NodeKind};
use crate::sql::{self, Catalog, Columns};

/// What inference may go by.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// The project's own files.
    Project,
    /// Also the schemas that were stored at some earlier time.
    Stored,
}

impl Analysis {
    /// The columns of the node's relation, as far as its SQL and its upstreams tell.
    pub fn columns(&self, id: NodeId) -> &Columns {
        self.infer_upstream_first(id, Evidence::Project)
    }

    /// With what stored schemas add. Those may be stale, so no finding or plan rests on this.
    pub fn likely_columns(&self, id: NodeId) -> &Columns {
        self.infer_upstream_first(id, Evidence::Stored)
    }

    /// The columns of the query that gives the node's variable sets, if a query does.
    pub fn set_columns(&self, id: NodeId) -> Option<Columns> {
        self.compiled(id).set_query.as_ref()?;
        self.columns(id);
        self.infer_sets(id, Evidence::Project)
    }

    pub fn likely_set_columns(&self, id: NodeId) -> Option<Columns> {
        self.compiled(id).set_query.as_ref()?;
        self.likely_columns(id);
        self.infer_sets(id, Evidence::Stored)
    }

    /// What the names in a compilation of the node can refer to.
    pub fn catalog<'a>(&'a self, id: NodeId, compiled: &'a Compiled) -> Upstream<'a> {
        compiled.reads.iter().for_each(|&read| _ = self.columns(read));
        Upstream::new(self, id, compiled, Evidence::Project)
    }

    /// The one of `nodes` that a table's name in SQL means.
    pub fn find_read(&self, nodes: &[NodeId], path: &[impl AsRef<str>]) -> Option<NodeId> {
        nodes.iter().copied().find(|&id| {
            let node = self.project.node(id);
            match path {
                [name] => node.is_ephemeral() && *node.cte_name() == *name.as_ref(),
                _ => (path.iter().rev().zip(node.relation.parts.iter().rev()))
                    .all(|(written, part)| part.as_deref() == Some(written.as_ref())),
            }
        })
    }

    /// The columns of the node's table, which may have more than its query gives.
    fn as_table(&self, id: NodeId, columns: &Columns) -> Columns {
        let alters = |hook: &Value| {
            let hook = hook.to_string().to_lowercase();
            hook.contains("column") || hook.contains("replace") || hook.trim().starts_with("{")
        };
        let is_query_alone = || match self.config(id).config.as_ref().map(|it| &it.materialization)
        {
            None | Some(Materialization::Snapshot(_)) => false,
            Some(_) => !self.project.node(id).config.hooks("post-hook").any(alters),
        };
        Columns { known: columns.known.clone(), complete: columns.complete && is_query_alone() }
    }

    fn inferred(&self, id: NodeId, evidence: Evidence) -> &OnceLock<Option<Columns>> {
        match evidence {
            Evidence::Project => &self.memo(id).columns,
            Evidence::Stored => &self.memo(id).likely_columns,
        }
    }

    /// Without recursion, since a chain of models can be as long as the project.
    fn infer_upstream_first(&self, id: NodeId, evidence: Evidence) -> &Columns {
        static UNKNOWN: LazyLock<Columns> = LazyLock::new(Columns::default);
        let mut entered = FxHashSet::default();
        let mut stack = vec![id];
        while let Some(&top) = stack.last() {
            let memo = self.inferred(top, evidence);
            if memo.get().is_none() && entered.insert(top) {
                stack.extend(self.compiled(top).reads.iter().filter(|it| !entered.contains(it)));
            } else {
                // In a cycle, what could be inferred would depend on which node was asked first.
                let is_known =
                    |&it: &NodeId| matches!(self.inferred(it, evidence).get(), Some(Some(_)));
                let is_sound = || self.compiled(top).reads.iter().all(is_known);
                memo.get_or_init(|| is_sound().then(|| self.infer(top, evidence)));
                stack.pop();
            }
        }
        self.inferred(id, evidence).get().and_then(Option::as_ref).unwrap_or(&UNKNOWN)
    }

    fn infer_sets(&self, id: NodeId, evidence: Evidence) -> Option<Columns> {
        let compiled = self.compiled(id);
        let query = compiled.set_query.as_ref()?;
        let (parameters, variables) = Default::default();
        let upstream = Upstream { analysis: self, compiled, evidence, parameters, variables };
        let columns = sql::columns(query.text(), &upstream);
        Some(Columns { complete: columns.complete && compiled.unknown.is_none(), ..columns })
    }

    fn infer(&self, id: NodeId, evidence: Evidence) -> Columns {
        let (node, declaration) = (self.project.node(id), self.project.declaration(id));
        let (compiled, is_source) =
            (self.compiled(id), declaration.kind == NodeKind::Source || declaration.is_upstream());
        let config = (!is_source).then(|| self.config(id).config.as_ref()).flatten();
        let own = match config.map(|config| &config.materialization) {
            Some(Materialization::Seed(seed)) => {
                let table = super::seed::read(&self.project.files()[declaration.span.file], seed);
                table
                    .map(|it| Columns { known: it.columns.into(), complete: true })
                    .unwrap_or_default()
            }
            Some(Materialization::Script(_)) => Columns::default(),
            _ if is_source || declaration.is_python() || !compiled.errors.is_empty() => {
                Columns::default()
            }
            materialization => {
                let upstream = Upstream::new(self, id, compiled, evidence);
                let columns = sql::columns(compiled.sql.text(), &upstream);
                let columns = match (materialization, evidence) {
                    (Some(Materialization::Snapshot(snapshot)), Evidence::Stored) => {
                        filled(Columns { complete: false, ..columns }, added_by(&snapshot.columns))
                    }
                    _ => columns,
                };
                Columns { complete: columns.complete && compiled.unknown.is_none(), ..columns }
            }
        };
        let has_no_query = is_source
            || matches!(config.map(|it| &it.materialization), Some(Materialization::Script(_)));
        match evidence {
            Evidence::Project if !has_no_query => own,
            Evidence::Project => filled(own, documented(&node.properties).map(without_fields)),
            Evidence::Stored => {
                let stored = self.stored_columns(id).into_iter();
                filled(own, stored.chain(documented(&node.properties)))
            }
        }
    }
}

/// `own`, with the types that it lacks and, unless it is complete, the columns.
fn filled(own: Columns, others: impl Iterator<Item = Column>) -> Columns {
    let mut known = own.known.to_vec();
    for other in others {
        match known.iter_mut().find(|it| it.is_named(&other.name)) {
            Some(it) if it.data_type == DataType::Unknown => it.data_type = other.data_type,
            None if !own.complete => known.push(other),
            _ => {}
        }
    }
    Columns { known: known.into(), ..own }
}

fn added_by(snapshot: &MetaColumns) -> impl Iterator<Item = Column> {
    let MetaColumns { scd_id, updated_at, valid_from, valid_to, .. } = snapshot;
    [scd_id, updated_at, valid_from, valid_to]
        .map(|it| Column::new(it.name(), DataType::Unknown))
        .into_iter()
}

/// A properties file need not list every column.
fn documented(properties: &Value) -> impl Iterator<Item = Column> {
    let entries = properties.get("columns").into_iter().flat_map(Value::items);
    super::schemas::nested(entries.filter_map(|entry| {
        let data_type = entry.get("data_type").and_then(Value::as_str);
        Some((entry.get("name")?.as_str()?, data_type.unwrap_or_default()))
    }))
    .into_iter()
}

/// Nor need it list every field, and a STRUCT type would say that there are no others.
fn without_fields(column: Column) -> Column {
    let data_type = match &column.data_type {
        DataType::Struct(_) => DataType::Unknown,
        DataType::Array(element) if element.as_scalar().is_none() => {
            DataType::Array(DataType::Unknown.into())
        }
        other => other.clone(),
    };
    Column { data_type, ..column }
}

/// The nodes that some SQL reads, whose columns are already inferred unless they are in a cycle.
pub struct Upstream<'a> {
    analysis: &'a Analysis,
    compiled: &'a Compiled,
    evidence: Evidence,
    parameters: Vec<Column>,
    /// Those that the `sql_header` declares.
    variables: Vec<&'a str>,
}

impl<'a> Upstream<'a> {
    fn new(
        analysis: &'a Analysis,
        id: NodeId,
        compiled: &'a Compiled,
        evidence: Evidence,
    ) -> Upstream<'a> {
        let fan_out = analysis.config(id).config.as_ref().and_then(|config| config.fan_out());
        let parameters = match fan_out.map(|it| &it.source) {
            Some(SetSource::Values(sets)) => {
                let first = sets.first().into_iter().flat_map(|set| &set.0);
                first.map(|it| Column::new(it.name.clone(), it.value.data_type())).collect()
            }
            _ => analysis.infer_sets(id, evidence).map(|it| it.known.to_vec()).unwrap_or_default(),
        };
        let header = compiled.sql_header.as_ref().map(|it| sql::declared_variables(it.text()));
        Upstream { analysis, compiled, evidence, parameters, variables: header.unwrap_or_default() }
    }
}

impl Catalog for Upstream<'_> {
    fn table(&self, path: &[&str]) -> Columns {
        let read = self.analysis.find_read(&self.compiled.reads, path);
        let columns = |id| self.analysis.inferred(id, self.evidence).get()?.as_ref();
        let table = read.and_then(|id| Some(self.analysis.as_table(id, columns(id)?)));
        table.unwrap_or_default()
    }

    fn parameter(&self, name: &str) -> Option<ScalarType> {
        Column::find(&self.parameters, name)?.data_type.as_scalar()
    }

    fn has_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|it| it.eq_ignore_ascii_case(name))
    }
}
