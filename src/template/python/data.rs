//! Between the project's data and a template's values.
//!
//! Containers convert when first looked into, and remember the data that they came from, so spans
//! survive the round trip. A container built by a literal remembers a *guide* instead: data of the
//! literal's shape, in which a computed part is `Unknown` and has the span of its expression.

use minijinja::Value;

use super::native::Unknown;
use super::{Decimal, Dict, Native, Py, Seq, View, none};
use crate::base::{Kind, Span, Value as Data};
use crate::template::context::RelationObject;
use crate::template::limits;
use crate::template::modules::datetime::Temporal;
use crate::template::run::Run;
use crate::template::stop::Result;

pub(in crate::template) fn from_data(data: &Data) -> Value {
    match &data.kind {
        Kind::Null => none(),
        Kind::Bool(value) => (*value).into(),
        Kind::Int(value) => (*value).into(),
        Kind::Float(value) => (*value).into(),
        Kind::Decimal(digits) => Decimal(digits.clone()).into_value(),
        Kind::Str(text) => text.clone().into(),
        Kind::Bytes(bytes) => Value::from_bytes(bytes.to_vec()),
        Kind::Date(date) => Temporal::Date(*date).into_value(),
        Kind::Time(time) => Temporal::Time(*time).into_value(),
        Kind::DateTime(civil) => Temporal::DateTime(*civil, None).into_value(),
        Kind::Timestamp(civil) => Temporal::utc(*civil).into_value(),
        Kind::List(_) => Seq::lazy(data),
        Kind::Map(_) => Dict::lazy(data),
        Kind::Relation(relation) => RelationObject::from((**relation).clone()).into_value(),
        Kind::Unknown => Run::current().unknown(|| "a value in the project is unknown".to_owned()),
    }
}

/// Every part of the result has the best span that `guide` and the value's own origin give.
pub(in crate::template) fn to_data(value: &Value, guide: &Data) -> Result<Data> {
    fn choose<'a>(origin: &'a Option<Data>, guide: &'a Data) -> &'a Data {
        origin.as_ref().filter(|origin| !origin.span.is_nowhere()).unwrap_or(guide)
    }
    let (untouched, guide) = match value.view() {
        View::Seq(seq) => (seq.untouched(), choose(&seq.origin, guide)),
        View::Dict(dict) => (dict.untouched(), choose(&dict.origin, guide)),
        _ => (None, guide),
    };
    if let Some(data) = untouched.filter(|data| !data.span.is_nowhere()) {
        return Ok(data.clone());
    }
    let fallback = Data::new(Kind::Unknown, guide.span);
    let kind = match value.view() {
        View::Seq(seq) => limits::nest(|| {
            let items = seq.to_vec();
            // Once a list has changed its length, positions say nothing.
            let guides =
                Some(guide.items()).filter(|it| it.len() == items.len()).unwrap_or_default();
            let item = |(index, item)| to_data(item, guides.get(index).unwrap_or(&fallback));
            items.iter().enumerate().map(item).collect::<Result<_>>().map(Kind::List)
        })?,
        View::Dict(dict) => limits::nest(|| {
            let entry = |(index, (key, value)): (usize, &(Value, Value))| {
                let (key_guide, value_guide) =
                    entry_guide(guide, index, key)?.unwrap_or((&fallback, &fallback));
                Ok((to_data(key, key_guide)?, to_data(value, value_guide)?))
            };
            dict.entries().iter().enumerate().map(entry).collect::<Result<_>>().map(Kind::Map)
        })?,
        _ => scalar_to_data(value).ok_or_else(|| value.mismatch("plain data"))?,
    };
    limits::spend(1)?;
    let span = match guide.items() {
        [literal] if literal.kind == kind => literal.span,
        _ => guide.span,
    };
    Ok(Data::new(kind, span))
}

/// The guide for a variable at `span` that was last set to `literal`: a scalar that still equals
/// the literal takes its span. Containers know their own.
pub(in crate::template) fn variable_guide(literal: &Data, span: Span) -> Data {
    match literal.kind {
        Kind::List(_) | Kind::Map(_) | Kind::Unknown => Data::new(Kind::Unknown, span),
        _ => Data::list([literal.clone()]).at(span),
    }
}

fn scalar_to_data(value: &Value) -> Option<Kind> {
    Some(match value.view() {
        View::None => Kind::Null,
        View::Bool(value) => Kind::Bool(value),
        View::Int(int) => {
            int.try_into().map_or_else(|_| Kind::Decimal(int.to_string().into()), Kind::Int)
        }
        View::Float(float) => Kind::Float(float),
        View::Str(text) if Run::current().is_sketch() && text.contains(Unknown::PLACEHOLDER) => {
            Kind::Unknown
        }
        View::Str(_) => Kind::Str(value.to_str()?),
        View::Bytes(bytes) => Kind::Bytes(bytes.into()),
        View::Native(_) if value.is_unknown() => Kind::Unknown,
        View::Native(native) => {
            native.to_data().or_else(|| Some(Kind::Str(native.display().ok()?.into())))?
        }
        View::Seq(_) | View::Dict(_) | View::Undefined | View::Loop => return None,
    })
}

/// The entry at the same position if it has this key or a computed one, else any with this key.
fn entry_guide<'a>(
    guide: &'a Data,
    index: usize,
    key: &Value,
) -> Result<Option<(&'a Data, &'a Data)>> {
    let (entries, key) = (guide.entries(), scalar_to_data(key));
    let has_key = |(written, _): &&(Data, Data)| Some(&written.kind) == key.as_ref();
    let is_computed =
        |(written, _): &&(Data, Data)| matches!(written.kind, Kind::Unknown | Kind::List(_));
    let mut entry = entries.get(index).filter(|entry| has_key(entry) || is_computed(entry));
    if entry.is_none() {
        limits::spend(entries.len() / 64)?;
        entry = entries.iter().find(has_key);
    }
    Ok(entry.map(|(key, value)| (key, value)))
}
