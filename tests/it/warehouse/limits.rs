//! Round trips, concurrency, cancellation, and the limits that BigQuery sets.

use std::time::Duration;

use dbt_fanout::base::{Parameter, Scalar, ScalarType, VariableSet};
use dbt_fanout::warehouse::{Accuracy, Cause, Client, Job, JobRef, Query, Work};
use itertools::Itertools;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{bare, client_for, client_of, eventually, lines, run, sql, succeed, table};
use crate::support::emulator::{dataset, query};
use crate::support::stand_in::{Backend, Config, Generated, StandIn};
use crate::support::{RUNTIME, block_on};

const MERGE: &str = "MERGE `p`.`d`.`t` t USING d.s s ON FALSE WHEN NOT MATCHED THEN INSERT ROW";

fn asynchronous() -> Config {
    Config { job_time: Some(Duration::ZERO), ..Config::default() }
}

fn spawn(
    client: &Client,
    text: &str,
    count: usize,
    cancel: &CancellationToken,
) -> Vec<JoinHandle<Job>> {
    let one = |_| {
        let (client, work, cancel) = (client.clone(), sql(text), cancel.clone());
        RUNTIME
            .spawn(async move { client.run(&JobRef::fresh(None), &work, &cancel).await.unwrap() })
    };
    (0..count).map(one).collect()
}

fn count(jobs: Vec<JoinHandle<Job>>, cause: Option<Cause>) -> usize {
    let causes = jobs.into_iter().map(|job| block_on(job).unwrap().failure.map(|it| it.cause));
    causes.filter(|&it| it == cause).count()
}

#[test]
fn a_job_that_is_done_at_once_takes_one_request_with_all_settings() {
    let stand_in = bare(Config::default());
    let client = client_for(
        stand_in.target("d"),
        json!({
            "execution_project": "billed", "quota_project": "quota", "priority": "batch",
            "maximum_bytes_billed": "900", "timeout_seconds": 5, "reservation": "none",
        }),
    );
    let value = Scalar::new(ScalarType::Int64, &7.into()).unwrap();
    let query = Query {
        parameters: VariableSet(vec![Parameter { name: "n".into(), value }]),
        labels: vec![("Model".into(), "My Model".into())],
        maximum_bytes_billed: Some(1000),
        ..Query::new("SELECT @n")
    };
    let job = succeed(&client, &Work::Query(query));
    assert_eq!(lines(&stand_in), ["POST jobs"]);
    assert_eq!(stand_in.requests()[0].headers["x-goog-user-project"], "quota");
    assert_eq!(client.job_link(&job.reference), None);
    let seen = stand_in.jobs().remove(0);
    assert_eq!(seen.parameters, [("n".into(), "7".into())]);
    let sent = seen.configuration;
    assert_eq!(sent["labels"], json!({"model": "my_model"}));
    assert_eq!([&sent["jobTimeoutMs"], &sent["reservation"]], ["5000", "none"]);
    assert_eq!(
        [&sent["query"]["priority"], &sent["query"]["maximumBytesBilled"]],
        ["BATCH", "900"]
    );
    assert_eq!(sent["query"]["useLegacySql"], false);
}

#[test]
fn a_thousand_jobs_are_awaited_within_the_apis_limit() {
    let stand_in = bare(asynchronous());
    stand_in.hold(|_| true);
    let jobs = spawn(&client_of(stand_in.endpoint()), "SELECT 1", 1000, &CancellationToken::new());
    eventually(|| stand_in.totals().open_jobs == 1000);
    stand_in.release();
    assert_eq!(count(jobs, None), 1000);
    let totals = stand_in.totals();
    assert!(totals.peak_jobs == 1000 && totals.peak_requests <= 100, "{totals:?}");
}

#[test]
fn cancelling_stops_jobs_on_the_server_and_sends_no_more() {
    let (stand_in, cancel) = (bare(asynchronous()), CancellationToken::new());
    let client = client_of(stand_in.endpoint());
    stand_in.hold(|_| true);
    let jobs = spawn(&client, "SELECT 1", 100, &cancel);
    eventually(|| stand_in.totals().open_jobs == 100);
    cancel.cancel();
    assert_eq!(count(jobs, Some(Cause::Cancelled)), 100);
    assert_eq!(count(spawn(&client, "SELECT 1", 1, &cancel), Some(Cause::Cancelled)), 1);
    assert_eq!(stand_in.totals().jobs, 100);
    assert!(stand_in.jobs().iter().all(|job| job.is_done && job.error.is_some()));
}

#[test]
fn a_table_takes_twenty_two_merges_and_one_transaction() {
    let transaction = format!("BEGIN TRANSACTION; {MERGE}; COMMIT TRANSACTION");
    for (text, cause, refused) in [(MERGE, Cause::Pushback, 8), (&transaction, Cause::Conflict, 29)]
    {
        let stand_in = bare(Config { rival_transactions: true, ..asynchronous() });
        stand_in.hold(|job| job.writes.as_deref() == Some("d.t"));
        let jobs = spawn(&client_of(stand_in.endpoint()), text, 30, &CancellationToken::new());
        eventually(|| stand_in.totals().jobs == 30);
        stand_in.release();
        assert_eq!(count(jobs, Some(cause)), refused);
    }
}

#[test]
fn a_tables_rate_limit_is_pushback() {
    let stand_in = StandIn::start(Config {
        backend: Backend::EmulatorWithoutDml,
        rate_limit: Some((3, Duration::from_secs(3600))),
        ..Config::default()
    });
    let jobs = spawn(&client_of(stand_in.endpoint()), MERGE, 5, &CancellationToken::new());
    assert_eq!(count(jobs, Some(Cause::Pushback)), 2);
}

#[test]
fn bytes_are_estimated_billed_and_limited() {
    let stand_in = bare(Config { bytes_per_table: 100, ..Config::default() });
    let client = client_of(stand_in.endpoint());
    for (text, expected) in [
        ("SELECT * FROM d.t", (100, Accuracy::Precise)),
        (MERGE, (200, Accuracy::UpperBound)),
        ("SELECT 1; SELECT * FROM d.t", (100, Accuracy::LowerBound)),
    ] {
        let estimate = block_on(client.dry_run(&Query::new(text))).unwrap();
        assert_eq!((estimate.bytes, estimate.accuracy), expected);
    }
    let capped =
        |limit| Work::Query(Query { maximum_bytes_billed: Some(limit), ..Query::new(MERGE) });
    assert_eq!(succeed(&client, &capped(200)).bytes_billed, Some(200));
    assert_eq!(run(&client, &capped(0)).failure.unwrap().cause, Cause::BytesLimit);
}

#[test]
fn a_long_result_is_read_whole_or_up_to_a_limit() {
    let generated = Some(Generated { sql: "sets", column: "n", rows: 100_000 });
    let stand_in = bare(Config { generated, records: false, ..Config::default() });
    let client = client_of(stand_in.endpoint());
    let job = succeed(&client, &sql("SELECT n FROM d.sets")).reference;
    for (limit, expected) in [(None, 100_000), (Some(20_001), 20_001), (Some(0), 0)] {
        let rows = block_on(client.rows(&job, limit)).unwrap().rows;
        assert!(rows.iter().map(|row| row[0].as_int().unwrap()).eq(0..expected));
    }
    assert_eq!(succeed(&client, &sql(MERGE)).rows_affected, Some(1));
    assert_eq!((stand_in.totals().jobs, stand_in.jobs().len()), (2, 0));
}

#[test]
fn policies_and_partition_expiry_are_read() {
    let (stand_in, dataset) = (StandIn::start(Config::default()), dataset());
    let (client, name) = (client_of(stand_in.endpoint()), table(&dataset, "t"));
    query(&format!("CREATE TABLE {name} (d DATE) PARTITION BY d"));
    stand_in.add_row_access_policy(&format!("{dataset}.t"));
    stand_in.expire_partitions(&format!("{dataset}.t"), Duration::from_secs(7200));
    assert!(block_on(client.has_row_access_policies(&name)).unwrap());
    let expiration = block_on(client.table(&name)).unwrap().unwrap().partition_expiration;
    assert_eq!(expiration.iter().map(|it| it.as_hours()).collect_vec(), [2]);
}
