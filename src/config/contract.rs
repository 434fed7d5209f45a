//! An enforced contract: the columns that a model promises, and their constraints.

use indexmap::IndexMap;
use itertools::Itertools;

use super::ColumnName;
use super::reader::Reader;
use crate::base::{Code, Column, DataType, Diagnostic, ScalarType, Span, Value, quote};
use crate::sql;

#[derive(Debug, Clone)]
pub struct Contract {
    pub columns: Vec<ContractColumn>,
    pub keys: Vec<Key>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct ContractColumn {
    pub column: Column,
    /// The type and the constraints as DDL, with the lengths and precisions that `column` leaves
    /// out.
    pub definition: String,
    pub span: Span,
}

/// BigQuery records these, and enforces neither.
#[derive(Debug, Clone)]
pub enum Key {
    Primary(Vec<ColumnName>),
    /// `references` is a template of the other table and its columns.
    Foreign {
        columns: Vec<ColumnName>,
        references: Value,
    },
}

/// A column, or a field of one, with the fields that entries such as `address.city` give it.
#[derive(Default)]
struct Field<'a> {
    entry: Option<&'a Value>,
    fields: IndexMap<String, Field<'a>>,
}

impl Contract {
    pub(super) fn parse(
        reader: &mut Reader,
        config: &Value,
        properties: &Value,
    ) -> Option<Contract> {
        let span = super::switched_on(config.get("contract")?, "enforced")?.span.or(config.span);
        let entries = properties.get("columns").map_or(&[][..], Value::items);
        if entries.is_empty() {
            let finding =
                Diagnostic::new(Code::MissingKey, span, "an enforced contract needs `columns`");
            reader
                .report(finding.help("list each column with its `data_type` in a properties file"));
        }
        let mut root = Field::default();
        let mut keys: Vec<Key> =
            constraints(properties).filter_map(|it| Key::parse(reader, it, None)).collect();
        for entry in entries {
            let Some(name) = entry.get("name") else { continue };
            let path = name.to_string();
            path.split('.')
                .fold(&mut root, |parent, name| {
                    parent.fields.entry(name.trim_matches('`').to_owned()).or_default()
                })
                .entry = Some(entry);
            keys.extend(constraints(entry).filter_map(|it| Key::parse(reader, it, Some(name))));
        }
        let columns = root.fields.iter().map(|(name, field)| {
            let (data_type, definition) = field.define(reader)?;
            let span = field.entry.and_then(|it| it.get("name")).map_or(span, |it| it.span);
            Some(ContractColumn { column: Column::new(name.as_str(), data_type), definition, span })
        });
        Some(Contract {
            columns: columns.collect_vec().into_iter().collect::<Option<_>>()?,
            keys,
            span,
        })
    }
}

fn constraints(entry: &Value) -> impl Iterator<Item = &Value> {
    entry.get("constraints").into_iter().flat_map(Value::items)
}

fn kind(constraint: &Value) -> &str {
    constraint.get("type").and_then(Value::as_str).unwrap_or_default()
}

impl Field<'_> {
    fn define(&self, reader: &mut Reader) -> Option<(DataType, String)> {
        let entry = self.entry.unwrap_or(&Value::NULL);
        let (data_type, mut definition) =
            if self.fields.is_empty() { leaf(reader, entry)? } else { self.nested(reader, entry)? };
        for constraint in constraints(entry) {
            match (kind(constraint), constraint.get("expression")) {
                ("not_null", _) => definition.push_str(" NOT NULL"),
                ("custom", Some(expression)) => definition.push_str(&format!(" {expression}")),
                _ => {}
            }
        }
        Some((data_type, definition))
    }

    fn nested(&self, reader: &mut Reader, entry: &Value) -> Option<(DataType, String)> {
        let fields = self.fields.iter().map(|(name, field)| {
            let (data_type, definition) = field.define(reader)?;
            Some((
                Column::new(name.as_str(), data_type),
                format!("{} {definition}", quote::identifier(name)),
            ))
        });
        let (fields, definitions): (Vec<Column>, Vec<String>) = fields.collect::<Option<_>>()?;
        let (data_type, definition) =
            (DataType::Struct(fields.into()), format!("STRUCT<{}>", definitions.join(", ")));
        let is_array = entry
            .get("data_type")
            .is_some_and(|it| it.to_string().trim().to_lowercase().starts_with("array"));
        Some(if is_array {
            (DataType::Array(data_type.into()), format!("ARRAY<{definition}>"))
        } else {
            (data_type, definition)
        })
    }
}

fn leaf(reader: &mut Reader, entry: &Value) -> Option<(DataType, String)> {
    super::table::require(
        reader,
        &entry.clone().at(entry.get("name")?.span),
        "a column of a contract",
        "data_type",
    );
    let written = reader.string(entry, "data_type")?;
    let text = written.to_string();
    let alias = if text.trim().eq_ignore_ascii_case("text") {
        Some(ScalarType::String)
    } else {
        ScalarType::parse(&text)
    };
    let found = alias
        .map(|scalar| (scalar.into(), scalar.to_string()))
        .or_else(|| Some((sql::parse_type(&text)?, text.clone())));
    if found.is_none() {
        let finding = Diagnostic::new(
            Code::InvalidValue,
            written.span,
            format!("BigQuery has no type `{text}`"),
        );
        reader.report(finding.suggest(
            &text,
            ScalarType::ALL.map(ScalarType::as_str),
            "write a type such as `STRING` or `ARRAY<INT64>`",
        ));
    }
    found
}

impl Key {
    /// BigQuery has no `unique` or `check`, so dbt leaves those out too.
    fn parse(reader: &mut Reader, constraint: &Value, column: Option<&Value>) -> Option<Key> {
        let mut columns = || {
            column
                .map(|name| vec![ColumnName::new(name)])
                .or_else(|| ColumnName::read_all(reader, constraint, "columns"))
        };
        match kind(constraint) {
            "primary_key" => columns().map(Key::Primary),
            "foreign_key" => {
                let columns = columns()?;
                let references = match (
                    constraint.get("to"),
                    ColumnName::read_all(reader, constraint, "to_columns"),
                ) {
                    (Some(to), Some(theirs)) => {
                        Value::from(format!("{{{{ {to} }}}} ({})", theirs.iter().join(", ")))
                            .at(to.span)
                    }
                    _ => constraint.get("expression")?.clone(),
                };
                Some(Key::Foreign { columns, references })
            }
            _ => None,
        }
    }
}
