//! Formatting, with the real sqlfmt and SQLFluff.

use serde_json::{Value as Json, json};

use super::M;
use super::client::Editor;
use super::safety::script;
use crate::fixture::Shop;

const CONFIG: &str = "{{ config(materialized='table',   tags = ['é']) }}";

fn shop(tool: &str, body: &str) -> Shop {
    let sql = "SELECT   a,  {{ own_macro( 'x' ) }} as b\r\n  from {{ ref('up') }}\r\n";
    let shop = Shop::offline().model(&format!("{CONFIG}\r\n{sql}"));
    script(&shop, &format!(".venv/bin/{tool}"), body);
    shop
}

fn params(editor: &Editor) -> Json {
    json!({"textDocument": {"uri": editor.uri(M)}, "options": {"tabSize": 4, "insertSpaces": true}})
}

fn formatted(shop: &Shop) -> String {
    let mut editor = Editor::start(shop);
    let edits = editor.request("textDocument/formatting", params(&editor));
    editor.apply_to(M, &edits);
    editor.text(M)
}

#[test]
fn sqlfmt_follows_the_projects_settings_and_leaves_jinja_as_it_is() {
    let shop =
        shop("sqlfmt", "exec uv tool run --quiet --from shandy-sqlfmt==0.32.0 sqlfmt \"$@\"");
    shop.write("pyproject.toml", "[tool.sqlfmt]\nline_length = 40\n");
    let sql = "select a, {{ own_macro( 'x' ) }} as b\r\nfrom {{ ref('up') }}\r\n";
    assert_eq!(formatted(&shop), format!("{CONFIG}\r\n{sql}"));
}

#[test]
fn sqlfluff_needs_neither_dbt_nor_the_projects_macros() {
    let shop = shop("sqlfluff", "exec uv tool run --quiet sqlfluff==4.6.1 \"$@\"");
    shop.write(".sqlfluff", "[sqlfluff]\ndialect = bigquery\ntemplater = dbt\n");
    let sql = "SELECT\r\n    a,\r\n    {{ own_macro( 'x' ) }} AS b\r\nFROM {{ ref('up') }}\r\n";
    assert_eq!(formatted(&shop), format!("{CONFIG}\r\n{sql}"));
}

#[test]
fn a_formatter_that_fails_or_loses_jinja_changes_nothing() {
    for (body, cause) in [
        ("echo no such dialect >&2; exit 2", "sqlfmt failed: no such dialect"),
        ("tail -n 1", "would damage this file"),
    ] {
        let shop = shop("sqlfmt", body);
        let mut editor = Editor::start(&shop);
        let error = editor.refused("textDocument/formatting", params(&editor));
        assert!(error.contains(cause), "{error}");
    }
}
