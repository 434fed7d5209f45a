//! Templates with the output that dbt-core gives for them, or with `fails`. Those of the topic
//! `parse` are rendered as while parsing, and those of `sql` have their white space collapsed.

use itertools::Itertools;

use super::support::Project;
use crate::template::Phase;

#[derive(serde::Deserialize)]
struct Case {
    topic: String,
    template: String,
    output: Option<String>,
}

#[test]
fn templates_render_as_in_dbt() {
    let mut wrong = Vec::new();
    for line in include_str!("../../../tests/cases/jinja.jsonl").lines() {
        let Case { topic, template, output } = serde_json::from_str(line).unwrap();
        // The macros of a case stand for those of another file.
        let phase = if topic == "parse" { Phase::Parse } else { Phase::Compile };
        let mut rendered = Project { phase, ..Project::new(&template) }.render(&template);
        assert!(rendered.unknown.is_none(), "{template}");
        if topic == "sql" {
            rendered.text = rendered.text.split_whitespace().join(" ");
        }
        let outcome = rendered.error.map_or(Ok(rendered.text), |error| Err(error.message));
        let is_bug = outcome.as_ref().is_err_and(|message| message.contains("failed to render"));
        if is_bug || outcome.as_ref().ok() != output.as_ref() {
            wrong.push(format!("{template}\n  dbt: {output:?}\n  ours: {outcome:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
