//! Builds the scope of a `FROM` clause.

use std::rc::Rc;

use super::Binder;
use super::scope::{Field, Range, Relation, Scope, ScopeKind, same_name};
use crate::base::{DataType, ScalarType, TextRange};
use crate::sql::ast::{Join, Name, Source};
use crate::sql::typing;
use crate::sql::{Expected, Meaning, Origin, TablePath, TableRead};

impl Binder<'_> {
    pub(super) fn from<'s>(&mut self, joins: &[Join<'_>], outer: &'s Scope<'s>) -> Scope<'s> {
        let mut scope = outer.child(ScopeKind::From, Relation::empty());
        joins.iter().for_each(|join| self.join(join, &mut scope));
        scope
    }

    pub(super) fn join(&mut self, join: &Join<'_>, scope: &mut Scope<'_>) {
        let (reads, uses) = (self.reads.len(), self.parameter_uses);
        let (ranges, columns) = self.join_item(join, scope);
        scope.ranges.extend(ranges);
        if !join.using.is_empty() {
            scope.relation = Rc::new(self.using(&join.using, &scope.relation, &columns));
        } else if scope.relation.complete && scope.relation.fields.is_empty() {
            scope.relation = columns;
        } else {
            Rc::make_mut(&mut scope.relation).append(&columns);
        }
        self.visit(&join.conditions, scope);
        if matches!(join.source, Source::Function(_)) {
            self.filter(reads, uses);
        }
    }

    /// The range variables and the columns that one item adds.
    fn join_item(&mut self, join: &Join<'_>, scope: &Scope<'_>) -> (Vec<Range>, Rc<Relation>) {
        // Only arrays and lateral subqueries see the items before them.
        let outer = scope.parent.unwrap_or(scope);
        let (mut name, mut cte) = (None, None);
        let mut relation = match &join.source {
            Source::Unknown => Rc::default(),
            Source::Path(path, range) => {
                name = path.last().copied();
                let relation;
                (relation, cte) = self.path(path, *range, scope);
                relation
            }
            Source::Query { query, lateral } => {
                self.query(query, if *lateral { scope } else { outer })
            }
            Source::Unnest(array) => {
                let element = typing::element(&self.expr(array, scope).data_type);
                Rc::new(Relation::of_values(element))
            }
            Source::Group(joins) => {
                let inner = self.from(joins, scope);
                if join.alias.is_none() && !join.reshaped {
                    return (inner.ranges, inner.relation);
                }
                inner.relation
            }
            Source::Function(arguments) => {
                let unknown = scope.child(ScopeKind::Aliases, Relation::default());
                self.visit(arguments, &unknown);
                Rc::default()
            }
        };
        if join.reshaped {
            (relation, name, cte) = (Rc::default(), None, None);
        }
        relation = self.afford(relation);
        let name = join.alias.or(name);
        let cte = cte.filter(|_| join.alias.is_none());
        let range = name.map(|name| Range {
            name: name.text.into(),
            definition: cte.unwrap_or(name.range),
            is_cte: cte.is_some(),
            relation: relation.clone(),
        });
        if let (Some(alias), Some(range)) = (join.alias, &range) {
            self.record_range(alias, range);
        }
        if relation.is_scalar() {
            let name = name.unwrap_or(Name { text: "", range: join.range });
            let field = Field::defined(name, name.range, relation.row_type().into());
            relation = Rc::new(Relation { fields: vec![field], ..Relation::empty() });
        }
        if let Some(offset) = join.offset {
            let field = Field::defined(offset, offset.range, ScalarType::Int64.into());
            self.record_field(offset.range, &field);
            Rc::make_mut(&mut relation).push(field);
        }
        (range.into_iter().collect(), relation)
    }

    /// The rows that a path stands for, and the name of the CTE if it is one.
    fn path(
        &mut self,
        path: &[Name<'_>],
        range: TextRange,
        scope: &Scope<'_>,
    ) -> (Rc<Relation>, Option<TextRange>) {
        if let Some(array) = self.array_path(path, range, scope) {
            return (Rc::new(Relation::of_values(typing::element(&array))), None);
        }
        if path.iter().any(|&name| self.is_cursor(name)) {
            self.complete(Expected::Table, scope);
        }
        let (name, is_qualified) = match path {
            [name] => (Some(name), false),
            [dataset, name] if dataset.text.eq_ignore_ascii_case("_session") => (Some(name), true),
            _ => (None, true),
        };
        let mut locals =
            self.locals.iter_mut().filter(|local| !is_qualified || local.cte.is_none());
        if let Some(local) = name.and_then(|name| locals.rfind(|it| same_name(&it.name, name.text)))
        {
            let found = (local.relation.clone(), local.cte);
            local.is_read = true;
            self.reads.extend(&local.reads);
            self.parameter_uses += usize::from(local.uses_parameter);
            if let Some(cte) = found.1 {
                self.record(range, || Meaning::Cte(cte));
            }
            return found;
        }
        let index = self.found.tables.len();
        if self.lints() {
            let path = TablePath::new(path, range);
            self.found.tables.push(TableRead {
                path,
                filtered_by_parameter: false,
                is_in_expression: false,
            });
            self.reads.push(index);
            self.record(range, || Meaning::Table(index));
        }
        let parts: Vec<&str> = path.iter().map(|name| name.text).collect();
        if self.changed.iter().any(|changed| parts.last() == Some(&&**changed)) {
            return (Rc::default(), None);
        }
        (Rc::new(Relation::of_table(&self.catalog.table(&parts), Origin::Table(index))), None)
    }

    /// The type of a path such as `o.items`, which starts at something in scope and not at a dataset.
    fn array_path(
        &mut self,
        path: &[Name<'_>],
        range: TextRange,
        scope: &Scope<'_>,
    ) -> Option<DataType> {
        let [first, rest @ ..] = path else { return None };
        let has_fields = |field: &Field| matches!(field.typed.data_type, DataType::Struct(_));
        let is_in_scope = |level: &Scope<'_>| {
            level.range(first.text).is_some()
                || level.relation.find(first.text).is_some_and(has_fields)
        };
        let is_quoted_with_rest = first.range.start() > range.start();
        if rest.is_empty() || is_quoted_with_rest || !scope.chain().any(is_in_scope) {
            return None;
        }
        let mut resolved = self.name(*first, true, scope);
        for (qualifier, name) in path.iter().zip(rest) {
            resolved = self.member(*name, Some(*qualifier), &resolved.members());
        }
        Some(resolved.typed().data_type)
    }

    /// The columns of a join with `USING`: the shared ones once, and then the others.
    fn using(&mut self, names: &[Name<'_>], left: &Relation, right: &Relation) -> Relation {
        let mut joined =
            Relation { complete: left.complete && right.complete, ..Relation::empty() };
        for &name in names {
            if self.is_cursor(name) {
                let may_have =
                    |side: &Relation, it: &Field| !side.complete || side.find(&it.name).is_some();
                let shared = left.fields.iter().filter(|it| may_have(right, it));
                let more = right
                    .fields
                    .iter()
                    .filter(|it| !left.complete && left.find(&it.name).is_none());
                let fields = shared.chain(more).cloned().collect();
                self.member(name, None, &Relation { fields, ..Relation::default() });
                continue;
            }
            let left_type = self.member(name, None, left).typed();
            let right_type = match left.find(name.text) {
                None if left.complete => left_type.clone(),
                _ => self.member(name, None, right).typed(),
            };
            // Which side's type the column has depends on the kind of join.
            let agree = left_type.data_type == right_type.data_type;
            let typed = if agree { left_type } else { typing::Typed::UNKNOWN };
            joined.push(match left.find(name.text).or_else(|| right.find(name.text)) {
                Some(field) => Field { name: name.text.into(), typed, origin: field.origin },
                None => Field::defined(name, name.range, typed),
            });
        }
        let is_shared = |field: &&Field| names.iter().any(|name| same_name(&field.name, name.text));
        let others = left.fields.iter().chain(&right.fields).filter(|field| !is_shared(field));
        others.for_each(|field| joined.push(field.selected()));
        joined
    }

    /// Notes that a condition applies to the tables read since `reads`, if a parameter has been used
    /// since `uses`.
    pub(super) fn filter(&mut self, reads: usize, uses: usize) {
        if self.parameter_uses > uses {
            for index in self.reads.drain(reads..) {
                self.found.tables[index].filtered_by_parameter = true;
            }
        }
    }
}

/// Whether any of these items has a condition.
pub fn has_condition(joins: &[Join<'_>]) -> bool {
    joins.iter().any(|join| {
        !join.conditions.is_empty()
            || !join.using.is_empty()
            || matches!(&join.source, Source::Group(inner) if has_condition(inner))
    })
}
