//! The service's pages, in Chromium. `scripts/browser.sh` finds it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::Gate;
use super::google::ROBOT;
use crate::fixture::Ran;
use crate::support::stand_in::JobFault;

#[test]
fn a_person_can_read_the_pages_and_register_tables() {
    if std::env::var_os("CHROMIUM").is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI needs Chromium");
        // `eprintln` would be captured.
        return writeln!(
            std::io::stderr(),
            "skipped: the gateway's pages, since CHROMIUM is not set"
        )
        .unwrap();
    }
    let gate = Gate::with_source();
    let served = gate.serve(&["--account", ROBOT]);
    let pool = || served.post("/v1/pool", json!({"relations": [gate.relation("src")]}));
    pool();
    for days in ["'2026-08-31', '2026-09-03'", "'2026-09-03', '2026-09-04'"] {
        gate.query(&format!("insert $ds.src select 3, date(d), 0 from unnest([{days}]) as d"));
        pool();
    }
    let denied = JobFault::Error("accessDenied", "Access Denied: <b>Table</b>");
    gate.stand_in.fail_jobs(|job| job.sql.contains("CHANGES("), denied, 1);
    pool();
    gate.query("create table $ds.orders (id int64); create table $ds.spare (id int64)");

    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/gateway/pages.cjs"));
    node.args([&served.url, &format!("local.{}", gate.dataset)]);
    Ran::of(node.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).succeeds();
    assert_eq!(
        gate.sql("select table_name from change_tracking_registry order by registered_at"),
        "src, orders, spare"
    );
}
