//! Spans: of errors, of configs, and of output.

use std::fmt::Write;

use expect_test::{Expect, expect};

use super::support::{MODEL, Project};
use crate::base::{FileId, Kind, Span, TextRange, Value};
use crate::template::{Phase, Template, blocks};

fn marked(span: Span, model: &str, macros: &str) -> String {
    match span.file {
        MODEL => format!("«{}»", &model[span.range]),
        _ => format!("macros«{}»", &macros[span.range]),
    }
}

fn check_errors(macros: &str, models: &[&str], expected: Expect) {
    let mut report = String::new();
    for model in models {
        let error = Project::new(macros).render(model).error.expect(model);
        let (place, help) = (marked(error.span, model, macros), error.help.unwrap_or_default());
        let line = format!("{} {place} {}; {help}", error.code, error.message);
        writeln!(report, "{}", line.trim_end_matches([';', ' '])).unwrap();
        for related in error.related {
            writeln!(report, "  {} {}", marked(related.span, model, macros), related.message)
                .unwrap();
        }
    }
    expected.assert_eq(&report);
}

fn check_configs(macros: &str, model: &str, expected: Expect) {
    fn walk(value: &Value, path: &str, line: &mut impl FnMut(&str, Span)) {
        for (key, item) in value.entries() {
            line(&format!("{path}.{key} key"), key.span);
            walk(item, &format!("{path}.{key}"), line);
        }
        for (index, item) in value.items().iter().enumerate() {
            walk(item, &format!("{path}.{index}"), line);
        }
        if value.as_map().is_none() && value.as_list().is_none() {
            line(&format!("{path} = {value}"), value.span);
        }
    }
    let rendered = Project { phase: Phase::Parse, ..Project::new(macros) }.render(model);
    assert_eq!(rendered.error, None);
    let mut report = String::new();
    let mut line =
        |what: &str, span| writeln!(report, "{what} {}", marked(span, model, macros)).unwrap();
    rendered.configs.iter().for_each(|config| walk(config, "", &mut line));
    expected.assert_eq(&report);
}

#[test]
fn syntax_errors_mark_the_culprit() {
    let models = [
        "select 1 {% if true %}, 2",
        "{% for x in y %}{% if x %}{% endfor %}",
        "{% if x %}{% endfor %}",
        "{% else %}",
        "{% if x %}{% elseif y %}{% endif %}",
        "select {{ ref('a') from b",
        "{{ ref('a' }}",
        "{{ ref('a) }} where b = 'c'",
        "{{ config(a={'b': 1) }}",
        "{{ config(a=1 b=2) }}",
        "{{ ref({{ a }}) }}",
        "{{ 1 + }}",
        "{{ a b }}",
        "{{ é € }}",
        "{% set a 1 %}{% endset %}",
        "{# note",
        "{% raw %}",
        "{% for x in y %}{% else %}{% break %}{% endfor %}",
        "{% include 'secrets.txt' %}",
    ];
    check_errors(
        "",
        &models,
        expect![[r#"
            jinja-syntax «{% if true %}» this `if` block is never closed; end it with `{% endif %}`
            jinja-syntax «{% if x %}» this `if` block is never closed; end it with `{% endif %}`
            jinja-syntax «{% endfor %}» this `endfor` has no `for` to close; the open block ends with `{% endif %}`
            jinja-syntax «{% else %}» this `else` has no `if`; open one with `{% if … %}`, or remove this tag
            jinja-syntax «elseif» `elseif` is no statement here; did you mean `elif`?
            jinja-syntax «{{» this `{{` is never closed; close it with `}}`
            jinja-syntax «(» this `(` is never closed; close it with `)`
            jinja-syntax «'» this string is never closed; close it with `'`
            jinja-syntax «{» this `{` is never closed; close it with `}`
            jinja-syntax «b» expected `,`, but found `b`; put a comma before this
            jinja-syntax «{{» `{{` inside a tag; this is Jinja already: drop the inner braces
            jinja-syntax «}}» expected a value, but found `}}`; write a value before this
            jinja-syntax «b» expected the end of the tag, but found `b`; close the tag before this, or join the two with an operator
            jinja-syntax «€» `€` means nothing in Jinja; text inside a tag needs quotes; comments go outside it, in `{# … #}`
            jinja-syntax «1» expected `=`, but found `1`; write `{% set name = value %}`
            jinja-syntax «{#» this `{#` is never closed; close it with `#}`
            jinja-syntax «{% raw %}» this `raw` block is never closed; end it with `{% endraw %}`
            jinja-syntax «break» `break` is outside a loop; move it into the body of a `for`
            jinja-syntax «include» the `include` statement is not supported; share code through macros, which need no import
        "#]],
    );
}

#[test]
fn errors_mark_the_call_and_relate_the_macro() {
    let macros = "{% macro outer(n) %}{{ inner(n) }}{% endmacro %}
        {% macro inner(n) %}{{ (n + 1) / 0 }}{% endmacro %}
        {% macro broken() %}{% if x %}{% endmacro %}
        {% macro wrap() %}{{ caller() }}{% endmacro %}";
    let models = [
        "select {{ outer(1) | upper }}",
        "{{ broken() }}",
        "{{ outer(m=1) }}",
        "{{ outter(1) }}",
        "{% call wrap() %}{{ target.nmae.upper() }}{% endcall %}",
        "{{ 'a' ~ var('nope') }}",
        "{{ ('a' ~ 'b').nope() }}",
        "{{ dbt.generate_series(0) }}",
        "{{ 1 | lenght }}",
        "{{ return(1) }}",
    ];
    check_errors(
        macros,
        &models,
        expect![[r#"
        jinja-error «outer(1)» division by zero
          macros«(n + 1) / 0» it fails here
        jinja-syntax «broken()» this `if` block is never closed; end it with `{% endif %}`
          macros«{% if x %}» the mistake is here
        jinja-error «outer(m=1)» `outer` has no parameter `m`; its parameters are (n)
        jinja-error «outter(1)» `outter` is undefined; did you mean `outer`?
        jinja-error «target.nmae.upper()» a dict has no `nmae`; did you mean `name`?
        undefined-var «var('nope')» the variable `nope` is not set; set it under `vars` or with `--vars`, or write `var('nope', default)`
        jinja-error «('a' ~ 'b').nope()» a string has no `nope`; check the name, or test it with `is defined`
        jinja-error «dbt.generate_series(0)» a series needs a positive upper bound
        jinja-error «1 | lenght» there is no filter `lenght`; did you mean `length`?
        jinja-error «return(1)» `return` is used outside a macro; use `{% if %}` here
    "#]],
    );
}

#[test]
fn literal_configs_have_a_span_for_every_part() {
    let model =
        "{{ config(a='é', b={'c': [{'n': -2}, none]}) }}\r\n{{ config({'d': ('x' 'y', 1.5)}) }}";
    check_configs(
        "",
        model,
        expect![[r#"
        .a key «a»
        .a = é «'é'»
        .b key «b»
        .b.c key «'c'»
        .b.c.0.n key «'n'»
        .b.c.0.n = -2 «-2»
        .b.c.1 = null «none»
        .d key «'d'»
        .d.0 = xy «'x' 'y'»
        .d.1 = 1.5 «1.5»
    "#]],
    );
}

#[test]
fn computed_configs_lead_back_to_where_they_were_written() {
    let model = "{% set size = 2000 %}{% set sets = [] %}{% set shared = {'k': 'v'} %}
        {% for n in range(1) %}{% do sets.append({'n': n + 1}) %}{% endfor %}
        {{ config(size=size, sets=sets, table=ref('a'), tags=var('regions'), **shared) }}
        {{ defaults() }}{% call set_sql_header(config) %}h{% endcall %}";
    let macros = "{% macro defaults() %}{{ config(enabled=true) }}{% endmacro %}";
    check_configs(
        macros,
        model,
        expect![[r#"
            .size key «size»
            .size = 2000 «2000»
            .sets key «sets»
            .sets.0.n key «'n'»
            .sets.0.n = 1 «n + 1»
            .table key «table»
            .table = `proj`.`ds`.`a` «ref('a')»
            .tags key «tags»
            .tags.0 = us «var('regions')»
            .tags.1 = eu «var('regions')»
            .k key «'k'»
            .k = v «'v'»
            .enabled key macros«enabled»
            .enabled = true macros«true»
            .sql_header key «set_sql_header(config)»
            .sql_header = h «set_sql_header(config)»
        "#]],
    );
}

#[test]
fn configs_keep_their_types_and_what_is_unknown() {
    let model = "{{ config(r=ref('a'), d=modules.datetime.date(2026, 1, 2), u=env_var('NOPE'),
        t='a' ~ env_var('NOPE'), c=1 if env_var('NOPE') == 'x' else 2, o=env_var('NOPE') or 1) }}";
    let rendered = Project::new("").render(model);
    let kinds: Vec<&Kind> = rendered.configs[0].entries().iter().map(|(_, it)| &it.kind).collect();
    assert!(matches!(kinds[..2], [Kind::Relation(_), Kind::Date(_)]));
    assert_eq!(kinds[2..], [&Kind::Unknown; 4]);
    let lookalike = Project::new("").render("{{ config(a='__unknown__') }}");
    assert_eq!(lookalike.configs[0].get("a"), Some(&"__unknown__".into()));
}

#[test]
fn output_maps_back_to_its_source() {
    let model = "{% for i in [1, 2] %}é{{ i }}\r\n{% endfor %}@a,\r\n@b{{- ' c' }}";
    let rendered = Project::new("").render(model);
    assert_eq!(rendered.text, "é1\né2\n@a,\n@b c");
    let find = |text: &str| TextRange::at(rendered.text.find(text).unwrap(), text.len());
    let source = |text| {
        (&model[rendered.map.to_source(find(text)).range], rendered.map.is_verbatim(find(text)))
    };
    assert_eq!(source("@b"), ("@b", true));
    assert_eq!(source("a,\n@"), ("a,\r\n@", true));
    assert_eq!(source("2"), ("{{ i }}", false));
    assert_eq!(source("b c"), ("b{{- ' c' }}", false));
    assert_eq!(rendered.map.to_output(model.find("@b").unwrap()), Some(find("@b").start()));
    assert_eq!(rendered.map.to_output(5), None);
}

#[test]
fn text_that_was_escaped_maps_to_all_of_its_origin() {
    let origin = Span::new(MODEL, 10..30);
    let scope = Project::new("").scope();
    for text in ["plain\r\n", "a {{ 1 }}"] {
        let rendered = Template::compile(text, origin).unwrap().render(&scope);
        assert_eq!(rendered.map.to_source(TextRange::new(0, 1)), origin);
        assert_eq!(rendered.text, text.replace("{{ 1 }}", "1"));
    }
    assert_eq!(Template::compile("{{ (", origin).err().unwrap().span, origin);
}

#[test]
fn a_broken_block_hides_no_other() {
    let text = "{% macro a() %} {# {% endmacro %} #} {% test b(x) -%} '{{ '%}' }} {%- endtest %}
        {% raw %}{% docs no %}{% endraw %}{% docs c %}it's{% enddocs %}{% snapshot %}{% endsnapshot %}";
    let (found, errors) = blocks(text, FileId(1));
    let found: Vec<_> = found.iter().map(|it| (&*it.name, &text[it.body.range])).collect();
    assert_eq!(found, [("b", "'{{ '%}' }}"), ("c", "it's")]);
    let errors: Vec<_> = errors.iter().map(|it| &text[it.span.range]).collect();
    assert_eq!(errors, ["{% macro a() %}", "{% snapshot %}"]);
}
