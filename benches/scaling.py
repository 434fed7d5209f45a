#!/usr/bin/env python3
"""Time `check` and `preview` of one model as its sets, or its SQL, grow tenfold.

benches/scaling.py [BINARY]
"""

import sys
import tempfile
from pathlib import Path

from projects import Bench

ROOT = Path(__file__).resolve().parent.parent


def with_sets(count: int) -> str:
    sets = "".join(f"{{'n': {n}, 'label': 'set {n}'}},\n" for n in range(count))
    config = f"materialized='incremental_ext', execute_ext={{'variable_set_values': [\n{sets}]}}"
    return f"{{{{ config({config}) }}}}\nselect @n as n, @label as label\n"


def with_lines(count: int) -> str:
    line = "select {0} as n, '{{{{ target.name }}}}' as label\n"
    return "union all ".join(line.format(n) for n in range(count))


def main(binary: str, project: Path) -> None:
    (project / "models").mkdir()
    (project / "dbt_project.yml").write_text("name: bench\n")
    print("| One model with | `check` | Its peak memory | `preview` |\n|---|---|---|---|")
    for what, model in [("inline sets", with_sets), ("lines of SQL and Jinja", with_lines)]:
        for count in (10_000, 100_000):
            (project / "models/m.sql").write_text(model(count))
            check, preview = (
                Bench(project, []).cold([binary, *command], 7)
                for command in (["check"], ["preview", "m"])
            )
            print(f"| {count:,} {what} | {check} | {check.megabytes:.0f} MB | {preview} |")


if __name__ == "__main__":
    given = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "target/release/dbt-fanout"
    with tempfile.TemporaryDirectory() as temporary:
        main(str(given.resolve()), Path(temporary))
