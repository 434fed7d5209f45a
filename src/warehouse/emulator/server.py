"""Starts and stops local-bigquery in this process, with no download beyond its Python packages."""

import asyncio
import concurrent.futures
import importlib.resources
import socket
import threading
from pathlib import Path

import anyio.to_thread
import definitions  # noqa: F401 (importing it applies it)
import duckdb
import grpc
import history  # noqa: F401 (importing it applies it)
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
# Each open AppendRows connection takes a thread.
STORAGE_THREADS = 2048
MAX_REQUEST_BYTES = 20 << 20


class StorageServices(grpc.GenericRpcHandler):
    """Imports the services on first use, since that takes a second and few runs need them."""

    def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler | None:
        import storage_read  # noqa: F401 (importing it applies it)
        import storage_write  # noqa: F401 (importing it applies it)
        from local_bigquery.grpc.server import SERVICES

        service, _, method = call.method.removeprefix("/").partition("/")
        return SERVICES.get(service, {}).get(method)


storage = grpc.server(
    concurrent.futures.ThreadPoolExecutor(STORAGE_THREADS),
    handlers=[StorageServices()],
    options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)],
)


def start(data: Path) -> tuple[str, str]:
    """Opens the data, and returns the endpoints that serve it: REST's, and the Storage APIs'."""
    install_extensions()
    settings.data_dir = data
    forget_last_run()
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=asyncio.run, args=[serve(listener)], daemon=True).start()
    port = storage.add_insecure_port("127.0.0.1:0")
    storage.start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}", f"http://127.0.0.1:{port}"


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
