//! The names of tables, as callers give them and as the database keeps them.

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::base::TableName;

/// A table in a request, in the words of BigQuery or of dbt. Other keys are ignored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Relation {
    project: Option<String>,
    dataset: Option<String>,
    table: Option<String>,
    #[serde(skip_serializing)]
    database: Option<String>,
    #[serde(skip_serializing)]
    schema: Option<String>,
    #[serde(skip_serializing)]
    identifier: Option<String>,
}

/// The key of a table in every table of the database. It is never used as SQL.
pub fn full_name(table: &TableName) -> String {
    format!("`{}`.`{}`.`{}`", table.project, table.dataset, table.table)
}

pub(super) fn dotted(table: &TableName) -> String {
    format!("{}.{}.{}", table.project, table.dataset, table.table)
}

/// Reads `project.dataset.table`, with or without backticks.
pub fn parse_table(text: &str) -> Result<TableName> {
    match parse_target(text) {
        Ok((project, dataset, Some(table))) => table_name(&project, &dataset, &table),
        Err(error) if text.matches('.').count() > 1 => Err(error),
        _ => Err(Error::Invalid(format!("{text:?} is not `project.dataset.table`"))),
    }
}

/// Reads `project.dataset` or `project.dataset.table`.
pub(super) fn parse_target(text: &str) -> Result<(String, String, Option<String>)> {
    let bare = text.trim().replace('`', "");
    // A project may have a domain and a colon before it.
    let (domain, rest) = bare.split_at(bare.find(':').map_or(0, |colon| colon + 1));
    let (project, dataset, table) = match rest.split('.').collect::<Vec<_>>()[..] {
        [project, dataset] => (project, dataset, None),
        [project, dataset, table] => (project, dataset, Some(table)),
        _ => {
            return Err(Error::Invalid(format!(
                "{text:?} is neither `project.dataset` nor `project.dataset.table`"
            )));
        }
    };
    let project = format!("{domain}{project}");
    table_name(&project, dataset, table.unwrap_or("any"))?;
    Ok((project, dataset.to_owned(), table.map(str::to_owned)))
}

pub(super) fn table_name(project: &str, dataset: &str, table: &str) -> Result<TableName> {
    let name = TableName { project: project.into(), dataset: dataset.into(), table: table.into() };
    validate(&name).map(|()| name)
}

/// Refuses what BigQuery allows no table to be called, and what the database has no room for.
pub(super) fn validate(name: &TableName) -> Result<()> {
    let check = |what: &str, text: &str, allows: fn(char) -> bool| {
        let allows = |c: char| c.is_ascii_alphanumeric() || c == '_' || allows(c);
        match (1..=512).contains(&text.chars().count()) && text.chars().all(allows) {
            true => Ok(()),
            false => Err(Error::Invalid(format!("{text:?} is not the name of a {what}"))),
        }
    };
    check("project", &name.project, |c| matches!(c, '-' | '.' | ':'))?;
    check("dataset", &name.dataset, |_| false)?;
    check("table", &name.table, |c| matches!(c, '-' | ' ') || !(c.is_ascii() || c.is_control()))
}

pub(super) fn validate_group(group: &str) -> Result<()> {
    fits(group, "a schedule group", 1..=128)
}

pub(super) fn validate_invocation(id: &str) -> Result<()> {
    fits(id, "an invocation id", 0..=36)
}

fn fits(text: &str, what: &str, lengths: std::ops::RangeInclusive<usize>) -> Result<()> {
    match lengths.contains(&text.chars().count()) && !text.contains(char::is_control) {
        true => Ok(()),
        false => Err(Error::Invalid(format!(
            "{what} has {} to {} printable characters",
            lengths.start(),
            lengths.end()
        ))),
    }
}

/// The name under which the pooler keeps the checkpoints of `table`.
pub(super) fn pooler_of(table: &TableName) -> TableName {
    TableName {
        project: "gateway.pooler".into(),
        dataset: table.project.clone(),
        table: format!("{}.{}", table.dataset, table.table).into(),
    }
}

impl Relation {
    pub fn table_name(&self) -> Result<TableName> {
        let parts = [
            (&self.project, &self.database),
            (&self.dataset, &self.schema),
            (&self.table, &self.identifier),
        ];
        match parts.map(|(ours, dbt)| ours.as_deref().or(dbt.as_deref())) {
            [Some(project), Some(dataset), Some(table)] => table_name(project, dataset, table),
            _ => Err(Error::Invalid(
                "a relation needs `project`, `dataset` and `table`, or `database`, `schema` and `identifier`".into(),
            )),
        }
    }
}

impl From<&TableName> for Relation {
    fn from(name: &TableName) -> Relation {
        let [project, dataset, table] =
            [&name.project, &name.dataset, &name.table].map(|it| Some(it.to_string()));
        Relation { project, dataset, table, ..Relation::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bigquery_s_names_are_read() {
        let read = |text| parse_table(text).map(|table| full_name(&table)).ok();
        assert_eq!(read(" `p-1`.`d`.`é t` ").as_deref(), Some("`p-1`.`d`.`é t`"));
        assert_eq!(read("a.com:p.d.t").as_deref(), Some("`a.com:p`.`d`.`t`"));
        for text in
            ["", "p.d", "p..t", "p.d.t.u", "p.d.t'; --", "p.d-e.t", "p.d.t\\", "p.d.t$20260101"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
