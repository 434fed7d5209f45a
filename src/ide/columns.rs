//! Where a node's column is defined, and what its properties say of it.

use super::document::{Document, text_at};
use super::query::Query;
use super::syntax::{find_name, line_end};
use crate::analysis::Analysis;
use crate::base::{Span, TextRange, Value, quote};
use crate::project::{NodeId, NodeKind};
use crate::sql::{Meaning, Origin, Semantics};

/// A column may pass through this many `select *`.
const MAX_STEPS: usize = 32;

/// The select item, the cell of a header or the entry of a properties file, and the name within it.
pub(super) fn definition(
    analysis: &Analysis,
    mut id: NodeId,
    name: &str,
) -> Option<(Span, TextRange)> {
    let project = analysis.project();
    let mut documented = None;
    for _ in 0..MAX_STEPS {
        let written = properties(analysis, id, name).and_then(|entry| entry.get("name"));
        documented = documented.or(written.map(|it| (it.span, it.span.range)));
        let declaration = project.declaration(id);
        let document = Document::open(analysis, declaration.span.file)?;
        if declaration.kind == NodeKind::Seed {
            let header = document.text[..line_end(document.text, 0)].to_ascii_lowercase();
            let name = name.to_ascii_lowercase();
            let cell = find_name(&header, TextRange::at(0, header.len()), &name).next();
            return cell.map(|cell| (document.span(cell), cell));
        }
        if document.own_nodes().next().is_none() {
            break;
        }
        let query = document.query();
        let semantics = query.semantics();
        match output_origin(&query, name) {
            Some(Origin::Item { name, item }) => {
                let name = query.locate(name);
                return Some((document.span(query.locate(item).cover(name)), name));
            }
            Some(origin @ Origin::Table(index)) => {
                let selected =
                    semantics.occurrences.iter().find(|it| is_column(&it.meaning, origin, name));
                if let Some(range) = selected.map(|it| query.locate(it.range)) {
                    return Some((document.span(range), range));
                }
                let Some(read) = query.node(&semantics.tables.get(index)?.path.parts) else {
                    break;
                };
                id = read;
            }
            _ => break,
        }
    }
    documented.filter(|(span, _)| text_at(project, *span).is_some())
}

/// Where the query's own column `name` comes from.
pub(super) fn output_origin(query: &Query, name: &str) -> Option<Origin> {
    const SELECT: &str = "select ";
    let head = format!("{SELECT}{} from (\n", quote::identifier(name));
    let semantics = Semantics::new(&format!("{head}{}\n)", query.sql), query);
    let Meaning::Column { origin, .. } = semantics.resolve(SELECT.len())?.meaning else {
        return None;
    };
    let back = |it: TextRange| Some(TextRange::at(it.start().checked_sub(head.len())?, it.len()));
    Some(match origin {
        Origin::Item { name, item } => Origin::Item { name: back(name)?, item: back(item)? },
        other => other,
    })
}

pub(super) fn is_column(meaning: &Meaning, of: Origin, name: &str) -> bool {
    matches!(meaning, Meaning::Column { column, origin } if *origin == of && column.is_named(name))
}

/// The column's entry in a properties file.
pub(super) fn properties<'a>(analysis: &'a Analysis, id: NodeId, name: &str) -> Option<&'a Value> {
    let entries = analysis.project().declaration(id).properties.get("columns")?.items();
    let is_named = |entry: &&Value| {
        entry.get("name").and_then(Value::as_str).is_some_and(|it| it.eq_ignore_ascii_case(name))
    };
    entries.iter().find(is_named)
}
