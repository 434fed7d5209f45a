//! Infers a node's columns from its SQL and from those of the nodes upstream.

use rustc_hash::FxHashSet;

use super::Analysis;
use crate::base::{Column, DataType, ScalarType, Value};
use crate::config::{Materialization, SetSource};
use crate::project::{NodeId, NodeKind};
use crate::sql::{self, Catalog, Columns};

pub(super) fn of_node(analysis: &Analysis, id: NodeId) -> &Columns {
    // Upstream first, without recursion, since a chain of models can be as long as the project.
    let mut entered = FxHashSet::default();
    let mut stack = vec![id];
    while let Some(&top) = stack.last() {
        let memo = &analysis.memo(top).columns;
        if memo.get().is_none() && entered.insert(top) {
            stack
                .extend(analysis.compiled(top).reads.iter().filter(|read| !entered.contains(read)));
        } else {
            memo.get_or_init(|| infer(analysis, top));
            stack.pop();
        }
    }
    analysis.memo(id).columns.get_or_init(Columns::default)
}

pub(super) fn of_sets(analysis: &Analysis, id: NodeId) -> Option<Columns> {
    analysis.compiled(id).set_query.as_ref()?;
    of_node(analysis, id);
    set_columns(analysis, id)
}

fn set_columns(analysis: &Analysis, id: NodeId) -> Option<Columns> {
    let compiled = analysis.compiled(id);
    let query = compiled.set_query.as_ref()?;
    let columns = sql::columns(query.text(), &Upstream { analysis, id, parameters: Vec::new() });
    Some(Columns { complete: columns.complete && compiled.unknown.is_none(), ..columns })
}

fn infer(analysis: &Analysis, id: NodeId) -> Columns {
    let (project, compiled) = (analysis.project(), analysis.compiled(id));
    if project.declaration(id).kind == NodeKind::Source {
        return documented(&project.node(id).properties);
    }
    let config = analysis.config(id).config.as_ref();
    match config.map(|config| &config.materialization) {
        Some(Materialization::Seed(seed)) => {
            let file = &project.files()[project.declaration(id).span.file];
            let columns = super::seed::read(file, seed).map(|table| table.columns.into());
            return columns
                .map_or_else(|_| Columns::default(), |known| Columns { known, complete: true });
        }
        Some(Materialization::Script(_)) => return documented(&project.node(id).properties),
        _ if !compiled.errors.is_empty() => return Columns::default(),
        _ => {}
    }
    let parameters = match config.and_then(|config| config.fan_out()).map(|it| &it.source) {
        Some(SetSource::Values(sets)) => {
            let first = sets.first().into_iter().flat_map(|set| &set.0);
            first.map(|it| Column::new(it.name.clone(), it.value.data_type())).collect()
        }
        _ => set_columns(analysis, id).map(|columns| columns.known.to_vec()).unwrap_or_default(),
    };
    let columns = sql::columns(compiled.sql.text(), &Upstream { analysis, id, parameters });
    Columns { complete: columns.complete && compiled.unknown.is_none(), ..columns }
}

/// A properties file need not list every column.
fn documented(properties: &Value) -> Columns {
    let column = |entry: &Value| {
        let data_type = entry.get("data_type").and_then(Value::as_str).and_then(sql::parse_type);
        Some(Column::new(entry.get("name")?.as_str()?, data_type.unwrap_or(DataType::Unknown)))
    };
    let entries = properties.get("columns").into_iter().flat_map(Value::items);
    Columns {
        known: entries.filter_map(column).filter(|it| !it.name.contains('.')).collect(),
        complete: false,
    }
}

/// The nodes that `id` reads, whose columns are already inferred unless they are in a cycle.
struct Upstream<'a> {
    analysis: &'a Analysis,
    id: NodeId,
    parameters: Vec<Column>,
}

impl Catalog for Upstream<'_> {
    fn table(&self, path: &[&str]) -> Columns {
        let is_named = |&&read: &&NodeId| {
            let parts = self.analysis.project().node(read).relation.parts.iter().rev();
            path.len() >= 2
                && path
                    .iter()
                    .rev()
                    .zip(parts)
                    .all(|(written, part)| part.as_deref() == Some(written))
        };
        let read = self.analysis.compiled(self.id).reads.iter().find(is_named);
        read.and_then(|&read| self.analysis.memo(read).columns.get().cloned()).unwrap_or_default()
    }

    fn parameter(&self, name: &str) -> Option<ScalarType> {
        Column::find(&self.parameters, name)?.data_type.as_scalar()
    }
}
