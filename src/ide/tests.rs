//! Cursor fixtures, over one small project.
//!
//! A fixture is the text of `models/m.sql`, and then any other files, each after a line such as
//! `//- models/m.yml`. `$0` is the cursor, and a second one ends a selection.

mod actions;
mod completion;
mod fixes;
mod hover;
mod lints;
mod navigation;
mod structure;
mod typing;

use std::path::PathBuf;

use expect_test::Expect;
use itertools::Itertools;

use super::document::text_at;
use super::{FilePosition, SourceChange};
use crate::analysis::Analysis;
use crate::base::{Diagnostic, FileId, Span, TextRange};
use crate::check;
use crate::project::{Invocation, Options, Project};

const SHOP: &str = r#"//- dbt_project.yml
name: shop
vars:
  first_day: '2026-01-01'
//- models/sources.yml
sources:
  - name: raw
    description: What the tills send.
    tables:
      - name: events
        columns:
          - {name: id, data_type: int64, description: The event's key.}
          - {name: payload, data_type: json}
          - {name: day, data_type: date}
models:
  - name: orders
    description: "{{ doc('about_orders') }}"
    columns:
      - name: total
        description: With tax.
//- models/docs.md
{% docs about_orders %}One row for each order.{% enddocs %}
//- models/orders.sql
select 1 as id, 2 as store, 9.5 as total, date '2026-09-01' as day,
  [struct('a' as sku, 2 as quantity)] as items, struct('Leeds' as city) as address
//- seeds/stores.csv
store,region
1,north
//- snapshots/history.sql
{% snapshot history %}
{{ config(unique_key='store', strategy='check', check_cols='all') }}
select * from {{ ref('stores') }}
{% endsnapshot %}
//- macros/cents.sql
{# Turns an amount into cents. #}
{% macro cents(column, scale=100) %}{{ column }} * {{ scale }}{% endmacro %}
//- dbt_packages/tools/dbt_project.yml
name: tools
//- dbt_packages/tools/macros/pad.sql
{% macro pad(text, width) %}lpad({{ text }}, {{ width }}){% endmacro %}
"#;

/// Words that stand for a `config()` call in a fixture.
const CONFIGS: [(&str, &str); 3] = [
    (
        "FAN",
        "{{ config(materialized='incremental_ext', unique_key='id', execute_ext={
  'variable_set_values': [{'store': 1, 'region': 'us'}, {'store': 2, 'region': 'eu'}],
  'variable_set_types': {'region': 'STRING'}}) }}",
    ),
    (
        "OVERWRITE",
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite',
  partition_by={'field': 'day'}, execute_ext={'variable_set_values': [{'d': '2026-09-01'}]}) }}",
    ),
    (
        "SCRIPT",
        "{{ config(materialized='script', execute_ext={'variable_set_values': [{'n': 1}, {'n': 2}]}) }}",
    ),
];

struct Fixture {
    directory: tempfile::TempDir,
    analysis: Analysis,
    /// The start of the model, if there is no cursor.
    span: Span,
}

impl Fixture {
    fn new(fixture: &str) -> Fixture {
        let directory = tempfile::tempdir().unwrap();
        let mut cursor = (PathBuf::from("models/m.sql"), TextRange::default());
        let files = format!("{SHOP}//- models/m.sql\n{}", expanded(fixture));
        for file in files.split("//- ").skip(1) {
            let (name, text) = file.split_once('\n').unwrap();
            let path = directory.path().join(name.trim());
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text.replace("$0", "")).unwrap();
            if let Some(start) = text.find("$0") {
                let end = text.rfind("$0").filter(|&end| end > start).map_or(start, |end| end - 2);
                cursor = (name.trim().into(), TextRange::new(start, end));
            }
        }
        let analysis = load(directory.path().into());
        let file = analysis.project().files().find(&directory.path().join(cursor.0)).unwrap().id;
        Fixture { directory, analysis, span: Span::new(file, cursor.1) }
    }

    fn position(&self) -> FilePosition {
        FilePosition { file: self.span.file, offset: self.span.range.start() }
    }

    fn text(&self, file: FileId) -> &str {
        self.analysis.project().files()[file].text().unwrap()
    }

    /// Such as `m.sql:3 total`. It fails if `span` is outside its file.
    fn place(&self, span: Span) -> String {
        let text = text_at(self.analysis.project(), span).expect("the range is in the file");
        let line = self.text(span.file)[..span.range.start()].matches('\n').count() + 1;
        let name = self.analysis.project().files()[span.file].path.file_name().unwrap();
        format!("{}:{line} {text}", name.display()).trim_end().to_owned()
    }

    fn findings(&self) -> Vec<Diagnostic> {
        check::project(&self.analysis)
    }

    /// The lines that `change` takes out and puts in.
    fn diff(&self, change: &SourceChange) -> String {
        let relative =
            |path: &PathBuf| path.strip_prefix(self.directory.path()).unwrap().to_owned();
        let mut lines = Vec::new();
        for file in change.edits.iter().map(|edit| edit.span.file).dedup() {
            let (old, new) = (self.text(file), change.apply(file, self.text(file)));
            let only = |text: &str, other: &str, sign: char| {
                let own = text.lines().filter(|line| !other.lines().contains(line));
                own.map(|line| format!("{sign} {line}")).collect_vec()
            };
            let added = only(&new, old, '+');
            lines.extend(if added.is_empty() { only(old, &new, '-') } else { added });
        }
        lines.extend(
            change
                .created
                .iter()
                .map(|(path, text)| format!("new {}\n{text}", relative(path).display())),
        );
        lines.extend(
            change.moved.iter().map(|(_, path)| format!("move to {}", relative(path).display())),
        );
        lines.join("\n")
    }

    /// Makes the change on disk, and reads the project again.
    fn apply(&mut self, change: &SourceChange) {
        let files = self.analysis.project().files();
        for file in change.edits.iter().map(|edit| edit.span.file).dedup() {
            std::fs::write(&files[file].path, change.apply(file, self.text(file))).unwrap();
        }
        change.created.iter().for_each(|(path, text)| std::fs::write(path, text).unwrap());
        change
            .moved
            .iter()
            .for_each(|(file, path)| std::fs::rename(&files[*file].path, path).unwrap());
        let options = self.analysis.project().options().clone();
        self.analysis = Analysis::new(self.analysis.project().reload(options));
    }
}

fn expanded(fixture: &str) -> String {
    CONFIGS.iter().fold(fixture.to_owned(), |text, (word, call)| text.replace(word, call))
}

fn load(directory: PathBuf) -> Analysis {
    let mut options = Options::new(directory.clone(), Invocation::new("lsp"));
    options.profiles_dir = Some(directory);
    Analysis::new(Project::load(options))
}

/// Compares an answer for the fixture. With CRLF line ends, the answer must be the same.
#[track_caller]
fn check(fixture: &str, answer: impl Fn(Fixture) -> String, expect: Expect) {
    let actual = answer(Fixture::new(fixture));
    expect.assert_eq(&actual);
    let with_crlf = answer(Fixture::new(&expanded(fixture).replace('\n', "\r\n")));
    assert_eq!(with_crlf.replace('\r', ""), actual, "with CRLF");
}

#[test]
fn the_config_schema_is_current() {
    let schema = format!("{:#}\n", super::config_schema());
    expect_test::expect_file!["../../syntaxes/config.schema.json"].assert_eq(&schema);
}

#[test]
fn the_catalogue_has_the_keys_and_values_that_configs_parse() {
    use super::keys::section;
    use crate::config;
    assert!(section("execute_ext").keys().eq(config::EXECUTE_EXT_KEYS));
    let values = |key: &str| section("config")[key].values.keys().map(String::as_str).collect_vec();
    assert_eq!(values("incremental_strategy"), config::INCREMENTAL_STRATEGIES);
    assert_eq!(values("on_schema_change"), config::OnSchemaChange::NAMES.map(|it| it.0));
    assert!(config::MATERIALIZATIONS.iter().all(|it| values("materialized").contains(it)));
    assert!(section("config").keys().sorted().eq(check::CONFIG_KEYS.split(' ')));
    let mut pending = vec![section("unnamed")];
    let mut seen = Vec::new();
    while let Some(next) = pending.pop() {
        let inner = next.values().filter_map(|key| key.is.section());
        pending.extend(inner.filter(|it| !seen.contains(it)));
        seen.push(next);
    }
    assert!(seen[1..].iter().flat_map(|it| it.values()).all(|key| key.doc.ends_with('.')));
}
