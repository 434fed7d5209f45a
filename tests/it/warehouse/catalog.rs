//! Datasets, tables and their metadata on the emulator.

use dbt_fanout::base::{Granularity, Partitioning, RelationKind, TableName};
use dbt_fanout::warehouse::{ColumnMetadata, Metadata, Query};
use itertools::Itertools;
use serde_json::Value as Json;

use super::{client, select, sql, succeed, table};
use crate::support::emulator::{PROJECT, dataset, dataset_name, endpoint, query};
use crate::support::{block_on, http};

fn resource(path: &str) -> Json {
    let url = format!("{}/bigquery/v2/projects/{PROJECT}/datasets/{path}", endpoint());
    block_on(async { http().get(url).send().await?.json().await }).unwrap()
}

#[test]
fn datasets_and_tables_come_and_go() {
    let (client, dataset) = (client(), dataset_name());
    assert_eq!(block_on(client.tables(PROJECT, &dataset)).unwrap(), None);
    let racing = (0..4).map(|_| client.ensure_dataset(PROJECT, &dataset));
    for location in block_on(futures_util::future::join_all(racing)) {
        assert_eq!(location.unwrap().as_deref(), Some("US"));
    }
    assert!(block_on(client.datasets(PROJECT)).unwrap().contains(&dataset));

    query(&format!("CREATE TABLE {dataset}.t (n INT64); CREATE VIEW {dataset}.v AS SELECT 1 n"));
    let (t, v) = (table(&dataset, "t"), table(&dataset, "v"));
    let listed = block_on(client.tables(PROJECT, &dataset)).unwrap().unwrap();
    assert_eq!(listed, [(t.clone(), RelationKind::Table), (v, RelationKind::View)]);
    assert!(!block_on(client.has_row_access_policies(&t)).unwrap());
    query(&format!("CREATE ROW ACCESS POLICY p ON {dataset}.t FILTER USING (n = 1)"));
    assert!(block_on(client.has_row_access_policies(&t)).unwrap());
    for _ in 0..2 {
        block_on(client.delete_table(&t)).unwrap();
        assert_eq!(block_on(client.table(&t)).unwrap(), None);
    }
    assert!(block_on(client.delete_table(&table(&dataset, ".."))).is_err());
}

#[test]
fn a_tables_layout_is_read_also_after_a_rename() {
    let (client, dataset) = (client(), dataset());
    query(&format!(
        "CREATE TABLE {dataset}.old (ts TIMESTAMP, n INT64)
         PARTITION BY TIMESTAMP_TRUNC(ts, HOUR) CLUSTER BY n
         OPTIONS (require_partition_filter = TRUE,
           expiration_timestamp = TIMESTAMP '2999-01-01 00:00:00+00');
         ALTER TABLE {dataset}.old RENAME TO t;
         CREATE TABLE {dataset}.r (n INT64) PARTITION BY RANGE_BUCKET(n, GENERATE_ARRAY(-10, 90, 10))"
    ));
    let read = |name| block_on(client.table(&table(&dataset, name))).unwrap().unwrap();
    let (t, granularity) = (read("t"), Granularity::Hour);
    assert_eq!(t.partitioning, Some(Partitioning::Time { field: Some("ts".into()), granularity }));
    assert_eq!((t.clustering, t.requires_partition_filter), (vec!["n".into()], true));
    assert_eq!(t.expires, "2999-01-01T00:00Z".parse().ok());
    let range = Partitioning::Range { field: "n".into(), start: -10, end: 90, interval: 10 };
    assert_eq!(read("r").partitioning, Some(range));
}

#[test]
fn any_project_id_works() {
    let client = client();
    for project in ["My_Project", "example.com:shop", "emulator"] {
        let dataset = dataset_name();
        block_on(client.ensure_dataset(project, &dataset)).unwrap();
        let name = TableName { project: project.into(), ..table(&dataset, "t") };
        succeed(&client, &sql(&format!("CREATE TABLE {name} AS SELECT 7 AS n")));
        assert_eq!(select(&client, &format!("SELECT n FROM {name}")), ["7"]);
        assert!(block_on(client.table(&name)).unwrap().is_some());
    }
}

#[test]
fn descriptions_and_labels_are_kept_when_columns_are_added() {
    let (client, dataset) = (client(), dataset());
    let name = table(&dataset, "t");
    query(&format!(
        "CREATE TABLE {name} AS SELECT STRUCT(1 AS City) AS home, [STRUCT(2 AS a)] AS l"
    ));
    let column = |path: &str| ColumnMetadata {
        path: path.into(),
        description: Some(format!("about \"{path}\"")),
        policy_tags: None,
    };
    let metadata = Metadata {
        description: Some("it's mine".into()),
        columns: vec![column("HOME.city"), column("missing")],
    };
    block_on(client.update_table(&name, &metadata)).unwrap();

    let model =
        "SELECT 1 AS n, STRUCT('z' AS zip, 1 AS city) AS home, [STRUCT(2 AS a, 3 AS b)] AS l";
    let columns = block_on(client.dry_run(&Query::new(model))).unwrap().columns;
    block_on(client.add_columns(&name, &columns)).unwrap();
    assert_eq!(
        block_on(client.table(&name)).unwrap().unwrap().columns.iter().join(", "),
        "`home` STRUCT<`City` INT64, `zip` STRING>, `l` ARRAY<STRUCT<`a` INT64, `b` INT64>>, `n` INT64"
    );
    let table = resource(&format!("{dataset}/tables/t"));
    assert_eq!(table["schema"]["fields"][0]["fields"][0]["description"], "about \"HOME.city\"");
    assert_eq!(table["description"], "it's mine");
}
