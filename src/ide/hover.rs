//! Explains the name at the cursor.

use itertools::Itertools;

use super::document::Document;
use super::names::{Name, Referent};
use super::navigation::{node_target, source_entries};
use super::query::is_placeholder;
use super::{FilePosition, columns, macros, runnables};
use crate::analysis::Analysis;
use crate::base::{Column, DataType, TextRange, counted};
use crate::project::{Context, NodeId, NodeKind, Surroundings};
use crate::sql::{Columns, Function, Meaning, Origin};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hover {
    pub range: TextRange,
    pub markdown: String,
}

pub fn hover(analysis: &Analysis, position: FilePosition) -> Option<Hover> {
    let (document, offset) = Document::at(analysis, position)?;
    match document.subject_at(offset) {
        Some(name) => Some(Hover { range: name.range, markdown: of_name(&document, &name)? }),
        None => of_sql(&document, offset),
    }
}

fn of_name(document: &Document, name: &Name) -> Option<String> {
    let (analysis, project) = (document.analysis, document.project);
    Some(match &name.referent {
        Referent::Node(id) => of_node(analysis, *id),
        Referent::Source(source) => {
            let (entry, _) = source_entries(project, source).next()?;
            let tables = project
                .ids_of(NodeKind::Source)
                .filter(|&id| project.declaration(id).source_name() == Some(source));
            let head = format!("source {} · {}", code(source), counted(tables.count(), "table"));
            paragraphs([Some(head), macros::description(project, document.package, entry)])
        }
        Referent::Package(package) => format!("package {}", code(package)),
        Referent::Macro(package, name) => {
            let definition = project.macros().get(package, name)?;
            let head = fenced("jinja", &format!("{package}.{}", macros::signature(definition)));
            paragraphs([Some(head), macros::documentation(project, definition)])
        }
        Referent::Var(var) => {
            let scope = Context::of_package(project, document.package, Surroundings::default());
            match scope.host.var(var) {
                Some(value) => fenced("yaml", &format!("{var}: {}", serde_json::json!(value))),
                None => format!("The var {} is not set.", code(var)),
            }
        }
        Referent::Doc(name) => project.doc(document.package, None, name)?.text.to_string(),
        Referent::Local(range) => {
            let tag = &document.text[document.tree.tag_at(range.start())?.range];
            fenced("jinja", &tag.lines().take(12).join("\n"))
        }
        Referent::Builtin(it) => {
            paragraphs([Some(fenced("jinja", it.signature)), Some(it.doc.to_owned())])
        }
        Referent::Key(key) => key.markdown(),
        Referent::Value(key, value) => {
            format!("`{}`: **`{value}`**\n\n{}", key.name, key.values[*value])
        }
        Referent::Parameter(parameter) => {
            document.parameter(name.range.start(), parameter)?.markdown()
        }
        Referent::Column(id, name) => {
            of_column(analysis, Column::find(&analysis.likely_columns(*id).known, name)?, Some(*id))
        }
    })
}

fn of_sql(document: &Document, offset: usize) -> Option<Hover> {
    let (query, at) = document.query_at(offset)?;
    let semantics = query.semantics();
    let occurrence = semantics.resolve(at)?;
    let node = |index: usize| query.node(&semantics.tables[index].path.parts);
    let name = code(query.sql.as_str()[occurrence.range].trim_matches('`'));
    let markdown = match &occurrence.meaning {
        Meaning::Cte(definition) => {
            let cte = semantics.ctes.iter().find(|cte| cte.name_range == *definition)?;
            paragraphs([Some(format!("CTE {name}")), listing(&cte.columns)])
        }
        Meaning::RangeVariable { columns, .. } => {
            paragraphs([Some(format!("alias {name}")), listing(columns)])
        }
        Meaning::Table(index) => of_node(document.analysis, node(*index)?),
        Meaning::Column { column, origin } => {
            let owner = match *origin {
                Origin::Table(index) => node(index),
                _ if columns::output_origin(&query, &column.name) == Some(*origin) => {
                    document.node_at(offset)
                }
                _ => None,
            };
            of_column(document.analysis, column, owner)
        }
        Meaning::Function(function) => of_function(function),
    };
    Some(Hover { range: query.to_source(occurrence.range)?, markdown })
}

fn of_node(analysis: &Analysis, id: NodeId) -> String {
    let project = analysis.project();
    let (declaration, node) = (project.declaration(id), project.node(id));
    let mut head =
        format!("{} {}", declaration.kind.as_str(), code(&node_target(analysis, id).name));
    if !node.is_enabled() {
        head.push_str(" · disabled");
    } else if declaration.kind == NodeKind::Model {
        head = format!("{head} · {}", runnables::summary(analysis, id));
    }
    let relation = node.relation.parts.iter().flatten().join(".");
    paragraphs([
        Some(head),
        (!node.is_ephemeral()).then(|| code(&relation)),
        macros::description(project, &declaration.package, &declaration.properties),
        listing(analysis.likely_columns(id)),
    ])
}

pub(super) fn of_column(analysis: &Analysis, column: &Column, owner: Option<NodeId>) -> String {
    let description = |id| {
        let (project, entry) =
            (analysis.project(), columns::properties(analysis, id, &column.name)?);
        macros::description(project, &project.declaration(id).package, entry)
    };
    paragraphs([
        Some(fenced("sql", &declaration(column))),
        owner.map(|id| format!("Column of {}", code(&node_target(analysis, id).name))),
        owner.and_then(description),
    ])
}

pub(super) fn of_function(function: &Function) -> String {
    let head = fenced("sql", function.signature);
    format!("{head}\n\n{} Gives {}.", function.description, function.returns())
}

fn listing(columns: &Columns) -> Option<String> {
    const SHOWN: usize = 60;
    let named = columns.known.iter().filter(|it| !is_placeholder(&it.name));
    let mut lines = named.take(SHOWN).map(declaration).collect_vec();
    if columns.known.len() > SHOWN {
        lines.push(format!("-- and {} more", columns.known.len() - SHOWN));
    }
    (!lines.is_empty()).then(|| fenced("sql", &lines.join("\n")))
}

fn declaration(column: &Column) -> String {
    [Some(column.name.to_string()), type_name(&column.data_type)].into_iter().flatten().join(" ")
}

pub(super) fn type_name(data_type: &DataType) -> Option<String> {
    (*data_type != DataType::Unknown).then(|| data_type.to_string().replace('`', ""))
}

fn paragraphs<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().join("\n\n")
}

/// `text` as inline code, whatever backticks it has.
pub(super) fn code(text: &str) -> String {
    let (ticks, text) = (backticks(text, 1), text.replace(['\r', '\n'], " "));
    let space = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

fn fenced(language: &str, text: &str) -> String {
    let ticks = backticks(text, 3);
    format!("{ticks}{language}\n{text}\n{ticks}")
}

/// More than `text` has in a row.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
