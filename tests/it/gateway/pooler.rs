//! What the pooler logs, and what a look-up answers.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{Gate, now};
use crate::support::stand_in::{JobFault, SeenJob};

fn reads_changes(job: &SeenJob) -> bool {
    job.sql.contains("CHANGES(")
}

/// How many windows do not start where the one before them ends.
const SEAMS: &str = "select count(*) from (select delta_start_time, delta_end_time, lag(delta_end_time, 1, '1900-01-01') \
    over (partition by full_table_name order by id) as before from change_tracking_log where status != 'error') it \
    where delta_start_time != before or delta_end_time <= delta_start_time";

#[test]
fn inserts_updates_and_deletes_mark_their_partitions() {
    let (gate, before) = (Gate::with_source(), now());
    let look_up = |span: &str| {
        gate.json(&format!("partitions raw.src --start {span}"))["partition_ids"].clone()
    };
    assert_eq!(look_up(&before), Json::Null);
    gate.pool();
    let start = now();
    assert_eq!(gate.pool(), "ok []");
    gate.query("insert $ds.src values (3, '2026-09-03', 0), (4, '2026-09-03', 0)");
    gate.query("update $ds.src set dt = '2026-09-05' where id = 1");
    let pooled = &gate.json("pool raw.src raw.src")[0];
    assert_eq!(pooled["partition_ids"], json!(["2026-09-01", "2026-09-03", "2026-09-05"]));
    let counts =
        ["partitions_changed_cnt", "rows_changed", "rows_insert", "rows_update", "rows_delete"];
    assert_eq!(counts.map(|key| pooled[key].as_i64().unwrap()), [3, 4, 2, 1, 1]);

    gate.query("delete $ds.src where id = 2");
    let end = now();
    assert_eq!(look_up(&format!("{start} --end {end} --no-pool")), Json::Null);
    assert_eq!(
        look_up(&format!("{start} --end {end}Z")),
        json!(["2026-09-01", "2026-09-02", "2026-09-03", "2026-09-05"])
    );
    assert_eq!(gate.json(&format!("pool raw.src --end {end}"))[0]["status"], "skipped");
    assert_eq!(look_up(&end), json!([]));
    assert_eq!(look_up("2020-01-01 --end 2020-01-02"), Json::Null);

    gate.query("insert $ds.src values (5, null, 0), (6, '2026-09-06', 0)");
    assert_eq!(gate.pool(), "ok null");
    assert_eq!(gate.sql(SEAMS), "0");
    gate.run("gateway pool raw.src --end 2999-01-01").exits(2).says("is in the future");
    gate.run(r"gateway pool raw.src --end 2026-01-01\')--").exits(2).says("is not a timestamp");
}

#[test]
fn the_table_s_own_partitioning_names_the_partitions() {
    let gate = Gate::new();
    let tables = [
        ("timestamp) partition by timestamp_trunc(at_, hour)", "ok {\"2026-09-20 12:00:00\"}"),
        (
            "timestamp) partition by date(at_) options (require_partition_filter = true)",
            "ok {2026-09-20}",
        ),
        ("datetime) partition by datetime_trunc(at_, month)", "ok {2026-09-01}"),
        ("date) partition by date_trunc(at_, year)", "ok {2026-01-01}"),
        ("date) partition by _PARTITIONDATE", "unpartitioned NULL"),
        ("date) partition by range_bucket(id, generate_array(0, 9, 3))", "unpartitioned NULL"),
        ("date)", "unpartitioned NULL"),
    ];
    for (index, (definition, _)) in tables.iter().enumerate() {
        gate.query(&format!("create table $ds.t{index} (id int64, at_ {definition}"));
    }
    let line =
        format!("pool {} --workers -1", (0..tables.len()).map(|it| format!("$ds.t{it}")).join(" "));
    gate.json(&line);
    for (index, (definition, _)) in tables.iter().enumerate() {
        let data_type = definition.split(')').next().unwrap();
        gate.query(&format!("insert $ds.t{index} (id, at_) values (1, {data_type}(timestamp '2026-09-20 14:30:00+02'))"));
    }
    let results = gate.json(&line);
    let kinds = results
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["partition_type"].as_str().unwrap())
        .join(" ");
    assert_eq!(kinds, "time time time time ingestion integer none");
    let log = "select status, partition_ids from change_tracking_log where status != 'initial' order by full_table_name";
    assert_eq!(gate.sql(log), tables.iter().map(|it| it.1).join(", "));
    assert_eq!(gate.stand_in.jobs().iter().filter(|job| job.sql.starts_with("ALTER")).count(), 4);
}

#[test]
fn a_long_pause_is_read_a_day_at_a_time_as_far_as_time_travel_reaches() {
    let gate = Gate::with_source();
    gate.stand_in.backdate(&format!("{}.src", gate.dataset), Duration::from_secs(30 * 86_400));
    gate.pool();
    gate.sql("update dbt_model_log set delta_end_time = delta_end_time - interval '9 days', node_started_at = '2026-01-01'");
    gate.sql("update change_tracking_log set delta_end_time = delta_end_time - interval '9 days'");
    gate.query("insert $ds.src values (3, '2026-09-03', 0)");
    assert_eq!(gate.pool(), "out_of_range null");
    let log = gate.log();
    assert!(
        log.starts_with(&format!("initial NULL, out_of_range NULL, {}ok {{", "ok {}, ".repeat(6))),
        "{log}"
    );
    assert!(log.ends_with("2026-09-03}"), "{log}");
    assert_eq!(gate.sql(SEAMS), "0");
}

#[test]
fn a_history_that_may_have_holes_means_all_partitions() {
    let gate = Gate::with_source();
    assert_eq!(gate.pool(), "initial null");
    let replace = "create or replace table $ds.src partition by dt options (enable_change_history = true) \
                   as select 9 as id, date '2026-09-09' as dt";
    for statement in ["alter table $ds.src set options (enable_change_history = false)", replace] {
        gate.query(statement);
        assert_eq!(gate.pool(), "out_of_range null");
        gate.query("insert $ds.src (id, dt) values (3, '2026-09-03')");
        assert_eq!(gate.pool(), "ok [2026-09-03]");
    }

    // The history is switched on after this end, so the time between is not in it.
    gate.query("alter table $ds.src set options (enable_change_history = false)");
    let end = now();
    gate.query("insert $ds.src (id, dt) values (4, '2026-09-04')");
    assert!(
        gate.json(&format!("pool raw.src --end {end}"))[0]["delta_end"]
            .as_str()
            .unwrap()
            .ends_with(&end[11..])
    );
    assert_eq!(gate.pool(), "out_of_range null");
    assert_eq!(gate.pool(), "ok []");
    assert_eq!(gate.sql(SEAMS), "0");
}

#[test]
fn a_passing_failure_keeps_the_watermark_and_a_lasting_one_moves_it() {
    let gate = Gate::with_source();
    gate.pool();
    let start = now();
    gate.query("insert $ds.src values (3, '2026-09-03', 0)");
    gate.stand_in.fail_jobs(reads_changes, JobFault::BackendError, 2);
    gate.run("gateway pool raw.src").fails().says("error");
    gate.run(&format!("gateway partitions raw.src --start {start}")).fails().says("could not pool");
    assert_eq!(gate.pool(), "ok [2026-09-03]");

    let refusal = "CHANGES cannot read a window with a multi-statement transaction";
    gate.stand_in.fail_jobs(reads_changes, JobFault::Error("invalidQuery", refusal), 1);
    assert_eq!(gate.pool(), "out_of_range null");
    assert_eq!(gate.pool(), "ok []");
    assert_eq!(gate.sql(SEAMS), "0");

    gate.query("drop table $ds.src");
    gate.run("gateway pool").fails().says("not_found");
    gate.run("gateway pool").succeeds().says("Nothing to pool");
}

#[test]
fn a_window_s_row_and_its_checkpoint_commit_together() {
    let gate = Gate::with_source();
    gate.pool();
    gate.sql("alter table dbt_model_log add constraint only_one check (id = 1)");
    gate.run("gateway pool raw.src").fails().says("only_one");
    assert_eq!(gate.log(), "initial NULL");
}

#[test]
fn eight_poolers_that_are_killed_leave_no_gap_no_overlap_and_miss_nothing() {
    let (gate, mut rng) = (Gate::new(), fastrand::Rng::with_seed(8));
    for table in 0..3 {
        gate.query(&format!("create table $ds.t{table} (id int64, dt date) partition by dt"));
    }
    let pool = "pool $ds.t0 $ds.t1 $ds.t2";
    gate.json(pool);
    let line = format!("gateway {}", pool.replace("$ds", &gate.dataset));
    let mut poolers = (0..8).map(|_| gate.spawn(&line)).collect_vec();
    let (mut writes, mut killed) = (Vec::new(), 0);
    for day in jiff::civil::date(2026, 1, 1).series(jiff::Span::new().days(1)).take(14) {
        let (table, before) = (rng.usize(..3), now());
        gate.query(&format!("insert $ds.t{table} values (1, '{day}')"));
        writes.push((table, day.to_string(), before, now()));
        // The moments are counted in requests, so they fall inside pooling on a machine of any speed.
        let moment = gate.stand_in.requests().len() + rng.usize(1..12);
        while gate.stand_in.requests().len() < moment {
            for pooler in &mut poolers {
                if pooler.try_wait().unwrap().inspect(|status| assert!(status.success())).is_some()
                {
                    *pooler = gate.spawn(&line);
                }
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut victim = std::mem::replace(&mut poolers[rng.usize(..8)], gate.spawn(&line));
        killed += usize::from(!victim.kill().and_then(|()| victim.wait()).unwrap().success());
    }
    poolers.into_iter().for_each(|pooler| _ = crate::fixture::Ran::of(pooler).succeeds());
    gate.json(pool);

    assert!(killed >= 7, "{killed}");
    assert_eq!(gate.sql(SEAMS), "0");
    assert_eq!(
        gate.sql("select count(*) from change_tracking_log where partition_ids is null"),
        "3"
    );
    let checkpoints = "select delta_start_time, delta_end_time from dbt_model_log order by 1, 2";
    assert_eq!(
        gate.sql(checkpoints),
        gate.sql(&checkpoints.replace("dbt_model_log", "change_tracking_log"))
    );
    let logged = gate.sql("select unnest(partition_ids) from change_tracking_log order by 1");
    assert_eq!(logged, writes.iter().map(|it| &it.1).collect::<BTreeSet<_>>().iter().join(", "));
    for (table, day, start, end) in writes {
        let found =
            gate.json(&format!("partitions $ds.t{table} --start {start} --end {end} --no-pool"));
        assert!(found["partition_ids"].as_array().unwrap().contains(&json!(day)), "{day}: {found}");
    }
}
