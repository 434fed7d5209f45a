use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};
use crate::ide::{self, ActionKind};

/// The fixes for the project's first finding. Each comes with the findings that it leaves.
fn fixes(mut fixture: Fixture) -> String {
    let before = fixture.findings();
    let finding = before.first().expect("the fixture has a finding");
    let actions = ide::actions(&fixture.analysis, finding.span).into_iter();
    let actions = actions
        .filter(|it| it.kind == ActionKind::QuickFix && it.finding.as_ref() == Some(finding));
    let original = fixture.analysis.clone();
    let mut shown = Vec::new();
    for action in actions {
        shown.push(format!("{}\n{}", action.title, fixture.diff(&action.change)));
        fixture.analysis = crate::ide::rename::applied(&original, &action.change);
        let after = fixture.findings();
        let left = after.iter().map(|it| it.code.as_str()).join(" ");
        shown.extend((!left.is_empty()).then(|| format!("leaves {left}")));
        fixture.analysis = original.clone();
    }
    shown.join("\n")
}

#[test]
fn removing_a_key() {
    check(
        "{{ config(materialized='incremental_ext', partition_by={'field': 'day', 'copy_partitions': true}) }}
select * from {{ ref('orders') }}",
        fixes,
        expect![[r#"
            Remove `copy_partitions`
            + {{ config(materialized='incremental_ext', partition_by={'field': 'day'}) }}"#]],
    );
    check(
        "{{ config(
  materialized='incremental_ext',
  copy_partitions=true,
) }}
select 1",
        fixes,
        expect![[r#"
            Remove `copy_partitions`
            -   copy_partitions=true,"#]],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      materialized: incremental_ext
      partition_by:
        copy_partitions: true
        field: id
",
        fixes,
        expect![[r#"
            Remove `copy_partitions`
            -         copy_partitions: true"#]],
    );
    check(
        "select 1
//- dbt_project.yml
name: shop
models:
  shop:
    m:
      +materialized: incremental_ext
      +copy_partitions: true
",
        fixes,
        expect![[r#"
            Remove `copy_partitions`
            -       +copy_partitions: true"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  unique_key='day',
  execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}]}) }} select @d as day",
        fixes,
        expect![[r#"
            Remove `unique_key`
            -   unique_key='day',
            Set `incremental_strategy` to `merge`
            + {{ config(materialized='incremental_ext', incremental_strategy='merge', partition_by={'field': 'day'},"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', merge_skip_unchanged=true) }} select 1",
        fixes,
        expect![[r#"
            Remove `merge_skip_unchanged`
            + {{ config(materialized='incremental_ext') }} select 1"#]],
    );
}

#[test]
fn keeping_one_of_several() {
    check(
        "{{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'n': 1}], 'variable_set_sql': 'select 1 as n', 'variable_set_types': {'n': 'INT64'}}) }}
select @n",
        fixes,
        expect![[r#"
            Keep only `variable_set_values`
            + {{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'n': 1}], 'variable_set_types': {'n': 'INT64'}}) }}
            Keep only `variable_set_sql`
            + {{ config(materialized='incremental_ext', execute_ext={'variable_set_sql': 'select 1 as n'}) }}"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, stable_columns=['n'], unstable_columns=['id']) }}
select 1 as id, 2 as n",
        fixes,
        expect![[r#"
            Keep only `stable_columns`
            + {{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, stable_columns=['n']) }}
            Keep only `unstable_columns`
            + {{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, unstable_columns=['id']) }}"#]],
    );
}

#[test]
fn misspellings() {
    check(
        "{{ config(materialised='table') }} select 1",
        fixes,
        expect![[r#"
            Change to `materialized`
            + {{ config(materialized='table') }} select 1
            Remove `materialised`
            + {{ config() }} select 1
            leaves jinja-error"#]],
    );
    check(
        "select * from {{ ref('ordres') }}",
        fixes,
        expect![[r#"
            Change to `orders`
            + select * from {{ ref('orders') }}"#]],
    );
    check(
        "select * from {{ source('raw', 'evnts') }}",
        fixes,
        expect![[r#"
            Change to `events`
            + select * from {{ source('raw', 'events') }}"#]],
    );
    check(
        "{{ config(materialized='tabel') }} select 1",
        fixes,
        expect![[r#"
            Change to `table`
            + {{ config(materialized='table') }} select 1"#]],
    );
    check(
        "select o.totl from {{ ref('orders') }} o",
        fixes,
        expect![[r#"
            Change to `total`
            + select o.total from {{ ref('orders') }} o"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'worker_pool_sise': 1}) }} select 1",
        fixes,
        expect![[r#"
            Change to `worker_pool_size`
            + {{ config(materialized='script', execute_ext={'worker_pool_size': 1}) }} select 1
            Remove `worker_pool_sise`
            + {{ config(materialized='script', execute_ext={}) }} select 1"#]],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      materialized: incremental
      unique_key: di
",
        fixes,
        expect![[r#"
            Change to `id`
            +       unique_key: id"#]],
    );
    check(
        "select {{ var('frist_day') }}",
        fixes,
        expect![[r#"
            Change to `first_day`
            + select {{ var('first_day') }}"#]],
    );
    check(
        "select {{ cnets('1') }}",
        fixes,
        expect![[r#"
            Change to `cents`
            + select {{ cents('1') }}"#]],
    );
}

#[test]
fn parameters() {
    check(
        "FAN
select @stroe as id, @region",
        fixes,
        expect![[r#"
            Change to `store`
            + select @store as id, @region
            Add `stroe` to each set
            +   'variable_set_values': [{'store': 1, 'region': 'us', 'stroe': ''}, {'store': 2, 'region': 'eu', 'stroe': ''}],
            leaves unused-parameter"#]],
    );
    check(
        "FAN
select @store as id, @region, @country",
        fixes,
        expect![[r#"
            Add `country` to each set
            +   'variable_set_values': [{'store': 1, 'region': 'us', 'country': ''}, {'store': 2, 'region': 'eu', 'country': ''}],"#]],
    );
    check(
        "FAN
select @store as id",
        fixes,
        expect![[r#"
            Remove `region` from each set
            +   'variable_set_values': [{'store': 1}, {'store': 2}]}) }}"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'a': 1, 'b': 2}, {'a': 2}]}) }}
select @a, @b",
        fixes,
        expect![[r#"
            Add `b` to this set
            + {{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'a': 1, 'b': 2}, {'a': 2, 'b': 2}]}) }}"#]],
    );
    check(
        "select @a, @b
//- models/m.yml
models:
- name: m
  config:
    materialized: script
    execute_ext:
      variable_set_values:
      - a: 1
      - {a: 2}
",
        fixes,
        expect![[r#"
            Change to `@a`
            + select @a, @a
            Add `b` to each set
            +         b: ''
            +       - {a: 2, b: ''}"#]],
    );
    check(
        "{{ config(materialized='incremental_ext') }} select @a",
        fixes,
        expect![[r#"
            Add a variable set with `a`
            + {{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'a': ''}]}) }} select @a"#]],
    );
    check(
        "OVERWRITE
select @dt as day",
        fixes,
        expect![[r#"
            Change to `d`
            + select @d as day"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'@a': 1}]}) }} select @a",
        fixes,
        expect![[r#"
            Change to `a`
            + {{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'a': 1}]}) }} select @a"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-01'}]}) }} select @d as day",
        fixes,
        expect![[r#"
            Remove this set
            +   execute_ext={'variable_set_values': [{'d': '2026-09-01'}]}) }} select @d as day"#]],
    );
}

#[test]
fn values() {
    check(
        "{{ config(materialized='table', execute_ext={'variable_set_values': [{'n': 1}]}) }} select @n",
        fixes,
        expect![[r#"
            Set `materialized` to `incremental_ext`
            + {{ config(materialized='incremental_ext', execute_ext={'variable_set_values': [{'n': 1}]}) }} select @n
            Remove `execute_ext`
            + {{ config(materialized='table') }} select @n
            leaves unbound-parameter"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'worker_pool_size': '4'}) }} select 1",
        fixes,
        expect![[r#"
            Change to 4
            + {{ config(materialized='script', execute_ext={'worker_pool_size': 4}) }} select 1"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'worker_pool_size': 5000}) }} select 1",
        fixes,
        expect![[r#"
            Change to 1024
            + {{ config(materialized='script', execute_ext={'worker_pool_size': 1024}) }} select 1"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='append') }} select 1",
        fixes,
        expect![[r#"
            Change to `merge`
            + {{ config(materialized='incremental_ext', incremental_strategy='merge') }} select 1
            Change to `insert_overwrite`
            + {{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite') }} select 1
            leaves overwrite-partition overwrite-parameter"#]],
    );
    check(
        "{{ config(materialized='table', full_refresh='false') }} select 1",
        fixes,
        expect![[r#"
            Change to `false`
            + {{ config(materialized='table', full_refresh=false) }} select 1"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_values': {'n': 1}}) }} select @n",
        fixes,
        expect![[r#"
            Put it in a list
            + {{ config(materialized='script', execute_ext={'variable_set_values': [{'n': 1}]}) }} select @n"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_values': [{'n': 'a'}], 'variable_set_types': {'n': 'VARCHAR'}}) }} select @n",
        fixes,
        expect![[r#"
            Change to `STRING`
            + {{ config(materialized='script', execute_ext={'variable_set_values': [{'n': 'a'}], 'variable_set_types': {'n': 'STRING'}}) }} select @n"#]],
    );
}

#[test]
fn lints() {
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': 4}) }} select @d as day",
        fixes,
        expect![[r#"
            Remove `worker_pool_size`
            +   execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}]}) }} select @d as day
            Set `insert_overwrite_mode` to `scalability`
            +   execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': 4},
            +   insert_overwrite_mode='scalability') }} select @d as day"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true) }}
select * from {{ source('raw', 'events') }}",
        fixes,
        expect![[r#"
            Add `payload` to `unstable_columns`
            + {{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, unstable_columns=['payload']) }}"#]],
    );
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, stable_columns=['day', 'payload']) }}
select * from {{ source('raw', 'events') }}",
        fixes,
        expect![[r#"
            Remove `payload`
            + {{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, stable_columns=['day']) }}"#]],
    );
    check(
        "SCRIPT
create or replace table d.stage as select @n as n;
insert into {{ this }} select * from d.stage",
        fixes,
        expect![[r#"
            Stage in a temporary table
            + create temp table _staged as select @n as n;
            + insert into {{ this }} select * from _staged"#]],
    );
    check(
        "FAN
select @store as id, @region
{% if is_incremental() %}
where false
{% endif %}
",
        fixes,
        expect![[r#"
            Remove what never runs
            - {% if is_incremental() %}
            - where false
            - {% endif %}"#]],
    );
}

#[test]
fn sql() {
    check(
        "select 1 == 1",
        fixes,
        expect![[r#"
            Change to `=`
            + select 1 = 1"#]],
    );
    check(
        "select 1 union select 2",
        fixes,
        expect![[r#"
            Change to `union distinct`
            + select 1 union distinct select 2
            Change to `union all`
            + select 1 union all select 2"#]],
    );
    check(
        "select 1 as a abs(2) as c",
        fixes,
        expect![[r#"
            Change to `a,`
            + select 1 as a, abs(2) as c"#]],
    );
    check(
        "select f(1, ) from t",
        fixes,
        expect![[r#"
            Remove this comma
            + select f(1 ) from t"#]],
    );
    check(
        "select 1 as order from t",
        fixes,
        expect![[r#"
            Change to `` `order` ``
            + select 1 as `order` from t"#]],
    );
}
