#!/usr/bin/env python3
"""Time each editing request: on 20,000 models, and in a model with 10,000 inline sets.

benches/features.py [BINARY]
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from editor import FAN_OUT, ROOT, STAGING, Editor, Json, editing, milliseconds
from generate import generate

MANY = "models/many.sql"
# Each place is a file, and the text before the cursor.
PLACES = {
    "A `ref`, 20,000 models": (FAN_OUT, "ref('jo"),
    "A macro that most of them call": (STAGING, "{{ mon"),
    "A parameter, 10,000 sets": (MANY, "@st"),
}


def requests(editor: Editor, name: str, after: str) -> dict[str, Json]:
    cursor = editor.position(name, after)
    document = {"textDocument": {"uri": editor.uri(name)}}
    at = document | {"position": cursor}
    return {
        "completion": at,
        "hover": at,
        "definition": at,
        "references": at | {"context": {"includeDeclaration": True}},
        "codeAction": document
        | {"range": {"start": cursor, "end": cursor}, "context": {"diagnostics": []}},
        "codeLens": document,
        "semanticTokens/full": document,
    }


def main(binary: Path, root: Path) -> None:
    generate(root, 20_000)
    sets = "".join(f"{{'store': {n}}},\n" for n in range(10_000))
    config = f"materialized='incremental_ext', execute_ext={{'variable_set_values': [\n{sets}]}}"
    (root / MANY).write_text(f"{{{{ config({config}) }}}}\nselect @store as store\n")
    rows: dict[str, list[str]] = {}
    with editing([str(binary), "lsp"], root, FAN_OUT, STAGING, MANY) as editor:
        editor.settle()
        for place in PLACES.values():
            for method, params in requests(editor, *place).items():
                ask = partial(editor.request, f"textDocument/{method}", params)
                median = statistics.median(milliseconds(ask) for _ in range(11))
                rows.setdefault(method, []).append(f"{median:.1f} ms")
    print(f"| Request, median of 11 | {' | '.join(PLACES)} |\n|---|---|---|---|")
    for method, cells in rows.items():
        print(f"| `{method}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    given = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "target/release/dbt-fanout"
    with tempfile.TemporaryDirectory() as temporary:
        main(given.resolve(), Path(temporary).resolve() / "project")
