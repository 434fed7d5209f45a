//! The language server, through the built binary.

mod client;
mod diagnostics;
mod features;
#[cfg(unix)]
mod formatting;
mod runs;
mod safety;
mod series;
mod workspace;

use serde_json::json;

use crate::fixture::Shop;
use client::Editor;

/// A merge over two sets, which are on lines 3 and 4.
const MODEL: &str = "\
{{ config(
    materialized='incremental_ext', unique_key='n',
    execute_ext={'worker_pool_size': 1, 'variable_set_values': [
        {'n': 1},
        {'n': 2},
    ]},
) }}
select @n as n, 'saved' as word
";
const M: &str = "models/m.sql";
const NONE: [&str; 0] = [];

#[test]
fn a_model_is_broken_mended_previewed_and_run_on_the_emulator() {
    let shop = Shop::offline().model(MODEL);
    let mut editor = Editor::start(&shop);
    editor.open(M);
    assert_eq!(editor.findings(M), [""; 0]);

    editor.replace(M, "': 1, ", "': 'many', ");
    assert_eq!(editor.findings(M), ["worker-pool-size: 'many'"]);
    let preview = editor.ask("dbt-fanout/preview", M, json!({}));
    assert_eq!(preview["errors"][0]["code"], "worker-pool-size");
    assert!(preview["sql"].as_str().unwrap().lines().all(|line| line.starts_with("--")));

    editor.replace(M, "'many'", "2");
    editor.replace(M, "'saved'", "'typed'");
    assert_eq!(editor.findings(M), [""; 0]);
    let preview = editor.ask("dbt-fanout/preview", M, json!({"setIndex": 1}));
    let sql = preview["sql"].as_str().unwrap();
    assert!(
        sql.contains("MERGE") && sql.contains("'typed'") && sql.contains("With @n INT64 = 2"),
        "{sql}"
    );
    assert_eq!(
        preview["sets"],
        json!([{"index": 0, "label": "n=1"}, {"index": 1, "label": "n=2"}])
    );
    assert_eq!(preview["workers"], 2);
    assert!(!shop.path().join("target").exists(), "editing writes no file");

    let action = editor.action(M, "select", "Run locally");
    assert_eq!(action["kind"], "dbt-fanout");
    let outcome = editor.request("workspace/executeCommand", action["command"].clone());
    assert_eq!(outcome["status"], "success", "{outcome}");
    let progress = editor.received("$/progress");
    assert_eq!(progress[0]["value"]["title"], "Running m");
    assert_eq!(progress.last().unwrap()["value"]["kind"], "end");

    let endpoint = shop.read("target/local/endpoint");
    let rows =
        shop.run_with(&["show", "--local", "--inline", "select * from {{ ref('m') }} order by n"]);
    rows.succeeds().says("| 1 | typed |\n| 2 | typed |");
    assert_eq!(shop.read("target/local/endpoint"), endpoint, "the emulator stays warm");
    assert_eq!(shop.read(M), MODEL);

    assert_eq!(editor.shut_down(), Some(0));
    assert!(std::net::TcpStream::connect(endpoint.trim().trim_start_matches("http://")).is_err());
}

#[test]
fn the_preview_command_opens_what_the_request_and_the_command_line_give() {
    let shop = Shop::offline().model(MODEL);
    let mut editor = Editor::start(&shop);
    let answer = editor.command("preview", M, json!({"setIndexes": [1]}));
    let shown = editor.received("window/showDocument");
    assert_eq!(shown[0]["uri"], editor.uri("target/editor/m.preview.sql"));
    assert_eq!(answer["sql"], shop.read("target/editor/m.preview.sql"));
    assert_eq!(answer["sql"], editor.ask("dbt-fanout/preview", M, json!({"setIndex": 1}))["sql"]);
    assert_eq!(answer["sql"], shop.run("preview m --set-index 1").succeeds().stdout);

    let backfill =
        editor.ask("dbt-fanout/preview", M, json!({"ranges": ["n=1..5000"], "batch": 2}));
    assert_eq!(
        (&backfill["setCount"], backfill["sets"].as_array().unwrap().len()),
        (&json!(5000), 1000)
    );
    let compiled = editor.ask("dbt-fanout/compile", M, json!({}));
    assert_eq!(compiled["sql"].as_str().unwrap().trim(), "select @n as n, 'saved' as word");
}

#[test]
fn a_client_with_no_capabilities_is_sent_no_request() {
    let shop = Shop::new().model(MODEL);
    let mut editor = Editor::with(&shop, json!({"capabilities": {}}));
    editor.open(M);
    let run = editor.action(M, "select", "Run");
    assert_eq!(run["command"], "dbt-fanout.run");
    assert_eq!(editor.request("workspace/executeCommand", run)["status"], "success");
    editor.command("preview", M, json!({}));
    let messages = editor.messages();
    assert!(messages[0].starts_with("Built m (2 sets"), "{messages:?}");
    assert!(messages[1].ends_with("m.preview.sql"), "{messages:?}");
    assert_eq!(editor.methods(), ["textDocument/publishDiagnostics", "window/showMessage"]);
}

#[test]
fn a_wrong_request_gets_an_error_that_names_the_cause() {
    let shop = Shop::offline().model(MODEL);
    let mut editor = Editor::start(&shop);
    let uri = editor.uri(M);
    for (command, argument, cause) in [
        ("run", json!({}), "missing field `uri`"),
        ("run", json!({"uri": uri, "ranges": ["n"]}), "`n`: expected `name=FIRST..LAST`"),
        ("run", json!({"uri": uri, "batch": 0}), "nonzero"),
        ("run", json!({"uri": editor.uri("dbt_project.yml")}), "not a model"),
        ("preview", json!({"uri": "untitled:Untitled-1"}), "in no dbt project"),
        ("selectTarget", json!({"uri": uri, "target": "nope"}), "the profile has dev"),
        ("walk", json!({"uri": uri}), "there is no command"),
    ] {
        let params = json!({"command": format!("dbt-fanout.{command}"), "arguments": [argument]});
        let error = editor.refused("workspace/executeCommand", params);
        assert!(error.contains(cause), "{error}");
    }
}
