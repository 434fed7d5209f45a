//! Python's `json.dumps`, which differs from serde's in spacing, escapes and numbers.

use std::fmt::Write;

use minijinja::Value;

use super::{Py, Seq, SeqKind, View, item, sort_by_key, text};
use crate::template::limits;
use crate::template::stop::Result;

#[derive(Clone, Copy)]
pub(in crate::template) struct Style {
    pub(in crate::template) sort_keys: bool,
    pub(in crate::template) indent: Option<usize>,
}

impl Style {
    pub(in crate::template) fn dump(self, value: &Value) -> Result<String> {
        let mut out = String::new();
        self.write(&mut out, value, 0)?;
        Ok(out)
    }

    fn write(self, out: &mut String, value: &Value, depth: usize) -> Result<()> {
        limits::check_text(out.len() + self.indent.unwrap_or(0).saturating_mul(depth + 1))?;
        match value.view() {
            View::None => out.push_str("null"),
            View::Bool(value) => _ = write!(out, "{value}"),
            View::Int(int) => _ = write!(out, "{int}"),
            View::Float(float) => {
                out.push_str(&text::float(float).replace("nan", "NaN").replace("inf", "Infinity"));
            }
            View::Str(text) => write_string(out, text),
            View::Seq(seq @ Seq { kind: SeqKind::List | SeqKind::Tuple | SeqKind::Group, .. }) => {
                let write = |out: &mut String, item: &Value| self.write(out, item, depth + 1);
                self.write_all(out, ['[', ']'], &seq.to_vec(), depth, write)?;
            }
            View::Dict(dict) => {
                let mut keys = dict.keys();
                if self.sort_keys {
                    keys = sort_by_key(keys, false, |key| Ok(key.clone()))?;
                }
                self.write_all(out, ['{', '}'], &keys, depth, |out, key| {
                    match key.as_str() {
                        Some(key) => write_string(out, key),
                        None => write_string(out, &self.dump(key)?),
                    }
                    out.push_str(": ");
                    self.write(out, &item(value, key)?, depth + 1)
                })?;
            }
            _ => return Err(value.mismatch("a value that JSON can hold")),
        }
        Ok(())
    }

    fn write_all(
        self,
        out: &mut String,
        [open, close]: [char; 2],
        items: &[Value],
        depth: usize,
        write: impl Fn(&mut String, &Value) -> Result<()>,
    ) -> Result<()> {
        let line = |depth| self.indent.map(|indent| format!("\n{}", " ".repeat(indent * depth)));
        out.push(open);
        for (index, item) in items.iter().enumerate() {
            out.push_str(if index == 0 { "" } else { "," });
            out.push_str(line(depth + 1).as_deref().unwrap_or(if index == 0 { "" } else { " " }));
            limits::nest(|| write(out, item))?;
        }
        out.extend(line(depth).filter(|_| !items.is_empty()));
        out.push(close);
        Ok(())
    }
}

fn write_string(out: &mut String, text: &str) {
    for c in serde_json::Value::from(text).to_string().chars() {
        if c.is_ascii() {
            out.push(c);
        } else {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}"));
        }
    }
}
