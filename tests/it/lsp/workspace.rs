//! Projects, their surroundings and the disk.

use serde_json::{Value as Json, json};

use super::client::{Editor, each};
use super::{M, MODEL, NONE};
use crate::fixture::{Shop, wait_until};

fn compiled(editor: &mut Editor, name: &str) -> Json {
    editor.ask("dbt-fanout/compile", name, json!({}))["sql"].clone()
}

#[test]
fn projects_that_nest_or_have_similar_names_keep_apart() {
    let shop = Shop::offline().model("select 1 from {{ ref('only_shop') }}");
    shop.write("models/only_shop.sql", "select 1");
    let others = [("sales", "a"), ("sales_v2", "b"), ("sales/inner é", "c")];
    for (directory, name) in others {
        shop.write(&format!("{directory}/dbt_project.yml"), &format!("name: {name}\n"));
        shop.write(&format!("{directory}/models/only_{name}.sql"), "select '{{ project_name }}'");
        shop.write(&format!("{directory}/{M}"), "select 1 from {{ ref('only_a') }}");
    }
    let mut editor = Editor::start(&shop);
    editor.settle();
    assert_eq!(
        itertools::sorted(editor.shown().into_keys()).collect::<Vec<_>>(),
        ["sales/inner é/models/m.sql", "sales_v2/models/m.sql"]
    );
    for (directory, name) in others {
        let file = format!("{directory}/models/only_{name}.sql");
        assert_eq!(compiled(&mut editor, &file), format!("select '{name}'"));
    }
    let found = editor.request("workspace/symbol", json!({"query": "only_"}));
    assert_eq!(each(&found, "/name").iter().filter(|it| it.starts_with("only_")).count(), 4);

    std::fs::remove_dir_all(shop.path().join("sales_v2")).unwrap();
    let event = json!({"added": [], "removed": [{"uri": editor.uri(""), "name": "shop"}]});
    editor.settle();
    assert_eq!(editor.shown().len(), 1);
    editor.notify("workspace/didChangeWorkspaceFolders", json!({"event": event}));
    editor.settle();
    assert_eq!(editor.shown().len(), 0);
}

#[test]
fn a_file_needs_no_workspace_folder() {
    let shop = Shop::offline().model("select {{ ref('nope') }}");
    let mut editor = Editor::with(&shop, json!({"rootUri": null}));
    editor.open(M);
    assert!(editor.findings(M)[0].starts_with("unknown-ref"));
}

#[cfg(unix)]
#[test]
fn a_project_is_known_through_a_link() {
    let shop = Shop::offline().model("select 1");
    let elsewhere = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(shop.path(), elsewhere.path().join("link")).unwrap();
    let mut editor = Editor::start(&shop);
    editor.settle();
    editor.root = elsewhere.path().join("link");
    editor.open_with(M, "select {{ ref('nope') }}");
    assert!(editor.settled(M)[0].starts_with("unknown-ref"));
    assert_eq!(editor.request("dbt-fanout/check", Json::Null)["errors"], 1);
}

#[test]
fn a_dot_env_file_is_followed_and_yields_to_the_settings() {
    let shop = Shop::offline().model("select '{{ env_var('FIRST') }} {{ env_var('SECOND') }}'");
    shop.write(".env", "\u{feff}FIRST=one\r\nexport SECOND='two'\r\n");
    let mut editor =
        Editor::with(&shop, json!({"initializationOptions": {"env": {"SECOND": "set"}}}));
    assert_eq!(compiled(&mut editor, M), "select 'one set'");
    shop.write(".env", "FIRST=uno\n");
    editor.settle();
    assert_eq!(compiled(&mut editor, M), "select 'uno set'");
}

#[test]
fn switching_the_target_changes_names_and_findings() {
    let shop = Shop::offline()
        .model("select 1 from {{ this }}{{ ref('nope') if target.name == 'prod' else '' }}");
    let output = |dataset| json!({"type": "bigquery", "method": "oauth-secrets", "token": "x", "project": "p", "dataset": dataset});
    let outputs = json!({"dev": output("mine"), "prod": output("ours"), "ci": output("theirs")});
    shop.write("profiles.yml", &json!({"shop": {"target": "dev", "outputs": outputs}}).to_string());
    let mut editor = Editor::plugin(&shop);
    editor.open(M);
    assert_eq!(editor.findings(M), NONE);
    editor.choice = Some("prod");
    let switch = editor.action(M, "select", "Switch target")["command"].clone();
    assert_eq!(editor.request("workspace/executeCommand", switch)["target"], "prod");
    assert!(editor.settled(M)[0].starts_with("unknown-ref"));
    assert_eq!(editor.received("dbt-fanout/checked").last().unwrap()["target"], "prod");

    editor.notify(
        "workspace/didChangeConfiguration",
        json!({"settings": {"dbt-fanout": {"target": "ci"}}}),
    );
    assert!(compiled(&mut editor, M).as_str().unwrap().contains("`theirs`"));
    assert_eq!(editor.settled(M), NONE);
}

#[test]
fn a_branch_switch_is_noticed_with_or_without_the_clients_events() {
    let shop = Shop::offline().model("select * from {{ ref('up') }}");
    shop.write("models/old/broken.sql", "select (");
    let mut editor = Editor::start(&shop);
    editor.open(M);
    assert_eq!((editor.settled(M).len(), editor.shown().len()), (1, 2));

    shop.write("models/new/up.sql", "select 1 as n");
    std::fs::remove_dir_all(shop.path().join("models/old")).unwrap();
    let (broken, published) = (editor.uri("models/old/broken.sql"), json!([]));
    editor.wait_for(|it| it["params"]["uri"] == broken && it["params"]["diagnostics"] == published);
    assert_eq!(editor.settled(M), NONE);

    shop.write("models/new/up.sql", "select 2 as n");
    let changes = json!([{"uri": editor.uri("models/new/up.sql"), "type": 2}]);
    editor.notify("workspace/didChangeWatchedFiles", json!({"changes": changes}));
    assert_eq!(compiled(&mut editor, "models/new/up.sql"), "select 2 as n");
}

#[test]
fn a_new_catalog_is_noticed() {
    let shop = Shop::offline().model("select s.x from {{ source('raw', 'src') }} as s");
    let editor = std::cell::RefCell::new(Editor::start(&shop));
    let columns =
        || each(&editor.borrow_mut().at("completion", M, "x from", json!({}))["items"], "/label");
    assert_eq!(columns(), NONE);
    let table = json!({"columns": {"id": {"name": "id", "type": "INT64"}}});
    shop.write(
        "target/catalog.json",
        &json!({"sources": {"source.shop.raw.src": table}}).to_string(),
    );
    wait_until("the catalog is read", || columns() == ["id"]);
}

#[test]
fn a_missing_profile_is_told_once_and_all_else_works() {
    let shop = Shop::offline().model(MODEL);
    shop.write("profiles.yml", "other: {}\n");
    let mut editor = Editor::start(&shop);
    editor.open(M);
    editor.settle();
    editor.replace(M, "saved", "typed");
    assert_eq!((editor.settled(M), editor.shown().len()), (vec![], 0));
    assert_eq!(editor.ask("dbt-fanout/preview", M, json!({}))["setCount"], 2);
    let messages = editor.messages();
    assert!(messages.len() == 1 && messages[0].contains("no profile `shop`"), "{messages:?}");
}

#[test]
fn a_missing_package_is_one_finding_and_all_else_works() {
    let shop = Shop::offline().model(MODEL);
    shop.write("packages.yml", "packages:\n- package: dbt-labs/dbt_utils\n  version: 1.3.0\n");
    for name in ["a", "b", "c"] {
        shop.write(
            &format!("models/{name}.sql"),
            "select {{ dbt_utils.star(ref('m')) }} from {{ ref('m') }}",
        );
    }
    let mut editor = Editor::start(&shop);
    editor.open("models/a.sql");
    editor.settle();
    let shown: Vec<Json> = editor.shown().into_values().flatten().collect();
    assert_eq!(each(&json!(shown), "/code"), ["missing-package"]);
    assert!(shown[0]["message"].as_str().unwrap().contains("deps"));
    assert_eq!(editor.ask("dbt-fanout/preview", M, json!({}))["setCount"], 2);

    shop.write("dbt_packages/dbt_utils/dbt_project.yml", "name: dbt_utils\n");
    shop.write("dbt_packages/dbt_utils/macros/star.sql", "{% macro star(from) %}n{% endmacro %}");
    editor.settle();
    assert_eq!(editor.shown().len(), 0);
}
