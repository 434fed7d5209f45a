//! A tolerant recursive-descent parser. It always gives a tree: what it cannot read it steps over
//! and notes as damage, which makes later conclusions uncertain but is never an error.
//!
//! Every loop consumes a lexeme or ends, and nesting past [`MAX_DEPTH`] is stepped over.

mod expr;
mod from;
mod primary;
mod query;
mod statement;
mod types;

pub use types::parse_type;

use super::ast::{Name, ParsedStatement};
use super::completion::Expected;
use super::lexeme::{Lexeme, closer_of, lexemes};
use super::token::{Token, TokenKind};
use crate::base::TextRange;

const MAX_DEPTH: usize = 160;

pub(super) fn parse(sql: &str) -> Vec<ParsedStatement<'_>> {
    Parser::new(sql, lexemes(sql)).script()
}

/// Parses as if a name were being typed at `offset`, and says what the grammar alone expects there.
pub(super) fn parse_at(sql: &str, offset: usize) -> (Vec<ParsedStatement<'_>>, Expected) {
    let mut lexemes = lexemes(sql);
    let mut index = lexemes.partition_point(|lexeme| lexeme.token.range.end() < offset);
    let is_word = |lexeme: &Lexeme<'_>| {
        let range = lexeme.token.range;
        (lexeme.is_name() && range.touches(offset))
            || (lexeme.token.kind == TokenKind::Word && range.start() < offset)
    };
    if !is_word(&lexemes[index]) && lexemes[index].token.range.start() < offset {
        index += 1;
    }
    // In `select o.|from t`, the cursor is not on a field named `from`.
    let starts_clause = lexemes[index].token.range.start() == offset && lexemes[index].is("from");
    if starts_clause {
        lexemes[index].key = "from";
    }
    if is_word(&lexemes[index]) {
        lexemes[index].key = "";
    } else {
        let token = Token { kind: TokenKind::Word, text: "", range: TextRange::at(offset, 0) };
        lexemes.insert(index, Lexeme { token, key: "" });
    }
    let mut parser = Parser::new(sql, lexemes);
    parser.cursor = Some(offset);
    (parser.script(), parser.expected)
}

struct Parser<'a> {
    sql: &'a str,
    /// Ends with an edge, which is never consumed.
    lexemes: Vec<Lexeme<'a>>,
    /// For each opening bracket that is closed, the index of its partner. Otherwise zero.
    partners: Vec<u32>,
    balanced: bool,
    index: usize,
    depth: usize,
    damaged: bool,
    cursor: Option<usize>,
    expected: Expected,
}

impl<'a> Parser<'a> {
    fn new(sql: &'a str, mut lexemes: Vec<Lexeme<'a>>) -> Parser<'a> {
        let mut partners = vec![0; lexemes.len()];
        let mut open: Vec<(usize, &str)> = Vec::new();
        let (mut balanced, mut kept) = (true, 0);
        // A closing bracket with no partner is dropped, so that it does not end the query.
        lexemes.retain(|lexeme| {
            match lexeme.key {
                "(" | "[" | "{" => open.push((kept, closer_of(lexeme.key))),
                ")" | "]" | "}" => match open.pop_if(|(_, closer)| *closer == lexeme.key) {
                    Some((opener, _)) => partners[opener] = kept as u32,
                    None => {
                        balanced = false;
                        return false;
                    }
                },
                ";" => balanced &= open.drain(..).len() == 0,
                _ => {}
            }
            kept += 1;
            true
        });
        let (cursor, expected) = (None, Expected::Keyword);
        let (index, depth, damaged) = (0, 0, false);
        Parser { sql, lexemes, partners, balanced, index, depth, damaged, cursor, expected }
    }

    fn nth(&self, distance: usize) -> &Lexeme<'a> {
        &self.lexemes[(self.index + distance).min(self.lexemes.len() - 1)]
    }

    fn peek(&self) -> &Lexeme<'a> {
        &self.lexemes[self.index]
    }

    fn key(&self) -> &'a str {
        self.peek().key
    }

    fn at_end(&self) -> bool {
        self.index + 1 == self.lexemes.len()
    }

    fn bump(&mut self) -> Token<'a> {
        let token = self.peek().token;
        self.index += usize::from(!self.at_end());
        token
    }

    /// Consumes punctuation or a reserved word.
    fn eat(&mut self, key: &str) -> bool {
        let found = self.key() == key;
        self.index += usize::from(found && !self.at_end());
        found
    }

    /// Consumes all of `words`, reserved or not, or nothing.
    fn eat_words(&mut self, words: &[&str]) -> bool {
        let found = words.iter().enumerate().all(|(distance, word)| self.nth(distance).is(word));
        self.index += if found { words.len() } else { 0 };
        found
    }

    fn eat_any(&mut self, words: &[&str]) -> bool {
        let found = self.peek().is_any(words);
        self.index += usize::from(found);
        found
    }

    fn expect(&mut self, key: &str) {
        self.damaged |= !self.eat(key);
    }

    /// Steps over a lexeme, or over brackets with all that they hold.
    fn skip(&mut self) {
        self.index = self.index.max(self.partners[self.index] as usize);
        self.bump();
    }

    /// The lexeme after the brackets that open at `index`.
    fn after_brackets(&self, index: usize) -> Option<&Lexeme<'a>> {
        let partner = *self.partners.get(index)? as usize;
        (partner > 0).then(|| &self.lexemes[partner + 1])
    }

    fn skip_hint(&mut self) {
        while self.key() == "@" && self.nth(1).key == "{" {
            self.bump();
            self.skip();
        }
    }

    fn start(&self) -> usize {
        self.peek().token.range.start()
    }

    /// From `start` to the end of the last lexeme consumed.
    fn since(&self, start: usize) -> TextRange {
        let end = self.index.checked_sub(1).map_or(0, |last| self.lexemes[last].token.range.end());
        TextRange::new(start, end.max(start))
    }

    fn name(&mut self) -> Option<Name<'a>> {
        self.peek().is_name().then(|| self.bump_name())
    }

    fn bump_name(&mut self) -> Name<'a> {
        let token = self.bump();
        Name { text: token.name(), range: token.range }
    }

    fn expect_name(&mut self) -> Option<Name<'a>> {
        let name = self.name();
        self.damaged |= name.is_none();
        name
    }

    /// Records what belongs here, if the cursor is here.
    fn offer(&mut self, expected: Expected) {
        let is_here = |cursor| self.peek().is_name() && self.peek().token.range.touches(cursor);
        if self.cursor.is_some_and(is_here) {
            self.expected = expected;
        }
    }

    fn alias(&mut self) -> Option<Name<'a>> {
        if self.eat("as") {
            self.offer(Expected::NewName);
            return self.expect_name();
        }
        // A name that goes on is the next item, after a missing comma.
        if self.nth(1).key == "." { None } else { self.name() }
    }

    fn nested<T: Default>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            self.damaged = true;
            return T::default();
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses what is in the brackets that open here.
    fn bracketed<T: Default>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        if !matches!(self.key(), "(" | "[") {
            self.damaged = true;
            return T::default();
        }
        let (closer, partner) = (closer_of(self.key()), self.partners[self.index] as usize);
        self.bump();
        let parsed = self.nested(parse);
        if !self.eat(closer) {
            self.damaged = true;
            // Where a bracket is missing, the pairs are wrong, and what follows is the outer text's.
            if self.balanced {
                self.index = self.index.max(partner + 1);
            }
        }
        parsed
    }

    /// Whether no item of a list can start or go on here.
    fn at_list_end(&self) -> bool {
        match self.key() {
            ")" | "]" | ";" | "|>" | "select" | "from" | "where" | "group" | "having" => true,
            "qualify" | "window" | "order" | "limit" => true,
            _ => self.at_set_operator(),
        }
    }

    /// Items with commas between them, up to a closing bracket or the next clause.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Vec<T> {
        let mut items = Vec::new();
        while !self.at_list_end() {
            let start = self.index;
            items.extend(item(self));
            if !self.eat(",") && !self.at_list_end() {
                self.damaged = true;
                if self.index == start {
                    self.skip();
                }
            }
        }
        items
    }

    fn bracketed_names(&mut self) -> Vec<Name<'a>> {
        self.bracketed(|parser| parser.list(Self::expect_name))
    }
}
