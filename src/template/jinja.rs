//! Jinja2's filters, tests and functions. minijinja has its own, but they differ from Jinja2's in
//! what they accept and in the types that they give.

mod collections;
mod filters;
mod functions;
mod predicates;

pub(super) use self::filters::{Conversion, filter};
pub(super) use self::functions::{global, set_attribute};
pub(super) use self::predicates::test;
