//! The statements of a script, and what each one writes.

use std::sync::Arc;

use super::ast::{Name, Pipe};
use super::parse::parse;
use crate::base::TextRange;

/// Blocks are flattened: `IF x THEN` is a statement, and so is each one inside it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement {
    pub kind: StatementKind,
    /// Without the semicolon.
    pub range: TextRange,
    /// What the statement creates, changes or drops.
    pub target: Option<TablePath>,
    /// Whether the target lasts only as long as the script or the session.
    pub temporary: bool,
    /// What follows `AS` in a `CREATE`, or a procedure's block.
    pub body: Option<TextRange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementKind {
    Query,
    Create(ObjectKind),
    Alter(ObjectKind),
    Drop(ObjectKind),
    Insert,
    Update,
    Delete,
    Merge,
    Truncate,
    Load,
    Declare,
    Set,
    /// `BEGIN`, `IF … THEN`, `END LOOP`, `COMMIT` and the like.
    Control,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    /// Materialized or not.
    View,
    /// Scalar, aggregate or table function.
    Function,
    Procedure,
    Other,
}

/// The name of a table, as a statement spells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TablePath {
    /// Unquoted and split at the dots.
    pub parts: Vec<Arc<str>>,
    pub range: TextRange,
}

pub fn statements(sql: &str) -> Vec<Statement> {
    parse(sql).into_iter().map(|statement| statement.summary).collect()
}

/// Whether it is certain that a script changes nothing that outlasts its session.
pub fn only_reads(sql: &str) -> bool {
    parse(sql).iter().all(|statement| match statement.summary.kind {
        // A pipe operator that we do not know may be one that writes.
        StatementKind::Query => statement.query.as_ref().is_some_and(|query| {
            !statement.damaged && !matches!(query.pipes.last(), Some(Pipe::Unknown))
        }),
        StatementKind::Declare | StatementKind::Set | StatementKind::Control => true,
        _ => statement.summary.temporary,
    })
}

/// The tables whose rows a script's DML changes, in order, temporary ones included.
pub fn mutated_tables(sql: &str) -> Vec<Vec<Arc<str>>> {
    use StatementKind::{Delete, Insert, Merge, Truncate, Update};
    let is_dml = |it: &Statement| matches!(it.kind, Insert | Update | Delete | Merge | Truncate);
    statements(sql).into_iter().filter(is_dml).filter_map(|it| Some(it.target?.parts)).collect()
}

/// The variables that a script declares, such as those of a model's `sql_header`.
pub fn declared_variables(sql: &str) -> Vec<&str> {
    let declarations =
        parse(sql).into_iter().filter(|it| it.summary.kind == StatementKind::Declare);
    declarations.flat_map(|it| it.variables).map(|(name, _)| name.text).collect()
}

impl TablePath {
    pub(super) fn new(path: &[Name<'_>], range: TextRange) -> TablePath {
        TablePath { parts: path.iter().map(|name| name.text.into()).collect(), range }
    }

    /// The name within the script, if this can be a temporary table's.
    pub(super) fn local_name(&self) -> Option<&str> {
        match &self.parts[..] {
            [name] => Some(name),
            [dataset, name] if dataset.eq_ignore_ascii_case("_session") => Some(name),
            _ => None,
        }
    }
}
