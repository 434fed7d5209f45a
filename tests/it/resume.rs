//! Stopping a run, and going on with it.

use serde_json::json;

use crate::exactly_once::{has_value, writes};
use crate::fixture::{Ran, Shop, fan_out, wait_until};
use crate::support::stand_in::{Backend, Config, JobFault, StandIn};

const NUMBERS: &str = "select n from $ds.m order by n";

/// Four appends in turn, of which the third is held on the server.
fn held_at_the_third(config: &str) -> (StandIn, Shop) {
    let stand_in = StandIn::start(Config { region: Some("europe-west3"), ..Config::default() });
    let shop = Shop::behind(&stand_in).model(&fan_out(
        4,
        config,
        "'worker_pool_size': 1",
        "select @n as n",
    ));
    stand_in.hold(|job| has_value(job, "3"));
    (stand_in, shop)
}

fn start(stand_in: &StandIn, shop: &Shop, line: &str) -> std::process::Child {
    let run = shop.spawn(line);
    wait_until("the third set is sent", || stand_in.jobs().iter().any(|job| has_value(job, "3")));
    run
}

/// Fails the second of three sets, once.
fn failing_once(config: &str, sql: &str) -> (StandIn, Shop) {
    let stand_in = StandIn::start(Config::default());
    stand_in.fail_jobs(|job| has_value(job, "2"), JobFault::BackendError, 1);
    let shop = Shop::behind(&stand_in).model(&fan_out(3, config, "", sql));
    (stand_in, shop)
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_the_jobs_on_the_server() {
    let (stand_in, shop) = held_at_the_third("");
    let run = start(&stand_in, &shop, "run");
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", run.id())])
            .status()
            .unwrap()
            .success()
    );
    Ran::of(run).fails().says("2 of 4 sets finished");
    assert_eq!(stand_in.totals().open_jobs, 0);
    assert_eq!(shop.set_results("status"), json!(["success", "success", "cancelled", "pending"]));
    stand_in.release();
    shop.run("retry").succeeds();
    assert_eq!(shop.rows(NUMBERS), "1, 2, 3, 4");
}

#[test]
fn after_a_kill_retry_attaches_to_the_job_under_way() {
    let (stand_in, shop) = held_at_the_third("pre_hook='delete from {{ this }} where true'");
    shop.query("create table $ds.m as select 0 as n");
    let mut run = start(&stand_in, &shop, "run");
    shop.run("retry").exits(2).says("still going on");
    run.kill().unwrap();
    run.wait().unwrap();
    let asked = stand_in.requests().len();
    let retry = shop.spawn("retry");
    wait_until("the job is looked up", || {
        stand_in.requests()[asked..].iter().any(|it| it.line.starts_with("GET jobs/"))
    });
    stand_in.release();
    Ran::of(retry).succeeds();
    assert_eq!(shop.rows(NUMBERS), "1, 2, 3, 4");
    assert_eq!(stand_in.jobs().iter().filter(|job| writes(job)).count(), 5);
    shop.run("retry").succeeds().says("Nothing to retry");
}

#[test]
fn a_record_that_lost_its_tail_leads_back_to_the_same_jobs() {
    let (_stand_in, shop) = failing_once("", "select @n as n");
    shop.run("run").fails();
    let path =
        std::fs::read_dir(shop.path().join("target/runs")).unwrap().next().unwrap().unwrap().path();
    let record = std::fs::read_to_string(&path).unwrap();
    let sets = record.find("{\"sets\"").unwrap();
    std::fs::write(&path, &record[..sets + record[sets..].find('\n').unwrap() + 9]).unwrap();
    shop.run("retry").fails();
    shop.run("retry").succeeds();
    assert_eq!(shop.rows(NUMBERS), "1, 2, 3");
}

#[test]
fn a_full_refresh_resumes_in_the_table_being_built() {
    let (stand_in, shop) = failing_once("", "select @n as n");
    shop.query("create table $ds.m as select 0 as n");
    shop.run("run --full-refresh").fails();
    assert_eq!(shop.rows(NUMBERS), "0");
    shop.run("retry").succeeds();
    assert_eq!((shop.rows(NUMBERS), shop.tables()), ("1, 2, 3".into(), "m".into()));
    assert_eq!(stand_in.jobs().iter().filter(|job| writes(job)).count(), 4);
}

#[test]
fn a_first_build_with_the_flag_resumes_in_place() {
    let (_stand_in, shop) = failing_once("", "select @n as n");
    shop.run("run --full-refresh").fails();
    shop.run("retry").succeeds();
    assert_eq!(shop.rows(NUMBERS), "1, 2, 3");
}

#[test]
fn retry_keeps_the_vars_and_the_sets_and_builds_what_was_skipped() {
    let stand_in = StandIn::start(Config::default());
    stand_in.fail_jobs(|job| has_value(job, "2"), JobFault::BackendError, 1);
    let config = "materialized='incremental_ext', execute_ext={'variable_set_relation': source('raw', 'shards')}";
    let shop = Shop::behind(&stand_in)
        .model(&format!("{{{{ config({config}) }}}} select @n * {{{{ var('by') }}}} as n"));
    shop.write("models/total.sql", "select sum(n) as n from {{ ref('m') }}");
    shop.query("create table $ds.shards as select 1 as n union all select 2");
    shop.run_with(&["run", "--vars", "{by: 10}"]).fails().says("Skipped total");
    shop.query("insert into $ds.shards values (3)");
    shop.run("retry").succeeds();
    assert_eq!(shop.rows("select n from $ds.total"), "30");
}

#[test]
fn retry_refuses_what_has_changed() {
    let (_stand_in, shop) = failing_once("", "select @n * {{ var('by', 1) }} as n");
    shop.run("run").fails();
    shop.run_with(&["retry", "--vars", "{by: 2}"]).fails().says("has changed");
    let model = shop.read("models/m.sql");
    shop.write("models/m.sql", &model.replace("@n *", "@n +"));
    shop.run("retry").fails().says("has changed");
    shop.write("models/m.sql", &model);

    let dataset = shop.dataset.clone();
    let shop = shop.setting("dataset", "other");
    shop.run("retry").fails().says("the target has changed");
    let shop = shop.setting("dataset", dataset);
    assert_eq!(shop.rows(NUMBERS), "1, 3");
    shop.query("drop table $ds.m");
    shop.run("retry").fails().says("dropped or replaced");
}

#[test]
fn a_model_that_wrote_nothing_may_be_mended_before_the_retry() {
    let shop = Shop::new().model(&fan_out(2, "", "", "select @n + no_such_column as n"));
    shop.run("run").fails();
    let shop = shop.model(&fan_out(2, "", "", "select @n as n"));
    shop.run("retry").succeeds();
    assert_eq!(shop.rows(NUMBERS), "1, 2");
}

#[test]
fn two_runs_at_once_keep_a_record_each() {
    let (stand_in, shop) = held_at_the_third("");
    shop.write("models/other.sql", "select 1 as n");
    let mut run = start(&stand_in, &shop, "run -s m");
    shop.run("run -s other").succeeds();
    run.kill().unwrap();
    run.wait().unwrap();
    stand_in.release();
    shop.run("retry").succeeds();
    assert_eq!(shop.rows(NUMBERS), "1, 2, 3, 4");
}

#[test]
fn a_record_of_a_later_format_is_refused() {
    let (_stand_in, shop) = failing_once("", "select @n as n");
    shop.run("run").fails();
    let path =
        std::fs::read_dir(shop.path().join("target/runs")).unwrap().next().unwrap().unwrap().path();
    let record = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, record.replacen("\"format\":1", "\"format\":99", 1)).unwrap();
    shop.run("retry").exits(2).says("format 99");
}

/// The file is a record as format 1 was written, in which set 1 of 3 had failed. It never changes.
#[test]
fn a_record_of_format_1_resumes() {
    let stand_in = StandIn::start(Config { backend: Backend::Nothing(&[]), ..Config::default() });
    let config = "materialized='script', execute_ext={'variable_set_values': [{'n': 1}, {'n': 0}, {'n': 2}]}";
    let shop = Shop::at(stand_in.endpoint(), "dev".into())
        .model(&format!("{{{{ config({config}) }}}} select {{{{ var('top') }}}} / @n\n"));
    shop.write("target/runs/20270104T000000-1.jsonl", include_str!("snapshots/record-1.jsonl"));
    shop.run("retry").succeeds();
    assert_eq!(shop.set_results("attempts"), json!([1, 2, 1]));
    let [job] = &stand_in.jobs()[..] else { panic!("not one job") };
    assert_eq!(
        (job.sql.trim(), &job.parameters[..]),
        ("select 6 / @n", &[("n".into(), "0".into())][..])
    );
}
