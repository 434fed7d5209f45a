#!/usr/bin/env python3
"""Writes a dbt project of any size, the same each time, that both dbt and dbt-fanout accept.

Each area of 50 models has 5 source tables, 15 staging views, 20 joins, 15 marts (6 incremental,
3 fan-outs), and properties files that describe every column and test every key.
"""

import argparse
import random
from pathlib import Path

AREA = 50
COLUMNS = ["id", "customer_id", "status", "amount", "quantity", "day", "updated_at"]

FILES = {
    "dbt_project.yml": """\
name: bench
profile: bench
vars:
  first_day: "2026-01-01"
  statuses: [placed, shipped, returned]
models:
  bench:
    +materialized: view
    +labels: {team: data}
""",
    "profiles.yml": """\
bench:
  target: dev
  outputs:
    dev:
      type: bigquery
      method: oauth-secrets
      token: x
      project: bench
      dataset: dev
      threads: 4
      api_endpoint: http://127.0.0.1:9
""",
    "macros/money.sql": """\
{% macro money(column, scale=2) -%}
    round(cast({{ column }} as {{ dbt.type_numeric() }}), {{ scale }})
{%- endmacro %}
""",
    "macros/recent.sql": """\
{% macro recent(column) -%}
    {{ column }} >= date '{{ var("first_day") }}'
{%- endmacro %}
""",
    "tests/generic/not_negative.sql": """\
{% test not_negative(model, column_name) %}
select * from {{ model }} where {{ column_name }} < 0
{% endtest %}
""",
    "models/docs.md": "{% docs status %}\nWhere the order is on its way.\n{% enddocs %}\n",
}

STAGING = """\
with source as (
    select * from {{ source('$area', '$first') }}
)

select
    id,
    customer_id,
    lower(trim(status)) as status,
    {{ money('amount') }} as amount,
    coalesce(quantity, 0) as quantity,
    date(created_at) as day,
    updated_at
from source
where not is_deleted
"""

JOIN = """\
with totals as (
    select
        customer_id,
        {% for status in var('statuses') -%}
        sum(if(status = '{{ status }}', amount, 0)) as {{ status }}_amount,
        {% endfor -%}
        max(updated_at) as updated_at
    from {{ ref('$second') }}
    group by customer_id
)

select
    orders.id,
    orders.customer_id,
    orders.status,
    {{ money('orders.amount - totals.returned_amount') }} as amount,
    orders.quantity,
    orders.day,
    greatest(orders.updated_at, totals.updated_at) as updated_at
from {{ ref('$first') }} as orders
left join totals on orders.customer_id = totals.customer_id
where {{ recent('orders.day') }}
"""

MART = """\
{{ config($config) }}

select
    id,
    customer_id,
    status,
    {{ money('amount') }} as amount,
    quantity,
    day,
    updated_at
from {{ ref('$first') }}
where $filter
qualify row_number() over (partition by id order by updated_at desc) = 1
"""

MERGED = "unique_key='id', partition_by={'field': 'day', 'data_type': 'date'}"
TABLE = ("materialized='table', cluster_by=['customer_id']", "{{ recent('day') }}")
INCREMENTAL = (
    f"materialized='incremental', {MERGED}",
    "true\n{% if is_incremental() %}and updated_at > (select max(updated_at) from {{ this }})"
    "{% endif %}",
)
FAN_OUT = (
    f"materialized='incremental_ext', {MERGED},\n"
    "    execute_ext={'variable_set_values': [{'status': 'placed'}, {'status': 'shipped'}]}",
    "status = @status",
)


def properties(name: str, extra_test: str | None) -> str:
    lines = [f"  - name: {name}", f"    description: One row for each order of {name}."]
    lines.append("    columns:")
    for column in COLUMNS:
        text = "\"{{ doc('status') }}\"" if column == "status" else f"The {column} of the order."
        lines += [f"      - name: {column}", f"        description: {text}"]
        if column == "id":
            lines.append("        data_tests: [unique, not_null]")
        elif column == "quantity" and extra_test:
            lines += ["        data_tests:", f"          - {extra_test}"]
    return "\n".join(lines) + "\n"


def area_files(index: int, count: int, upstream: list[str]) -> dict[str, str]:
    """The files of an area with `count` models. Its joins may read `upstream`, which they join."""
    area, pick = f"area_{index}", random.Random(index).choice
    tables = [f"table_{number}" for number in range(5)]
    sources = "".join(f"      - name: {table}\n" for table in tables)
    files = {f"models/{area}/sources.yml": f"sources:\n  - name: {area}\n    tables:\n{sources}"}
    staged: list[str] = []
    for place in range(count):
        extra_test = None
        if place < 15:
            layer, sql, first = "staging", STAGING, pick(tables)
        elif place < 35:
            layer, first = "joined", pick(staged)
            sql = JOIN.replace("$second", pick(staged + upstream[-100:]))
        else:
            config, condition = [TABLE, INCREMENTAL, FAN_OUT, TABLE, INCREMENTAL][place % 5]
            layer, first = "marts", pick(upstream[-20:])
            sql = MART.replace("$config", config).replace("$filter", condition)
            extra_test = "not_negative"
        name = f"{layer}_{index * AREA + place}"
        {"staging": staged, "joined": upstream, "marts": []}[layer].append(name)
        sql = sql.replace("$area", area).replace("$first", first)
        files[f"models/{area}/{layer}/{name}.sql"] = sql
        described = f"models/{area}/{layer}/properties.yml"
        files[described] = files.get(described, "models:\n") + properties(name, extra_test)
    return files


def generate(directory: Path, models: int) -> None:
    files = dict(FILES)
    upstream: list[str] = []
    for index, first in enumerate(range(0, models, AREA)):
        files |= area_files(index, min(AREA, models - first), upstream)
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", type=int)
    options = parser.parse_args()
    generate(options.directory, options.models)
