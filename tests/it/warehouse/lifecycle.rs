//! The emulator is shared, keeps its data, and is never left behind.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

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
    let spawn = || {
        let mut command = this_test(directory.to_str().unwrap());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
    };
    let has_joined = || fs::remove_file(directory.join("joined")).is_ok();
    let read = |endpoint: &str| select(&client_of(endpoint), "SELECT n FROM `a.b:Shop`.d.t");

    let mut killed = spawn();
    let racing = async { tokio::join!(Emulator::start(&directory), Emulator::start(&directory)) };
    let (first, second) = block_on(racing);
    let (first, second) = (first.unwrap(), second.unwrap());
    let endpoint = first.endpoint().to_owned();
    assert_eq!(second.endpoint(), endpoint);
    let client = client_of(&endpoint);
    block_on(client.ensure_dataset("a.b:Shop", "d")).unwrap();
    succeed(&client, &sql("CREATE TABLE `a.b:Shop`.d.t AS SELECT 7 AS n"));
    eventually(has_joined);
    drop((first, second));
    assert_eq!(read(&endpoint), ["7"]);
    killed.kill().unwrap();
    killed.wait().unwrap();

    // This start meets the emulator as it stops.
    eventually(|| !directory.join("endpoint").exists());
    let mut starter = spawn();
    eventually(has_joined);
    let last = block_on(Emulator::start(&directory)).unwrap();
    interrupt(&mut starter);
    assert_eq!(read(last.endpoint()), ["7"]);
    assert!(block_on(client_of(last.endpoint()).tables("a.b:Shop", "d")).unwrap().is_some());
    drop(last);
    assert!(!is_running(&directory));
}

/// As a terminal's Ctrl-C does, to the whole group of processes.
fn interrupt(child: &mut Child) {
    if cfg!(unix) {
        let kill = format!("kill -s INT -- -{}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn an_abandoned_start_leaves_nothing_running() {
    let directory = tempfile::tempdir().unwrap();
    let launched = async {
        while !directory.path().join("running.lock").exists() || !is_running(directory.path()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    block_on(async {
        tokio::select! {
            started = Emulator::start(directory.path()) => drop(started.unwrap()),
            () = launched => {}
        }
    });
    eventually(|| !is_running(directory.path()));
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
