//! Significant tokens, marked with what they mean to the grammar, so that the parser and the syntax
//! check can `match` on them.

use super::token::{Token, TokenKind, significant_tokens};
use crate::base::TextRange;

/// The words that need backticks to be a name, in lower case.
#[rustfmt::skip]
pub const RESERVED_WORDS: &[&str] = &[
    "all", "and", "any", "array", "as", "asc", "assert_rows_modified", "at", "between", "by",
    "case", "cast", "collate", "contains", "create", "cross", "cube", "current", "default",
    "define", "desc", "distinct", "else", "end", "enum", "escape", "except", "exclude", "exists",
    "extract", "false", "fetch", "following", "for", "from", "full", "group", "grouping", "groups",
    "hash", "having", "if", "ignore", "in", "inner", "intersect", "interval", "into", "is", "join",
    "lateral", "left", "like", "limit", "lookup", "merge", "natural", "new", "no", "not", "null",
    "nulls", "of", "on", "or", "order", "outer", "over", "partition", "preceding", "proto",
    "qualify", "range", "recursive", "respect", "right", "rollup", "rows", "select", "set", "some",
    "struct", "tablesample", "then", "to", "treat", "true", "unbounded", "union", "unnest", "using",
    "when", "where", "window", "with", "within",
];

/// Words with a meaning in the grammar that can also be names, in lower case.
#[rustfmt::skip]
pub const UNRESERVED_KEYWORDS: &[&str] = &[
    "aggregate", "alter", "assert", "begin", "break", "call", "cluster", "commit", "continue",
    "corresponding", "declare", "delete", "do", "drop", "elseif", "exception", "execute", "export",
    "extend", "first", "function", "immediate", "insert", "last", "load", "loop", "matched",
    "materialized", "offset", "options", "ordinal", "pivot", "procedure", "raise", "rename",
    "repeat", "replace", "return", "returns", "rollback", "row", "safe_offset", "safe_ordinal",
    "sets", "source", "system_time", "table", "target", "temp", "temporary", "transaction",
    "truncate", "unpivot", "until", "update", "value", "values", "view", "while",
];

/// The units of `EXTRACT`, `INTERVAL` and the functions that truncate or subtract times.
#[rustfmt::skip]
pub const DATE_PARTS: &[&str] = &[
    "microsecond", "millisecond", "second", "minute", "hour", "day", "dayofweek", "dayofyear",
    "week", "isoweek", "month", "quarter", "year", "isoyear",
];

/// Whether `word` needs backticks to be a name.
pub fn is_reserved(word: &str) -> bool {
    reserved_word(word).is_some()
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Lexeme<'a> {
    pub token: Token<'a>,
    /// The punctuation, or the reserved word in lower case. Empty for a name or a literal.
    pub key: &'a str,
}

impl Lexeme<'_> {
    /// Stands for the edges of the text, which end a statement as a semicolon does.
    pub const fn edge(offset: usize) -> Lexeme<'static> {
        let range = TextRange::at(offset, 0);
        Lexeme { token: Token { kind: TokenKind::Punctuation, text: "", range }, key: ";" }
    }

    pub fn is_name(&self) -> bool {
        self.key.is_empty()
            && matches!(self.token.kind, TokenKind::Word | TokenKind::QuotedIdentifier)
    }

    pub fn is(&self, text: &str) -> bool {
        self.token.is(text)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn adjoins(&self, next: &Lexeme<'_>) -> bool {
        self.token.range.end() == next.token.range.start()
    }
}

/// The lexemes of `sql`, and then an edge.
pub(super) fn lexemes(sql: &str) -> Vec<Lexeme<'_>> {
    let mut lexemes = Vec::with_capacity(sql.len() / 6 + 1);
    for token in significant_tokens(sql) {
        let key = match token.kind {
            TokenKind::Punctuation => token.text,
            TokenKind::Word => {
                reserved_word(token.text).filter(|_| !is_name_here(sql, token.range)).unwrap_or("")
            }
            _ => "",
        };
        lexemes.push(Lexeme { token, key });
    }
    lexemes.push(Lexeme::edge(sql.len()));
    lexemes
}

/// Every word of every model is looked up here, so the table is sparse and its hash is cheap: most
/// names land on an empty slot, and are never compared.
fn reserved_word(word: &str) -> Option<&'static str> {
    const SLOTS: usize = 1024;
    const fn slot(word: &[u8]) -> usize {
        let ([first, second, .., last] | [first, last @ second]) = *word else { return 0 };
        let letters =
            (first & 31) as usize * 131 + (second & 31) as usize * 37 + (last & 31) as usize;
        (letters + word.len() * 331) % SLOTS
    }
    static TABLE: [Option<&str>; SLOTS] = {
        let (mut table, mut index) = ([None; SLOTS], 0);
        while index < RESERVED_WORDS.len() {
            let mut free = slot(RESERVED_WORDS[index].as_bytes());
            while table[free].is_some() {
                free += 1;
            }
            table[free] = Some(RESERVED_WORDS[index]);
            index += 1;
        }
        table
    };
    let mut candidates = TABLE[slot(word.as_bytes())..].iter().map_while(|&candidate| candidate);
    candidates.find(|candidate| candidate.eq_ignore_ascii_case(word))
}

/// A reserved word is a name in `t.order`, in `data-in-motion.sales` and in `f(end => 1)`.
fn is_name_here(sql: &str, word: TextRange) -> bool {
    let (before, after) = (&sql[..word.start()], &sql[word.end()..]);
    before.ends_with('.')
        || (before.ends_with('-') && after.starts_with(['-', '.']))
        || after.trim_ascii_start().starts_with("=>")
}

pub(super) fn closer_of(opener: &str) -> &'static str {
    match opener {
        "(" => ")",
        "[" => "]",
        "{" => "}",
        _ => "end",
    }
}
