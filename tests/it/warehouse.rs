//! The client against the emulator, the stand-in and mocks, all on loopback.

mod catalog;
mod credentials;
mod faults;
mod jobs;
mod lifecycle;
mod limits;
mod profile;
mod repairs;

use std::process::Command;
use std::time::{Duration, Instant};

use dbt_fanout::base::TableName;
use dbt_fanout::warehouse::{Client, Job, JobRef, Profile, Query, Work};
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use crate::support::block_on;
use crate::support::emulator::{self, PROJECT};
use crate::support::stand_in::{Backend, Config, StandIn};

fn client() -> Client {
    client_of(emulator::endpoint())
}

fn client_of(endpoint: &str) -> Client {
    Client::new(Profile::local(endpoint, PROJECT)).unwrap()
}

/// A client for `target` with the keys of `changes` set.
fn client_for(mut target: Json, changes: Json) -> Client {
    target.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Client::new(Profile::parse(&(&target).into()).unwrap()).unwrap()
}

/// A stand-in with no emulator behind it.
fn bare(config: Config) -> StandIn {
    StandIn::start(Config { backend: Backend::Nothing(&["n"]), ..config })
}

/// The requests that `stand_in` saw, without job ids.
fn lines(stand_in: &StandIn) -> Vec<String> {
    let id = regex::Regex::new("dbt_fanout_[0-9a-f]+").unwrap();
    stand_in.requests().iter().map(|request| id.replace(&request.line, "ID").into()).collect()
}

fn table(dataset: &str, table: &str) -> TableName {
    TableName { project: PROJECT.into(), dataset: dataset.into(), table: table.into() }
}

fn sql(sql: &str) -> Work {
    Work::Query(Query::new(sql))
}

fn run(client: &Client, work: &Work) -> Job {
    block_on(client.run(&JobRef::fresh(None), work, &CancellationToken::new())).unwrap()
}

#[track_caller]
fn succeed(client: &Client, work: &Work) -> Job {
    let job = run(client, work);
    assert!(job.failure.is_none(), "{:?}", job.failure);
    job
}

/// The rows of a query, a line each.
#[track_caller]
fn select(client: &Client, query: &str) -> Vec<String> {
    let rows = block_on(client.rows(&succeed(client, &sql(query)).reference, None)).unwrap().rows;
    rows.iter().map(|row| itertools::join(row, " ")).collect()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(120), "it never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The running test as a process of its own, for tests that need their own environment or a
/// process to kill. There `role()` gives `role`.
fn this_test(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let thread = std::thread::current();
    command.args(["--exact", thread.name().unwrap(), "--nocapture"]).env("TEST_ROLE", role);
    command
}

fn role() -> Option<String> {
    std::env::var("TEST_ROLE").ok()
}
