//! Rows that came as protobuf, in the Avro that the Storage Read API gives.

use prost::encoding::encode_varint;
use prost_reflect::{DynamicMessage, Value};
use serde_json::{Value as Json, json};

pub fn schema(fields: &Json) -> Json {
    let field = |field: &Json| {
        let logical = |kind, logical| json!({"type": kind, "logicalType": logical});
        let kind = match field["type"].as_str().unwrap() {
            "RECORD" | "RANGE" => schema(&members(field)),
            "INT64" => json!("long"),
            "FLOAT64" => json!("double"),
            "BOOL" => json!("boolean"),
            "BYTES" => json!("bytes"),
            "NUMERIC" => json!({"type": "bytes", "logicalType": "decimal", "scale": 9}),
            "BIGNUMERIC" => json!({"type": "bytes", "logicalType": "decimal", "scale": 38}),
            "DATE" => logical("int", "date"),
            "TIME" => logical("long", "time-micros"),
            "DATETIME" => logical("string", "datetime"),
            "TIMESTAMP" => logical("long", "timestamp-micros"),
            other => json!({"type": "string", "sqlType": other}),
        };
        let kind = match field["mode"] == "REPEATED" {
            true => json!({"type": "array", "items": kind}),
            false => json!(["null", kind]),
        };
        json!({"name": field["name"], "type": kind})
    };
    json!({"type": "record", "fields": Json::from_iter(fields.as_array().unwrap().iter().map(field))})
}

pub fn write_record(fields: &Json, row: &DynamicMessage, out: &mut Vec<u8>) {
    for field in fields.as_array().unwrap() {
        let name = field["name"].as_str().unwrap();
        let value = row.get_field_by_name(name).unwrap();
        if let Value::List(items) = &*value {
            for item in items {
                long(1, out);
                write_value(field, item, out);
            }
            long(0, out);
        } else if row.has_field_by_name(name) {
            long(1, out);
            write_value(field, &value, out);
        } else {
            long(0, out);
        }
    }
}

fn write_value(field: &Json, value: &Value, out: &mut Vec<u8>) {
    match (field["type"].as_str().unwrap(), value) {
        (_, Value::Message(row)) => write_record(&members(field), row, out),
        ("NUMERIC", Value::String(text)) => bytes(&unscaled(text, 9), out),
        ("BIGNUMERIC", Value::String(text)) => bytes(&unscaled(text, 38), out),
        ("TIME", Value::String(text)) => {
            let time: jiff::civil::Time = text.parse().unwrap();
            long(time.duration_since(jiff::civil::Time::MIN).as_micros() as i64, out);
        }
        (_, Value::String(text)) => bytes(text.as_bytes(), out),
        (_, Value::Bytes(data)) => bytes(data, out),
        (_, Value::Bool(value)) => out.push(u8::from(*value)),
        (_, Value::F64(value)) => out.extend(value.to_le_bytes()),
        (_, Value::I64(value)) => long(*value, out),
        (_, Value::I32(value)) => long(i64::from(*value), out),
        other => panic!("BigQuery takes no {other:?}"),
    }
}

fn members(field: &Json) -> Json {
    match field["rangeElementType"]["type"].as_str() {
        Some(kind) => json!([{"name": "start", "type": kind}, {"name": "end", "type": kind}]),
        None => field["fields"].clone(),
    }
}

fn long(value: i64, out: &mut Vec<u8>) {
    encode_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

fn bytes(data: &[u8], out: &mut Vec<u8>) {
    long(data.len() as i64, out);
    out.extend(data);
}

/// The number times 10^scale, as 32 bytes of big-endian two's complement.
fn unscaled(text: &str, scale: usize) -> [u8; 32] {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut number = [0; 32];
    for digit in format!("{whole}{fraction:0<scale$}").trim_start_matches('-').bytes() {
        let mut carry = sign * i32::from(digit - b'0');
        for byte in number.iter_mut().rev() {
            carry += i32::from(*byte) * 10;
            (*byte, carry) = (carry as u8, carry >> 8);
        }
    }
    number
}
