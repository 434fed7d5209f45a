//! Data from YAML, Jinja or a query, where every part remembers the place it was written.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::{Date, DateTime, Time};
use serde::ser::{Serialize, Serializer};

use super::{Code, Diagnostic, Relation, Span};

/// Cheap to clone. Equality ignores spans.
#[derive(Debug, Clone)]
pub struct Value {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Exact digits: a NUMERIC, or an integer too large for `Int`.
    Decimal(Arc<str>),
    Str(Arc<str>),
    Bytes(Arc<[u8]>),
    Date(Date),
    Time(Time),
    DateTime(DateTime),
    /// An instant, on UTC's clock. `jiff::Timestamp` ends a day before BigQuery's range does.
    Timestamp(DateTime),
    List(Arc<[Value]>),
    /// Keys and values, in the order written. No key is there twice.
    Map(Arc<[(Value, Value)]>),
    Relation(Arc<Relation>),
    /// Needs the warehouse, or an environment variable that is not set. Never the user's error.
    Unknown,
}

impl Value {
    pub const NULL: Value = Value { kind: Kind::Null, span: Span::NOWHERE };

    pub fn new(kind: Kind, span: Span) -> Value {
        Value { kind, span }
    }

    pub fn at(self, span: Span) -> Value {
        Value { span, ..self }
    }

    pub fn list<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Value {
        Kind::List(items.into_iter().map(Into::into).collect()).into()
    }

    pub fn map<K: Into<Value>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
        Kind::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()).into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.kind, Kind::Unknown)
    }

    /// Python's truth.
    pub fn is_truthy(&self) -> bool {
        match &self.kind {
            Kind::Null | Kind::Unknown => false,
            Kind::Bool(value) => *value,
            Kind::Int(value) => *value != 0,
            Kind::Float(value) => *value != 0.0,
            Kind::Decimal(digits) => digits.parse::<f64>() != Ok(0.0),
            Kind::Str(text) => !text.is_empty(),
            Kind::Bytes(bytes) => !bytes.is_empty(),
            Kind::List(items) => !items.is_empty(),
            Kind::Map(entries) => !entries.is_empty(),
            _ => true,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Kind::Str(text) = &self.kind { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Kind::Bool(value) = self.kind { Some(value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Kind::Int(value) = self.kind { Some(value) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&[(Value, Value)]> {
        if let Kind::Map(entries) = &self.kind { Some(entries) } else { None }
    }

    /// A list's items; none for any other value.
    pub fn items(&self) -> &[Value] {
        self.as_list().unwrap_or_default()
    }

    /// A map's entries; none for any other value.
    pub fn entries(&self) -> &[(Value, Value)] {
        self.as_map().unwrap_or_default()
    }

    /// The key and the value of a map's entry. An explicit null counts as absent, as it does in
    /// dbt.
    pub fn entry(&self, key: &str) -> Option<(&Value, &Value)> {
        let (key, value) = self.entries().iter().find(|(name, _)| name.as_str() == Some(key))?;
        (!value.is_null()).then_some((key, value))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entry(key).map(|(_, value)| value)
    }

    /// The finding for a value of the wrong type: "`what` must be `expected`".
    pub fn mismatch(&self, what: &str, expected: &str) -> Diagnostic {
        let message = format!("`{what}` must be {expected}, but this is {}", self.describe());
        Diagnostic::new(Code::InvalidType, self.span, message).help(format!("write {expected}"))
    }

    /// The value's type, with its article.
    pub fn describe(&self) -> &'static str {
        match self.kind {
            Kind::Null => "null",
            Kind::Bool(_) => "a boolean",
            Kind::Int(_) => "an integer",
            Kind::Float(_) | Kind::Decimal(_) => "a number",
            Kind::Str(_) => "a string",
            Kind::Bytes(_) => "bytes",
            Kind::Date(_) => "a date",
            Kind::Time(_) => "a time",
            Kind::DateTime(_) => "a datetime",
            Kind::Timestamp(_) => "a timestamp",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a mapping",
            Kind::Relation(_) => "a relation",
            Kind::Unknown => "unknown",
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.kind == other.kind
    }
}

macro_rules! value_from {
    ($($from:ty => $kind:expr,)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Value {
                Value::new($kind(value.into()), Span::NOWHERE)
            }
        }
    )*};
}

value_from! {
    Kind => std::convert::identity,
    bool => Kind::Bool,
    i64 => Kind::Int,
    f64 => Kind::Float,
    &str => Kind::Str,
    String => Kind::Str,
    Arc<str> => Kind::Str,
    Relation => Kind::Relation,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::NULL, Into::into)
    }
}

/// Scalars as BigQuery's API spells them, and collections as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Null => f.write_str("null"),
            Kind::Bool(value) => value.fmt(f),
            Kind::Int(value) => value.fmt(f),
            Kind::Float(value) if value.is_nan() => f.write_str("nan"),
            Kind::Float(value) => write!(f, "{value:?}"),
            Kind::Decimal(text) | Kind::Str(text) => f.write_str(text),
            Kind::Bytes(bytes) => f.write_str(&BASE64_STANDARD.encode(bytes)),
            Kind::Date(date) => date.fmt(f),
            Kind::Time(time) => time.fmt(f),
            Kind::DateTime(datetime) => datetime.fmt(f),
            Kind::Timestamp(utc) => write!(f, "{} {}+00:00", utc.date(), utc.time()),
            Kind::List(_) | Kind::Map(_) => {
                f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
            }
            Kind::Relation(relation) => relation.fmt(f),
            Kind::Unknown => f.write_str("unknown"),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            Kind::Null | Kind::Unknown => serializer.serialize_none(),
            Kind::Bool(value) => serializer.serialize_bool(*value),
            Kind::Int(value) => serializer.serialize_i64(*value),
            Kind::Float(value) if value.is_finite() => serializer.serialize_f64(*value),
            Kind::Str(text) => serializer.serialize_str(text),
            Kind::List(items) => serializer.collect_seq(items.iter()),
            Kind::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key.to_string(), value)))
            }
            _ => serializer.collect_str(self),
        }
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Value {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::NULL,
            Json::Bool(value) => (*value).into(),
            Json::Number(number) => match (number.as_i64(), number.as_f64()) {
                (Some(integer), _) => integer.into(),
                (None, Some(float)) if number.is_f64() => float.into(),
                _ => Kind::Decimal(number.to_string().into()).into(),
            },
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Value::list(items),
            Json::Object(entries) => {
                Value::map(entries.iter().map(|(key, value)| (key.as_str(), value.into())))
            }
        }
    }
}
