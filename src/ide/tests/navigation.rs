use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};
use crate::base::Span;
use crate::ide;

fn definition(fixture: Fixture) -> String {
    let targets = ide::definition(&fixture.analysis, fixture.position())
        .into_iter()
        .flat_map(|it| it.targets);
    targets.map(|it| fixture.place(Span::new(it.span.file, it.focus))).join(", ")
}

fn references(fixture: Fixture) -> String {
    let usages = ide::references(&fixture.analysis, fixture.position());
    usages.iter().map(|it| fixture.place(it.span)).sorted().join(", ")
}

/// A rename must leave the project without findings.
fn rename(mut fixture: Fixture) -> String {
    match ide::rename(&fixture.analysis, fixture.position(), "fresh") {
        Ok(change) => {
            let diff = fixture.diff(&change);
            fixture.apply(&change);
            assert_eq!(fixture.findings(), [], "{diff}");
            diff.lines().sorted().join("\n")
        }
        Err(refusal) => refusal,
    }
}

#[test]
fn definitions() {
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_relation': ref('stores')}) }}
select @reg$0ion",
        definition,
        expect!["stores.csv:1 region"],
    );
    check("{{ ref('ord$0ers') }}", definition, expect!["orders.sql:1"]);
    check("{{ ref('sto$0res'", definition, expect!["stores.csv:1"]);
    check("{{ re$0f('history') }}", definition, expect!["history.sql:1 history"]);
    check("{{ source('raw', 'ev$0ents') }}", definition, expect!["sources.yml:5 events"]);
    check("{{ source('r$0aw', 'events') }}", definition, expect!["sources.yml:2 raw"]);
    check("{{ tools.p$0ad('a', 1) }}", definition, expect!["pad.sql:1 pad"]);
    check("{{ var('first_$0day') }}", definition, expect!["dbt_project.yml:3 first_day"]);
    check(
        r#"select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    description: "{{ doc('about$0_orders') }}"
"#,
        definition,
        expect!["docs.md:1 about_orders"],
    );
    check(
        "{% set n = 1 %}
{{ n$0 }}",
        definition,
        expect!["m.sql:1 n"],
    );
    check(
        "with c as (select 1)
select * from c$0",
        definition,
        expect!["m.sql:1 c"],
    );
    check(
        "FAN
select @reg$0ion",
        definition,
        expect!["m.sql:2 region"],
    );
    check("select o.tot$0al from {{ ref('orders') }} o", definition, expect!["orders.sql:1 total"]);
    check("select reg$0ion from {{ ref('stores') }}", definition, expect!["stores.csv:1 region"]);
    check(
        "select pay$0load from {{ source('raw', 'events') }}",
        definition,
        expect!["sources.yml:8 payload"],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    columns:
      - name: n$0
",
        definition,
        expect!["m.sql:1 n"],
    );
    check(
        "//- models/m.yml
models:
  - name: m$0
",
        definition,
        expect!["m.sql:1"],
    );
}

#[test]
fn usages() {
    check(
        "select * from {{ ref('o$0rders') }}
-- orders
{% if false %} {{ ref('orders') }} {% endif %}",
        references,
        expect!["m.sql:1 orders, m.sql:3 orders, orders.sql:1, sources.yml:11 orders"],
    );
    check(
        "{{ cen$0ts('a') }}
//- models/n.sql
{{ shop.cents('b') }} cents",
        references,
        expect!["cents.sql:2 cents, m.sql:1 cents, n.sql:1 cents"],
    );
    check(
        "{{ var('first_$0day') }}",
        references,
        expect!["dbt_project.yml:3 first_day, m.sql:1 first_day"],
    );
    check(
        "{{ source('raw', 'ev$0ents') }}",
        references,
        expect!["m.sql:1 events, sources.yml:5 events"],
    );
    check(
        "//- models/docs.md
{% docs about$0_orders %}x{% enddocs %}",
        references,
        expect!["docs.md:1 about_orders, sources.yml:12 about_orders"],
    );
    check(
        "FAN
select @reg$0ion, '@region',
@REGION -- @region",
        references,
        expect!["m.sql:2 region, m.sql:2 region, m.sql:3 region, m.sql:4 region, m.sql:5 REGION"],
    );
    check(
        "with c$0 as (select 1 as n)
select c.n
from c",
        references,
        expect!["m.sql:1 c, m.sql:2 c, m.sql:3 c"],
    );
    check(
        "select tot$0al from {{ ref('orders') }}",
        references,
        expect!["m.sql:1 total, orders.sql:1 total, sources.yml:14 total"],
    );
}

#[test]
fn renames() {
    check(
        r#"select * from {{ ref('o$0rders') }}
//- dbt_project.yml
name: shop
models:
  shop:
    orders:
      +tags: a
//- tests/t.sql
select * from {{ ref("shop", "orders") }}"#,
        rename,
        expect![[r#"
            +     fresh:
            +   - name: fresh
            + select * from {{ ref("shop", "fresh") }}
            + select * from {{ ref('fresh') }}
            move to models/fresh.sql"#]],
    );
    check(
        "select {{ cen$0ts('1') }} as cents",
        rename,
        expect![[r#"
            + select {{ fresh('1') }} as cents
            + {% macro fresh(column, scale=100) %}{{ column }} * {{ scale }}{% endmacro %}"#]],
    );
    check(
        "with c as (select 1 as n), d as (select n as c from c$0)
select c from d
{% if false %} union all select c.n from c {% endif %}",
        rename,
        expect![[r#"
            + with fresh as (select 1 as n), d as (select n as c from fresh)
            + {% if false %} union all select fresh.n from fresh {% endif %}"#]],
    );
    check(
        "FAN
select @store as id, @reg$0ion as region",
        rename,
        expect![[r#"
            +   'variable_set_types': {'fresh': 'STRING'}}) }}
            +   'variable_set_values': [{'store': 1, 'fresh': 'us'}, {'store': 2, 'fresh': 'eu'}],
            + select @store as id, @fresh as region"#]],
    );
    check(
        "select @n$0 as n
//- models/m.yml
models:
- name: m
  config:
    materialized: script
    execute_ext:
      variable_set_values:
      - n: 1
      - {n: 2}
      variable_set_types: {n: INT64}",
        rename,
        expect![[r#"
            +       - fresh: 1
            +       - {fresh: 2}
            +       variable_set_types: {fresh: INT64}
            + select @fresh as n"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_sql': 'select d from unnest([1]) as d'}) }} select @d$0",
        rename,
        expect![
            "+ {{ config(materialized='script', execute_ext={'variable_set_sql': 'select fresh from unnest([1]) as fresh'}) }} select @fresh"
        ],
    );
    check(
        "select * from {{ ref('hist$0ory') }}",
        rename,
        expect![[r#"
            + select * from {{ ref('fresh') }}
            + {% snapshot fresh %}"#]],
    );
}

#[test]
fn renames_that_would_break_something_are_refused() {
    check(
        "{{ ref('o$0rders') }}
//- models/p.py
def model(dbt, session):
    return dbt.ref('orders')",
        rename,
        expect![
            "models/p.py has a `ref` to `orders` that is computed or in Python, so rename it by hand"
        ],
    );
    check(
        "{{ ref('n$0') }}
//- models/n_v1.sql
select 1
//- models/n.yml
models: [{name: n, versions: [{v: 1}]}]",
        rename,
        expect!["a model with versions has several files, so rename it by hand"],
    );
    check("{{ tools.p$0ad('a', 1) }}", rename, expect!["`pad` belongs to an installed package"]);
    check(
        "with c$0 as (select 1), fresh as (select 2) select * from c",
        rename,
        expect!["the name `fresh` is taken"],
    );
    check(
        "select * from {{ ref('o$0rders') }}
//- models/n.sql
select * from {{ ref('ord' ~ 'ers') }}",
        rename,
        expect![
            "models/n.sql has a `ref` to `orders` that is computed or in Python, so rename it by hand"
        ],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_relation': ref('stores')}) }} select @reg$0ion",
        rename,
        expect!["this parameter is a column of `variable_set_relation`: rename the column there"],
    );
    check(
        "FAN
select @st$0ore as id, @{{ 'sto' ~ 're' }} as b, @region",
        rename,
        expect![
            "Jinja computes this name somewhere, so rename it by hand (models/m.sql: `@store` has no value: no variable set has it)"
        ],
    );
}
