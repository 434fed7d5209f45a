//! `preview --adapter` against the real Python adapter, which uv installs.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use dbt_fanout::sql::{self, TokenKind};
use serde_json::Value as Json;

use crate::fixture::{Ran, Shop, fan_out};
use crate::support::emulator;

/// Where the tap logs what dbt sends.
const REQUESTS: &str = "requests.jsonl";

const MERGE: &str =
    "materialized='incremental_ext', execute_ext={'variable_set_values': [{'n': 1}]}";
const OVERWRITE: &str = "materialized='incremental_ext', incremental_strategy='insert_overwrite', execute_ext={'variable_set_values': [{'n': '2026-09-01 10:00:00'}]}";
const PLAIN: &str = "materialized='incremental'";
const HEADER: &str = "sql_header='create temp function f(x int64) as (x);'";

/// Each is a model's config, in two parts.
const CONFIGS: &[(&str, &str)] = &[
    (MERGE, ""),
    (
        MERGE,
        "unique_key='id', cluster_by=['id', 'name'], labels={'team': 'a'}, hours_to_expiration=5",
    ),
    (
        MERGE,
        "unique_key=['id', 'name'], partition_by={'field': 'Ts', 'data_type': 'timestamp'}, require_partition_filter=true",
    ),
    (
        MERGE,
        "unique_key='id', partition_by={'field': 'dt'}, incremental_predicates=['DBT_INTERNAL_DEST.id > 0', 'true']",
    ),
    (
        MERGE,
        "unique_key='id', partition_by={'field': 'id', 'data_type': 'int64', 'range': {'start': 0, 'end': 9, 'interval': 3}}",
    ),
    (MERGE, "unique_key='id', merge_skip_unchanged=true, merge_update_columns=['name', 'dt']"),
    (
        MERGE,
        "unique_key='id', merge_skip_unchanged=true, stable_columns=['name', 'id'], merge_exclude_columns=['TS']",
    ),
    (
        MERGE,
        "unique_key='id', merge_skip_unchanged=true, unstable_columns=['ts'], on_schema_change='append_new_columns'",
    ),
    (MERGE, HEADER),
    (OVERWRITE, "partition_by={'field': 'ts', 'data_type': 'timestamp', 'granularity': 'hour'}"),
    (
        OVERWRITE,
        "partition_by={'field': 'ts', 'data_type': 'timestamp'}, insert_overwrite_mode='scalability', require_partition_filter=true",
    ),
    (OVERWRITE, "partition_by={'field': 'dt'}, incremental_predicates=['true']"),
    (
        OVERWRITE,
        "partition_by={'field': 'dt', 'granularity': 'month'}, insert_overwrite_mode='scalability'",
    ),
    ("materialized='incremental_ext'", "unique_key='id'"),
    ("materialized='script'", "execute_ext={'variable_set_values': [{'n': 1}]}"),
    (PLAIN, "unique_key='id', merge_skip_unchanged=true"),
    (PLAIN, "unique_key='id', partition_by={'field': 'dt'}"),
    (PLAIN, "unique_key=['id'], on_schema_change='fail'"),
    ("materialized='table'", HEADER),
    ("materialized='view'", "labels={'team': 'a'}"),
];

#[test]
fn the_preview_equals_what_the_adapter_sends_token_for_token() {
    let shop = Shop::new().setting("threads", 1);
    shop.query("create table $ds.src as select 1 as id");
    let name = |index: usize| format!("m{index:02}");
    for (index, (first, second)) in CONFIGS.iter().enumerate() {
        let filter =
            if first.contains("'n'") || second.contains("'n'") { "@n is not null" } else { "true" };
        let sql = format!(
            "select id, 'a' as name, date '2026-09-01' as dt, timestamp '2026-09-01 10:00:00' as ts\n\
             from {{{{ source('raw', 'src') }}}} where {filter} and '{}' != ''",
            name(index)
        );
        shop.write(
            &format!("models/{}.sql", name(index)),
            &format!("{{{{ config({first}, {second}) }}}}\n{sql}"),
        );
    }
    // An incremental model's table has to exist for the adapter to merge into it.
    shop.run("run").succeeds();
    dbt(&shop, &["run"]).succeeds();
    let request =
        |line| serde_json::from_str::<Json>(line).unwrap()["query"].as_str().map(str::to_owned);
    let sent: Vec<String> = shop.read(REQUESTS).lines().filter_map(request).collect();

    for index in 0..CONFIGS.len() {
        let name = name(index);
        let theirs = sent.iter().filter(|sql| {
            sql.contains(&format!("model.shop.{name}")) || sql.contains(&format!("'{name}'"))
        });
        let theirs: Vec<String> = theirs.flat_map(|sql| tokens(sql)).collect();
        let preview = shop.run(&format!("preview {name} --adapter")).succeeds().stdout;
        assert!(!theirs.is_empty());
        assert_eq!(tokens(&preview).join(" "), theirs.join(" "), "{name}");
    }
}

/// dbt validates each artifact against its schema as it reads it.
#[test]
fn dbt_takes_our_manifest_and_results_as_its_state() {
    let shop = Shop::new().model(&fan_out(2, "", "", "select 1 / (@n - 1) as n"));
    shop.write("models/same.sql", "select 1 as n");
    shop.write("models/edited.sql", "select 1 as n");
    shop.run("build --target-path ours").fails();
    shop.write("models/edited.sql", "select 2 as n");
    let arguments = "ls --quiet --output name --state ours --select state:modified result:error";
    let listed = dbt(&shop, &arguments.split(' ').collect::<Vec<_>>()).succeeds().stdout;
    assert_eq!(listed, "edited\nm\n");
}

/// dbt-core 1.11 with the Python adapter. It reaches only the emulator, through the tap.
pub fn dbt(shop: &Shop, arguments: &[&str]) -> Ran {
    let mut tap = Command::new("python3")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/tap.py"))
        .args(["--upstream-port", emulator::endpoint().rsplit(':').next().unwrap()])
        .arg("--log")
        .arg(shop.path().join(REQUESTS))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let endpoint = BufReader::new(tap.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut profiles: Json = serde_json::from_str(&shop.read("profiles.yml")).unwrap();
    profiles["shop"]["outputs"]["dev"]["api_endpoint"] = endpoint.into();
    shop.write("tapped/profiles.yml", &profiles.to_string());

    let mut command = Command::new("uv");
    command.args(["tool", "run", "--quiet", "--compile-bytecode", "--from", "dbt-core==1.11.17"]);
    command.args(["--with", "dbt-bigquery-ext==1.12.1.post22", "dbt"]).args(arguments);
    command.envs([
        ("DO_NOT_TRACK", "1"),
        ("DBT_SEND_ANONYMOUS_USAGE_STATS", "false"),
        ("NO_GCE_CHECK", "true"),
    ]);
    command.current_dir(shop.path()).env("DBT_PROFILES_DIR", shop.path().join("tapped"));
    let ran = Ran::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    tap.kill().and_then(|()| tap.wait()).unwrap();
    ran
}

/// Keywords ignore letter case. A preview ends each statement with a semicolon, and leaves out the
/// time of day in the name of the adapter's temporary tables.
fn tokens(sql: &str) -> Vec<String> {
    let token = |token: sql::Token<'_>| match (token.kind, token.text.split_once("__dbt_tmp")) {
        (_, Some((table, _))) => format!("{table}__dbt_tmp`"),
        (TokenKind::Word, _)
            if !["id", "name", "dt", "ts"].iter().any(|column| token.is(column)) =>
        {
            token.text.to_uppercase()
        }
        _ => token.text.to_owned(),
    };
    let mut tokens: Vec<String> = sql::significant_tokens(sql).map(token).collect();
    if tokens.last().is_some_and(|last| last != ";") {
        tokens.push(";".into());
    }
    tokens
}
