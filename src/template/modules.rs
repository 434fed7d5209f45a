//! What dbt exposes of Python's library, as `modules`, and its YAML functions.

pub(super) mod datetime;
mod datetime_classes;
mod itertools;
mod re;
pub(super) mod yaml;

use minijinja::Value;

use self::datetime_classes::{Class, Pytz};
use super::python::{Dict, Native};

pub(super) fn all() -> Value {
    let classes = [
        ("date", Class::Date),
        ("datetime", Class::DateTime),
        ("time", Class::Time),
        ("timedelta", Class::Delta),
    ];
    Dict::from_named([
        ("datetime", Dict::from_named(classes.map(|(name, class)| (name, class.into_value())))),
        ("pytz", Pytz.into_value()),
        ("re", re::Re.into_value()),
        ("itertools", itertools::Itertools.into_value()),
    ])
}
