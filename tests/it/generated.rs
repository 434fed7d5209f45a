//! A project as the generator bloomery emits it, which uv installs.

use std::process::Stdio;

use crate::fixture::{Ran, Shop};

const ENTITIES: &str = "
spec_version: 1
entities:
  parcel:
    grain: one row per parcel
    key: [parcel_id]
    fields:
      parcel_id: {type: string, required: true}
      state: {type: string}
    quarantine: {retention: 30d}
";

/// `states` are the pairs of spellings that it accepts.
fn emit(shop: &Shop, states: &str) {
    let mapping = format!(
        "
mapping_version: 1
source: depot__parcels
target: parcel
key:
  parcel_id: {{from: $.id, transform: [to_string]}}
fields:
  state:
    from: $.state
    transform: [to_string, {{enum_map: [{states}]}}]
    quality: [{{rule: in_enum, on_fail: quarantine}}]
unmapped: [$._load_id, $._ingested_at, $._source_row_id]
freshness: {{warn_after: 6h, error_after: 24h}}
"
    );
    shop.write("specs/entity_model.yaml", ENTITIES);
    shop.write("specs/mapping.yaml", &mapping);
    let mut command = dbt_fanout::warehouse::uv().unwrap();
    command.args("tool run --quiet --python 3.13 bloomery@0.7.0 compile specs".split(' '));
    command.args("--target dbt --dialect bigquery --out .".split(' ')).current_dir(shop.path());
    Ran::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).succeeds();
}

#[test]
fn a_row_is_quarantined_and_replayed() {
    let shop = Shop::new();
    let run = |line: &str| shop.run(&format!("{line} --profile shop")).succeeds();
    shop.query(
        "create schema bronze;
         create table bronze.depot__parcels as
         select id, state, id as _source_row_id, 'l' as _load_id, cast(current_datetime() as string) as _ingested_at
         from unnest([struct('a' as id, 'SENT' as state), ('b', 'HELD')])",
    );
    let parcels = || shop.rows("select parcel_id, state from silver.parcel order by 1");
    let rejects =
        || shop.rows("select _source_row_id, resolved_at is null from silver.parcel__reject");

    emit(&shop, "SENT, sent");
    run("check").says("No findings");
    run("source freshness").says("Passed");
    run("build");
    run("build");
    assert_eq!([parcels(), rejects()], ["a sent", "b true"]);

    emit(&shop, "SENT, sent, HELD, held");
    run("run-operation replay_parcel");
    assert_eq!([parcels(), rejects()], ["a sent, b held", "b false"]);
}
