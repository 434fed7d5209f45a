//! What the feed writes, and when it refuses to.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{Running, behind, command, json_lines, run, shop, table_url};
use crate::fixture::{Ran, Shop};
use crate::support::stand_in::{self, CallFault, JobFault, StandIn};
use crate::support::storage::Config;
use crate::support::{block_on, emulator, http};

const KEYED: &str = "create table $ds.a (id int64, v string, primary key (id) not enforced)";
const READ: &str = "changes read $ds.a --position a.json";

fn brief(line: &Json) -> String {
    format!("{} {} {}", line["_CHANGE_TYPE"], line["id"], line["v"]).replace('"', "")
}

/// Sorted within each commit and kind of change, where their order means nothing.
fn briefly(ran: &Ran) -> String {
    let lines = json_lines(&ran.stdout);
    let commits =
        lines.chunk_by(|a, b| a["_CHANGE_SEQUENCE_NUMBER"] == b["_CHANGE_SEQUENCE_NUMBER"]);
    commits.flat_map(|lines| lines.iter().map(brief).sorted()).join(", ")
}

fn move_position(shop: &Shop, hours: i64) {
    let mut position: Json = serde_json::from_str(&shop.read("a.json")).unwrap();
    position["position"] = json!(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours));
    shop.write("a.json", &position.to_string());
}

#[test]
fn a_snapshot_is_followed_by_each_change_once() {
    let shop = shop();
    shop.query(&format!(
        "{KEYED}; insert $ds.a values (1, 'a'), (2, 'b'); create view $ds.w as select 1 as x"
    ));
    let enabled = run(&shop, "changes enable $ds").succeeds().says("change history is on for");
    assert_eq!(enabled.stderr.lines().count(), 1);
    let first = run(&shop, READ).succeeds();
    assert_eq!((&*briefly(&first), &*first.stderr), ("INSERT 1 a, INSERT 2 b", ""));
    shop.query(
        "insert $ds.a values (3, 'c'); update $ds.a set v = 'z' where id = 1;
         delete $ds.a where id = 2; update $ds.a set id = 4 where id = 3",
    );
    let changes = briefly(&run(&shop, READ).succeeds());
    assert_eq!(changes, "INSERT 3 c, UPDATE 1 z, DELETE 2 b, DELETE 3 c, UPDATE 4 c");
    assert_eq!(run(&shop, READ).succeeds().stdout, "");
    assert_eq!(
        briefly(&run(&shop, &format!("{READ} --resync")).succeeds()),
        "INSERT 1 z, INSERT 4 c"
    );
}

#[test]
fn history_that_is_enabled_later_is_noticed_without_a_restart() {
    let shop = shop();
    shop.query(&format!("{KEYED}; insert $ds.a values (1, 'a')"));
    run(&shop, "changes read $ds.a").succeeds().says("append-only").says("change history is off");
    let mut feed = Running::start(&shop, &format!("{READ} --follow --interval 50ms"));
    let next = feed.lines();
    assert_eq!(brief(&next()), "INSERT 1 a");
    shop.query("update $ds.a set v = 'missed' where id = 1; insert $ds.a values (2, 'b')");
    assert_eq!(brief(&next()), "INSERT 2 b");
    // It has passed the update by now.
    run(&shop, "changes enable local.$ds.a").succeeds();
    shop.query("insert $ds.a values (3, 'c'); delete $ds.a where id = 2");
    assert_eq!([brief(&next()), brief(&next())], ["INSERT 3 c", "DELETE 2 b"]);
}

#[test]
fn a_row_with_no_key_gets_the_digest_of_its_json() {
    let shop = shop();
    shop.query(
        "create table $ds.a as select 1 as n, cast(null as string) as s, [struct('é' as x)] as r",
    );
    let flat = run(&shop, READ).succeeds().says("no primary key");
    shop.query("insert $ds.a select * from $ds.a");
    let nested = run(&shop, &format!("{READ} --nested")).succeeds();
    let [flat, nested] = [flat, nested].map(|ran| json_lines(&ran.stdout).remove(0));
    assert_eq!((&flat["r"], &nested["r"]), (&json!(r#"[{"x":"é"}]"#), &json!([{"x": "é"}])));
    let digest =
        ring::digest::digest(&ring::digest::SHA256, r#"{"n":1,"r":[{"x":"é"}]}"#.as_bytes());
    let digest = json!(digest.as_ref().iter().map(|byte| format!("{byte:02x}")).join(""));
    assert_eq!([&flat["_iio_id"], &nested["_iio_id"]], [&digest; 2]);
}

#[test]
fn a_position_that_the_history_does_not_lead_on_from_asks_for_a_resync() {
    let shop = shop();
    shop.query(&format!("{KEYED}; create table $ds.b (n int64)"));
    run(&shop, READ).succeeds();
    run(&shop, "changes read $ds.b --position a.json").fails().says("it is that of");
    let kept = shop.read("a.json");
    move_position(&shop, -8 * 24);
    let old = shop.read("a.json");
    run(&shop, READ).fails().says("older than the history").says("--resync");
    assert_eq!(shop.read("a.json"), old);
    shop.write("a.json", &kept[..20]);
    run(&shop, READ).fails().says("a.json");
    shop.write("a.json", &kept);
    shop.query("create or replace table $ds.a as select 1 as id");
    run(&shop, READ).fails().says("replaced").says("--resync");
}

#[test]
fn a_feed_that_stood_for_days_catches_up_in_windows_that_bigquery_allows() {
    let shop = shop();
    shop.query(&format!("{KEYED} options (enable_change_history = true)"));
    let url = table_url(&shop, "a");
    block_on(async { http().patch(url).json(&json!({"creationTime": "1"})).send().await }).unwrap();
    run(&shop, READ).succeeds();
    move_position(&shop, -60);
    shop.query("insert $ds.a values (1, 'a'); delete $ds.a where true");
    assert_eq!(briefly(&run(&shop, READ).succeeds()), "INSERT 1 a, DELETE 1 a");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_fails_loses_no_change() {
    let shop = shop();
    shop.query(
        "create table $ds.a (id int64, v string, day date) partition by day options (require_partition_filter = true)",
    );
    run(&shop, READ).succeeds();
    shop.query("insert $ds.a values (1, 'a', null)");
    let full = std::fs::File::create("/dev/full").unwrap();
    Ran::of(command(&shop, READ).stdout(full).spawn().unwrap()).fails().says("could not write");
    assert_eq!(briefly(&run(&shop, READ).succeeds()), "INSERT 1 a");
}

#[test]
fn a_window_that_bigquery_refuses_can_be_compared() {
    let stand_in = StandIn::start(stand_in::Config::default());
    let shop = Shop::behind(&stand_in).setting("storage_endpoint", emulator::storage_endpoint());
    shop.query(&format!("{KEYED} options (enable_change_history = true); insert $ds.a values (1, 'a'), (2, 'b'), (3, 'c')"));
    run(&shop, READ).succeeds();
    shop.query("delete $ds.a where id = 1; update $ds.a set v = 'z' where id = 2; insert $ds.a values (4, 'd')");
    let refusal = JobFault::Error("invalidQuery", "the window holds a multi-statement transaction");
    stand_in.fail_jobs(|job| job.sql.contains("CHANGES("), refusal, 2);
    run(&shop, READ).fails().says("multi-statement transaction").says("--compare");
    let compared = run(&shop, &format!("{READ} --compare")).succeeds();
    assert_eq!(briefly(&compared), "DELETE 1 a, INSERT 4 d, UPDATE 2 z");
}

#[test]
fn a_missing_permission_names_its_role() {
    let denies = Some("bigquery.readsessions.create");
    let (shop, _storage) = behind(Config { denies, ..Config::default() }, "n int64");
    run(&shop, "changes read $ds.t").fails().says("BigQuery Read Session User");

    let stand_in = StandIn::start(stand_in::Config::default());
    let shop = Shop::behind(&stand_in).setting("storage_endpoint", emulator::storage_endpoint());
    shop.query(KEYED);
    for (call, permission, role) in [
        ("GET datasets", "bigquery.tables.get", "BigQuery Data Viewer"),
        ("POST jobs", "bigquery.jobs.create", "BigQuery Job User"),
    ] {
        stand_in.fail_calls(call, CallFault::Denied(permission), 1);
        run(&shop, READ).fails().says(role);
    }
}
