//! Where the emulator has been made to do as BigQuery does.

use dbt_fanout::base::TableName;
use dbt_fanout::warehouse::{Client, Overrides};

use crate::support::block_on;
use crate::support::emulator::{self, PROJECT, query, try_query};

#[test]
fn a_merge_may_have_the_required_partition_filter_in_its_condition() {
    let table = format!("{}.t", emulator::dataset());
    query(&format!(
        "CREATE TABLE {table} (id INT64, day DATE) PARTITION BY day \
         OPTIONS (require_partition_filter = TRUE)"
    ));
    let merge = |filter: &str| {
        try_query(&format!(
            "MERGE {table} t USING (SELECT 1 AS id, DATE '2026-09-01' AS day) s \
             ON t.id = s.id AND {filter} WHEN NOT MATCHED THEN INSERT ROW"
        ))
    };
    merge("t.day = '2026-09-01'").unwrap();
    assert!(merge("TRUE").unwrap_err().contains("Cannot query over table"));
    assert_eq!(query(&format!("SELECT id FROM {table} WHERE day IS NOT NULL")).len(), 1);
}

#[test]
fn change_history_has_bigquerys_limits() {
    let table = format!("{}.t", emulator::dataset());
    query(&format!("CREATE TABLE {table} (id INT64); INSERT INTO {table} VALUES (1)"));
    let read = |function: &str, start: i32, end: i32| {
        let [start, end] = [start, end]
            .map(|hours| format!("TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {hours} HOUR)"));
        let rows = try_query(&format!("SELECT id FROM {function}(TABLE {table}, {start}, {end})"));
        rows.map(|rows| rows.len())
    };
    assert_eq!(read("APPENDS", -100, 0), Ok(1));
    assert!(read("APPENDS", -200, 0).unwrap_err().contains("time travel"));
    assert!(read("APPENDS", -1, 1).unwrap_err().contains("future"));
    assert!(read("CHANGES", -1, 0).unwrap_err().contains("not enabled"));
    query(&format!("ALTER TABLE {table} SET OPTIONS (enable_change_history = TRUE)"));
    assert_eq!(read("CHANGES", -1, 0), Ok(1));
    assert!(read("CHANGES", -25, 0).unwrap_err().contains("one day"));
}

#[test]
fn a_snapshot_is_of_the_time_asked_for() {
    let dataset = emulator::dataset();
    query(&format!("CREATE TABLE {dataset}.t AS SELECT 1 AS id"));
    let then = jiff::Timestamp::now();
    query(&format!("UPDATE {dataset}.t SET id = 2 WHERE TRUE"));
    let overrides = Overrides {
        project: Some(PROJECT.into()),
        http_endpoint: Some(emulator::endpoint().into()),
        grpc_endpoint: Some(emulator::storage_endpoint().into()),
        ..Overrides::default()
    };
    let client = Client::new(overrides.apply(None).unwrap()).unwrap();
    let table = TableName { project: PROJECT.into(), dataset: dataset.into(), table: "t".into() };
    let rows = block_on(async { client.storage()?.snapshot(&table, then, "").await?.next().await });
    assert_eq!(rows.unwrap(), Some(vec![vec![1.into()]]));
}
