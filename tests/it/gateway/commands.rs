//! The profile's block, the tables, and the commands that only keep records.

use expect_test::expect;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{Gate, url_of};
use crate::fixture::{Ran, Shop};
use crate::support::emulator;

#[test]
fn check_validates_the_block_and_shows_no_password() {
    let shop = Shop::offline()
        .setting("gateway", json!({"url": "mysql://me:hunter2@127.0.0.1/d", "shema": "a"}));
    for (line, code) in [("check", 1), ("gateway ensure", 2)] {
        let ran =
            shop.run(line).exits(code).says("`url` is not a PostgreSQL URL").says("profiles.yml");
        assert!(!ran.output().contains("hunter2"));
    }
    shop.run("check").says("did you mean `schema`");
    Shop::offline().run("gateway pool").exits(2).says("the target has no `gateway`");
}

#[test]
fn offline_commands_never_connect() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgresql://me@{}/d", listener.local_addr().unwrap());
    let model =
        "{{ gateway_ensure() }} select {{ adapter.gateway_get_checkpoint('a', 'b', 'c') }} as a";
    let shop = Shop::offline().setting("gateway", json!({"url": url})).model(model);
    for line in ["check", "preview m", "parse"] {
        shop.run(line).succeeds();
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    drop(listener);
    shop.run("gateway ensure").fails().says("the gateway's database failed");
}

#[test]
fn each_table_is_created_once_however_many_start_together() {
    let gate = Gate::new();
    let block = json!({"url": url_of(&gate.database), "schema_name": "Meta"});
    let gate = gate.setting("gateway", block);
    let started = (0..8).map(|_| gate.spawn("gateway ensure --json")).collect_vec();
    let answers = started
        .into_iter()
        .map(|it| serde_json::from_str::<Json>(&Ran::of(it).succeeds().stdout).unwrap());
    let counts = answers
        .flat_map(|it| it.as_object().unwrap().values().map(Json::to_string).collect_vec())
        .counts();
    assert_eq!((counts["\"created\""], counts["\"exists\""]), (6, 42));
    assert_eq!(gate.sql("select count(*) from pg_tables where schemaname = 'meta'"), "6");
}

#[test]
fn an_old_registry_is_migrated_and_a_user_without_ddl_can_work() {
    let gate = Gate::new();
    gate.json("ensure");
    let user = &gate.database.clone();
    gate.sql(&format!(
        "alter table change_tracking_registry drop enabled, drop schedule_group; create role {user} login; \
         grant select, insert, update on all tables in schema public to {user}; \
         grant usage on all sequences in schema public to {user}"
    ));
    let gate = gate
        .setting("gateway", json!({"url": url_of(user).replace("postgres@", &format!("{user}@"))}));
    assert_eq!(gate.json("checkpoint p.d.t --set 2026-01-01")["success"], true);
    let gate = gate.setting("gateway", json!({"url": url_of(user)}));
    assert_eq!(gate.json("register p.d.t")[0]["schedule_group"], "default");
}

#[test]
fn checkpoints_and_the_registry_print_for_people_and_scripts() {
    let gate = Gate::new();
    gate.write(
        "models/m.sql",
        "{{ config(materialized='table', enable_changetracking=true) }} select 1 as a",
    );
    gate.run("gateway checkpoint m").succeeds().says("has no checkpoint");
    assert_eq!(gate.json("checkpoint m"), Json::Null);
    gate.json("checkpoint m --set 2026-09-20T16:00:00+02:00");
    assert_eq!(gate.json("checkpoint local.$ds.m")["delta_end_time"], "2026-09-20 14:00:00.000000");
    gate.run("gateway checkpoint m --set 2999-01-01").exits(2).says("would skip changes");
    gate.run("gateway checkpoint n").exits(2).says("the project has no table `n`");
    gate.run("gateway register p.d.t';--").exits(2).says("is not the name of a table");

    let lines = ["register", "register raw.src p.d.t --group hourly", "unregister p.d.t p.d.u"];
    let printed = lines.map(|line| gate.run(&format!("gateway {line}")).succeeds().stdout).concat();
    expect![[r#"
        | table               | enabled | group   |
        | ------------------- | ------- | ------- |
        | local.the_dataset.m | true    | default |
        | table                 | enabled | group  |
        | --------------------- | ------- | ------ |
        | local.the_dataset.src | true    | hourly |
        | p.d.t                 | true    | hourly |
        | table | enabled | was registered |
        | ----- | ------- | -------------- |
        | p.d.t | false   | true           |
        | p.d.u | false   | false          |
    "#]]
    .assert_eq(&printed.replace(&gate.dataset, "the_dataset"));
    let registry = "select table_name, enabled, schedule_group, unregistered_at is null from change_tracking_registry order by 1";
    assert_eq!(gate.sql(registry), "m t default t, src t hourly t, t f hourly f");
    gate.json("register p.d.t");
    assert!(gate.sql(registry).ends_with("t t default t"));
    let age = "select bool_and(abs(extract(epoch from registered_at - (now() at time zone 'UTC'))) < 600)";
    assert_eq!(gate.sql(&format!("{age} from change_tracking_registry")), "t");
}

#[test]
fn the_emulator_s_checkpoints_never_reach_the_real_ones() {
    let gate = Gate::new();
    gate.json("checkpoint p.d.t --set 2026-01-01");
    assert_eq!(
        gate.json("checkpoint p.d.t --set 2026-02-02 --local")["delta_end_time"],
        "2026-02-02 00:00:00.000000"
    );
    assert_eq!(gate.json("checkpoint p.d.t")["delta_end_time"], "2026-01-01 00:00:00.000000");
}

#[test]
fn a_change_feed_keeps_a_position_for_each_consumer() {
    let gate = Gate::with_source().setting("api_endpoint", json!(emulator::endpoint()));
    let gate = gate.setting("storage_endpoint", json!(emulator::storage_endpoint()));
    let read = |consumer| {
        let line = format!("changes read {}.src --gateway-position {consumer}", gate.dataset);
        gate.run(&line).succeeds().stdout.lines().count()
    };
    assert_eq!([read("a"), read("a")], [2, 0]);
    gate.query("insert $ds.src values (3, '2026-09-03', 30)");
    assert_eq!([read("a"), read("b")], [1, 3]);
}
