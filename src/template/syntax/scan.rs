//! Finds Jinja's tags, and the tokens in one. Any text can be scanned: nothing here fails.

use memchr::memmem;

use crate::base::TextRange;

#[derive(Debug, Clone, Copy)]
pub(super) struct Tag {
    pub(super) kind: TagKind,
    pub(super) range: TextRange,
    /// Without the delimiters and their `-` or `+`.
    pub(super) inner: TextRange,
    /// The first word of a statement; empty for other tags.
    pub(super) keyword: TextRange,
    pub(super) closed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TagKind {
    Expression,
    Statement,
    Comment,
    /// From `{% raw %}` to `{% endraw %}`; only the first if there is no end.
    Raw,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    /// A name, a keyword or digits.
    Word,
    String,
    OpenString,
    /// White space that minijinja does not know, such as a no-break space.
    Space,
    Punctuation(u8),
}

pub(super) struct Tags<'s> {
    text: &'s str,
    at: usize,
}

impl<'s> Tags<'s> {
    pub(super) fn new(text: &'s str) -> Tags<'s> {
        Tags { text, at: 0 }
    }

    fn tag_at(&self, start: usize, kind: TagKind) -> Tag {
        let bytes = self.text.as_bytes();
        let has_sign = |at: usize| usize::from(matches!(bytes.get(at), Some(b'-' | b'+')));
        let inner_start = start + 2 + has_sign(start + 2);
        let closer = match kind {
            TagKind::Comment => memmem::find(&bytes[inner_start..], b"#}")
                .map(|at| inner_start + at)
                .ok_or(bytes.len()),
            _ => find_closer(bytes, inner_start, kind),
        };
        let (inner_end, end) = match closer {
            Ok(at) => ((at - has_sign(at - 1)).max(inner_start), at + 2),
            Err(at) => (at, at),
        };
        let keyword = match kind {
            TagKind::Statement => word_at(&self.text[..inner_end], inner_start),
            _ => TextRange::at(inner_start, 0),
        };
        let (range, inner) = ((start..end).into(), (inner_start..inner_end).into());
        Tag { kind, range, inner, keyword, closed: closer.is_ok() }
    }

    fn raw_block(&self, opening: Tag) -> Tag {
        let from = opening.range.end();
        let end = memmem::find_iter(&self.text.as_bytes()[from..], b"{%").find_map(|at| {
            let rest = without_sign(&self.text[from + at + 2..]).trim_ascii_start();
            let rest = without_sign(rest.strip_prefix("endraw")?.trim_ascii_start());
            Some(self.text.len() - rest.strip_prefix("%}")?.len())
        });
        let range = end.map_or(opening.range, |end| (opening.range.start()..end).into());
        Tag { kind: TagKind::Raw, range, closed: end.is_some(), ..opening }
    }
}

impl Iterator for Tags<'_> {
    type Item = Tag;

    fn next(&mut self) -> Option<Tag> {
        let bytes = self.text.as_bytes();
        loop {
            let start = self.at + memchr::memchr(b'{', &bytes[self.at..])?;
            self.at = start + 1;
            let mut tag = match bytes.get(start + 1)? {
                b'{' => self.tag_at(start, TagKind::Expression),
                b'%' => self.tag_at(start, TagKind::Statement),
                b'#' => self.tag_at(start, TagKind::Comment),
                _ => continue,
            };
            if tag.closed && &self.text[tag.keyword] == "raw" {
                tag = self.raw_block(tag);
            }
            let takes_the_rest = tag.kind == TagKind::Raw && !tag.closed;
            self.at = if takes_the_rest { bytes.len() } else { tag.range.end() };
            return Some(tag);
        }
    }
}

/// The word that follows any white space at `from`.
pub(super) fn word_at(text: &str, from: usize) -> TextRange {
    let rest = text[from..].trim_start();
    TextRange::at(text.len() - rest.len(), word_len(rest))
}

pub(super) fn tokens(text: &str, within: TextRange) -> impl Iterator<Item = (Token, TextRange)> {
    let (text, mut at) = (&text[..within.end()], within.start());
    std::iter::from_fn(move || {
        let bytes = text.as_bytes();
        let start = at + bytes[at..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let (token, end) = match bytes[start] {
            b'\'' | b'"' => match string_end(bytes, start) {
                Some(end) => (Token::String, end),
                None => (Token::OpenString, bytes.len()),
            },
            byte if byte.is_ascii_punctuation() && byte != b'_' => {
                (Token::Punctuation(byte), start + 1)
            }
            byte => match (word_len(&text[start..]), text[start..].chars().next()?) {
                (0, c) if c.is_whitespace() => (Token::Space, start + c.len_utf8()),
                (0, c) => (Token::Punctuation(byte), start + c.len_utf8()),
                (len, _) => (Token::Word, start + len),
            },
        };
        at = end;
        Some((token, TextRange::new(start, end)))
    })
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['-', '+']).unwrap_or(text)
}

fn word_len(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// Where the closing delimiter starts, or else where scanning should go on.
fn find_closer(bytes: &[u8], mut at: usize, kind: TagKind) -> Result<usize, usize> {
    let mut braces = 0_usize;
    while let Some(&byte) = bytes.get(at) {
        match (byte, bytes.get(at + 1)) {
            (b'\'' | b'"', _) => at = string_end(bytes, at).map_or(at, |end| end - 1),
            (b'%', Some(b'}')) if kind == TagKind::Statement => return Ok(at),
            (b'}', Some(b'}')) if kind == TagKind::Expression && braces == 0 => return Ok(at),
            (b'{', Some(b'%')) => return Err(at),
            (b'{', _) => braces += 1,
            (b'}', _) => braces = braces.saturating_sub(1),
            // An escaped quote of an open string would otherwise be searched from, again and again.
            (b'\\', Some(b'\'' | b'"')) => at += 1,
            _ => {}
        }
        at += 1;
    }
    Err(bytes.len())
}

pub(super) fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += bytes.get(at..)?.iter().position(|&it| it == bytes[start] || it == b'\\')?;
        if bytes[at] != b'\\' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The dotted name before each opening bracket in the tags of `text`, and the rest of its tag.
pub(in crate::template) fn calls(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_code = |tag: &Tag| matches!(tag.kind, TagKind::Expression | TagKind::Statement);
    Tags::new(text).filter(is_code).map(|tag| &text[tag.inner]).flat_map(|code| {
        memchr::memchr_iter(b'(', code.as_bytes()).filter_map(move |at| {
            let before = code[..at].trim_end();
            let rest = before.trim_end_matches(|c: char| c.is_alphanumeric() || "_.".contains(c));
            (rest.len() < before.len()).then(|| (&before[rest.len()..], &code[at + 1..]))
        })
    })
}
