"""Starts and stops local-bigquery in this process, with no download beyond its Python packages."""

import asyncio
import concurrent.futures
import importlib.resources
import socket
import threading
from pathlib import Path

import anyio.to_thread
import duckdb
import repairs  # noqa: F401 (importing it applies them)
import uvicorn
from local_bigquery import app
from local_bigquery.engine import database
from local_bigquery.errors import BigQueryError
from local_bigquery.jobs import runner, store
from local_bigquery.models import Job, JobStatistics
from local_bigquery.settings import settings

# Each long poll takes a thread, and a cancellation must not queue behind them.
REQUEST_THREADS = 512
SECONDS_TO_STOP = 5


def start(data: Path) -> str:
    """Opens the data, and returns the endpoint that serves it."""
    install_extensions()
    settings.data_dir = data
    forget_last_run()
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=asyncio.run, args=[serve(listener)], daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def stop() -> None:
    """Ends the jobs under way. What they committed is on disk, whenever the process exits."""
    jobs = list(runner._running.values())
    for job in jobs:
        job.cancelled = True
        if job.cursor:
            try:
                job.cursor.interrupt()
            except duckdb.ConnectionException:
                continue
    futures = [job.future for job in jobs if job.future]
    unfinished = concurrent.futures.wait(futures, SECONDS_TO_STOP).not_done
    if not unfinished and database._connect.cache_info().currsize:
        database.connection().close()


def install_extensions() -> None:
    """DuckDB would download these; the wheels hold the same signed files."""
    for name in ("ducklake", "spatial", "icu"):
        wheel = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
        path = str(next(wheel.rglob("*.duckdb_extension")))
        duckdb.execute("INSTALL '{}'".format(path.replace("'", "''")))


def forget_last_run() -> None:
    """Old results slow every query, and a job that a crash left running would never end."""
    database.execute("DROP SCHEMA emulator._results CASCADE; CREATE SCHEMA emulator._results")
    stopped = BigQueryError("stopped", "Job execution was cancelled: the emulator stopped")
    for (resource,) in database.fetch("SELECT resource FROM emulator.jobs WHERE state <> 'DONE'"):
        job = Job.model_validate_json(resource)
        store.save(runner._done(job, JobStatistics.model_validate({}), stopped))


async def serve(listener: socket.socket) -> None:
    anyio.to_thread.current_default_thread_limiter().total_tokens = REQUEST_THREADS
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_keep_alive=3600)
    await uvicorn.Server(config).serve([listener])
