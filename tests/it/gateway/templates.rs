//! `adapter.gateway_*`, and the macros around them.

use serde_json::{Value as Json, json};

use super::{Gate, now};

/// What a macro that evaluates `expression` prints.
#[track_caller]
pub(super) fn evaluate(gate: &Gate, expression: &str) -> Json {
    gate.write(
        "macros/it.sql",
        &format!("{{% macro it() %}}{{{{ print('=>' ~ tojson({expression})) }}}}{{% endmacro %}}"),
    );
    let ran = gate.run("run-operation it").succeeds();
    serde_json::from_str(ran.stdout.lines().find_map(|line| line.strip_prefix("=>")).unwrap())
        .unwrap()
}

#[test]
fn a_hook_sets_the_checkpoint_that_the_next_run_reads() {
    let gate = Gate::new();
    let hook = "{% do adapter.gateway_set_checkpoint(invocation_id, this.database, this.schema, this.identifier, \
                run_started_at | string, run_started_at, modules.datetime.datetime.utcnow() | string, none | string, var('end')) %}";
    let model = format!(
        "{{{{ config(materialized='table', post_hook=\"{hook}\") }}}}\n\
         {{% set last = gateway_get_checkpoint(this.database, this.schema, this.identifier) %}}\n\
         select '{{{{ last.delta_end_time if last else 'never' }}}}' as since"
    );
    gate.write("models/m.sql", &model);
    let run = |end: &str, more: &[&str]| {
        gate.run_with(&[&["run", "--vars", &format!("end: '{end}'")], more].concat())
    };
    run("2026-09-20T14:00:00", &[]).succeeds();
    assert_eq!(gate.rows("select * from $ds.m"), "never");
    run("2026-12-31", &["--dry-run"]).succeeds();
    run("yesterday", &[]).fails().says("`delta_end_time`: \"yesterday\" is not a timestamp");
    assert_eq!(gate.rows("select * from $ds.m"), "2026-09-20 14:00:00.000000");

    let set = |finished, success| {
        format!(
            "gateway_set_checkpoint('i', 'a', 'b', \"c'\", none, none, {finished}, none, {finished}, {success})"
        )
    };
    let calls =
        [set("'2026-01-02'", "true"), set("'2026-01-01'", "true"), set("'2026-01-03'", "false")]
            .join(", ");
    assert_eq!(evaluate(&gate, &format!("[{calls}]")), json!([2, 3, 4]));
    assert_eq!(
        evaluate(&gate, "adapter.gateway_get_checkpoint('a', 'b', \"c'\")")["delta_end_time"],
        "2026-01-02 00:00:00.000000"
    );
    assert_eq!(evaluate(&gate, "gateway_ensure()")["dbt_model_log"], "exists");
}

#[test]
fn the_tracked_models_and_sources_are_pooled_and_mirrored() {
    let gate = Gate::with_source();
    let sources = gate
        .read("models/sources.yml")
        .replace("name: src", "name: src, meta: {enable_changetracking: true}");
    gate.write(
        "models/sources.yml",
        &sources.replace("name: shards", "name: shards, config: {enable_changetracking: true}"),
    );
    gate.query("create table $ds.shards (id int64)");
    for (name, config) in [("m", "materialized='table'"), ("v", "materialized='view'")] {
        gate.write(
            &format!("models/{name}.sql"),
            &format!("{{{{ config({config}, enable_changetracking=true) }}}} select 1 as a"),
        );
    }
    gate.write(
        "dbt_project.yml",
        "name: shop\nprofile: shop\non-run-end: '{{ gateway_pool_change_metadata() }}'\n",
    );
    gate.run("run").succeeds();
    assert_eq!(
        gate.sql("select table_name, last_status from change_tracking_registry order by 1"),
        "m initial, shards initial, src initial"
    );

    let start = now();
    gate.query("insert $ds.src values (3, '2026-09-03', 0)");
    let look_up = |more| {
        evaluate(
            &gate,
            &format!(
                "gateway_get_affected_partitions(source('raw', 'src'), '{start}', '{}'{more})",
                now()
            ),
        )
    };
    assert_eq!(look_up(", ensure_fresh=false"), Json::Null);
    let relations = "[source('raw', 'src'), ref('m'), {'project': target.project, 'dataset': target.schema, 'table': 'src', 'node_id': 1}]";
    let pool = format!(
        "gateway_change_metadata_pooler({relations}, 2, true, bq_mirror_table=target.project ~ '.' ~ target.schema ~ '.mirror')"
    );
    assert_eq!(
        evaluate(&gate, &format!("{pool} | map(attribute='status') | list")),
        json!(["ok", "unpartitioned"])
    );
    let mirrored = "select status, array_to_string(partition_ids, ''), rows_insert from $ds.mirror where status = 'ok' and pooled_at >= delta_end";
    assert_eq!(gate.rows(mirrored), "ok 2026-09-03 1");
    assert_eq!(look_up(""), json!(["2026-09-03"]));
}
