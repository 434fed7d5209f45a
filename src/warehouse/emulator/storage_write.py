"""Makes the Storage Write API keep every type, apply upserts, and refuse what it cannot hold.

Rows go to DuckDB with every scalar as text, which it casts exactly.
"""

import datetime
import decimal
import re
from collections.abc import Callable

import grpc
import pyarrow as pa
from google.cloud.bigquery_storage_v1 import types as api
from google.protobuf import descriptor_pb2, unknown_fields
from google.protobuf.message import Message
from local_bigquery.catalog import tables
from local_bigquery.engine import database, types
from local_bigquery.grpc import write
from local_bigquery.models import TableFieldSchema
from repairs import around

COLUMN_NAME_OPTION = 454943157
DEFAULT = api.AppendRowsRequest.MissingValueInterpretation.DEFAULT_VALUE
CHANGE_TYPE, SEQUENCE = "_CHANGE_TYPE", "_CHANGE_SEQUENCE_NUMBER"
PSEUDO_COLUMNS = [TableFieldSchema(name=name, type="STRING") for name in (CHANGE_TYPE, SEQUENCE)]
INTERVAL = re.compile(r"([+-]?)(\d+)-(\d+) ([+-]?\d+) ([+-]?)(\d+):(\d+):(\d+(?:\.\d{1,6})?)")

# The highest sequence number of each key, by table. It lasts as long as the process.
sequences: dict[tuple[object, ...], dict[tuple[object, ...], list[int]]] = {}


class Row(dict[str, object]):
    """Values by column name, or why they cannot be stored."""

    problem: str | None = None


@around(write, "_decoder")
def decode_exactly(decoder: Callable[..., object], request: api.AppendRowsRequest) -> object:
    descriptor = request.proto_rows.writer_schema.proto_descriptor
    if not descriptor.name:
        return decoder(request)
    message = write._message_class(descriptor)

    def decode(serialized: bytes, fields: list[TableFieldSchema], nulls: list[str]) -> Row:
        row = Row(dict.fromkeys(nulls))
        try:
            row.update(record(message.FromString(serialized), [*fields, *PSEUDO_COLUMNS]))
        except ValueError as error:
            row.problem = str(error)
        return row

    def decode_all(request: api.AppendRowsRequest, fields: list[TableFieldSchema]) -> list[Row]:
        """A row lacks the columns that are to get their defaults."""
        raw = api.AppendRowsRequest.pb(request)
        meanings, usual = (
            raw.missing_value_interpretations,
            raw.default_missing_value_interpretation,
        )
        described = {column_name(it.name, it.options).casefold() for it in descriptor.field}
        nulls = [
            field.name
            for field in fields
            if field.name.casefold() in described and meanings.get(field.name, usual) != DEFAULT
        ]
        return [decode(row, fields, nulls) for row in raw.proto_rows.rows.serialized_rows]

    return decode_all


def column_name(name: str, options: descriptor_pb2.FieldOptions) -> str:
    for option in unknown_fields.UnknownFieldSet(options):
        if option.field_number == COLUMN_NAME_OPTION:
            return option.data.decode()
    return next((value for field, value in options.ListFields() if field.is_extension), name)


def record(message: Message, fields: list[TableFieldSchema]) -> dict[str, object]:
    by_name = {field.name.casefold(): field for field in fields}
    values = {}
    for member, value in message.ListFields():
        name = column_name(member.name, member.GetOptions())
        if (field := by_name.get(name.casefold())) is None:
            raise ValueError(f"no such field: {name}")
        is_list = field.mode == "REPEATED"
        values[field.name] = [text(field, it) for it in value] if is_list else text(field, value)
    return values


def members(field: TableFieldSchema) -> list[TableFieldSchema]:
    if field.type != "RANGE":
        return field.fields or []
    element = field.rangeElementType.type
    return [TableFieldSchema(name=name, type=element) for name in ("start", "end")]


def text(field: TableFieldSchema, value: object) -> object:
    match field.type, value:
        case "RECORD", _:
            return record(value, members(field))
        case "RANGE", _:
            return {f"__range_{name}": it for name, it in record(value, members(field)).items()}
        case "TIMESTAMP", int():
            return (write.EPOCH + datetime.timedelta(microseconds=value)).isoformat()
        case "DATE", int():
            return (write.EPOCH.date() + datetime.timedelta(days=value)).isoformat()
        case "BYTES", bytes():
            return "".join(f"\\x{byte:02x}" for byte in value)
        case "INTERVAL", str():
            return interval(value)
        case "BIGNUMERIC", str():
            number = decimal.Decimal(value)
            if number.adjusted() >= 20 or int(number.as_tuple().exponent) < -18:
                raise ValueError(f"the emulator cannot hold the BIGNUMERIC {value}")
    return str(value)


def interval(value: str) -> str:
    if not (match := INTERVAL.fullmatch(value)):
        raise ValueError(f"Invalid INTERVAL: {value}")
    sign, years, months, days, clock_sign, hours, minutes, seconds = match.groups()
    months = int(sign + str(int(years) * 12 + int(months)))
    seconds = (int(hours) * 60 + int(minutes)) * 60 + decimal.Decimal(seconds)
    milliseconds = decimal.Decimal(f"{clock_sign}{seconds}") * 1000
    # Its files are Parquet, whose intervals are three unsigned 32-bit numbers.
    if min(months, int(days)) < 0 or milliseconds % 1 or not 0 <= milliseconds < 1 << 32:
        raise ValueError(f"the emulator cannot hold the INTERVAL {value}")
    return f"{months} months {days} days {int(milliseconds) * 1000} microseconds"


def arrow_type(field: TableFieldSchema) -> pa.DataType:
    prefix = "__range_" if field.type == "RANGE" else ""
    inner = [(prefix + member.name, arrow_type(member)) for member in members(field)]
    element = pa.struct(inner) if inner else pa.string()
    return pa.list_(element) if field.mode == "REPEATED" else element


@around(write, "_append")
def refuse_bad_rows(
    append: Callable[..., api.AppendRowsResponse],
    stream: write.Stream,
    rows: list[Row],
    offset: int | None,
) -> api.AppendRowsResponse:
    """BigQuery checks a pending stream's rows as they come, not when it is committed."""
    errors = [
        api.RowError(index=index, code=api.RowError.RowErrorCode.FIELDS_ERROR, message=row.problem)
        for index, row in enumerate(rows)
        if isinstance(row, Row) and row.problem
    ]
    if not errors:
        return append(stream, rows, offset)
    status = write._status(grpc.StatusCode.INVALID_ARGUMENT, "Rows are invalid")
    return api.AppendRowsResponse(error=status, row_errors=errors)


@around(write, "_insert")
def insert(original: Callable[..., object], stream: write.Stream, rows: list[Row]) -> object:
    if not rows or not isinstance(rows[0], Row):
        return original(stream, rows)
    table, fields = tables.name(*stream.table), tables.columns(*stream.table)
    schema = pa.schema([(field.name, arrow_type(field)) for field in fields])

    def cast(chosen: list[TableFieldSchema]) -> str:
        columns = [(database.quote(field.name), types.duckdb_type(field)) for field in chosen]
        return ", ".join(f"CAST(given.{name} AS {kind}) AS {name}" for name, kind in columns)

    with database.writing(*stream.table), database.cursor() as cursor:
        cursor.execute("BEGIN")
        if CHANGE_TYPE in rows[0]:
            resource = tables.load(*stream.table).dump()
            key = resource["tableConstraints"]["primaryKey"]["columns"]
            rows = latest(rows, key, (*stream.table, resource["creationTime"]))
            same = " AND ".join(
                f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in map(database.quote, key)
            )
            cursor.register("given", pa.Table.from_pylist(rows, schema))
            new = f"(SELECT {cast(fields)} FROM given) new"
            cursor.execute(f"DELETE FROM {table} old USING {new} WHERE {same}")
            rows = [row for row in rows if row[CHANGE_TYPE] != "DELETE"]
        alike: dict[frozenset[str], list[Row]] = {}
        for row in rows:
            alike.setdefault(frozenset(row), []).append(row)
        for names, group in alike.items():
            given = [field for field in fields if field.name in names] or fields
            cursor.register("given", pa.Table.from_pylist(group, schema))
            cursor.execute(f"INSERT INTO {table} BY NAME SELECT {cast(given)} FROM given")
        cursor.execute("COMMIT")
    return []


def latest(rows: list[Row], key: list[str], table: tuple[object, ...]) -> list[Row]:
    """The last change of each key, less those that a higher sequence number has overtaken."""
    highest, winners = sequences.setdefault(table, {}), {}
    for row in rows:
        identity = tuple(row.get(name) for name in key)
        sequence = [int(part, 16) for part in str(row.get(SEQUENCE, "0")).split("/")]
        if SEQUENCE not in row or sequence >= highest.get(identity, []):
            highest[identity], winners[identity] = sequence, row
    return list(winners.values())
