//! Objects written in Rust, and the few that the language itself needs.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::{Args, Operator, call_method};
use crate::base::Kind;
use crate::template::stop::{Result, Stop, error, fail};

/// Every method has the answer of an object that can do nothing.
pub(in crate::template) trait Native: Any + Send + Sync {
    /// The type, with its article.
    fn describe(&self) -> &'static str;

    fn attribute(&self, _name: &str) -> Option<Value> {
        None
    }

    /// The names that `call_method` is asked for.
    fn methods(&self) -> &'static [&'static str] {
        &[]
    }

    fn call_method(&self, name: &str, _args: Args) -> Result {
        fail!("{} has no method `{name}`", self.describe())
    }

    /// Whether methods deal with unknown arguments themselves. Otherwise the result is unknown.
    fn takes_unknown(&self) -> bool {
        false
    }

    fn is_callable(&self) -> bool {
        false
    }

    fn call(&self, _args: Args) -> Result {
        fail!("{} cannot be called", self.describe())
    }

    /// A mapping has `get`, and holds a key if `item` finds it.
    fn is_mapping(&self) -> bool {
        false
    }

    fn item(&self, _key: &Value) -> Option<Value> {
        None
    }

    fn items(&self) -> Option<Vec<Value>> {
        None
    }

    fn len(&self) -> Option<usize> {
        self.items().map(|items| items.len())
    }

    fn is_true(&self) -> bool {
        self.len() != Some(0)
    }

    /// Python's `str`.
    fn display(&self) -> Result<String> {
        Ok(format!("<{}>", self.describe()))
    }

    fn repr(&self) -> Result<String> {
        self.display()
    }

    /// Without this an object leaves a template as its text.
    fn to_data(&self) -> Option<Kind> {
        None
    }

    /// Without this an object equals only itself.
    fn equals(&self, other: &Value) -> Option<bool> {
        self.compare(other).map(Ordering::is_eq)
    }

    fn compare(&self, _other: &Value) -> Option<Ordering> {
        None
    }

    /// `self operator other`, or the reverse if `is_right`. `None` if that means nothing.
    fn operate(
        &self,
        _operator: Operator,
        _other: &Value,
        _is_right: bool,
    ) -> Result<Option<Value>> {
        Ok(None)
    }

    fn into_value(self) -> Value
    where
        Self: Sized,
    {
        Value::from_object(Boxed(Box::new(self)))
    }
}

pub(super) struct Boxed(pub(super) Box<dyn Native>);

impl Object for Boxed {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0.is_true()
    }

    /// minijinja loops over a native object only when it is unknown.
    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Empty
    }
}

impl fmt::Debug for Boxed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.describe())
    }
}

/// A `forgiving` one can be called, and has every attribute and item.
pub(in crate::template) fn undefined(name: &str, forgiving: bool) -> Value {
    Undefined { name: name.into(), owner: None, forgiving }.into_value()
}

pub(super) struct Undefined {
    pub(super) name: Box<str>,
    /// What lacks an attribute of that name.
    pub(super) owner: Option<Value>,
    pub(super) forgiving: bool,
}

impl Undefined {
    pub(super) fn error(&self) -> Stop {
        use super::{Py, View};
        let name = &self.name;
        let Some(owner) = &self.owner else {
            return crate::template::run::Run::current().undefined_name(name).into();
        };
        let error = error(format!("{} has no `{name}`", owner.describe()));
        let keys = match owner.view() {
            View::Dict(_) | View::Native(_) => owner.entries().unwrap_or_default(),
            _ => Vec::new(),
        };
        let methods = super::access::methods(owner).iter().copied();
        let names = keys.iter().filter_map(|(key, _)| key.as_str()).chain(methods);
        error.suggest(name, names, "check the name, or test it with `is defined`").into()
    }
}

impl Native for Undefined {
    fn describe(&self) -> &'static str {
        "an undefined value"
    }

    fn is_true(&self) -> bool {
        false
    }
}

/// Stands for what cannot be known. It is false and empty.
pub(in crate::template) fn unknown() -> Value {
    Unknown.into_value()
}

pub(super) struct Unknown;

impl Native for Unknown {
    fn describe(&self) -> &'static str {
        "an unknown value"
    }

    fn items(&self) -> Option<Vec<Value>> {
        Some(Vec::new())
    }

    fn display(&self) -> Result<String> {
        Ok(Unknown::PLACEHOLDER.to_owned())
    }
}

impl Unknown {
    /// A SQL identifier, so that a sketch can still be read as SQL.
    pub(super) const PLACEHOLDER: &str = "__unknown__";
}

/// A NUMERIC from a query. It prints exactly, and computes as a float.
pub(in crate::template) struct Decimal(pub(in crate::template) Arc<str>);

impl Native for Decimal {
    fn describe(&self) -> &'static str {
        "a number"
    }

    fn is_true(&self) -> bool {
        self.0.parse() != Ok(0.0)
    }

    fn display(&self) -> Result<String> {
        Ok(self.0.to_string())
    }

    fn repr(&self) -> Result<String> {
        Ok(format!("Decimal('{}')", self.0))
    }

    fn to_data(&self) -> Option<Kind> {
        Some(Kind::Decimal(self.0.clone()))
    }
}

pub(in crate::template) fn bind_method(receiver: Value, name: &'static str) -> Value {
    Method { receiver, name }.into_value()
}

struct Method {
    receiver: Value,
    name: &'static str,
}

impl Native for Method {
    fn describe(&self) -> &'static str {
        "a function"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    /// Packages reach dbt's settings as `builtins.ref.config`.
    fn attribute(&self, name: &str) -> Option<Value> {
        super::own_attribute(&self.receiver, name)
            .filter(|_| self.name == "ref" && name == "config")
    }

    fn call(&self, args: Args) -> Result {
        call_method(&self.receiver, self.name, args)
    }

    fn display(&self) -> Result<String> {
        Ok(format!("<function {}>", self.name))
    }
}
