//! What the command line prints, and how it ends.

use expect_test::{expect, expect_file};
use serde_json::{Value as Json, json};

use crate::fixture::{Ran, Shop, daily, fan_out};

#[test]
fn findings_look_like_rustcs() {
    let model = "{{ config(materialized='incremental_ext', execute_ext={\n    'variable_set_values': [{'store': 1}],\n    'worker_pool_size': 2000,\n}) }}\nselect @stroe as store";
    let shop = Shop::offline().model(model);
    expect![[r#"
        error[worker-pool-size]: `worker_pool_size` cannot be 2000
         --> models/m.sql:3:25
          |
        3 |     'worker_pool_size': 2000,
          |                         ^^^^
          |
          = help: write 1 to 1024, 0 for dbt's `threads`, or -1 for one worker per set

        error[unbound-parameter]: `@stroe` has no value: no variable set has it
         --> models/m.sql:5:8
          |
        5 | select @stroe as store
          |        ^^^^^^
          |
          = help: did you mean `store`?

        2 errors, 0 warnings
    "#]]
    .assert_eq(&shop.run("check").fails().stdout);
    expect![[r#"
        ::error file=models/m.sql,line=3,endLine=3,col=25,endColumn=29,title=worker-pool-size::`worker_pool_size` cannot be 2000%0Ahelp: write 1 to 1024, 0 for dbt's `threads`, or -1 for one worker per set
        ::error file=models/m.sql,line=5,endLine=5,col=8,endColumn=14,title=unbound-parameter::`@stroe` has no value: no variable set has it%0Ahelp: did you mean `store`?
    "#]].assert_eq(&shop.run("check --format github").fails().stdout);
}

#[test]
fn a_bom_and_crlf_change_no_finding() {
    let model = "{{ config(materialized='incremental_ext',\n  execute_ext={'variable_set_values': [{'é': 1}]}) }}\nselect 'é', (@n";
    let findings =
        |text: &str| Shop::offline().model(text).run("check --format json").fails().stdout;
    assert_eq!(findings(model), findings(&format!("\u{feff}{}", model.replace('\n', "\r\n"))));
}

#[test]
fn what_is_unknown_offline_is_no_error() {
    let shop = Shop::offline().model(
        "select {{ run_query('select 1').columns[0][0] if execute }} ({{ env_var('NOT_SET_ANYWHERE') }}",
    );
    shop.write(
        "dbt_project.yml",
        "name: shop\nmodels: {+schema: \"{{ env_var('NOT_SET_EITHER') }}\"}",
    );
    shop.run("check").succeeds().says("No findings");
    shop.run("run --local").fails().says("is not set");
}

#[test]
fn configs_merge_with_dbts_precedence() {
    let shop = Shop::offline();
    let project = "name: shop\nprofile: shop\nmodels:\n  +post-hook: select 1\n  shop:\n    +materialized: table\n    +alias: a\n    deep: {+schema: x, +post_hook: [select 2]}";
    shop.write("dbt_project.yml", project);
    shop.write("models/deep/m.sql", "{{ config(alias='c', post_hook='select 4') }} select 0");
    shop.write(
        "models/schema.yml",
        "models: [{name: m, config: {alias: b, materialized: view, post_hook: {sql: select 3}}}]",
    );
    expect![[r#"
        -- m: view

        -- 1. Build
        CREATE OR REPLACE VIEW `local`.`dev_x`.`c`
        AS
        select 0;

        -- 2. Post-hook 1
        select 1;

        -- 3. Post-hook 2
        select 2;

        -- 4. Post-hook 3
        select 3;

        -- 5. Post-hook 4
        select 4;
    "#]]
    .assert_eq(&shop.run("preview m").succeeds().stdout);
    shop.write("macros/names.sql", "{% macro generate_schema_name(custom, node) %} {{ custom }}_{{ node.name }} {% endmacro %}");
    shop.run("preview m").succeeds().says("`local`.`x_m`.`c`");
}

#[test]
fn previews() {
    let shop = Shop::offline();
    shop.write("models/up.sql", "select 1 as id, 'a' as name, current_timestamp() as ts");
    let merge = "unique_key=['id', 'name'], merge_skip_unchanged=true, partition_by={'field': 'ts', 'data_type': 'timestamp'}";
    shop.write(
        "models/merge.sql",
        &fan_out(2, merge, "", "select *\nfrom {{ ref('up') }}\nwhere id = @n"),
    );
    shop.write("models/overwrite.sql", &daily("", "select @day as dt"));
    let unknown = "materialized='incremental_ext', unique_key='id', execute_ext={'variable_set_sql': 'select 1 as n'}";
    shop.write(
        "models/unknown.sql",
        &format!(
            "{{{{ config({unknown}) }}}} select * from {{{{ source('raw', 'src') }}}} where id = @n"
        ),
    );
    let lines = ["merge --set-index 1", "overwrite", "overwrite --batch 2", "unknown"];
    let previews = lines.map(|line| shop.run(&format!("preview {line}")).succeeds().stdout);
    expect_file!["snapshots/previews.sql"].assert_eq(&previews.join("\n\n"));
    shop.run("preview merge --set-index 2").fails().says("numbered from 0 to 1");
    shop.run("preview marge").exits(2).says("did you mean `merge`?");
    assert!(!shop.path().join("target").exists());
}

#[test]
fn an_online_preview_knows_the_sets_and_the_columns() {
    let config = "materialized='incremental_ext', execute_ext={'variable_set_relation': source('raw', 'shards')}";
    let shop = Shop::new().model(&format!(
        "{{{{ config({config}) }}}} select *, @n as n from {{{{ source('raw', 'src') }}}}"
    ));
    shop.query("create table $ds.shards as select 7 as n; create table $ds.m (a int64, n int64)");
    shop.run("preview m --online").succeeds().says("0: @n INT64 = 7").says("(`a`, `n`)");
    assert_eq!(shop.tables(), "m, shards");
}

#[test]
fn a_failed_set_is_named_with_the_models_line() {
    let shop = Shop::new().model(&fan_out(3, "", "", "\nselect if(@n = 2, error('no'), @n) as n"));
    shop.run("run --debug")
        .fails()
        .says("the set n=2 failed")
        .says("models/m.sql:3:1")
        .says("Completed m set 2 (n=3)");
    assert_eq!(shop.set_results("values"), json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    assert_eq!(shop.set_results("rows"), json!([1, null, 1]));
}

#[test]
fn json_logs_are_one_event_a_line() {
    let shop =
        Shop::new().model(&fan_out(1, "", "", "{{ log('hello', info=true) }} select @n as n"));
    let ran = shop.run("run --log-format json").succeeds();
    let events: Vec<Json> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let names: Vec<&str> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "run_started",
            "node_started",
            "message",
            "fan_out_started",
            "set_changed",
            "set_changed",
            "node_finished",
            "run_finished"
        ]
    );
    assert_eq!(
        (&events[5]["status"], &events[7]["status"]),
        (&json!("success"), &json!("success"))
    );
}

#[test]
fn bad_usage_and_no_project_exit_with_2() {
    let shop = Shop::offline().model("select 1");
    shop.run("run --threads 0").exits(2);
    shop.run("check --target prod").exits(2).says("no target `prod`");
    shop.run("check --project-dir models").exits(2).says("no dbt_project.yml");
    shop.write("dbt_project.yml", "name: [shop");
    shop.run("check").exits(2).says("dbt_project.yml:");
    Shop::offline().setting("type", "snowflake").run("check").exits(2).says("not BigQuery");
}

#[test]
fn debug_names_the_fault_of_a_profile_and_no_secret() {
    Shop::new().run("debug").succeeds();
    let ran = Shop::offline()
        .setting("token", "hunter2")
        .setting("priority", "soon")
        .run("debug")
        .fails()
        .says("priority");
    assert!(!ran.output().contains("hunter2"));
}

#[test]
fn dbts_flags_for_its_output_and_its_caches_are_taken() {
    let shop = Shop::new().model("{{ print('hello') if execute }} select 1 as n");
    let ran = shop.run("--no-partial-parse run -q --no-use-colors --no-populate-cache").succeeds();
    assert_eq!(ran.output(), "hello\n");
}

#[test]
fn the_example_builds_locally_with_no_profile() {
    let shop = Shop::offline();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop");
    let target = shop.path().join("target");
    let run = |arguments: &[&str]| {
        let mut command = shop.command(arguments);
        command
            .args(["--project-dir", example, "--profiles-dir", example])
            .env("DBT_TARGET_PATH", &target);
        Ran::of(command.spawn().unwrap()).succeeds()
    };
    run(&["check"]).says("No findings");
    run(&["build", "--local"]);
    let best = run(&[
        "show",
        "--local",
        "--inline",
        "select city, day from {{ ref('best_days') }} order by 1",
    ]);
    expect![[r#"
        | city   | day        |
        | ------ | ---------- |
        | Leeds  | 2026-09-02 |
        | Lisbon | 2026-09-02 |
        | Zürich | 2026-09-03 |
    "#]]
    .assert_eq(&best.stdout);
}

#[test]
fn too_many_ephemeral_models_or_sets_are_refused() {
    let shop = Shop::offline().model("select * from {{ ref('e300') }}");
    shop.write(
        "dbt_project.yml",
        "name: shop\nprofile: shop\nmodels: {shop: {e: {+materialized: ephemeral}}}",
    );
    shop.write("models/e/e0.sql", "select 1 as n");
    for n in 1..=300 {
        shop.write(
            &format!("models/e/e{n}.sql"),
            &format!("select * from {{{{ ref('e{}') }}}}", n - 1),
        );
    }
    shop.run("run -s m").fails().says("more than 300 ephemeral models");
    let shop = shop.model(&crate::fixture::fan_out(1, "", "", "select @n as n"));
    shop.run("run -s m --range n=0..999999999999").fails().says("more than 1000000 sets");
}

#[test]
fn a_target_that_is_not_there_is_fatal_and_a_missing_profile_is_a_warning() {
    let shop = Shop::offline().model("select 1 as n");
    shop.write(".env", "DBT_TARGET=prod\n");
    shop.run("check").exits(2).says("prod");
    shop.write(".env", "");
    std::fs::remove_file(shop.path().join("profiles.yml")).unwrap();
    shop.run("check").succeeds().says("No findings");
    shop.run("compile").succeeds().says("warning: there is no profile `shop`");
}
