//! The syntax errors that are certain, found in one pass over neighbouring tokens.
//!
//! No grammar is involved, so syntax that is newer than this module passes. Each rule names a
//! sequence that no form of GoogleSQL allows. Each slip gets one finding.

mod slips;

use super::lexeme::{Lexeme, closer_of, lexemes};
use super::token::{Token, TokenKind, tokenize};
use crate::base::TextRange;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError {
    pub range: TextRange,
    pub message: String,
    pub help: String,
    /// Each way to mend it, where that is evident: some tokens, and what takes their place.
    pub rewrites: Vec<(TextRange, String)>,
}

/// The errors that BigQuery is certain to report, in a query or a script.
pub fn syntax_errors(sql: &str) -> Vec<SyntaxError> {
    let mut lexemes = lexemes(sql);
    // After an open quote, nothing tells code from text.
    let unclosed = first_unclosed(sql, &lexemes);
    if let Some(error) = &unclosed {
        lexemes.retain(|lexeme| lexeme.token.range.end() <= error.range.start());
    }
    let mut checker = Checker { lexemes: &lexemes, ..Checker::default() };
    for index in 0..lexemes.len() {
        checker.index = index;
        checker.step();
    }
    let mut errors = checker.errors;
    errors.extend(unclosed);
    errors.sort_by_key(|error| error.range);
    errors
}

impl SyntaxError {
    fn new(range: TextRange, message: impl Into<String>, help: impl Into<String>) -> SyntaxError {
        SyntaxError { range, message: message.into(), help: help.into(), rewrites: Vec::new() }
    }

    fn or_write(mut self, range: TextRange, text: impl Into<String>) -> SyntaxError {
        self.rewrites.push((range, text.into()));
        self
    }
}

fn first_unclosed(sql: &str, lexemes: &[Lexeme<'_>]) -> Option<SyntaxError> {
    // An open comment runs to the end, so it comes after the last lexeme.
    let tail = lexemes.iter().rev().nth(1).map_or(0, |last| last.token.range.end());
    let comments =
        tokenize(&sql[tail..]).map(|token| Token { range: token.range.shifted(tail), ..token });
    lexemes.iter().map(|lexeme| lexeme.token).chain(comments).find_map(|token| {
        let delimiter = token.unclosed_delimiter()?;
        let (what, help) = match (token.kind, delimiter.len()) {
            (TokenKind::Comment, _) => ("comment", "end it with `*/`".to_owned()),
            (TokenKind::String, 3) => ("string", format!("end it with {delimiter}")),
            (TokenKind::String, _) => (
                "string",
                format!("end it with {delimiter}, or use triple quotes for several lines"),
            ),
            _ => ("quoted name", "end it with a backtick on the same line".to_owned()),
        };
        let line = token.text.find(['\n', '\r']).unwrap_or(token.text.len());
        let range = TextRange::at(token.range.start(), line);
        Some(SyntaxError::new(range, format!("this {what} is never closed"), help))
    })
}

/// The clauses of a query, in the order they must come.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clause {
    #[default]
    None,
    With,
    Select,
    From,
    Where,
    GroupBy,
    Having,
    QualifyOrWindow,
    OrderBy,
    Limit,
}

/// A statement, or what is inside a pair of brackets or a `CASE` expression.
#[derive(Default)]
struct Frame {
    /// The index of the bracket or of `CASE`.
    opener: usize,
    clause: Clause,
    in_select: bool,
    /// Pipe operators come in any order, and most allow a trailing comma.
    piped: bool,
    /// Graph patterns, row patterns and the like give the same tokens other meanings. Only their
    /// brackets are checked.
    foreign: bool,
    /// How many `<` a `>` could close as a type.
    angles: usize,
}

#[derive(Default)]
struct Checker<'l, 'a> {
    lexemes: &'l [Lexeme<'a>],
    index: usize,
    frame: Frame,
    outer: Vec<Frame>,
    /// Whether this statement's brackets went wrong, after which its structure is a guess.
    lost: bool,
    /// A bracket that holds a clause but no query: the likeliest one to lack its partner.
    suspect: Option<usize>,
    /// The index of the last lexeme at which a slip showed.
    last_slip: Option<usize>,
    /// Whether this statement may define columns, whose list allows a trailing comma.
    in_ddl: bool,
    /// Whether the last `>` closed a type.
    closed_type: bool,
    errors: Vec<SyntaxError>,
}

impl<'l, 'a> Checker<'l, 'a> {
    fn step(&mut self) {
        if !self.frame.foreign && !self.lost {
            let follows_slip = self.last_slip.is_some_and(|last| last + 1 == self.index);
            if let Some(error) = self.slip() {
                self.errors.extend((!follows_slip).then_some(error));
                self.last_slip = Some(self.index);
            }
        }
        match self.key(0) {
            "" if self.starts_statement() => {
                self.frame.foreign |= self.at(0).is_any(&["graph", "grant", "revoke"]);
                self.in_ddl = self.at(0).is_any(&["alter", "load"]);
            }
            "create" => self.in_ddl = true,
            "define" => self.frame.foreign |= self.starts_statement(),
            "(" | "[" | "{" => self.open(),
            "case" if self.key(-1) != "end" && !self.starts_statement() && !self.frame.foreign => {
                self.open();
            }
            "end" if self.in_case() => self.pop(),
            ")" | "]" | "}" => self.close(),
            ";" => self.end_statement(),
            "<" => self.frame.angles += 1,
            ">" => {
                self.closed_type = self.frame.angles > 0;
                self.frame.angles = self.frame.angles.saturating_sub(1);
            }
            "|>" => self.frame.piped = true,
            "union" | "intersect" | "except" if self.key(1) != "(" => {
                (self.frame.clause, self.frame.in_select) = (Clause::None, false);
            }
            _ => self.enter_clause(),
        }
    }

    fn at(&self, distance: isize) -> &'l Lexeme<'a> {
        const EDGE: &Lexeme<'static> = &Lexeme::edge(0);
        self.index.checked_add_signed(distance).and_then(|it| self.lexemes.get(it)).unwrap_or(EDGE)
    }

    /// A word after a dot is a field's name, even across white space.
    fn key(&self, distance: isize) -> &'a str {
        let lexeme = self.at(distance);
        let is_field = lexeme.token.kind == TokenKind::Word && self.at(distance - 1).key == ".";
        if is_field { "" } else { lexeme.key }
    }

    fn opener(&self) -> Option<&'l Lexeme<'a>> {
        (!self.outer.is_empty()).then(|| &self.lexemes[self.frame.opener])
    }

    fn in_case(&self) -> bool {
        self.opener().is_some_and(|opener| opener.key == "case")
    }

    fn starts_statement(&self) -> bool {
        self.outer.is_empty()
            && self.frame.clause == Clause::None
            && (matches!(self.key(-1), ";" | "then" | "else")
                || self.at(-1).is_any(&["begin", "do", "loop", "repeat"]))
    }

    /// The clause that starts here.
    fn clause(&self) -> Option<Clause> {
        Some(match self.key(0) {
            "with" if self.frame.clause == Clause::None => (self.key(1) == "recursive"
                || (self.key(2), self.key(3)) == ("as", "("))
                .then_some(Clause::With)?,
            "select" => Clause::Select,
            "from" if self.key(-1) != "distinct" || self.key(-2) == "select" => Clause::From,
            "where" => Clause::Where,
            "group" if self.key(1) == "by" => Clause::GroupBy,
            "having" => Clause::Having,
            "qualify" | "window" if self.key(-1) != "as" => Clause::QualifyOrWindow,
            "order" if self.key(1) == "by" => Clause::OrderBy,
            "limit" => Clause::Limit,
            _ => return None,
        })
    }

    fn enter_clause(&mut self) {
        let Some(clause) = self.clause() else { return };
        if self.in_case() {
            self.unclosed(self.frame.opener);
            self.pop();
        }
        let holds_stray_from = clause == Clause::From
            && self.frame.clause == Clause::None
            && !self.outer.is_empty()
            && self.frame.opener + 1 != self.index
            && !self.lexemes[self.frame.opener.saturating_sub(1)].is("extract");
        if holds_stray_from {
            self.suspect.get_or_insert(self.frame.opener);
        }
        self.frame.clause = clause;
        self.frame.in_select |= clause == Clause::Select;
    }

    fn open(&mut self) {
        if self.frame.clause == Clause::With && self.key(-1) != "as" {
            self.frame.clause = Clause::None;
        }
        let foreign = self.frame.foreign
            || self.key(0) == "{"
            || self.at(-1).is_any(&["graph_table", "match_recognize", "options"]);
        let inner = Frame { opener: self.index, foreign, ..Frame::default() };
        self.outer.push(std::mem::replace(&mut self.frame, inner));
    }

    fn pop(&mut self) {
        self.frame = self.outer.pop().unwrap_or_default();
    }

    fn close(&mut self) {
        let Token { text: closer, range, .. } = self.at(0).token;
        match self.opener() {
            Some(opener) if closer_of(opener.key) == closer => {}
            Some(opener) if opener.key == "case" => self.unclosed(self.frame.opener),
            Some(opener) => {
                let message = format!("`{closer}` does not match the open `{}`", opener.key);
                let help = format!("close that with `{}` first", closer_of(opener.key));
                self.lose(SyntaxError::new(range, message, help));
            }
            None => {
                let message = format!("this `{closer}` closes nothing");
                self.lose(SyntaxError::new(
                    range,
                    message,
                    "remove it, or add its opening bracket",
                ));
            }
        }
        self.pop();
    }

    fn end_statement(&mut self) {
        if !self.outer.is_empty() {
            self.unclosed(self.suspect.filter(|_| !self.in_case()).unwrap_or(self.frame.opener));
        }
        self.outer.clear();
        (self.frame, self.suspect) = (Frame::default(), None);
        (self.lost, self.in_ddl) = (false, false);
    }

    fn unclosed(&mut self, opener: usize) {
        let Lexeme { token, key } = self.lexemes[opener];
        let message = format!("this `{}` is never closed", token.text);
        self.lose(SyntaxError::new(token.range, message, format!("add its `{}`", closer_of(key))));
    }

    fn lose(&mut self, error: SyntaxError) {
        // A slip at this very token, as in `f(a, from t`, is the same mistake.
        if !self.lost && self.last_slip != Some(self.index) {
            self.errors.push(error);
        }
        self.lost = true;
    }
}
