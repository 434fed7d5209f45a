//! Relations, and the scopes in which names are looked up.

use std::rc::Rc;
use std::sync::Arc;

use crate::base::{Column, DataType, TextRange};
use crate::sql::ast::Name;
use crate::sql::typing::{self, MAX_COLUMNS, Typed};
use crate::sql::{Columns, Origin};

/// A column. Its name is empty if it has none.
#[derive(Clone)]
pub struct Field {
    pub name: Arc<str>,
    pub typed: Typed,
    pub origin: Origin,
}

/// The shape of a table or of a query's result. The default is one about which nothing is known.
#[derive(Clone, Default)]
pub struct Relation {
    pub fields: Vec<Field>,
    pub complete: bool,
    /// The type of each row, where a row is one value, as with `UNNEST` and `SELECT AS STRUCT`.
    pub value: Option<DataType>,
}

#[derive(Clone)]
pub struct Range {
    pub name: Box<str>,
    pub definition: TextRange,
    /// Whether the name is that of a CTE, for want of an alias.
    pub is_cte: bool,
    pub relation: Rc<Relation>,
}

#[derive(Clone)]
pub struct Scope<'s> {
    pub kind: ScopeKind,
    pub parent: Option<&'s Scope<'s>>,
    pub ranges: Vec<Range>,
    /// The columns that need no qualifier, in the order of `*`.
    pub relation: Rc<Relation>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScopeKind {
    Variables,
    From,
    /// The select list, as `ORDER BY` and the like see it.
    Aliases,
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || (a.len() == b.len() && !b.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

impl Field {
    pub fn defined(name: Name<'_>, item: TextRange, typed: Typed) -> Field {
        Field { name: name.text.into(), typed, origin: Origin::Item { name: name.range, item } }
    }

    pub fn of(column: &Column, origin: Origin) -> Field {
        Field { name: column.name.clone(), typed: column.data_type.clone().into(), origin }
    }

    pub fn column(&self) -> Column {
        Column::new(self.name.clone(), self.typed.data_type.clone())
    }

    /// The column as a later query sees it, where it is no longer a literal.
    pub fn selected(&self) -> Field {
        Field { typed: self.typed.data_type.clone().into(), ..self.clone() }
    }
}

impl Range {
    /// The alias of an array's elements acts as a column, unless they are structs.
    pub fn as_column(&self) -> Option<Field> {
        let value = self.relation.value.as_ref().filter(|it| !matches!(it, DataType::Struct(_)))?;
        let name = Name { text: &self.name, range: self.definition };
        (!self.is_cte).then(|| Field::defined(name, self.definition, value.clone().into()))
    }
}

impl Relation {
    pub fn empty() -> Relation {
        Relation { complete: true, ..Relation::default() }
    }

    pub fn of_table(columns: &Columns, origin: Origin) -> Relation {
        let fields = columns.known.iter().map(|column| Field::of(column, origin)).collect();
        Relation { fields, complete: columns.complete, value: None }
    }

    /// Rows that are values: a struct's fields are its columns, and any other value has none.
    pub fn of_values(value: DataType) -> Relation {
        let (fields, complete) = match &value {
            DataType::Struct(fields) => {
                (fields.iter().map(|it| Field::of(it, Origin::Field)).collect(), !fields.is_empty())
            }
            other => (Vec::new(), *other != DataType::Unknown),
        };
        Relation { fields, complete, value: Some(value) }
    }

    pub fn opened(mut relation: Rc<Relation>) -> Rc<Relation> {
        Rc::make_mut(&mut relation).complete = false;
        relation
    }

    pub fn find(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| same_name(&field.name, name))
    }

    pub fn push(&mut self, field: Field) {
        // A chain of `SELECT *, *` would otherwise double at each step.
        if self.fields.len() < MAX_COLUMNS {
            self.fields.push(field);
        } else {
            self.complete = false;
        }
    }

    pub fn append(&mut self, other: &Relation) {
        other.fields.iter().for_each(|field| self.push(field.selected()));
        self.complete &= other.complete;
        self.value = None;
    }

    /// Whether each row is one value with no fields.
    pub fn is_scalar(&self) -> bool {
        self.value.as_ref().is_some_and(|it| !matches!(it, DataType::Struct(_) | DataType::Unknown))
    }

    /// The type of a whole row, which is what a range variable stands for.
    pub fn row_type(&self) -> DataType {
        match &self.value {
            Some(value) => value.clone(),
            None if self.complete => typing::struct_of(self.fields.iter().map(Field::column)),
            None => DataType::Unknown,
        }
    }

    /// The type of a subquery that is used as a value.
    pub fn single_type(&self) -> DataType {
        match (&self.value, &self.fields[..]) {
            (Some(value), _) => value.clone(),
            (None, [only]) => only.typed.data_type.clone(),
            _ => DataType::Unknown,
        }
    }

    pub fn columns(&self) -> Columns {
        let named = self.fields.iter().filter(|field| !field.name.is_empty());
        let known: Arc<[Column]> = named.map(Field::column).collect();
        let complete = self.complete && known.len() == self.fields.len() && !known.is_empty();
        Columns { known, complete }
    }
}

impl<'s> Scope<'s> {
    pub fn variables() -> Scope<'static> {
        let relation = Rc::new(Relation::empty());
        Scope { kind: ScopeKind::Variables, parent: None, ranges: Vec::new(), relation }
    }

    pub fn child(&'s self, kind: ScopeKind, relation: impl Into<Rc<Relation>>) -> Scope<'s> {
        Scope { kind, parent: Some(self), ranges: Vec::new(), relation: relation.into() }
    }

    /// This scope and those around it, innermost first.
    pub fn chain(&self) -> impl Iterator<Item = &Scope<'s>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    pub fn range(&self, name: &str) -> Option<&Range> {
        self.ranges.iter().find(|range| same_name(&range.name, name))
    }
}
