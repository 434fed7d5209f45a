"""Gives local-bigquery CHANGES, APPENDS and `enable_change_history`, on DuckLake's snapshots."""

import time
from collections.abc import Callable
from typing import Any

from local_bigquery.catalog import datasets, metadata, names, options, tables
from local_bigquery.engine import database
from local_bigquery.errors import BigQueryError
from local_bigquery.models import Table
from local_bigquery.sql import dialect, rules
from local_bigquery.sql.rules import information_schema
from local_bigquery.sql.translate import Context, translate
from repairs import around
from sqlglot import exp

Reference = tuple[str, str, str]
Listing = tuple[list[str], list[list[Any]]]

FUNCTIONS = ("CHANGES", "APPENDS")
ENABLED = "enableChangeHistory"
HOUR = 3_600_000_000

options.TABLE_OPTIONS["enable_change_history"] = options.Option(
    ENABLED,
    "BOOL",
    lambda node, evaluate: str(evaluate(node)).lower() == "true",
    lambda value: str(value).lower(),
)
for function in FUNCTIONS:
    dialect.BigQueryDialect.Parser.FUNCTION_PARSERS[function] = dialect._table_function(function)


def is_enabled(table: Reference) -> bool:
    stored = metadata.load(Table, *table)
    return bool(stored and stored.dump().get(ENABLED))


@around(information_schema, "table_list")
def list_with_history(list_: Callable[..., Listing], *scope: str) -> Listing:
    columns, rows = list_(*scope)
    rows = [[*row, "YES" if is_enabled((row[0], row[1], row[2])) else "NO"] for row in rows]
    return [*columns, "is_change_history_enabled"], rows


information_schema.VIEWS["TABLES"] = information_schema.table_list


def literal(text: str) -> str:
    return exp.Literal.string(text).sql("duckdb")


def version_before(table: Reference, microseconds: int) -> int:
    """The last snapshot that wrote to the table before that time, or -1.

    A snapshot bears the time at which its statement began, so this waits for a write under way.
    For the same reason, other tables' snapshots are not in the order of their times.
    """
    created, identity = creation(table)
    with database.writing(*table):
        [(version,)] = database.fetch(
            f"SELECT coalesce(max(snapshot_id), -1) FROM {catalog(table)}.ducklake_snapshot "
            f"JOIN {catalog(table)}.ducklake_snapshot_changes USING (snapshot_id) "
            "WHERE epoch_us(snapshot_time) < ? "
            "AND (snapshot_id = ? OR regexp_matches(changes_made, ?))",
            [microseconds, created, f"(_table|inlined_[a-z]+):{identity}(,|$)"],
        )
    return version


def catalog(table: Reference) -> str:
    return database.quote(f"__ducklake_metadata_{table[0]}")


def creation(table: Reference) -> tuple[int, int]:
    """The snapshot that created the table or gave it its name, and the table's id."""
    [found] = database.fetch(
        f"SELECT t.begin_snapshot, t.table_id FROM {catalog(table)}.ducklake_table t "
        f"JOIN {catalog(table)}.ducklake_schema s USING (schema_id) "
        "WHERE s.schema_name = ? AND t.table_name = ? AND t.end_snapshot IS NULL",
        list(table[1:]),
    )
    return found


def microseconds(moment: exp.Expression | None, context: Context) -> int | None:
    sql, bound = translate(exp.select(moment or exp.null()), context)
    with database.cursor() as cursor:
        query = f"SELECT epoch_us(CAST(#1 AS TIMESTAMPTZ)) FROM ({sql})"
        return cursor.execute(query, bound).fetchone()[0]


def check_window(function: str, table: Reference, start: int | None, end: int) -> None:
    """BigQuery's limits, in words of our own."""
    now, label = time.time_ns() // 1000, names.label(*table)
    start = int(tables.load(*table).creationTime) * 1000 if start is None else start
    hours = int(datasets.get(*table[:2]).maxTimeTravelHours or 7 * 24)
    if function == "CHANGES" and not is_enabled(table):
        problem = f"Change history is not enabled for table {label}"
    elif end > now:
        problem = f"The end of {function} is in the future"
    elif start > end:
        problem = f"The start of {function} is after its end"
    elif start < now - hours * HOUR:
        problem = f"The start of {function} is before the allowed time travel interval of {label}"
    elif function == "CHANGES" and end - start > 24 * HOUR:
        problem = "The range of CHANGES must not exceed one day"
    else:
        return
    raise BigQueryError("invalidQuery", problem)


def history(function: str, table: Reference, start: int | None, end: int | None) -> str:
    """DuckDB's SQL for the rows of CHANGES or APPENDS in [start, end)."""
    end = time.time_ns() // 1000 if end is None else end
    check_window(function, table, start, end)
    last = version_before(table, end)
    first = max(version_before(table, start or 0) + 1, creation(table)[0])
    if first <= last:
        arguments = ", ".join([*map(literal, table), str(first), str(last)])
        # The limit keeps filters out of the scan, which fails on them.
        changes = f"(FROM ducklake_table_changes({arguments}) LIMIT {1 << 61})"
    else:
        nothing = "0 AS snapshot_id, 0 AS rowid, '' AS change_type"
        changes = f"(SELECT {nothing}, * FROM {tables.name(*table)} LIMIT 0)"
    # Columns that are newer than the window read as NULL.
    rows = f"(FROM {changes} UNION ALL BY NAME (FROM {tables.name(*table)} LIMIT 0))"
    columns = ", ".join(f"c.{database.quote(field.name)}" for field in tables.columns(*table))
    sql = (
        f"SELECT {columns}, CASE c.change_type WHEN 'insert' THEN 'INSERT' "
        "WHEN 'update_postimage' THEN 'UPDATE' ELSE 'DELETE' END AS _CHANGE_TYPE, "
        "s.snapshot_time AS _CHANGE_TIMESTAMP"
    )
    source = f"FROM {rows} c JOIN ducklake_snapshots({literal(table[0])}) s USING (snapshot_id)"
    if function == "APPENDS":
        return f"{sql} {source} WHERE c.change_type = 'insert'"
    return f"{sql}, c.change_type = 'update_preimage' AS _CHANGE_IS_FOR_UPDATE {source}"


def expand(tree: exp.Expression, context: Context) -> exp.Expression:
    for call in list(tree.find_all(exp.Anonymous)):
        if call.name in FUNCTIONS and isinstance(call.parent, exp.Table):
            name, start, end = [*call.expressions, None, None][:3]
            table = names.reference(name, context.project_id, context.dataset_id)
            window = microseconds(start, context), microseconds(end, context)
            context.used.clear()
            sql = exp.Literal.string(history(call.name, table, *window))
            call.replace(exp.Anonymous(this="query", expressions=[sql]))
    return tree


rules.STATEMENT_RULES.insert(0, expand)
