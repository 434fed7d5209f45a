//! After any series of edits, the server's findings are those of a fresh `check`.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::client::{Editor, offset};
use crate::fixture::{Shop, each};

/// Each file with the texts that it may be given. They depend on one another in many ways.
const FILES: &[(&str, &[&str])] = &[
    (
        "models/base.sql",
        &[
            "select 1 as id, {{ day() }} as dt, 'é😀' as label",
            "select 1 as key, current_date as dt",
            "{{ config(enabled=false) }} select 1 as id",
            "{{ config(materialized='ephemeral') }} select @other as id, current_date as dt",
            "{{ config(alias='middle') }} select 1 as id",
            "{{ config(access='private', group='g') }} select 1 as id",
            "select * from {{ ref('fan') }}",
        ],
    ),
    (
        "models/middle.sql",
        &[
            "select * from {{ ref('base') }}",
            "select id, dt from {{ ref('base') }} join {{ ref('codes') }} using (id)",
            "{{ config(materialized='ephemeral') }} select * from {{ ref('base') }}",
            "select {{ var('n') }} as id from {{ source('raw', 'src') }}",
            "{{ config(materialized='incremental') }} select 1 as id {% if is_incremental() %} from {{ ref('base') }} {% endif %}",
        ],
    ),
    (
        "models/fan.sql",
        &[
            "{{ config(materialized='incremental_ext', unique_key='id', execute_ext={'variable_set_values': [{'n': 1}]}) }}\nselect *, @n as n from {{ ref('middle') }}",
            "{{ config(materialized='incremental_ext', execute_ext={'variable_set_relation': ref('codes')}) }}\nselect label, @id as n from {{ ref('base') }}",
            "{{ config(partition_by={'field': 'dt'}, materialized='table') }} select * from {{ ref('middle') }}",
        ],
    ),
    ("models/other/base.sql", &["select 2 as id", "{{ config(enabled=false) }}"]),
    ("seeds/codes.csv", &["id,code\n1,a\n", "code\na\n", "id,code\n1,a,b\n"]),
    (
        "macros/day.sql",
        &[
            "{% macro day() %}current_date{% endmacro %}",
            "{% macro day() %}(@day{% endmacro %}",
            "{% macro day() %}{{ ref('gone') }}{% endmacro %}",
            "{% macro night() %}{% endmacro %}",
            "{% macro day() %}1{% endmacro %}{% macro generate_alias_name(a, node) %}same{% endmacro %}",
        ],
    ),
    (
        "models/schema.yml",
        &[
            "models:\n- name: base\n  description: \"{{ doc('about') }}\"\n  columns:\n  - name: id\n    data_tests: [unique, {relationships: {to: ref('middle'), field: id}}]\n",
            "models:\n- name: fan\n  config: {cluster_by: label, on_schema_change: never}\n",
            "exposures:\n- {name: e, type: dashboard, owner: {name: o}, depends_on: [ref('base')]}\n",
            "unit_tests:\n- {name: u, model: middle, given: [{input: ref('base'), rows: []}], expect: {rows: []}}\n",
        ],
    ),
    ("models/docs.md", &["{% docs about %}Text{% enddocs %}", "{% docs else %}{% enddocs %}"]),
    (
        "tests/check.sql",
        &["select * from {{ ref('base') }} where {{ var('limit') }}", "select {{ day() }}"],
    ),
    (
        "snapshots/history.sql",
        &[
            "{% snapshot history %}{{ config(unique_key='id', strategy='check', check_cols='all') }} select * from {{ ref('base') }}{% endsnapshot %}",
            "{% snapshot base %}select 1{% endsnapshot %}",
        ],
    ),
    (
        "dbt_project.yml",
        &[
            "name: shop\nprofile: shop\n",
            "name: shop\nprofile: shop\nvars: {n: 1, limit: 2}\nmodels: {+materialized: nope}\n",
            "name: shop\nprofile: shop\non-run-end: [\"select {{ ref('base') }}\"]\n",
        ],
    ),
];

const KEYSTROKES: [&str; 9] = ["", "x", "(", "'", "{{", " ", "\n", ":", "😀"];

#[test]
fn the_findings_equal_those_of_a_fresh_check() {
    let count = std::env::var("SEEDS").map_or(8, |it| it.parse().unwrap());
    each(&(0..count).collect_vec(), |seed| format!("seed {seed}"), |&seed| series(seed));
}

fn series(seed: u64) {
    let (shop, mut random) = (Shop::offline(), fastrand::Rng::with_seed(seed));
    FILES
        .iter()
        .filter(|it| !it.0.contains("other"))
        .for_each(|(name, texts)| shop.write(name, texts[0]));
    // In a small project the server takes a short cut.
    for index in 0..seed % 2 * 70 {
        shop.write(&format!("models/filler_{index}.sql"), "select 1 as id");
    }
    let mut editor = Editor::start(&shop);
    let mut steps = Vec::new();
    for _ in 0..25 {
        // Edits to models are the ones that leave most as it was.
        let among = if random.bool() { 3 } else { FILES.len() };
        let (name, texts) = FILES[random.usize(..among)];
        for _ in 0..random.usize(1..4) {
            let text = texts[random.usize(..texts.len())];
            steps.push(format!("{name}: {}", step(&shop, &mut editor, &mut random, name, text)));
        }
        if random.u8(..3) > 0 {
            editor.settle();
            let (ours, fresh) = (published(&editor), checked(&shop, &editor));
            let differing =
                ours.iter().chain(&fresh).filter(|it| ours.contains(it) != fresh.contains(it));
            let differing = differing.map(|it| (ours.contains(it), it)).collect_vec();
            assert!(ours == fresh, "published or not: {differing:#?}, after {steps:#?}");
        }
    }
}

/// Does one thing that a user does to a file, and says what.
fn step(
    shop: &Shop,
    editor: &mut Editor,
    random: &mut fastrand::Rng,
    name: &str,
    text: &str,
) -> String {
    let is_open = editor.open.contains_key(name);
    let path = shop.path().join(name);
    match random.u8(..10) {
        0 if is_open => {
            editor.close(name);
            "closed".into()
        }
        1 if is_open => {
            shop.write(name, &editor.text(name));
            "saved".into()
        }
        2 if name != "dbt_project.yml" && path.exists() => {
            std::fs::remove_file(path).unwrap();
            "deleted".into()
        }
        3 | 4 if !is_open => {
            shop.write(name, text);
            if random.bool() {
                let changes = json!([{"uri": editor.uri(name), "type": 2}]);
                editor.notify("workspace/didChangeWatchedFiles", json!({"changes": changes}));
            }
            format!("written as {text:?}")
        }
        _ if !is_open => {
            editor.open_with(name, text);
            format!("opened as {text:?}")
        }
        choice => {
            let old = editor.text(name);
            let start = old.floor_char_boundary(random.usize(..=old.len()));
            let end = old.floor_char_boundary(start + random.usize(..3));
            match choice {
                ..=4 => {
                    editor.splice(name, start..end, KEYSTROKES[random.usize(..KEYSTROKES.len())])
                }
                _ => editor.splice(name, 0..old.len(), text),
            }
            format!("edited to {:?}", editor.text(name))
        }
    }
}

fn published(editor: &Editor) -> Vec<String> {
    let brief = |name: &str, it: &Json| {
        let text = editor.text(name);
        let [start, end] = ["start", "end"].map(|key| {
            let before = &text[..offset(&text, &it["range"][key])];
            let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
            json!({"line": before.matches('\n').count() + 1, "column": column})
        });
        let severity = ["error", "warning"][it["severity"].as_u64().unwrap() as usize - 1];
        line(name, [&start, &end, &json!(severity), &it["code"]], &it["message"])
    };
    let shown = editor.shown();
    shown.iter().flat_map(|(name, all)| all.iter().map(|it| brief(name, it))).sorted().collect()
}

/// Of a copy of the project in which every open file is saved.
fn checked(shop: &Shop, editor: &Editor) -> Vec<String> {
    let copy = Shop::offline();
    for entry in ignore::Walk::new(shop.path()).flatten().filter(|it| it.path().is_file()) {
        let name = entry.path().strip_prefix(shop.path()).unwrap().to_str().unwrap();
        copy.write(name, &shop.read(name));
    }
    editor.open.iter().for_each(|(name, (_, text))| copy.write(name, text));
    let ran = copy.run("check --format json");
    if ran.code == 2 {
        // No usable project: the one finding is printed as text.
        let published = published(editor);
        let place = published.first().and_then(|it| it.split(' ').next()).unwrap();
        assert!(published.len() == 1 && ran.stderr.contains(place), "{published:?} {}", ran.stderr);
        return published;
    }
    let findings: Vec<Json> =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.output()));
    let brief = |it: &Json| {
        line(
            it["path"].as_str().unwrap(),
            [&it["start"], &it["end"], &it["severity"], &it["code"]],
            &it["message"],
        )
    };
    findings.iter().map(brief).sorted().collect()
}

fn line(path: &str, fields: [&Json; 4], message: &Json) -> String {
    format!(
        "{path} {} {}",
        fields.iter().join(" "),
        message.as_str().unwrap().lines().next().unwrap()
    )
}
