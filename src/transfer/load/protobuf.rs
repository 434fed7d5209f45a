//! A protobuf message becomes a JSON object, so that it is checked and routed as any other row is.
//! Sent as it came, a field with the wrong number or type would be dropped without a word.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_types::field_descriptor_proto::Type;
use serde_json::{Map, Value as Json};

use super::encode::{Problem, Result};
use super::layout::{Layout, Shape, Slot, carrier};
use crate::base::ScalarType;
use crate::transfer::write_json;
use crate::warehouse::from_epoch;

pub(super) fn transcribe(layout: &Layout, message: &[u8], json: &mut Vec<u8>) -> Result {
    write_json(json, &record(layout, message)?);
    Ok(())
}

fn record(layout: &Layout, mut input: &[u8]) -> Result<Json> {
    let mut fields = Map::new();
    while !input.is_empty() {
        let (number, wire_type) = decode_key(&mut input).map_err(|_| garbled())?;
        let slot = layout.slots.get(number as usize - 1).ok_or_else(|| {
            let cause = format!("there is no column for the field number {number}");
            Problem::at(0, format!("{cause}\nhelp: number the fields from 1, in the table's order"))
        })?;
        let values = values(slot, wire_type, &mut input).map_err(|it| it.within(&slot.name))?;
        let field = fields.entry(&*slot.name).or_insert(Json::Array(Vec::new()));
        match field {
            Json::Array(items) if slot.is_repeated => items.extend(values),
            _ => *field = values.into_iter().next_back().unwrap_or_default(),
        }
    }
    Ok(Json::Object(fields))
}

/// One value, or several that are packed.
fn values(slot: &Slot, wire_type: WireType, input: &mut &[u8]) -> Result<Vec<Json>> {
    let expected = match slot.shape {
        Shape::Scalar(scalar) => match carrier(scalar) {
            Type::Double => WireType::SixtyFourBit,
            Type::String | Type::Bytes => WireType::LengthDelimited,
            _ => WireType::Varint,
        },
        _ => WireType::LengthDelimited,
    };
    if wire_type == expected {
        return Ok(vec![value(&slot.shape, input)?]);
    } else if !slot.is_repeated || wire_type != WireType::LengthDelimited {
        return Err(Problem::at(0, format!("its wire type is {wire_type:?}, not {expected:?}")));
    }
    let (mut packed, mut values) = (delimited(input)?, Vec::new());
    while !packed.is_empty() {
        values.push(value(&slot.shape, &mut packed)?);
    }
    Ok(values)
}

fn value(shape: &Shape, input: &mut &[u8]) -> Result<Json> {
    let mut varint = || decode_varint(input).map(|it| it as i64).map_err(|_| garbled());
    Ok(match shape {
        Shape::Record(layout) | Shape::Range(layout) => record(layout, delimited(input)?)?,
        Shape::Scalar(ScalarType::Int64 | ScalarType::Date) => varint()?.into(),
        Shape::Scalar(ScalarType::Bool) => (varint()? != 0).into(),
        Shape::Scalar(ScalarType::Timestamp) => {
            let utc = from_epoch(varint()?).ok_or_else(|| Problem::at(0, "it is out of range"))?;
            format!("{utc}Z").into()
        }
        Shape::Scalar(ScalarType::Float64) => {
            let (bytes, rest) = input.split_first_chunk().ok_or_else(garbled)?;
            let number = f64::from_le_bytes(*bytes);
            *input = rest;
            if number.is_finite() { number.into() } else { number.to_string().into() }
        }
        Shape::Scalar(ScalarType::Bytes) => BASE64_STANDARD.encode(delimited(input)?).into(),
        Shape::Scalar(_) | Shape::Unknown => {
            str::from_utf8(delimited(input)?).map_err(|_| Problem::at(0, "it is not UTF-8"))?.into()
        }
    })
}

fn delimited<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = decode_varint(input).ok().and_then(|length| usize::try_from(length).ok());
    length.and_then(|length| input.split_off(..length)).ok_or_else(garbled)
}

fn garbled() -> Box<Problem> {
    Problem::at(0, "the message is not valid protobuf")
}
