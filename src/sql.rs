//! BigQuery's SQL: tokens, parameters, certain syntax errors, and columns. All of it tolerates
//! half-typed text, and what it cannot tell is unknown, never an error.

use std::sync::Arc;

use crate::base::{Column, DataType, ScalarType, TextRange};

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
    Punctuation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub range: TextRange,
}

impl Token<'_> {
    pub fn is_trivia(&self) -> bool {
        matches!(self.kind, TokenKind::Whitespace | TokenKind::Comment)
    }

    /// Whether this is the keyword (in any letter case) or the punctuation `text`.
    pub fn is(&self, text: &str) -> bool {
        todo!()
    }
}

/// Every byte of `sql` is in exactly one token.
pub fn tokenize(sql: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::empty()
}

/// The tokens that are neither white space nor comments.
pub fn significant_tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    tokenize(sql).filter(|token| !token.is_trivia())
}

/// Each use of a parameter: its name, and its range with the `@`.
pub fn parameters(sql: &str) -> impl Iterator<Item = (&str, TextRange)> {
    std::iter::empty()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError {
    pub range: TextRange,
    pub message: String,
    pub help: String,
}

/// The errors that BigQuery is certain to report, in a query or a script.
pub fn syntax_errors(sql: &str) -> Vec<SyntaxError> {
    todo!()
}

/// Reads a type such as `numeric(10, 2)` or `ARRAY<STRUCT<a INT64>>`.
pub fn parse_type(text: &str) -> Option<DataType> {
    todo!()
}

/// What a query can refer to outside itself.
pub trait Catalog {
    /// `path` is unquoted and split at its dots, such as `["proj", "ds", "orders"]`.
    fn table(&self, path: &[&str]) -> Columns;

    fn parameter(&self, name: &str) -> Option<ScalarType>;
}

/// The columns of a table or a query, as far as they are known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Columns {
    pub known: Arc<[Column]>,
    /// Whether it is certain that there are no others.
    pub complete: bool,
}

/// The columns that a query yields, in order.
pub fn columns(sql: &str, catalog: &dyn Catalog) -> Columns {
    todo!()
}
