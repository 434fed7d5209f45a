//! The part of Avro that BigQuery writes, read into the same values as a query's result.

use std::sync::Arc;

use jiff::SignedDuration;
use jiff::civil::Time;
use serde_json::Value as Json;

use crate::base::{Kind, Value};
use crate::warehouse::from_epoch;

pub(super) struct Schema(Vec<(Arc<str>, Shape)>);

enum Shape {
    Null,
    Bool,
    Long,
    Double,
    String,
    Bytes,
    Decimal { scale: usize },
    Date,
    Time,
    DateTime,
    Timestamp,
    Union(Vec<Shape>),
    Array(Box<Shape>),
    Record(Schema),
}

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

impl Schema {
    pub fn parse(text: &str) -> Result<Schema, String> {
        let record = serde_json::from_str(text);
        Schema::of(&record.map_err(|error| format!("could not read the Avro schema: {error}"))?)
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// `None` unless `bytes` are exactly `count` rows.
    pub fn rows(&self, mut bytes: &[u8], count: i64) -> Option<Vec<Vec<Value>>> {
        let mut row = || self.0.iter().map(|(_, shape)| shape.read(&mut bytes)).collect();
        let rows = (0..count).map(|_| row()).collect::<Option<_>>()?;
        bytes.is_empty().then_some(rows)
    }

    fn of(record: &Json) -> Result<Schema, String> {
        let field = |field: &Json| {
            // A name that Avro does not allow is replaced, and kept in this attribute.
            let name = field["displayName"].as_str().or(field["name"].as_str()).unwrap_or_default();
            let shape = Shape::of(&field["type"]).map_err(|error| format!("`{name}`: {error}"))?;
            Ok((name.into(), shape))
        };
        let fields = record["fields"].as_array().into_iter().flatten();
        fields.map(field).collect::<Result<_, String>>().map(Schema)
    }
}

impl Shape {
    fn of(json: &Json) -> Result<Shape, String> {
        if let Some(branches) = json.as_array() {
            return branches.iter().map(Shape::of).collect::<Result<_, _>>().map(Shape::Union);
        }
        let name = json.as_str().or(json["type"].as_str()).unwrap_or_default();
        Ok(match (name, json["logicalType"].as_str()) {
            ("null", _) => Shape::Null,
            ("boolean", _) => Shape::Bool,
            ("long", None) => Shape::Long,
            ("double", _) => Shape::Double,
            ("string", Some("datetime")) => Shape::DateTime,
            ("string", _) => Shape::String,
            ("bytes", None) => Shape::Bytes,
            ("bytes", Some("decimal")) => {
                Shape::Decimal { scale: json["scale"].as_u64().unwrap_or(0).min(76) as usize }
            }
            ("int", Some("date")) => Shape::Date,
            ("long", Some("time-micros")) => Shape::Time,
            ("long", Some("timestamp-micros")) => Shape::Timestamp,
            ("array", _) => Shape::Array(Shape::of(&json["items"])?.into()),
            ("record", _) => Shape::Record(Schema::of(json)?),
            _ => return Err(format!("the Avro type {json} cannot be read exactly")),
        })
    }

    fn read(&self, input: &mut &[u8]) -> Option<Value> {
        let kind = match self {
            Shape::Null => Kind::Null,
            Shape::Bool => Kind::Bool(input.split_off(..1)?[0] != 0),
            Shape::Long => Kind::Int(long(input)?),
            Shape::Double => {
                Kind::Float(f64::from_le_bytes(input.split_off(..8)?.try_into().ok()?))
            }
            Shape::String => Kind::Str(str::from_utf8(bytes(input)?).ok()?.into()),
            Shape::Bytes => Kind::Bytes(bytes(input)?.into()),
            Shape::Decimal { scale } => Kind::Decimal(decimal(bytes(input)?, *scale).into()),
            Shape::Date => {
                Kind::Date(from_epoch(long(input)?.checked_mul(MICROSECONDS_A_DAY)?)?.date())
            }
            Shape::Time => {
                Kind::Time(Time::MIN.checked_add(SignedDuration::from_micros(long(input)?)).ok()?)
            }
            Shape::DateTime => Kind::DateTime(str::from_utf8(bytes(input)?).ok()?.parse().ok()?),
            Shape::Timestamp => Kind::Timestamp(from_epoch(long(input)?)?),
            Shape::Union(branches) => {
                return branches.get(usize::try_from(long(input)?).ok()?)?.read(input);
            }
            Shape::Array(element) => {
                let mut items = Vec::new();
                loop {
                    let count = long(input)?;
                    // A negative count comes with the size of its block.
                    match count {
                        0 => break Kind::List(items.into()),
                        ..0 => _ = long(input)?,
                        1.. => {}
                    }
                    for _ in 0..count.unsigned_abs() {
                        items.push(element.read(input)?);
                    }
                }
            }
            Shape::Record(Schema(fields)) => {
                let entries =
                    fields.iter().map(|(name, it)| Some((name.clone().into(), it.read(input)?)));
                Kind::Map(entries.collect::<Option<_>>()?)
            }
        };
        Some(kind.into())
    }
}

fn long(input: &mut &[u8]) -> Option<i64> {
    let zigzag = prost::encoding::decode_varint(input).ok()?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(long(input)?).ok()?;
    input.split_off(..length)
}

/// The digits of a big-endian two's complement integer, with a point before the last `scale`.
fn decimal(integer: &[u8], scale: usize) -> String {
    let is_negative = integer.first().is_some_and(|&byte| byte >= 0x80);
    // Least significant first. A negative number's size is its complement, plus one.
    let mut digits = vec![0; scale + 1];
    let mut multiply_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += u32::from(*digit) * factor;
            (*digit, carry) = ((carry % 10) as u8, carry / 10);
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }
    };
    for &byte in integer {
        multiply_and_add(256, u32::from(if is_negative { !byte } else { byte }));
    }
    multiply_and_add(1, u32::from(is_negative));

    let mut text = String::from(if is_negative { "-" } else { "" });
    text.extend(digits.iter().rev().map(|digit| char::from(b'0' + digit)));
    text.insert(text.len() - scale, '.');
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_every_digit() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..500).map(|_| rng.i128(..) >> rng.u32(..128));
        for number in random.chain([0, -1, 100, i128::MIN, i128::MAX]) {
            assert_eq!(decimal(&number.to_be_bytes(), 0), number.to_string());
        }
        assert_eq!(decimal(&(-1_500_000_000_i64).to_be_bytes(), 9), "-1.5");
        assert_eq!(decimal(&[1], 9), "0.000000001");
        let least = [&[0x80][..], &[0; 31]].concat();
        assert_eq!(
            decimal(&least, 38),
            "-578960446186580977117854925043439539266.34992332820282019728792003956564819968"
        );
    }

    #[test]
    fn only_whole_rows_are_read() {
        let schema = r#"{"fields": [{"name": "a", "displayName": "é", "type": {"type": "array", "items": "long"}}]}"#;
        let schema = Schema::parse(schema).unwrap();
        assert_eq!(*schema.names()[0], *"é");
        // A block of two with its size, a block of one, and the end.
        let row = [3, 4, 2, 1, 2, 6, 0];
        assert_eq!(schema.rows(&row, 1).unwrap()[0][0].to_string(), "[1,-1,3]");
        assert!((0..row.len()).all(|cut| schema.rows(&row[..cut], 1).is_none()));
        assert!(schema.rows(&row, 0).is_none());
    }
}
