//! `gateway serve`, and our client of it.

use std::process::Command;

use itertools::Itertools;
use serde_json::{Value as Json, json};
use tokio_util::sync::DropGuard;

use super::google::{Google, ROBOT, id_token};
use super::templates::evaluate;
use super::{Gate, Served, now, send, url_of};
use crate::fixture::wait_until;
use crate::support::http;
use crate::support::stand_in::{CallFault, JobFault, serve};

fn keys(record: &Json) -> String {
    record.as_object().unwrap().keys().sorted().join(" ")
}

/// A service that verifies the robot's tokens, behind a proxy whose address is their audience.
pub(super) fn guarded(gate: &Gate, google: &Google) -> (String, Served, DropGuard) {
    let upstream = std::sync::Arc::new(std::sync::OnceLock::<String>::new());
    let known = upstream.clone();
    let forward = async move |method, uri: http::Uri, headers, body: String| {
        let request = http().request(method, format!("{}{uri}", known.get().unwrap()));
        let response = request.headers(headers).body(body).send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    };
    let (url, proxy) = serve(axum::Router::new().fallback(forward));
    let served = gate.serve(&[
        "--audience",
        &url,
        "--allow",
        ROBOT,
        "--keys-url",
        &format!("{}/certs", google.url),
    ]);
    upstream.set(served.url.clone()).unwrap();
    (url, served, proxy)
}

#[test]
fn the_routes_have_the_contract_s_shapes() {
    let gate = Gate::with_source();
    let served = gate.serve(&[]);
    assert_eq!(
        [served.get("/health"), served.get("/healthz")],
        [(); 2].map(|()| (200, json!({"status": "ok"})))
    );
    let (_, registered) = served.post("/v1/tables/register", gate.relation("src"));
    assert_eq!(keys(&registered), "dataset enabled full_table_name project schedule_group table");
    let (_, first) = send(http().post(format!("{}/v1/pool/scheduled", served.url)));
    assert_eq!(
        keys(&first["run"]),
        "num_errors num_tables num_warnings run_id status watermark_from watermark_to"
    );
    assert_eq!(
        keys(&first["results"][0]),
        "delta_end delta_start error full_table_name partition_field partition_granularity partition_ids partition_type \
         partitions_changed_cnt rows_changed rows_delete rows_insert rows_update status"
    );

    let start = now();
    gate.query("insert $ds.src values (3, '2026-09-03', 0)");
    let span = |table: &str| {
        format!(
            "/v1/partitions?project=local&dataset={}&table={table}&start={start}&end={}",
            gate.dataset,
            now()
        )
    };
    assert_eq!(
        served.get(&format!("{}&ensure_fresh=False", span("src"))).1["coverage"],
        "incomplete"
    );
    let (_, found) = served.get(&span("src"));
    assert_eq!(
        keys(&found),
        "coverage end_ts full_table_name partition_ids pooled start_ts status_summary watermark"
    );
    assert_eq!([&found["partition_ids"], &found["pooled"]], [&json!(["2026-09-03"]), &json!(true)]);
    assert_eq!(served.get(&span("gone")).0, 409);

    let relations = json!([{"database": "local", "schema": gate.dataset, "identifier": "gone"}, gate.relation("src")]);
    let (status, second) = served.post("/v1/pool", json!({"relations": relations}));
    assert_eq!(
        (status, &second["count"], &second["run"]["status"]),
        (200, &json!(2), &json!("warning"))
    );
    let (_, runs) = served.get("/v1/runs");
    let runs = runs["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {}", run["trigger"], run["summary"]));
    assert_eq!(runs.collect_vec(), [r#""api" "not_found=1, ok=1""#, r#""scheduled" "initial=1""#]);
    assert_eq!(
        keys(&served.get("/v1/runs/2").1["events"][0]),
        "full_table_name id level logged_at message run_id status"
    );
    let (_, table) = served.get(&format!("/v1/tables/local/{}/src?limit=2", gate.dataset));
    assert_eq!(
        (keys(&table).as_str(), &table["count"]),
        ("checkpoint count logs registry", &json!(2))
    );
    assert_eq!(table["checkpoint"]["delta_end_time"], second["run"]["watermark_to"]);
    assert_eq!(served.post("/v1/tables/unregister", gate.relation("src")).1["updated"], true);
    assert_eq!(
        [
            served.get("/v1/tables").1["count"].clone(),
            served.get("/v1/tables?enabled_only=true").1["count"].clone()
        ],
        [1, 0]
    );

    for ((status, body), expected) in [
        (served.post("/v1/pool", json!({"relations": [{"project": "p"}]})), 400),
        (served.post("/v1/pool", json!({"relations": relations, "end_ts": "2999-01-01"})), 400),
        (served.post("/v1/pool", json!({"end_ts": "soon"})), 422),
        (served.post("/v1/pool", json!({"worker_pool_size": 1025})), 422),
        (served.post("/v1/tables/register", json!({"project": "p"})), 422),
        (served.post("/v1/register/preview", json!({"target": "one"})), 400),
        (served.get(&span("a%60b")), 400),
        (served.get("/v1/partitions"), 422),
        (served.get("/v1/runs?limit=501"), 422),
        (served.get("/v1/runs/x"), 422),
        (served.get("/v1/runs/99"), 404),
        (served.get("/v1/tables/p/d/t"), 404),
    ] {
        assert_eq!((status, body["detail"].is_string()), (expected, true), "{body}");
    }
}

#[test]
fn a_missing_permission_is_recorded_with_its_command_and_can_be_granted() {
    let (gate, google) = (Gate::with_source(), Google::start());
    let served = gate.serve(&["--account", ROBOT, "--resource-manager-url", &google.url]);
    let target = format!("local.{}", gate.dataset);
    gate.stand_in.fail_calls("GET datasets", CallFault::Denied("bigquery.tables.list"), 1);
    let (status, denied) = served.post("/v1/register", json!({"target": target}));
    let mut need = denied["needs"][0].clone();
    assert_eq!(
        (status, keys(&need).as_str()),
        (403, "dataset gcloud id project reason required_role resource sa_email scope")
    );
    assert!(need["gcloud"].as_str().unwrap().contains(&format!(
        "--member=serviceAccount:{ROBOT} \\\n  --role=roles/bigquery.dataViewer"
    )));
    (need["access_token"], need["retry_target"]) = (json!("mine"), json!(target));
    let (status, granted) = served.post("/v1/permissions/grant", need);
    assert_eq!((status, &granted["tables"]), (200, &json!(["src"])), "{granted}");
    let patch =
        gate.stand_in.requests().into_iter().find(|it| it.line.starts_with("PATCH")).unwrap();
    assert_eq!(patch.headers["authorization"], "Bearer mine");
    let (status, registered) =
        served.post("/v1/register", json!({"target": target, "tables": ["src", "gone"]}));
    assert_eq!(
        (status, &registered["registered"], &registered["errors"][0]["table"]),
        (207, &json!(1), &json!("gone"))
    );

    let open = || served.get("/v1/permissions").1["issues"].as_array().unwrap().clone();
    let pool = || served.post("/v1/pool", json!({})).1["results"][0]["status"].clone();
    gate.stand_in.fail_jobs(
        |job| job.sql.starts_with("ALTER"),
        JobFault::Error("accessDenied", "Access Denied: Table"),
        1,
    );
    assert_eq!(pool(), "initial");
    assert_eq!(
        open().iter().map(|it| &it["required_role"]).collect_vec(),
        ["roles/bigquery.dataEditor"]
    );
    assert_eq!([pool(), pool()], ["out_of_range", "ok"]);
    assert_eq!(open().len(), 0);

    gate.stand_in.fail_calls("POST jobs", CallFault::Denied("bigquery.jobs.create"), 1);
    assert_eq!(pool(), "error");
    let mut issue = open().remove(0);
    issue["access_token"] = json!("mine");
    assert_eq!(served.post("/v1/permissions/grant", issue).1["resolved"], true);
    let (bearer, sent) = google.policies.lock().remove(0);
    assert_eq!((bearer.as_str(), &sent["policy"]["etag"]), ("Bearer mine", &json!("e")));
    assert_eq!(
        sent["policy"]["bindings"][1],
        json!({"role": "roles/bigquery.jobUser", "members": [format!("serviceAccount:{ROBOT}")]})
    );
    assert_eq!(served.get("/v1/permissions?status=resolved").1["count"], 3);
}

#[test]
fn callers_are_checked() {
    let (gate, google) = (Gate::new(), Google::start());
    gate.run("gateway serve --host 0.0.0.0").exits(2).says("--trust-proxy");
    gate.run("gateway serve --audience https://a.test").exits(2).says("--allow");
    let status = |served: &Served, header: &str, value: &str| {
        send(http().get(format!("{}/v1/runs", served.url)).header(header, value)).0
    };
    let (on_loopback, proxied) = (gate.serve(&[]), gate.serve(&["--trust-proxy"]));
    assert_eq!([&on_loopback, &proxied].map(|it| status(it, "host", "pooler.test")), [403, 200]);
    assert_eq!(
        [&on_loopback, &proxied].map(|it| status(it, "sec-fetch-site", "cross-site")),
        [403, 403]
    );

    let (audience, served, _proxy) = guarded(&gate, &google);
    assert_eq!(["/health", "/", "/v1/runs"].map(|path| served.get(path).0), [200, 401, 401]);
    let good = id_token(&audience, json!({}));
    for (token, expected) in [
        (good.clone(), 200),
        (format!("{}.", good.rsplit_once('.').unwrap().0), 401),
        ("text".to_owned(), 401),
        (id_token("https://other.test", json!({})), 401),
        (id_token(&audience, json!({"exp": 1})), 401),
        (id_token(&audience, json!({"iss": "https://other.test"})), 401),
        (id_token(&audience, json!({"email": "stranger@a.test"})), 403),
        (id_token(&audience, json!({"email_verified": false})), 403),
    ] {
        assert_eq!(status(&served, "authorization", &format!("Bearer {token}")), expected);
    }
}

#[test]
fn our_client_calls_with_an_id_token() {
    let (gate, google) = (Gate::with_source(), Google::start());
    let (url, served, _proxy) = guarded(&gate, &google);
    let gate = gate
        .setting("gateway", json!({"pooler_url": format!("{url}/")}))
        .setting("method", json!("service-account-json"));
    let gate = gate.setting("keyfile_json", google.key());
    gate.json("register raw.src");
    assert_eq!(evaluate(&gate, "adapter.gateway_change_metadata_pooler([])"), json!([]));
    assert_eq!(gate.log(), "");
    assert_eq!(gate.json("pool")[0]["status"], "initial");
    let start = now();
    gate.query("insert $ds.src values (3, '2026-09-03', 0)");
    assert_eq!(
        gate.json(&format!("partitions raw.src --start {start}"))["partition_ids"],
        json!(["2026-09-03"])
    );
    gate.run("gateway checkpoint raw.src").exits(2).says("needs the gateway's database");

    let gate = gate
        .setting("impersonate_service_account", json!(ROBOT))
        .setting("iam_endpoint", json!(google.url));
    assert_eq!(gate.pool(), "ok []");
    let gate =
        gate.setting("impersonate_service_account", Json::Null).setting("method", json!("oauth"));
    let mut command = gate.command(&["gateway", "unregister", "raw.src"]);
    crate::fixture::Ran::of(on_machine(&mut command, &gate, &google).spawn().unwrap()).succeeds();
    let gate = gate
        .setting("gateway", json!({"pooler_url": served.url}))
        .setting("method", json!("service-account-json"));
    gate.run("gateway pool").fails().says("401").says("another audience");
}

/// Default credentials then come from the mock's metadata server.
pub(super) fn on_machine<'a>(
    command: &'a mut Command,
    gate: &Gate,
    google: &Google,
) -> &'a mut Command {
    command.env_remove("GOOGLE_APPLICATION_CREDENTIALS").env("CLOUDSDK_CONFIG", gate.path());
    command.env("GCE_METADATA_HOST", google.url.trim_start_matches("http://"))
}

#[test]
fn it_runs_from_the_environment_and_finishes_its_work_when_told_to_stop() {
    let (gate, google) = (Gate::with_source(), Google::start());
    gate.json("register raw.src --group hourly");
    let mut command = gate.command(&["gateway", "serve"]);
    on_machine(&mut command, &gate, &google).current_dir(gate.path().parent().unwrap()).envs([
        ("GATEWAY_URL", &*url_of(&gate.database)),
        ("BQ_PROJECT", "local"),
        ("BQ_API_ENDPOINT", gate.stand_in.endpoint()),
        ("SCHEDULE_GROUP", "hourly"),
        ("PORT", "0"),
    ]);
    let mut served = Served::start(command);
    assert!(served.url.starts_with("http://127.0.0.1:"));
    gate.stand_in.hold(|job| job.sql.starts_with("ALTER"));
    std::thread::scope(|scope| {
        let call = scope.spawn(|| served.post("/v1/pool/scheduled", json!({})));
        wait_until("it pools", || {
            gate.stand_in.jobs().iter().any(|job| job.sql.starts_with("ALTER"))
        });
        assert!(
            Command::new("kill").arg(served.process.id().to_string()).status().unwrap().success()
        );
        wait_until("it stops listening", || {
            std::net::TcpStream::connect(&served.url["http://".len()..]).is_err()
        });
        gate.stand_in.release();
        assert_eq!(call.join().unwrap().1["run"]["status"], "ok");
    });
    assert!(served.process.wait().unwrap().success());
}
