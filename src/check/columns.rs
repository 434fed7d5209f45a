//! The columns that the SQL and the config name, against those that are certain to be there.

use crate::analysis::{Analysis, Compiled};
use crate::base::{Code, Column, DataType, Diagnostic, Fix, ScalarType, Severity, Span, Value};
use crate::config::{ColumnName, Columns, Materialization, UniqueKey};
use crate::project::NodeId;
use crate::sql::{self, Semantics};

pub(super) fn check_names(
    compiled: &Compiled,
    semantics: &Semantics,
    findings: &mut Vec<Diagnostic>,
) {
    for unknown in &semantics.unknown_columns {
        let message = match &unknown.qualifier {
            Some(qualifier) => format!("`{qualifier}` has no column `{}`", unknown.name),
            None => format!("there is no column `{}` here", unknown.name),
        };
        let span = compiled.sql.locate(unknown.range).unwrap_or(Span::NOWHERE);
        let finding = Diagnostic::new(Code::UnknownColumn, span, message);
        findings.push(match &unknown.suggestion {
            Some(meant) => finding.respell(&unknown.name, meant),
            None => finding.help("select it in the model or the CTE that this reads"),
        });
    }
}

/// An incremental model's table has the columns of its `first_run`.
pub(super) fn check_config(
    analysis: &Analysis,
    id: NodeId,
    first_run: Option<&Compiled>,
    findings: &mut Vec<Diagnostic>,
) {
    let Some(config) = &analysis.config(id).config else { return };
    // A snapshot adds columns of its own.
    if matches!(config.materialization, Materialization::Snapshot(_) | Materialization::Test(_)) {
        return;
    }
    let key = config.merge().and_then(|merge| merge.key.as_ref());
    let partition = config.table.partition_by.as_ref().map(|it| std::slice::from_ref(it.field()));
    let updated = key.map(|key| &key.update).filter(|it| matches!(it, Columns::Only(_)));
    let compare = key.and_then(|key| key.compare.as_ref());
    let lists: [(Option<&[ColumnName]>, &str); 5] = [
        (partition, " to partition by"),
        (Some(&config.table.cluster_by), " to cluster by"),
        (key.map(|key| &*key.columns), " for its `unique_key`"),
        (updated.map(Columns::named), " to update"),
        (compare.map(Columns::named), ""),
    ];
    let names = lists
        .into_iter()
        .flat_map(|(names, role)| names.into_iter().flatten().map(move |it| (it, role)));
    // dbt prints these into SQL, so they may also be expressions or pseudo-columns.
    let is_column =
        |name: &str| sql::is_identifier(name) && !name.to_lowercase().starts_with("_partition");
    let mut names = names.filter(|(name, _)| is_column(name.name())).peekable();
    if names.peek().is_none() {
        return;
    }
    let columns = analysis.columns(id);
    let may_have = |columns: &sql::Columns, name: &str| {
        !columns.complete || Column::find(&columns.known, name).is_some()
    };
    let first_run_may_have = |name: &str| {
        first_run.is_some_and(|it| {
            it.unknown.is_some()
                || may_have(&sql::columns(it.sql.text(), &analysis.catalog(id, it)), name)
        })
    };
    for (written, role) in
        names.filter(|(it, _)| !may_have(columns, it.name()) && !first_run_may_have(it.name()))
    {
        let (name, known) = (written.name(), columns.known.iter().map(|column| &*column.name));
        let is_inherited = written.span.file != analysis.project().declaration(id).span.file;
        let model = match is_inherited {
            true => format!("`{}`", analysis.project().declaration(id).name),
            false => "the model".to_owned(),
        };
        let mut finding = Diagnostic::new(
            Code::UnknownColumn,
            written.span,
            format!("{model} has no column `{name}`{role}"),
        )
        .suggest(name, known, "name one that it has, or select it in the model");
        // A folder's list of columns to leave out may well name some that one model lacks.
        if role.is_empty() && is_inherited && matches!(compare, Some(Columns::AllBut(_))) {
            finding.severity = Severity::Warning;
        }
        findings.push(finding);
    }
    if let Some(key) = key {
        check_compared(analysis, id, key, findings);
    }
}

fn check_compared(
    analysis: &Analysis,
    id: NodeId,
    key: &UniqueKey,
    findings: &mut Vec<Diagnostic>,
) {
    let (node, columns) = (analysis.project().node(id), analysis.columns(id));
    let (Some(compare), Some((skip, _))) =
        (&key.compare, node.config.entry("merge_skip_unchanged"))
    else {
        return;
    };
    let mut compared = columns
        .known
        .iter()
        .filter(|it| !key.contains(&it.name) && compare.includes(it))
        .peekable();
    if columns.complete && compared.peek().is_none() && matches!(compare, Columns::AllBut(_)) {
        let finding =
            Diagnostic::new(Code::SkipUnchanged, skip.span, "there is no column left to compare");
        findings
            .push(finding.help(
                "remove `merge_skip_unchanged`: every column is part of the key or unstable",
            ));
    }
    for column in compared {
        let found = match &column.data_type {
            DataType::Unknown => {
                documented_type(&node.properties, column).as_ref().and_then(incomparable)
            }
            inferred => incomparable(inferred),
        };
        let Some(found) = found else { continue };
        let (span, help) = match compare.named().iter().find(|it| it.is(&column.name)) {
            Some(listed) => (listed.span, "remove it from `stable_columns`"),
            None => (skip.span, "add it to `unstable_columns`, or select it as a string"),
        };
        let message = format!("BigQuery cannot compare `{}`, which holds {found}", column.name);
        let finding = Diagnostic::new(Code::IncomparableColumn, span, message).help(help);
        findings.push(finding.fix(Fix::Column(column.name.to_string())));
    }
}

fn documented_type(properties: &Value, column: &Column) -> Option<DataType> {
    let is_named =
        |it: &&Value| it.get("name").and_then(Value::as_str).is_some_and(|it| column.is_named(it));
    sql::parse_type(
        properties.get("columns")?.items().iter().find(is_named)?.get("data_type")?.as_str()?,
    )
}

/// The part of a type that has no equality.
fn incomparable(data_type: &DataType) -> Option<ScalarType> {
    match data_type {
        DataType::Scalar(scalar @ (ScalarType::Json | ScalarType::Geography)) => Some(*scalar),
        DataType::Array(element) => incomparable(element),
        DataType::Struct(fields) => fields.iter().find_map(|it| incomparable(&it.data_type)),
        _ => None,
    }
}
