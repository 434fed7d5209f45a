//! `run --changed`.

use itertools::Itertools;

use super::Gate;
use crate::fixture::{daily, wait_until};
use crate::support::stand_in::{JobFault, SeenJob};

const TOTALS: &str =
    "select dt, sum(v) as total from {{ source('raw', 'src') }} where dt = @day group by dt";
const RUN: &str = "run -s m --changed raw.src";

/// A model that has taken all there is.
fn caught_up(model: &str) -> Gate {
    let gate = Gate::with_source();
    gate.write("models/m.sql", model);
    gate.run(RUN).succeeds().says("all partitions count as changed");
    gate
}

/// The sets of the last run.
fn sets(gate: &Gate) -> String {
    let values = gate.set_results("values");
    values.as_array().unwrap().iter().map(|set| set["day"].as_str().unwrap()).join(" ")
}

fn writes(job: &SeenJob, day: &str) -> bool {
    job.writes.is_some() && job.parameters.iter().any(|(_, value)| value == day)
}

#[test]
fn seeded_changes_leave_the_rows_of_a_full_refresh() {
    let (gate, mut rng) = (caught_up(&daily("", TOTALS)), fastrand::Rng::with_seed(5));
    let every_day = "'variable_set_sql': \"select d as day from unnest(generate_date_array('2026-09-01', '2026-09-08')) as d\"";
    let config = "materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'dt'}";
    gate.write(
        "models/full.sql",
        &format!("{{{{ config({config}, execute_ext={{{every_day}}}) }}}}\n{TOTALS}"),
    );
    for round in 0..6 {
        for _ in 0..rng.usize(1..4) {
            let (id, day, v) = (rng.u8(1..5), format!("'2026-09-0{}'", rng.u8(1..9)), rng.u8(..));
            gate.query(&match rng.u8(..5) {
                0 | 1 => format!("insert $ds.src values ({id}, {day}, {v})"),
                2 => format!("update $ds.src set v = {v} where id = {id}"),
                3 => format!("update $ds.src set dt = {day} where id = {id}"),
                _ => format!("delete $ds.src where id = {id}"),
            });
        }
        // Another pooler may have cut the time into windows of its own.
        if round % 2 == 0 {
            gate.pool();
        }
        gate.run(RUN).succeeds().says("changed since");
        assert_eq!(
            gate.rows("select * from $ds.m order by 1"),
            gate.rows("select dt, sum(v) from $ds.src group by 1 order by 1")
        );
    }
    gate.run("run -s full --full-refresh --batch 8").succeeds();
    assert_eq!(
        gate.rows("select * from $ds.m order by 1"),
        gate.rows("select * from $ds.full order by 1")
    );
}

#[test]
fn with_no_change_it_sends_nothing_and_a_preview_writes_nothing() {
    let gate = caught_up(&daily("pre_hook='select 42'", TOTALS));
    let sent = gate.stand_in.jobs().len();
    gate.run(RUN).succeeds().says("0 partitions changed");
    gate.run("preview m --changed raw.src --online").succeeds().says("nothing to run");
    gate.query("insert $ds.src values (3, '2026-09-07', 1)");
    let records = || gate.sql("select count(*) from dbt_model_log");
    let before = records();
    gate.run("preview m --changed raw.src --online")
        .succeeds()
        .says("0: @day DATE = DATE '2026-09-07'")
        .says("1 set");
    assert_eq!(
        gate.stand_in.jobs()[sent..]
            .iter()
            .find(|job| job.writes.is_some() || job.sql.contains("select 42"))
            .map(|it| &it.sql),
        None
    );
    gate.run(&format!("{RUN} --dry-run")).succeeds().says("1 partition changed");
    assert_eq!(records(), before);
    gate.run("preview m --changed raw.src").exits(2).says("--online");
}

#[test]
fn the_end_is_fixed_first_and_checkpointed_only_when_every_set_has_succeeded() {
    let gate = caught_up(&daily("", TOTALS));
    let checkpoint = || gate.json("checkpoint m")["delta_end_time"].clone();
    let before = checkpoint();
    gate.query("insert $ds.src values (3, '2026-09-03', 3), (4, '2026-09-04', 4)");
    gate.stand_in.fail_jobs(
        |job| writes(job, "2026-09-04"),
        JobFault::Error("invalidQuery", "division by zero"),
        1,
    );
    gate.stand_in.hold(|job| writes(job, "2026-09-03"));
    let run = gate.spawn(RUN);
    wait_until("a set is sent", || {
        gate.stand_in.jobs().iter().any(|job| writes(job, "2026-09-03"))
    });
    gate.query("insert $ds.src values (5, '2026-09-05', 5)");
    gate.stand_in.release();
    crate::fixture::Ran::of(run).fails();
    assert_eq!(checkpoint(), before);

    gate.pool();
    gate.run("retry").succeeds();
    assert_ne!(checkpoint(), before);
    assert_eq!(gate.stand_in.jobs().iter().filter(|job| writes(job, "2026-09-03")).count(), 1);
    gate.run(RUN).succeeds();
    assert_eq!(sets(&gate), "2026-09-05");
}

#[test]
fn all_takes_the_target_s_partitions_too_and_asks_first_if_they_are_many() {
    let gate = caught_up(&daily("", TOTALS));
    gate.query("create or replace table $ds.src partition by dt as select 1 as id, date '2026-09-09' as dt, 9 as v");
    gate.run(RUN).succeeds();
    assert_eq!(sets(&gate), "2026-09-01 2026-09-02 2026-09-09");
    assert_eq!(gate.rows("select * from $ds.m"), "2026-09-09 9");

    gate.query("insert $ds.src select 1, d, 1 from unnest(generate_date_array('2026-01-01', '2026-04-10')) as d");
    gate.query("insert $ds.src values (1, null, 1)");
    gate.run(RUN)
        .fails()
        .says("would run all 101 partitions")
        .says("--yes")
        .says("its log cannot tell");
    assert_eq!(gate.rows("select count(*) from $ds.m"), "1");
    gate.run(&format!("{RUN} --yes --batch 60")).succeeds();
    assert_eq!(gate.rows("select count(*) from $ds.m"), "101");
}

#[test]
fn granularities_are_mapped_and_a_lookback_reaches_forward() {
    let gate = caught_up(&daily("", TOTALS));
    gate.query("insert $ds.src values (3, '2026-09-29', 1), (4, current_date(), 1)");
    gate.run(&format!("{RUN} --lookback 2")).succeeds();
    let today = gate.rows("select current_date()");
    assert_eq!(sets(&gate), format!("2026-09-29 2026-09-30 2026-10-01 {today}"));

    let sql = "select @day as dt, count(*) as n from {{ source('raw', 'src') }} where date_trunc(dt, month) = @day";
    gate.write(
        "models/monthly.sql",
        &daily("", sql).replace("'dt'}", "'dt', 'granularity': 'month'}"),
    );
    gate.write("models/m.sql", &daily("", "select @day as dt, n as total from {{ ref('monthly') }} where dt = date_trunc(@day, month)"));
    gate.run("run -s monthly --changed src").succeeds();
    gate.json("pool monthly");
    gate.json("pool monthly");
    gate.json("checkpoint m --set now");
    gate.query("insert $ds.src values (5, '2026-02-03', 1), (6, '2026-02-20', 1)");
    gate.run("run -s monthly --changed source:raw.src").succeeds();
    assert_eq!(sets(&gate), "2026-02-01");
    gate.query("delete $ds.monthly where dt != '2026-02-01'");
    gate.query("delete $ds.m where true");
    gate.run("run -s m --changed monthly --batch 28").succeeds();
    assert_eq!(sets(&gate).split(' ').count(), 28);
    assert_eq!(
        gate.rows("select min(dt), max(dt), sum(total) from $ds.m"),
        "2026-02-01 2026-02-28 56"
    );
}

#[test]
fn a_keyed_merge_and_a_script_take_days_from_an_hourly_upstream() {
    let gate = Gate::new();
    gate.query(
        "create table $ds.src (dt timestamp, v int64) partition by timestamp_trunc(dt, hour)",
    );
    gate.query(
        "insert $ds.src values ('2026-09-01 10:00:00', 1); create table $ds.seen (day string)",
    );
    let sets = "execute_ext={'variable_set_values': [{'day': '2026-01-01'}]}";
    let rows = "from {{ source('raw', 'src') }} where date(dt) = date(@day)";
    let merge = "materialized='incremental_ext', unique_key='dt'";
    gate.write(
        "models/m.sql",
        &format!(
            "{{{{ config({merge}, {sets}) }}}} select date(dt) as dt, sum(v) as v {rows} group by 1"
        ),
    );
    let insert = "insert {{ target.schema }}.seen select distinct @day";
    gate.write(
        "models/s.sql",
        &format!("{{{{ config(materialized='script', {sets}) }}}} {insert} {rows}"),
    );
    gate.run("run --changed src").succeeds();
    gate.query("insert $ds.src values ('2026-09-02 00:30:00', 2), ('2026-09-02 23:59:59', 3)");
    gate.run("run --changed src").succeeds();
    assert_eq!(gate.rows("select * from $ds.m order by 1"), "2026-09-01 1, 2026-09-02 5");
    assert_eq!(gate.rows("select * from $ds.seen order by 1"), "2026-09-01, 2026-09-02");
}

#[test]
fn each_upstream_has_its_own_checkpoint() {
    let gate = Gate::with_source();
    gate.query("create table $ds.shards partition by dt as select * from $ds.src");
    let both =
        "(select * from {{ source('raw', 'src') }} union all select * from {{ ref('viewed') }})";
    gate.write("models/viewed.sql", "select * from {{ source('raw', 'shards') }}");
    gate.write("models/m.sql", &daily("", &TOTALS.replace("{{ source('raw', 'src') }}", both)));
    gate.run("run --changed raw.src raw.shards").succeeds();
    gate.query("insert $ds.src values (3, '2026-09-03', 3)");
    gate.query("insert $ds.shards values (4, '2026-09-04', 4)");
    for (upstream, day) in [("src", "2026-09-03"), ("shards", "2026-09-04")] {
        gate.run(&format!("run -s m --changed {upstream}")).succeeds();
        assert_eq!(sets(&gate), day);
    }
}

#[test]
fn a_tracked_model_overwrites_without_a_transaction_and_feeds_the_next() {
    let gate = caught_up(&daily("enable_changetracking=true", TOTALS));
    let next = daily("", "select * from {{ ref('m') }} where dt = @day");
    gate.write("models/next.sql", &next);
    assert!(gate.stand_in.jobs().iter().all(|job| !job.sql.contains("TRANSACTION")));
    gate.run("run -s next --changed").succeeds();
    gate.query("update $ds.src set v = 11 where id = 1");
    gate.run("run --changed src m").succeeds().says("next: in").says("m, 1 partition changed");
    assert_eq!(gate.rows("select * from $ds.next order by 1"), "2026-09-01 11, 2026-09-02 20");
}

#[test]
fn what_could_leave_wrong_rows_is_refused_before_anything_is_sent() {
    let gate = Gate::with_source();
    let merge = |sets: &str| {
        format!(
            "{{{{ config(materialized='incremental_ext', execute_ext={{'variable_set_values': [{sets}]}}) }}}}\n{TOTALS}"
        )
    };
    gate.write(
        "models/between.sql",
        "{{ config(materialized='table') }} select * from {{ source('raw', 'src') }}",
    );
    let by_month =
        "{{ config(unique_key='dt', partition_by={'field': 'dt', 'granularity': 'month'}) }}";
    for (model, arguments, code, message) in [
        (daily("", TOTALS), "raw.src --full-refresh", 1, "would erase the rows of the rest"),
        (daily("", TOTALS), "raw.src --set day=2026-09-01", 2, "cannot be used with"),
        (daily("", TOTALS), "scr", 2, "the project has no table `scr`"),
        (daily("", TOTALS), "raw.shards", 2, "reads `raw.shards`"),
        (
            daily("", "select * from {{ ref('between') }} where dt = @day"),
            "raw.src",
            2,
            "itself or through views",
        ),
        (merge("{'day': '2026-09-01'}"), "raw.src", 1, "a second time"),
        (merge("{'day': '2026-09-01', 'n': 1}"), "raw.src", 1, "sets of one parameter"),
        (merge("{'day': 'monday'}"), "raw.src", 1, "cannot hold"),
        (merge("{'day': '2026-09-02'}") + by_month, "raw.src", 1, "own sets are finer"),
        (merge("{'day': 1}"), "raw.src", 1, "cannot hold"),
    ] {
        gate.write("models/m.sql", &model);
        gate.run(&format!("run -s m --changed {arguments}")).exits(code).says(message);
    }
    assert_eq!(gate.stand_in.totals().jobs, 0);
}
