use expect_test::expect;
use itertools::Itertools;

use super::{Fixture, check};
use crate::base::Span;
use crate::ide;

fn hover(fixture: Fixture) -> String {
    let hover = ide::hover(&fixture.analysis, fixture.position());
    hover.map(|it| it.markdown.replace("\n\n", "\n")).unwrap_or_default()
}

fn signature(fixture: Fixture) -> String {
    let help = ide::signature_help(&fixture.analysis, fixture.position()).unwrap();
    let active = help.active.map_or("", |it| &help.label.as_str()[help.parameters[it]]);
    format!("{} at {active}", help.label)
}

fn hints(fixture: Fixture) -> String {
    let text = fixture.text(fixture.span.file);
    let hints = ide::inlay_hints(&fixture.analysis, Span::new(fixture.span.file, 0..text.len()));
    let before = |offset| text[..offset].rsplit([' ', '{']).next().unwrap();
    hints.iter().map(|hint| format!("{}{}", before(hint.offset), hint.label)).join(", ")
}

#[test]
fn configs() {
    check(
        "{{ config(insert_overwrite_mo$0de='scalability') }}",
        hover,
        expect![[r#"
            **`insert_overwrite_mode`** · string
            Whether an `insert_overwrite` fan-out uses transactions. The default is `consistency`.
            - `consistency`: Each set deletes and inserts in one transaction. Sets run one at a time, whatever `worker_pool_size` says.
            - `scalability`: Sets run in parallel, with no transaction. A set that fails may leave its partition empty."#]],
    );
    check(
        "{{ config(materialized='scr$0ipt'",
        hover,
        expect![[r#"
            `materialized`: **`script`**
            Your own BigQuery script, run once for each variable set."#]],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      execute_ext:
        variable_set_s$0ql: select 1
",
        hover,
        expect![[r#"
            **`variable_set_sql`** · SQL
            A query whose rows are the variable sets. Its columns give the parameters their names and types."#]],
    );
    check(
        "select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    config:
      enable_change$0tracking: true
",
        hover,
        expect![[r#"
            **`enable_changetracking`** · boolean
            Has the gateway's pooler record which partitions of this table change."#]],
    );
}

#[test]
fn parameters() {
    check(
        "FAN
select @sto$0re",
        hover,
        expect![[r#"
            ```sql
            @store INT64
            ```
            In 2 sets: `1`, `2`"#]],
    );
    check(
        "FAN
select $0@region, (",
        hover,
        expect![[r#"
            ```sql
            @region STRING
            ```
            In 2 sets: `us`, `eu`"#]],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_relation': ref('stores')}) }} select @reg$0ion",
        hover,
        expect![[r#"
            ```sql
            @region STRING
            ```
            In 1 set: `north`"#]],
    );
}

#[test]
fn names_in_jinja() {
    check(
        "{{ ref('ord$0ers') }}",
        hover,
        expect![[r#"
            model `orders` · view
            `local.dev.orders`
            One row for each order.
            ```sql
            id INT64
            store INT64
            total FLOAT64
            day DATE
            items ARRAY<STRUCT<sku STRING, quantity INT64>>
            address STRUCT<city STRING>
            ```"#]],
    );
    check(
        "{{ source('r$0aw', 'events') }}",
        hover,
        expect![[r#"
            source `raw` · 1 table
            What the tills send."#]],
    );
    check(
        "{{ source('raw', 'eve$0nts') }}",
        hover,
        expect![[r#"
            source `raw.events`
            `local.raw.events`
            ```sql
            id INT64
            payload JSON
            day DATE
            ```"#]],
    );
    check(
        "{{ ref('hist$0ory') }}",
        hover,
        expect![[r#"
            snapshot `history`
            `local.dev.history`
            ```sql
            store INT64
            region STRING
            dbt_scd_id
            dbt_updated_at
            dbt_valid_from
            dbt_valid_to
            ```"#]],
    );
    check(
        "{{ cen$0ts('a') }}",
        hover,
        expect![[r#"
            ```jinja
            shop.cents(column, scale=100)
            ```
            Turns an amount into cents."#]],
    );
    check(
        "{{ tools.p$0ad(",
        hover,
        expect![[r#"
            ```jinja
            tools.pad(text, width)
            ```"#]],
    );
    check(
        "{{ var('first$0_day') }}",
        hover,
        expect![[r#"
            ```yaml
            first_day: "2026-01-01"
            ```"#]],
    );
    check(
        r#"select 1 as id, 2 as n
//- models/m.yml
models:
  - name: m
    description: "{{ doc('about$0_orders') }}"
"#,
        hover,
        expect!["One row for each order."],
    );
    check(
        "{{ adapter.gateway_get_aff$0ected_partitions() }}",
        hover,
        expect![[r#"
            ```jinja
            adapter.gateway_get_affected_partitions(database, schema, table, start_ts, end_ts, ensure_fresh=true)
            ```
            The ids of the table's partitions that changed in the period. None means all of them, and an empty list no change."#]],
    );
    check(
        "{{ gateway_get_aff$0ected_partitions() }}",
        hover,
        expect![[r#"
            ```jinja
            gateway_get_affected_partitions(relation, start_ts, end_ts, ensure_fresh=true)
            ```
            The ids of the table's partitions that changed in the period. None means all of them, and an empty list no change."#]],
    );
}

#[test]
fn names_in_sql() {
    check(
        "select tot$0al from {{ ref('orders') }}",
        hover,
        expect![[r#"
            ```sql
            total FLOAT64
            ```
            Column of `orders`
            With tax."#]],
    );
    check(
        "with c as (select 1 as n) select * from c$0",
        hover,
        expect![[r#"
            CTE `c`
            ```sql
            n INT64
            ```"#]],
    );
    check(
        "select safe_div$0ide(1, 2)",
        hover,
        expect![[r#"
            ```sql
            SAFE_DIVIDE(x, y)
            ```
            Divides, giving NULL for a zero divisor or on overflow. Gives FLOAT64, or a decimal type for decimal arguments."#]],
    );
    check(
        "select i.sk$0u from {{ ref('orders') }}, unnest(items) i",
        hover,
        expect![[r#"
            ```sql
            sku STRING
            ```
            Column of `m`"#]],
    );
}

#[test]
fn signatures() {
    check("{{ cents('a', $0", signature, expect!["cents(column, scale=100) at scale=100"]);
    check("{{ tools.pad(width=$0) }}", signature, expect!["pad(text, width) at width"]);
    check(
        "select date_diff(a, f(1), $0",
        signature,
        expect!["DATE_DIFF(end, start, part) at part"],
    );
    check(
        "{{ gateway_get_checkpoint('a', $0) }}",
        signature,
        expect![
            "gateway_get_checkpoint(target_database, target_schema, target_table_name) at target_schema"
        ],
    );
}

#[test]
fn inlay_hints() {
    check(
        "FAN
select @store, @region, @store",
        hints,
        expect!["'store': INT64, @store: INT64"],
    );
    check(
        "{{ config(materialized='script', execute_ext={'variable_set_sql': 'select current_date() as d'}) }} select @d",
        hints,
        expect!["@d: DATE"],
    );
}
