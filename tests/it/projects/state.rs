//! `state:`, `result:` and `--defer`.

use super::every_kind;
use crate::fixture::{Shop, each};

#[test]
fn each_kind_of_change_is_told_apart() {
    let properties = "models/marts/properties.yml";
    let changes = [
        ("models/marts/report.sql", "count(*)", "count(1)", "modified.body", "report"),
        ("seeds/regions.csv", "North", "South", "modified.body", "regions"),
        (
            "dbt_project.yml",
            "owner: ops",
            "owner: it",
            "modified.configs",
            "stg_customers stg_orders",
        ),
        ("models/marts/price.sql", "_now", "_new", "modified.relation", "price.v2"),
        ("models/docs.md", "each", "every", "modified.persisted_descriptions", "orders"),
        ("macros/sized.sql", "10", "11", "modified.macros", "sizes stg_orders"),
        (properties, "int64", "string", "modified.contract", "orders"),
        (properties, "severity: warn", "severity: error", "modified", "unique_orders_id"),
        (properties, "{id: 2}", "{id: 3}", "modified", "keeps_orders"),
        ("models/staging/sources.yml", "people", "folk", "modified", "raw.customers"),
        ("models/staging/retired.sql", "false", "true", "new", "retired"),
        ("models/marts/orders.sql", "\n", "\r\n", "modified", ""),
        ("dbt_project.yml", "[raw]", "[fresh]", "modified", ""),
    ];
    each(
        &changes,
        |change| format!("{change:?}"),
        |(file, old, new, aspect, names)| {
            let shop = every_kind();
            shop.run("parse -t prod --target-path prod").succeeds();
            shop.write(file, &shop.read(file).replace(old, new));
            let listed =
                |it| shop.listed(&format!("-s state:{it} --state prod --indirect-selection empty"));
            assert_eq!(listed(*aspect), *names);
            assert_eq!(listed("modified"), *names);
        },
    );
}

#[test]
fn unbuilt_nodes_are_deferred_and_failed_ones_selected_again() {
    let (prod, dev) = (Shop::new(), Shop::new());
    for (shop, origin) in [(&prod, "prod"), (&dev, "dev")] {
        shop.write("models/base.sql", &format!("select '{origin}' as origin"));
        shop.write(
            "models/top.sql",
            "{{ config(materialized='table') }} select * from {{ ref('base') }}",
        );
    }
    prod.run("run").succeeds();
    dev.write("prod/manifest.json", &prod.read("target/manifest.json"));
    let origin = |flags: &str| {
        dev.run(&format!("run --state prod --defer {flags}")).succeeds();
        dev.rows("select origin from $ds.top")
    };

    dev.run("run -s top --defer --state nowhere").exits(2).says("cannot read");
    dev.run("run -s top").fails();
    assert_eq!(dev.listed("-s result:error --state target"), "top");
    assert_eq!(origin("-s top"), "prod");
    assert_eq!(origin("-s +top --favor-state"), "dev");
    assert_eq!(origin("-s top"), "dev");
    assert_eq!(origin("-s top --favor-state"), "prod");
}

#[test]
fn a_source_is_fresher_if_it_was_loaded_since() {
    let shop = Shop::offline();
    let results = |src: &str| {
        let result = |table, at| {
            format!(
                r#"{{"unique_id": "source.shop.raw.{table}", "status": "pass", "max_loaded_at": "{at}T00:00:00+00:00"}}"#
            )
        };
        format!(r#"{{"results": [{}, {}]}}"#, result("src", src), result("shards", "2026-09-01"))
    };
    shop.write("before/sources.json", &results("2026-09-01"));
    shop.write("target/sources.json", &results("2026-09-02"));
    assert_eq!(shop.listed("-s source_status:fresher --state before"), "raw.src");
}

#[test]
fn a_version_must_keep_its_contract() {
    let shop = Shop::offline().model("select 1 as a");
    let columns = |columns: &str| {
        let model = "name: m, versions: [{v: 1}], config: {contract: {enforced: true}}";
        shop.write("models/m.yml", &format!("models: [{{{model}, columns: [{columns}]}}]"));
    };
    columns("{name: a, data_type: int64}");
    shop.run("parse --target-path prod").succeeds();
    columns("{name: a, data_type: int64}, {name: b, data_type: int64}");
    assert_eq!(shop.listed("-s state:modified --state prod"), "m.v1");
    columns("{name: a, data_type: string}");
    shop.run("ls -s state:modified --state prod").exits(2).says("the column `a`");
}
