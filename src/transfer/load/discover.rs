//! Finds the fields of a row that its table lacks, and gives them types.

use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::layout::{Layout, Shape};
use crate::base::{Column, DataType, ScalarType};

/// Each under the columns that hold it. A field that `declared` has takes its type from there.
pub(super) fn new_columns(
    layout: &Layout,
    row: &Map<String, Json>,
    declared: &[Column],
) -> Vec<Column> {
    let column = |(name, value): (&String, &Json)| {
        let declared = Column::find(declared, name).map(|column| &column.data_type);
        let Some(index) = layout.find(name) else {
            return Some(Column::new(&**name, declared.cloned().or_else(|| infer(value))?));
        };
        let Shape::Record(layout) = &layout.slots[index].shape else { return None };
        let unquoted = value.as_str().and_then(|text| serde_json::from_str(text).ok());
        let value = unquoted.as_ref().unwrap_or(value);
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let inner = items.iter().filter_map(Json::as_object);
        let inner =
            inner.flat_map(|item| new_columns(layout, item, members(declared))).collect_vec();
        (!inner.is_empty()).then(|| Column::new(&**name, DataType::Struct(inner.into())))
    };
    row.iter().filter_map(column).collect()
}

/// Whether a value is made of nulls and empty collections, which have no type and need no column.
pub(super) fn holds_nothing(json: &[u8]) -> bool {
    serde_json::from_slice(json).is_ok_and(|value| infer(&value).is_none())
}

fn members(data_type: Option<&DataType>) -> &[Column] {
    match data_type {
        Some(DataType::Struct(members)) => members,
        Some(DataType::Array(element)) => members(Some(element)),
        _ => &[],
    }
}

fn infer(value: &Json) -> Option<DataType> {
    Some(match value {
        Json::Null => return None,
        Json::Bool(_) => ScalarType::Bool.into(),
        Json::Number(number) if number.is_i64() => ScalarType::Int64.into(),
        Json::Number(number) if number.is_u64() => ScalarType::Numeric.into(),
        Json::Number(_) => ScalarType::Float64.into(),
        Json::String(_) => ScalarType::String.into(),
        Json::Array(items) => match items.iter().filter_map(infer).reduce(widen)? {
            // BigQuery has no array of arrays.
            DataType::Array(_) => ScalarType::Json.into(),
            element => DataType::Array(element.into()),
        },
        Json::Object(entries) => {
            let column = |(name, value): (&String, _)| Some(Column::new(&**name, infer(value)?));
            let members = entries.iter().filter_map(column).collect_vec();
            DataType::Struct((!members.is_empty()).then_some(members)?.into())
        }
    })
}

/// The type for two items of one array.
fn widen(first: DataType, second: DataType) -> DataType {
    match (&first, &second) {
        (DataType::Scalar(ScalarType::Int64), DataType::Scalar(ScalarType::Float64)) => second,
        (DataType::Struct(firsts), DataType::Struct(seconds)) => {
            let mut members = firsts.to_vec();
            for member in seconds.iter() {
                match members.iter_mut().find(|it| it.is_named(&member.name)) {
                    Some(it) => {
                        it.data_type = widen(it.data_type.clone(), member.data_type.clone())
                    }
                    None => members.push(member.clone()),
                }
            }
            DataType::Struct(members.into())
        }
        _ => first,
    }
}
