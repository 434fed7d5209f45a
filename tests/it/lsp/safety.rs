//! What a project cannot make the server do or tell.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value as Json, json};

use super::client::{Editor, position};
use super::{M, MODEL, NONE};
use crate::fixture::Shop;

/// Writes a program.
pub fn script(shop: &Shop, name: &str, body: &str) {
    shop.write(name, &format!("#!/bin/sh\n{body}\n"));
    #[cfg(unix)]
    std::fs::set_permissions(
        shop.path().join(name),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
}

/// Opens a file, and makes every request that an editor makes by itself, at each word.
fn browse(editor: &mut Editor, name: &str) {
    editor.open(name);
    let (text, document) = (editor.text(name), json!({"uri": editor.uri(name)}));
    let whole = json!({"start": position(&text, 0), "end": position(&text, text.len())});
    let mut ask = |method: &str, mut params: Json| {
        params["textDocument"] = document.clone();
        let id = editor.send(method, params);
        let response = editor.response(id);
        assert!(
            [Json::Null, json!(-32803)].contains(&response["error"]["code"]),
            "{method}: {response}"
        );
    };
    for method in ["preview", "compile", "lineage", "project"] {
        ask(&format!("dbt-fanout/{method}"), json!({}));
    }
    for method in [
        "codeLens",
        "codeAction",
        "documentSymbol",
        "foldingRange",
        "semanticTokens/full",
        "inlayHint",
    ] {
        ask(
            &format!("textDocument/{method}"),
            json!({"range": whole, "context": {"diagnostics": []}}),
        );
    }
    for word in regex::Regex::new(r"\w+").unwrap().find_iter(&text) {
        for method in ["hover", "completion", "signatureHelp", "definition", "documentHighlight"] {
            ask(
                &format!("textDocument/{method}"),
                json!({"position": position(&text, word.start())}),
            );
        }
    }
}

fn tree(shop: &Shop) -> Vec<(PathBuf, SystemTime)> {
    let entries = ignore::WalkBuilder::new(shop.path())
        .standard_filters(false)
        .sort_by_file_path(Ord::cmp)
        .build();
    entries
        .flatten()
        .map(|it| (it.path().to_owned(), it.metadata().unwrap().modified().unwrap()))
        .collect()
}

#[test]
fn opening_a_hostile_project_writes_nothing_starts_no_program_and_calls_nowhere() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let shop = Shop::at(&format!("http://{address}"), "dev".into());
    let files = [
        (
            "models/query.sql",
            "{{ config(pre_hook=\"{{ run_query('drop table t') }}\") }} {% do run_query('drop table t') %} select {{ adapter.get_columns_in_relation(this) }}",
        ),
        (
            "models/sets.sql",
            "{{ config(materialized='script', execute_ext={'variable_set_sql': 'select 1 as n'}) }} {% do adapter.execute_ext('select 1') %} select @n",
        ),
        (
            "models/write.sql",
            "{% do write('payload') %}{% call statement('s') %}select 1{% endcall %}",
        ),
        ("models/include.sql", "select {% include 'private.txt' %}"),
        ("models/import.sql", "{% import '../private.txt' as it %} select {{ it }}"),
        (
            "models/escape.sql",
            "select {{ ''.__class__.__mro__ }} {{ modules.os.system('sqlfmt') }} {{ load_file('private.txt') }}",
        ),
        ("models/program.py", "import os\nos.system('sqlfmt')\n"),
        ("models/tags.yml", "models: !!python/object/apply:os.system [sqlfmt]\n"),
        (
            "packages.yml",
            &format!(
                "packages:\n- git: http://{address}/a.git\n- tarball: http://{address}/a.tgz\n  name: a\n"
            ),
        ),
        (
            "dbt_project.yml",
            "name: shop\nprofile: shop\ntarget-path: elsewhere\non-run-start: [\"{{ run_query('drop table t') }}\"]\n",
        ),
        (".env", "PATH=.venv/bin\nWORD=$(sqlfmt)\n"),
    ];
    files.iter().for_each(|(name, text)| shop.write(name, text));
    shop.write("private.txt", "words_of_a_private_file");
    shop.write("pyproject.toml", "[tool.sqlfmt]\n");
    let started = shop.path().join("started");
    for program in ["sqlfmt", "sqlfluff", "uv", "git", "python", "python3", "dbt", "gcloud", "sh"] {
        script(&shop, &format!(".venv/bin/{program}"), &format!("echo > '{}'", started.display()));
    }
    let before = tree(&shop);

    let options = json!({"initializationOptions": {"plugin": true, "local": true}});
    let mut editor = Editor::launch(&shop, options, |command| {
        command.env("PATH", shop.path().join(".venv/bin")).env("GCE_METADATA_HOST", &address);
        command.envs(["HOME", "TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, shop.path())));
    });
    files.iter().for_each(|(name, _)| browse(&mut editor, name));
    editor.settle();
    assert!(editor.shown().contains_key("models/include.sql"));
    assert!(!json!(editor.log).to_string().contains("words_of_a_private_file"));
    assert_eq!(editor.shut_down(), Some(0));

    assert_eq!(tree(&shop), before);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn secrets_reach_no_output() {
    let shop = Shop::new().setting("token", "hush_written").model(MODEL);
    let shop = shop.setting("client_secret", "{{ env_var('DBT_ENV_SECRET_A') }}");
    let reads = ["A", "B", "C"].map(|it| format!("env_var('DBT_ENV_SECRET_{it}')"));
    let mut names =
        vec![M.to_owned(), "profiles.yml".into(), ".env".into(), "models/target.sql".into()];
    for (index, read) in reads.iter().enumerate() {
        names.push(format!("models/read_{index}.sql"));
        shop.write(&names[4 + index], &format!("select '{{{{ {read} }}}}'"));
    }
    shop.write(
        "models/target.sql",
        "{% do log(target, true) %}select '{{ target }} {{ target.token }}'",
    );
    shop.write(".env", "DBT_ENV_SECRET_B=hush_file\n");
    let options = json!({"plugin": true, "env": {"DBT_ENV_SECRET_C": "hush_setting"}});
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut editor = Editor::launch(&shop, json!({"initializationOptions": options}), |command| {
        command.env("DBT_ENV_SECRET_A", "hush_process").stderr(log.reopen().unwrap());
    });
    names.iter().for_each(|name| browse(&mut editor, name));
    editor.request("workspace/symbol", json!({"query": ""}));
    assert_eq!(editor.command("run", M, json!({}))["status"], "success");
    assert_eq!(editor.command("run", "models/read_0.sql", json!({}))["status"], "error");
    for verb in ["preview", "compile", "show", "run"] {
        editor.command(verb, "models/target.sql", json!({}));
    }
    for (old, new) in [
        ("\"job_retries\":0", format!("\"job_retries\":\"{{{{ {} }}}}\"", reads[1])),
        ("\"threads\":4", format!("\"threads\":\"{{{{ {} | as_number }}}}\"", reads[2])),
        ("\"hush_written\"", "hush_written: [".into()),
    ] {
        editor.replace("profiles.yml", old, &new);
        editor.settle();
        assert_eq!(editor.command("run", M, json!({}))["status"], "error");
    }
    editor.replace(".env", "=", " '");
    editor.settle();
    editor.shut_down();

    let written = tree(&shop).into_iter().filter(|it| it.0.starts_with(shop.path().join("target")));
    let written = written.map(|it| it.0).chain([log.path().to_owned()]);
    let written = written.filter_map(|path| std::fs::read_to_string(path).ok());
    for output in editor.log.iter().map(Json::to_string).chain(written) {
        assert!(!output.contains("hush_"), "{output}");
    }
}

#[test]
fn a_runaway_template_fails_only_its_own_file() {
    let shop = Shop::offline().model(MODEL);
    shop.write("macros/again.sql", "{% macro again() %}{{ again() }}{% endmacro %}");
    let mut editor = Editor::start(&shop);
    for runaway in [
        "{{ again() }}",
        "{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        &format!("{{{{ {}1 }}}}", "(".repeat(100_000)),
    ] {
        editor.open_with("models/runaway.sql", runaway);
        let preview = editor.ask("dbt-fanout/preview", "models/runaway.sql", json!({}));
        assert_eq!(preview["errors"].as_array().unwrap().len(), 1, "{preview}");
        assert_eq!(editor.ask("dbt-fanout/preview", M, json!({}))["setCount"], 2);
        editor.close("models/runaway.sql");
    }
    assert_eq!(editor.settled("models/runaway.sql"), NONE);
}
