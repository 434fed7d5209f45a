#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11"
# ///
"""Time a 48-day `consistency` overwrite beside the Python adapter, with a 100 ms round trip.

    benches/backfill.py [BINARY]

Both talk to one local emulator through tap.py. Each figure is the median of three runs on an
existing table, after a run that is not timed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parent.parent
DAYS = [str(date(2026, 1, 1) + timedelta(day)) for day in range(48)]
MODEL = f"""
{{{{ config(
    materialized='incremental_ext', incremental_strategy='insert_overwrite',
    partition_by={{'field': 'dt', 'data_type': 'date'}},
    execute_ext={{
        'variable_set_values': {[{"day": day} for day in DAYS]},
        'variable_set_types': {{'day': 'DATE'}},
    }},
) }}}}
select @day as dt, n from unnest(generate_array(1, 100)) as n
"""
ADAPTER = [
    *("uv", "tool", "run", "--quiet", "--compile-bytecode", "--from", "dbt-core==1.11.17"),
    *("--with", "dbt-bigquery-ext==1.12.1.post22", "dbt", "run"),
]
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "NO_GCE_CHECK": "true"}


@contextmanager
def running(command: list[str], directory: Path) -> Iterator[IO[str]]:
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True)
    assert process.stdout
    try:
        yield process.stdout
    finally:
        process.terminate()
        process.wait()


def count_rows(endpoint: str) -> int:
    body = json.dumps({"query": "select count(*) from bench.m", "useLegacySql": False}).encode()
    url = f"{endpoint}/bigquery/v2/projects/local/queries"
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    return int(json.load(urllib.request.urlopen(request))["rows"][0]["f"][0]["v"])


def measure(command: list[str], directory: Path, log: Path) -> tuple[float, int]:
    before, started = len(log.read_text().splitlines()), time.perf_counter()
    subprocess.run(command, cwd=directory, env=os.environ | QUIET, check=True, capture_output=True)
    return time.perf_counter() - started, len(log.read_text().splitlines()) - before


def write_profile(directory: Path, endpoint: str) -> None:
    target = {"type": "bigquery", "method": "oauth-secrets", "token": "x", "threads": 4}
    target |= {"project": "local", "dataset": "bench", "api_endpoint": endpoint}
    profiles = {"bench": {"target": "dev", "outputs": {"dev": target}}}
    (directory / "profiles.yml").write_text(json.dumps(profiles))


def compare(binary: str, directory: Path) -> None:
    log = directory / "requests.jsonl"
    (directory / "dbt_project.yml").write_text("name: bench\nprofile: bench\n")
    (directory / "models").mkdir()
    (directory / "models/m.sql").write_text(MODEL)
    commands = {
        "Python adapter": ADAPTER,
        "`dbt-fanout run`": [binary, "run"],
        "`dbt-fanout run --batch 24`": [binary, "run", "--batch", "24"],
    }
    with running([binary, "emulator"], directory) as output:
        endpoint = output.readline().strip()
        tap = [sys.executable, str(ROOT / "benches/tap.py"), "--round-trip", "0.1"]
        tap += ["--upstream-port", endpoint.split(":")[-1], "--log", str(log)]
        with running(tap, directory) as address:
            write_profile(directory, address.readline().strip())
            print("| Client | Seconds | Requests | Times as fast |\n|---|---|---|---|")
            medians = []
            for name, command in commands.items():
                runs = [measure(command, directory, log) for _ in range(4)][1:]
                assert count_rows(endpoint) == 100 * len(DAYS), f"{name} left the wrong rows"
                medians.append(statistics.median(seconds for seconds, _ in runs))
                ratio = medians[0] / medians[-1]
                print(f"| {name} | {medians[-1]:.1f} | {runs[-1][1]} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    given = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "target/release/dbt-fanout"
    with tempfile.TemporaryDirectory() as scratch:
        compare(str(given.resolve()), Path(scratch))
