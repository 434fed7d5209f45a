//! Python's `str` and `repr`.

use std::borrow::Cow;
use std::fmt::Write;

use minijinja::Value;

use super::{Py, Seq, SeqKind, View};
use crate::template::limits;
use crate::template::stop::Result;

pub(super) fn str(value: &Value) -> Result<Cow<'_, str>> {
    Ok(match value.view() {
        View::Str(text) => text.into(),
        View::Undefined => "".into(),
        View::Native(native) => native.display()?.into(),
        _ => value.repr()?.into(),
    })
}

pub(super) fn write_repr(out: &mut String, value: &Value) -> Result<()> {
    limits::check_text(out.len())?;
    match value.view() {
        View::None => out.push_str("None"),
        View::Bool(value) => out.push_str(if value { "True" } else { "False" }),
        View::Int(int) => _ = write!(out, "{int}"),
        View::Float(number) => out.push_str(&float(number)),
        View::Str(text) => write_quoted(out, text),
        View::Bytes(bytes) => _ = write!(out, "b'{}'", bytes.escape_ascii()),
        View::Undefined => out.push_str("Undefined"),
        View::Loop => out.push_str("<LoopContext>"),
        View::Native(native) => out.push_str(&limits::nest(|| native.repr())?),
        View::Seq(seq) => limits::nest(|| write_seq(out, seq))?,
        View::Dict(dict) => limits::nest(|| {
            out.push('{');
            for (index, (key, value)) in dict.entries().iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                write_repr(out, key)?;
                out.push_str(": ");
                write_repr(out, value)?;
            }
            out.push('}');
            Ok(())
        })?,
    }
    limits::spend(1)
}

pub(super) fn float(number: f64) -> String {
    // Rust turns to an exponent at the same sizes as Python does, but spells it otherwise.
    let text = format!("{number:?}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text.to_lowercase(),
    }
}

fn write_seq(out: &mut String, seq: &Seq) -> Result<()> {
    let (open, close) = match seq.kind {
        SeqKind::List => ("[", "]"),
        SeqKind::Tuple | SeqKind::Group => ("(", if seq.len() == 1 { ",)" } else { ")" }),
        SeqKind::Set if seq.len() == 0 => ("set(", ")"),
        SeqKind::Set => ("{", "}"),
        SeqKind::Keys => ("dict_keys([", "])"),
        SeqKind::Values => ("dict_values([", "])"),
        SeqKind::Items => ("dict_items([", "])"),
        SeqKind::Generator => {
            out.push_str("<generator object>");
            return Ok(());
        }
        SeqKind::Range { start, stop, step } => {
            let step = if step == 1 { String::new() } else { format!(", {step}") };
            _ = write!(out, "range({start}, {stop}{step})");
            return Ok(());
        }
    };
    out.push_str(open);
    for (index, item) in seq.to_vec().iter().enumerate() {
        out.push_str(if index == 0 { "" } else { ", " });
        write_repr(out, item)?;
    }
    out.push_str(close);
    Ok(())
}

fn write_quoted(out: &mut String, text: &str) {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(quote);
    for c in text.chars() {
        let is_unprintable = c.is_control()
            || (c.is_whitespace() && c != ' ')
            || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
        match (c, c as u32) {
            ('\n', _) => out.push_str("\\n"),
            ('\r', _) => out.push_str("\\r"),
            ('\t', _) => out.push_str("\\t"),
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            (_, code @ ..0x100) if is_unprintable => _ = write!(out, "\\x{code:02x}"),
            (_, code) if is_unprintable => _ = write!(out, "\\u{code:04x}"),
            _ => out.push(c),
        }
    }
    out.push(quote);
}
