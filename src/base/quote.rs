//! Writes users' text into BigQuery SQL so that it stays text.

use std::fmt::Write;

/// `name` in backticks.
pub fn identifier(name: &str) -> String {
    delimited(name, '`')
}

/// `text` as a string literal.
pub fn string(text: &str) -> String {
    delimited(text, '\'')
}

/// `text` made fit for the inside of a `--` or `/* */` comment.
pub fn comment(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
        .replace("*/", "* /")
}

fn delimited(text: &str, delimiter: char) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push(delimiter);
    for c in text.chars() {
        match c {
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\t' => quoted.push_str("\\t"),
            _ if c == '\\' || c == delimiter => quoted.extend(['\\', c]),
            _ if c.is_control() => _ = write!(quoted, "\\u{:04x}", c as u32),
            _ => quoted.push(c),
        }
    }
    quoted.push(delimiter);
    quoted
}
