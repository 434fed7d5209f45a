use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};
use crate::ide::{SymbolKind, completions};

/// What a client would show for the word so far, as the text that each item inserts.
fn items(fixture: Fixture) -> String {
    let (position, text) = (fixture.position(), fixture.text(fixture.span.file));
    let items = completions(&fixture.analysis, position).into_iter().filter(|item| {
        let typed = &text[item.range.start()..position.offset];
        let is_common = matches!(item.kind, SymbolKind::Function | SymbolKind::Keyword);
        item.label.starts_with(typed) && !(is_common && typed.is_empty())
    });
    items.map(|item| item.text).join(" | ")
}

#[test]
fn config_keys() {
    check("{{ config(mat$0", items, expect!["materialized="]);
    check(
        "{{ config(
  materialized='incremental_ext'
  ex$0
) }}
select 1",
        items,
        expect!["execute_ext="],
    );
    check(
        "{{ config(execute_ext={$0}) }}",
        items,
        expect![
            "'variable_set_values':  | 'variable_set_relation':  | 'variable_set_sql':  | 'variable_set_types':  | 'worker_pool_size': "
        ],
    );
    check(
        "{{ config(execute_ext={'variable_set_$0",
        items,
        expect![
            "variable_set_values | variable_set_relation | variable_set_sql | variable_set_types"
        ],
    );
    check(
        "{{ config(partition_by={'field': 'day', '$0'}) }}",
        items,
        expect!["data_type | granularity | range | time_ingestion_partitioning | copy_partitions"],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      execute_ext:
        $0
",
        items,
        expect![
            "variable_set_values:  | variable_set_relation:  | variable_set_sql:  | variable_set_types:  | worker_pool_size: "
        ],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config: {merge_$0}
",
        items,
        expect![
            "merge_skip_unchanged:  | merge_keys_move:  | merge_update_columns:  | merge_exclude_columns: "
        ],
    );
    check(
        "//- dbt_project.yml
name: shop
models:
  shop:
    +ins$0
",
        items,
        expect!["+insert_overwrite_mode: "],
    );
    check(
        "//- dbt_project.yml
name: shop
models:
  shop:
    or$0
",
        items,
        expect!["orders: "],
    );
}

#[test]
fn keys_that_others_exclude_are_left_out() {
    check(
        "{{ config(execute_ext={'variable_set_sql': 'select 1', $0}) }}",
        items,
        expect!["'worker_pool_size': "],
    );
    check("{{ config(stable_columns=['a'], un$0) }}", items, expect!["unique_key="]);
    check("{{ config(incremental_strategy='insert_overwrite', un$0) }}", items, expect![""]);
    check(
        "{{ config(materialized='incremental_ext', partition_by={'field': 'day', $0}) }}",
        items,
        expect!["'data_type':  | 'granularity':  | 'range': "],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      execute_ext:
        variable_set_values: [{n: 1}]
        $0
",
        items,
        expect!["variable_set_types:  | worker_pool_size: "],
    );
}

#[test]
fn config_values() {
    check(
        "{{ config(materialized='$0') }}",
        items,
        expect![
            "incremental_ext | script | view | table | incremental | ephemeral | materialized_view"
        ],
    );
    check(
        "{{ config(materialized='incremental_ext', incremental_strategy=$0) }}",
        items,
        expect!["'merge' | 'insert_overwrite'"],
    );
    check("{{ config(merge_skip_unchanged=$0) }}", items, expect!["true | false"]);
    check(
        "{{ config(unique_key=['id', '$0']) }}
select 1 as id, 2 as n",
        items,
        expect!["n"],
    );
    check(
        "{{ config(execute_ext={'variable_set_types': {'a': 'DA$0'}}) }}",
        items,
        expect!["DATE | DATETIME"],
    );
    check(
        "{{ config(execute_ext={'variable_set_relation': $0}) }}",
        items,
        expect!["ref('orders') | ref('stores') | ref('history') | source('raw', 'events')"],
    );
    check(
        "{{ config(execute_ext={'variable_set_values': [{'a': 1, 'b': 2}, {'a': 2, $0}]}) }} select @c",
        items,
        expect!["'b':  | 'c': "],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      insert_overwrite_mode: $0
",
        items,
        expect!["consistency | scalability"],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    columns:
      - name: id
      - name: $0
",
        items,
        expect!["n"],
    );
}

#[test]
fn parameters() {
    check(
        "FAN
select @$0",
        items,
        expect!["@store | @region"],
    );
    check(
        "FAN
select * from t where (store = @st$0 and {{ broken",
        items,
        expect!["@store"],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_relation': ref('stores')}) }} select @$0",
        items,
        expect!["@store | @region"],
    );
    check(
        "select @$0
//- models/m.yml
models:
- name: m
  config: {materialized: script, execute_ext: {variable_set_sql: 'select 1 as n'}}",
        items,
        expect!["@n"],
    );
    check(
        "FAN
select '@$0'",
        items,
        expect![""],
    );
}

#[test]
fn nodes_macros_vars_and_docs() {
    check("select * from {{ ref('$0", items, expect!["orders | stores | history"]);
    check("select * from {{ ref($0) }}", items, expect!["'orders' | 'stores' | 'history'"]);
    check("{{ source('$0') }}", items, expect!["raw"]);
    check("{{ source('raw', '$0') }}", items, expect!["events"]);
    check("{{ var('$0') }}", items, expect!["first_day"]);
    check("select {{ ce$0", items, expect!["cents"]);
    check("select {{ tools.$0 }}", items, expect!["pad"]);
    check("select {{ cents('a', sc$0) }}", items, expect!["scale="]);
    check("{% set limits = 3 %}{{ lim$0 }}", items, expect!["limits"]);
    check("{% if x %} a {% end$0", items, expect!["endif"]);
    check(
        r#"select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    description: "{{ doc('$0') }}"
"#,
        items,
        expect!["about_orders"],
    );
    check(
        "with recent as (select 1) select * from $0",
        items,
        expect![
            "recent | {{ ref('orders') }} | {{ ref('stores') }} | {{ ref('history') }} | {{ source('raw', 'events') }}"
        ],
    );
}

#[test]
fn the_gateway() {
    check(
        "{{ adapter.gateway_$0 }}",
        items,
        expect![
            "gateway_ensure | gateway_get_checkpoint | gateway_set_checkpoint | gateway_change_metadata_pooler | gateway_get_affected_partitions"
        ],
    );
    check(
        "{{ gateway_$0 }}",
        items,
        expect![
            "gateway_ensure | gateway_get_checkpoint | gateway_set_checkpoint | gateway_change_metadata_pooler | gateway_get_affected_partitions | gateway_pool_change_metadata"
        ],
    );
    check("{{ config(enable_changet$0) }}", items, expect!["enable_changetracking="]);
    check(
        r#"//- dbt_project.yml
name: shop
on-run-start:
  - "{{ gateway_po$0 }}"
"#,
        items,
        expect!["gateway_pool_change_metadata"],
    );
    check(
        "//- models/m.yml
sources:
- name: s
  tables:
  - name: t
    meta:
      $0
",
        items,
        expect!["enable_changetracking: "],
    );
}

#[test]
fn columns() {
    check(
        "select o.$0 from {{ ref('orders') }} o",
        items,
        expect!["id | store | total | day | items | address"],
    );
    check(
        "select $0 from {{ source('raw', 'events') }} e join {{ ref('stores') }} s on true",
        items,
        expect!["id | payload | day | store | region | e | s"],
    );
    check(
        "with c as (select * except (items, address) from {{ ref('orders') }}) select c.$0 from c",
        items,
        expect!["id | store | total | day"],
    );
    check(
        "select i.$0 from {{ ref('orders') }}, unnest(items) i",
        items,
        expect!["sku | quantity"],
    );
    check("select address.$0 from {{ ref('orders') }}", items, expect!["city"]);
    check(
        "select * except ($0) from {{ ref('orders') }}",
        items,
        expect!["id | store | total | day | items | address"],
    );
    check(
        "select 1 from {{ ref('orders') }} o where {% if false %} o.t$0 {% endif %}",
        items,
        expect!["total"],
    );
    check(
        "select {{ cents('total') }}, o.$0 from {{ ref('orders') }} o where {{ nope(",
        items,
        expect!["id | store | total | day | items | address"],
    );
    check(
        "select h.$0 from {{ ref('history') }} h",
        items,
        expect!["store | region | dbt_scd_id | dbt_updated_at | dbt_valid_from | dbt_valid_to"],
    );
    check(
        "select e.$0 from {{ ref('e') }} e
//- models/e.sql
{{ config(materialized='ephemeral') }} select id from {{ ref('orders') }}",
        items,
        expect!["id"],
    );
    check("select date_tr$0", items, expect!["date_trunc"]);
    check("SELECT date_trunc(day, MON$0", items, expect!["MONTH"]);
}

#[test]
fn stored_schemas() {
    check(
        r#"select e.$0 from {{ source('raw', 'events') }} e
//- target/catalog.json
{"sources": {"source.shop.raw.events": {"columns": {"till": {"type": "STRING"}}}}}"#,
        items,
        expect!["till | id | payload | day"],
    );
    check(
        "select e.$0 from {{ source('raw', 'events') }} e
//- target/catalog.json
{broken",
        items,
        expect!["id | payload | day"],
    );
}

#[test]
fn refreshed_schemas_reach_downstream_and_raise_no_error() {
    let mut fixture = Fixture::new(
        "select s.till$0 from {{ ref('staged') }} s where s.gone
//- models/staged.sql
select * from {{ source('raw', 'events') }}",
    );
    let project = fixture.analysis.project();
    let table = project.node(project.named("events")[0]).table();
    let columns = vec![crate::base::Column::new("till_id", crate::base::ScalarType::Int64)];
    assert_eq!(completions(&fixture.analysis, fixture.position()).len(), 3);
    crate::analysis::store_schemas(project, [(table, columns)]).unwrap();
    fixture.apply(&crate::ide::SourceChange::default());
    assert_eq!(fixture.findings(), []);
    assert_eq!(items(fixture), "till_id");
}
