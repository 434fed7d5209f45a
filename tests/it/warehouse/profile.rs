//! Parsing a target.

use dbt_fanout::base::{FileId, Kind, Span, Value};
use dbt_fanout::warehouse::{Client, JobRef, Profile};
use expect_test::expect;
use itertools::Itertools;
use serde_json::{Value as Json, json};

fn errors(target: Json) -> String {
    let diagnostics = Profile::parse(&(&target).into()).unwrap_err();
    diagnostics.iter().map(|it| format!("{}: {it}\n", it.code)).join("")
}

#[test]
fn all_mistakes_are_reported_with_help() {
    let targets = [
        json!({"type": "postgres"}),
        json!({
            "method": "oauth-secret", "dataset": "a", "schema": "b", "priority": "high",
            "retries": -1, "timeout_seconds": "soon", "scopes": "drive", "reservation": "mine",
            "api_endpoint": "http://bigquery.test", "anything_else": 1,
        }),
        json!({"method": "oauth-secrets", "dataset": "d", "refresh_token": "r", "client_id": "i"}),
        json!({"method": "service-account-json", "dataset": "d", "keyfile_json": {"a": 1}}),
        json!({"method": "external-oauth-wif", "dataset": "d", "token_endpoint": {"type": "okta"}}),
    ];
    expect![[r#"
        profile: `type` has a value that dbt-fanout does not know
        help: write `bigquery`
        profile: the target has no `dataset`
        help: add `dataset:` with the dataset that models are built in
        profile: the target has no `method`
        help: add `method: oauth` to use your gcloud login

        profile: `retries` is negative
        help: write a whole number from 0 up
        profile: `schema` is another name for `dataset`
        help: keep one of them
        profile: `api_endpoint` would send credentials over plain HTTP beyond this machine
        help: write an `https://` URL; `http://` is for localhost only
        profile: `method` has a value that dbt-fanout does not know
        help: did you mean `oauth-secrets`?
        invalid-type: `scopes` must be a list of strings, but this is a string
        help: write a list of strings
        profile: `priority` has a value that dbt-fanout does not know
        help: write `interactive` or `batch`
        profile: `reservation` is not the path of a reservation
        help: write `projects/PROJECT/locations/LOCATION/reservations/NAME`, or `none`
        invalid-type: `timeout_seconds` must be a number of seconds from 0 up, but this is a string
        help: write a number of seconds from 0 up

        profile: the target has no `client_secret`
        help: a `refresh_token` needs the `client_id` and `client_secret` that it was issued to

        profile: `keyfile_json` has no `client_email`
        help: give `keyfile_json` the contents of the service account's key file

        profile: the target has no `workload_pool_provider_path`
        help: add it, as `//iam.googleapis.com/projects/…/providers/NAME`
        profile: `token_endpoint` has no `request_url`
        help: `token_endpoint` needs `type: entra`, `request_url` and `request_data`
        profile: `token_endpoint` has no `request_data`
        help: `token_endpoint` needs `type: entra`, `request_url` and `request_data`
        profile: `type` has a value that dbt-fanout does not know
        help: write `entra`
    "#]]
    .assert_eq(&targets.map(errors).join("\n"));
}

#[test]
fn a_mistake_is_placed_at_its_value() {
    let span = Span::new(FileId(1), 10..14);
    let entries = [("method", "oauth".into()), ("dataset", "d".into())].into_iter();
    let target = Value::map(entries.chain([("priority", Value::from("high").at(span))]));
    assert_eq!(Profile::parse(&target).unwrap_err()[0].span, span);
}

#[test]
fn an_unset_variable_is_an_error_only_on_connecting() {
    let entries = [("method", "oauth".into()), ("dataset", "d".into())].into_iter();
    let target = Value::map(entries.chain([("api_endpoint", Kind::Unknown.into())]));
    let failure = Client::new(Profile::parse(&target).unwrap()).err().unwrap();
    assert!(failure.message.contains("`api_endpoint`"), "{failure}");
}

#[test]
fn jobs_link_to_the_console_of_the_project_that_runs_them() {
    let target = json!({
        "method": "oauth-secrets", "token": "t", "schema": "d", "database": "data",
        "execution_project": "billed", "location": "EU",
    });
    let client = Client::new(Profile::parse(&(&target).into()).unwrap()).unwrap();
    assert_eq!(
        client.job_link(&JobRef { id: "j".into(), location: None }).unwrap(),
        "https://console.cloud.google.com/bigquery?project=billed&j=bq%3AEU%3Aj&page=queryresults"
    );
}

#[test]
fn no_secret_is_ever_shown() {
    let mut rng = fastrand::Rng::with_seed(1);
    let methods = ["oauth-secrets", "service-account-json", "external-oauth-wif", "hunter2"];
    let keys = ["token", "refresh_token", "client_secret", "keyfile_json", "token_endpoint"];
    let values = [
        json!("hunter2"),
        json!(["hunter2"]),
        json!("{\"private_key\": \"hunter2\""),
        json!({"private_key": "hunter2", "client_email": "e"}),
        json!({"type": "entra", "request_url": "a.test", "request_data": "client_secret=hunter2"}),
        json!({"type": "hunter2", "request_url": "https://me:hunter2@a.test"}),
    ];
    let mut accepted = 0;
    for _ in 0..2000 {
        let mut target = json!({
            "method": rng.choice(methods), "dataset": "d", "client_id": "i",
            "workload_pool_provider_path": "p",
        });
        for key in keys {
            target[key] = json!(rng.choice(&values).filter(|_| rng.bool()));
        }
        let parsed = Profile::parse(&(&target).into());
        assert!(!format!("{parsed:?}").contains("hunter2"), "{parsed:?}");
        accepted += usize::from(parsed.is_ok());
    }
    assert!((50..1500).contains(&accepted), "{accepted}");
}
