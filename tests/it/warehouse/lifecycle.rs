//! The emulator is shared, keeps its data, and is never left behind.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use dbt_fanout::warehouse::Emulator;

use super::{client_of, eventually, role, select, sql, succeed, this_test};
use crate::support::block_on;

fn is_running(directory: &Path) -> bool {
    File::open(directory.join("running.lock")).unwrap().try_lock_shared().is_err()
}

#[test]
fn users_share_one_emulator_that_ends_with_the_last_of_them() {
    if let Some(directory) = role() {
        let _lease = block_on(Emulator::start(Path::new(&directory))).unwrap();
        fs::write(Path::new(&directory).join("joined"), "").unwrap();
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("it's é");
    let spawn = |directory: &Path| {
        let mut command = this_test(directory.to_str().unwrap());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
    };
    let mut other = spawn(&directory);
    let racing = async { tokio::join!(Emulator::start(&directory), Emulator::start(&directory)) };
    let (first, second) = block_on(racing);
    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!(first.endpoint(), second.endpoint());
    let client = client_of(first.endpoint());
    succeed(&client, &sql("CREATE SCHEMA d; CREATE TABLE d.t AS SELECT 7 AS n"));

    eventually(|| directory.join("joined").exists());
    drop((first, second));
    assert_eq!(select(&client, "SELECT n FROM d.t"), ["7"]);
    other.kill().unwrap();
    other.wait().unwrap();

    // This start meets the emulator as it stops.
    eventually(|| !directory.join("endpoint").exists());
    let again = block_on(Emulator::start(&directory)).unwrap();
    assert_eq!(select(&client_of(again.endpoint()), "SELECT n FROM d.t"), ["7"]);
    drop(again);
    assert!(!is_running(&directory));
}

#[test]
fn a_failed_start_shows_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("data")).unwrap();
    fs::write(directory.path().join("data/emulator.duckdb"), "x".repeat(20_000)).unwrap();
    let error = format!("{:#}", block_on(Emulator::start(directory.path())).unwrap_err());
    assert!(error.contains("not a valid DuckDB database"), "{error}");
    assert!(!is_running(directory.path()));
}

#[test]
fn without_uv_the_error_says_how_to_get_it() {
    if role().is_none() {
        return assert!(this_test("bare").env("PATH", "").output().unwrap().status.success());
    }
    let directory = tempfile::tempdir().unwrap();
    let error = format!("{:#}", block_on(Emulator::start(directory.path())).unwrap_err());
    assert!(error.contains("pip install uv"), "{error}");
}
