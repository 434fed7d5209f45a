//! `load` against a server that refuses rows and breaks streams.

use itertools::Itertools;
use prost_reflect::DynamicMessage;

use super::{Running, behind, json_lines, load, numbered};
use crate::fixture::wait_until;
use crate::support::storage::Config;

fn refuses_sevens(row: &DynamicMessage) -> Option<&'static str> {
    (row.get_field_by_name("n")?.as_i64()? % 7 == 0).then_some("Field n: it is unlucky")
}

fn faulty(seed: u64) -> Config {
    Config { seed, breaks: 0.2, refuses: Some(refuses_sevens), ..Config::default() }
}

#[test]
fn a_pending_stream_is_exactly_once_across_breaks_and_rejects() {
    for (seed, batches) in [(1, "--batch-count 25"), (2, "--max-in-flight 8")] {
        let (shop, storage) = behind(faulty(seed), "n int64, d int64 default 0");
        // One request cannot hold both an absent and a null default, so these make many.
        let null = |n| if n / 5 % 2 == 0 { r#","d":null"# } else { "" };
        let input = (1..=100).map(|n| format!("{{\"n\":{n}{}}}\n", null(n))).join("");
        load(&shop, &format!("$ds.t --write-mode pending_stream --rejects bad {batches}"), input)
            .succeeds()
            .says("86 rows committed")
            .says("14 rows rejected");
        assert_eq!(storage.numbers("t", "n"), (1..=100).filter(|n| n % 7 != 0).collect_vec());
        assert!(storage.seen().breaks > 0);
        let lines =
            json_lines(&shop.read("bad")).into_iter().map(|it| it["line"].as_i64().unwrap());
        assert_eq!(lines.collect_vec(), (7..=100).step_by(7).collect_vec());
    }
}

#[test]
fn the_default_stream_loses_nothing_and_says_what_it_may_have_repeated() {
    let (shop, storage) = behind(faulty(3), "n int64");
    load(&shop, "$ds.t --batch-count 5 --rejects bad", numbered(1..=100))
        .succeeds()
        .says("may be there twice");
    let distinct = storage.numbers("t", "n").into_iter().sorted().dedup().collect_vec();
    assert_eq!(distinct, (1..=100).filter(|n| n % 7 != 0).collect_vec());
}

#[test]
fn changes_with_no_sequence_number_keep_their_order_across_breaks_and_rejects() {
    let (shop, storage) = behind(faulty(4), "n int64, primary key (n) not enforced");
    load(&shop, "$ds.t --write-mode upsert --batch-count 5 --rejects bad", numbered(1..=60))
        .succeeds();
    // A request may come twice, but never after a later one.
    let requests = storage.numbers("t", "n").into_iter().map(|n| (n - 1) / 5).dedup();
    assert_eq!(requests.collect_vec(), (0..12).collect_vec());
}

#[test]
fn a_row_that_the_server_refuses_fails_the_load_which_says_what_was_committed() {
    let (shop, storage) = behind(Config { breaks: 0.0, ..faulty(0) }, "n int64");
    load(&shop, "$ds.t --write-mode pending_stream", numbered(1..=9))
        .fails()
        .says("0 rows committed");
    assert!(storage.numbers("t", "n").is_empty());

    storage.seen().requests.clear();
    storage.hold(true);
    std::thread::scope(|scope| {
        let ran = scope.spawn(|| load(&shop, "$ds.t --batch-count 3", numbered(1..=12)));
        wait_until("all are in flight", || storage.seen().requests.len() == 4);
        storage.hold(false);
        (ran.join().unwrap().fails())
            .says("<stdin>:7: column `n`: BigQuery refused the row: Field n: it is unlucky")
            .says("9 rows committed")
            .says("lines 1 to 6 of <stdin>, lines 10 to 12 of <stdin>");
    });
    assert_eq!(storage.numbers("t", "n"), [1, 2, 3, 4, 5, 6, 10, 11, 12]);
}

#[test]
fn rows_whose_answer_never_came_are_in_doubt() {
    let (shop, _storage) = behind(Config { breaks: 1.0, ..Config::default() }, "n int64");
    let shop = shop.setting("job_retry_deadline_seconds", 0.2);
    load(&shop, "$ds.t", numbered(1..=2)).fails().says("2 rows may or may not have been committed");
    let (shop, _storage) =
        behind(Config { denies: Some("TABLES_UPDATE_DATA"), ..Config::default() }, "n int64");
    load(&shop, "$ds.t", numbered(1..=2))
        .fails()
        .says("BigQuery Data Editor")
        .says("0 rows committed");
}

#[test]
fn a_batch_ends_by_count_by_bytes_by_condition_or_by_period() {
    let (shop, storage) = behind(Config::default(), "n int64");
    for (flags, sizes) in [
        ("--batch-count 4", &[4, 4, 1][..]),
        ("--batch-bytes 20", &[3, 3, 3]),
        ("--batch-check row.n%5==2", &[2, 5, 2]),
        ("--batch-check {{n==8}} --batch-count 6", &[6, 2, 1]),
    ] {
        load(&shop, &format!("$ds.t {flags} --batch-period 0"), numbered(1..=9)).succeeds();
        assert_eq!(std::mem::take(&mut storage.seen().requests), sizes, "{flags}");
    }
    let mut running =
        Running::start(&shop, "load $ds.t --write-mode pending_stream --batch-period 20ms");
    running.give(&numbered([10]));
    wait_until("the period commits the row", || storage.numbers("t", "n").contains(&10));
    assert!(running.finish());
}

#[test]
fn no_more_requests_are_in_flight_than_allowed() {
    let (shop, storage) = behind(Config::default(), "n int64");
    storage.hold(true);
    let mut running = Running::start(&shop, "load $ds.t --batch-count 1 --max-in-flight 3");
    running.give(&numbered(1..=20));
    wait_until("three are in flight", || storage.seen().requests.len() >= 3);
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(storage.seen().requests.len(), 3);
    storage.hold(false);
    assert!(running.finish());
    assert_eq!(storage.numbers("t", "n").len(), 20);
}

#[test]
fn streams_are_closed_when_idle_or_too_many() {
    let (shop, storage) = behind(Config::default(), "n int64");
    let routed = "$ds.t{{row.n%3}} --auto-create-table --schema n:INT64";
    let appends = || storage.seen().calls.iter().filter(|call| call.0 == "AppendRows").count();
    load(
        &shop,
        &format!("{routed} --max-cached-streams 2 --write-mode pending_stream"),
        numbered(0..6),
    )
    .succeeds();
    assert_eq!(
        [0, 1, 2].map(|it| storage.numbers(&format!("t{it}"), "n")),
        [[0, 3], [1, 4], [2, 5]]
    );
    assert_eq!(appends(), 6);

    let mut running =
        Running::start(&shop, "load $ds.t --stream-idle-timeout 50ms --stream-sweep-interval 10ms");
    running.give(&numbered([1]));
    wait_until("the stream is closed", || {
        appends() == 7 && storage.seen().open_connections == 0 && storage.numbers("t", "n") == [1]
    });
    running.give(&numbered([2]));
    assert!(running.finish());
    assert_eq!((appends(), storage.numbers("t", "n")), (8, vec![1, 2]));
}
