use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};
use crate::ide::{self, Symbol};

fn outline(fixture: Fixture) -> String {
    fn show(symbols: &[Symbol]) -> String {
        let one = |it: &Symbol| match &it.children[..] {
            [] => format!("{:?} {}", it.target.kind, it.target.name),
            children => format!("{:?} {} [{}]", it.target.kind, it.target.name, show(children)),
        };
        symbols.iter().map(one).join(", ")
    }
    show(&ide::document_symbols(&fixture.analysis, fixture.span.file))
}

fn search(fixture: Fixture) -> String {
    let query = fixture.text(fixture.span.file);
    ide::workspace_symbols(&fixture.analysis, query).iter().map(|it| &it.name).join(", ")
}

fn folds(fixture: Fixture) -> String {
    let line = |offset| fixture.text(fixture.span.file)[..offset].matches('\n').count() + 1;
    let folds = ide::folds(&fixture.analysis, fixture.span.file);
    folds.iter().map(|it| format!("{}-{}", line(it.range.start()), line(it.range.end()))).join(" ")
}

fn tokens(fixture: Fixture) -> String {
    let text = fixture.text(fixture.span.file);
    let tokens = ide::semantic_tokens(&fixture.analysis, fixture.span.file);
    tokens.iter().map(|it| format!("{}:{:?}", &text[it.range], it.kind)).join(" ")
}

fn lenses(fixture: Fixture) -> String {
    let runnables = ide::runnables(&fixture.analysis, fixture.span.file);
    let show = |it: &ide::Runnable| {
        let place =
            |index| fixture.place(ide::set_span(&fixture.analysis, it.node, index).unwrap());
        let sets = it.sets.iter().map(|set| format!("; {} at {}", set.label, place(set.index)));
        format!("{}{}", it.summary, sets.format(""))
    };
    runnables.iter().map(show).join("\n")
}

fn lineage(fixture: Fixture) -> String {
    let (analysis, project) = (&fixture.analysis, fixture.analysis.project());
    let id = ide::node_at(analysis, fixture.position()).unwrap();
    let name = |id| &project.declaration(id).name;
    let links = |links: Vec<ide::Link>| {
        links
            .iter()
            .map(|it| format!("{} at {}", name(it.node), fixture.place(it.at[0])))
            .join(", ")
    };
    let edges = ide::lineage(analysis, Some(id), 2).edges;
    let edges = edges
        .iter()
        .map(|&(from, to)| format!("{} > {}", name(from), name(to)))
        .sorted()
        .join(", ");
    format!(
        "up: {}\ndown: {}\n{edges}",
        links(ide::upstream(analysis, id)),
        links(ide::downstream(analysis, id))
    )
}

fn excerpt(fixture: Fixture) -> String {
    ide::excerpt(&fixture.analysis, fixture.span).map_or_else(std::convert::identity, |it| {
        let sql = it.analysis.compiled(it.node).sql.text().split_whitespace().join(" ");
        assert_eq!(crate::check::node(&it.analysis, it.node), [], "{sql}");
        format!("{}: {sql}", it.label)
    })
}

#[test]
fn symbols() {
    check(
        "{{ config(materialized='table') }}
{% set n = 1 %}
with c as (select 1 as a) select a as b from c where (",
        outline,
        expect!["Key config [Key materialized], Local n, Cte c [Column a], Column b"],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    columns:
      - name: id$0
",
        outline,
        expect!["Model m [Column id]"],
    );
    check(
        "//- macros/x.sql
$0{% macro a() %}{% set b = 1 %}{% endmacro %}{% test c(model) %}",
        outline,
        expect!["Macro a [Local b], Test c"],
    );
    check("ord", search, expect!["orders, about_orders"]);
    check("cents", search, expect!["cents"]);
    check("evnt", search, expect!["raw.events"]);
}

#[test]
fn folding() {
    check(
        "-- a
-- b
with c as (
  select 1
)
{% if x %}
  a
  b
{% endif %}
{{ config(
  a=1
) }}",
        folds,
        expect!["1-2 3-5 6-8 10-12"],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    columns:
      - name: id$0
        description: x
",
        folds,
        expect!["1-5 2-5 3-5 4-5"],
    );
}

#[test]
fn semantic_tokens() {
    check(
        "with c as (select abs(total) as t from {{ ref('orders') }} o)
select {{ cents('t') }}, @p, '@q' from c",
        tokens,
        expect![
            "c:Cte abs:Function total:Column t:Column ref:Function orders:Model o:Alias cents:Macro @p:Parameter c:Cte"
        ],
    );
}

#[test]
fn code_lenses() {
    check(
        "FAN
select 1 as id",
        lenses,
        expect![
            "2 sets · 2 workers · merge on id; store=1, region='us' at m.sql:2 {'store': 1, 'region': 'us'}; store=2, region='eu' at m.sql:2 {'store': 2, 'region': 'eu'}"
        ],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'd'}, execute_ext={'variable_set_sql': 'select 1'}) }}",
        lenses,
        expect!["sets from a query · 1 worker · overwrite on d, by day"],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:$0
      materialized: script
      execute_ext:
        worker_pool_size: -1
        variable_set_values:
          - n: 1
          - n: 2
",
        lenses,
        expect!["2 sets · 2 workers · script; n=1 at m.yml:8 n: 1; n=2 at m.yml:9 n: 2"],
    );
    check("select 1", lenses, expect!["view"]);
}

#[test]
fn graph() {
    check(
        "select * from {{ ref('orders') }}
//- models/n.sql
select * from {{ ref('m') }}
//- models/o.sql
select * from {{ ref('n') }}",
        lineage,
        expect![[r#"
            up: orders at m.sql:1 ref('orders')
            down: n at n.sql:1 ref('m')
            m > n, n > o, orders > m"#]],
    );
}

#[test]
fn excerpts() {
    check(
        "{% set n = 2 %}
with a as (select {{ n }} as x), b as (select $0x from a), c as (select 3)
select * from c",
        excerpt,
        expect!["b in m: with a as (select 2 as x), b as (select x from a) select * from b"],
    );
    check(
        "with a as (select 1 as x), b as (with i as (select $0x from a) select * from i) select * from b",
        excerpt,
        expect![
            "i in m: with a as (select 1 as x) select * from ( with i as (select x from a) select * from i )"
        ],
    );
    check(
        "with a as (select 1 as x)
select * from ($0select x + 1 from a$0)",
        excerpt,
        expect!["the selection in m: with a as (select 1 as x) select x + 1 from a"],
    );
    check(
        "with a as (select 1 as x), $0b as (select x from a),$0 c as (select 3) select 4",
        excerpt,
        expect!["b in m: with a as (select 1 as x), b as (select x from a) select * from b"],
    );
    check(
        "with a as (select 1 as x {% if true %}, 2 as y$0 {% endif %})
select 1 {% if true %} limit 1 {% endif %}
{{ config(materialized='table') }}",
        excerpt,
        expect!["a in m: with a as (select 1 as x , 2 as y ) select * from a"],
    );
    check(
        "with a as (select 1 as x) select $0x from a",
        excerpt,
        expect!["m: with a as (select 1 as x) select x from a"],
    );
    check("select $01 + 2$0", excerpt, expect!["select a whole query, or put the cursor in a CTE"]);
}
