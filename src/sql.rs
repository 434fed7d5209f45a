//! BigQuery's SQL: tokens, parameters, certain syntax errors, columns, and what names mean. All of it
//! tolerates half-typed text, and what it cannot tell is unknown, never an error.
//!
//! Text becomes `token`s, then `lexeme`s. `syntax` checks those directly. `parse` builds an `ast`
//! from them, which `bind` walks to resolve names and infer types. Offsets are bytes of the SQL.

mod ast;
mod bind;
mod call;
mod completion;
mod function;
mod lexeme;
mod parse;
mod script;
mod semantics;
mod syntax;
#[cfg(test)]
mod tests;
mod token;
mod typing;

use std::sync::Arc;

pub use call::{CallSite, call_at};
pub use completion::{Completion, Expected, RangeVariable, VisibleColumn, completion};
pub use function::Function;
pub use lexeme::{DATE_PARTS, RESERVED_WORDS, UNRESERVED_KEYWORDS, is_reserved};
pub use parse::parse_type;
pub use script::{
    ObjectKind, Statement, StatementKind, TablePath, declared_variables, mutated_tables,
    only_reads, statements,
};
pub use semantics::{Cte, Meaning, Occurrence, Origin, Semantics, TableRead, UnknownColumn};
pub use syntax::{SyntaxError, syntax_errors};
pub use token::{
    Token, TokenKind, is_empty, is_identifier, parameters, significant_tokens, tokenize,
};

use crate::base::{Column, ScalarType};

/// What a query can refer to outside itself.
pub trait Catalog {
    /// `path` is unquoted and split at its dots, such as `["proj", "ds", "orders"]`. A `STRUCT`
    /// whose fields are known only in part must be given as `Unknown`.
    fn table(&self, path: &[&str]) -> Columns;

    fn parameter(&self, name: &str) -> Option<ScalarType>;

    /// Whether `name` may be a script variable that is declared before this SQL, in a header.
    fn has_variable(&self, _name: &str) -> bool {
        false
    }
}

/// The columns of a table or a query, as far as they are known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Columns {
    /// A type can be unknown in part, as in an array of an unknown element.
    pub known: Arc<[Column]>,
    /// Whether it is certain that there are no others.
    pub complete: bool,
}

/// The columns that a query yields, in order. A script yields those of its last statement.
pub fn columns(sql: &str, catalog: &dyn Catalog) -> Columns {
    bind::Binder::new(catalog, bind::Purpose::Columns).script(&parse::parse(sql))
}
