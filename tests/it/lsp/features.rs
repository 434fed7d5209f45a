//! That each feature of `ide` reaches the client, in a form that it takes. Their cases are in `ide`.

use serde_json::{Value as Json, json};

use super::client::{Editor, each};
use super::{M, MODEL, NONE};
use crate::fixture::Shop;

const UP: &str = "models/up.sql";
const QUERY: &str = "\
with recent as (\r
    /* 😀 */ select id, {{ twice(1) }} as two\r
    from {{ ref('up') }}\r
)\r
select /* 😀 */ recent.id, @n as n from recent\r
";

fn shop() -> Shop {
    let shop = Shop::offline().model(&MODEL.replace("select @n as n, 'saved' as word\n", QUERY));
    shop.write(UP, "select 1 as id, 'a' as label");
    shop.write("macros/twice.sql", "{% macro twice(n, by=2) %}{{ n }} * {{ by }}{% endmacro %}");
    shop
}

fn editors(shop: &Shop) -> [Editor; 2] {
    [Editor::start(shop), Editor::with(shop, json!({"capabilities": {}}))]
}

/// `file: text` for each location.
fn places(editor: &Editor, locations: &Json) -> Vec<String> {
    let place = |it: &Json| {
        let name = editor.name(&it["uri"]);
        format!("{name}: {}", editor.slice(&name, &it["range"]))
    };
    locations.as_array().unwrap().iter().map(place).collect()
}

#[test]
fn completions_replace_what_is_typed_with_snippets_only_where_they_are_taken() {
    let shop = shop();
    for (mut editor, call) in editors(&shop).into_iter().zip(["twice($0)", "twice"]) {
        editor.open(M);
        editor.replace(M, "twice(1)", "twi");
        let items = editor.at("completion", M, " }} as two", json!({}))["items"].clone();
        let item = items.as_array().unwrap().iter().find(|it| it["label"] == "twice").unwrap();
        assert_eq!(item["textEdit"]["newText"], call);
        assert_eq!(editor.slice(M, &item["textEdit"]["range"]), "twi");
        assert!(each(&items, "/sortText").is_sorted());
        let items = editor.at("completion", M, "id, @n", json!({}))["items"].clone();
        assert_eq!(each(&items, "/label"), ["id", "two"]);
    }
}

#[test]
fn a_long_list_of_completions_is_narrowed_to_what_is_typed() {
    let tables: String = (0..3000).map(|n| format!("  - name: table_{n}\n")).collect();
    let shop = Shop::offline().model("select * from {{ source('raw', 'table_2999') }}");
    shop.write("models/sources.yml", &format!("sources:\n- name: raw\n  tables:\n{tables}"));
    let list = Editor::start(&shop).at("completion", M, "') }}", json!({}));
    assert_eq!(each(&list["items"], "/label"), ["table_2999"]);
    assert_eq!(list["isIncomplete"], true);
}

#[test]
fn hover_signatures_and_hints() {
    let shop = shop();
    for (mut editor, kind) in editors(&shop).into_iter().zip(["markdown", "plaintext"]) {
        let hover = editor.at("hover", M, "n as n", json!({}));
        let text = hover["contents"]["value"].as_str().unwrap();
        assert!(text.contains("INT64") && (kind == "markdown" || !text.contains("```")), "{text}");
        assert_eq!(hover["contents"]["kind"], kind);
        let help = editor.at("signatureHelp", M, "1) }}", json!({}));
        assert_eq!(each(&help["signatures"][0]["parameters"], "/label"), ["n", "by=2"]);
        assert_eq!(help["activeParameter"], 0);
        let range = editor.range_of(M, QUERY);
        let hints = editor.ask("textDocument/inlayHint", M, json!({"range": range}));
        assert_eq!(each(&hints, "/label"), [": INT64"]);
        assert_eq!(hints[0]["position"], editor.range_of(M, "@n")["end"]);
    }
}

#[test]
fn definitions_references_and_highlights() {
    let shop = shop();
    let [mut rich, mut plain] = editors(&shop);
    let link = &rich.at("definition", M, "twice", json!({}))[0];
    assert_eq!(rich.slice("macros/twice.sql", &link["targetSelectionRange"]), "twice");
    assert_eq!(rich.slice(M, &link["originSelectionRange"]), "twice");
    let found = plain.at("definition", M, "up'", json!({}));
    assert_eq!(places(&plain, &found), ["models/up.sql: "]);
    for (is_included, count) in [(true, 2), (false, 1)] {
        let context = json!({"context": {"includeDeclaration": is_included}});
        let found = plain.at("references", M, "twice", context);
        assert!(places(&plain, &found).iter().all(|it| it.ends_with(": twice")));
        assert_eq!(found.as_array().unwrap().len(), count);
    }
    assert_eq!(each(&plain.at("documentHighlight", M, "recent.", json!({})), "/kind")[0], "3");
}

#[test]
fn the_first_definition_is_the_one_that_the_read_project_gives() {
    let shop = shop();
    shop.write("models/up_next.sql", "select 2 as id");
    let versions =
        "models:\n- name: up\n  versions: [{v: 1, defined_in: up}, {v: 2, defined_in: up_next}]\n";
    for (properties, file) in [("", UP), (versions, "models/up_next.sql")] {
        shop.write("models/up.yml", properties);
        let mut editor = Editor::start(&shop);
        let first = editor.at("definition", M, "up'", json!({}));
        assert_eq!(first[0]["targetUri"], editor.uri(file));
        editor.settle();
        assert_eq!(editor.at("definition", M, "up'", json!({})), first);
    }
}

#[test]
fn a_rename_moves_the_models_file_or_is_refused_whole() {
    let shop = shop();
    let [mut rich, mut plain] = editors(&shop);
    let params = json!({
        "textDocument": {"uri": plain.uri(M)}, "position": plain.range_of(M, "up'")["start"],
        "newName": "base",
    });
    assert!(plain.refused("textDocument/rename", params).contains("rename a file"));
    let edit = plain.at("rename", M, "recent as", json!({"newName": "latest"}));
    assert!(edit["documentChanges"].is_null());
    plain.apply(&edit);
    assert_eq!(plain.text(M), shop.read(M).replace("recent", "latest"));

    assert_eq!(rich.at("prepareRename", M, "up'", json!({}))["placeholder"], "up");
    let edit = rich.at("rename", M, "up'", json!({"newName": "base"}));
    rich.apply(&edit);
    assert!(rich.text(M).contains("ref('base')") && shop.path().join("models/base.sql").exists());
    assert_eq!(rich.settled(M), NONE);

    let files =
        json!([{"oldUri": rich.uri("models/base.sql"), "newUri": rich.uri("models/root.sql")}]);
    let edit = rich.request("workspace/willRenameFiles", json!({"files": files}));
    rich.apply(&edit);
    assert!(rich.text(M).contains("ref('root')"));
}

#[test]
fn a_quick_fix_mends_its_finding_which_links_to_the_reference() {
    let shop = shop();
    let commands_only = json!({"capabilities": {"workspace": {"applyEdit": true}}});
    for mut editor in [Editor::start(&shop), Editor::with(&shop, commands_only)] {
        editor.open(M);
        editor.replace(M, "'up'", "'upp'");
        assert_eq!(editor.findings(M).len(), 1);
        let diagnostic = editor.shown()[M][0].clone();
        let link =
            url::Url::parse(diagnostic["codeDescription"]["href"].as_str().unwrap()).unwrap();
        let reference = std::fs::read_to_string(link.to_file_path().unwrap()).unwrap();
        assert_eq!(link.fragment(), Some("unknown-ref"));
        assert!(reference.contains("## unknown-ref\n"));

        let context = json!({"diagnostics": [diagnostic], "only": ["quickfix"]});
        let params = json!({"range": diagnostic["range"], "context": context});
        let actions = editor.ask("textDocument/codeAction", M, params);
        assert_eq!(actions.as_array().unwrap().len(), 1, "{actions}");
        if actions[0]["command"].is_string() {
            editor.request("workspace/executeCommand", actions[0].clone());
        } else {
            assert_eq!(actions[0]["diagnostics"], json!([diagnostic]));
            editor.apply(&actions[0]["edit"]);
        }
        assert_eq!((editor.text(M), editor.findings(M)), (shop.read(M), vec![]));
    }
}

#[test]
fn properties_are_generated_also_for_a_client_that_cannot_create_files() {
    let shop = shop();
    for mut editor in editors(&shop) {
        let context = json!({"diagnostics": [], "only": ["refactor.extract"]});
        let params = json!({"range": editor.range_of(UP, "select"), "context": context});
        let action = editor.ask("textDocument/codeAction", UP, params)[0].clone();
        match action["edit"] {
            Json::Null => _ = editor.request("workspace/executeCommand", action),
            ref edit => editor.apply(edit),
        }
        assert!(editor.text("models/up.yml").contains("- name: label"));
    }
}

#[test]
fn no_action_that_an_editor_applies_on_save_runs_anything() {
    let shop = shop();
    let mut editor = Editor::start(&shop);
    let context = json!({"diagnostics": [], "only": ["source", "quickfix"]});
    let params = json!({"range": editor.range_of(M, QUERY), "context": context});
    assert_eq!(editor.ask("textDocument/codeAction", M, params), json!([]));
}

#[test]
fn symbols_folds_and_tokens() {
    let shop = shop();
    let [mut rich, mut plain] = editors(&shop);
    let nested = rich.ask("textDocument/documentSymbol", M, json!({}));
    assert_eq!(each(&nested, "/name")[..2], ["config", "recent"]);
    let flat = plain.ask("textDocument/documentSymbol", M, json!({}));
    let two = each(&flat, "/name").iter().position(|it| it == "two").unwrap();
    assert_eq!(flat[two]["containerName"], "recent");
    let found = plain.request("workspace/symbol", json!({"query": "twice"}));
    assert_eq!(places(&plain, &json!([found[0]["location"]])), ["macros/twice.sql: twice"]);
    let folds = plain.ask("textDocument/foldingRange", M, json!({}));
    assert!(folds.as_array().unwrap().contains(&json!({"startLine": 7, "endLine": 10})), "{folds}");

    let data = plain.ask("textDocument/semanticTokens/full", M, json!({}))["data"].clone();
    let (mut line, mut start, mut tokens) = (0, 0, Vec::new());
    for token in serde_json::from_value::<Vec<u32>>(data).unwrap().chunks(5) {
        (line, start) = (line + token[0], token[1] + if token[0] == 0 { start } else { 0 });
        let at = |character| json!({"line": line, "character": character});
        tokens.push(plain.slice(M, &json!({"start": at(start), "end": at(start + token[2])})));
    }
    assert!(tokens.join(" ").contains("twice two ref up recent id @n n recent"), "{tokens:?}");
}

#[test]
fn lineage_is_a_call_hierarchy_and_a_graph() {
    let shop = shop();
    let mut editor = Editor::start(&shop);
    let up = editor.at("prepareCallHierarchy", M, "up'", json!({}))[0].clone();
    let readers = editor.request("callHierarchy/incomingCalls", json!({"item": up}));
    assert_eq!(each(&readers, "/from/name"), ["m"]);
    assert!(editor.slice(M, &readers[0]["fromRanges"][0]).contains("'up'"));
    let inputs = editor.request("callHierarchy/outgoingCalls", json!({"item": readers[0]["from"]}));
    assert_eq!(inputs[0]["to"], up);

    let graph = editor.ask("dbt-fanout/lineage", UP, json!({}));
    assert_eq!(graph["focus"], "model.shop.up");
    assert_eq!(graph["edges"], json!([{"from": "model.shop.up", "to": "model.shop.m"}]));
    let whole = editor.ask("dbt-fanout/lineage", "dbt_project.yml", json!({"whole": true}));
    assert!(each(&whole["nodes"], "/name").contains(&"raw.src".to_owned()), "{whole}");
}

#[test]
fn lenses_in_yaml_and_on_snapshots_name_their_node() {
    let shop = Shop::offline().model("select @n as n");
    let config = "{materialized: incremental_ext, execute_ext: {variable_set_values: [{n: 1}]}}";
    shop.write("models/m.yml", &format!("models:\n- name: m\n  config: {config}\n"));
    let snapshot = |name| {
        format!(
            "{{% snapshot {name} %}}{{{{ config(unique_key='id', strategy='check', check_cols='all') }}}}\nselect 1 as id, '{name}' as v{{% endsnapshot %}}\n"
        )
    };
    shop.write("snapshots/two.sql", &(snapshot("first") + &snapshot("second")));
    let mut editor = Editor::start(&shop);
    for (file, name) in [("models/m.yml", "m"), ("snapshots/two.sql", "second")] {
        let lenses = editor.ask("textDocument/codeLens", file, json!({}));
        let last = each(&lenses, "/command/title").iter().rposition(|it| it == "Preview").unwrap();
        assert_eq!(
            editor.request("workspace/executeCommand", lenses[last]["command"].clone())["name"],
            name
        );
    }
}
