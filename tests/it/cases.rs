//! The black-box cases of `tests/cases`, whose README gives their format.

use dbt_fanout::base::FileId;
use serde_json::{Value as Json, json};

use crate::fixture::{Shop, each};

#[test]
fn check_gives_each_config_its_finding() {
    for_each_case(include_str!("../cases/config.yml"), Shop::offline, check);
}

#[test]
fn run_refuses_the_same_configs_and_writes_nothing() {
    for_each_case(include_str!("../cases/config.yml"), Shop::new, refuses_only_errors);
}

#[test]
fn fan_outs_leave_the_right_rows() {
    for_each_case(include_str!("../cases/fanout.yml"), Shop::new, steps);
}

#[test]
fn ordinary_projects_build_as_in_dbt() {
    for_each_case(include_str!("../cases/project.yml"), Shop::new, steps);
}

pub fn for_each_case(yaml: &str, shop: fn() -> Shop, test: fn(&Json, &Shop)) {
    let cases = json!(dbt_fanout::project::yaml::parse(yaml, FileId(0)).unwrap());
    let run = |case: &Json| {
        let shop = shop();
        case["model"].as_str().inspect(|model| shop.write("models/m.sql", model));
        write(&shop, &case["files"]);
        test(case, &shop);
    };
    each(cases.as_array().unwrap(), |case| case["name"].to_string(), run);
}

fn write(shop: &Shop, files: &Json) {
    for (name, text) in files.as_object().into_iter().flatten() {
        shop.write(name, text.as_str().unwrap());
    }
}

fn check(case: &Json, shop: &Shop) {
    let ran = shop.run("check --format json").exits(case.get("error").is_some().into());
    let findings: Vec<Json> = serde_json::from_str(&ran.stdout).unwrap();
    let Some(severity) = ["error", "warning"].into_iter().find(|key| case.get(key).is_some())
    else {
        return assert_eq!(findings, Vec::<Json>::new());
    };
    let is_tight = |finding: &Json| {
        let marked = marked_text(shop, finding);
        let mut culprits = case["at"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        culprits
            .any(|culprit| marked.contains(culprit) && marked.chars().count() <= culprit.len() + 40)
    };
    let is_wanted = |finding: &Json| {
        finding["severity"] == severity && finding["code"] == case[severity] && is_tight(finding)
    };
    assert!(findings.iter().any(is_wanted), "{findings:?}");
    assert!(
        findings.iter().all(|it| it["severity"] != "error" || it["code"] == case["error"]),
        "{findings:?}"
    );
}

fn marked_text(shop: &Shop, finding: &Json) -> String {
    let text = shop.read(finding["path"].as_str().unwrap());
    let [start, end] = ["start", "end"].map(|key| {
        let [line, column] =
            ["line", "column"].map(|it| finding[key][it].as_u64().unwrap() as usize - 1);
        text.split_inclusive('\n').take(line).map(|line| line.chars().count()).sum::<usize>()
            + column
    });
    text.chars().take(end).skip(start).collect()
}

pub fn refuses_only_errors(case: &Json, shop: &Shop) {
    let is_refused = case.get("error").is_some();
    shop.run("run").exits(is_refused.into());
    assert_eq!(shop.tables(), if is_refused { "" } else { "m" });
}

pub fn steps(case: &Json, shop: &Shop) {
    for step in case["steps"].as_array().unwrap() {
        write(shop, &step["write"]);
        let ran = match &step["cli"] {
            Json::String(line) => Some(shop.run(line)),
            Json::Array(words) => Some(
                shop.run_with(&words.iter().map(|it| it.as_str().unwrap()).collect::<Vec<_>>()),
            ),
            _ => None,
        };
        if let Some(ran) = ran {
            ran.exits(step["exit"].as_i64().unwrap_or(0) as i32)
                .says(step["says"].as_str().unwrap_or(""));
        }
        let rows = step["sql"].as_str().map(|sql| shop.query(sql));
        if let Some(wanted) = step["rows"].as_array() {
            let cell = |cell: &Json| {
                (!cell.is_null()).then(|| cell.as_str().map_or(cell.to_string(), str::to_owned))
            };
            let wanted =
                wanted.iter().map(|row| row.as_array().unwrap().iter().map(cell).collect());
            assert_eq!(rows, Some(wanted.collect()), "{step}");
        }
    }
}
