#!/usr/bin/env python3
"""Time the language server as an editor sees it, on generated projects.

    benches/editor.py [BINARY]

j-clemons' `dbt-language-server` and `dbt` are timed beside it, if they are on the PATH.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from generate import generate

ROOT = Path(__file__).resolve().parent.parent
FAN_OUT = "models/area_0/marts/marts_37.sql"
# Much of the project is downstream of this one.
STAGING = "models/area_0/staging/staging_0.sql"
MACRO = "macros/money.sql"
PROPERTIES = "models/area_0/marts/properties.yml"
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "NO_GCE_CHECK": "true"}

Json = Any


class Editor:
    def __init__(self, command: list[str], root: Path) -> None:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self.server = subprocess.Popen(command, cwd=root, stdin=pipe, stdout=pipe, stderr=nowhere)
        self.root, self.last_id = root, 0
        self.texts: dict[str, str] = {}
        self.versions: dict[str, int] = {}
        self.checked: dict[str, int | None] = {}
        where = {"rootUri": root.as_uri(), "rootPath": str(root)}
        client = {"capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
        self.request("initialize", where | client)
        self.send({"method": "initialized", "params": {}})

    def send(self, message: dict[str, Json]) -> None:
        assert self.server.stdin
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.server.stdin.flush()

    def receive(self) -> Json:
        assert self.server.stdout
        length = int(self.server.stdout.readline().split(b":")[1])
        self.server.stdout.readline()
        message = json.loads(self.server.stdout.read(length))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.checked[message["params"]["uri"]] = message["params"].get("version")
        return message

    def request(self, method: str, params: Json = None) -> Json:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method} | ({"params": params} if params else {}))
        while (message := self.receive()).get("id") != self.last_id:
            pass
        return message["result"]

    def uri(self, name: str) -> str:
        return (self.root / name).as_uri()

    def ask(self, method: str, name: str, after: str | None = None) -> Json:
        position = {"position": self.position(name, after)} if after else {}
        return self.request(method, {"textDocument": {"uri": self.uri(name)}} | position)

    def position(self, name: str, after: str) -> dict[str, int]:
        text = self.texts[name]
        end = text.rindex(after) + len(after)
        return {"line": text.count("\n", 0, end), "character": end - text.rfind("\n", 0, end) - 1}

    def open(self, name: str) -> None:
        self.texts[name], self.versions[name] = (self.root / name).read_text(), 1
        document = {"uri": self.uri(name), "languageId": "sql", "version": 1}
        params = {"textDocument": document | {"text": self.texts[name]}}
        self.send({"method": "textDocument/didOpen", "params": params})

    def type(self, name: str, after: str) -> None:
        """Types a space, or takes the last one back."""
        start, is_adding = self.position(name, after), self.versions[name] % 2
        end = start | {"character": start["character"] + 1 - is_adding}
        self.versions[name] += 1
        params = {
            "textDocument": {"uri": self.uri(name), "version": self.versions[name]},
            "contentChanges": [{"range": {"start": start, "end": end}, "text": " " * is_adding}],
        }
        self.send({"method": "textDocument/didChange", "params": params})

    def save(self, name: str) -> None:
        (self.root / name).write_text(self.texts[name])
        uri = self.uri(name)
        self.send({"method": "textDocument/didSave", "params": {"textDocument": {"uri": uri}}})
        changes = {"changes": [{"uri": uri, "type": 2}]}
        self.send({"method": "workspace/didChangeWatchedFiles", "params": changes})

    def wait_for_findings(self, name: str) -> None:
        while self.checked.get(self.uri(name)) != self.versions[name]:
            self.receive()

    def settle(self) -> None:
        assert self.request("dbt-fanout/check")["errors"] == 0

    def define(self) -> None:
        assert "joined_" in json.dumps(self.ask("textDocument/definition", FAN_OUT, "ref('jo"))

    def edit_and_preview(self, name: str) -> None:
        self.type(name, "select")
        assert not self.ask("dbt-fanout/preview", name)["errors"]
        self.wait_for_findings(name)

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", str(self.server.pid)])) / 1024


@contextmanager
def editing(command: list[str], root: Path, *names: str) -> Iterator[Editor]:
    editor = Editor(command, root)
    try:
        for name in names:
            editor.open(name)
        yield editor
    finally:
        editor.server.kill()
        editor.server.wait()


def milliseconds(*steps: Callable[[], object]) -> float:
    started = time.perf_counter()
    for step in steps:
        step()
    return (time.perf_counter() - started) * 1000


def p95(*steps: Callable[[], object]) -> float:
    """With a typist's pauses, in which the server turns to the rest of the project."""
    pauses, times = random.Random(0), []
    for _ in range(100):
        time.sleep(pauses.uniform(0.03, 0.25))
        times.append(milliseconds(*steps))
    return statistics.quantiles(times, n=20)[-1]


def first_definition(command: list[str], root: Path) -> float:
    def once() -> float:
        started = time.perf_counter()
        with editing(command, root, FAN_OUT) as editor:
            editor.define()
            return (time.perf_counter() - started) * 1000

    return statistics.median(once() for _ in range(21))


def after_save(command: list[str], root: Path) -> float:
    with editing(command, root, FAN_OUT) as editor:

        def once() -> float:
            editor.define()
            time.sleep(0.1)
            return milliseconds(lambda: editor.save(FAN_OUT), editor.define)

        return statistics.median(once() for _ in range(21))


def edit(command: list[str], root: Path, name: str) -> float:
    with editing(command, root, name) as editor:
        editor.settle()
        return p95(lambda: editor.edit_and_preview(name))


def dbt_compile(root: Path) -> float:
    command = ["dbt", "compile", "-qs", "marts_37", "--no-populate-cache", "--no-introspect"]

    def once() -> None:
        subprocess.run(command, cwd=root, env=os.environ | QUIET, check=True, capture_output=True)

    once()
    return statistics.median(milliseconds(once) for _ in range(3))


def many_sets(command: list[str], root: Path) -> Iterator[tuple[str, float]]:
    name, sets = "models/many.sql", "".join(f"{{'store': {n}}},\n" for n in range(10_000))
    config = f"materialized='incremental_ext', execute_ext={{'variable_set_values': [\n{sets}]}}"
    (root / name).write_text(f"{{{{ config({config}) }}}}\nselect @store as store\n")
    with editing(command, root, name) as editor:
        editor.settle()
        work: dict[str, Callable[[], object]] = {
            "diagnostics": lambda: editor.wait_for_findings(name),
            "completions": lambda: editor.ask("textDocument/completion", name, "select"),
        }
        for what, wait in work.items():
            yield what, p95(lambda: editor.type(name, "select"), wait)
    (root / name).unlink()


def macro_edit(command: list[str], root: Path) -> float:
    with editing(command, root, FAN_OUT, MACRO) as editor:
        editor.settle()

        def once() -> None:
            editor.type(MACRO, "round(")
            assert not editor.ask("dbt-fanout/preview", FAN_OUT)["errors"]
            editor.wait_for_findings(MACRO)

        return p95(once)


def properties_edit(command: list[str], root: Path) -> float:
    with editing(command, root, PROPERTIES) as editor:
        editor.settle()
        return p95(
            lambda: editor.type(PROPERTIES, "One row"), lambda: editor.wait_for_findings(PROPERTIES)
        )


def memory(command: list[str], root: Path) -> Iterator[float]:
    """After each 2,000 edits. Every 200th is to a macro, and has all checked again."""
    with editing(command, root, STAGING, MACRO) as editor:
        for count in range(1, 10_001):
            editor.edit_and_preview(STAGING)
            if count % 200 == 0:
                editor.type(MACRO, "round(")
                editor.settle()
            if count % 2000 == 0:
                yield editor.megabytes()


def row(work: str, ours: float, peer: str = "", theirs: float | None = None) -> None:
    beside = f"{peer}: {theirs:,.1f} ms, {theirs / ours:,.1f} times ours" if theirs else ""
    print(f"| {work} | {ours:.1f} ms | {beside} |", flush=True)


def main(binary: Path, directory: Path) -> None:
    ours, peer = [str(binary), "lsp"], shutil.which("dbt-language-server")
    projects = {size: directory / str(size) for size in (50, 2000, 20_000)}
    for size, root in projects.items():
        generate(root, size)
    root = projects[2000]
    print("| Work, on 2,000 models unless it says otherwise | dbt-fanout | Peer |\n|---|---|---|")
    for work, measure in [
        ("Start, to the first definition, median", first_definition),
        ("A save, to the next definition, median", after_save),
    ]:
        theirs = measure([peer], root) if peer else None
        row(work, measure(ours, root), "dbt-language-server", theirs)
    compiled = dbt_compile(root) if shutil.which("dbt") else None
    for what, name in [("a fan-out", FAN_OUT), ("a model that many read", STAGING)]:
        work = f"An edit to {what}, to its diagnostics and preview, p95"
        row(work, edit(ours, root, name), "warm `dbt compile -s`", compiled)
        for size in (50, 20_000):
            row(f"The same on {size:,} models", edit(ours, projects[size], name))
    row(
        "An edit to a macro of every model, to an open model's preview, p95", macro_edit(ours, root)
    )
    row("An edit to a properties file, to its diagnostics, p95", properties_edit(ours, root))
    for what, taken in many_sets(ours, root):
        row(f"An edit to a model with 10,000 inline sets, to its {what}, p95", taken)
    sizes = ", ".join(f"{size:.0f}" for size in memory(ours, root))
    print(f"| Memory after each 2,000 of 10,000 edits | {sizes} MB | |")


if __name__ == "__main__":
    given = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "target/release/dbt-fanout"
    with tempfile.TemporaryDirectory() as temporary:
        main(given.resolve(), Path(temporary).resolve())
