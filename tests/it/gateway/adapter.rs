//! The Python adapter's own gateway code, pooler and HTTP client, on the same database as ours.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value as Json, json};

use super::google::Google;
use super::service::guarded;
use super::{Gate, first_line, now, port};
use crate::fixture::{Ran, wait_until};
use crate::support::emulator;

/// It ends when its standard input is dropped.
struct Python {
    process: Child,
    dataset: String,
}

impl Python {
    fn start(gate: &Gate, google: &Google) -> Python {
        gate.write("key.json", &google.key().to_string());
        let mut command = Command::new("uv");
        command.args([
            "tool",
            "run",
            "--quiet",
            "--compile-bytecode",
            "--from",
            "dbt-core==1.11.17",
        ]);
        command.args(["--with", "dbt-bigquery-ext==1.12.1.post22", "python", "-P"]);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/gateway/adapter.py"));
        command.args([&port().to_string(), &gate.database, emulator::endpoint()]);
        command.envs([("DO_NOT_TRACK", "1"), ("NO_GCE_CHECK", "true"), ("no_proxy", "127.0.0.1")]);
        command.env("GOOGLE_APPLICATION_CREDENTIALS", gate.path().join("key.json"));
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Python { process, dataset: gate.dataset.clone() }
    }

    /// `SRC` stands for the source's three names, and `RELATIONS` for a list of it.
    #[track_caller]
    fn evaluate(&mut self, expression: &str) -> Json {
        let expression = expression
            .replace("RELATIONS", "[dict(zip(['database', 'schema', 'identifier'], [SRC]))]");
        let expression = expression.replace("SRC", &format!("'local', '{}', 'src'", self.dataset));
        writeln!(self.process.stdin.as_mut().unwrap(), "{expression}").unwrap();
        serde_json::from_str(&first_line(&mut self.process)).unwrap()
    }
}

#[test]
fn either_side_reads_what_the_other_wrote() {
    let (gate, google) = (Gate::with_source(), Google::start());
    let mut python = Python::start(&gate, &google);

    gate.json("ensure");
    gate.sql("create schema theirs");
    python.evaluate("in_schema('theirs').ensure_schema()");
    let index_name = regex::Regex::new(r"UNIQUE INDEX \w+").unwrap();
    for listing in [
        "select table_name, column_name, udt_name, character_maximum_length, is_nullable, column_default \
         from information_schema.columns where table_schema = '$s' order by 1, 2",
        "select indexdef from pg_indexes where schemaname = '$s' order by tablename, indexname",
    ] {
        let [ours, theirs] = ["public", "theirs"]
            .map(|it| gate.sql(&listing.replace("$s", it)).replace(&format!("{it}."), ""));
        let unnamed = |text: &str| index_name.replace_all(text, "").replace(", ", "\n");
        assert_eq!(unnamed(&ours), unnamed(&theirs));
    }

    python.evaluate("gateway.set_checkpoint('i' * 36, 'p', 'd', 't', *['2999-01-01 10:00:00.5'] * 3, '2026-01-01', '2026-01-02')");
    assert_eq!(
        gate.json("checkpoint p.d.t"),
        python.evaluate("gateway.get_checkpoint('p', 'd', 't')")
    );
    assert_eq!(
        gate.json("checkpoint p.d.t --set 2026-03-03"),
        python.evaluate("gateway.get_checkpoint('p', 'd', 't')")
    );
    assert_eq!(gate.json("checkpoint p.d.t")["delta_end_time"], "2026-03-03 00:00:00.000000");

    // The two poolers take turns on one table.
    let pool = "pooler.pool_relations(RELATIONS)[0]['partition_ids']";
    assert_eq!(python.evaluate(pool), Json::Null);
    assert_eq!(
        gate.json("partitions raw.src --start 2026-01-01 --end 2026-01-02")["partition_ids"],
        Json::Null
    );
    let start = now();
    for day in 3..7 {
        gate.query(&format!("insert $ds.src values (3, '2026-09-0{day}', 0)"));
        let ids = if day % 2 == 1 {
            gate.json("pool")[0]["partition_ids"].clone()
        } else {
            python.evaluate(pool)
        };
        assert_eq!(
            ids,
            json!([format!("2026-09-0{day}")]),
            "{}",
            gate.sql("select status, error from change_tracking_log")
        );
    }
    let (end, all) = (now(), json!(["2026-09-03", "2026-09-04", "2026-09-05", "2026-09-06"]));
    assert_eq!(
        gate.json(&format!("partitions raw.src --start {start} --end {end}"))["partition_ids"],
        all
    );
    assert_eq!(
        python.evaluate(&format!("gateway.get_affected_partitions(SRC, '{start}', '{end}')")),
        all
    );

    python.evaluate("enter(gateway.pooler_table_lock(SRC))");
    let waiting = gate.spawn("gateway pool");
    let locks = "select count(*) from pg_locks join pg_database d on d.oid = database where datname = current_database() and not granted";
    wait_until("ours waits for the adapter's lock", || gate.sql(locks) == "1");
    python.evaluate("leave()");
    Ran::of(waiting).succeeds();

    let served = gate.serve(&[]);
    served.post("/v1/pool", json!({}));
    python.evaluate("gateway.upsert_permission_issue(project='p', dataset='d', sa_email='a', required_role='r')");
    let table = served.get(&format!("/v1/tables/local/{}/src", gate.dataset)).1;
    let mut issues = served.get("/v1/permissions").1["issues"].take();
    issues[0].as_object_mut().unwrap().retain(|key, _| key != "gcloud" && key != "resource");
    for (ours, theirs) in [
        (&table["registry"], "gateway.get_change_tracking_registry_row(SRC)"),
        (&table["checkpoint"], "gateway.get_pooler_checkpoint(SRC)"),
        (&table["logs"], "gateway.list_change_tracking_log(SRC)"),
        (&served.get("/v1/runs").1["runs"], "gateway.list_pooler_runs()"),
        (&served.get("/v1/runs/1").1["events"], "gateway.list_pooler_run_events(1)"),
        (&issues, "gateway.list_permission_issues()"),
    ] {
        assert_eq!(*ours, python.evaluate(theirs), "{theirs}");
    }
}

#[test]
fn the_adapter_s_http_client_works_against_our_service() {
    let (gate, google) = (Gate::with_source(), Google::start());
    let (url, _served, _proxy) = guarded(&gate, &google);
    let mut python = Python::start(&gate, &google);
    let (start, service) = (now(), format!("service('{url}/')"));
    let first = python
        .evaluate(&format!("{service}.pool(RELATIONS, worker_pool_size=-1, invocation_id='mine')"));
    assert_eq!(first[0]["status"], "initial");
    assert_eq!(
        python.evaluate("gateway.get_affected_partitions(SRC, '2026-01-01', '2026-01-02')"),
        Json::Null
    );
    let later = now();
    gate.query("insert $ds.src values (3, '2026-09-03', 0)");
    let mut look_up = |start| {
        python.evaluate(&format!(
            "{service}.ensure_affected_partitions(SRC, '{start}', '{}')['partition_ids']",
            now()
        ))
    };
    assert_eq!([look_up(later), look_up(start)], [json!(["2026-09-03"]), Json::Null]);
}
