//! Findings as the user types.

use serde_json::json;

use super::client::Editor;
use super::{M, MODEL, NONE};
use crate::fixture::Shop;

#[test]
fn places_are_right_with_a_byte_order_mark_crlf_and_astral_characters() {
    let text = "\u{feff}/* é😀 */ select * from {{ ref('a') }}\r\n-- 😀\r\njoin /* 😀 */ {{ ref('b') }}\r\n";
    let shop = Shop::offline().model(text);
    let mut editor = Editor::start(&shop);
    let closed = editor.settled(M);
    assert!(closed[0].contains("'a'") && closed[1].contains("'b'"), "{closed:?}");
    editor.open_with(M, text);
    assert_eq!(editor.findings(M), closed);
    editor.replace(M, "é😀", "😀\r\n😀😀");
    editor.replace(M, "'b'", "'😀'");
    assert_eq!(editor.findings(M), [closed[0].clone(), closed[1].replace('b', "😀")]);
}

#[test]
fn a_burst_of_edits_is_applied_in_order() {
    let shop = Shop::offline().model("");
    let mut editor = Editor::start(&shop);
    editor.open(M);
    let mut previews = Vec::new();
    for (offset, letter) in MODEL.char_indices() {
        editor.splice(M, offset..offset, &letter.to_string());
        if offset + 4 >= MODEL.len() {
            let params = json!({"textDocument": {"uri": editor.uri(M)}});
            previews.push(editor.send("dbt-fanout/compile", params));
        }
    }
    assert_eq!(editor.findings(M), NONE);
    for (id, end) in previews.into_iter().zip(["as wo", "as wor", "as word", "as word"]) {
        assert!(editor.result(id)["sql"].as_str().unwrap().trim().ends_with(end));
    }
    let published = editor.received("textDocument/publishDiagnostics");
    assert!(published.iter().filter_map(|it| it["version"].as_i64()).is_sorted());
}

#[test]
fn a_finding_stands_where_its_culprit_is_written_and_goes_with_it() {
    let shop = Shop::offline().model(&MODEL.replace("unique_key='n',", ""));
    let (properties, project) = ("models/schema.yml", "dbt_project.yml");
    let mut editor = Editor::start(&shop);
    editor.open_with(properties, "models:\n- name: m\n  config: {on_schema_change: never}\n");
    assert_eq!(editor.findings(properties), ["invalid-value: never"]);
    editor.replace(properties, "never}", "never");
    assert!(editor.findings(properties)[0].starts_with("yaml-syntax"));
    editor.close(properties);
    assert_eq!(editor.settled(properties), NONE);

    editor.open(project);
    editor.replace(project, "profile", "models: {+on_schema_change: seldom}\nprofile");
    assert_eq!(editor.findings(project), ["invalid-value: seldom"]);
    editor.open(M);
    editor.replace(M, "materialized", "on_schema_change='fail', materialized");
    assert_eq!(editor.settled(project), NONE);
    assert_eq!(editor.findings(M), NONE);
}

#[test]
fn an_edit_updates_the_closed_files_that_it_affects() {
    let shop = Shop::offline().model("select {{ twice(1) }} as n from {{ ref('up') }}");
    let macros = "macros/twice.sql";
    shop.write(macros, "{% macro twice(n) %}{{ n }} * 2{% endmacro %}");
    shop.write("models/up.sql", "select 1 as n");
    let mut editor = Editor::start(&shop);
    editor.open(macros);
    editor.replace(macros, "twice", "thrice");
    assert!(editor.settled(M)[0].contains("twice"));
    editor.close(macros);
    assert_eq!(editor.settled(M), NONE);

    editor.open("models/up.sql");
    editor.replace("models/up.sql", "select", "{{ config(enabled=false) }} select");
    assert!(editor.settled(M)[0].starts_with("unknown-ref"));
    editor.replace("models/up.sql", "false", "true");
    assert_eq!(editor.settled(M), NONE);
}

#[test]
fn settings_apply_at_once_and_win_over_initialization_options() {
    let shop = Shop::offline().model("select {{ var('n') }}, '{{ env_var('WORD', 'none') }}'");
    let options = json!({"vars": {"n": 1}, "env": {"WORD": "given"}});
    let mut editor = Editor::with(&shop, json!({"initializationOptions": options}));
    let compiled =
        |editor: &mut Editor| editor.ask("dbt-fanout/compile", M, json!({}))["sql"].clone();
    assert_eq!(compiled(&mut editor), "select 1, 'given'");
    editor.settle();

    let mut change = |settings| {
        editor.notify(
            "workspace/didChangeConfiguration",
            json!({"settings": {"dbt-fanout": settings}}),
        );
        (compiled(&mut editor), editor.settled(M), editor.messages())
    };
    assert_eq!(change(json!({"vars": "n: 2"})).0, "select 2, 'given'");
    assert!(change(json!({"vars": {"other": 1}})).1[0].starts_with("undefined-var"));
    assert!(change(json!({"vars": "[1"})).2[0].contains("the setting `vars` must be a mapping"));

    editor.settings = json!({"vars": {"n": 3}});
    editor.notify("workspace/didChangeConfiguration", json!({"settings": null}));
    editor.settle();
    assert_eq!(editor.settled(M), NONE);
    assert_eq!(compiled(&mut editor), "select 3, 'given'");
}
