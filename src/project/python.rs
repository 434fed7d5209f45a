//! How Python prints and hashes data. dbt's names and checksums are made of that.

use std::borrow::Cow;
use std::fmt::Write;

use md5::{Digest, Md5};

use crate::base::{Kind, Value};

pub(super) fn md5(text: &str) -> String {
    hex(&Md5::digest(text))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

pub(super) fn str(value: &Value) -> Cow<'_, str> {
    match &value.kind {
        Kind::Str(text) => Cow::Borrowed(text),
        Kind::Date(_) | Kind::Timestamp(_) => value.to_string().into(),
        Kind::DateTime(at) => format!("{} {}", at.date(), at.time()).into(),
        _ => repr(value).into(),
    }
}

pub(super) fn repr(value: &Value) -> String {
    let mut out = String::new();
    write_repr(&mut out, value);
    out
}

pub(super) fn write_repr(out: &mut String, value: &Value) {
    let day = |it: jiff::civil::Date| format!("{}, {}, {}", it.year(), it.month(), it.day());
    match &value.kind {
        Kind::Null | Kind::Unknown => out.push_str("None"),
        Kind::Bool(true) => out.push_str("True"),
        Kind::Bool(false) => out.push_str("False"),
        Kind::Str(text) => write_quoted(out, text),
        Kind::Float(_) => match value.to_string().split_once('e') {
            Some((digits, power)) => _ = write!(out, "{digits}e{:+03}", power.parse().unwrap_or(0)),
            None => _ = write!(out, "{value}"),
        },
        Kind::Date(date) => _ = write!(out, "datetime.date({})", day(*date)),
        Kind::DateTime(at) | Kind::Timestamp(at) => {
            _ = write!(out, "datetime.datetime({}, {}, {}", day(at.date()), at.hour(), at.minute());
            match (at.second(), at.subsec_nanosecond() / 1000) {
                (0, 0) => {}
                (second, 0) => _ = write!(out, ", {second}"),
                (second, micros) => _ = write!(out, ", {second}, {micros}"),
            }
            let is_aware = matches!(value.kind, Kind::Timestamp(_));
            out.push_str(if is_aware { ", tzinfo=datetime.timezone.utc)" } else { ")" });
        }
        Kind::List(items) => write_items(out, ['[', ']'], items.iter(), write_repr),
        Kind::Map(entries) => write_items(out, ['{', '}'], entries.iter(), |out, (key, value)| {
            write_repr(out, key);
            out.push_str(": ");
            write_repr(out, value);
        }),
        _ => _ = write!(out, "{value}"),
    }
}

pub(super) fn write_items<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        out.push_str(if index == 0 { "" } else { ", " });
        write(out, item);
    }
    out.push(close);
}

pub(super) fn write_quoted(out: &mut String, text: &str) {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(quote);
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '\\' => out.extend(c.escape_default()),
            _ if c == quote => out.extend(['\\', c]),
            '\0'..'\x20' | '\x7f'..='\u{a0}' | '\u{ad}' => _ = write!(out, "\\x{:02x}", c as u32),
            '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{3000}' | '\u{feff}' => {
                _ = write!(out, "\\u{:04x}", c as u32);
            }
            _ => out.push(c),
        }
    }
    out.push(quote);
}
