//! What dbt builds besides fan-outs: other strategies, snapshots, tests, contracts and hooks.

use serde_json::{Value as Json, json};

use crate::fixture::Shop;
use crate::support::stand_in::{Backend, Config, StandIn};

const FROM_SOURCE: &str = "select * from {{ source('raw', 'src') }}";

fn incremental(config: &str, sql: &str) -> Shop {
    Shop::new().model(&format!("{{{{ config(materialized='incremental', {config}) }}}}\n{sql}"))
}

fn statuses(shop: &Shop) -> Json {
    let results = shop.results();
    let status = |it: &Json| {
        (
            it["unique_id"].as_str().unwrap().split('.').nth(2).unwrap().to_owned(),
            it["status"].clone(),
        )
    };
    Json::Object(results["results"].as_array().unwrap().iter().map(status).collect())
}

#[test]
fn insert_overwrite_replaces_the_partitions_that_it_has_rows_for_or_lists() {
    for (partition_by, rows) in [
        ("{'field': 'dt'}", "1, 3, 20"),
        ("{'field': 'dt', 'copy_partitions': true}", "1, 3, 20"),
        ("{'field': 'dt'}, partitions=[\"date '2026-09-02'\", \"date '2026-09-03'\"]", "1, 20"),
        ("{'field': 'dt', 'granularity': 'month'}", "20"),
        (
            "{'field': 'v', 'data_type': 'int64', 'range': {'start': 2, 'end': 99, 'interval': 50}}",
            "20",
        ),
    ] {
        let shop = incremental(
            &format!("incremental_strategy='insert_overwrite', partition_by={partition_by}"),
            FROM_SOURCE,
        );
        shop.query("create table $ds.src as select date_add(date '2026-08-31', interval v day) as dt, v from unnest([1, 2, 3]) as v");
        shop.run("run").succeeds();
        shop.query("create or replace table $ds.src as select date '2026-09-02' as dt, 20 as v");
        shop.run("run").succeeds();
        assert_eq!(
            (shop.rows("select v from $ds.m order by v"), shop.tables()),
            (rows.into(), "m, src".into()),
            "{partition_by}"
        );
    }
}

#[test]
fn the_latest_partition_is_declared_for_a_model_that_uses_it() {
    let sql = "select {{ 'date_add(_dbt_max_partition, interval 1 day)' if is_incremental() else \"date '2026-09-01'\" }} as dt";
    let shop =
        incremental("incremental_strategy='insert_overwrite', partition_by={'field': 'dt'}", sql);
    shop.run("run").succeeds();
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select dt from $ds.m order by dt"), "2026-09-01, 2026-09-02");
}

#[test]
fn delete_and_insert_keeps_all_the_rows_of_a_key() {
    let shop = incremental("incremental_strategy='delete+insert', unique_key='id'", FROM_SOURCE);
    shop.query("create table $ds.m as select 1 id, 'old' v union all select 2, 'old'; create table $ds.src as select 1 id, 'a' v union all select 1, 'b'");
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select * from $ds.m order by 1, 2"), "1 a, 1 b, 2 old");
}

#[test]
fn a_microbatch_filters_its_inputs_to_each_batch() {
    let config = "incremental_strategy='microbatch', event_time='ts', batch_size='day', begin='2026-09-01', partition_by={'field': 'ts', 'data_type': 'timestamp'}";
    let shop = incremental(
        config,
        "select ts, (select count(*) from {{ ref('events') }}) * {{ var('by', 1) }} as n from {{ ref('events') }}",
    );
    shop.write("models/events.sql", "{{ config(event_time='ts') }} select timestamp_add(timestamp '2026-09-01', interval h hour) as ts from unnest([0, 23, 24, 50]) as h");
    shop.run("run --event-time-start 2026-09-01 --event-time-end 2026-09-04")
        .succeeds()
        .says("3 sets");
    shop.run("run --event-time-start 2026-09-02 --event-time-end 2026-09-03 --vars by:\t10")
        .succeeds();
    assert_eq!(shop.rows("select n from $ds.m order by ts"), "2, 2, 10, 1");
    shop.run("run --event-time-start 2026-09-02 --event-time-end 2026-09-03 --full-refresh")
        .fails()
        .says("would erase");
    shop.run("run -s m").succeeds().says("2 sets");
}

/// The two go on with each other's table, and leave the same history as dbt alone.
#[test]
fn snapshots_agree_with_dbts() {
    let configs = [
        "strategy='timestamp', updated_at='ts', hard_deletes='invalidate'",
        "strategy='check', check_cols='all', hard_deletes='new_record', dbt_valid_to_current=\"timestamp '9999-01-01'\"",
        "strategy='check', check_cols=['v'], updated_at='ts', snapshot_meta_column_names={'dbt_updated_at': 'seen'}",
    ];
    let shop = Shop::new();
    for (owner, (index, config)) in
        itertools::iproduct!(["ours", "theirs"], configs.iter().enumerate())
    {
        let block = format!(
            "{{% snapshot {owner}{index} %}}{{{{ config(unique_key='id', tags='{owner}', {config}) }}}} {FROM_SOURCE} {{% endsnapshot %}}"
        );
        shop.write(&format!("snapshots/{owner}{index}.sql"), &block);
    }
    // This only warns, and reads a schema that the emulator does not give for no rows.
    shop.write("macros/quiet.sql", "{% macro check_time_data_types(sql) %}{% endmacro %}");
    let versions = [
        "(1, 'a', 1), (2, 'b', 1), (3, null, 1)",
        "(1, 'z', 2), (3, 'c', 2), (4, 'd', 2)",
        "(1, 'z', 3), (2, 'b', 3), (4, null, 3)",
    ];
    shop.query("create table $ds.src (id int64, v string, ts timestamp)");
    for (round, rows) in versions.iter().enumerate() {
        let rows = rows.replace(
            &format!(", {})", round + 1),
            &format!(", timestamp '2026-09-0{}')", round + 1),
        );
        shop.query(&format!("delete from $ds.src where true; insert into $ds.src values {rows}"));
        let by_dbt = if round == 1 { "tag:theirs tag:ours" } else { "tag:theirs" };
        crate::adapter::dbt(&shop, &["snapshot", "-s", by_dbt]).succeeds();
        if round != 1 {
            shop.run("snapshot -s ours0 ours1 ours2").succeeds();
        }
    }
    let columns = [
        "dbt_scd_id, dbt_valid_from, dbt_valid_to is null",
        "dbt_is_deleted, dbt_valid_to = '9999-01-01'",
        "dbt_scd_id, seen, dbt_valid_to",
    ];
    for (index, columns) in columns.iter().enumerate() {
        let [ours, theirs] = ["ours", "theirs"].map(|owner| {
            shop.rows(&format!(
                "select id, v, {columns} from $ds.{owner}{index} order by id, dbt_valid_from"
            ))
        });
        assert!(ours.split(", ").count() >= 7, "{ours}");
        assert_eq!(ours, theirs);
    }
}

#[test]
fn data_tests_warn_fail_and_store_their_rows() {
    let shop = Shop::new().model("select n from unnest([1, 1, 2, 2, 3]) as n");
    let tests = "[{unique: {name: many, config: {error_if: '> 2'}}}, {unique: {name: some, config: {where: n > 2}}}, \
                 {accepted_values: {name: odd, arguments: {values: [1, 3], quote: false}, config: {store_failures: true}}}]";
    shop.write(
        "models/schema.yml",
        &format!("models: [{{name: m, columns: [{{name: n, data_tests: {tests}}}]}}]"),
    );
    shop.run("build").fails().says("got 1 result");
    assert_eq!(
        statuses(&shop),
        json!({"m": "success", "many": "warn", "some": "pass", "odd": "fail"})
    );
    assert_eq!(shop.rows("select value_field from $ds_dbt_test__audit.odd"), "2");
}

#[test]
fn a_unit_test_runs_before_its_model_and_shows_the_difference() {
    let shop = Shop::new().model("{{ config(materialized='table') }} select id, array_length(tags) * {{ var('by', 1) }} as n, place.city from {{ ref('up') }}");
    shop.write(
        "models/up.sql",
        "select 1 as id, ['a'] as tags, struct('x' as city) as place, current_date() as other",
    );
    let test = |n| {
        let given = "[{input: ref('up'), rows: [{id: 7, tags: [a, b], place: {city: \"it's\"}}, {id: 8, tags: '[\"c\"]'}]}]";
        let expect = format!("{{format: csv, rows: \"id,n,city\\n7,{n},it's\\n8,10,\"}}");
        format!(
            "unit_tests: [{{name: u, model: m, overrides: {{vars: {{by: 10}}}}, given: {given}, expect: {expect}}}]"
        )
    };
    shop.write("models/schema.yml", &test(21));
    shop.run("build").fails().says("missing: id=7, n=21").says("unexpected: id=7, n=20");
    assert_eq!(shop.tables(), "up");
    shop.write("models/schema.yml", &test(20));
    shop.run("build").succeeds().says("Passed u");
}

#[test]
fn a_contract_is_checked_before_anything_is_written() {
    let shop =
        Shop::new().model("select 'a' as name, {{ var('id', 1) }} as id, struct(2 as x) as s");
    let columns = "[{name: id, data_type: integer, constraints: [{type: not_null}]}, {name: name, data_type: text}, {name: s.x, data_type: int64}]";
    shop.write("models/schema.yml", &format!("models: [{{name: m, config: {{materialized: table, contract: {{enforced: true}}}}, columns: {columns}}}]"));
    shop.run("run").succeeds();
    shop.run_with(&["run", "--vars", "{id: cast(1 as string)}"])
        .fails()
        .says("`id` is STRING, not INT64");
    shop.run("preview m").succeeds().says("`id` INT64 NOT NULL");
    assert_eq!(shop.rows("select id, name, s.x from $ds.m"), "1 a 2");
}

#[test]
fn docs_and_options_reach_the_table_as_text() {
    let shop = Shop::new().model("{{ config(materialized='table', persist_docs={'relation': true, 'columns': true}, labels={'team': 'a'}) }} select 1 as n");
    shop.write("models/docs.md", "{% docs n %}It's \"\"\" one\\{% enddocs %}");
    shop.write("models/schema.yml", "models: [{name: m, description: \"{{ doc('n') }}\", columns: [{name: n, description: \"{{ doc('n') }}\"}]}]");
    shop.run("run").succeeds();
    let url = format!(
        "{}/bigquery/v2/projects/local/datasets/{}/tables/m",
        crate::support::emulator::endpoint(),
        shop.dataset
    );
    let table: Json = crate::support::block_on(async {
        crate::support::http().get(url).send().await?.json().await
    })
    .unwrap();
    let text = json!("It's \"\"\" one\\");
    assert_eq!(
        [&table["description"], &table["schema"]["fields"][0]["description"], &table["labels"]],
        [&text, &text, &json!({"team": "a"})]
    );
}

#[test]
fn grants_follow_the_build() {
    let stand_in = StandIn::start(Config { backend: Backend::Nothing(&[]), ..Config::default() });
    let shop = Shop::at(stand_in.endpoint(), "dev".into()).model("{{ config(grants={'+roles/bigquery.dataViewer': [\"user:o'b@example.com\"]}) }} select 1 as n");
    shop.write("dbt_project.yml", "name: shop\nprofile: shop\nmodels: {+grants: {roles/bigquery.dataViewer: 'group:all@example.com'}}");
    shop.run("run").succeeds();
    let grant = "GRANT `roles/bigquery.dataViewer` ON VIEW `local`.`dev`.`m` TO 'group:all@example.com', 'user:o\\'b@example.com';";
    assert_eq!(stand_in.jobs().last().unwrap().sql, grant);
}

#[test]
fn run_hooks_surround_the_nodes_and_see_their_results() {
    let shop = Shop::new().model("select 1 as n");
    let end = "insert into {{ schemas[0] }}.log values ('{{ results[0].node.name }} {{ results[0].status }}')";
    shop.write("dbt_project.yml", &format!("name: shop\nprofile: shop\non-run-start: create table {{{{ target.schema }}}}.log (line string)\non-run-end: [\"{end}\"]"));
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select line from $ds.log"), "m success");
    shop.run("run").fails().says("Skipped m");
}

#[test]
fn a_macros_statements_share_one_transaction() {
    let shop = Shop::new();
    let insert = |value| {
        format!("{{% do run_query('insert into ' ~ source('raw', 'src') ~ ' values ({value})') %}}")
    };
    let body = format!(
        "{{% do run_query('BEGIN TRANSACTION') %}}{}{}{{% do run_query('COMMIT') %}}",
        insert("1"),
        insert("' ~ second ~ '")
    );
    shop.write("macros/replay.sql", &format!("{{% macro replay(second) %}}{body}{{% endmacro %}}"));
    shop.query("create table $ds.src (n int64)");
    shop.run_with(&["run-operation", "replay", "--args", "{second: nonsense}"]).fails();
    assert_eq!(shop.rows("select count(*) from $ds.src"), "0");
    shop.run_with(&["run-operation", "replay", "--args", "{second: 2}"]).succeeds();
    assert_eq!(shop.rows("select n from $ds.src order by n"), "1, 2");
}

#[test]
fn what_we_cannot_do_as_dbt_would_is_refused_by_name() {
    for (file, text, name) in [
        ("models/p.py", "def model(dbt, session): pass", "Python models"),
        (
            "models/p.sql",
            "{{ config(materialized='materialized_view') }} select 1",
            "`materialized_view`",
        ),
        (
            "macros/own.sql",
            "{% materialization view, default %}{% endmaterialization %}",
            "own materialization `view`",
        ),
        (
            "macros/own.sql",
            "{% macro bigquery__create_view_as(relation, sql) %}{% endmacro %}",
            "`bigquery__create_view_as`",
        ),
        (
            "models/p.sql",
            "{{ config(grant_access_to=[{'project': 'p', 'dataset': 'd'}]) }} select 1",
            "authorized views",
        ),
    ] {
        let shop = Shop::new().model("select 1 as n");
        shop.write(file, text);
        shop.run("check").succeeds().says("warning[unsupported]");
        shop.run("run").fails().says(name);
        assert_eq!(shop.tables(), "");
    }
}
