//! A change as a line of JSON. docs/changes.md gives the format, which `_iio_id` depends on.

use std::io::Write;
use std::sync::Arc;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Feed;
use super::output::Output;
use crate::base::{Kind, Value};
use crate::transfer::{
    CHANGE_TIMESTAMP, CHANGE_TYPE, Event, SEQUENCE_NUMBER, SURROGATE_KEY, write_json,
};
use crate::warehouse::Definition;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Insert,
    Update,
    Delete,
}

/// Writes rows whose cells have these names.
pub(super) struct Lines<'a> {
    feed: &'a Feed,
    names: &'a [Arc<str>],
    key: Vec<usize>,
}

impl Change {
    pub fn parse(text: &str) -> Option<Change> {
        [Change::Insert, Change::Update, Change::Delete].into_iter().find(|it| it.as_str() == text)
    }

    fn as_str(self) -> &'static str {
        match self {
            Change::Insert => "INSERT",
            Change::Update => "UPDATE",
            Change::Delete => "DELETE",
        }
    }
}

impl<'a> Lines<'a> {
    pub fn new(feed: &'a Feed, table: &Definition, names: &'a [Arc<str>]) -> Lines<'a> {
        let find = |key: &Arc<str>| names.iter().position(|name| name.eq_ignore_ascii_case(key));
        Lines { feed, names, key: table.primary_key.iter().filter_map(find).collect() }
    }

    pub async fn write(
        &self,
        changes: impl IntoIterator<Item = (Change, Timestamp, &[Value])>,
        output: &mut Output,
    ) -> anyhow::Result<()> {
        let adds_key =
            self.key.is_empty() && !self.names.iter().any(|name| **name == *SURROGATE_KEY);
        let (mut text, mut count) = (Vec::new(), 0);
        for (change, at, row) in changes {
            text.push(b'{');
            for (name, value) in self.names.iter().zip(row) {
                write_json(&mut text, name);
                text.push(b':');
                if self.feed.keeps_nesting || !matches!(value.kind, Kind::List(_) | Kind::Map(_)) {
                    write_value(value, &mut text);
                } else {
                    let mut nested = Vec::new();
                    write_value(value, &mut nested);
                    write_json(&mut text, &String::from_utf8_lossy(&nested));
                }
                text.push(b',');
            }
            if adds_key {
                write!(text, "\"{SURROGATE_KEY}\":\"")?;
                self.digest(row).iter().try_for_each(|byte| write!(text, "{byte:02x}"))?;
                text.extend(b"\",");
            }
            // Of two changes to one key in one commit, the deletion came first.
            let (name, rank) = (change.as_str(), u8::from(change != Change::Delete));
            write!(text, "\"{CHANGE_TYPE}\":\"{name}\",\"{CHANGE_TIMESTAMP}\":\"{at:.6}\",")?;
            writeln!(text, "\"{SEQUENCE_NUMBER}\":\"{:X}/{rank}\"}}", at.as_microsecond())?;
            count += 1;
        }
        output.write(text).await?;
        (self.feed.observer)(Event::Rows(count));
        Ok(())
    }

    /// NULL columns are left out, so that a row keeps its id when the table gains a column.
    pub fn digest(&self, row: &[Value]) -> [u8; 32] {
        self.digest_of(row, (0..row.len()).filter(|&index| !row[index].is_null()))
    }

    pub fn key_digest(&self, row: &[Value]) -> [u8; 32] {
        self.digest_of(row, self.key.iter().copied())
    }

    fn digest_of(&self, row: &[Value], indexes: impl Iterator<Item = usize>) -> [u8; 32] {
        let mut text = Vec::new();
        write_object(indexes.map(|index| (&*self.names[index], &row[index])), &mut text);
        Sha256::digest(text).into()
    }
}

fn write_value(value: &Value, out: &mut Vec<u8>) {
    match &value.kind {
        Kind::Float(number) if number.is_nan() => out.extend(b"\"NaN\""),
        Kind::Float(f64::INFINITY) => out.extend(b"\"Infinity\""),
        Kind::Float(f64::NEG_INFINITY) => out.extend(b"\"-Infinity\""),
        Kind::Timestamp(utc) => write_json(out, &format_args!("{utc}Z")),
        Kind::List(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_value(item, out);
            }
            out.push(b']');
        }
        Kind::Map(entries) => {
            write_object(
                entries.iter().map(|(key, it)| (key.as_str().unwrap_or_default(), it)),
                out,
            );
        }
        _ => write_json(out, value),
    }
}

fn write_object<'a>(entries: impl Iterator<Item = (&'a str, &'a Value)>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, (name, value)) in entries.enumerate() {
        out.extend((index > 0).then_some(b','));
        write_json(out, name);
        out.push(b':');
        write_value(value, out);
    }
    out.push(b'}');
}
