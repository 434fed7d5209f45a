#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11"
# dependencies = ["pg8000==1.31.8"]
# ///
"""Time pooling 1,000 tables, and a partition look-up over a short log and a long one.

    benches/gateway.py [BINARY]

PostgreSQL is real. BigQuery is a mock that answers at once, since the emulator would take nearly
all of the time. Every result is checked.
It fails if the look-up over a million rows takes more than twice that over a thousand.
"""

import http.client
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from contextlib import ExitStack
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pg8000.native

ROOT = Path(__file__).resolve().parent.parent
BINARY = str(Path(sys.argv[1] if sys.argv[1:] else ROOT / "target/release/dbt-fanout").resolve())
TABLES = [f"local.d{index // 100}.t{index}" for index in range(1000)]
LOGS = {"short": 1_000, "long": 1_000_000}
FIRST, WINDOW, WINDOWS_ASKED, LOOK_UPS = datetime(2015, 1, 1), timedelta(minutes=5), 12, 2000

# One window and one checkpoint for each five minutes, all of the same table.
FILL = """
with windows as (
  insert into {schema}.change_tracking_log
    (full_table_name, pooled_at, delta_start_time, delta_end_time, partition_ids, status)
  select '`p`.`d`.`t`', at, at, at + interval '5 min', array[at::date::text], 'ok'
  from generate_series(0, {rows} - 1) n,
    lateral (select timestamp '{first}' + n * interval '5 min') it (at)
  returning delta_end_time
)
insert into {schema}.dbt_model_log
  (full_target_table_name, node_finished_at, delta_end_time, success)
select '`gateway.pooler`.`p`.`d.t`', delta_end_time, delta_end_time, true from windows
"""


JOBS: dict[str, str] = {}


def result_of(sql: str) -> tuple[list[str], list[list[object]]]:
    """The types and the rows. Every tenth table has a change in every window."""
    if "INFORMATION_SCHEMA" in sql:
        return ["STRING"], [[name.split(".")[2]] for name in TABLES]
    if table := re.search(r"CHANGES\(TABLE .*`t(\d+)`", sql):
        rows: list[list[object]] = [] if int(table[1]) % 10 else [["2026-09-01", 1, 1, 0, 0]]
        return ["DATE", *["INTEGER"] * 4], rows
    assert sql == "SELECT CURRENT_TIMESTAMP()", sql
    return ["TIMESTAMP"], [[time.time_ns() // 1000]]


class BigQuery(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        JOBS[job["jobReference"]["jobId"]] = job["configuration"]["query"]["query"]
        self.reply(job | {"status": {"state": "DONE"}})

    def do_GET(self) -> None:
        *_, kind, name = urllib.parse.urlsplit(self.path).path.split("/")
        if kind == "tables":
            table = {"tableReference": {"tableId": name}, "creationTime": "1000"}
            partitioning = {"timePartitioning": {"type": "DAY", "field": "dt"}}
            schema = {"schema": {"fields": [{"name": "dt", "type": "DATE"}]}}
            return self.reply({**table, **partitioning, **schema})
        types, rows = result_of(JOBS.pop(name))
        fields = [{"name": f"f{index}", "type": it} for index, it in enumerate(types)]
        cells = [{"f": [{"v": str(value)} for value in row]} for row in rows]
        self.reply({"jobComplete": True, "schema": {"fields": fields}, "rows": cells})

    def reply(self, answer: object) -> None:
        body = json.dumps(answer).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def start(stack: ExitStack, command: list[str], directory: Path) -> str:
    """Runs a server until the stack closes, and gives the last word of its first line."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, cwd=directory, stdin=pipe, stdout=pipe, text=True)
    stack.enter_context(process)
    if command[0] == BINARY:
        stack.callback(process.terminate)
    assert process.stdout
    return process.stdout.readline().split()[-1]


def write_project(directory: Path, endpoint: str, port: str) -> None:
    url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
    target = {"type": "bigquery", "method": "oauth-secrets", "token": "x", "project": "local"}
    target |= {"dataset": "d", "api_endpoint": endpoint}
    outputs = {
        schema: {**target, "gateway": {"url": url, "schema_name": schema}}
        for schema in ["public", *LOGS]
    }
    profiles = {"bench": {"target": "public", "outputs": outputs}}
    (directory / "profiles.yml").write_text(json.dumps(profiles))


def pool(directory: Path, label: str) -> list[list[str] | None]:
    command = [BINARY, "gateway", "pool", "--json", "--workers", "8", *TABLES]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    output = subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE).stdout
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    own = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{label} pooling of {len(TABLES)} tables: {seconds:.1f} s, {own:.2f} s of it our CPU")
    return [result["partition_ids"] for result in json.loads(output)]


def time_pooling(directory: Path) -> None:
    assert pool(directory, "first") == [None] * len(TABLES)
    expected = [[] if index % 10 else ["2026-09-01"] for index in range(len(TABLES))]
    assert pool(directory, "next") == expected


def look_up(service: http.client.HTTPConnection, first_window: int) -> float:
    times = [FIRST + WINDOW * (first_window + index) for index in range(WINDOWS_ASKED + 1)]
    span = {"project": "p", "dataset": "d", "table": "t", "start": times[0], "end": times[-1]}
    started = time.perf_counter()
    service.request("GET", f"/v1/partitions?{urllib.parse.urlencode(span)}")
    body = service.getresponse().read()
    seconds = time.perf_counter() - started
    assert json.loads(body)["partition_ids"] == sorted({str(it.date()) for it in times[:-1]}), body
    return seconds


def time_look_ups(stack: ExitStack, directory: Path, port: str) -> float:
    database = pg8000.native.Connection("postgres", "127.0.0.1", port=int(port))
    services = {}
    for schema, rows in LOGS.items():
        url = start(stack, [BINARY, "gateway", "serve", "--port", "0", "-t", schema], directory)
        services[rows] = http.client.HTTPConnection(url.removeprefix("http://"))
        database.run(FILL.format(schema=schema, rows=rows, first=FIRST))
    database.run("vacuum analyze")
    rng = random.Random(1)
    # The two take turns, so that noise falls on both alike.
    pairs = [
        [look_up(it, rng.randrange(rows - WINDOWS_ASKED)) for rows, it in services.items()]
        for _ in range(LOOK_UPS)
    ]
    medians = [statistics.median(samples) for samples in zip(*pairs, strict=True)]
    for rows, median in zip(services, medians, strict=True):
        print(f"look-up over {rows:,} log rows: {median * 1000:.2f} ms")
    return medians[1] / medians[0]


def main() -> None:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (directory / "dbt_project.yml").write_text("name: bench\nprofile: bench\n")
        port = start(stack, [str(ROOT / "scripts/postgres")], directory)
        bigquery = ThreadingHTTPServer(("127.0.0.1", 0), BigQuery)
        threading.Thread(target=bigquery.serve_forever, daemon=True).start()
        write_project(directory, f"http://127.0.0.1:{bigquery.server_port}", port)
        ratio = time_look_ups(stack, directory, port)
        print(f"ratio: {ratio:.2f}", flush=True)
        time_pooling(directory)
    sys.exit(ratio > 2)


if __name__ == "__main__":
    main()
