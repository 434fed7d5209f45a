//! `write_bq`: a copy of pooling's results in a BigQuery table.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::pooler::query;
use super::{Pooled, Result, Status};
use crate::base::{TableName, quote};
use crate::warehouse::Client;

const COLUMNS: [(&str, &str); 14] = [
    ("full_table_name", "STRING"),
    ("status", "STRING"),
    ("delta_start", "TIMESTAMP"),
    ("delta_end", "TIMESTAMP"),
    ("partition_type", "STRING"),
    ("partition_granularity", "STRING"),
    ("partition_field", "STRING"),
    ("partition_ids", "ARRAY<STRING>"),
    ("partitions_changed_cnt", "INT64"),
    ("rows_changed", "INT64"),
    ("rows_insert", "INT64"),
    ("rows_update", "INT64"),
    ("rows_delete", "INT64"),
    ("error", "STRING"),
];
/// Keeps a statement well within BigQuery's limit of 1 MB.
const STATEMENT_BYTES: usize = 500_000;

/// Appends the results that were logged to `mirror`, which is created if it is missing.
pub async fn mirror(client: &Client, mirror: &TableName, results: &[Pooled]) -> Result<()> {
    if client.table(mirror).await?.is_none() {
        let columns =
            COLUMNS.iter().map(|(name, data_type)| format!("{name} {data_type}")).join(", ");
        query(
            client,
            &format!("CREATE TABLE IF NOT EXISTS {mirror} ({columns}, pooled_at TIMESTAMP)"),
            &None,
        )
        .await?;
    }
    let names = COLUMNS.iter().map(|(name, _)| name).join(", ");
    let logged =
        results.iter().filter(|it| !matches!(it.status, Status::Skipped | Status::NotFound));
    let mut statements: Vec<String> = Vec::new();
    for row in logged.map(row) {
        match statements.last_mut().filter(|sql| sql.len() + row.len() < STATEMENT_BYTES) {
            Some(sql) => sql.extend([",\n", &row]),
            None => {
                statements.push(format!("INSERT INTO {mirror} ({names}, pooled_at) VALUES\n{row}"))
            }
        }
    }
    for sql in statements {
        query(client, &sql, &None).await?;
    }
    Ok(())
}

fn row(pooled: &Pooled) -> String {
    let record = json!(pooled);
    let mut values = COLUMNS
        .iter()
        .map(|(name, data_type)| format!("CAST({} AS {data_type})", literal(&record[name])));
    format!("({}, CURRENT_TIMESTAMP())", values.join(", "))
}

fn literal(value: &Json) -> String {
    match value {
        Json::String(text) => quote::string(text),
        Json::Array(items) => format!("ARRAY<STRING>[{}]", items.iter().map(literal).join(", ")),
        other => other.to_string(),
    }
}
