//! Whatever the text, no request panics, and every range is inside its file.

use std::path::Path;

use super::{CONFIGS, Fixture, load};
use crate::analysis::Analysis;
use crate::base::{FileId, Span, TextRange};
use crate::check;
use crate::ide::document::text_at;
use crate::ide::{self, FilePosition, SourceChange, Symbol};

const INCREMENTAL: &str = "{{ config(materialized='incremental', partition_by={'field': 'day'}) }}
{#- généré 🏬 -#}{% set n = var('first_day') %}
with c as (select o.*, {{ cents('total') }} as `é` from {{ ref('orders') }} o
{% if is_incremental() %} where day > '{{ n }}' {% endif %})
select day, i.sku from c, unnest(items) i";

const PROPERTIES: &str = "models:
  - name: m # é
    description: >
      {{ doc('about_orders') }}
    config:
      materialized: 'script'
      execute_ext:
        variable_set_values:
        - {n: 1, s: [\"é\"]}
        - n: 2
    columns:
      - name: day
        tests: [unique, {relationships: {to: ref('orders')}}]
";

const MACRO: &str = "{% macro m(a, b={'c': [1]}) -%}
{% for x in a if x %}select {{ x | trim }} from t{% else %}{{ tools.pad(b.c, 2) }}{% endfor %}
{%- endmacro %}";

const FRAGMENTS: &[&str] = &[
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "#}",
    "'",
    "\"",
    "`",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    ": ",
    "=",
    "@",
    ".",
    "- ",
    "#",
    "|",
    "\\",
    "\n",
    "\r\n",
    "\r",
    "\t",
    "  ",
    "é",
    "🏬",
    "\u{a0}",
    "+",
    "{% if a %}",
    "{% else %}",
    "{% endif %}",
    "{% set s %}",
    "{% raw %}",
    "config(",
    "ref('",
];

fn ask_everything(analysis: &Analysis, file: FileId, offset: usize) {
    let project = analysis.project();
    let text = project.files()[file].text().unwrap();
    let is_inside = |span: Span| {
        assert!(text_at(project, span).is_some(), "{span:?} at {offset} in {text:?}");
    };
    let is_here = |range: TextRange| is_inside(Span::new(file, range));
    let applies = |change: SourceChange| {
        change.edits.iter().for_each(|edit| is_inside(edit.span));
        change.apply(file, text);
    };
    let (position, cursor) = (FilePosition { file, offset }, Span::new(file, offset..offset));
    let whole = Span::new(file, 0..text.len());

    for item in ide::completions(analysis, position) {
        is_here(item.range);
        assert!(item.range.touches(text.floor_char_boundary(offset)), "{item:?} in {text:?}");
    }
    ide::hover(analysis, position).inspect(|hover| is_here(hover.range));
    ide::signature_help(analysis, position);
    if let Some(found) = ide::definition(analysis, position) {
        is_here(found.origin);
        for target in found.targets {
            is_inside(target.span);
            assert!(target.span.range.contains(target.focus), "{target:?} in {text:?}");
        }
    }
    ide::references(analysis, position).iter().for_each(|usage| is_inside(usage.span));
    ide::highlights(analysis, position).iter().for_each(|usage| is_inside(usage.span));
    ide::prepare_rename(analysis, position).into_iter().for_each(|(range, _)| is_here(range));
    ide::rename(analysis, position, "fresh").into_iter().for_each(applies);
    ide::actions(analysis, whole).into_iter().for_each(|action| applies(action.change));
    for hint in ide::inlay_hints(analysis, whole) {
        is_here(TextRange::at(hint.offset, 0));
    }
    let mut symbols = ide::document_symbols(analysis, file);
    while let Some(Symbol { target, children }) = symbols.pop() {
        is_inside(target.span);
        assert!(target.span.range.contains(target.focus), "{target:?} in {text:?}");
        symbols.extend(children);
    }
    ide::workspace_symbols(analysis, "m").iter().for_each(|target| is_inside(target.span));
    ide::folds(analysis, file).iter().for_each(|fold| is_here(fold.range));
    ide::semantic_tokens(analysis, file).iter().for_each(|token| is_here(token.range));
    for runnable in ide::runnables(analysis, file) {
        runnable.sets.iter().map(|set| set.range).chain([runnable.range]).for_each(is_here);
        ide::set_span(analysis, runnable.node, 0).inspect(|&span| is_inside(span));
    }
    if let Some(id) = ide::node_at(analysis, position) {
        let links = [ide::upstream(analysis, id), ide::downstream(analysis, id)].concat();
        links.into_iter().flat_map(|link| link.at).for_each(is_inside);
        ide::lineage(analysis, Some(id), 2);
    }
    for span in [cursor, Span::new(file, offset / 2..offset)] {
        _ = ide::excerpt(analysis, span);
    }
    let findings = check::project(analysis);
    findings.iter().filter(|it| !it.span.is_nowhere()).for_each(|it| is_inside(it.span));
}

fn edit(analysis: &mut Analysis, path: &Path, text: &str) -> FileId {
    analysis.edit(path, Some(text));
    analysis.project().files().find(path).unwrap().id
}

/// Half the time, a seeded part of what is yet to be typed stands after the cursor already.
fn type_in(mut analysis: Analysis, path: &Path, text: &str) {
    let mut rng = fastrand::Rng::with_seed(5);
    for (offset, _) in text.char_indices() {
        let rest = if rng.bool() { text.len() } else { rng.usize(offset..text.len()) };
        let typed = [&text[..offset], &text[text.ceil_char_boundary(rest)..]].concat();
        let file = edit(&mut analysis, path, &typed);
        ask_everything(&analysis, file, offset);
    }
}

fn samples() -> [(&'static str, String); 5] {
    let project =
        "name: shop\nmodels:\n  shop:\n    +pre-hook: \"{{ cents('a') }}\"\n    m: {+tags: [a]}\n";
    [
        ("models/m.sql", INCREMENTAL.to_owned()),
        ("models/m.yml", PROPERTIES.to_owned()),
        ("macros/cents.sql", MACRO.to_owned()),
        ("dbt_project.yml", project.to_owned()),
        ("models/m.sql", format!("{}\nselect @store as id, @region", CONFIGS[0].1)),
    ]
}

#[test]
fn typing_the_example_models() {
    let shop = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop");
    for name in ["orders", "daily_sales", "best_days"] {
        let path = shop.join("models").join(name).with_extension("sql");
        type_in(load(shop.clone()), &path, &std::fs::read_to_string(&path).unwrap());
    }
}

#[test]
fn typing_jinja_and_yaml() {
    let fixture = Fixture::new("select @n as day");
    for (path, text) in samples() {
        type_in(fixture.analysis.clone(), &fixture.directory.path().join(path), &text);
    }
}

/// `MUTATIONS` sets the number of rounds, for a longer search.
#[test]
fn seeded_mutations() {
    let rounds = std::env::var("MUTATIONS").map_or(500, |it| it.parse().unwrap());
    let (fixture, samples) = (Fixture::new("select @n as day"), samples());
    for seed in 0..rounds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (path, mut text) = samples[rng.usize(..samples.len())].clone();
        let mut start = 0;
        for _ in 0..rng.usize(1..5) {
            start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..6));
            text.replace_range(start..end, FRAGMENTS[rng.usize(..FRAGMENTS.len())]);
        }
        let mut analysis = fixture.analysis.clone();
        let file = edit(&mut analysis, &fixture.directory.path().join(path), &text);
        let offset = if rng.bool() { start + rng.usize(..3) } else { rng.usize(..text.len() + 2) };
        ask_everything(&analysis, file, offset);
    }
}

#[test]
fn deep_nesting_fits_the_stack() {
    let mut fixture = Fixture::new("");
    let pieces = ["(", "[", "{'a': ", "f(", "{% if a %}", "{% for a in b %}", "- ", "{a: "];
    for (path, head) in [("models/m.sql", "{{ config(a="), ("models/m.yml", "models:\n")] {
        for piece in pieces {
            let text = format!("{head}{}", piece.repeat(2000));
            let file = edit(&mut fixture.analysis, &fixture.directory.path().join(path), &text);
            ask_everything(&fixture.analysis, file, text.len());
        }
    }
}
