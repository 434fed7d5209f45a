//! Scans Jinja as it is being typed. Where `template` must refuse an open string or an open tag, this
//! guesses where it was meant to end, so that the text after it keeps its meaning.

use super::{Brackets, EntryId, GroupKind, Style, Tree, Word, is_name_char, line_end, name_around};
use crate::base::TextRange;

/// A line that starts with one of these ends a tag that is never closed.
const CLAUSES: &[&str] = &[
    "select", "from", "where", "with", "join", "left", "inner", "cross", "group", "order", "union",
];

const OPERATORS: &[&str] = &["if", "elif", "else", "and", "or", "not", "in", "is"];

pub(in crate::ide) struct Tag {
    pub kind: TagKind,
    pub range: TextRange,
    /// Without the delimiters.
    pub inner: TextRange,
    pub tokens: Vec<Token>,
    /// Whether it stands in a string of another tag, as in a hook.
    pub is_nested: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::ide) enum TagKind {
    Expression,
    Statement,
    Comment,
}

#[derive(Debug, Clone, Copy)]
pub(in crate::ide) struct Token {
    pub kind: TokenKind,
    pub word: Word,
    pub entry: EntryId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::ide) enum TokenKind {
    Name,
    Number,
    String,
    Punctuation,
}

/// A statement with a body, such as an `if` or a `macro`.
pub(in crate::ide) struct Block<'a> {
    pub keyword: &'a str,
    /// Indexes of the tags that open it and that start its further branches.
    pub heads: Vec<usize>,
    pub closer: Option<usize>,
    /// To the end of the text if it is never closed.
    pub range: TextRange,
}

impl<'a> Tree<'a> {
    pub fn tag_at(&self, offset: usize) -> Option<&Tag> {
        self.tags.iter().rfind(|tag| tag.inner.touches(offset))
    }

    /// The text of a tag's token; empty if there is none.
    pub fn token(&self, tag: &Tag, index: usize) -> &'a str {
        tag.tokens.get(index).map_or("", |token| &self.text[token.word.range])
    }

    /// The first word of a statement.
    pub fn keyword(&self, tag: &Tag) -> &'a str {
        if tag.kind == TagKind::Statement { self.token(tag, 0) } else { "" }
    }

    /// In the order in which they open.
    pub fn blocks(&self) -> Vec<Block<'a>> {
        let (mut blocks, mut open) = (Vec::<Block>::new(), Vec::<usize>::new());
        for (index, tag) in self.tags.iter().enumerate().filter(|(_, tag)| !tag.is_nested) {
            let keyword = self.keyword(tag);
            let opens = match keyword {
                "if" | "for" | "macro" | "test" | "materialization" | "snapshot" | "docs"
                | "call" | "filter" | "raw" | "with" => true,
                "set" => (0..tag.tokens.len()).all(|at| self.token(tag, at) != "="),
                _ => false,
            };
            if opens && open.len() < super::MAX_DEPTH {
                open.push(blocks.len());
                let range = TextRange::new(tag.range.start(), self.text.len());
                blocks.push(Block { keyword, heads: vec![index], closer: None, range });
            } else if let ("elif" | "else", Some(&last)) = (keyword, open.last()) {
                blocks[last].heads.push(index);
            } else if let Some(closed) = keyword.strip_prefix("end")
                && let Some(depth) = open.iter().rposition(|&it| blocks[it].keyword == closed)
            {
                blocks[open[depth]].closer = Some(index);
                for ended in open.drain(depth..) {
                    let start = blocks[ended].range.start();
                    blocks[ended].range = TextRange::new(start, tag.range.end());
                }
            }
        }
        blocks
    }

    /// The text between the tags of a block.
    pub fn branches(&self, block: &Block) -> Vec<TextRange> {
        let start_of = |&tag: &usize| self.tags[tag].range.start();
        let last = block.closer.as_ref().map_or(block.range.end(), start_of);
        let ends = block.heads[1..].iter().map(start_of).chain([last]);
        let branch =
            |(&head, end): (&usize, usize)| TextRange::new(self.tags[head].range.end(), end);
        block.heads.iter().zip(ends).map(branch).collect()
    }
}

pub(super) fn scan(tree: &mut Tree, within: TextRange, is_nested: bool) {
    let text = &tree.text[..within.end()];
    let mut at = within.start();
    while let Some(found) = memchr::memchr(b'{', &text.as_bytes()[at..]) {
        let start = at + found;
        let kind = match text.as_bytes().get(start + 1) {
            Some(b'{') => TagKind::Expression,
            Some(b'%') => TagKind::Statement,
            Some(b'#') => TagKind::Comment,
            _ => {
                at = start + 1;
                continue;
            }
        };
        let tag = match kind {
            TagKind::Comment => comment(tree, text, start),
            _ => {
                let sign = usize::from(text[start + 2..].starts_with(['-', '+']));
                code(tree, text, TextRange::at(start, 2 + sign), kind)
            }
        };
        at = tag.range.end();
        if tree.keyword(&tag) == "raw" {
            let end = text[at..].find("endraw").map(|end| &text[at..at + end]);
            at += end.and_then(|body| body.rfind("{%")).unwrap_or(0);
        }
        let strings = tag.tokens.iter().filter(|it| it.kind == TokenKind::String && !is_nested);
        let strings = strings.map(|it| it.word.inner).filter(|&it| text[it].contains('{'));
        let strings: Vec<TextRange> = strings.collect();
        tree.tags.push(Tag { is_nested, ..tag });
        strings.into_iter().for_each(|string| scan(tree, string, true));
    }
}

/// A scalar of YAML, where some keys take a `ref` or a `source` without braces.
pub(super) fn scan_scalar(tree: &mut Tree, scalar: TextRange) {
    let text = &tree.text[..scalar.end()];
    if !["ref(", "source("].iter().any(|call| text[scalar].starts_with(call)) {
        return scan(tree, scalar, false);
    }
    let tag = code(tree, text, TextRange::at(scalar.start(), 0), TagKind::Expression);
    tree.tags.push(tag);
}

fn comment(tree: &mut Tree, text: &str, start: usize) -> Tag {
    let end = text[start + 2..].find("#}").map(|len| start + 2 + len);
    let range = TextRange::new(start, end.map_or(text.len(), |end| end + 2));
    let inner = TextRange::new(start + 2, end.unwrap_or(text.len()));
    tree.comments.push(range);
    Tag { kind: TagKind::Comment, range, inner, tokens: Vec::new(), is_nested: false }
}

fn code(tree: &mut Tree, text: &str, opener: TextRange, kind: TagKind) -> Tag {
    let (start, inner_start) = (opener.start(), opener.end());
    let group = tree.add_group(GroupKind::Tag, Style::Jinja, opener, None);
    let base = tree.add_entry(group, inner_start);
    let mut brackets = Brackets { style: Style::Jinja, base, open: Vec::new() };
    let (mut tokens, mut at) = (Vec::new(), inner_start);
    let (inner_end, end) = loop {
        let rest = text[at..].trim_start();
        let next = text.len() - rest.len();
        let unsigned = rest.strip_prefix(['-', '+']).unwrap_or(rest);
        let in_braces = brackets.open.iter().any(|it| it.1 == b'}');
        if unsigned.starts_with("%}") || (unsigned.starts_with("}}") && !in_braces) {
            break (next, text.len() - unsigned.len() + 2);
        }
        if rest.is_empty() || ["{{", "{%", "{#"].iter().any(|it| rest.starts_with(it)) {
            break (next, next);
        }
        let line_break = text[at..next].rfind('\n').map(|it| at + it);
        if let Some(line_break) = line_break.filter(|_| starts_clause(rest)) {
            let end = text[..line_break].trim_end_matches('\r').len().max(at);
            break (end, end);
        }
        let (kind, word) = token(text, next);
        // A key on a new line, whose comma is yet to come.
        if let Some(line_break) = line_break
            && matches!(kind, TokenKind::Name | TokenKind::String)
            && (tree[brackets.current()].key.is_some() || is_key(&text[word.range.end()..]))
            && follows_operand(text, &tokens)
            && !OPERATORS.contains(&&text[word.range])
            && (kind == TokenKind::Name || is_key(&text[word.range.end()..]))
        {
            brackets.next_entry(tree, line_break, line_break + 1);
        }
        let token = Token { kind, word, entry: brackets.current() };
        feed(tree, &mut brackets, &tokens, token);
        tokens.push(token);
        at = word.range.end();
    };
    brackets.close_to(tree, 0, inner_end);
    let (range, inner) = (TextRange::new(start, end), TextRange::new(inner_start, inner_end));
    (tree.groups[group.0].range, tree.entries[base.0].extent) = (range, inner);
    Tag { kind, range, inner, tokens, is_nested: false }
}

fn feed(tree: &mut Tree, brackets: &mut Brackets, before: &[Token], token: Token) {
    let (text, at) = (tree.text, token.word.range.start());
    if token.kind != TokenKind::Punctuation {
        return brackets.entry(tree).push_word(token.word);
    }
    let around = tree[tree[brackets.current()].group].kind;
    match (&text[token.word.range], around) {
        ("(", _) => {
            let kind = callee(text, before).map_or(GroupKind::List, GroupKind::Call);
            brackets.open(tree, kind, at, b')');
        }
        ("[", _) => brackets.open(tree, GroupKind::List, at, b']'),
        ("{", _) => brackets.open(tree, GroupKind::Map, at, b'}'),
        (")" | "]" | "}", _) => brackets.close(tree, at),
        (",", _) => brackets.comma(tree, at),
        (":", GroupKind::Map) | ("=", GroupKind::Call(_)) => brackets.colon(tree, at),
        _ => brackets.entry(tree).extend(token.word.range),
    }
}

/// The dotted name that `before` ends with.
fn callee(text: &str, mut before: &[Token]) -> Option<TextRange> {
    let last = before.last().filter(|it| it.kind == TokenKind::Name)?.word.range;
    if OPERATORS.contains(&&text[last]) {
        return None;
    }
    while let [.., name, dot, _] = before
        && name.kind == TokenKind::Name
        && &text[dot.word.range] == "."
    {
        before = &before[..before.len() - 2];
    }
    Some(before.last()?.word.range.cover(last))
}

fn starts_clause(line: &str) -> bool {
    let (word, rest) = line.split_at(name_around(line, 0).end());
    CLAUSES.iter().any(|it| it.eq_ignore_ascii_case(word))
        && rest.starts_with(char::is_whitespace)
        && !rest.trim_start().starts_with(['=', ',', ')', ']', '%', '}', '|', '~'])
}

fn is_key(after: &str) -> bool {
    let after = after.trim_start_matches(' ');
    after.starts_with([':', '=']) && !after.starts_with("==")
}

fn follows_operand(text: &str, before: &[Token]) -> bool {
    before.last().is_some_and(|last| match (last.kind, &text[last.word.range]) {
        (TokenKind::Punctuation, mark) => matches!(mark, ")" | "]" | "}"),
        (_, word) => !OPERATORS.contains(&word),
    })
}

fn token(text: &str, start: usize) -> (TokenKind, Word) {
    let rest = &text[start..];
    let bare = |kind, len| (kind, Word::bare(TextRange::at(start, len)));
    let name_len = rest.len() - rest.trim_start_matches(is_name_char).len();
    match rest.chars().next().unwrap_or_default() {
        '\'' | '"' => (TokenKind::String, string(text, start)),
        '0'..='9' => bare(TokenKind::Number, name_len),
        _ if name_len > 0 => bare(TokenKind::Name, name_len),
        '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => bare(TokenKind::Punctuation, 2),
        c => bare(TokenKind::Punctuation, c.len_utf8()),
    }
}

/// A string whose next quote looks like the start of another is open, and holds one name.
fn string(text: &str, start: usize) -> Word {
    let closes = |&end: &usize| {
        let (content, after) = (&text[start + 1..end], &text[end + 1..]);
        let before_tags = content.split('{').next().unwrap_or_default();
        let leaves_tag =
            content.len() > 3 && ["}}", "%}"].iter().any(|it| before_tags.contains(it));
        !leaves_tag && !after.starts_with(|c| is_name_char(c) || c == '@')
    };
    match closing_quote(text, start).filter(closes) {
        Some(end) => Word { range: (start..end + 1).into(), inner: (start + 1..end).into() },
        None => open_string(text, start),
    }
}

pub(super) fn closing_quote(text: &str, start: usize) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), start + 1);
    loop {
        at += memchr::memchr2(bytes[start], b'\\', bytes.get(at..)?)?;
        if bytes[at] != b'\\' {
            return Some(at);
        }
        at += 2;
    }
}

pub(super) fn open_string(text: &str, start: usize) -> Word {
    let line = &text[start + 1..line_end(text, start)];
    let len = line.find(|c| !is_name_char(c) && c != '@').unwrap_or(line.len());
    Word { range: TextRange::at(start, len + 1), inner: TextRange::at(start + 1, len) }
}
