//! A tree of JSON that borrows from the project, so that a record costs few allocations.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::base::Value;

#[derive(Clone)]
pub enum Field<'a> {
    Null,
    Bool(bool),
    Text(Cow<'a, str>),
    Data(&'a Value),
    Owned(Value),
    List(Vec<Field<'a>>),
    Map(Record<'a>),
}

/// A JSON object, in order.
#[derive(Clone, Default)]
pub struct Record<'a>(pub(super) Vec<(Cow<'a, str>, Field<'a>)>);

/// `record! { "key": value, … }`, or with `existing;` first to add to that.
macro_rules! record {
    ($($key:literal: $value:expr),* $(,)?) => {
        Record(vec![$(($key.into(), Field::from($value))),*])
    };
    ($record:expr; $($key:literal: $value:expr),* $(,)?) => {
        $record.0.extend([$(($key.into(), Field::from($value))),*])
    };
}
pub(super) use record;

impl<'a> Field<'a> {
    pub(super) fn list<T: Into<Field<'a>>>(items: impl IntoIterator<Item = T>) -> Field<'a> {
        Field::List(items.into_iter().map(Into::into).collect())
    }

    pub(super) fn empty_list() -> Field<'a> {
        Field::List(Vec::new())
    }

    pub fn into_value(self) -> Value {
        match self {
            Field::Null => Value::NULL,
            Field::Bool(value) => value.into(),
            Field::Text(text) => Value::from(&*text),
            Field::Data(value) => value.clone(),
            Field::Owned(value) => value,
            Field::List(items) => Value::list(items.into_iter().map(Field::into_value)),
            Field::Map(record) => record.into_value(),
        }
    }
}

impl<'a> Record<'a> {
    pub(super) fn get(&self, key: &str) -> Field<'a> {
        self.0.iter().find(|it| it.0 == key).map_or(Field::Null, |it| it.1.clone())
    }

    pub(super) fn set(&mut self, key: &'a str, value: impl Into<Field<'a>>) {
        match self.0.iter_mut().find(|it| it.0 == key) {
            Some(entry) => entry.1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    pub fn into_value(self) -> Value {
        Value::map(self.0.into_iter().map(|(key, value)| (Value::from(&*key), value.into_value())))
    }
}

macro_rules! field_from {
    ($($from:ty => $make:expr,)*) => {$(
        impl<'a> From<$from> for Field<'a> {
            fn from(value: $from) -> Field<'a> {
                $make(value)
            }
        }
    )*};
}

field_from! {
    () => |()| Field::Null,
    bool => Field::Bool,
    Cow<'a, str> => Field::Text,
    &'a str => |text| Field::Text(Cow::Borrowed(text)),
    &'a Arc<str> => |text: &'a Arc<str>| Field::Text(Cow::Borrowed(text)),
    String => |text| Field::Text(Cow::Owned(text)),
    Arc<str> => |text| Field::Owned(Value::from(text)),
    &'a Value => Field::Data,
    Value => Field::Owned,
    Record<'a> => Field::Map,
}

impl<'a, T: Into<Field<'a>>> From<Option<T>> for Field<'a> {
    fn from(value: Option<T>) -> Field<'a> {
        value.map_or(Field::Null, Into::into)
    }
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Field::Null => serializer.serialize_none(),
            Field::Bool(value) => value.serialize(serializer),
            Field::Text(text) => text.serialize(serializer),
            Field::Data(value) => value.serialize(serializer),
            Field::Owned(value) => value.serialize(serializer),
            Field::List(items) => items.serialize(serializer),
            Field::Map(record) => record.serialize(serializer),
        }
    }
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
