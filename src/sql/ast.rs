//! The syntax tree. It keeps what names and types depend on, and drops the rest.
//!
//! Chains of operators, fields, joins and set operations are lists, so a tree is only as deep as
//! its text is nested, which the parser bounds.

use super::script::Statement;
use crate::base::{DataType, ScalarType, TextRange};

/// An identifier. `text` has no backticks; `range` includes them where they hold this name alone.
#[derive(Debug, Clone, Copy)]
pub struct Name<'a> {
    pub text: &'a str,
    pub range: TextRange,
}

pub struct ParsedStatement<'a> {
    pub summary: Statement,
    /// Script variables and routine arguments that later text can use.
    pub variables: Vec<(Name<'a>, DataType)>,
    /// The query that gives the statement's result, or the rows of the table it creates.
    pub query: Option<Query<'a>>,
    /// Any other expressions, as the conditions of a query over the tables that they can see.
    pub rest: Select<'a>,
    pub block: Option<Block>,
    /// Whether some of the text was not understood, so that nothing about it is certain.
    pub damaged: bool,
}

/// The two ends of `BEGIN … END`.
#[derive(Clone, Copy)]
pub enum Block {
    Begin,
    End,
}

#[derive(Default)]
pub struct Query<'a> {
    pub with: Option<With<'a>>,
    pub first: Operand<'a>,
    pub rest: Vec<(Matching<'a>, Operand<'a>)>,
    pub pipes: Vec<Pipe<'a>>,
}

pub struct With<'a> {
    pub range: TextRange,
    pub recursive: bool,
    pub ctes: Vec<Cte<'a>>,
}

pub struct Cte<'a> {
    pub name: Name<'a>,
    pub range: TextRange,
    pub body: TextRange,
    pub query: Query<'a>,
}

#[derive(Default)]
pub enum Operand<'a> {
    #[default]
    Unknown,
    Select(Box<Select<'a>>),
    Nested(Box<Query<'a>>),
    /// A query that starts with `FROM`.
    From(Vec<Join<'a>>),
}

/// How a set operation pairs up columns, and which it keeps.
pub enum Matching<'a> {
    Position,
    Both,
    Left,
    Either,
    Listed(Vec<Name<'a>>),
}

pub enum Pipe<'a> {
    Where(Expr<'a>),
    /// `ORDER BY` and the others that leave the columns as they are.
    Sort(Vec<Expr<'a>>),
    /// `SET`, `DROP` and `RENAME`.
    Alter(Box<Star<'a>>),
    Select(Box<Select<'a>>),
    Extend(Vec<Item<'a>>),
    Join(Box<Join<'a>>),
    As(Name<'a>),
    Unknown,
}

#[derive(Default)]
pub struct Select<'a> {
    pub shape: Shape,
    pub items: Vec<Item<'a>>,
    pub from: Vec<Join<'a>>,
    /// `WHERE`.
    pub conditions: Vec<Expr<'a>>,
    /// `HAVING` and `QUALIFY`, which also see the select list.
    pub late_conditions: Vec<Expr<'a>>,
    /// `GROUP BY`, `WINDOW` and `ORDER BY`, which also see the select list.
    pub keys: Vec<Expr<'a>>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Columns,
    Struct,
    Value,
}

pub enum Item<'a> {
    Column(Aliased<'a>),
    Star(Box<Star<'a>>),
}

pub struct Aliased<'a> {
    pub expr: Expr<'a>,
    pub alias: Option<Name<'a>>,
    pub range: TextRange,
}

#[derive(Default)]
pub struct Star<'a> {
    pub of: Option<Expr<'a>>,
    pub except: Vec<Name<'a>>,
    pub replace: Vec<Aliased<'a>>,
    pub rename: Vec<Aliased<'a>>,
}

/// An item of a `FROM` clause, with what joins it to those before it.
#[derive(Default)]
pub struct Join<'a> {
    pub source: Source<'a>,
    pub alias: Option<Name<'a>>,
    pub offset: Option<Name<'a>>,
    /// Whether `PIVOT`, `UNPIVOT` or `MATCH_RECOGNIZE` replaces the source's columns.
    pub reshaped: bool,
    pub conditions: Vec<Expr<'a>>,
    pub using: Vec<Name<'a>>,
    pub range: TextRange,
}

#[derive(Default)]
pub enum Source<'a> {
    #[default]
    Unknown,
    /// A table, a CTE, or an array of an earlier item.
    Path(Vec<Name<'a>>, TextRange),
    Query {
        query: Box<Query<'a>>,
        lateral: bool,
    },
    Unnest(Expr<'a>),
    Group(Vec<Join<'a>>),
    /// A table function, with its arguments.
    Function(Vec<Expr<'a>>),
}

#[derive(Default)]
pub enum Expr<'a> {
    #[default]
    Unknown,
    Null,
    Literal(ScalarType),
    Parameter(&'a str),
    Name(Name<'a>),
    Access(Box<Expr<'a>>, Vec<Step<'a>>),
    /// Operators of falling precedence, applied from left to right.
    Chain(Box<Expr<'a>>, Vec<(Operator, Expr<'a>)>),
    /// A form whose type does not depend on its operands, such as a cast.
    Fixed(DataType, Vec<Expr<'a>>),
    Case {
        conditions: Vec<Expr<'a>>,
        results: Vec<Expr<'a>>,
    },
    Call(Box<Call<'a>>),
    Array(Vec<Expr<'a>>),
    Struct(Vec<Aliased<'a>>),
    Subquery(Box<Query<'a>>),
    ArraySubquery(Box<Query<'a>>),
    /// A lambda or a `WITH` expression: names, and the expression that sees them.
    Let(Vec<(Name<'a>, Expr<'a>)>, Box<Expr<'a>>),
}

pub enum Step<'a> {
    Field(Name<'a>),
    Index(Expr<'a>),
    Method(Expr<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    /// Logic and comparisons.
    Test,
    Add,
    Subtract,
    Multiply,
    Divide,
    Concatenate,
    Bitwise,
}

pub struct Call<'a> {
    /// As written, with any dots.
    pub name: Name<'a>,
    pub arguments: Vec<Expr<'a>>,
    /// The expressions of `ORDER BY`, `OVER` and the like.
    pub modifiers: Vec<Expr<'a>>,
}

impl<'a> Expr<'a> {
    /// The name that a column gets from this expression when it has no alias.
    pub fn implicit_name(&self) -> Option<Name<'a>> {
        match self {
            Expr::Name(name) => Some(*name),
            Expr::Access(_, steps) => match steps.last()? {
                Step::Field(name) => Some(*name),
                Step::Index(_) | Step::Method(_) => None,
            },
            _ => None,
        }
    }
}

impl<'a> Query<'a> {
    pub fn over(join: Join<'a>) -> Query<'a> {
        Query { first: Operand::From(vec![join]), ..Query::default() }
    }
}
