//! What each materialization leaves in the warehouse, beyond the black-box cases.

use crate::fixture::{Shop, fan_out};

#[test]
fn nodes_are_built_in_graph_order_through_ephemeral_models() {
    let shop = Shop::new().model(&fan_out(
        2,
        "",
        "",
        "with own as (select 1) select n from {{ ref('b') }}",
    ));
    shop.write("seeds/s.csv", "n\n1\n2\n3\n");
    shop.write("models/a.sql", "{{ config(materialized='ephemeral') }} select n from {{ ref('s') }} where n = @n -- one set");
    shop.write(
        "models/b.sql",
        "{{ config(materialized='ephemeral') }} select n * 10 as n from {{ ref('a') }}",
    );
    shop.write(
        "models/t.sql",
        "{{ config(materialized='table') }} select sum(n) as n from {{ ref('m') }};",
    );
    shop.write("models/v.sql", "select n + 1 as n from {{ ref('t') }}");
    shop.run("build -s +t").succeeds();
    assert_eq!(shop.tables(), "m, s, t");
    shop.run("run -s t+").succeeds();
    assert_eq!(shop.rows("select n from $ds.v"), "31");
}

#[test]
fn set_sources_may_hold_refs_in_sql_and_in_yaml() {
    let shop = Shop::new().model("{{ config(materialized='incremental_ext', execute_ext={'variable_set_sql': 'select n from ' ~ ref('z')}) }} select @n as n");
    shop.write("models/y.sql", "select @n + 1 as n");
    shop.write("models/z.sql", "{{ config(materialized='ephemeral') }} select 4 as n");
    let config =
        "{materialized: incremental_ext, execute_ext: {variable_set_relation: \"{{ ref('m') }}\"}}";
    shop.write("models/schema.yml", &format!("models: [{{name: y, config: {config}}}]"));
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select n from $ds.y"), "5");
}

#[test]
fn an_incremental_model_creates_then_merges_then_refreshes() {
    let model = "{{ config(materialized='incremental', unique_key=['id', 'k'], partition_by={'field': 'dt'}) }}
        select 1 as id, cast(null as string) as k, date '2026-09-0{{ 2 if is_incremental() else 1 }}' as dt";
    let shop = Shop::new().model(model);
    for (line, day) in [("run", 1), ("run", 2), ("run --full-refresh", 1)] {
        shop.run(line).succeeds();
        assert_eq!(shop.rows("select id, dt from $ds.m"), format!("1 2026-09-0{day}"));
    }
}

#[test]
fn the_header_is_in_every_statement_that_holds_the_model() {
    let config =
        "sql_header='create temp function twice(x int64) as (x * 2)', on_schema_change='fail'";
    let shop = Shop::new().model(&fan_out(2, config, "", "select twice(@n) as n"));
    shop.run("run").succeeds();
    shop.run("run").succeeds();
    assert_eq!(shop.rows("select sum(n) from $ds.m"), "12");
}

#[test]
fn schema_changes_follow_the_model() {
    let model = |mode: &str, columns: &str| {
        fan_out(
            1,
            &format!("unique_key='n', on_schema_change='{mode}'"),
            "",
            &format!("select @n as n, {columns}"),
        )
    };
    let shop = Shop::new().model(&model("ignore", "1 as a, 2 as b"));
    shop.run("run").succeeds();
    for (mode, columns, row) in [
        ("ignore", "3 as a, 4 as B, 5 as c", "1 3 4"),
        ("append_new_columns", "6 as a, 7 as c", "1 6 4 7"),
        ("sync_all_columns", "'x' as a, 8 as d", "1 x 8"),
    ] {
        shop.write("models/m.sql", &model(mode, columns));
        shop.run("run").succeeds();
        assert_eq!(shop.rows("select * from $ds.m"), row);
    }
}

#[test]
fn a_table_with_another_layout_or_kind_stays_until_its_successor_is_built() {
    let shop = Shop::new().model("select 1 as n");
    shop.run("run").succeeds();
    for config in ["materialized='table'", "materialized='table', partition_by={'field': 'dt'}"] {
        let before = shop.rows("select n from $ds.m");
        shop.write("models/m.sql", &format!("{{{{ config({config}) }}}} select 2 as n, cast('{{{{ var('day') }}}}' as date) as dt"));
        shop.run_with(&["run", "--vars", "{day: bad}"]).fails();
        assert_eq!(shop.rows("select n from $ds.m"), before);
        shop.run_with(&["run", "--vars", "{day: 2026-09-01}"]).succeeds();
    }
    shop.write("models/m.sql", &fan_out(2, "", "", "select @n as n"));
    shop.run("run --full-refresh").succeeds();
    assert_eq!(
        (shop.rows("select * from $ds.m order by n"), shop.tables()),
        ("1, 2".into(), "m".into())
    );
    shop.write("models/m.sql", "select 3 as n");
    shop.run("run").fails().says("--full-refresh");
}

#[test]
fn in_a_full_refresh_this_is_the_table_being_built() {
    let shop = Shop::new().model(&fan_out(
        2,
        "",
        "",
        "select n from unnest([@n]) as n where n not in (select n from {{ this }})",
    ));
    shop.query("create table $ds.m as select 1 as n");
    shop.run("run --full-refresh").succeeds();
    assert_eq!(shop.rows("select n from $ds.m order by n"), "1, 2");
}

#[test]
fn seeds_get_dbts_types() {
    let shop = Shop::new();
    let rows = "i,f,d,dt,b,s,zip,empty\r\n1.0,1,2026-09-01,2026-09-01,TRUE,\"a,\r\nb\",007,\r\nnull,2.5,,2026-09-01T10:00:00,false,1,010,\r\n";
    shop.write("seeds/s.csv", &format!("\u{feff}{rows}"));
    shop.write("seeds/s.yml", "seeds: [{name: s, config: {column_types: {zip: string}}}]");
    shop.run("seed").succeeds();
    let types =
        shop.rows("select data_type from $ds.INFORMATION_SCHEMA.COLUMNS order by ordinal_position");
    assert_eq!(types, "INT64, FLOAT64, DATE, DATETIME, BOOL, STRING, STRING, INT64");
    assert_eq!(shop.rows("select i, zip from $ds.s order by f"), "1 007, NULL 010");
    shop.write("seeds/s.csv", "a;b\n1;2\n");
    shop.run("seed").fails().says("`delimiter`");
    shop.write("seeds/s.csv", "a,b\n1,2\n3\n");
    shop.run("seed").fails().says("seeds/s.csv:3:1");
}

#[test]
fn a_seed_is_read_as_spreadsheets_save_it_or_refused_with_the_cause() {
    let shop = Shop::new();
    shop.write("seeds/s.csv", "n,day,\n1,2026/09/01,\n  \n2,5\" wide,\n");
    shop.run("seed").succeeds();
    assert_eq!(shop.rows("select * from $ds.s order by n"), "1 2026/09/01, 2 5\" wide");
    for (text, cause) in [
        ("n,s\n1,\"open\n2,b\n", "never closed"),
        ("sep=;\nn;s\n1;a\n", "names a delimiter"),
        ("Report of May\nn,s\n1,a\n", "one line of column names"),
    ] {
        shop.write("seeds/s.csv", text);
        shop.run("seed").fails().says(cause);
    }
    assert_eq!(shop.rows("select count(*) from $ds.s"), "2");
}
