//! The relations of queries: CTEs, select lists, set operations and pipe operators.

use std::rc::Rc;

use itertools::Itertools;

use super::from::has_condition;
use super::name::Resolved;
use super::scope::{Field, Range, Relation, Scope, ScopeKind, same_name};
use super::{Binder, Local, Purpose};
use crate::base::TextRange;
use crate::sql::ast::{
    self, Aliased, Item, Matching, Name, Operand, Pipe, Query, Select, Shape, Star, With,
};
use crate::sql::typing::Typed;
use crate::sql::{Cte, Meaning, UnknownColumn};

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &Query<'_>, outer: &Scope<'_>) -> Rc<Relation> {
        self.recursive_query(query, outer, None)
    }

    /// `itself` is the index in `locals` of the recursive CTE whose body this is.
    fn recursive_query(
        &mut self,
        query: &Query<'_>,
        outer: &Scope<'_>,
        itself: Option<usize>,
    ) -> Rc<Relation> {
        let (locals, withs) = (self.locals.len(), self.withs.len());
        if let Some(with) = &query.with {
            self.with(with, outer);
        }
        let (reads, uses) = (self.reads.len(), self.parameter_uses);
        let mut scope = self.operand(&query.first, outer, itself);
        if let Some(itself) = itself {
            self.locals[itself].relation = scope.relation.clone();
        }
        for (matching, operand) in &query.rest {
            let right = self.operand(operand, outer, None).relation;
            scope = outer.child(ScopeKind::From, combine(&scope.relation, matching, &right));
        }
        for pipe in &query.pipes {
            scope.relation = self.afford(scope.relation);
            self.pipe(pipe, &mut scope);
            if matches!(pipe, Pipe::Where(_) | Pipe::Join(_)) {
                self.filter(reads, uses);
            } else if matches!(pipe, Pipe::Unknown) {
                // It may hold a parameter, and a condition.
                self.parameter_uses += 1;
                self.filter(reads, uses);
            }
        }
        // BigQuery does not run a CTE that nothing reads.
        for unread in self.locals.drain(locals..).filter(|local| !local.is_read) {
            unread.reads.iter().for_each(|&it| self.found.tables[it].filtered_by_parameter = true);
        }
        self.withs.truncate(withs);
        scope.relation
    }

    fn with(&mut self, with: &With<'_>, outer: &Scope<'_>) {
        let local = |cte: &ast::Cte<'_>| Local {
            name: cte.name.text.into(),
            cte: Some(cte.name.range),
            relation: Rc::default(),
            reads: Vec::new(),
            uses_parameter: false,
            is_read: false,
        };
        let (first, withs) = (self.locals.len(), self.withs.len());
        if with.recursive {
            self.locals.extend(with.ctes.iter().map(local));
            self.withs.push(with.range);
        }
        for (index, cte) in (first..).zip(&with.ctes) {
            let (reads, uses) = (self.reads.len(), self.parameter_uses);
            let relation = self.recursive_query(&cte.query, outer, with.recursive.then_some(index));
            if !with.recursive {
                self.locals.push(local(cte));
                self.withs.truncate(withs);
                self.withs.push(TextRange::new(with.range.start(), cte.range.end()));
            }
            if self.purpose == Purpose::Semantics {
                self.record(cte.name.range, || Meaning::Cte(cte.name.range));
                self.found.ctes.push(Cte {
                    name: cte.name.text.to_owned(),
                    name_range: cte.name.range,
                    range: cte.range,
                    body: cte.body,
                    columns: relation.columns(),
                    context: self.withs.clone(),
                });
            }
            // What a CTE reads counts where the CTE is read.
            let local = &mut self.locals[index];
            local.relation = relation;
            local.reads = self.reads.drain(reads..).sorted_unstable().dedup().collect();
            local.uses_parameter = std::mem::replace(&mut self.parameter_uses, uses) > uses;
        }
    }

    fn operand<'s>(
        &mut self,
        operand: &Operand<'_>,
        outer: &'s Scope<'s>,
        itself: Option<usize>,
    ) -> Scope<'s> {
        let relation = match operand {
            Operand::Unknown => Rc::default(),
            Operand::Select(select) => self.select(select, outer),
            Operand::Nested(query) => self.recursive_query(query, outer, itself),
            Operand::From(joins) => {
                let (reads, uses) = (self.reads.len(), self.parameter_uses);
                let scope = self.from(joins, outer);
                if has_condition(joins) {
                    self.filter(reads, uses);
                }
                return scope;
            }
        };
        outer.child(ScopeKind::From, relation)
    }

    pub(super) fn select(&mut self, select: &Select<'_>, outer: &Scope<'_>) -> Rc<Relation> {
        let (reads, uses) = (self.reads.len(), self.parameter_uses);
        let scope = self.from(&select.from, outer);
        let unknown = self.found.unknown_columns.len();
        self.visit(&select.conditions, &scope);
        let before_items = self.parameter_uses;
        let relation = self.select_list(select, &scope);
        self.forgive_aliases(select, unknown);
        // A parameter in the select list filters nothing.
        let is_filtered = !select.conditions.is_empty() || has_condition(&select.from);
        if (is_filtered && before_items > uses) || !select.late_conditions.is_empty() {
            self.filter(reads, uses);
        }
        relation
    }

    /// With `reusable_column_aliases_mode` on, the select list and `WHERE` can use the list's aliases.
    fn forgive_aliases(&mut self, select: &Select<'_>, first: usize) {
        let is_alias = |unknown: &UnknownColumn| {
            select.items.iter().any(|item| {
                matches!(item, Item::Column(Aliased { alias: Some(alias), range, .. })
                    if same_name(alias.text, &unknown.name) && !range.contains(unknown.range))
            })
        };
        let mut own = self.found.unknown_columns.split_off(first);
        own.retain(|unknown| unknown.qualifier.is_some() || !is_alias(unknown));
        self.found.unknown_columns.append(&mut own);
    }

    fn select_list(&mut self, select: &Select<'_>, scope: &Scope<'_>) -> Rc<Relation> {
        let mut relation = Relation::empty();
        self.items(&select.items, scope, &mut relation);
        let aliases = scope.child(ScopeKind::Aliases, relation);
        self.visit(&select.late_conditions, &aliases);
        self.visit(&select.keys, &aliases);
        let mut relation = aliases.relation;
        match select.shape {
            Shape::Columns => {}
            Shape::Struct => Rc::make_mut(&mut relation).value = Some(relation.row_type()),
            Shape::Value => relation = Rc::new(Relation::of_values(relation.single_type())),
        }
        relation
    }

    fn items(&mut self, items: &[Item<'_>], scope: &Scope<'_>, into: &mut Relation) {
        into.fields.reserve(items.len());
        for item in items {
            match item {
                Item::Column(column) => into.push(self.column(column, scope)),
                Item::Star(star) => self.star(star, scope, into),
            }
        }
    }

    fn column(&mut self, item: &Aliased<'_>, scope: &Scope<'_>) -> Field {
        let name = item.alias.or_else(|| item.expr.implicit_name());
        match (self.resolve(&item.expr, false, scope), name) {
            (Resolved::Column(field), Some(name)) if item.alias.is_none() => {
                if *field.name == *name.text {
                    field
                } else {
                    Field { name: name.text.into(), ..field }
                }
            }
            (resolved, Some(name)) => {
                let field = Field::defined(name, item.range, resolved.typed());
                self.record_field(name.range, &field);
                field
            }
            (resolved, None) => {
                Field::defined(Name { text: "", range: item.range }, item.range, resolved.typed())
            }
        }
    }

    fn star(&mut self, star: &Star<'_>, scope: &Scope<'_>, into: &mut Relation) {
        let all = match &star.of {
            Some(row) => self.resolve(row, true, scope).members(),
            None => scope.relation.clone(),
        };
        let all = self.afford(all);
        let qualifier = star.of.as_ref().and_then(ast::Expr::implicit_name);
        // Each change is the name of a column, and what takes its place.
        let mut changes: Vec<(Name<'_>, Option<Field>)> = Vec::new();
        changes.extend(star.except.iter().map(|&name| (name, None)));
        for item in &star.replace {
            let field = self.column(item, scope);
            changes.extend(item.alias.map(|name| (name, Some(field))));
        }
        changes.iter().for_each(|&(name, _)| _ = self.member(name, qualifier, &all));
        for item in &star.rename {
            let field = self.column(item, scope);
            changes.extend(item.expr.implicit_name().map(|name| (name, Some(field))));
        }
        into.complete &= all.complete && (star.of.is_none() || !all.is_scalar());
        into.fields.reserve(all.fields.len());
        for field in &all.fields {
            match changes.iter().find(|(name, _)| same_name(&field.name, name.text)) {
                Some((_, Some(replacement))) => into.push(replacement.clone()),
                Some((_, None)) => {}
                None => into.push(field.selected()),
            }
        }
    }

    fn pipe(&mut self, pipe: &Pipe<'_>, scope: &mut Scope<'_>) {
        let mut relation = Relation::empty();
        match pipe {
            Pipe::Where(condition) => self.visit(std::slice::from_ref(condition), scope),
            Pipe::Sort(keys) => self.visit(keys, scope),
            Pipe::Join(join) => self.join(join, scope),
            Pipe::Select(select) => {
                scope.relation = self.select_list(select, scope);
                scope.ranges.clear();
            }
            Pipe::Extend(items) => {
                relation.append(&scope.relation);
                self.items(items, scope, &mut relation);
                scope.relation = Rc::new(relation);
            }
            Pipe::Alter(star) => {
                self.star(star, scope, &mut relation);
                scope.relation = Rc::new(relation);
            }
            Pipe::As(name) => {
                let (definition, relation) = (name.range, scope.relation.clone());
                let range = Range { name: name.text.into(), definition, is_cte: false, relation };
                self.record_range(*name, &range);
                scope.ranges = vec![range];
            }
            Pipe::Unknown => (scope.ranges, scope.relation) = Default::default(),
        }
    }
}

/// The result of a set operation.
fn combine(left: &Relation, matching: &Matching<'_>, right: &Relation) -> Relation {
    let merged = |field: &Field, other: Option<&Field>, absent: &Typed| Field {
        typed: field.typed.common(other.map_or(absent, |other| &other.typed)),
        ..field.clone()
    };
    // By name, a column that one side lacks is NULL there.
    let by_name = |field: &Field, other: &Relation| {
        let absent = if other.complete { &Typed::NULL } else { &Typed::UNKNOWN };
        merged(field, other.find(&field.name), absent)
    };
    let both_complete = left.complete && right.complete;
    let (fields, complete) = match matching {
        Matching::Position => {
            let aligned = both_complete && left.fields.len() == right.fields.len();
            let other = |index: usize| right.fields.get(index).filter(|_| aligned);
            let fields = left.fields.iter().enumerate();
            (fields.map(|(at, it)| merged(it, other(at), &Typed::UNKNOWN)).collect(), left.complete)
        }
        Matching::Left => {
            (left.fields.iter().map(|it| by_name(it, right)).collect(), left.complete)
        }
        Matching::Both => {
            let shared = left.fields.iter().filter(|field| right.find(&field.name).is_some());
            (shared.map(|it| by_name(it, right)).collect(), both_complete)
        }
        Matching::Either => {
            let added = right.fields.iter().filter(|field| left.find(&field.name).is_none());
            let fields = left.fields.iter().map(|it| by_name(it, right));
            (fields.chain(added.map(|it| by_name(it, left))).collect(), both_complete)
        }
        Matching::Listed(names) => {
            let field = |name: &Name<'_>| match (left.find(name.text), right.find(name.text)) {
                (Some(field), _) => by_name(field, right),
                (None, Some(field)) => by_name(field, left),
                (None, None) => Field::defined(*name, name.range, Typed::UNKNOWN),
            };
            (names.iter().map(field).collect(), true)
        }
    };
    let mut relation = Relation { fields, complete, value: None };
    if let Some(value) = &left.value {
        let other = right.value.clone().unwrap_or_else(|| right.single_type());
        relation.value = Some(Typed::from(value.clone()).common(&other.into()).data_type);
    }
    relation
}
