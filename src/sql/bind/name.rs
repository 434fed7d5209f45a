//! Looks names up, and records what was found, missed, or visible from the cursor.

use std::rc::Rc;

use itertools::Itertools;

use super::Binder;
use super::scope::{Field, Range, Relation, Scope, ScopeKind, same_name};
use crate::base::{ScalarType, closest};
use crate::sql::ast::Name;
use crate::sql::typing::Typed;
use crate::sql::{Completion, Expected, Meaning, RangeVariable, UnknownColumn, VisibleColumn};

/// Columns that some tables have without listing them.
const PSEUDO_COLUMNS: &[(&str, ScalarType)] = &[
    ("_partitiontime", ScalarType::Timestamp),
    ("_partitiondate", ScalarType::Date),
    ("_table_suffix", ScalarType::String),
    ("_file_name", ScalarType::String),
    ("_change_type", ScalarType::String),
    ("_change_timestamp", ScalarType::Timestamp),
    ("_change_sequence_number", ScalarType::String),
];

/// dbt declares this around the SQL of an `insert_overwrite` model.
const DBT_VARIABLE: &str = "_dbt_max_partition";

/// Suggestions cost time, and a text with more unknown names than this has some other problem.
const MAX_SUGGESTIONS: usize = 100;

/// What an expression stands for.
pub enum Resolved {
    /// A range variable's row.
    Row(Rc<Relation>),
    Column(Field),
    Value(Typed),
}

impl Resolved {
    pub fn typed(self) -> Typed {
        match self {
            Resolved::Row(relation) => relation.row_type().into(),
            Resolved::Column(field) => field.typed,
            Resolved::Value(typed) => typed,
        }
    }

    /// What can follow it and a dot.
    pub fn members(self) -> Rc<Relation> {
        match self {
            Resolved::Row(relation) => relation,
            other => Rc::new(Relation::of_values(other.typed().data_type)),
        }
    }
}

impl Binder<'_> {
    /// Resolves a name with no dot before it. `qualifies` says whether one follows.
    pub(super) fn name(&mut self, name: Name<'_>, qualifies: bool, scope: &Scope<'_>) -> Resolved {
        if self.is_cursor(name) {
            self.complete(Expected::Expression, scope);
        }
        // Whether a scope on the way could have held the name without our knowing.
        let mut shadowed = false;
        let mut correlated = false;
        for level in scope.chain() {
            // A condition on the outer query's rows is a join with them.
            let is_indirect_use = usize::from(correlated && self.parameter_uses > 0);
            let owner = level.parent.filter(|_| level.kind == ScopeKind::Aliases && qualifies);
            if let Some(range) = owner.unwrap_or(level).range(name.text) {
                self.record_range(name, range);
                self.parameter_uses += is_indirect_use;
                if let Some(field) = range.as_column() {
                    return Resolved::Column(field);
                }
                let relation = range.relation.clone();
                return Resolved::Row(if shadowed { Relation::opened(relation) } else { relation });
            }
            // In `select s.a as s … group by s.a`, the qualifier is not the alias.
            let hidden = owner.and_then(|from| from.relation.find(name.text));
            if let Some(field) = hidden.or_else(|| level.relation.find(name.text)) {
                self.parameter_uses +=
                    is_indirect_use + usize::from(level.kind == ScopeKind::Variables);
                if shadowed && level.kind == ScopeKind::From {
                    return Resolved::Value(Typed::UNKNOWN);
                }
                self.record_field(name.range, field);
                return Resolved::Column(field.selected());
            }
            shadowed |= !level.relation.complete && level.kind != ScopeKind::Aliases;
            correlated |= level.kind == ScopeKind::From;
        }
        if let Some(typed) = pseudo_column(name) {
            return Resolved::Value(typed);
        }
        if same_name(name.text, DBT_VARIABLE) || self.catalog.has_variable(name.text) {
            self.parameter_uses += 1;
        } else if scope.chain().all(|level| level.relation.complete) {
            let columns =
                scope.chain().flat_map(|level| &level.relation.fields).map(|it| &*it.name);
            let ranges = scope.chain().flat_map(|level| &level.ranges).map(|it| &*it.name);
            self.report_unknown(name, None, columns.chain(ranges));
        }
        Resolved::Value(Typed::UNKNOWN)
    }

    /// Resolves a name that can only be one of the columns of `relation`.
    pub(super) fn member(
        &mut self,
        name: Name<'_>,
        qualifier: Option<Name<'_>>,
        relation: &Relation,
    ) -> Resolved {
        if self.is_cursor(name) {
            let visible = |field: &Field| VisibleColumn { column: field.column(), qualifier: None };
            let named = relation.fields.iter().filter(|field| !field.name.is_empty());
            let (expected, columns) = (Expected::Column, named.map(visible).collect());
            self.completion = Some(Completion { expected, columns, ..Completion::default() });
        }
        if let Some(field) = relation.find(name.text) {
            self.record_field(name.range, field);
            return Resolved::Column(field.selected());
        }
        if relation.value == Some(ScalarType::Json.into()) {
            return Resolved::Value(ScalarType::Json.into());
        }
        let typed = pseudo_column(name);
        if relation.complete && !relation.is_scalar() && typed.is_none() {
            self.report_unknown(name, qualifier, relation.fields.iter().map(|it| &*it.name));
        }
        Resolved::Value(typed.unwrap_or(Typed::UNKNOWN))
    }

    pub(super) fn record_range(&mut self, name: Name<'_>, range: &Range) {
        let definition = range.definition;
        self.record(name.range, || match range.as_column() {
            Some(field) => Meaning::Column { column: field.column(), origin: field.origin },
            _ if range.is_cte => Meaning::Cte(definition),
            _ => Meaning::RangeVariable { definition, columns: range.relation.columns() },
        });
    }

    fn report_unknown<'n>(
        &mut self,
        name: Name<'_>,
        qualifier: Option<Name<'_>>,
        known: impl Iterator<Item = &'n str>,
    ) {
        if !self.lints() || !self.certain {
            return;
        }
        let suggests = self.found.unknown_columns.len() < MAX_SUGGESTIONS;
        let known = known.take_while(|_| suggests).filter(|known| !known.is_empty());
        self.found.unknown_columns.push(UnknownColumn {
            name: name.text.to_owned(),
            range: name.range,
            qualifier: qualifier.map(|it| it.text.to_owned()),
            suggestion: closest(name.text, known).map(str::to_owned),
        });
    }

    pub(super) fn complete(&mut self, expected: Expected, scope: &Scope<'_>) {
        let variable = |name: &str, relation: &Relation| RangeVariable {
            name: name.to_owned(),
            columns: relation.columns(),
        };
        let ranges = scope.chain().flat_map(|level| &level.ranges);
        let range_variables = ranges.map(|it| variable(&it.name, &it.relation)).collect();
        let mut completion = Completion { expected, range_variables, ..Completion::default() };
        if expected == Expected::Table {
            let locals = self.locals.iter().rev().unique_by(|it| it.name.to_lowercase());
            completion.ctes = locals.map(|it| variable(&it.name, &it.relation)).collect();
        } else {
            completion.columns = visible_columns(scope);
        }
        self.completion = Some(completion);
    }
}

fn pseudo_column(name: Name<'_>) -> Option<Typed> {
    let found = PSEUDO_COLUMNS.iter().find(|(pseudo, _)| pseudo.eq_ignore_ascii_case(name.text));
    found.map(|&(_, scalar)| scalar.into())
}

fn visible_columns(scope: &Scope<'_>) -> Vec<VisibleColumn> {
    let mut columns = Vec::new();
    for level in scope.chain() {
        // A select item that only repeats a column adds nothing.
        let from = level.parent.filter(|_| level.kind == ScopeKind::Aliases);
        let holds = |relation: &Relation, field: &Field| {
            relation.fields.iter().any(|it| it.origin == field.origin && it.name == field.name)
        };
        let owned = |field: &Field| {
            from.unwrap_or(level).ranges.iter().any(|range| holds(&range.relation, field))
                || from.is_some_and(|from| holds(&from.relation, field))
        };
        let mut add = |field: &Field, qualifier: Option<&str>| {
            let qualifier = qualifier.map(str::to_owned);
            if !field.name.is_empty() {
                columns.push(VisibleColumn { column: field.column(), qualifier });
            }
        };
        for range in &level.ranges {
            range.relation.fields.iter().for_each(|field| add(field, Some(&range.name)));
        }
        level.relation.fields.iter().filter(|it| !owned(it)).for_each(|field| add(field, None));
    }
    columns
}
