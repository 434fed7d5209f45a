//! No template panics, overflows the stack or runs without end.

use super::support::{MODEL, Project};
use crate::base::{Code, TextRange};
use crate::template::limits::{MAX_CHAIN, MAX_DEPTH, MAX_NESTING};
use crate::template::{STACK_SIZE, Template, blocks};

const MACROS: &str =
    "{% macro forever() %}{% call wrap() %}{{ forever() }}{% endcall %}{% endmacro %}
    {% macro wrap() %}{{ caller() }}{% endmacro %}
    {% macro down(n, text) %}{{ down(n - 1, text) if n else render(text) }}{% endmacro %}";

#[test]
fn what_is_too_much_is_refused() {
    let grow = |step: &str| {
        format!(
            "{{% set n = namespace(v=['x']) %}}{{% for _ in range(1000) %}}{{% set n.v = {step} %}}{{% endfor %}}{{{{ n.v }}}}"
        )
    };
    for model in [
        "{{ forever() }}".to_owned(),
        "{{ var('itself') }}".to_owned(),
        "{% set l = [] %}{% do l.append(l) %}{{ l }}".to_owned(),
        "{% set d = {} %}{% do d.update(d=d) %}{{ config(d) }}".to_owned(),
        "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}".to_owned(),
        "{% set r = range(1000000) %}{% for a in r %}{% for b in r %}{% break %}{% endfor %}{% endfor %}".to_owned(),
        "{% for _ in range(100) %}{{ 'x' * 1000000 }}{% endfor %}".to_owned(),
        "{% set l = [] %}{% for _ in range(100) %}{% do l.append('x' * 9000000) %}{% endfor %}".to_owned(),
        "{{ range(10 ** 12) }}".to_owned(),
        "{{ 'x' * 10 ** 12 }}".to_owned(),
        "{{ '%999999999999d' % 1 }}".to_owned(),
        "{{ ('x' * 100000).replace('x', 'y' * 100000) }}".to_owned(),
        grow("n.v + n.v"),
        grow("n.v ~ n.v"),
        grow("[n.v, n.v]"),
        format!("{{{{ {} }}}}", "[".repeat(100_000) + &"]".repeat(100_000)),
        format!("{{{{ 1{} }}}}", "+1".repeat(100_000)),
        format!("{{{{ {}1 }}}}", "not ".repeat(100_000)),
        format!("{{{{ a{} }}}}", "()".repeat(100_000)),
        format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(100_000)),
        "{% if a %}".repeat(100_000),
    ] {
        let code = Project::new(MACROS).render(&model).error.map(|error| error.code);
        assert_eq!(code, Some(Code::LimitExceeded), "{model:.100}");
    }
}

#[test]
fn the_deepest_template_fits_the_stack_under_the_deepest_calls() {
    let chain = format!(
        "{{{{ {}1{} }}}}",
        "(".repeat(MAX_NESTING),
        ")".repeat(MAX_NESTING) + &"+1".repeat(MAX_CHAIN - MAX_NESTING)
    );
    let branches = format!(
        "{{% if 0 %}}{}{{% else %}}{chain}{{% endif %}}",
        "{% elif 0 %}".repeat(MAX_CHAIN - 1)
    );
    let rendered =
        Project::new(MACROS).render(&format!("{{{{ down({}, '{branches}') }}}}", MAX_DEPTH - 3));
    assert_eq!((rendered.error, rendered.text), (None, (MAX_CHAIN - MAX_NESTING + 1).to_string()));
}

#[test]
fn deep_values_are_dropped_without_recursion() {
    for step in [
        "[n.v]",
        "{'k': n.v}",
        "namespace(v=n.v)",
        "[n.v].append",
        "[n.v].a",
        "none.a | default(n.v)",
    ] {
        let model = format!(
            "{{% set n = namespace(v=1) %}}{{% for _ in range(50000) %}}{{% set n.v = {step} %}}{{% endfor %}}"
        );
        assert_eq!(Project::new("").render(&model).error, None, "{step}");
    }
}

#[test]
fn ten_thousand_sets_are_within_the_limits() {
    let sets: String = (0..10_000).map(|n| format!("{{'n': {n}, 'region': 'us'}}, ")).collect();
    let appended = "{% set n = namespace(l=[]) %}{% for i in range(10000) %}{% do n.l.append({'n': i}) %}{% endfor %}";
    for model in [
        format!("{{{{ config(sets=[{sets}]) }}}}"),
        format!("{appended}{{{{ config(sets=n.l) }}}}"),
    ] {
        let rendered = Project::new("").render(&model);
        let last = rendered.configs[0].get("sets").unwrap().items()[9_999].get("n").unwrap();
        assert!(matches!(&model.as_str()[last.span.range], "9999" | "i"));
    }
}

/// Mutants of the cases: most are still near enough to Jinja to get deep into the module.
#[test]
fn any_text_gives_an_outcome_with_places_inside_it() {
    let cases = include_str!("../../../tests/cases/jinja.jsonl").lines();
    let cases: Vec<serde_json::Value> =
        cases.map(|line| serde_json::from_str(line).unwrap()).collect();
    let splices = [
        "{{",
        "}}",
        "{%",
        "%}",
        "{#",
        "-",
        "+",
        "'",
        "\\",
        "é",
        "\r",
        "\u{a0}",
        "(",
        ")",
        "[",
        ",",
        ":",
        "|",
        "0",
        "-1",
        "none",
        "''",
        " if ",
        "[]",
        "nope",
        "9223372036854775807",
        "{% raw %}",
        "{% do ",
        "self",
    ];
    let fuzz = || {
        let (mut rng, mut rendered_well) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..10_000 {
            let mut text = rng.choice(&cases).unwrap()["template"].as_str().unwrap().to_owned();
            let scope = Project::new(if text.contains("macro") { &text } else { "" }).scope();
            for _ in 0..rng.usize(1..3) {
                let start = text.floor_char_boundary(rng.usize(..=text.len()));
                let end = text.floor_char_boundary(start + rng.usize(..3));
                text.replace_range(start..end, rng.choice(splices).unwrap());
            }
            let is_inside = |range: TextRange| text.get(range.start()..range.end()).is_some();
            assert!(blocks(&text, MODEL).0.iter().all(|block| is_inside(block.body.range)));
            let outcome = Template::compile(&text, crate::base::Span::new(MODEL, 0..text.len()));
            let error = outcome.map_or_else(Some, |template| {
                let rendered = template.render(&scope);
                let source = rendered.map.to_source(TextRange::at(0, rendered.text.len()));
                assert!(is_inside(source.range), "{text:?}");
                rendered.error
            });
            rendered_well += usize::from(error.is_none());
            if let Some(error) = error {
                assert!(
                    is_inside(error.span.range) && !error.message.contains("failed to render"),
                    "{text:?}"
                );
            }
        }
        assert!(rendered_well > 1_000);
    };
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
    std::thread::scope(|scope| thread.spawn_scoped(scope, fuzz).unwrap().join().unwrap());
}
