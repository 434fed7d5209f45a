"""Makes local-bigquery do as BigQuery does, where dbt-fanout depends on it.

Each repair wraps a function of the one version that launcher.py pins.
"""

import functools
import re
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Cursor
from local_bigquery import app
from local_bigquery.catalog import ddl, tables
from local_bigquery.engine import database, types
from local_bigquery.errors import BigQueryError, from_exception
from local_bigquery.jobs import copy, load, merge, query, runner, store
from local_bigquery.models import (
    Job,
    JobConfiguration,
    JobConfigurationTableCopy,
    JobStatistics,
    JobStatistics2,
    JobStatistics5,
    TableFieldSchema,
)
from local_bigquery.settings import settings
from local_bigquery.sql import rules, script
from local_bigquery.sql.rules import tables as table_rules
from local_bigquery.sql.translate import Context
from sqlglot import exp


def around(owner: object, name: str) -> Callable[[Callable[..., object]], None]:
    """Replaces a function with the decorated one, which gets the original as its first argument."""

    def install(wrapper: Callable[..., object]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    return install


# Any project id

app.dependency_overrides[sys.modules["local_bigquery.app"].valid_project] = lambda: None
DUCKDB_CATALOGS = {"bq", "main", "memory", "system", "temp"}


@around(database, "_attach")
def attach_under_a_portable_name(_: object, connection: Cursor, project: str) -> None:
    # At start-up the ids come from file names.
    project = urllib.parse.unquote(project)
    if project.lower() in DUCKDB_CATALOGS:
        raise BigQueryError("invalid", f"DuckDB reserves the name of the project {project}")
    path = (settings.data_dir / urllib.parse.quote(project, safe="")).as_posix()
    options = f"(DATA_PATH '{path}/', DATA_INLINING_ROW_LIMIT 0)"
    source = f"'ducklake:{path}.ducklake' AS {database.quote(project)} {options}"
    if not Path(f"{path}.ducklake").exists():
        # A catalog is created apart, since queries under way would see it half made.
        with duckdb.connect() as scratch:
            scratch.execute(f"ATTACH {source}")
    connection.execute(f"ATTACH IF NOT EXISTS {source}")
    database._attached.add(project)


# One job per id

submitting = threading.Lock()


@around(runner, "submit")
def submit_alone(
    submit: Callable[..., Job], project: str, job: str, config: JobConfiguration, *upload: str
) -> Job:
    if config.dryRun:
        return submit(project, job, config, *upload)
    with submitting:
        return submit(project, job, config, *upload)


# MERGE inside a transaction


class NestingCursor:
    """MERGE tries BEGIN to see if a transaction is open, which aborts an open one."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor

    def execute(self, sql: str, *parameters: object) -> Cursor:
        if sql == "BEGIN" and self.transaction_id() == self.transaction_id():
            raise duckdb.TransactionException("already in a transaction")
        return self.cursor.execute(sql, *parameters)

    def transaction_id(self) -> list[tuple[int]]:
        return self.cursor.execute("SELECT current_transaction_id()").fetchall()


@around(merge, "run")
def merge_in_any_transaction(run: Callable[..., object], cursor: Cursor, *rest: object) -> object:
    return run(NestingCursor(cursor), *rest)


# Required partition filters, wherever BigQuery finds them


class Merging(threading.local):
    """The MERGE that this thread is carrying out, as several statements of the emulator's own."""

    tree: exp.Merge | None = None


merging = Merging()


@around(merge, "run")
def remember_merge(
    run: Callable[..., object], cursor: Cursor, tree: exp.Merge, context: Context
) -> object:
    merging.tree = tree
    try:
        return run(cursor, tree, context)
    finally:
        merging.tree = None


@around(table_rules, "_check")
def accept_any_partition_filter(
    check: Callable[..., None], tree: exp.Expression, table: exp.Table, is_target: bool
) -> None:
    """The emulator looks only in WHERE clauses, and only for the column of a time partitioning."""
    try:
        check(tree, table, is_target)
    except BigQueryError as error:
        if not error.message.startswith("Cannot query over table"):
            raise
        layout = tables.load(table.catalog, table.db, table.name).dump()
        partitioning = layout.get("timePartitioning") or layout.get("rangePartitioning") or {}
        field = partitioning.get("field", "_PARTITIONTIME").casefold()
        filters = [where.this for where in tree.find_all(exp.Where)]
        filters += [join.args.get("on") for join in tree.find_all(exp.Join)]
        if merging.tree:
            filters += [when.args.get("condition") for when in merging.tree.find_all(exp.When)]
            filters.append(merging.tree.args["on"])
        for condition in filter(None, filters):
            columns = (column.name.casefold() for column in condition.find_all(exp.Column))
            if condition.unnest() == exp.false() or field in columns:
                return
        raise


# A script's child jobs, which must tell what it committed even when it fails


@dataclass
class Progress:
    """How far the job on this thread has come."""

    project: str
    job: str
    sql: str
    running: runner.Running
    children: int = 0
    last_child_at: int = 0
    transaction: str | None = None


class Current(threading.local):
    progress: Progress | None = None


current = Current()
TRANSACTION_STATEMENTS = {
    exp.Transaction: "BEGIN_TRANSACTION",
    exp.Commit: "COMMIT_TRANSACTION",
    exp.Rollback: "ROLLBACK_TRANSACTION",
}


@around(runner, "_query")
def follow_job(
    run: Callable[..., JobStatistics], job: Job, session: object, running: runner.Running
) -> JobStatistics:
    resource = job.dump()
    reference, sql = resource["jobReference"], resource["configuration"]["query"].get("query", "")
    progress = current.progress = Progress(reference["projectId"], reference["jobId"], sql, running)
    try:
        statistics = run(job, session, running)
    finally:
        current.progress = None
    if progress.children:
        return statistics.replace(numChildJobs=str(progress.children))
    return statistics


@around(query, "_execute")
def drop_late_children(execute: Callable[..., tuple[object, ...]], *arguments: object) -> object:
    statistics, _, destination = execute(*arguments)
    return statistics, [], destination


@around(query, "statement_type")
def name_transactions(statement_type: Callable[..., str], tree: exp.Expression) -> str:
    return TRANSACTION_STATEMENTS.get(type(tree)) or statement_type(tree)


@around(query, "_statement")
def record_child(
    run: Callable[..., JobStatistics2],
    cursor: Cursor,
    tree: exp.Expression,
    context: Context,
    *rest: object,
) -> JobStatistics2:
    progress = current.progress
    if progress is None or not context.system["script.job_id"]:
        return run(cursor, tree, context, *rest)
    # DuckDB forgets an interrupt that comes between two statements.
    if progress.running.cancelled:
        raise duckdb.InterruptException
    save = functools.partial(save_child, progress, tree, context)
    try:
        statistics = run(cursor, tree, context, *rest)
    except Exception as error:
        failed = JobStatistics2.model_validate({"statementType": query.statement_type(tree)})
        save(failed, from_exception(error))
        raise
    save(statistics, None)
    return statistics


def save_child(
    progress: Progress,
    tree: exp.Expression,
    context: Context,
    statistics: JobStatistics2,
    error: BigQueryError | None,
) -> None:
    name = f"script_job_{progress.job}_{progress.children}"
    progress.children += 1
    # Children are listed by this time, so no two may share it.
    progress.last_child_at = max(progress.last_child_at + 1, int(time.time() * 1000))
    if isinstance(tree, exp.Transaction):
        progress.transaction = name
    config: dict[str, object] = {"query": context.system["statement_text"]}
    if isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Merge | exp.Create):
        project, dataset, table = query._target(tree, context)
        target = {"projectId": project, "datasetId": dataset or "_script", "tableId": table}
        config["destinationTable"] = target
    facts = {"parentJobId": progress.job, "creationTime": str(progress.last_child_at)}
    child = JobStatistics.model_validate(facts).replace(query=statistics)
    if progress.transaction:
        child = child.replace(transactionInfo={"transactionId": progress.transaction})
    if isinstance(tree, exp.Commit | exp.Rollback):
        progress.transaction = None
    job = runner._job(progress.project, name, JobConfiguration.model_validate({"query": config}))
    store.save(runner._done(job, child, error))


# Errors placed in the text that was sent

POSITION = re.compile(r" at \[(\d+):(\d+)\]$")
CULPRIT = re.compile(r"(?:Unrecognized name:|Function not found:|Syntax error: Unexpected) (\w+)$")


@around(script.Interpreter, "sql")
def place_error(run: Callable[..., None], interpreter: object, statement: script.Statement) -> None:
    try:
        run(interpreter, statement)
    except BigQueryError as error:
        if current.progress and error.reason == "invalidQuery":
            error.message = placed(error.message, statement.text, current.progress.sql)
        raise


def placed(message: str, statement: str, sql: str) -> str:
    """The emulator counts from the statement's start, or in DuckDB's SQL, or not at all."""
    text = POSITION.sub("", message)
    start = sql.find(statement)
    if start < 0:
        return text
    offset = 0
    if culprit := CULPRIT.match(text):
        word = re.search(rf"(?i)\b{culprit[1]}\b", statement)
        offset = word.start() if word else 0
    elif position := POSITION.search(message):
        lines = statement.split("\n")[: int(position[1]) - 1]
        offset = sum(len(line) + 1 for line in lines) + max(int(position[2]) - 1, 0)
    before = sql[: start + offset].split("\n")
    return f"{text} at [{len(before)}:{len(before[-1].expandtabs(8)) + 1}]"


# New fields in a STRUCT column


@around(tables, "_alter")
def add_nested_fields(
    alter: Callable[..., None],
    project: str,
    dataset: str,
    table: str,
    fields: list[TableFieldSchema],
) -> None:
    def add(path: list[str], old: list[TableFieldSchema], new: list[TableFieldSchema]) -> None:
        existing = {str(field.name).casefold(): field for field in old}
        for field in new:
            inner = [*path, str(field.name)]
            if known := existing.get(inner[-1].casefold()):
                element = ["element"] if known.mode == "REPEATED" else []
                add(inner + element, known.fields or [], field.fields or [])
            else:
                column = f"{database.quote(*inner)} {types.duckdb_type(field)}"
                name = tables.name(project, dataset, table)
                database.execute(f"ALTER TABLE {name} ADD COLUMN {column}")

    alter(project, dataset, table, fields)
    add([], tables.columns(project, dataset, table), fields)


# An array assigned to a column


def bracket_assigned_arrays(tree: exp.Expression, _: Context) -> exp.Expression:
    """The emulator would take the assignment for a comparison of arrays, and refuse it."""
    for update in tree.find_all(exp.Update):
        for assignment in update.expressions:
            if isinstance(assignment.expression, exp.Array):
                assignment.set("expression", exp.paren(assignment.expression))
    return tree


rules.STATEMENT_RULES.insert(0, bracket_assigned_arrays)


# Any line ending inside a quoted CSV cell


@around(load, "_csv")
def end_rows_at_line_feeds(options: Callable[..., dict[str, object]], *arguments: object) -> object:
    """DuckDB would take the file's first line ending for that of all rows, even a quoted one."""
    return options(*arguments) | {"new_line": r"'\n'"}


# Partitioning by integer range


@around(ddl, "_partitioning")
def read_range_buckets(read: Callable[..., object], clause: exp.PartitionedByProperty) -> object:
    """The emulator has renamed the function by now, and would record partitioning by day."""
    if not clause.this.name.lower().endswith(".range_bucket"):
        return read(clause)
    column, series = clause.this.expressions
    start, end, *step = (bound.sql() for bound in series.expressions)
    buckets = {"start": start, "end": end, "interval": step[0] if step else "1"}
    return {"rangePartitioning": {"field": column.name, "range": buckets}}


# Copies that keep the source's layout, and copies of one partition

PARTITION_IDS = {"YEAR": "%Y", "MONTH": "%Y%m", "DAY": "%Y%m%d", "HOUR": "%Y%m%d%H"}


def copy_table(cursor: Cursor, config: JobConfigurationTableCopy, _: object) -> JobStatistics5:
    source, target = tables.reference(config.sourceTable), tables.reference(config.destinationTable)
    source_table, _, partition = source[2].partition("$")
    source = (source[0], source[1], source_table)
    target = (target[0], target[1], target[2].partition("$")[0])
    layout = tables.load(*source).only(*tables.LAYOUT)
    if not partition:
        statistics = copy.run(cursor, config, None)
    else:
        rows = f"WHERE {partition_id(layout.dump())} = '{int(partition)}'"
        old, new = tables.name(*target), tables.name(*source)
        with database.writing(*target):
            cursor.execute(
                f"BEGIN; CREATE TABLE IF NOT EXISTS {old} AS FROM {new} LIMIT 0; "
                f"DELETE FROM {old} {rows}; INSERT INTO {old} BY NAME FROM {new} {rows}; COMMIT"
            )
        statistics = JobStatistics5()
    tables.annotate(target, layout)
    return statistics


def partition_id(layout: dict[str, dict[str, Any]]) -> str:
    """SQL for the id of a row's partition."""
    if by_time := layout.get("timePartitioning"):
        column = database.quote(by_time.get("field") or tables.INGESTION_TIME)
        return f"strftime({column}, '{PARTITION_IDS[by_time['type']]}')"
    if by_range := layout.get("rangePartitioning"):
        column = database.quote(by_range["field"])
        start, step = (int(by_range["range"][key]) for key in ("start", "interval"))
        bucket = f"{column} - ({column} - ({start})) % {step}"
        return f"CASE WHEN {column} >= {start} THEN {bucket} END"
    raise BigQueryError("invalid", "Cannot read a partition of a table that is not partitioned")


vars(runner)["HANDLERS"]["copy"] = copy_table
