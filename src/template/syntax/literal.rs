//! Literals, as data in which every key and item has its span.

use std::borrow::Cow;
use std::fmt::Write;

use minijinja::machinery::{self, ast};

use super::scan::{Token, tokens};
use super::{Origin, prepare, range_of};
use crate::base::{Kind, Span, TextRange, Value as Data};
use crate::template::python::scalar_to_data;

/// Reads `text` as Python's `ast.literal_eval` would.
pub(in crate::template) fn python(text: &str) -> Option<Data> {
    let text = &*format!("{{{{ {text} }}}}");
    let is_python = |(token, range): (Token, TextRange)| {
        let word = &text[range];
        let is_padded = word.starts_with('0')
            && word.bytes().all(|byte| byte.is_ascii_digit())
            && !word.trim_start_matches('0').is_empty()
            && !text[..range.start()].ends_with(['.', '-', '+']);
        token != Token::Word || !(is_padded || matches!(word, "true" | "false" | "none"))
    };
    if !tokens(text, TextRange::at(0, text.len())).all(is_python) {
        return None;
    }
    let origin = Origin::new(Span::NOWHERE, text.len());
    let prepared = prepare::prepare(text, origin).ok()?;
    let ast::Stmt::Template(tree) =
        machinery::parse(&prepared.text, "", Default::default()).ok()?
    else {
        return None;
    };
    let [ast::Stmt::EmitExpr(emit)] = &tree.children[..] else { return None };
    Literals { text, origin, with_tuples: true }.fold(&emit.expr)
}

#[derive(Clone, Copy)]
pub(super) struct Literals<'s> {
    pub(super) text: &'s str,
    pub(super) origin: Origin,
    /// Data has no tuples, so one can only be read as a list.
    pub(super) with_tuples: bool,
}

impl Literals<'_> {
    /// `None` if any part has to be computed.
    pub(super) fn fold(self, expr: &ast::Expr) -> Option<Data> {
        let mut range = range_of(expr.span());
        let list = |items: &[ast::Expr]| {
            items.iter().map(|item| self.fold(item)).collect::<Option<_>>().map(Kind::List)
        };
        let kind = match expr {
            ast::Expr::Const(constant) if constant.value.as_str().is_some() => {
                let string;
                (string, range) = self.string(range.start());
                Kind::Str(string.into())
            }
            ast::Expr::Const(constant) => match scalar_to_data(&constant.value)? {
                Kind::Decimal(_) => return None,
                kind => kind,
            },
            ast::Expr::UnaryOp(unary) => match (&unary.op, &unary.expr) {
                (ast::UnaryOpKind::Neg, number @ ast::Expr::Const(_)) => {
                    match self.fold(number)?.kind {
                        Kind::Int(int) => Kind::Int(-int),
                        Kind::Float(float) => Kind::Float(-float),
                        _ => return None,
                    }
                }
                _ => return None,
            },
            ast::Expr::List(literal) => list(&literal.items)?,
            ast::Expr::Tuple(literal) if self.with_tuples => list(&literal.items)?,
            ast::Expr::Map(map) => Kind::Map(self.entries(map)?.into()),
            _ => return None,
        };
        Some(Data::new(kind, self.origin.span(range)))
    }

    fn entries(self, map: &ast::Map) -> Option<Vec<(Data, Data)>> {
        let mut entries = Vec::with_capacity(map.keys.len());
        for (key, value) in map.keys.iter().zip(&map.values) {
            entries.push((self.fold(key).filter(|it| it.as_str().is_some())?, self.fold(value)?));
        }
        // Data holds no key twice. A dict that does is built when it runs.
        let keys = || entries.iter().map(|(key, _)| key.as_str());
        let is_unique = match entries.len() {
            ..16 => keys().enumerate().all(|(index, key)| keys().take(index).all(|it| it != key)),
            _ => itertools::Itertools::all_unique(&mut keys()),
        };
        is_unique.then_some(entries)
    }

    /// The adjacent string literals that begin at `start`.
    fn string(&self, start: usize) -> (Cow<'_, str>, TextRange) {
        let (mut string, mut whole) = (Cow::Borrowed(""), TextRange::at(start, 0));
        let rest = tokens(self.text, TextRange::new(start, self.text.len()));
        for (_, range) in rest.take_while(|&(token, _)| token == Token::String) {
            string += unescape(&self.text[range.start() + 1..range.end() - 1]);
            whole = whole.cover(range);
        }
        (string, whole)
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
