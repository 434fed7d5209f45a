//! Whole projects: selection, the manifest, earlier state, other projects, and packages.

mod deps;
mod files;
mod state;

use std::path::Path;

use serde_json::{Value as Json, json};

use crate::fixture::{Shop, each};

/// A copy of `tests/cases/every_kind`.
fn every_kind() -> Shop {
    let (shop, root) =
        (Shop::offline(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/every_kind"));
    std::fs::remove_file(shop.path().join("models/sources.yml")).unwrap();
    for entry in ignore::WalkBuilder::new(&root).hidden(false).build().flatten() {
        if let Ok(text) = std::fs::read_to_string(entry.path()) {
            shop.write(entry.path().strip_prefix(&root).unwrap().to_str().unwrap(), &text);
        }
    }
    shop
}

impl Shop {
    /// What `ls` prints, on one line.
    fn listed(&self, arguments: &str) -> String {
        let output = if arguments.contains("--output") { "" } else { " --output name" };
        self.run(&format!("ls {arguments}{output}")).succeeds().stdout.trim().replace('\n', " ")
    }

    fn manifest(&self) -> Json {
        serde_json::from_str(&self.read("target/manifest.json")).unwrap()
    }

    fn inline(&self, sql: &str) -> String {
        self.run_with(&["compile", "--inline", sql]).succeeds().stdout.trim().to_owned()
    }
}

#[test]
fn selectors_select_what_dbt_does() {
    let shop = every_kind();
    let lines = include_str!("../cases/selections.txt").lines();
    let cases: Vec<_> = lines.map(|line| line.split_once(" =>").unwrap()).collect();
    each(
        &cases,
        |case| case.0.to_owned(),
        |(arguments, names)| {
            assert_eq!(shop.listed(arguments), names.trim(), "{arguments}");
        },
    );
}

#[test]
fn a_bad_selector_says_what_is_wrong() {
    let shop = every_kind();
    shop.run("ls -s tga:raw").exits(2).says("did you mean `tag`?");
    shop.run("ls -s @orders+").exits(2).says("keep one");
    shop.run("ls -s state:modified").exits(2).says("--state");
    shop.run("ls --selector daily").exits(2).says("`nightly`, `careful`");
    shop.run("run -s odrers").succeeds().says("`odrers` matches no enabled node");
}

#[test]
fn the_default_selector_holds_until_something_is_selected() {
    let shop = every_kind();
    let mut text = "selectors:\n- {name: s0, definition: regions}\n".to_owned();
    for level in 1..200 {
        let earlier = format!("{{method: selector, value: s{}}}", level - 1);
        let default = format!("'{{{{ target.name == \"dev\" and {level} == 199 }}}}'");
        text += &format!(
            "- {{name: s{level}, default: {default}, definition: {{union: [{earlier}, {earlier}]}}}}\n"
        );
    }
    shop.write("selectors.yml", &text);
    assert_eq!(shop.listed("--resource-type seed snapshot"), "regions");
    assert_eq!(shop.listed("--resource-type seed snapshot -t prod"), "regions history people");
    assert_eq!(shop.listed("-s history"), "history");
}

#[test]
fn the_manifest_has_what_dbt_computes() {
    let shop = every_kind();
    shop.run("parse").succeeds();
    let manifest = shop.manifest();
    let (nodes, orders) = (&manifest["nodes"], &manifest["nodes"]["model.shop.orders"]);
    assert_eq!(orders["relation_name"], "`proj`.`dev_marts`.`orders`");
    assert_eq!(orders["description"], "One row for each order.");
    assert_eq!(
        orders["config"]["post-hook"],
        json!([{"sql": "select '{{ this }}'", "transaction": true, "index": null}])
    );
    assert_eq!(
        orders["contract"]["checksum"],
        "ca09451aa000045adc5daa65a269e9edc9dc64f0b17091cf1b0df4fe7a35db53"
    );
    assert_eq!(
        manifest["unit_tests"]["unit_test.shop.orders.keeps_orders"]["checksum"],
        "0ae7a33f81b5627c9ac492278fca06e21d5cad57cec1a1cfb6c8b71624b35cad"
    );
    assert_eq!(nodes["model.shop.price.v1"]["alias"], "price_v1_then");
    assert_eq!(nodes["model.shop.price.v2"]["alias"], "price_now");
    assert_eq!(manifest["disabled"]["model.shop.retired"][0]["config"]["enabled"], false);
    assert_eq!(
        manifest["child_map"]["model.shop.report"],
        json!(["analysis.shop.guess", "exposure.shop.board"])
    );
    let listed = shop
        .listed("-s orders --resource-type model --output json --output-keys name config.labels");
    assert_eq!(listed, r#"{"name":"orders","config.labels":{"team":"sales"}}"#);
}

#[test]
fn a_broken_project_leaves_the_last_manifest() {
    let shop = Shop::offline().model("select 1");
    shop.run("parse").succeeds();
    let before = shop.read("target/manifest.json");
    shop.write("models/m.sql", "select * from {{ ref('gone') }}");
    shop.run("parse").fails().says("models/m.sql:1:18");
    assert_eq!(shop.read("target/manifest.json"), before);
}

#[test]
fn compiling_offline_goes_past_what_needs_a_connection() {
    let shop = every_kind();
    shop.write("models/asks.sql", "select {{ run_query('select 1')[0][0] if execute }}");
    shop.write(
        "models/grows.sql",
        "{{ config(materialized='incremental') }} select {{ is_incremental() }}",
    );
    shop.run("compile --no-introspect").succeeds().says("left out 2");
    let nodes = &shop.manifest()["nodes"];
    let sql = "select id, customer_id, 10 as size from `proj`.`raw`.`orders`";
    assert_eq!(nodes["model.shop.stg_orders"]["compiled_code"], sql);
    assert_eq!(shop.read("target/compiled/shop/models/staging/stg_orders.sql"), sql);
    assert_eq!(nodes["model.kit.sizes"]["compiled_code"], "select 20 as size");
    assert_eq!(nodes["model.shop.asks"].get("compiled_code"), None);
    assert_eq!(nodes["model.shop.grows"].get("compiled_code"), None);
    assert_eq!(shop.run("compile -s grows -f").succeeds().stdout.trim(), "select False");
}

#[test]
fn compiling_asks_the_warehouse_what_it_must() {
    let shop = Shop::new()
        .model("{{ config(materialized='incremental') }}select '{{ is_incremental() }}' as a");
    assert_eq!(shop.run("compile -s m").succeeds().stdout, "select 'False' as a\n");
    shop.run("run").succeeds();
    assert_eq!(shop.manifest()["nodes"]["model.shop.m"]["compiled_code"], "select 'False' as a");
    assert_eq!(shop.run("compile -s m").succeeds().stdout, "select 'True' as a\n");
    assert_eq!(shop.inline("{{ run_query('select a from ' ~ ref('m'))[0][0] }}"), "False");
}

#[test]
fn templates_see_the_graph_and_their_own_node() {
    let shop = every_kind();
    let tables = "graph.nodes.values() | selectattr('resource_type', 'eq', 'snapshot')";
    assert_eq!(
        shop.inline(&format!("{{{{ {tables} | map(attribute='name') | sort | join(' ') }}}}")),
        "history people"
    );
    assert_eq!(
        shop.inline("{{ graph.sources['source.shop.raw.customers'].identifier }}"),
        "people"
    );
    shop.write("models/own.sql", "{{ model.depends_on.nodes if execute }} {{ model.config.on_schema_change }} {{ ref('regions').name }}");
    assert_eq!(
        shop.run("compile -s own").succeeds().stdout,
        "['seed.shop.regions'] ignore regions\n"
    );
}

#[test]
fn a_test_named_like_a_path_stays_in_the_target_directory() {
    let shop = Shop::offline().model("select 1 as a");
    let test = "{unique: {name: ../../../../../escaped}}";
    shop.write(
        "models/m.yml",
        &format!("models: [{{name: m, columns: [{{name: a, data_tests: [{test}]}}]}}]"),
    );
    shop.run("compile").succeeds();
    assert!(shop.read("target/compiled/shop/models/m.yml/escaped.sql").contains("count(*)"));
}

#[test]
fn another_project_is_read_from_its_directory_or_its_manifest() {
    let shop = Shop::offline();
    shop.write("platform/dbt_project.yml", "name: core\nprofile: shop\nmodels: {+schema: core}");
    shop.write("platform/dependencies.yml", "projects: [{name: marts}]");
    shop.write("platform/models/items.sql", "{{ config(alias='all_items') }} select 1 as id");
    shop.write("marts/dbt_project.yml", "name: marts\nprofile: shop");
    shop.write("marts/models/items.sql", "select id from {{ ref('core', 'items') }}");
    let compile = || shop.run("compile --project-dir marts -s items");
    let table = "`dev_core`.`all_items`";

    shop.write("marts/dependencies.yml", "projects: [{name: core}]");
    compile().succeeds().says(table);
    assert_eq!(shop.listed("--project-dir marts -s +items --output selector"), "marts.items");
    shop.run("check --project-dir marts").succeeds().says("No findings");

    shop.run("parse --project-dir platform --target-path ../published").succeeds();
    std::fs::remove_dir_all(shop.path().join("platform")).unwrap();
    shop.run("check --project-dir marts").succeeds().says("`core` are not known");
    shop.run("run --project-dir marts").fails().says("`core` are not known");
    shop.write(
        "marts/dependencies.yml",
        "projects: [{name: core, path: ../published/manifest.json}]",
    );
    compile().succeeds().says(table);
}

#[test]
fn a_function_has_a_name_and_an_edge() {
    let shop = Shop::offline().model("select {{ function('twice') }}(1)");
    shop.write("functions/twice.sql", "n * 2");
    assert_eq!(shop.listed("-s +m"), "twice m");
    shop.run("compile -s m").succeeds().says("`dev`.`twice`(1)");
}

#[test]
fn a_ref_that_parsing_does_not_reach_is_refused() {
    let shop = Shop::new().model("{% if execute %}select * from {{ ref('base') }}{% endif %}");
    shop.write("models/base.sql", "select 1 as a");
    shop.run("run").fails().says("-- depends_on: {{ ref('base') }}");
}

#[test]
fn a_broken_properties_file_is_the_only_finding() {
    let shop = Shop::offline().model("select * from {{ source('raw', 'src') }}");
    shop.write("models/sources.yml", "sources: [");
    shop.run("check").fails().says("yaml-syntax").says("1 error, 0 warnings");
}
