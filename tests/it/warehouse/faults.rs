//! Calls and jobs that go wrong.

use std::collections::HashSet;
use std::time::Duration;

use dbt_fanout::warehouse::{Cause, JobRef, Outcome};
use futures_util::future::join_all;
use itertools::Itertools;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{bare, client_for, client_of, lines, run, select, sql, succeed, table};
use crate::support::block_on;
use crate::support::emulator::{PROJECT, dataset, query};
use crate::support::stand_in::{CallFault, Config, Faults, JobFault, StandIn};

#[test]
fn a_lost_reply_attaches_to_the_job_in_its_region() {
    for fault in [CallFault::DropAfter, CallFault::BadGateway, CallFault::NotJson] {
        let stand_in = bare(Config { region: Some("europe-west2"), ..Config::default() });
        stand_in.fail_calls("POST jobs", fault, 1);
        stand_in.fail_calls("GET jobs/", CallFault::BrieflyMissing, 1);
        let job = succeed(&client_of(stand_in.endpoint()), &sql("SELECT 1"));
        assert_eq!(job.reference.location.as_deref(), Some("europe-west2"));
        assert_eq!(lines(&stand_in), ["POST jobs", "POST jobs", "GET jobs/ID", "GET jobs/ID"]);
        assert_eq!(stand_in.requests()[3].query["location"], "europe-west2");
        assert_eq!(stand_in.totals().jobs, 1);
    }
}

#[test]
fn a_refusal_after_a_lost_reply_does_not_hide_the_job() {
    let stand_in = bare(Config::default());
    let client = client_of(stand_in.endpoint());
    stand_in.fail_calls("POST jobs", CallFault::DropAfter, 1);
    stand_in.fail_calls("POST jobs", CallFault::Denied("bigquery.jobs.create"), 2);
    succeed(&client, &sql("SELECT 1"));
    let refused = run(&client, &sql("SELECT 1"));
    assert_eq!(
        (refused.failure.unwrap().cause, refused.child_jobs),
        (Cause::AccessDenied, Some(0))
    );
}

#[test]
fn a_job_with_no_answer_has_an_unknown_fate() {
    let stand_in = bare(Config::default());
    stand_in.fail_calls("", CallFault::DropAfter, usize::MAX);
    let client = client_for(stand_in.target("d"), json!({"job_retry_deadline_seconds": 0.2}));
    let ended =
        block_on(client.run(&JobRef::fresh(None), &sql("SELECT 1"), &CancellationToken::new()));
    assert_eq!(ended.unwrap_err().cause, Cause::Unreachable);
    assert_eq!(block_on(client.table(&table("d", "t"))).unwrap_err().cause, Cause::Unreachable);
}

#[test]
fn a_failed_job_is_reported_and_never_run_again() {
    let stand_in = bare(Config { job_time: Some(Duration::ZERO), ..Config::default() });
    let client = client_of(stand_in.endpoint());
    for (fault, cause) in [
        (JobFault::BackendError, Cause::Transient),
        (JobFault::Conflict, Cause::Conflict),
        (JobFault::Error("notFound", "Not found: Table d.t"), Cause::NotFound),
    ] {
        stand_in.fail_jobs(|_| true, fault, 1);
        assert_eq!(run(&client, &sql("DELETE d.t WHERE TRUE")).failure.unwrap().cause, cause);
    }
    assert_eq!(lines(&stand_in), ["POST jobs", "GET queries/ID", "GET jobs/ID"].repeat(3));
}

#[test]
fn injected_failures_leave_what_their_children_say() {
    let (stand_in, dataset) = (StandIn::start(Config::default()), dataset());
    let client = client_of(stand_in.endpoint());
    query(&format!("CREATE TABLE {dataset}.t (n INT64)"));
    let merge = format!(
        "MERGE INTO `local`.`{dataset}`.`t` t USING staged s ON FALSE
         WHEN NOT MATCHED THEN INSERT (n) VALUES (n)"
    );
    let staging = "BEGIN CREATE TEMP TABLE staged AS SELECT 1 AS n;";
    let plain = format!("{staging} IF FALSE THEN {merge}; ELSE {merge}; END IF; {merge}; END");
    let atomic = format!("{staging} BEGIN TRANSACTION; {merge}; {merge}; COMMIT TRANSACTION; END");
    for (script, fault, statements, rows) in [
        (&plain, JobFault::Conflict, "", "0"),
        (&atomic, JobFault::Conflict, "MERGE MERGE", "0"),
        (&plain, JobFault::AfterCommit, "MERGE", "1"),
        (&atomic, JobFault::AfterCommit, "MERGE MERGE COMMIT_TRANSACTION", "3"),
    ] {
        stand_in.fail_jobs(|job| job.writes.is_some(), fault, 1);
        let job = run(&client, &sql(script));
        let cause = if fault == JobFault::Conflict { Cause::Conflict } else { Cause::Transient };
        assert_eq!(job.failure.unwrap().cause, cause);
        stand_in.fail_calls("GET jobs", CallFault::EmptyPage, 1);
        stand_in.fail_calls("GET jobs", CallFault::ShortPage, 1);
        let children = block_on(client.children(&job.reference)).unwrap();
        assert!(children.last().unwrap().failure.is_some());
        let done = children.into_iter().filter(|child| child.failure.is_none());
        let done = done.filter_map(|child| child.statement_type);
        assert_eq!(
            done.filter(|it| it == "MERGE" || it.starts_with("COMMIT")).join(" "),
            statements
        );
        assert_eq!(select(&client, &format!("SELECT COUNT(*) FROM {dataset}.t")), [rows]);
        stand_in.set_faults(Faults::default());
    }
}

#[test]
fn under_seeded_faults_each_job_runs_once_and_every_row_is_read() {
    let dataset = dataset();
    query(&format!("CREATE TABLE {dataset}.t (seed INT64, n INT64)"));
    let stand_ins = (0..8).map(|seed| {
        let faults = Faults { seed, calls: 0.3, jobs: 0.0 };
        let job_time = (seed % 2 == 0).then_some(Duration::ZERO);
        StandIn::start(Config { faults, job_time, region: Some("asia-east1"), ..Config::default() })
    });
    let stand_ins = stand_ins.collect_vec();
    let schedule = async |(seed, stand_in): (usize, &StandIn)| {
        let (client, cancel) =
            (client_for(stand_in.target(&dataset), json!({})), CancellationToken::new());
        let run = async |text: String| client.run(&JobRef::fresh(None), &sql(&text), &cancel).await;
        for n in 0..4 {
            let job = run(format!("INSERT {dataset}.t VALUES ({seed}, {n})")).await.unwrap();
            assert_eq!(job.rows_affected, Some(1), "seed {seed}: {:?}", job.failure);
        }
        let job = run(format!("SELECT n FROM {dataset}.t WHERE seed = {seed} ORDER BY n")).await;
        let job = job.unwrap().reference;
        for _ in 0..3 {
            let rows = client.rows(&job, None).await.unwrap().rows;
            assert_eq!(rows.concat().iter().join(" "), "0 1 2 3", "seed {seed}");
        }
        assert_eq!(client.tables(PROJECT, &dataset).await.unwrap().unwrap().len(), 1);
    };
    block_on(join_all(stand_ins.iter().enumerate().map(schedule)));
    let requests = stand_ins.iter().flat_map(StandIn::requests);
    let met: HashSet<_> = requests.filter_map(|request| request.fault).collect();
    assert!(met.len() >= 9, "{met:?}");
}

#[test]
fn an_expired_token_is_renewed_once_for_all_calls() {
    let stand_in = bare(Config { latency: Duration::from_millis(5), ..Config::default() });
    let (client, name) = (client_for(stand_in.target("d"), json!({})), table("d", "t"));
    stand_in.fail_calls("", CallFault::ExpiredToken, 1);
    assert!(block_on(join_all((0..20).map(|_| client.table(&name)))).iter().all(Result::is_ok));
    assert_eq!(stand_in.totals().tokens_issued, 2);
}

#[test]
fn diagnosis_names_what_is_wrong() {
    let (stand_in, dataset) = (StandIn::start(Config::default()), dataset());
    let diagnose = |changes| {
        let checks = block_on(client_for(stand_in.target(&dataset), changes).diagnose());
        let line = |check: dbt_fanout::warehouse::Check| match check.outcome {
            Outcome::Passed(_) => check.name.to_owned(),
            Outcome::Failed { problem, help } => {
                format!("{}: {}", check.name, help.unwrap_or(problem))
            }
        };
        checks.into_iter().map(line).join(", ")
    };
    assert_eq!(
        diagnose(json!({"location": "us"})),
        "credentials, project, jobs, dataset, location, tables"
    );
    assert_eq!(
        diagnose(json!({"location": "EU"})),
        "credentials, project, jobs, dataset, location: the profile says EU, but the dataset is in US"
    );
    stand_in.fail_calls("POST jobs", CallFault::Denied("bigquery.jobs.create"), 1);
    assert_eq!(
        diagnose(json!({})),
        "credentials, project, jobs: ask for the role roles/bigquery.jobUser, dataset"
    );
    assert_eq!(stand_in.totals().jobs, 0);
}
