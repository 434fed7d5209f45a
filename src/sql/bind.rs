//! Resolves names and infers types, in one walk over the tree.
//!
//! The walk serves three purposes, so that columns, findings and completion cannot disagree. A name
//! is reported as unknown only if every scope it could come from is complete and its statement was
//! read without damage.

mod expr;
mod from;
mod name;
mod query;
mod scope;

use std::rc::Rc;
use std::sync::Arc;

use self::scope::{Field, Relation, Scope, same_name};
use super::ast::{Name, ParsedStatement};
use super::{
    Catalog, Columns, Completion, Meaning, ObjectKind, Occurrence, Semantics, StatementKind,
};
use crate::base::TextRange;

/// Enough for 200 CTEs that each pass on a table of the greatest width. A short text can ask for far
/// more, and past this its columns are unknown.
const COLUMN_BUDGET: usize = 4_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Skips what cannot change a query's columns, and records nothing.
    Columns,
    /// Records the tables that are read, and the unknown names.
    Lints,
    Semantics,
    /// Records what the name at this offset can see.
    Completion(usize),
}

pub(super) struct Binder<'a> {
    pub found: Semantics,
    pub completion: Option<Completion>,
    catalog: &'a dyn Catalog,
    purpose: Purpose,
    /// Whether the current statement was read without damage.
    certain: bool,
    /// The tables that the script has made so far, and then the CTEs in scope, innermost last.
    locals: Vec<Local>,
    /// The catalog's tables that the script has changed, by the last part of their names.
    changed: Vec<Arc<str>>,
    /// For each enclosing `WITH`, the part of it that is in scope.
    withs: Vec<TextRange>,
    /// The tables read so far by the queries being bound, as indexes in `found.tables`.
    reads: Vec<usize>,
    /// Grows at each use of a parameter, direct or through a CTE or a variable.
    parameter_uses: usize,
    /// How many more columns may be copied from one relation to another.
    budget: usize,
}

/// A CTE or a temporary table.
struct Local {
    name: Box<str>,
    /// The name's range, for a CTE.
    cte: Option<TextRange>,
    relation: Rc<Relation>,
    reads: Vec<usize>,
    uses_parameter: bool,
    is_read: bool,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a dyn Catalog, purpose: Purpose) -> Binder<'a> {
        Binder {
            found: Semantics::default(),
            completion: None,
            catalog,
            purpose,
            certain: true,
            locals: Vec::new(),
            changed: Vec::new(),
            withs: Vec::new(),
            reads: Vec::new(),
            parameter_uses: 0,
            budget: COLUMN_BUDGET,
        }
    }

    /// Binds each statement, and gives the columns of the last.
    pub fn script(&mut self, statements: &[ParsedStatement<'_>]) -> Columns {
        let mut variables = Scope::variables();
        let mut columns = Columns::default();
        let branches = statements.iter().any(|it| it.summary.kind == StatementKind::Control);
        for statement in statements {
            let kind = statement.summary.kind;
            let outer = variables.relation.fields.len();
            for (name, data_type) in &statement.variables {
                let field = Field::defined(*name, name.range, data_type.clone().into());
                self.record_field(name.range, &field);
                Rc::make_mut(&mut variables.relation).push(field);
            }
            self.certain = !statement.damaged;
            self.reads.clear();
            let tables = self.found.tables.len();
            self.parameter_uses = 0;
            let query = statement.query.as_ref();
            let relation = query.map(|query| self.query(query, &variables)).unwrap_or_default();
            if self.purpose != Purpose::Columns {
                self.select(&statement.rest, &variables);
            }
            for table in &mut self.found.tables[tables..] {
                table.filtered_by_parameter |= statement.damaged;
            }
            let relation = if self.certain { relation } else { Relation::opened(relation) };
            columns = match kind {
                StatementKind::Query => relation.columns(),
                _ => Columns::default(),
            };
            match (kind, &statement.summary.target) {
                (StatementKind::Create(ObjectKind::Function), _) => {
                    Rc::make_mut(&mut variables.relation).fields.truncate(outer);
                }
                (
                    StatementKind::Create(_) | StatementKind::Alter(_) | StatementKind::Load,
                    Some(target),
                ) => match target.local_name() {
                    Some(name) => self.locals.push(Local {
                        name: name.into(),
                        cte: None,
                        // Either of two branches may have made it.
                        relation: if branches
                            && self.locals.iter().any(|it| same_name(&it.name, name))
                        {
                            Rc::default()
                        } else {
                            relation
                        },
                        reads: Vec::new(),
                        uses_parameter: self.parameter_uses > 0,
                        is_read: false,
                    }),
                    None => self.changed.extend(target.parts.last().cloned()),
                },
                _ => {}
            }
        }
        columns
    }

    fn lints(&self) -> bool {
        matches!(self.purpose, Purpose::Lints | Purpose::Semantics)
    }

    fn record(&mut self, range: TextRange, meaning: impl FnOnce() -> Meaning) {
        if self.purpose == Purpose::Semantics {
            self.found.occurrences.push(Occurrence { range, meaning: meaning() });
        }
    }

    fn record_field(&mut self, range: TextRange, field: &Field) {
        self.record(range, || Meaning::Column { column: field.column(), origin: field.origin });
    }

    /// `relation`, or an unknown one if the budget does not cover its columns.
    fn afford(&mut self, relation: Rc<Relation>) -> Rc<Relation> {
        self.budget = self.budget.saturating_sub(relation.fields.len());
        if self.budget > 0 { relation } else { Rc::default() }
    }

    fn is_cursor(&self, name: Name<'_>) -> bool {
        matches!(self.purpose, Purpose::Completion(offset) if name.range.touches(offset))
    }
}
