//! Unit tests: a model's query over given rows, against the rows that it must give.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::writer::Writer;
use super::{Repeat, Result, Site, Statement, Verdict, ddl};
use crate::analysis::MappedSql;
use crate::base::{
    Code, Column, DataType, Diagnostic, Kind, Scalar, ScalarType, Severity, Span, Value,
    VariableSet, quote,
};
use crate::config::SetSource;
use crate::project::{Fixture, Given, Mocks, NodeId, Surroundings};
use crate::sql;

pub fn unit_test(
    analysis: &crate::analysis::Analysis,
    id: NodeId,
    site: &mut dyn Site,
) -> Result<()> {
    let (project, span) = (analysis.project(), analysis.project().declaration(id).span);
    let test = project.unit_test(id)?;
    let mut inputs = FxHashMap::default();
    for given in &test.given {
        inputs.insert(given.input, input(analysis, site, given)?);
    }
    let mocks = Some(Arc::new(Mocks { inputs, overrides: test.overrides }));
    let compiled = site.compile(test.model, Surroundings { mocks, ..Surroundings::default() })?;
    // A fan-out is tested with its first set, if that is written out.
    let parameters = match analysis
        .config(test.model)
        .config
        .as_ref()
        .and_then(|it| Some(&it.fan_out()?.source))
    {
        Some(SetSource::Values(sets)) => sets.first().cloned().unwrap_or_default(),
        _ => VariableSet::default(),
    };
    let mut read = |step: &str, sql: MappedSql| {
        site.read(&Statement::new(step, sql, Repeat::Always).with(&parameters))
    };
    let Some(actual) = read(
        "run the model",
        Writer::after(compiled.sql_header.as_ref()).query(&compiled.sql).finish(),
    )?
    else {
        return Ok(());
    };
    let expected = match &test.expect {
        Fixture::Sql(sql) => MappedSql::written(sql),
        Fixture::Rows(rows) => {
            let named = |column: &&Column| {
                rows.is_empty() || rows.iter().any(|row| cell(row, column).is_some())
            };
            check_names(rows, &actual.columns, "the model")?;
            select(rows, &actual.columns.iter().filter(named).cloned().collect_vec()).into()
        }
    };
    let Some(expected) =
        read("make the expected rows", Writer::default().query(&expected).finish())?
    else {
        return Ok(());
    };

    let position = |wanted: &Column| {
        let missing = || {
            Diagnostic::new(
                Code::RunFailed,
                span,
                format!("the model has no column `{}`", wanted.name),
            )
        };
        actual.columns.iter().position(|it| it.is_named(&wanted.name)).ok_or_else(missing)
    };
    let positions: Vec<usize> = expected.columns.iter().map(position).collect::<Result<_>>()?;
    let line = |cells: Vec<&Value>| {
        expected
            .columns
            .iter()
            .zip(cells)
            .map(|(column, cell)| format!("{}={}", column.name, serde_json::json!(cell)))
            .join(", ")
    };
    // How often each row is there, less how often it should be.
    let mut balance = indexmap::IndexMap::<String, i64>::new();
    expected
        .rows
        .iter()
        .for_each(|row| *balance.entry(line(row.iter().collect())).or_default() -= 1);
    actual.rows.iter().for_each(|row| {
        *balance.entry(line(positions.iter().map(|&it| &row[it]).collect())).or_default() += 1
    });
    let differences = balance.iter().filter(|(_, count)| **count != 0).map(|(row, &count)| {
        let times =
            if count.abs() > 1 { format!(" ({} times)", count.abs()) } else { String::new() };
        format!("\n{}: {row}{times}", if count < 0 { "missing" } else { "unexpected" })
    });
    let differences: String = differences.take(50).collect();
    let objection = (!differences.is_empty()).then(|| {
        (Severity::Error, format!("the model's rows differ from those expected:{differences}"))
    });
    site.verdict(Verdict { failures: objection.is_some().into(), objection, freshness: None });
    Ok(())
}

/// The query that stands in for an input. Rows take their types from the input's own columns.
fn input(
    analysis: &crate::analysis::Analysis,
    site: &mut dyn Site,
    given: &Given,
) -> Result<String> {
    let rows = match &given.fixture {
        Fixture::Sql(sql) => {
            return Ok(Writer::default().query(&MappedSql::written(sql)).finish().to_string());
        }
        Fixture::Rows(rows) => rows,
    };
    let node = analysis.project().node(given.input);
    let stored = if node.is_ephemeral() {
        None
    } else {
        site.table(&node.table())?.present().map(|table| table.columns.clone())
    };
    let columns = match stored {
        Some(columns) => columns,
        // Its query gives the same columns as the table that it has yet to build.
        None if node.template.is_some() => {
            let compiled = site.compile(given.input, Surroundings::default())?;
            let mut writer = Writer::after(compiled.sql_header.as_ref());
            ddl::no_rows_of(&mut writer, &compiled.sql);
            site.read(&Statement::new("find an input's columns", writer.finish(), Repeat::Always))?
                .unwrap_or_default()
                .columns
        }
        None => {
            let refusal = Diagnostic::new(
                Code::RunFailed,
                given.span,
                format!("{} does not exist, so its columns are unknown", node.table()),
            );
            return Err(refusal.help("build it first, or give these rows with `format: sql`"));
        }
    };
    check_names(rows, &columns, "this input")?;
    Ok(select(rows, &columns))
}

fn check_names(rows: &[Value], columns: &[Column], owner: &str) -> Result<()> {
    let mut names =
        rows.iter().flat_map(Value::entries).map(|(name, _)| (name.to_string(), name.span));
    let Some((name, span)): Option<(String, Span)> =
        names.find(|(name, _)| Column::find(columns, name).is_none())
    else {
        return Ok(());
    };
    let refusal =
        Diagnostic::new(Code::UnknownColumn, span, format!("{owner} has no column `{name}`"));
    Err(refusal.suggest(&name, columns.iter().map(|it| &*it.name), "remove it from the rows"))
}

fn cell<'a>(row: &'a Value, column: &Column) -> Option<&'a Value> {
    row.entries()
        .iter()
        .find(|(name, _)| column.is_named(&name.to_string()))
        .map(|(_, value)| value)
}

/// `rows` as a query. What a row leaves out is NULL.
fn select(rows: &[Value], columns: &[Column]) -> String {
    let row = |row: &Value| format!("SELECT {}", fields(row, columns));
    match rows {
        [] => format!("{} LIMIT 0", row(&Value::NULL)),
        _ => rows.iter().map(row).join("\nUNION ALL\n"),
    }
}

fn fields(row: &Value, columns: &[Column]) -> String {
    let field = |it: &Column| {
        format!(
            "{} AS {}",
            literal(cell(row, it).unwrap_or(&Value::NULL), &it.data_type),
            quote::identifier(&it.name)
        )
    };
    columns.iter().map(field).join(", ")
}

fn literal(value: &Value, data_type: &DataType) -> String {
    let is_call = |text: &str| {
        sql::significant_tokens(text)
            .take(2)
            .collect_tuple()
            .is_some_and(|(name, next)| name.kind == sql::TokenKind::Word && next.is("("))
    };
    match (&value.kind, data_type) {
        (Kind::Null, _) => format!("CAST(NULL AS {data_type})"),
        (Kind::List(items), DataType::Array(element)) => {
            format!("{data_type}[{}]", items.iter().map(|it| literal(it, element)).join(", "))
        }
        (Kind::Map(_), DataType::Struct(columns)) => format!("STRUCT({})", fields(value, columns)),
        // As in dbt, a fixture gives what YAML has no form for as SQL.
        (Kind::Str(text), DataType::Scalar(ScalarType::Geography))
            if is_call(text) && text.to_lowercase().starts_with("st_") =>
        {
            text.to_string()
        }
        (Kind::Str(text), DataType::Scalar(ScalarType::Json))
            if text.to_lowercase().starts_with("json ") =>
        {
            text.to_string()
        }
        (Kind::Str(text), DataType::Array(_) | DataType::Struct(_) | DataType::Range(_)) => {
            format!("CAST({text} AS {data_type})")
        }
        (Kind::Str(text), DataType::Scalar(ScalarType::Bytes)) => {
            format!("CAST({} AS BYTES)", quote::string(text))
        }
        _ => match data_type.as_scalar().and_then(|scalar| Scalar::new(scalar, value)) {
            Some(scalar) => scalar.literal(),
            None => format!("CAST({} AS {data_type})", quote::string(&value.to_string())),
        },
    }
}
