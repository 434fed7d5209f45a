use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};
use crate::ide::{self, ActionKind};

/// The file after the action of that kind, which must leave the project without findings.
fn applied(mut fixture: Fixture, kind: ActionKind) -> String {
    let actions = ide::actions(&fixture.analysis, fixture.span);
    let Some(action) = actions.iter().find(|it| it.kind == kind) else { return "none".into() };
    let edited = action.change.edits.iter().map(|it| it.span.file).dedup();
    let edited = edited.map(|file| action.change.apply(file, fixture.text(file)));
    let text = edited.chain(action.change.created.iter().map(|it| it.1.clone())).join("");
    fixture.apply(&action.change);
    assert_eq!(fixture.findings(), [], "{text}");
    assert!(ide::actions(&fixture.analysis, fixture.span).iter().all(|it| it.kind != kind));
    format!("{}\n{text}", action.title)
}

fn fan_out(fixture: Fixture) -> String {
    applied(fixture, ActionKind::Refactor)
}

fn properties(fixture: Fixture) -> String {
    applied(fixture, ActionKind::Source)
}

#[test]
fn the_new_filter_takes_the_place_of_the_old() {
    check(
        r#"{{ config(materialized="incremental", partition_by={"field": "day"}) }}
with recent as (
  select * from {{ ref("orders") }}
  {% if is_incremental() %} where day between current_date() - 3 and current_date() {% endif %}
)
select day, sum(total) as total from recent group by day"#,
        fan_out,
        expect![[r#"
            Convert to a fan-out over `day`
            {{ config(materialized="incremental_ext", partition_by={"field": "day"}, incremental_strategy='insert_overwrite', execute_ext={'variable_set_sql': 'select day from unnest([date_sub(current_date(), interval 1 day), current_date()]) as day'}) }}
            with recent as (
              select * from {{ ref("orders") }}
              where day = @day
            )
            select day, sum(total) as total from recent group by day"#]],
    );
    check(
        "{{ config(
    materialized='incremental',
    unique_key='id',
    partition_by={'field': 'day', 'data_type': 'date'},
) }}
select * from {{ source('raw', 'events') }}
{% if is_incremental() %}
where day > (select max(day) from {{ this }})
{% endif %}
",
        fan_out,
        expect![[r#"
            Convert to a fan-out over `day`
            {{ config(
                materialized='incremental_ext',
                unique_key='id',
                partition_by={'field': 'day', 'data_type': 'date'},
                execute_ext={'variable_set_sql': 'select day from unnest([date_sub(current_date(), interval 1 day), current_date()]) as day'},
            ) }}
            select * from {{ source('raw', 'events') }}
            where day = @day
        "#]],
    );
    check(
        "{{ config(
    materialized='incremental',
    incremental_strategy='insert_overwrite',
    partitions=['current_date()'],
    partition_by={'field': 'day', 'copy_partitions': true}
) }}
select date(e.ts) as day, count(*) as n from {{ source('raw', 'events') }} e
where ok {% if is_incremental() %} and ts >= _dbt_max_partition {% endif %}
group by 1
",
        fan_out,
        expect![[r#"
            Convert to a fan-out over `day`
            {{ config(
                materialized='incremental_ext',
                incremental_strategy='insert_overwrite',
                partition_by={'field': 'day'},
                execute_ext={'variable_set_sql': 'select day from unnest([date_sub(current_date(), interval 1 day), current_date()]) as day'}
            ) }}
            select date(e.ts) as day, count(*) as n from {{ source('raw', 'events') }} e
            where ok and date(e.ts) = @day
            group by 1
        "#]],
    );
}

#[test]
fn a_query_that_needs_other_days_is_filtered_at_its_end() {
    check(
        "{{ config(
    materialized='incremental',
    partition_by={'field': 'ts', 'data_type': 'timestamp', 'granularity': 'month'},
) }}
with e as (
  select * from {{ source('raw', 'events') }}
  {% if is_incremental() %}
  where day > current_date() - 7
  {% else %}
  where day > '2020-01-01'
  {% endif %}
)
select ts, lag(id) over (order by ts) as previous from e",
        fan_out,
        expect![[r#"
            Convert to a fan-out over `ts`
            {{ config(
                materialized='incremental_ext',
                partition_by={'field': 'ts', 'data_type': 'timestamp', 'granularity': 'month'},
                incremental_strategy='insert_overwrite',
                execute_ext={'variable_set_sql': 'select ts from unnest([date_sub(date_trunc(current_date(), month), interval 1 month), date_trunc(current_date(), month)]) as ts'},
            ) }}
            with e as (
              select * from {{ source('raw', 'events') }}
              where day > '2020-01-01'
            )
            select * from (
            select ts, lag(id) over (order by ts) as previous from e
            )
            where ts >= timestamp(date_trunc(@ts, month)) and ts < timestamp(date_add(date_trunc(@ts, month), interval 1 month))
        "#]],
    );
    check(
        "select ts from {{ source('raw', 'events') }} {% if is_incremental() and true %} limit 1 {% endif %}
//- models/m.yml
models:
- name: m
  config:
    materialized: incremental
    incremental_strategy: delete+insert
    unique_key: ts
    partition_by: {field: ts, data_type: datetime, granularity: hour}
",
        fan_out,
        expect![[r#"
            Convert to a fan-out over `ts`
            {{ config(
                materialized='incremental_ext',
                incremental_strategy='insert_overwrite',
                unique_key=none,
                execute_ext={'variable_set_sql': 'select ts from unnest([datetime_sub(datetime_trunc(current_datetime(), hour), interval 1 hour), datetime_trunc(current_datetime(), hour)]) as ts'}
            ) }}

            select * from (
            select ts from {{ source('raw', 'events') }} {% if false and true %} limit 1 {% endif %}
            )
            where ts >= datetime_trunc(@ts, hour) and ts < datetime_add(datetime_trunc(@ts, hour), interval 1 hour)
"#]],
    );
}

#[test]
fn only_a_model_partitioned_by_the_time_of_its_rows_is_converted() {
    for day in ["current_date()", "date('{{ var('first_day') }}')", "cast('2026-01-01' as date)"] {
        let config = "{{ config(materialized='incremental', partition_by={'field': 'day'}) }}";
        assert_eq!(fan_out(Fixture::new(&format!("{config} select {day} as day from t"))), "none");
    }
    check("{{ config(materialized='incremental') }} select 1 as id", fan_out, expect!["none"]);
    check(
        "{{ config(materialized='table', partition_by={'field': 'day'}) }} select * from {{ ref('orders') }}",
        fan_out,
        expect!["none"],
    );
}

#[test]
fn a_microbatch_and_a_config_in_a_branch_are_left_alone() {
    check(
        "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
  begin='2026-01-01', batch_size='day', partition_by={'field': 'day'}) }} select day from t",
        fan_out,
        expect!["none"],
    );
    check(
        "{% if true %}{{ config(materialized='incremental', partition_by={'field': 'day'}) }}
{% else %}{{ config(materialized='table') }}{% endif %} select day from t",
        fan_out,
        expect!["none"],
    );
}

#[test]
fn generating_properties() {
    check(
        "select id, items, 1 as `on`, f(id) as x from {{ ref('orders') }}",
        properties,
        expect![[r#"
            Generate properties YAML for `m`
            version: 2

            models:
              - name: m
                description: ""
                columns:
                  - name: id
                    data_type: int64
                    description: ""
                  - name: items
                    data_type: array
                    description: ""
                  - name: items.sku
                    data_type: string
                    description: ""
                  - name: items.quantity
                    data_type: int64
                    description: ""
                  - name: "on"
                    data_type: int64
                    description: ""
                  - name: x
                    description: ""
        "#]],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    columns:
    - name: n # kept
      description: Mine.
sources: []
",
        properties,
        expect![[r#"
            Add 1 column to the properties of `m`
            models:
              - name: m
                columns:
                - name: n # kept
                  description: Mine.
                - name: id
                  data_type: int64
                  description: ""
            sources: []
        "#]],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    description: Mine.
",
        properties,
        expect![[r#"
            Add 2 columns to the properties of `m`
            models:
              - name: m
                description: Mine.
                columns:
                  - name: id
                    data_type: int64
                    description: ""
                  - name: "n"
                    data_type: int64
                    description: ""
        "#]],
    );
    check(
        "select 1 as id
//- models/m.yml
version: 2
",
        properties,
        expect![[r#"
            Generate properties YAML for `m`
            version: 2
            models:
              - name: m
                description: ""
                columns:
                  - name: id
                    data_type: int64
                    description: ""
        "#]],
    );
}
