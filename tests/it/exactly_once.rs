//! Every row once, whatever goes wrong on the way.

use std::time::Duration;

use serde_json::json;

use crate::fixture::{Shop, daily, each, fan_out};
use crate::support::stand_in::{
    Backend, CallFault, Config, Faults, Generated, JobFault, SeenJob, StandIn,
};

pub fn writes(job: &SeenJob) -> bool {
    job.writes.is_some()
}

pub fn has_value(job: &SeenJob, value: &str) -> bool {
    writes(job) && job.parameters.iter().any(|(_, it)| it == value)
}

/// The table starts with an old row for the second set, which a merge and an overwrite replace.
#[test]
fn seeded_faults_lose_no_row_and_double_none() {
    let select = "select date_add(date '2026-08-31', interval @n day) as dt, 'new' as age";
    let strategies = [
        (
            fan_out(3, "", "", select),
            "2026-09-01 new, 2026-09-02 new, 2026-09-02 old, 2026-09-03 new",
        ),
        (
            fan_out(3, "unique_key='dt'", "", select),
            "2026-09-01 new, 2026-09-02 new, 2026-09-03 new",
        ),
        (
            daily("", "select @day as dt, 'new' as age"),
            "2026-09-01 new, 2026-09-02 new, 2026-09-03 new",
        ),
    ];
    let retried = std::sync::atomic::AtomicUsize::new(0);
    each(
        &(0..210).collect::<Vec<u64>>(),
        |seed| format!("seed {seed}"),
        |&seed| {
            let (model, wanted) = &strategies[seed as usize % 3];
            let stand_in = StandIn::start(Config { rival_transactions: true, ..Config::default() });
            let shop = Shop::behind(&stand_in).setting("job_retries", seed / 3 % 2).model(model);
            shop.query("create table $ds.m as select date '2026-09-02' as dt, 'old' as age");
            stand_in.set_faults(Faults { seed, calls: 0.15, jobs: 0.3 });
            let mut ran = shop.run(if seed % 5 == 0 { "run --batch 2" } else { "run" });
            for attempt in 1.. {
                if ran.code == 0 {
                    break;
                }
                ran.fails();
                assert_eq!(shop.results()["results"][0]["status"], "error");
                assert!(attempt < 4, "`retry` fails with no fault");
                if attempt == 3 {
                    stand_in.set_faults(Faults::default());
                }
                retried.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                ran = shop.run("retry");
            }
            assert_eq!(shop.rows("select dt, age from $ds.m order by 1, 2"), *wanted);
        },
    );
    assert!(retried.into_inner() >= 40, "the faults hardly ever failed a run");
}

#[test]
fn a_lost_reply_attaches_to_its_job() {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(&fan_out(2, "", "", "select @n as n"));
    stand_in.fail_calls("POST jobs", CallFault::DropAfter, 3);
    shop.run("run").succeeds();
    assert_eq!(stand_in.jobs().iter().filter(|job| writes(job)).count(), 2);
    assert_eq!(shop.rows("select n from $ds.m order by n"), "1, 2");
}

#[test]
fn a_batch_that_fails_after_its_merge_has_succeeded() {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(&fan_out(2, "", "", "select @n as n"));
    stand_in.fail_jobs(writes, JobFault::AfterCommit, 1);
    shop.run("run --batch 2").succeeds();
    assert_eq!(shop.set_results("attempts"), json!([1, 1]));
    assert_eq!(shop.rows("select n from $ds.m order by n"), "1, 2");
}

#[test]
fn a_script_that_has_written_is_never_sent_again() {
    let stand_in = StandIn::start(Config::default());
    let script = "insert into {{ this }} values (@n); insert into {{ this }} values (@n * 10)";
    let shop = Shop::behind(&stand_in).setting("job_retries", 3).model(&fan_out(
        3,
        "materialized='script'",
        "",
        script,
    ));
    shop.query("create table $ds.m (n int64)");
    stand_in.fail_jobs(|job| has_value(job, "2"), JobFault::AfterCommit, 1);
    stand_in.fail_jobs(|job| has_value(job, "3"), JobFault::BackendError, 1);
    shop.run("run").fails().says("n=2").says("already committed");
    assert_eq!(shop.set_results("attempts"), json!([1, 1, 2]));
    shop.run("retry").fails().says("already committed");
    assert_eq!(shop.rows("select n from $ds.m order by n"), "1, 2, 3, 10, 30");
}

#[test]
fn a_thousand_workers_fit_themselves_to_the_dml_queue() {
    let config = Config {
        backend: Backend::EmulatorWithoutDml,
        job_time: Some(Duration::from_millis(2)),
        ..Config::default()
    };
    let stand_in = StandIn::start(config);
    let shop = Shop::behind(&stand_in).model(&fan_out(
        1_000,
        "",
        "'worker_pool_size': -1",
        "select @n as n",
    ));
    shop.run("run").succeeds().says("1000 sets");
    let (refused, written): (Vec<_>, Vec<_>) =
        stand_in.jobs().into_iter().filter(writes).partition(|job| job.error.is_some());
    assert_eq!(written.len(), 1_000);
    assert!((1..200).contains(&refused.len()), "{} jobs were turned away", refused.len());
}

#[test]
fn models_that_write_one_table_share_its_limit() {
    let stand_in =
        StandIn::start(Config { backend: Backend::EmulatorWithoutDml, ..Config::default() });
    let shop = Shop::behind(&stand_in);
    let script = fan_out(
        30,
        "materialized='script'",
        "'worker_pool_size': -1",
        "delete from {{ source('raw', 'src') }} where n = @n",
    );
    ["a", "b", "c"].iter().for_each(|name| shop.write(&format!("models/{name}.sql"), &script));
    stand_in.hold(writes);
    let run = shop.spawn("run");
    crate::fixture::wait_until("the pool is full", || stand_in.totals().open_jobs >= 22);
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(stand_in.totals().open_jobs, 22);
    stand_in.release();
    crate::fixture::Ran::of(run).succeeds();
}

#[test]
fn a_key_that_is_there_twice_fails_the_run() {
    let config = "unique_key='id', partition_by={'field': 'dt'}, merge_keys_move=false";
    let shop =
        Shop::new().model(&fan_out(2, config, "", "select 7 as id, date_from_unix_date(@n) as dt"));
    shop.run("run").fails().says("id=7");
}

#[test]
fn a_fault_that_all_sets_share_is_reported_once() {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(&fan_out(365, "", "", "select @n as n"));
    stand_in.fail_jobs(
        writes,
        JobFault::Error(
            "accessDenied",
            "Access Denied: Permission bigquery.tables.updateData denied",
        ),
        365,
    );
    let ran =
        shop.run("run").fails().says("roles/bigquery.dataEditor").says("other sets were not run");
    assert_eq!(ran.output().matches("Access Denied").count(), 1);
    assert!(stand_in.jobs().iter().filter(|job| writes(job)).count() <= 4);
}

#[test]
fn fail_fast_sends_nothing_after_the_first_failure() {
    let shop = Shop::new().model(&fan_out(
        4,
        "",
        "'worker_pool_size': 1",
        "select if(@n = 2, error('no'), @n) as n",
    ));
    shop.run("run --fail-fast").fails();
    assert_eq!(shop.set_results("status"), json!(["success", "error", "pending", "pending"]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_hundred_thousand_sets_fit_in_200_mb() {
    let generated = Some(Generated { sql: "many_sets", column: "n", rows: 100_000 });
    let stand_in = StandIn::start(Config {
        backend: Backend::Nothing(&["n"]),
        records: false,
        generated,
        ..Config::default()
    });
    let config = "materialized='incremental_ext', execute_ext={'variable_set_sql': 'select n from ops.many_sets', 'worker_pool_size': -1}";
    let shop = Shop::at(stand_in.endpoint(), "dev".into())
        .model(&format!("{{{{ config({config}) }}}} select @n as n"));
    let mut run = shop.spawn("run");
    let mut peak_kb = 0;
    while run.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak_kb = line.map_or(peak_kb, |line| line.trim_end_matches("kB").trim().parse().unwrap());
        std::thread::sleep(Duration::from_millis(5));
    }
    crate::fixture::Ran::of(run).succeeds().says("100000 sets");
    println!("peak memory: {} MB", peak_kb / 1000);
    assert!(stand_in.totals().jobs > 100_000);
    assert!((1..200_000).contains(&peak_kb), "{peak_kb} kB");
}
