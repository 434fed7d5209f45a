#!/usr/bin/env python3
"""Time `run -s` of one fan-out, from the process's start to its first job, on generated projects.

    benches/first_job.py [BINARY]

The warehouse is a loopback server that answers at once. Each figure is the median of seven runs.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue

from generate import generate

ROOT = Path(__file__).resolve().parent.parent
FAN_OUT = "marts_37"
jobs: SimpleQueue[float] = SimpleQueue()


class Warehouse(BaseHTTPRequestHandler):
    """It has every dataset and no table, and refuses every job."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer(404 if "/tables/" in self.path else 200)

    def do_POST(self) -> None:
        jobs.put(time.perf_counter())
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(400)

    def answer(self, status: int) -> None:
        dataset = {"datasetReference": {"datasetId": "dev"}}
        body = json.dumps({"error": {"code": status, "message": "no"}} if status > 200 else dataset)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def measure(binary: Path, project: Path) -> float:
    started = time.perf_counter()
    subprocess.run([binary, "run", "-s", FAN_OUT], cwd=project, capture_output=True, check=False)
    return jobs.get_nowait() - started


def main() -> None:
    binary = Path(
        sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/release/dbt-fanout"
    ).resolve()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Warehouse)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    target = {"type": "bigquery", "method": "oauth-secrets", "token": "x", "project": "bench"}
    target |= {"dataset": "dev", "api_endpoint": f"http://127.0.0.1:{server.server_port}"}
    profiles = {"bench": {"target": "dev", "outputs": {"dev": target}}}
    print("| Project | `run -s`, to its first job |\n|---|---|")
    for models in (50, 2000, 20000):
        with tempfile.TemporaryDirectory() as directory:
            project = Path(directory)
            generate(project, models)
            (project / "profiles.yml").write_text(json.dumps(profiles))
            seconds = statistics.median(measure(binary, project) for _ in range(7))
            print(f"| {models:,} models | {seconds * 1000:.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
