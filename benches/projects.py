#!/usr/bin/env python3
"""Times `parse`, `check` and `preview` beside dbt-core, on generated projects and on any others.

Every run is cold: it starts a new process with no target directory. Only dbt's `compile -s` keeps
dbt's cache, as it would in use. Nothing is sent anywhere.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from generate import generate

QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "NO_GCE_CHECK": "true"}
OFFLINE = ["--no-introspect", "--no-populate-cache"]
# A fan-out and a table, in the first area of a generated project.
FAN_OUT, TABLE = "marts_37", "marts_35"


@dataclass
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        slow = self.seconds >= 1
        return f"{self.seconds:.1f} s" if slow else f"{self.seconds * 1000:.0f} ms"


@dataclass
class Bench:
    project: Path
    arguments: list[str]

    def once(self, command: list[str], target: str) -> Cost:
        command = [*command, "--profiles-dir", ".", "--target-path", target, *self.arguments]
        with tempfile.TemporaryFile() as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=self.project, env=os.environ | QUIET, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            # `check` exits with 1 when it finds an error, as it does in some public projects.
            if process.returncode not in (0, 1 if command[1] == "check" else 0):
                output.seek(0)
                sys.exit(f"{shlex.join(command)} failed:\n{output.read().decode()[-2000:]}")
        return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))

    def cold(self, command: list[str], runs: int) -> Cost:
        costs = []
        for _ in range(runs):
            with tempfile.TemporaryDirectory() as target:
                costs.append(self.once(command, target))
        seconds = statistics.median(cost.seconds for cost in costs)
        return Cost(seconds, max(cost.megabytes for cost in costs))


def row(name: str, bench: Bench, binary: str, dbt: str | None, *, is_generated: bool) -> str:
    parse, check = (bench.cold([binary, command], 7) for command in ("parse", "check"))
    preview = bench.cold([binary, "preview", FAN_OUT], 7) if is_generated else None
    their_parse = their_compile = None
    if dbt:
        with tempfile.TemporaryDirectory() as target:
            their_parse = bench.once([dbt, "parse"], target)
            if is_generated:
                their_compile = bench.once([dbt, "compile", "-s", TABLE, *OFFLINE], target)

    def against(ours: Cost | None, theirs: Cost | None) -> str:
        return f"{ours} ({theirs.seconds / ours.seconds:.0f}x)" if ours and theirs else cell(ours)

    def cell(cost: Cost | None) -> str:
        return str(cost or "")

    memory = " / ".join(f"{cost.megabytes:.0f} MB" for cost in (check, their_parse) if cost)
    cells = [name, cell(their_parse), against(parse, their_parse), against(check, their_parse)]
    cells += [memory, cell(their_compile), against(preview, their_compile)]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/dbt-fanout", type=Path)
    parser.add_argument("--dbt", default=shutil.which("dbt"), help="default: the one on the PATH")
    parser.add_argument("--models", type=int, nargs="*", default=[50, 2000, 20000])
    parser.add_argument("--dbt-up-to", type=int, default=2000, help="dbt takes minutes on more")
    parser.add_argument(
        "--project",
        action="append",
        default=[],
        type=shlex.split,
        metavar="'DIR [ARGUMENTS]'",
        help="with its packages, and a profiles.yml as scripts/compare.py describes",
    )
    options = parser.parse_args()
    binary = str(options.binary.resolve())
    print(
        "| Project | `dbt parse` | `parse` | `check` | Peak memory, `check` / `dbt parse` "
        "| Warm `dbt compile -s` | `preview` |\n|---|---|---|---|---|---|---|"
    )
    for models in options.models:
        with tempfile.TemporaryDirectory() as directory:
            generate(Path(directory), models)
            dbt = options.dbt if models <= options.dbt_up_to else None
            bench = Bench(Path(directory), [])
            print(row(f"{models:,} models", bench, binary, dbt, is_generated=True), flush=True)
    for path, *arguments in options.project:
        bench = Bench(Path(path), arguments)
        print(row(Path(path).name, bench, binary, options.dbt, is_generated=False), flush=True)


if __name__ == "__main__":
    main()
