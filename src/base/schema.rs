//! BigQuery's types and columns. They print as SQL.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{Kind, Value, quote};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScalarType {
    String,
    Bytes,
    Int64,
    Float64,
    Numeric,
    BigNumeric,
    Bool,
    Date,
    DateTime,
    Time,
    Timestamp,
    Geography,
    Json,
    Interval,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum DataType {
    Scalar(ScalarType),
    Array(Arc<DataType>),
    Struct(Arc<[Column]>),
    Range(ScalarType),
    /// Inference could not tell, or the type is newer than we are.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: Arc<str>,
    pub data_type: DataType,
}

/// The result of a query. A STRUCT cell is a map, an ARRAY cell a list.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Value>>,
}

impl ScalarType {
    pub const ALL: [ScalarType; 14] = {
        use ScalarType::*;
        [
            String, Bytes, Int64, Float64, Numeric, BigNumeric, Bool, Date, DateTime, Time,
            Timestamp, Geography, Json, Interval,
        ]
    };

    /// Reads a name in any letter case, with the aliases of GoogleSQL and of the REST API.
    pub fn parse(name: &str) -> Option<ScalarType> {
        let name = name.trim().to_ascii_uppercase();
        Some(match name.as_str() {
            "INT" | "SMALLINT" | "INTEGER" | "BIGINT" | "TINYINT" | "BYTEINT" => ScalarType::Int64,
            "FLOAT" => ScalarType::Float64,
            "DECIMAL" => ScalarType::Numeric,
            "BIGDECIMAL" => ScalarType::BigNumeric,
            "BOOLEAN" => ScalarType::Bool,
            _ => return ScalarType::ALL.into_iter().find(|scalar| scalar.as_str() == name),
        })
    }

    pub fn as_str(self) -> &'static str {
        match self {
            ScalarType::String => "STRING",
            ScalarType::Bytes => "BYTES",
            ScalarType::Int64 => "INT64",
            ScalarType::Float64 => "FLOAT64",
            ScalarType::Numeric => "NUMERIC",
            ScalarType::BigNumeric => "BIGNUMERIC",
            ScalarType::Bool => "BOOL",
            ScalarType::Date => "DATE",
            ScalarType::DateTime => "DATETIME",
            ScalarType::Time => "TIME",
            ScalarType::Timestamp => "TIMESTAMP",
            ScalarType::Geography => "GEOGRAPHY",
            ScalarType::Json => "JSON",
            ScalarType::Interval => "INTERVAL",
        }
    }
}

impl DataType {
    pub fn as_scalar(&self) -> Option<ScalarType> {
        match self {
            DataType::Scalar(scalar) => Some(*scalar),
            _ => None,
        }
    }
}

impl From<ScalarType> for DataType {
    fn from(scalar: ScalarType) -> DataType {
        DataType::Scalar(scalar)
    }
}

impl Column {
    pub fn new(name: impl Into<Arc<str>>, data_type: impl Into<DataType>) -> Column {
        Column { name: name.into(), data_type: data_type.into() }
    }

    /// Column names ignore letter case.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
            || (!name.is_ascii() && self.name.to_lowercase() == name.to_lowercase())
    }

    pub fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
        columns.iter().find(|column| column.is_named(name))
    }
}

impl Rows {
    /// A Markdown table, with numbers on the right.
    pub fn markdown(&self) -> String {
        // A cell's control characters would reach the terminal.
        let cell = |value: &Value| {
            (
                quote::comment(&value.to_string()),
                matches!(value.kind, Kind::Int(_) | Kind::Float(_) | Kind::Decimal(_)),
            )
        };
        let header =
            self.columns.iter().map(|column| (column.name.to_string(), false)).collect_vec();
        let mut lines = [header]
            .into_iter()
            .chain(self.rows.iter().map(|row| row.iter().map(cell).collect()))
            .collect_vec();
        let width =
            |index: usize| lines.iter().map(|line| line[index].0.width()).max().unwrap_or(0);
        let widths = (0..self.columns.len()).map(width).collect_vec();
        lines.insert(1, widths.iter().map(|&width| ("-".repeat(width), false)).collect());
        let padded = |((text, is_number), &width): (&(String, bool), &usize)| {
            let gap = " ".repeat(width - text.width());
            if *is_number { format!("{gap}{text}") } else { format!("{text}{gap}") }
        };
        lines
            .iter()
            .map(|line| format!("| {} |", line.iter().zip(&widths).map(padded).join(" | ")))
            .join("\n")
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DataType::Scalar(scalar) => scalar.fmt(f),
            DataType::Array(element) => write!(f, "ARRAY<{element}>"),
            DataType::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(Column::to_string).collect();
                write!(f, "STRUCT<{}>", fields.join(", "))
            }
            DataType::Range(element) => write!(f, "RANGE<{element}>"),
            DataType::Unknown => f.write_str("UNKNOWN"),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", quote::identifier(&self.name), self.data_type)
    }
}
