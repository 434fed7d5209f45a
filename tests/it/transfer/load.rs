//! `load` on the emulator: tables, modes, templates and endpoints.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::{behind, command, json_lines, load, numbered, run, shop, table_url};
use crate::fixture::{Ran, Shop};
use crate::support::storage::Config;
use crate::support::{block_on, emulator, http, stand_in};

#[test]
fn a_table_is_created_as_described() {
    let shop = shop();
    shop.write(
        "schema.yml",
        "- {name: id, type: integer, mode: required}\n- {name: at, type: timestamp}\n",
    );
    let flags = "--auto-create-table --schema schema.yml --primary-keys id --clustering id \
                 --time-partitioning-type hour --time-partitioning-field at \
                 --time-partitioning-expiration 2d --time-partitioning-require-filter";
    load(&shop, "$ds.t", "").fails().says("there is no table").says("--auto-create-table");
    load(&shop, &format!("$ds.t {flags} --clustering nope"), "")
        .exits(2)
        .says("`nope` is not in the schema");
    load(&shop, &format!("$ds.t {flags}"), r#"{"id": "7"}"#).succeeds().says("1 row committed");
    let url = table_url(&shop, "t");
    let table: Json = block_on(async { http().get(url).send().await?.json().await }).unwrap();
    assert_eq!(
        table["timePartitioning"],
        json!({"type": "HOUR", "field": "at", "expirationMs": "172800000"})
    );
    assert_eq!(table["tableConstraints"]["primaryKey"]["columns"], json!(["id"]));
    assert_eq!(
        (&table["clustering"]["fields"], &table["requirePartitionFilter"]),
        (&json!(["id"]), &json!(true))
    );
    load(&shop, "$ds.t", r#"{"at": null}"#).fails().says("column `id`: it is required");
    load(&shop, "$ds.t --primary-keys at", "").fails().says("the primary key of");
}

#[test]
fn changes_follow_their_types_and_sequence_numbers() {
    let shop = shop();
    shop.query("create table $ds.t (id int64, v string, primary key (id) not enforced); create table $ds.u (id int64)");
    let input = r#"{"op": "upsert", "scn": "A", "id": 1, "v": "new"}
        {"op": "UPSERT", "scn": "9", "id": 1, "v": "stale"}
        {"op": "UPSERT", "scn": "1", "id": 2, "v": "gone"}
        {"op": "delete", "scn": "2", "id": 2}"#;
    let flags = "--change-type {{row.op}} --change-sequence-number {{row.scn}}/0 --batch-count 1";
    load(&shop, &format!("$ds.t --write-mode upsert_delete {flags}"), input).succeeds();
    load(
        &shop,
        "$ds.t --write-mode upsert",
        "{\"id\": 3, \"v\": \"a\"}\n{\"id\": 3, \"v\": \"b\"}",
    )
    .succeeds();
    assert_eq!(shop.rows("select * from $ds.t order by id"), "1 new, 3 b");

    let deletion = r#"{"id": 1, "_CHANGE_TYPE": "DELETE"}"#;
    load(&shop, "$ds.t --write-mode upsert", deletion).fails().says("DELETE needs");
    load(&shop, "$ds.u", deletion).fails().says("DELETE needs a table with a primary key");
    load(&shop, "$ds.u --write-mode upsert", "").fails().says("has no primary key");
    load(&shop, "$ds.t --write-mode upsert", r#"{"v": "a"}"#)
        .fails()
        .says("column `id`: it is in the primary key");
    load(&shop, "$ds.t --change-sequence-number G", deletion).fails().says("hexadecimal");
    load(&shop, "$ds.t --write-mode pending_stream --change-type UPSERT", "").exits(2);
}

#[test]
fn a_null_is_kept_and_an_absent_column_gets_its_default() {
    let shop = shop();
    shop.query("create table $ds.t (n int64, d string default 'usual')");
    load(&shop, "$ds.t", "{\"n\":1}\n{\"n\":2,\"d\":null}\n{\"n\":3,\"d\":\"\"}\n{\"n\":4}")
        .succeeds();
    assert_eq!(shop.rows("select * from $ds.t order by n"), "1 usual, 2 NULL, 3 , 4 usual");
}

#[test]
fn rival_loads_add_their_columns_and_lose_none() {
    let shop = shop();
    shop.query("create table $ds.t (n int64, r struct<a int64>)");
    let rows = [
        json!({"n": 1, "x": 1.5, "none": null}),
        json!({"n": 2, "y": ["a"]}),
        json!({"n": 3, "r": {"a": 1, "b": true}}),
    ];
    load(&shop, "$ds.t", rows[0].to_string())
        .fails()
        .says("<stdin>:1:12: column `x`: the table has no such column");
    let start = |(index, row): (usize, &Json)| {
        shop.write(&format!("{index}.json"), &format!("{{\"n\": 0}}\n{row}"));
        command(&shop, &format!("load $ds.t {index}.json --add-columns")).spawn().unwrap()
    };
    for child in rows.iter().enumerate().map(start).collect::<Vec<_>>() {
        Ran::of(child).succeeds();
    }
    let rows = shop.rows("select n, x, y[safe_offset(0)], r.b from $ds.t where n > 0 order by n");
    assert_eq!(rows, "1 1.5 NULL NULL, 2 NULL a NULL, 3 NULL NULL true");
}

#[test]
fn rows_are_routed_by_jinja_and_a_value_cannot_change_the_dataset() {
    let shop = shop();
    let input = r#"{"kind": "A", "n": 1}
        {"kind": "b", "n": 2}
        {"n": 3}
        {"kind": "x.y", "n": 4}
        {"kind": "a", "n": 5}"#;
    load(
        &shop,
        "$ds.e_{{row.kind|lower}} --auto-create-table --schema n:INT64 --rejects bad",
        input,
    )
    .succeeds();
    assert_eq!(shop.tables(), "e_a, e_b");
    assert_eq!(shop.rows("select n from $ds.e_a order by n"), "1, 5");
    assert_eq!(
        Vec::from_iter(json_lines(&shop.read("bad")).iter().map(|it| it["line"].clone())),
        [3, 4]
    );
}

#[test]
fn endpoints_need_no_project_and_never_lead_to_google() {
    let (shop, storage) = behind(Config::default(), "n int64");
    let asked = Arc::new(Mutex::new(Json::Null));
    let remember = asked.clone();
    let (iam, _serving) =
        stand_in::serve(axum::Router::new().fallback(async move |body: axum::Json<Json>| {
            *remember.lock() = body.0;
            axum::Json(json!({"accessToken": "borrowed", "expireTime": "2999-01-01T00:00:00Z"}))
        }));
    let flags =
        format!("--target-principal c@p.test --delegates a@p.test,b@p.test --iam-endpoint {iam}");
    load(&shop, &format!("$ds.t {flags}"), numbered([1])).succeeds();
    let delegates = asked.lock()["delegates"].clone();
    assert_eq!(
        delegates,
        json!(["a", "b"].map(|it| format!("projects/-/serviceAccounts/{it}@p.test")))
    );
    assert_eq!(storage.seen().calls[0].1["authorization"], "Bearer borrowed");

    std::fs::remove_file(shop.path().join("dbt_project.yml")).unwrap();
    let http = format!("local.$ds.t --http-endpoint {}", emulator::endpoint());
    load(&shop, &http, "").exits(2).says("the Storage API needs one too");
    load(&shop, &format!("{http} --grpc-endpoint {}", storage.endpoint()), numbered([2]))
        .succeeds();
    assert_eq!(storage.numbers("t", "n"), [1, 2]);
    assert!(!storage.seen().calls[1].1.contains_key("authorization"));
}

#[test]
fn a_local_load_feeds_a_local_read() {
    let shop = Shop::offline();
    let mut emulator = super::Running::start(&shop, "emulator");
    std::io::Read::read_exact(emulator.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    load(&shop, "raw.t --local --auto-create-table --schema n:INT64", numbered([5])).succeeds();
    assert_eq!(json_lines(&run(&shop, "changes read raw.t --local").succeeds().stdout)[0]["n"], 5);
}
