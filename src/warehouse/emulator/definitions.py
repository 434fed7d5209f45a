"""Makes local-bigquery keep a table's definition as BigQuery does."""

from collections.abc import Callable

from local_bigquery.catalog import ddl, metadata, tables
from local_bigquery.engine import database
from local_bigquery.models import Table
from repairs import around
from sqlglot import exp


@around(tables, "create")
def create_alone(
    create: Callable[..., Table], project: str, dataset: str, *rest: object, **named: object
) -> Table:
    """Of two rivals, the later must be told that the table exists."""
    with database.writing(project, dataset):
        return create(project, dataset, *rest, **named)


@around(tables, "update")
def update_alone(
    update: Callable[..., Table],
    project: str,
    dataset: str,
    table: str,
    *rest: object,
    **named: object,
) -> Table:
    """An etag is worth nothing if the table can change between its check and the update."""
    with database.writing(project, dataset, table):
        return update(project, dataset, table, *rest, **named)


@around(ddl, "_alteration")
def note_modification(alteration: Callable[..., dict[str, object]], *arguments: object) -> object:
    return alteration(*arguments) | {"lastModifiedTime": metadata.now()}


@around(ddl, "_fields")
def record_defaults(
    read: Callable[..., list[dict[str, object]]], schema: exp.Expression, evaluate: object
) -> object:
    fields = {field["name"]: field for field in read(schema, evaluate)}
    for column in schema.expressions if isinstance(schema, exp.Schema) else []:
        if default := column.find(exp.DefaultColumnConstraint):
            field = fields.setdefault(column.name, {"name": column.name})
            field["defaultValueExpression"] = default.this.sql("bigquery")
    return list(fields.values())
