"""Makes the Storage Read API honour a session's snapshot time, and give every type in Avro."""

import itertools
import threading
from collections.abc import Callable

import history
from duckdb.sqltypes import DuckDBPyType
from google.cloud.bigquery_storage_v1 import types as api
from local_bigquery.catalog import tables
from local_bigquery.engine import database, types
from local_bigquery.grpc import read, server
from local_bigquery.models import TableFieldSchema
from repairs import around


class Session(threading.local):
    """The session that this thread is creating."""

    microseconds: int | None = None


session = Session()
records = itertools.count()


def create_session(request: api.CreateReadSessionRequest) -> api.ReadSession:
    modifiers = api.CreateReadSessionRequest.pb(request).read_session.table_modifiers
    has_time = modifiers.HasField("snapshot_time")
    session.microseconds = modifiers.snapshot_time.ToMicroseconds() if has_time else None
    return read.create_session(request)


server.SERVICES["google.cloud.bigquery.storage.v1.BigQueryRead"]["CreateReadSession"] = (
    server._unary(create_session, api.CreateReadSessionRequest, api.ReadSession)
)


@around(read, "_query")
def query_at_snapshot(
    query: Callable[..., tuple[str, list[TableFieldSchema]]], path: str, *rest: object
) -> tuple[str, list[TableFieldSchema]]:
    sql, fields = query(path, *rest)
    if session.microseconds is None:
        return sql, fields
    table = read.table(path)
    name = tables.name(*table)
    version = history.version_before(table, session.microseconds + 1)
    then = f"(FROM {name} AT (VERSION => {version}) UNION ALL BY NAME (FROM {name} LIMIT 0))"
    return sql.replace(name, then, 1), fields


@around(read, "_avro_type")
def avro_type_with_ranges(avro_type: Callable[..., object], field: TableFieldSchema) -> object:
    if field.type == "RANGE":
        element = field.rangeElementType.type
        bounds = [{"name": name, "type": element} for name in ("start", "end")]
        field = field.replace(type="RECORD", fields=bounds)
    # No two records of a schema may share a name.
    return avro_type(field.replace(name=f"record_{next(records)}"))


@around(read, "_column")
def avro_column(column: Callable[..., str], name: str, kind: DuckDBPyType, form: object) -> str:
    if form != read.AVRO:
        return column(name, kind, form)
    return f"{avro_value(database.quote(name), kind, 0)} AS {database.quote(name)}"


def avro_value(value: str, kind: DuckDBPyType, depth: int) -> str:
    """SQL for `value` in the form that Avro has for its type, at any depth."""
    if element := types._element(kind):
        item = avro_value(f"item{depth}", element, depth + 1)
        return f"coalesce(list_transform({value}, item{depth} -> {item}), [])"
    if kind.id == "struct":
        members = ", ".join(
            f"{history.literal(name.removeprefix('__range_'))}: "
            + avro_value(f"{value}.{database.quote(name)}", child, depth)
            for name, child in kind.children
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {{{members}}} END"
    scalar = types.field("", kind).type
    if scalar == "TIMESTAMP":
        return f"epoch_us({value})"
    return types.encode(value, kind) if scalar in read.ENCODED[read.AVRO] else value
