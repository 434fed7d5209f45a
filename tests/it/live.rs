//! The cases, and each form of SQL that only BigQuery can vouch for, against a real project.
//!
//! These are built only with the feature `live`, and run by `scripts/test-live`.

use dbt_fanout::project::yaml;
use dbt_fanout::warehouse::{Client, JobRef, Profile, Query, Work};
use serde_json::json;

use crate::cases::{for_each_case, refuses_only_errors, steps};
use crate::fixture::{Shop, daily, fan_out};
use crate::support::{block_on, emulator};

/// With a dataset of its own, which goes when the shop does.
fn shop() -> Shop {
    let written =
        std::env::var("DBT_FANOUT_LIVE_TARGET").expect("scripts/test-live names the target");
    let (mut target, dataset) = (
        json!(yaml::parse_mapping(&written).unwrap()),
        format!("dbt_fanout_test_{}", emulator::dataset_name()),
    );
    target["dataset"] = json!(dataset);
    let client = Client::new(Profile::parse(&(&target).into()).unwrap()).unwrap();
    block_on(client.ensure_dataset(target["project"].as_str().unwrap(), &dataset)).unwrap();
    let connection = Connection { client, dataset: dataset.clone() };
    Shop::elsewhere(target, dataset, move |sql| connection.query(sql)).setting("job_retries", 1)
}

struct Connection {
    client: Client,
    dataset: String,
}

impl Connection {
    fn query(&self, sql: &str) -> Vec<Vec<Option<String>>> {
        let (client, job) = (&self.client, JobRef::fresh(None));
        let job =
            block_on(client.run(&job, &Work::Query(Query::new(sql)), &Default::default())).unwrap();
        assert!(job.failure.is_none(), "{sql}: {:?}", job.failure);
        if !sql.starts_with("select") {
            return Vec::new();
        }
        let rows = block_on(client.rows(&job.reference, None)).unwrap().rows;
        rows.iter()
            .map(|row| row.iter().map(|cell| (!cell.is_null()).then(|| cell.to_string())).collect())
            .collect()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.query(&format!("drop schema {} cascade", self.dataset));
    }
}

#[test]
fn cases() {
    for_each_case(include_str!("../cases/config.yml"), shop, refuses_only_errors);
    for_each_case(include_str!("../cases/fanout.yml"), shop, steps);
    for_each_case(include_str!("../cases/project.yml"), shop, steps);
}

/// A required filter fails whatever cannot prune: the null-safe keys, the NULL partition, the look-up of
/// moved keys, the comparison of structs and the check for doubled keys are all in this one script.
#[test]
fn a_guarded_merge_passes_a_required_partition_filter() {
    let config = "unique_key=['id', 'k'], merge_skip_unchanged=true, partition_by={'field': 'ts', 'data_type': 'timestamp'}, require_partition_filter=true";
    let sql = "select @n as id, nullif(@n, 1) as k, if(@n = 3, null, timestamp_seconds({{ var('at') }})) as ts";
    let shop = shop().model(&fan_out(3, config, "", sql));
    for (at, batch) in [(1_700_000_000, "1"), (1_700_000_000, "3"), (1_710_000_000, "2")] {
        shop.run_with(&["run", "--vars", &format!("{{at: {at}}}"), "--batch", batch]).succeeds();
        assert_eq!(shop.rows("select count(*) from $ds.m where ts is null or ts is not null"), "3");
    }
    shop.run_with(&["run", "--vars", "{at: 1}", "--dry-run"]).succeeds();
}

#[test]
fn an_overwrite_prunes_on_each_type_of_column() {
    for data_type in ["date", "datetime", "timestamp"] {
        let model = daily(
            "require_partition_filter=true",
            &format!("select cast(@day as {data_type}) as dt"),
        );
        let shop =
            shop().model(&model.replace("'dt'}", &format!("'dt', 'data_type': '{data_type}'}}")));
        for line in ["run", "run --batch 2", "run --dry-run", "run --full-refresh"] {
            shop.run(line).succeeds();
            assert_eq!(
                shop.rows("select count(*) from $ds.m where dt is null or dt is not null"),
                "3"
            );
        }
    }
}

#[test]
fn a_table_of_another_layout_is_swapped_by_renaming() {
    let shop = shop().model(&daily("", "select @day as dt"));
    shop.query("create table $ds.m as select 1 as n");
    shop.run("run --full-refresh").succeeds();
    assert_eq!((shop.rows("select count(dt) from $ds.m"), shop.tables()), ("3".into(), "m".into()));
}

#[test]
fn an_interval_is_a_parameter() {
    let config = "materialized='incremental_ext', execute_ext={'variable_set_values': [{'i': '0-0 3 0:0:0'}], 'variable_set_types': {'i': 'INTERVAL'}}";
    let shop =
        shop().model(&format!("{{{{ config({config}) }}}} select extract(day from @i) as n"));
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select n from $ds.m"), "3");
}

#[test]
fn the_children_of_a_failed_script_tell_what_it_committed() {
    let script = "create temp table t as select @n as n; assert @n != 1; insert into {{ this }} select n from t; assert false";
    let shop = shop().model(&fan_out(2, "materialized='script'", "", script));
    shop.query("create table $ds.m (n int64)");
    shop.run("run").fails();
    shop.run("retry").fails();
    assert_eq!(
        (shop.set_results("attempts"), shop.rows("select n from $ds.m")),
        (json!([2, 1]), "2".into())
    );
}

#[test]
fn a_hundred_workers_get_through_the_dml_queue() {
    let shop =
        shop().model(&fan_out(100, "unique_key='n'", "'worker_pool_size': -1", "select @n as n"));
    shop.run("run").succeeds();
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select count(*) from $ds.m"), "100");
}
