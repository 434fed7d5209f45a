//! What the names in a piece of SQL mean. It is computed once for a text, and then answers hover,
//! definition, references, symbols and lints.

use super::bind::{Binder, Purpose};
use super::{Catalog, Columns, Function, TablePath, parse};
use crate::base::{Column, TextRange};

#[derive(Debug, Clone, Default)]
pub struct Semantics {
    /// The same as [`super::columns`] gives.
    pub columns: Columns,
    /// Each name that resolves, definitions included, in the order of the text.
    pub occurrences: Vec<Occurrence>,
    /// At any depth, in the order of the text.
    pub ctes: Vec<Cte>,
    /// One for each place that reads a table or a view. CTEs and temporary tables are not here.
    pub tables: Vec<TableRead>,
    /// The names that BigQuery is certain not to find.
    pub unknown_columns: Vec<UnknownColumn>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Occurrence {
    /// With any backticks.
    pub range: TextRange,
    pub meaning: Meaning,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Meaning {
    /// The CTE with this `name_range`. That includes `orders` in `orders.id`, where it has no alias.
    Cte(TextRange),
    /// An index in [`Semantics::tables`].
    Table(usize),
    /// The alias of a table, a subquery or an array, or the last part of a table's name used as one.
    RangeVariable {
        definition: TextRange,
        columns: Columns,
    },
    /// A column, a struct's field, or a variable.
    Column {
        column: Column,
        origin: Origin,
    },
    Function(&'static Function),
}

/// Where a column got its name. Selecting it again under that name does not change this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A select item or another definition in this text, and the name within it.
    Item { name: TextRange, item: TextRange },
    /// A column of the table at this index in [`Semantics::tables`].
    Table(usize),
    /// A field of a struct value.
    Field,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cte {
    pub name: String,
    pub name_range: TextRange,
    /// From the name to the closing bracket.
    pub range: TextRange,
    /// What is between the brackets.
    pub body: TextRange,
    pub columns: Columns,
    /// The starts of the `WITH` clauses that define it and all that it can read, outermost first.
    pub context: Vec<TextRange>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableRead {
    pub path: TablePath,
    /// False only if no condition that its rows pass through, in its own query or in those built on
    /// it, could depend on a parameter or a script variable, even by way of a join. True in a CTE
    /// that nothing reads.
    pub filtered_by_parameter: bool,
    /// Whether a subquery reads it for a value, and not a `FROM` clause for its rows.
    pub is_in_expression: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownColumn {
    pub name: String,
    pub range: TextRange,
    /// The name before the dot, if there is one.
    pub qualifier: Option<String>,
    /// The known name that this is most likely a misspelling of.
    pub suggestion: Option<String>,
}

impl Semantics {
    pub fn new(sql: &str, catalog: &dyn Catalog) -> Semantics {
        Semantics::bind(sql, catalog, Purpose::Semantics)
    }

    /// Without `occurrences` and `ctes`, which take most of the time.
    pub fn for_lints(sql: &str, catalog: &dyn Catalog) -> Semantics {
        Semantics::bind(sql, catalog, Purpose::Lints)
    }

    fn bind(sql: &str, catalog: &dyn Catalog, purpose: Purpose) -> Semantics {
        let mut binder = Binder::new(catalog, purpose);
        let columns = binder.script(&parse::parse(sql));
        let mut semantics = Semantics { columns, ..binder.found };
        // The name in `select a` is a use, and defines a column only where that use is unresolved.
        semantics.occurrences.sort_by_key(|occurrence| occurrence.range);
        semantics.occurrences.dedup_by_key(|occurrence| occurrence.range);
        semantics.ctes.sort_by_key(|cte| cte.range);
        semantics.unknown_columns.sort_by_key(|unknown| unknown.range);
        semantics
    }

    /// The name that a cursor at `offset` is in or next to.
    pub fn resolve(&self, offset: usize) -> Option<&Occurrence> {
        let after = self.occurrences.partition_point(|it| it.range.start() <= offset);
        self.occurrences[..after].last().filter(|it| it.range.touches(offset))
    }

    /// The names that mean the same as the one at `offset`, its definition included.
    pub fn references(&self, offset: usize) -> Vec<TextRange> {
        let Some(Occurrence { meaning, .. }) = self.resolve(offset) else { return Vec::new() };
        let is_same = |other: &Meaning| match (meaning.definition(), meaning, other) {
            (Some(definition), _, _) => other.definition() == Some(definition),
            (_, Meaning::Column { column, origin }, Meaning::Column { column: c, origin: o }) => {
                origin == o && column.is_named(&c.name)
            }
            _ => meaning == other,
        };
        self.occurrences.iter().filter(|it| is_same(&it.meaning)).map(|it| it.range).collect()
    }

    /// The innermost CTE whose definition holds `offset`.
    pub fn cte_at(&self, offset: usize) -> Option<&Cte> {
        self.ctes.iter().rfind(|cte| cte.range.touches(offset))
    }
}

impl Meaning {
    /// The name that defines this, if it is in the same text.
    pub fn definition(&self) -> Option<TextRange> {
        match self {
            Meaning::Cte(name)
            | Meaning::RangeVariable { definition: name, .. }
            | Meaning::Column { origin: Origin::Item { name, .. }, .. } => Some(*name),
            _ => None,
        }
    }
}

impl Cte {
    /// A query for this CTE's rows alone. `sql` is the text that it was found in.
    pub fn query(&self, sql: &str) -> String {
        let clauses: Vec<&str> = self.context.iter().map(|&clause| &sql[clause]).collect();
        let closers = "\n)".repeat(clauses.len().saturating_sub(1));
        let name = &sql[self.name_range];
        format!("{}\nselect * from {name}{closers}", clauses.join("\nselect * from (\n"))
    }
}
