//! The rules of `check` that need names and columns. Each has models that it must leave alone.

use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};

fn findings(fixture: Fixture) -> String {
    let show = |it: &crate::base::Diagnostic| {
        format!(
            "{} {} at {}: {}",
            it.severity.as_str(),
            it.code,
            fixture.place(it.span),
            it.message
        )
    };
    fixture.findings().iter().map(show).join("\n")
}

#[test]
fn an_overwrite_that_reads_everything() {
    check(
        "OVERWRITE
select * from {{ source('raw', 'events') }}",
        findings,
        expect![
            "warning unfiltered-read at m.sql:3 {{ source('raw', 'events') }}: each set of `m` reads all of `events`, to keep one partition"
        ],
    );
    check(
        "OVERWRITE
select @d as day, count(*) as n from {{ ref('orders') }}",
        findings,
        expect![
            "warning unfiltered-read at m.sql:3 {{ ref('orders') }}: each set of `m` reads all of `orders`, to keep one partition"
        ],
    );
    check(
        "OVERWRITE
select day from {{ ref('orders') }} where day = @d union all select day from {{ source('raw', 'events') }}",
        findings,
        expect!["warning unfiltered-read at m.sql:3 {{ source('raw', 'events') }}: each set of `m` reads all of `events`, to keep one partition"],
    );
}

#[test]
fn overwrites_that_filter() {
    check(
        "OVERWRITE
with a as (select * from {{ source('raw', 'events') }}) select * from a where day = @d",
        findings,
        expect![""],
    );
    check(
        "OVERWRITE
select e.day from {{ source('raw', 'events') }} e left join {{ ref('orders') }} o using (id) where e.day = @d",
        findings,
        expect![""],
    );
    check(
        "OVERWRITE
select day, (select max(total) from {{ ref('orders') }}) as top from {{ source('raw', 'events') }} where day = @d",
        findings,
        expect![""],
    );
    check(
        "OVERWRITE
select @d as day, * from {{ ref('stores') }}",
        findings,
        expect![""],
    );
    check(
        "OVERWRITE
select * from {{ ref('e') }} where day between @d and @d
//- models/e.sql
{{ config(materialized='ephemeral') }} select * from {{ source('raw', 'events') }}",
        findings,
        expect![""],
    );
    check(
        "OVERWRITE
with p as (select date(@d) as d) select e.* from {{ source('raw', 'events') }} e join p on e.day = p.d",
        findings,
        expect![""],
    );
}

#[test]
fn a_parameter_in_a_definition() {
    check(
        "SCRIPT
create or replace view d.v as select @n as n",
        findings,
        expect![
            "error parameter-in-definition at m.sql:2 @n: BigQuery allows no parameter in a view, so `@n` has no value"
        ],
    );
    check(
        "SCRIPT
create temp function f(x int64) as (x + @n); select f(1)",
        findings,
        expect![
            "error parameter-in-definition at m.sql:2 @n: BigQuery allows no parameter in a function's body, so `@n` has no value"
        ],
    );
    check(
        "FAN
{% call set_sql_header(config) %}create temp function f() as (@store);{% endcall %}
select f() as id, @region",
        findings,
        expect![
            "error parameter-in-definition at m.sql:4 @store: BigQuery allows no parameter in a function's body, so `@store` has no value"
        ],
    );
    check(
        "SCRIPT
create temp function f(x int64) as (x + 1); create temp table t as select f(@n) as n",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='view') }} select @n",
        findings,
        expect![
            "error unbound-parameter at m.sql:1 @n: `@n` has no value: BigQuery allows no parameter in a view"
        ],
    );
}

#[test]
fn a_pool_that_consistency_ignores() {
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': 4}) }} select @d as day",
        findings,
        expect!["warning ignored-pool-size at m.sql:2 'worker_pool_size': `worker_pool_size` is ignored: in `consistency` mode, sets run one at a time"],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  insert_overwrite_mode='consistency', execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': -1}) }} select @d as day",
        findings,
        expect!["warning ignored-pool-size at m.sql:2 'worker_pool_size': `worker_pool_size` is ignored: in `consistency` mode, sets run one at a time"],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': 0}) }} select @d as day",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': 1}) }} select @d as day",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={'field': 'day'},
  insert_overwrite_mode='scalability', execute_ext={'variable_set_values': [{'d': '2026-09-01'}, {'d': '2026-09-02'}], 'worker_pool_size': 4}) }} select @d as day",
        findings,
        expect![""],
    );
}

#[test]
fn columns_that_cannot_be_compared() {
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true) }} select id, payload from {{ source('raw', 'events') }}",
        findings,
        expect![
            "warning incomparable-column at m.sql:1 merge_skip_unchanged: BigQuery cannot compare `payload`, which holds JSON"
        ],
    );
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, stable_columns=['n', 'g']) }} select 1 as id, 2 as n, struct(st_geogpoint(1, 2) as p) as g",
        findings,
        expect![
            "warning incomparable-column at m.sql:1 'g': BigQuery cannot compare `g`, which holds GEOGRAPHY"
        ],
    );
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true, unstable_columns=['payload']) }} select * from {{ source('raw', 'events') }}",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='incremental_ext', unique_key='id', merge_skip_unchanged=true) }} select id, to_json_string(payload) as payload from {{ source('raw', 'events') }}",
        findings,
        expect![""],
    );
}

#[test]
fn columns_that_the_model_lacks() {
    check(
        "{{ config(materialized='incremental', unique_key='key', partition_by={'field': 'dya'}, cluster_by=['ID', 'shop']) }}
select * from {{ ref('orders') }}",
        findings,
        expect![[r#"
            error unknown-column at m.sql:1 'key': the model has no column `key` for its `unique_key`
            error unknown-column at m.sql:1 'dya': the model has no column `dya` to partition by
            error unknown-column at m.sql:1 'shop': the model has no column `shop` to cluster by"#]],
    );
    check(
        "{{ config(materialized='incremental', unique_key='key', cluster_by='shop') }} select * from {{ source('raw', 'events') }}",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='incremental', unique_key='concat(id, store)', cluster_by='id, `store`') }} select * from {{ ref('orders') }}",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='view', unique_key='key', cluster_by='shop') }} select 1 as id",
        findings,
        expect![""],
    );
}

#[test]
fn a_script_that_stages_into_a_shared_table() {
    check(
        "SCRIPT
create or replace table d.stage as select @n as n;
insert into {{ this }} select * from d.stage",
        findings,
        expect![
            "warning shared-staging at m.sql:2 d.stage: every set stages into `stage`, so sets that run at once replace each other's rows"
        ],
    );
    check(
        "SCRIPT
truncate table d.stage; insert d.stage select @n; insert {{ this }} select * from d.stage",
        findings,
        expect![
            "warning shared-staging at m.sql:2 d.stage: every set stages into `stage`, so sets that run at once replace each other's rows"
        ],
    );
    check(
        "SCRIPT
delete d.stage where true; insert d.stage select @n; insert {{ this }} select * from d.stage",
        findings,
        expect![
            "warning shared-staging at m.sql:2 d.stage: every set stages into `stage`, so sets that run at once replace each other's rows"
        ],
    );
    check(
        "SCRIPT
create table if not exists {{ this }} (n int64);
create or replace temp table s as select @n as n;
delete {{ this }} where n = @n; insert {{ this }} select * from s; drop table s",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='script') }} create or replace table d.stage as select 1 as n",
        findings,
        expect![""],
    );
}

#[test]
fn unknown_columns() {
    check(
        "select totl, o.nope, address.zip from {{ ref('orders') }} o",
        findings,
        expect![[r#"
            error unknown-column at m.sql:1 totl: there is no column `totl` here
            error unknown-column at m.sql:1 nope: `o` has no column `nope`
            error unknown-column at m.sql:1 zip: `address` has no column `zip`"#]],
    );
    check(
        "with c as (select * except (total) from {{ ref('orders') }}) select total from c",
        findings,
        expect!["error unknown-column at m.sql:1 total: there is no column `total` here"],
    );
    check(
        "select regoin from {{ ref('stores') }}",
        findings,
        expect!["error unknown-column at m.sql:1 regoin: there is no column `regoin` here"],
    );
    check(
        "{{ config(materialized='incremental') }} select {% if is_incremental() %} id {% else %} di {% endif %} from {{ ref('orders') }}",
        findings,
        expect![
            "warning unknown-column at m.sql:1 di: on a first run or a full refresh, there is no column `di` here"
        ],
    );
}

#[test]
fn columns_that_are_not_certain_to_be_missing() {
    check("select 1 as a, a + 1 as b from {{ ref('orders') }} where b > 1", findings, expect![""]);
    check("select nope from {{ source('raw', 'events') }}", findings, expect![""]);
    check("select nope from {{ ref('orders') }}, elsewhere.t", findings, expect![""]);
    check("select dbt_valid_to from {{ ref('history') }}", findings, expect![""]);
    check(
        "{{ config(sql_header='declare since date;') }} select since from {{ ref('orders') }}",
        findings,
        expect![""],
    );
    check(
        "{{ config(materialized='incremental') }} select id from {{ ref('orders') }} where id > (select max(nope) from {{ this }})",
        findings,
        expect![""],
    );
    check(
        "select extra from {{ ref('n') }}
//- models/n.sql
{{ config(materialized='table', post_hook='alter table {{ this }} add column extra int64') }} select 1 as id",
        findings,
        expect![""],
    );
    check(
        "select extra from {{ ref('n') }}
//- models/n.sql
select 1 as id {% if execute %}{{ run_query('select 1').rows[0][0] }}{% endif %}",
        findings,
        expect![""],
    );
    check(
        "select a.zip from {{ source('s', 't') }}
//- models/s.yml
sources: [{name: s, tables: [{name: t, columns: [{name: a, data_type: 'struct<city string>'}]}]}]",
        findings,
        expect![""],
    );
}

#[test]
fn the_configs_of_snapshots_and_tests() {
    check(
        "select 1
//- snapshots/s.sql
{% snapshot s %}{{ config(unique_key='id', strategy='timestamp') }} select 1 as id {% endsnapshot %}",
        findings,
        expect!["error missing-key at s.sql:1 'timestamp': the `timestamp` strategy needs `updated_at`"],
    );
    check(
        "select 1
//- tests/t.sql
{{ config(severity='fatal') }} select 1",
        findings,
        expect!["error invalid-value at t.sql:1 'fatal': `severity` cannot be `fatal`"],
    );
}

#[test]
fn config_keys_that_nothing_reads() {
    check(
        "{{ config(materialised='table', worker_pool_size=2) }} select 1",
        findings,
        expect![[r#"
            warning unknown-key at m.sql:1 materialised: there is no config `materialised`, so this is ignored
            warning unknown-key at m.sql:1 worker_pool_size: `worker_pool_size` is ignored outside `execute_ext`"#]],
    );
    check(
        "{{ config(owner='a', partitioned_by='b', label='c') }} select '{{ config.get('label') }}'",
        findings,
        expect![""],
    );
}

#[test]
fn a_custom_test_materialization_is_reported_once() {
    check(
        "select 1 as id
//- models/m.yml
models: [{name: m, columns: [{name: id, tests: [unique, not_null]}]}]
//- macros/test.sql
{% materialization test, default %}{% endmaterialization %}",
        findings,
        expect![
            "warning unsupported at test.sql:1 test: dbt-fanout does not support the project's own materialization `test`"
        ],
    );
}
