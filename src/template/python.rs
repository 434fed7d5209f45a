//! Values that behave as Python's do under Jinja2.
//!
//! None, booleans, numbers and strings are minijinja's own. Everything else is a [`Seq`], a [`Dict`]
//! or a [`Native`]. minijinja's undefined value stands only for an argument that was not given.
//! Whatever walks a value does so under `limits::nest`, since a list can hold itself.

mod access;
mod args;
mod data;
mod dict;
mod format;
pub(super) mod json;
mod memory;
mod native;
mod operator;
mod seq;
mod string;
mod text;

use std::any::Any;
use std::borrow::Cow;

use minijinja::Value;
use minijinja::value::ValueKind;

pub(super) use self::access::{attribute, call, call_method, item, own_attribute, slice};
pub(super) use self::args::Args;
pub(super) use self::data::{from_data, to_data, variable_guide};
pub(super) use self::dict::{Dict, Key};
pub(super) use self::format::percent_format;
pub(super) use self::memory::{Mutated, account_for, keep};
use self::native::{Boxed, Undefined, Unknown};
pub(super) use self::native::{Decimal, Native, bind_method, undefined, unknown};
pub(super) use self::operator::{Operator, compare, equal, negate, sort_by_key};
pub(super) use self::seq::{Seq, SeqKind};
pub(super) use self::string::{call as call_string_method, split_lines};
use super::stop::{Result, Stop, error, fail};

/// A value, for matching on.
#[derive(Clone, Copy)]
pub(super) enum View<'a> {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    Seq(&'a Seq),
    Dict(&'a Dict),
    Native(&'a dyn Native),
    Undefined,
    /// minijinja's `loop`.
    Loop,
}

/// Python's view of a minijinja value.
pub(super) trait Py {
    fn value(&self) -> &Value;

    fn view(&self) -> View<'_> {
        let value = self.value();
        match value.kind() {
            ValueKind::None => View::None,
            ValueKind::Undefined => View::Undefined,
            ValueKind::Bool => View::Bool(value.is_true()),
            ValueKind::String => View::Str(value.as_str().unwrap_or_default()),
            ValueKind::Bytes => View::Bytes(value.as_bytes().unwrap_or_default()),
            ValueKind::Number if value.is_integer() => {
                View::Int(value.clone().try_into().unwrap_or(i128::MAX))
            }
            ValueKind::Number => View::Float(value.clone().try_into().unwrap_or(f64::NAN)),
            ValueKind::Seq => value.downcast_object_ref().map_or(View::Loop, View::Seq),
            ValueKind::Map => value.downcast_object_ref().map_or(View::Loop, View::Dict),
            _ if self.native::<Undefined>().is_some() => View::Undefined,
            _ => value.downcast_object_ref().map_or(View::Loop, |Boxed(it)| View::Native(&**it)),
        }
    }

    fn native<T: Native>(&self) -> Option<&T> {
        let Boxed(native) = self.value().downcast_object_ref()?;
        (&**native as &dyn Any).downcast_ref()
    }

    fn is_unknown(&self) -> bool {
        self.native::<Unknown>().is_some()
    }

    /// Jinja's `is undefined`.
    fn is_missing(&self) -> bool {
        matches!(self.view(), View::Undefined)
    }

    /// An optional argument, unless it was left out or is none.
    fn given(&self) -> Option<&Value> {
        Some(self.value()).filter(|value| !value.is_undefined() && !value.is_none())
    }

    /// An optional argument, or `default` if it was left out.
    fn or(&self, default: impl Into<Value>) -> Value {
        if self.value().is_undefined() { default.into() } else { self.value().clone() }
    }

    /// The value's type, with its article.
    fn describe(&self) -> &'static str {
        match self.view() {
            View::None => "none",
            View::Bool(_) => "a boolean",
            View::Int(_) => "an integer",
            View::Float(_) => "a number",
            View::Str(_) => "a string",
            View::Bytes(_) => "bytes",
            View::Seq(seq) => seq.kind.describe(),
            View::Dict(_) => "a dict",
            View::Native(native) => native.describe(),
            View::Undefined => "an undefined value",
            View::Loop => "a loop",
        }
    }

    /// The error for a value that is not what was `expected`.
    fn mismatch(&self, expected: &str) -> Stop {
        match self.native::<Undefined>() {
            Some(undefined) => undefined.error(),
            None => error(format!("expected {expected}, but found {}", self.describe())).into(),
        }
    }

    fn text(&self) -> Result<&str> {
        match self.view() {
            View::Str(text) => Ok(text),
            _ => Err(self.mismatch("a string")),
        }
    }

    fn int(&self) -> Result<i64> {
        match self.view() {
            View::Bool(value) => Ok(value.into()),
            View::Int(int) => int.try_into().or_else(|_| fail!("{int} is too large here")),
            _ => Err(self.mismatch("an integer")),
        }
    }

    /// An optional integer argument.
    fn int_or(&self, default: i64) -> Result<i64> {
        self.given().map_or(Ok(default), Py::int)
    }

    fn number(&self) -> Option<f64> {
        match self.view() {
            View::Bool(value) => Some(u8::from(value).into()),
            View::Int(int) => Some(int as f64),
            View::Float(float) => Some(float),
            _ => self.native::<Decimal>()?.0.parse().ok(),
        }
    }

    /// Python's `str`.
    fn str(&self) -> Result<Cow<'_, str>> {
        text::str(self.value())
    }

    fn repr(&self) -> Result<String> {
        let mut repr = String::new();
        text::write_repr(&mut repr, self.value())?;
        Ok(repr)
    }

    /// What a loop over the value sees. It uses up a generator.
    fn items(&self) -> Result<Vec<Value>> {
        access::items(self.value())
    }

    fn entries(&self) -> Result<Vec<(Value, Value)>> {
        match self.view() {
            View::Dict(dict) => Ok(dict.entries()),
            View::Native(native) if native.is_mapping() => {
                let entry = |key: Value| Ok((key.clone(), item(self.value(), &key)?));
                native.items().unwrap_or_default().into_iter().map(entry).collect()
            }
            _ => Err(self.mismatch("a dict")),
        }
    }

    fn length(&self) -> Result<usize> {
        match self.view() {
            View::Str(text) => Ok(text.chars().count()),
            View::Bytes(bytes) => Ok(bytes.len()),
            View::Seq(seq) if seq.kind != SeqKind::Generator => Ok(seq.len()),
            View::Dict(dict) => Ok(dict.len()),
            View::Undefined => Ok(0),
            View::Native(native) if native.len().is_some() => Ok(native.len().unwrap_or_default()),
            _ => fail!("{} has no length", self.describe()),
        }
    }
}

impl Py for Value {
    fn value(&self) -> &Value {
        self
    }
}

pub(super) fn none() -> Value {
    Value::from(())
}
