//! Reads literals as data in which every key and item has its span.
//!
//! A model can hold thousands of variable sets in one list. Reading it here, in one pass, spares
//! minijinja's parser and our rewrite a tree of that size.

use std::borrow::Cow;
use std::fmt::Write;

use itertools::Itertools;

use super::Origin;
use super::scan::string_end;
use crate::base::{Kind, Span, Value as Data};
use crate::template::limits::MAX_NESTING;

/// Reads `text` as Python's `ast.literal_eval` would. Data has no tuples, so they become lists.
pub(in crate::template) fn python(text: &str) -> Option<Data> {
    let origin = Origin::new(Span::NOWHERE, text.len());
    let mut reader = Reader { text, at: 0, origin, is_python: true };
    reader.value(0).filter(|_| reader.peek().is_none())
}

/// The Jinja literal that starts at `at`, and where it ends. `None` if any part is to be computed.
pub(super) fn jinja(text: &str, at: usize, origin: Origin) -> Option<(Data, usize)> {
    let mut reader = Reader { text, at, origin, is_python: false };
    Some((reader.value(0)?, reader.at))
}

struct Reader<'s> {
    text: &'s str,
    at: usize,
    origin: Origin,
    is_python: bool,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Option<Data> {
        let first = self.peek().filter(|_| depth <= MAX_NESTING)?;
        let start = self.at;
        let kind = match first {
            b'\'' | b'"' => self.string()?,
            b'[' => Kind::List(self.items(b']', |it| it.value(depth + 1))?.into()),
            b'(' if self.is_python => {
                let mut items = self.items(b')', |it| it.value(depth + 1))?;
                if items.len() == 1 && !self.text[..self.at - 1].trim_end().ends_with(',') {
                    return items.pop();
                }
                Kind::List(items.into())
            }
            b'{' => self.dict(depth + 1)?,
            _ => self.word()?,
        };
        Some(Data::new(kind, self.origin.span(start..self.at)))
    }

    /// From an opening bracket to its `closer`.
    fn items<T>(&mut self, closer: u8, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        self.at += 1;
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.eat(b',') && self.peek() != Some(closer) {
                return None;
            }
        }
        Some(items)
    }

    /// Data holds no key twice, so a dict that might is left to be computed.
    fn dict(&mut self, depth: usize) -> Option<Kind> {
        let entries = self.items(b'}', |it| {
            let key =
                it.value(depth).filter(|key| matches!(key.kind, Kind::Str(_) | Kind::Int(_)))?;
            it.eat(b':').then_some(())?;
            Some((key, it.value(depth)?))
        })?;
        let keys = || entries.iter().map(|(key, _)| (key.as_str(), key.as_int()));
        let is_unique = match entries.len() {
            ..16 => keys().enumerate().all(|(index, key)| keys().take(index).all(|it| it != key)),
            _ => keys().all_unique(),
        };
        is_unique.then(|| Kind::Map(entries.into()))
    }

    /// Adjacent strings are one.
    fn string(&mut self) -> Option<Kind> {
        let mut string = Cow::Borrowed("");
        loop {
            let end = string_end(self.text.as_bytes(), self.at)?;
            string += unescape(&self.text[self.at + 1..end - 1]);
            self.at = end;
            if !matches!(self.peek(), Some(b'\'' | b'"')) {
                self.at = end;
                return Some(Kind::Str(string.into()));
            }
        }
    }

    /// A number, a boolean or none.
    fn word(&mut self) -> Option<Kind> {
        let rest = &self.text[self.at..];
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"._+-".contains(byte);
        let word = &rest[..rest.bytes().take_while(is_part).count()];
        self.at += word.len();
        let digits = word.strip_prefix(['+', '-']).unwrap_or(word);
        let is_integer = digits.bytes().all(|byte| byte.is_ascii_digit());
        Some(match (word, self.is_python) {
            ("True", _) | ("true", false) => Kind::Bool(true),
            ("False", _) | ("false", false) => Kind::Bool(false),
            ("None", _) | ("none", false) => Kind::Null,
            _ if !digits
                .starts_with(|c: char| c.is_ascii_digit() || (c == '.' && self.is_python)) =>
            {
                return None;
            }
            _ if is_integer => {
                Kind::Int(word.parse().ok().filter(|&int| int == 0 || !digits.starts_with('0'))?)
            }
            _ => Kind::Float(word.parse().ok()?),
        })
    }

    /// Skips white space, and looks at the byte after it.
    fn peek(&mut self) -> Option<u8> {
        let rest = self.text.as_bytes()[self.at..].trim_ascii_start();
        self.at = self.text.len() - rest.len();
        rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }
}

/// Jinja2 normalizes line ends, escapes what is not ASCII, and then reads Python's escapes.
fn unescape(written: &str) -> Cow<'_, str> {
    if !written.bytes().any(|byte| byte == b'\\' || byte == b'\r') {
        return written.into();
    }
    let normal = written.replace("\r\n", "\n").replace('\r', "\n");
    let (mut string, mut rest) = (String::new(), normal.as_str());
    while let Some((before, after)) = rest.split_once('\\') {
        string.push_str(before);
        let mut chars = after.chars();
        let Some(escape) = chars.next() else { break };
        rest = chars.as_str();
        let (digits, radix) = match escape {
            'x' => (rest.get(..2), 16),
            'u' => (rest.get(..4), 16),
            'U' => (rest.get(..8), 16),
            '0'..='7' => {
                let len = after.bytes().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
                (after.get(..len), 8)
            }
            _ => (None, 0),
        };
        if let Some(digits) = digits
            && let Some(c) = u32::from_str_radix(digits, radix).ok().and_then(char::from_u32)
        {
            string.push(c);
            rest = &after[digits.len() + usize::from(radix == 16)..];
            continue;
        }
        match (escape, escape as u32) {
            ('\n', _) => {}
            ('\\' | '\'' | '"', _) => string.push(escape),
            ('n', _) => string.push('\n'),
            ('r', _) => string.push('\r'),
            ('t', _) => string.push('\t'),
            ('a', _) => string.push('\x07'),
            ('b', _) => string.push('\x08'),
            ('v', _) => string.push('\x0b'),
            ('f', _) => string.push('\x0c'),
            (_, ..0x80) => string.extend(['\\', escape]),
            (_, code @ ..0x100) => _ = write!(string, "\\x{code:02x}"),
            (_, code @ ..0x10000) => _ = write!(string, "\\u{code:04x}"),
            (_, code) => _ = write!(string, "\\U{code:08x}"),
        }
    }
    (string + rest).into()
}
