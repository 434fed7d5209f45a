//! What can be typed at a cursor. The text is parsed with a name at the cursor, whether or not one
//! has been started, and the binder reports what that name could see.

use super::bind::{Binder, Purpose};
use super::parse::parse_at;
use super::{Catalog, Columns, TokenKind, tokenize};
use crate::base::{Column, TextRange};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Completion {
    pub expected: Expected,
    /// The word being typed, which a chosen item replaces. Empty if there is none yet.
    pub range: TextRange,
    /// For an expression, the columns and variables in scope, innermost first. After a dot, the
    /// columns or fields of what is before it.
    pub columns: Vec<VisibleColumn>,
    /// For an expression or a table, innermost first.
    pub range_variables: Vec<RangeVariable>,
    /// For a table, the CTEs and temporary tables in scope, innermost first.
    pub ctes: Vec<RangeVariable>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expected {
    /// The first word of a statement.
    Statement,
    /// An operator or the next clause; after a table or a select item, also an alias.
    #[default]
    Keyword,
    /// A column, a range variable, a function or a keyword that starts an expression.
    Expression,
    /// One of `columns` and nothing else: after a dot, in `EXCEPT (…)` or in `USING (…)`.
    Column,
    Table,
    Type,
    DatePart,
    /// The name after `@`, which `range` includes.
    Parameter,
    /// A name of the user's choice, as after `AS`.
    NewName,
    /// The cursor is in a comment or a literal.
    Nothing,
}

#[derive(Debug, Clone, PartialEq)]
pub struct VisibleColumn {
    pub column: Column,
    /// The range variable that it belongs to.
    pub qualifier: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RangeVariable {
    pub name: String,
    pub columns: Columns,
}

pub fn completion(sql: &str, catalog: &dyn Catalog, offset: usize) -> Completion {
    let offset = sql.floor_char_boundary(offset);
    let mut range = TextRange::at(offset, 0);
    let tokens = tokenize(sql).take_while(|token| token.range.start() < offset);
    if let Some(token) = tokens.last() {
        let is_inside = offset < token.range.end() || token.unclosed_delimiter().is_some();
        let only = |expected, range| Completion { expected, range, ..Completion::default() };
        match token.kind {
            TokenKind::Word | TokenKind::QuotedIdentifier => range = token.range,
            TokenKind::Parameter => return only(Expected::Parameter, token.range),
            TokenKind::Punctuation if token.is("@") => {
                return only(Expected::Parameter, token.range);
            }
            TokenKind::Comment if is_inside || !token.text.starts_with("/*") => {
                return only(Expected::Nothing, range);
            }
            TokenKind::String | TokenKind::Number | TokenKind::SystemVariable => {
                return only(Expected::Nothing, range);
            }
            _ => {}
        }
    }
    let (statements, expected) = parse_at(sql, offset);
    let mut binder = Binder::new(catalog, Purpose::Completion(offset));
    binder.script(&statements);
    let found = binder.completion.unwrap_or(Completion { expected, ..Completion::default() });
    Completion { range, ..found }
}
