//! The queries that turn change history on, and read it.

use std::ops::Range;

use anyhow::{Context, anyhow, bail};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::Offset;

use super::line::{Change, Lines};
use super::output::Output;
use super::{Feed, RESYNC, compare};
use crate::base::{Kind, Partitioning, RelationKind, TableName, Value, quote};
use crate::transfer::{
    CHANGE_TIMESTAMP, CHANGE_TYPE, DATA_EDITOR, DATA_VIEWER, Event, Observer, existing, label,
    needs, table_name,
};
use crate::warehouse::{Cause, Client, Definition, Failure, JobRef};

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub feed: &'a Feed,
    pub definition: &'a Definition,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Appends,
    Changes,
    /// For a window in which the history began: `CHANGES` may lack the inserts before that.
    Both,
}

pub(super) const PAGE_ROWS: usize = 10_000;

/// `target` is `[PROJECT.]DATASET.TABLE` or `[PROJECT.]DATASET`. A table that fails stops no other.
pub async fn enable(client: &Client, target: &str, observer: &Observer) -> anyhow::Result<()> {
    let mut failures = Vec::new();
    for table in base_tables(client, target).await? {
        let definition = existing(client, &table).await?;
        let sql = format!("ALTER TABLE {table} SET OPTIONS (enable_change_history = TRUE)");
        if let Err(failure) = client.run_repeatable(&sql, &definition.location).await {
            failures.push(format!(
                "could not alter {}: {}",
                label(&table),
                needs(DATA_EDITOR)(failure)
            ));
            continue;
        }
        // An emulator may take the option and do nothing.
        if !client.profile().is_google() && !is_on(client, &table, &definition).await? {
            bail!(
                "this server keeps no change history, so feeds stay append-only\nhelp: use `--local`"
            );
        }
        observer(Event::Note(&format!("change history is on for {}", label(&table))));
        if definition.primary_key.is_empty() {
            observer(Event::Warning(&format!(
                "{} has no primary key, so its feed stays append-only",
                label(&table)
            )));
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) }
}

/// A name of two parts is a table if there is one, and else a project's dataset.
async fn base_tables(client: &Client, target: &str) -> anyhow::Result<Vec<TableName>> {
    let (project, dataset) = match target.rsplit_once(['.', ':']) {
        None => (client.project().await?, target),
        Some((project, dataset)) => {
            let is_table = target.matches(['.', ':']).count() > 1;
            match table_name(client, target).await {
                Ok(table)
                    if is_table
                        || client.table(&table).await.map_err(needs(DATA_EDITOR))?.is_some() =>
                {
                    let is_base = existing(client, &table).await?.table.kind == RelationKind::Table;
                    return is_base
                        .then(|| vec![table])
                        .with_context(|| format!("{target} is not a base table"));
                }
                _ => (project, dataset),
            }
        }
    };
    let tables = client.tables(project, dataset).await.map_err(needs(DATA_EDITOR))?;
    let tables = tables.with_context(|| format!("there is no table or dataset `{target}`"))?;
    Ok(tables.into_iter().filter(|(_, kind)| *kind == RelationKind::Table).map(|it| it.0).collect())
}

pub(super) async fn is_on(
    client: &Client,
    name: &TableName,
    definition: &Definition,
) -> anyhow::Result<bool> {
    let [project, dataset] = [&name.project, &name.dataset].map(|it| quote::identifier(it));
    // Every column, since a server with no change history lacks the one that is wanted.
    let sql = format!(
        "SELECT * FROM {project}.{dataset}.INFORMATION_SCHEMA.TABLES WHERE table_name = {}",
        quote::string(&name.table)
    );
    let job =
        client.run_repeatable(&sql, &definition.location).await.map_err(needs(DATA_VIEWER))?;
    let result = client.rows(&job, None).await?;
    let column = result.columns.iter().position(|it| it.is_named("is_change_history_enabled"));
    let cell = column.zip(result.rows.first()).and_then(|(column, row)| row.get(column));
    Ok(cell.and_then(Value::as_str) == Some("YES"))
}

impl Source<'_> {
    pub async fn now(self) -> anyhow::Result<Timestamp> {
        let job = self.query("SELECT CURRENT_TIMESTAMP()".to_owned()).await?;
        let result = self.feed.client.rows(&job, None).await?;
        instant(result.rows.first().and_then(|row| row.first()))
    }

    pub async fn read(
        self,
        mode: Mode,
        window: Range<Timestamp>,
        output: &mut Output,
    ) -> anyhow::Result<()> {
        let Feed { client, table, compares, .. } = self.feed;
        let job = match client
            .run_repeatable(&self.sql(mode, &window), &self.definition.location)
            .await
        {
            Ok(job) => job,
            Err(
                failure @ Failure { cause: Cause::Syntax | Cause::Analysis | Cause::Other, .. },
            ) => {
                // An emulator that has no such function costs nothing to scan.
                let is_unheard_of = failure.cause != Cause::Other && !client.profile().is_google();
                if *compares || is_unheard_of {
                    return compare::read(self, mode, window, output).await;
                }
                bail!(
                    "could not read the history of {} from {} to {}: {failure}\n{RESYNC}\n\
                     help: or pass `--compare`, which scans the table twice for such a window",
                    label(table),
                    window.start,
                    window.end
                );
            }
            Err(failure) => return Err(needs(DATA_VIEWER)(failure)),
        };
        let mut pages = client.pages(&job);
        while let Some(page) = pages.next(PAGE_ROWS).await? {
            let names = page.columns.iter().skip(2).map(|column| column.name.clone()).collect_vec();
            let changes = page.rows.iter().map(|row| {
                let change = row.first().and_then(Value::as_str).and_then(Change::parse);
                Ok((
                    change.context("a change has an unknown type")?,
                    instant(row.get(1))?,
                    &row[2..],
                ))
            });
            let changes = changes.collect::<anyhow::Result<Vec<_>>>()?;
            Lines::new(self.feed, self.definition, &names).write(changes, output).await?;
        }
        Ok(())
    }

    pub async fn query(self, sql: String) -> anyhow::Result<JobRef> {
        self.feed
            .client
            .run_repeatable(&sql, &self.definition.location)
            .await
            .map_err(needs(DATA_VIEWER))
    }

    /// In the order of commits. Within one, deletions come first: a key may be freed and taken again.
    fn sql(self, mode: Mode, window: &Range<Timestamp>) -> String {
        let definition = self.definition;
        let columns =
            definition.table.columns.iter().map(|it| quote::identifier(&it.name)).join(", ");
        let filter = any_partition(definition).filter(|filter| !filter.contains("_PARTITIONTIME"));
        let select = |function: &str| {
            format!(
                "SELECT {CHANGE_TYPE} AS _iio_change, {CHANGE_TIMESTAMP} AS _iio_time, {columns} \
                 FROM {function}(TABLE {}, {}, {}) WHERE {}",
                self.feed.table,
                literal(window.start),
                literal(window.end),
                filter.as_deref().unwrap_or("TRUE"),
            )
        };
        // An update comes with a deletion of its old row, which matters only if the key has changed.
        let key = definition.primary_key.iter().map(|name| quote::identifier(name)).join(", ");
        let without_old_rows = format!(
            "QUALIFY NOT (_CHANGE_IS_FOR_UPDATE AND {CHANGE_TYPE} = 'DELETE' AND \
             COUNTIF({CHANGE_TYPE} = 'UPDATE') OVER (PARTITION BY {CHANGE_TIMESTAMP}, {key}) > 0)"
        );
        let (appends, changes) = (select("APPENDS"), select("CHANGES"));
        let rows = match mode {
            Mode::Appends => appends,
            Mode::Changes => format!("{changes} {without_old_rows}"),
            Mode::Both => {
                format!(
                    "({appends}) UNION ALL ({changes} AND {CHANGE_TYPE} != 'INSERT' {without_old_rows})"
                )
            }
        };
        format!("SELECT * FROM ({rows}) ORDER BY _iio_time, _iio_change")
    }
}

/// A condition that every row meets, for a table that requires one on its partitions.
pub(super) fn any_partition(Definition { table, .. }: &Definition) -> Option<String> {
    let column = match table.partitioning.as_ref().filter(|_| table.requires_partition_filter)? {
        Partitioning::Time { field: None, .. } => "_PARTITIONTIME".to_owned(),
        Partitioning::Time { field: Some(field), .. } | Partitioning::Range { field, .. } => {
            quote::identifier(field)
        }
    };
    Some(format!("({column} IS NULL OR {column} IS NOT NULL)"))
}

pub(super) fn literal(instant: Timestamp) -> String {
    format!("TIMESTAMP '{}+00:00'", instant.strftime("%Y-%m-%d %H:%M:%S%.6f"))
}

fn instant(cell: Option<&Value>) -> anyhow::Result<Timestamp> {
    match cell.map(|cell| &cell.kind) {
        Some(Kind::Timestamp(utc)) => Ok(Offset::UTC.to_timestamp(*utc)?),
        _ => bail!("BigQuery gave no timestamp where one was due"),
    }
}
