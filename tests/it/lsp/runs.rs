//! The commands that reach a warehouse.

use serde_json::{Value as Json, json};

use super::client::{Editor, each};
use super::{M, MODEL};
use crate::exactly_once::has_value;
use crate::fixture::{Shop, daily, wait_until};
use crate::gateway::Gate;
use crate::support::stand_in::{Config, JobFault, StandIn};

const NUMBERS: &str = "select n from $ds.m order by n";

/// A run whose first set is done and whose second is held on the server, with its request's id.
fn held() -> (StandIn, Shop, Editor, u64) {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(MODEL);
    stand_in.hold(|job| has_value(job, "2"));
    let mut editor = Editor::start(&shop);
    editor.open(M);
    let id = editor.send_command("run", M, json!({}));
    editor.wait_for(|it| it["params"]["value"]["message"] == "m: 1/2 done, 1 running, 0 failed");
    wait_until("the second set is sent", || stand_in.jobs().iter().any(|job| has_value(job, "2")));
    (stand_in, shop, editor, id)
}

fn lens(editor: &mut Editor, title: &str) -> Option<Json> {
    let lenses = editor.ask("textDocument/codeLens", M, json!({}));
    lenses
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["command"].clone())
        .find(|it| it["title"] == title)
}

#[test]
fn each_way_to_cancel_stops_the_job_on_the_server() {
    for way in ["progress", "request", "command"] {
        let (stand_in, shop, mut editor, id) = held();
        match way {
            "progress" => {
                let token = editor.received("$/progress")[0]["token"].clone();
                editor.notify("window/workDoneProgress/cancel", json!({"token": token}));
            }
            "request" => editor.notify("$/cancelRequest", json!({"id": id})),
            _ => {
                let cancel = lens(&mut editor, "Cancel").unwrap();
                assert_eq!(editor.request("workspace/executeCommand", cancel)["cancelled"], 1);
            }
        }
        assert_eq!(editor.result(id)["status"], "cancelled", "{way}");
        assert_eq!(stand_in.totals().open_jobs, 0);
        assert_eq!((shop.rows(NUMBERS), editor.findings(M)), ("1".into(), vec![]));
        assert_eq!(lens(&mut editor, "Cancel"), None);
    }
}

#[test]
fn shutdown_and_a_closed_input_stop_the_job_on_the_server() {
    for (end, code) in [(Editor::shut_down as fn(&mut Editor) -> _, 0), (Editor::hang_up, 1)] {
        let (stand_in, shop, mut editor, _) = held();
        assert_eq!(end(&mut editor), Some(code));
        assert_eq!((stand_in.totals().open_jobs, shop.rows(NUMBERS)), (0, "1".into()));
    }
}

#[test]
fn typing_goes_on_during_a_run_which_cannot_be_started_twice() {
    let (stand_in, shop, mut editor, id) = held();
    editor.replace(M, "@n", "@m");
    assert!(editor.findings(M).contains(&"unbound-parameter: @m".to_owned()));
    let again = editor.send_command("run", M, json!({}));
    assert!(
        editor.response(again)["error"]["message"].as_str().unwrap().contains("already running")
    );
    stand_in.release();
    assert_eq!(editor.result(id)["status"], "success");
    assert_eq!(shop.rows(NUMBERS), "1, 2");
}

#[test]
fn a_full_refresh_is_asked_about_first() {
    let shop = Shop::new().model(MODEL);
    let mut editor = Editor::start(&shop);
    assert_eq!(editor.command("run", M, json!({"sets": ["n=7"]}))["status"], "success");
    for (choice, status, rows) in [
        (None, "cancelled", "7"),
        (Some("Cancel"), "cancelled", "7"),
        (Some("Full refresh"), "success", "1, 2"),
    ] {
        editor.choice = choice;
        assert_eq!(editor.command("run", M, json!({"fullRefresh": true}))["status"], status);
        assert_eq!(shop.rows(NUMBERS), rows);
    }
    let partial = editor.command("run", M, json!({"fullRefresh": true, "setIndexes": [0]}));
    assert_eq!((&partial["status"], shop.rows(NUMBERS)), (&json!("error"), "1, 2".into()));
}

#[test]
fn a_failure_is_marked_on_the_models_line_until_it_is_edited() {
    let shop = Shop::new().model(&MODEL.replace("'saved'", "nope"));
    let mut editor = Editor::start(&shop);
    editor.open(M);
    editor.replace(M, "word", &format!("word from {}.missing", shop.dataset));
    assert_eq!(editor.findings(M), [""; 0]);
    let outcome = editor.command("run", M, json!({}));
    assert_eq!(outcome["status"], "error");
    let diagnostic = &editor.shown()[M][0];
    assert_eq!(diagnostic["code"], "run-failed");
    assert_eq!(diagnostic["range"], outcome["errors"][0]["location"]["range"]);
    assert_eq!(diagnostic["range"]["start"]["line"], 7, "{diagnostic}");
    editor.replace(M, "nope", "1");
    assert_eq!(editor.findings(M), [""; 0]);
}

#[test]
fn a_plugin_sees_every_set_and_a_retry_sends_only_the_failed_one() {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(MODEL);
    stand_in.fail_jobs(|job| has_value(job, "2"), JobFault::Error("invalidQuery", "bad row"), 1);
    let mut editor = Editor::plugin(&shop);
    editor.open(M);
    let outcome = editor.command("run", M, json!({}));
    let events = editor.received("dbt-fanout/run");
    assert_eq!(events.last().unwrap()["outcome"], outcome);
    let sets = events.iter().flat_map(|it| it["sets"].as_array().unwrap());
    let last = |index: u64| sets.clone().rfind(|set| set["index"] == index).unwrap();
    assert_eq!((&last(0)["state"], &last(0)["values"]), (&json!("success"), &json!({"n": "1"})));
    assert_eq!((&last(1)["state"], &last(1)["error"]), (&json!("error"), &json!("bad row")));
    assert_eq!(outcome["nodes"][0]["failed"], 1);
    assert_eq!(editor.slice(M, &last(1)["location"]["range"]), "{'n': 2}");
    let findings = editor.findings(M);
    assert!(findings.contains(&"run-failed: {'n': 2}".to_owned()), "{findings:?}");
    assert!(!findings.contains(&"run-failed: {'n': 1}".to_owned()), "{findings:?}");

    let retry = lens(&mut editor, "Retry failed sets").unwrap();
    assert_eq!(editor.request("workspace/executeCommand", retry)["status"], "success");
    assert_eq!(stand_in.jobs().iter().filter(|job| has_value(job, "1")).count(), 1);
    assert_eq!((shop.rows(NUMBERS), editor.findings(M)), ("1, 2".into(), vec![]));
    assert_eq!(editor.messages(), [""; 0]);
}

#[test]
fn an_estimate_prices_each_set_and_writes_nothing() {
    let stand_in = StandIn::start(Config { bytes_per_table: 1 << 30, ..Config::default() });
    let shop =
        Shop::behind(&stand_in).model(&format!("{MODEL}from {{{{ source('raw', 'src') }}}}"));
    shop.query("create table $ds.src as select 1 as id");
    let mut editor = Editor::start(&shop);
    let estimate = editor.command("estimate", M, json!({}))["estimate"].clone();
    let lines = estimate["lines"].as_array().unwrap();
    assert!(lines.iter().any(|it| it["label"] == "n=2" && it["bytes"] == 1 << 30), "{estimate}");
    assert!(editor.messages()[0].contains(estimate["text"].as_str().unwrap()));
    assert_eq!(shop.tables(), "src");
}

#[test]
fn a_run_takes_a_backfill_or_what_is_upstream() {
    let shop = Shop::new().model(&format!("{MODEL}from {{{{ ref('one') }}}}"));
    shop.write("seeds/one.csv", "id\n1\n");
    let mut editor = Editor::start(&shop);
    assert_eq!(editor.command("run", M, json!({"upstream": true}))["status"], "success");
    let outcome = editor.command("run", M, json!({"ranges": ["n=5..7"], "batch": 2}));
    assert_eq!(outcome["nodes"][0]["done"], 3, "{outcome}");
    assert_eq!(shop.rows(NUMBERS), "1, 2, 5, 6, 7");
}

#[test]
fn a_lens_runs_one_set() {
    let shop = Shop::new().model(MODEL);
    let mut editor = Editor::start(&shop);
    assert!(lens(&mut editor, "2 sets · 1 worker · merge on n").is_some());
    let run = lens(&mut editor, "Run n=2").unwrap();
    assert_eq!(editor.request("workspace/executeCommand", run)["status"], "success");
    assert_eq!(shop.rows(NUMBERS), "2");
}

#[test]
fn rows_are_shown_for_a_model_a_cte_or_a_selection() {
    let query = "with tens as (select @n * 10 as t, null as x), more as (select t + 1 as u from tens)\n\
                 select u + i as n from more, unnest([1, 2, 3]) as i order by n";
    let shop = Shop::new().model(&MODEL.replace("select @n as n, 'saved' as word", query));
    let mut editor = Editor::start(&shop);
    editor.open(M);
    let shown = editor.command("show", M, json!({"setIndexes": [1], "limit": 2}));
    assert_eq!(shown["rows"], json!([["22"], ["23"]]), "{shown}");
    assert_eq!(shown["message"], "m for n=2: 2 rows");
    assert_eq!(shown["columns"], json!([{"name": "n", "type": "INT64"}]));
    assert!(shop.read("target/editor/m.rows.md").contains("| 22 |\n| 23 |"));

    let place = editor.range_of(M, "* 10")["start"].clone();
    let params = json!({"range": {"start": place, "end": place}, "context": {"diagnostics": []}});
    let actions = editor.ask("textDocument/codeAction", M, params);
    let index = each(&actions, "/title").iter().position(|it| it == "Show rows of tens in m");
    let cte =
        editor.request("workspace/executeCommand", actions[index.unwrap()]["command"].clone());
    assert_eq!(cte["rows"], json!([["10", null]]));

    let range = editor.range_of(M, "select t + 1 as u from tens");
    assert_eq!(editor.command("show", M, json!({"range": range}))["rows"], json!([["11"]]));
    let compiled = editor.ask("dbt-fanout/compile", M, json!({"range": range}));
    assert!(!compiled["sql"].as_str().unwrap().contains("unnest"), "{compiled}");
    assert_eq!(editor.command("show", M, json!({"setIndexes": [7]}))["status"], "error");
    assert_eq!(shop.tables(), "");
}

#[test]
fn refreshed_schemas_complete_a_sources_columns_also_after_a_restart() {
    let shop = Shop::new().model("select s.x from {{ source('raw', 'src') }} as s");
    shop.query("create table $ds.src as select 1 as id, 'a' as label");
    let columns = |editor: &mut Editor| {
        each(&editor.at("completion", M, "x from", json!({}))["items"], "/label")
    };
    let mut editor = Editor::start(&shop);
    assert_eq!(columns(&mut editor), [""; 0]);
    let outcome = editor.command("refreshSchemas", M, json!({}));
    assert_eq!(outcome["message"], "Cached the columns of 1 table. Not built yet: 2.");
    assert_eq!(columns(&mut editor), ["id", "label"]);
    assert_eq!(editor.settled(M), [""; 0], "the table may have gained `x` since");
    assert_eq!(columns(&mut Editor::start(&shop)), ["id", "label"]);
}

#[test]
fn changed_partitions_are_offered_with_a_gateway_and_a_tracked_input() {
    let offer = |shop: &Shop| lens(&mut Editor::start(shop), "Run changed partitions");
    let shop = Shop::offline().model(&daily("", "select * from {{ ref('up') }} where dt = @day"));
    shop.write("models/up.sql", &daily("enable_changetracking=true", "select @day as dt"));
    assert_eq!(offer(&shop), None);
    let shop = shop.setting("gateway", json!({"url": "postgresql://postgres@127.0.0.1:9/none"}));
    assert_eq!(offer(&shop).unwrap()["arguments"][0]["changed"], true);
    shop.write("models/up.sql", "select current_date as dt");
    assert_eq!(offer(&shop), None);
}

#[test]
fn changed_partitions_are_run_and_many_are_asked_about_first() {
    let gate = Gate::with_source();
    gate.write(M, &daily("", "select dt, v from {{ source('raw', 'src') }} where dt = @day"));
    gate.query("insert $ds.src select 1, d, 1 from unnest(generate_date_array('2026-01-01', '2026-04-10')) as d");
    let (mut editor, choices) = (Editor::start(&gate), json!({"changed": "raw.src", "batch": 60}));
    assert_eq!(editor.command("run", M, choices.clone())["status"], "error");
    let question = &editor.received("window/showMessageRequest")[0];
    assert_eq!(question["message"], "Run all 102 partitions of m?");
    editor.choice = Some("Run all");
    assert_eq!(editor.command("run", M, choices.clone())["nodes"][0]["done"], 102);
    gate.query("insert $ds.src values (3, '2026-09-03', 3)");
    assert_eq!(editor.command("run", M, choices)["nodes"][0]["done"], 1);
    assert_eq!(gate.rows("select count(*) from $ds.m"), "103");
}
