//! What the pooler asks of BigQuery. Names are quoted, and times are parsed before they get here.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::civil::DateTime;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::OnceCell;

use crate::base::{
    Column, Granularity, Kind, Partitioning, ScalarType, Table, TableName, Value, quote,
};
use crate::gateway::records::Layout;
use crate::gateway::{Error, Result, Time, Window};
use crate::warehouse::{Cause, Client, Definition, Failure};

/// Which tables have their change history on. One query answers for a whole dataset.
#[derive(Default)]
pub(super) struct Flags(Mutex<FxHashMap<[Arc<str>; 2], Arc<Enabled>>>);

type Enabled = OnceCell<Result<FxHashSet<String>>>;

/// What a table is partitioned by, if that is a time.
pub(super) struct TimeColumn {
    granularity: Granularity,
    /// The start of a row's partition.
    start: String,
    /// Holds for every row, and satisfies `require_partition_filter`.
    filter: String,
}

/// Runs a statement that is safe to repeat.
pub(in crate::gateway) async fn query(
    client: &Client,
    sql: &str,
    location: &Option<String>,
) -> Result<Vec<Vec<Value>>> {
    let job = client.run_repeatable(sql, location).await?;
    Ok(client.rows(&job, None).await?.rows)
}

pub(in crate::gateway) async fn clock(client: &Client) -> Result<Time> {
    let rows = query(client, "SELECT CURRENT_TIMESTAMP()", &None).await?;
    let now = rows.first().and_then(|row| moment(row.first()?));
    Ok(Time(now.ok_or_else(|| Failure::new(Cause::Other, "BigQuery did not tell the time"))?))
}

pub(in crate::gateway) async fn definition(
    client: &Client,
    table: &TableName,
) -> Result<Definition> {
    let missing = || Failure::new(Cause::NotFound, format!("there is no table {table}"));
    Ok(client.definition(table).await?.ok_or_else(missing)?)
}

pub(super) async fn switch_on(
    client: &Client,
    table: &TableName,
    location: &Option<String>,
) -> Result<()> {
    let sql = format!("ALTER TABLE {table} SET OPTIONS (enable_change_history = TRUE)");
    query(client, &sql, location).await.map(drop)
}

impl Flags {
    pub async fn is_on(
        &self,
        client: &Client,
        table: &TableName,
        location: &Option<String>,
    ) -> Result<bool> {
        let enabled = self
            .0
            .lock()
            .entry([table.project.clone(), table.dataset.clone()])
            .or_default()
            .clone();
        let read = async {
            let [project, dataset] =
                [&table.project, &table.dataset].map(|it| quote::identifier(it));
            let sql = format!(
                "SELECT table_name FROM {project}.{dataset}.INFORMATION_SCHEMA.TABLES \
                 WHERE is_change_history_enabled = 'YES'"
            );
            Ok(query(client, &sql, location)
                .await?
                .iter()
                .flatten()
                .map(Value::to_string)
                .collect())
        };
        let enabled = enabled.get_or_init(|| read).await.as_ref().map_err(Error::clone)?;
        Ok(enabled.contains(&*table.table))
    }
}

/// An update gives its old row too, so a row that moves marks both of its partitions.
pub(super) async fn changes(
    client: &Client,
    table: &TableName,
    definition: &Definition,
    column: &TimeColumn,
    window: [Time; 2],
) -> Result<Window> {
    let ([start, end], TimeColumn { start: partition, filter, .. }) =
        (window.map(Time::literal), column);
    let [inserted, updated, deleted] =
        ["INSERT", "UPDATE", "DELETE"].map(|it| format!("COUNTIF(_CHANGE_TYPE = '{it}')"));
    let sql = format!(
        "SELECT {partition}, COUNT(*), {inserted}, {updated}, {deleted}\n\
         FROM CHANGES(TABLE {table}, {start}, {end}){filter}\nGROUP BY 1"
    );
    let rows = query(client, &sql, &definition.location).await?;
    // The NULL partition has no id, so a change in it is a change in all.
    let ids = rows.iter().map(|row| Some(partition_id(column.granularity, moment(row.first()?)?)));
    let ids = ids.collect::<Option<BTreeSet<_>>>().map(Vec::from_iter);
    let [rows_changed, rows_insert, rows_update, rows_delete] =
        [1, 2, 3, 4].map(|index| rows.iter().map(|row| row.get(index)?.as_int()).sum());
    let window = Window::of(Layout::of(&definition.table), ids);
    Ok(Window { rows_changed, rows_insert, rows_update, rows_delete, ..window })
}

/// The start of each partition that has rows. `None` if there is no such table, or it has no time
/// partitions. It reads the column: `INFORMATION_SCHEMA.PARTITIONS` lacks rows that were just streamed.
pub async fn partitions_of(
    client: &Client,
    table: &TableName,
) -> Result<Option<(Granularity, Vec<DateTime>)>> {
    let Some(definition) = client.definition(table).await? else { return Ok(None) };
    let Some(TimeColumn { granularity, start, filter }) = TimeColumn::of(&definition.table) else {
        return Ok(None);
    };
    let rows = query(
        client,
        &format!("SELECT DISTINCT {start} FROM {table}{filter}"),
        &definition.location,
    )
    .await?;
    Ok(Some((granularity, rows.iter().flatten().filter_map(moment).collect())))
}

/// How the log names the partition that starts at `start`.
pub fn partition_id(granularity: Granularity, start: DateTime) -> String {
    match granularity {
        Granularity::Hour => format!("{} {}", start.date(), start.time()),
        _ => start.date().to_string(),
    }
}

fn moment(value: &Value) -> Option<DateTime> {
    match value.kind {
        Kind::Date(date) => Some(date.into()),
        Kind::DateTime(moment) | Kind::Timestamp(moment) => Some(moment),
        _ => None,
    }
}

impl TimeColumn {
    pub fn of(table: &Table) -> Option<TimeColumn> {
        let Some(Partitioning::Time { field, granularity }) = &table.partitioning else {
            return None;
        };
        let (name, data_type) = match field {
            Some(field) => (
                quote::identifier(field),
                Column::find(&table.columns, field)?.data_type.as_scalar()?,
            ),
            None => ("_PARTITIONTIME".to_owned(), ScalarType::Timestamp),
        };
        let filter = format!("\nWHERE {name} IS NULL OR {name} >= {data_type} '0001-01-01'");
        Some(TimeColumn {
            granularity: *granularity,
            start: format!("{data_type}_TRUNC({name}, {})", granularity.as_str().to_uppercase()),
            filter: if table.requires_partition_filter { filter } else { String::new() },
        })
    }
}

impl Layout {
    pub(super) fn of(table: &Table) -> Layout {
        let (kind, field, granularity) = match &table.partitioning {
            Some(Partitioning::Time { field: Some(field), granularity }) => {
                ("time", Some(&**field), Some(granularity))
            }
            Some(Partitioning::Time { field: None, granularity }) => {
                let field = if *granularity == Granularity::Hour {
                    "_PARTITIONTIME"
                } else {
                    "_PARTITIONDATE"
                };
                ("ingestion", Some(field), Some(granularity))
            }
            Some(Partitioning::Range { field, .. }) => ("integer", Some(&**field), None),
            None => ("none", None, None),
        };
        Layout {
            partition_type: Some(kind.to_owned()),
            partition_granularity: granularity.map(|it| it.as_str().to_owned()),
            partition_field: field.map(str::to_owned),
        }
    }
}
