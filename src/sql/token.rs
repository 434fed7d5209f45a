//! The lossless tokenizer. Every byte is in exactly one token, and any text has tokens: a string or
//! a quoted name that is never closed ends with its line, and a comment or a triple-quoted string
//! with the text.

use memchr::{memchr2, memmem};

use crate::base::TextRange;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Whitespace,
    Comment,
    /// A keyword or a bare identifier.
    Word,
    QuotedIdentifier,
    /// A string or bytes literal of any form.
    String,
    Number,
    /// `@name`.
    Parameter,
    /// `@@name`.
    SystemVariable,
    /// `>>` is two tokens, since it also closes two types.
    Punctuation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub range: TextRange,
}

impl<'a> Token<'a> {
    pub fn is_trivia(&self) -> bool {
        matches!(self.kind, TokenKind::Whitespace | TokenKind::Comment)
    }

    /// Whether this is the keyword (in any letter case) or the punctuation `text`.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Punctuation)
            && self.text.eq_ignore_ascii_case(text)
    }

    /// The name in an identifier or a parameter, without `@` and backticks.
    pub fn name(&self) -> &'a str {
        self.text.trim_start_matches('@').trim_matches('`')
    }

    /// The opening delimiter of a string, quoted name or comment that has no closing one.
    pub(super) fn unclosed_delimiter(&self) -> Option<&'a str> {
        match self.kind {
            TokenKind::Comment => {
                let rest = self.text.strip_prefix("/*")?;
                (!rest.ends_with("*/")).then_some("/*")
            }
            TokenKind::String | TokenKind::QuotedIdentifier | TokenKind::Parameter => {
                let text = &self.text[self.text.find(['\'', '"', '`'])?..];
                let (_, closed) = quoted(text.as_bytes(), 0);
                (!closed).then(|| &text[..delimiter_len(text.as_bytes())])
            }
            _ => None,
        }
    }
}

/// Every byte of `sql` is in exactly one token.
pub fn tokenize(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        (start < sql.len()).then(|| {
            let (kind, end) = scan(sql, start);
            let token = Token { kind, text: &sql[start..end], range: TextRange::new(start, end) };
            start = end;
            token
        })
    })
}

/// The tokens that are neither white space nor comments.
pub fn significant_tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    tokenize(sql).filter(|token| !token.is_trivia())
}

/// Each use of a parameter: its name, and its range with the `@`.
pub fn parameters(sql: &str) -> impl Iterator<Item = (&str, TextRange)> {
    let last = memchr::memrchr(b'@', sql.as_bytes());
    tokenize(sql)
        .take_while(move |token| Some(token.range.start()) <= last)
        .filter(|token| token.kind == TokenKind::Parameter)
        .map(|token| (token.name(), token.range))
}

/// Whether `name` can be written as one bare word, reserved or not.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.bytes().all(is_word_byte)
}

/// The kind and the end of the token at `start`.
#[inline]
fn scan(sql: &str, start: usize) -> (TokenKind, usize) {
    let bytes = sql.as_bytes();
    let at = |offset: usize| bytes.get(offset).copied().unwrap_or(0);
    match (bytes[start], at(start + 1)) {
        (b' ' | 0x08..=b'\r', _) => {
            (TokenKind::Whitespace, run(bytes, start, |byte| matches!(byte, b' ' | 0x08..=b'\r')))
        }
        (b'a'..=b'z' | b'A'..=b'Z' | b'_', _) => {
            let end = word(sql, start);
            let is_prefix = |prefix: &&str| prefix.eq_ignore_ascii_case(&sql[start..end]);
            if matches!(at(end), b'\'' | b'"') && ["r", "b", "rb", "br"].iter().any(is_prefix) {
                (TokenKind::String, quoted(bytes, end).0)
            } else {
                (TokenKind::Word, end)
            }
        }
        (b'#', _) | (b'-', b'-') => {
            let len = memchr2(b'\n', b'\r', &bytes[start..]);
            (TokenKind::Comment, len.map_or(bytes.len(), |len| start + len))
        }
        (b'/', b'*') => {
            let len = memmem::find(&bytes[start + 2..], b"*/");
            (TokenKind::Comment, len.map_or(bytes.len(), |len| start + len + 4))
        }
        (b'\'' | b'"', _) => (TokenKind::String, quoted(bytes, start).0),
        (b'`', _) => (TokenKind::QuotedIdentifier, quoted(bytes, start).0),
        // A table's name may start with a digit, as in `sales.2024_orders`.
        (b'0'..=b'9', _) if start > 0 && bytes[start - 1] == b'.' => {
            (TokenKind::Word, word(sql, start))
        }
        (b'0'..=b'9', _) => number(sql, start),
        (b'.', b'0'..=b'9') if start == 0 || !ends_name(bytes[start - 1]) => number(sql, start),
        (b'@', b'@') => (TokenKind::SystemVariable, word(sql, start + 2)),
        (b'@', b'`') => (TokenKind::Parameter, quoted(bytes, start + 1).0),
        (b'@', b'a'..=b'z' | b'A'..=b'Z' | b'_') => (TokenKind::Parameter, word(sql, start + 1)),
        (b'<' | b'>' | b'!', b'=')
        | (b'<' | b'|' | b'=' | b'-', b'>')
        | (b'<', b'<')
        | (b'|', b'|') => (TokenKind::Punctuation, start + 2),
        (0x80.., _) => match sql[start..].chars().next().filter(|&c| is_wide_space(c)) {
            Some(space) => (TokenKind::Whitespace, start + space.len_utf8()),
            None => (TokenKind::Word, word(sql, start)),
        },
        _ => (TokenKind::Punctuation, start + 1),
    }
}

fn run(bytes: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    bytes[start..].iter().position(|&byte| !belongs(byte)).map_or(bytes.len(), |len| start + len)
}

fn is_word_byte(byte: u8) -> bool {
    static IS_WORD_BYTE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    IS_WORD_BYTE[usize::from(byte)]
}

fn ends_name(byte: u8) -> bool {
    is_word_byte(byte) || matches!(byte, b'`' | b')' | b']')
}

fn is_wide_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{180e}')
}

fn word(sql: &str, start: usize) -> usize {
    let end = run(sql.as_bytes(), start, is_word_byte);
    if sql.as_bytes().get(end).is_none_or(u8::is_ascii) {
        return end;
    }
    let stops = |c: char| if c.is_ascii() { !is_word_byte(c as u8) } else { is_wide_space(c) };
    sql[end..].find(stops).map_or(sql.len(), |len| end + len)
}

fn number(sql: &str, start: usize) -> (TokenKind, usize) {
    let bytes = sql.as_bytes();
    let digits = |from: usize| run(bytes, from, |byte| byte.is_ascii_digit());
    let exponent = |from: usize| match bytes[from..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(from + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(from + 2),
        _ => from,
    };
    let end = if let [b'0', b'x' | b'X', ..] = bytes[start..] {
        run(bytes, start + 2, |byte| byte.is_ascii_hexdigit())
    } else {
        let whole = digits(start);
        if bytes.get(whole) == Some(&b'.') {
            let end = exponent(digits(whole + 1));
            // In `my-project-1.sales`, the dot is not the number's.
            let starts_name = |&byte: &u8| is_word_byte(byte) || byte == b'`';
            if whole > start && bytes.get(end).is_some_and(starts_name) { whole } else { end }
        } else {
            exponent(whole)
        }
    };
    match word(sql, end) {
        longer if longer > end => (TokenKind::Word, longer),
        _ => (TokenKind::Number, end),
    }
}

fn delimiter_len(text: &[u8]) -> usize {
    if text.starts_with(b"'''") || text.starts_with(b"\"\"\"") { 3 } else { 1 }
}

/// The end of the quoted text at `start`, and whether it is closed. A backslash hides the next
/// character in a raw string too.
fn quoted(bytes: &[u8], start: usize) -> (usize, bool) {
    let delimiter = &bytes[start..start + delimiter_len(&bytes[start..])];
    let mut end = start + delimiter.len();
    while let Some(&byte) = bytes.get(end) {
        match byte {
            b'\\' if bytes[end + 1..].starts_with(b"\r\n") => end += 3,
            b'\\' => end += 2,
            b'\n' | b'\r' if delimiter.len() == 1 => return (end, false),
            _ if byte == delimiter[0] && bytes[end..].starts_with(delimiter) => {
                return (end + delimiter.len(), true);
            }
            _ => end += 1,
        }
    }
    (bytes.len(), false)
}

/// Whether `sql` holds no statement.
pub fn is_empty(sql: &str) -> bool {
    significant_tokens(sql).all(|token| token.is(";"))
}
