//! Turns written values, or a query's rows, into typed variable sets.

use std::sync::Arc;

use itertools::Itertools;

use super::reader::Reader;
use crate::base::{
    Code, Diagnostic, Kind, Parameter, Rows, Scalar, ScalarType, Span, Value, VariableSet,
};
use crate::sql;

pub const MAX_SETS: usize = 1_000_000;

/// A name in `variable_set_types`, and its type unless that is wrong.
type Declared<'a> = (&'a Value, Option<ScalarType>);

/// Reads `variable_set_values` and `variable_set_types`. What is wrong is reported and left out.
pub(super) fn parse(reader: &mut Reader, execute_ext: &Value) -> Option<Arc<[VariableSet]>> {
    let types =
        reader.mapping(execute_ext, "variable_set_types").into_iter().flat_map(Value::entries);
    let types: Vec<Declared> =
        types.map(|(name, written)| (name, declared_type(reader, written))).collect();
    let expected = "a list of mappings, one for each set";
    let sets = reader.read(execute_ext, "variable_set_values", expected, Value::as_list)?;
    if let Some(excess) = sets.get(MAX_SETS) {
        reader.report(too_many(excess.span));
        return None;
    }
    Some(sets.iter().map(|set| parse_set(reader, set, &types)).collect())
}

fn declared_type(reader: &mut Reader, written: &Value) -> Option<ScalarType> {
    let Some(text) = written.as_str() else {
        reader.mismatch(
            written,
            "variable_set_types",
            "a mapping from names to types such as `'INT64'`",
        );
        return None;
    };
    let found = ScalarType::parse(text);
    let upper = text.trim().to_uppercase();
    if ["ARRAY", "STRUCT", "RECORD", "RANGE"].iter().any(|complex| upper.starts_with(complex)) {
        reader.report(complex(written.span, &format!("a parameter cannot be of type {upper}")));
    } else if found.is_none() {
        let names = ScalarType::ALL.map(ScalarType::as_str);
        let finding = Diagnostic::new(
            Code::UnknownParameterType,
            written.span,
            format!("BigQuery has no parameter type `{text}`"),
        );
        reader.report(finding.suggest(text, names, format!("use one of {}", names.join(", "))));
    }
    found
}

fn parse_set(reader: &mut Reader, set: &Value, types: &[Declared]) -> VariableSet {
    if set.as_map().is_none() {
        reader.mismatch(set, "variable_set_values", "a list of mappings such as `{'store': 1}`");
    }
    let mut parameters = VariableSet(Vec::with_capacity(set.entries().len()));
    for (key, value) in set.entries() {
        let name =
            match &key.kind {
                Kind::Str(name) if sql::is_identifier(name) => name,
                _ => {
                    let finding = Diagnostic::new(
                        Code::ParameterName,
                        key.span,
                        format!("`{key}` cannot name a parameter"),
                    );
                    reader.report(finding.help(
                        "use letters, digits and underscores, with no `@` and no digit first",
                    ));
                    continue;
                }
            };
        if parameters.get(name).is_some() {
            let finding = Diagnostic::new(
                Code::ParameterName,
                key.span,
                format!("this set has `{name}` twice"),
            );
            reader.report(finding.help("parameter names ignore letter case: keep one"));
        }
        let is_declared = |(declared, _): &&Declared| {
            declared.as_str().is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let declared = types.iter().find(is_declared);
        if declared.is_some_and(|(_, data_type)| data_type.is_none())
            || reader.known(value).is_none()
        {
            continue;
        }
        match scalar(name, value, declared.and_then(|it| it.1)) {
            Ok(value) => parameters.0.push(Parameter { name: name.clone(), value }),
            Err(finding) => reader.report(
                finding.related(declared.map_or(Span::NOWHERE, |it| it.0.span), "its type"),
            ),
        }
    }
    parameters
}

fn scalar(name: &str, value: &Value, declared: Option<ScalarType>) -> Result<Scalar, Diagnostic> {
    let data_type = declared.or_else(|| Scalar::infer_type(value));
    if let Some(scalar) = data_type.and_then(|data_type| Scalar::new(data_type, value)) {
        return Ok(scalar);
    }
    Err(match (&value.kind, data_type) {
        (Kind::Null, _) => Diagnostic::new(
            Code::NullParameter,
            value.span,
            format!("the parameter `{name}` is null"),
        )
        .help("a parameter cannot be NULL: pass a stand-in value, and turn it back with NULLIF"),
        (Kind::List(_) | Kind::Map(_) | Kind::Relation(_), _) | (_, None) => {
            complex(value.span, &format!("the parameter `{name}` is {}", value.describe()))
        }
        (_, Some(data_type)) => Diagnostic::new(
            Code::ParameterValue,
            value.span,
            format!("`{value}` is not a valid {data_type}"),
        )
        .help(format!("write {}, or change the type of `{name}`", example(data_type))),
    })
}

fn complex(span: Span, message: &str) -> Diagnostic {
    Diagnostic::new(Code::ComplexParameter, span, message)
        .help("parameters are scalars: make a set for each element, or pass a string and SPLIT it")
}

fn too_many(span: Span) -> Diagnostic {
    Diagnostic::new(
        Code::LimitExceeded,
        span,
        format!("there are more than {MAX_SETS} variable sets"),
    )
    .help("let each set cover more rows")
}

fn example(data_type: ScalarType) -> &'static str {
    match data_type {
        ScalarType::Int64 => "a whole number that fits in 64 bits",
        ScalarType::Float64 => "a number",
        ScalarType::Numeric => "a number with at most 29 digits before its point",
        ScalarType::BigNumeric => "a number with at most 39 digits before its point",
        ScalarType::Bool => "`true` or `false`",
        ScalarType::Date => "a date that exists, such as `2026-09-01`",
        ScalarType::Time => "a time such as `14:00:00`",
        ScalarType::DateTime => "a date and time with no zone, such as `2026-09-01 14:00:00`",
        ScalarType::Timestamp => "a date and time such as `2026-09-01 14:00:00+00:00`",
        ScalarType::Bytes => "base64",
        ScalarType::Json => "JSON text",
        ScalarType::String | ScalarType::Geography | ScalarType::Interval => "a string",
    }
}

/// One set for each row. `source` is where the query or the relation is written.
pub fn sets_from_rows(rows: Rows, source: Span) -> Result<Vec<VariableSet>, Diagnostic> {
    if rows.rows.len() > MAX_SETS {
        return Err(too_many(source));
    }
    let typed = rows.columns.iter().map(|column| {
        let message = || format!("the column `{}` is of type {}", column.name, column.data_type);
        Ok((&column.name, column.data_type.as_scalar().ok_or_else(|| complex(source, &message()))?))
    });
    let columns: Vec<(&Arc<str>, ScalarType)> = typed.try_collect::<_, _, Diagnostic>()?;
    let set = |(index, row): (usize, Vec<Value>)| {
        let parameter = |(&(name, data_type), cell): (&(&Arc<str>, ScalarType), Value)| {
            let value =
                scalar(name, &cell.at(source), Some(data_type)).map_err(|mut finding| {
                    finding.message =
                        format!("in row {} of the sets, {}", index + 1, finding.message);
                    finding
                })?;
            Ok(Parameter { name: name.clone(), value })
        };
        columns.iter().zip(row).map(parameter).try_collect().map(VariableSet)
    };
    rows.rows.into_iter().enumerate().map(set).collect()
}
