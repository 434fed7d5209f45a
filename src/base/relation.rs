//! The names of tables, and the ways a template asks for one.

use std::fmt;
use std::sync::Arc;

use super::quote;

/// A table or view in BigQuery. It prints as SQL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub project: Arc<str>,
    pub dataset: Arc<str>,
    pub table: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
    External,
    /// An ephemeral model, which is a CTE of the models that read it.
    Cte,
}

/// What `ref`, `source` and `this` give a template: a name, and how it prints. As in dbt, any part
/// can be absent, left out or unquoted. The arrays are in the order project, dataset, table.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Relation {
    pub parts: [Option<Arc<str>>; 3],
    pub included: [bool; 3],
    pub quoted: [bool; 3],
    pub kind: Option<RelationKind>,
    /// Such as `ref:orders`, printed in a comment on both sides of the name.
    pub marker: Option<Arc<str>>,
    /// A condition on the rows, with which it prints as a subquery.
    pub filter: Option<Arc<str>>,
}

/// The arguments of a call to `ref` or `source`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reference {
    Ref { package: Option<Arc<str>>, name: Arc<str>, version: Option<Arc<str>> },
    Source { source: Arc<str>, table: Arc<str> },
}

impl TableName {
    /// A table beside this one.
    pub fn with_suffix(&self, suffix: &str) -> TableName {
        TableName { table: format!("{}{suffix}", self.table).into(), ..self.clone() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [project, dataset, table] =
            [&self.project, &self.dataset, &self.table].map(|part| quote::identifier(part));
        write!(f, "{project}.{dataset}.{table}")
    }
}

impl Relation {
    pub fn cte(name: Arc<str>) -> Relation {
        Relation {
            parts: [None, None, Some(name)],
            included: [true; 3],
            quoted: [false; 3],
            kind: Some(RelationKind::Cte),
            marker: None,
            filter: None,
        }
    }

    /// The table that this names, if it has all three parts.
    pub fn table_name(&self) -> Option<TableName> {
        let [project, dataset, table] = self.parts.clone();
        Some(TableName { project: project?, dataset: dataset?, table: table? })
    }
}

impl From<TableName> for Relation {
    fn from(name: TableName) -> Relation {
        Relation {
            parts: [Some(name.project), Some(name.dataset), Some(name.table)],
            included: [true; 3],
            quoted: [true; 3],
            kind: None,
            marker: None,
            filter: None,
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(filter) = &self.filter {
            let all = Relation { filter: None, ..self.clone() };
            return write!(f, "(select * from {all} where {filter})");
        }
        let marker = self.marker.as_deref().map(|id| format!("/* <{}> */", quote::comment(id)));
        let marker = marker.as_deref().unwrap_or_default();
        f.write_str(marker)?;
        let mut separator = "";
        for ((part, included), quoted) in self.parts.iter().zip(self.included).zip(self.quoted) {
            let Some(part) = part.as_deref().filter(|_| included) else { continue };
            f.write_str(separator)?;
            if quoted {
                f.write_str(&quote::identifier(part))?
            } else {
                f.write_str(part)?
            }
            separator = ".";
        }
        f.write_str(marker)
    }
}

/// The call as a template spells it.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reference::Ref { package, name, version } => {
                f.write_str("ref(")?;
                package.iter().try_for_each(|package| write!(f, "'{package}', "))?;
                write!(f, "'{name}'")?;
                version.iter().try_for_each(|version| write!(f, ", v={version}"))?;
                f.write_str(")")
            }
            Reference::Source { source, table } => write!(f, "source('{source}', '{table}')"),
        }
    }
}
