#!/usr/bin/env python3
"""Compares dbt-fanout with dbt-core on one project, offline.

Run it with a Python that has dbt-core and a BigQuery adapter. Both tools compile the project with
no connection, and their manifests are compared node by node. The profile must use
`method: oauth-secrets` and an `api_endpoint` on loopback, so that dbt has nowhere to call.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import jsonschema

Json = dict[str, Any]

SECTIONS = ["nodes", "sources", "exposures", "metrics", "semantic_models", "saved_queries"]
SECTIONS += ["unit_tests", "functions"]
# dbt's own macros are not ours, and it finds the calls between macros without running them.
UNCOMPARED = {"created_at", "compiled_code", "macros", "root_path", "build_path", "compiled_path"}
UNCOMPARED |= {"compiled", "extra_ctes", "extra_ctes_injected"}
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "NO_GCE_CHECK": "true"}
# dbt stops at the first node that needs a connection.
DBT = """
import sys
from dbt.cli.main import cli
from dbt.task.compile import CompileTask
CompileTask.raise_on_first_error = lambda self: False
CompileTask._mark_dependent_errors = lambda *arguments, **named: None
cli(sys.argv[1:])
"""
RUN_SPECIFIC = re.compile(
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


def compile_project(command: list[str], project: Path, target: str) -> None:
    """Leaves a manifest in the directory `target` of the project."""
    (project / target / "manifest.json").unlink(missing_ok=True)
    command = [*command, "--no-introspect", "--profiles-dir", ".", "--target-path", target]
    ran = subprocess.run(
        command, cwd=project, env=os.environ | QUIET, capture_output=True, text=True, check=False
    )
    if not (project / target / "manifest.json").exists():
        sys.exit(f"no manifest in {target}:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")


def nodes(path: Path) -> dict[str, Json]:
    manifest = json.loads(path.read_text())
    return {id_: node for key in SECTIONS for id_, node in manifest.get(key, {}).items()}


def essentials(node: Json) -> Json:
    return {
        "relation": node.get("relation_name"),
        "materialization": node["config"].get("materialized"),
        "dependencies": sorted(node.get("depends_on", {}).get("nodes", [])),
    }


def differences(theirs: object, ours: object, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted((theirs.keys() | ours.keys()) - UNCOMPARED):
            inner = f"{path}.{'*' if path.endswith('.columns') else key}"
            yield from differences(theirs.get(key, "<absent>"), ours.get(key, "<absent>"), inner)
    elif theirs != ours:
        yield path, theirs, ours


def squeezed(sql: str) -> str:
    return "".join(RUN_SPECIFIC.sub("", sql).split())


def around_first_difference(theirs: str, ours: str) -> tuple[str, str]:
    same = takewhile(lambda pair: pair[0] == pair[1], zip(theirs, ours, strict=False))
    start = max(len(list(same)) - 40, 0)
    return theirs[start:], ours[start:]


def compare(theirs: dict[str, Json], ours: dict[str, Json], *, every_field: bool) -> bool:
    """Prints what differs, and tells whether the graph and 99% of the models' SQL agree."""
    found: dict[str, list[tuple[str, Any, Any]]] = defaultdict(list)
    for id_ in sorted(theirs.keys() ^ ours.keys()):
        found["unique id"].append((id_, id_ in theirs, id_ in ours))
    shared = sorted(theirs.keys() & ours.keys())
    for id_ in shared:
        for path, a, b in differences(essentials(theirs[id_]), essentials(ours[id_])):
            found[path[1:]].append((id_, a, b))
    same_graph = not found
    print(f"{len(theirs)} nodes: the graph {'agrees' if same_graph else 'differs'}")

    compiled: dict[str, list[bool]] = defaultdict(list)
    for id_ in shared:
        kind = theirs[id_]["resource_type"]
        # dbt leaves half-compiled SQL behind where an ephemeral model needs a connection.
        if theirs[id_].get("extra_ctes_injected"):
            a, b = (squeezed(it[id_].get("compiled_code") or "") for it in (theirs, ours))
            compiled[kind].append(a == b)
            if a != b:
                found[f"{kind} SQL"].append((id_, *around_first_difference(a, b)))
        for path, a, b in differences(theirs[id_], ours[id_], kind) if every_field else []:
            found[path].append((id_, a, b))
    for kind, same in sorted(compiled.items()):
        print(f"{kind}: {sum(same)} of {len(same)} that dbt compiles have the same SQL")
    for what, cases in found.items():
        print(f"\n{what}: {len(cases)} differ")
        for id_, a, b in cases[: 1 if every_field else 3]:
            print(f"  {id_}\n    dbt:        {a!r:.200}\n    dbt-fanout: {b!r:.200}")
    return same_graph and sum(compiled["model"]) >= 0.99 * len(compiled["model"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="with its packages and a profiles.yml")
    parser.add_argument("--binary", default="dbt-fanout", help="dbt-fanout, by name or full path")
    parser.add_argument("--reuse", action="store_true", help="keep dbt's manifest from last time")
    parser.add_argument("--every-field", action="store_true", help="compare whole records")
    parser.add_argument("--schema", type=Path, help="dbt's manifest/v12.json, to validate against")
    options, shared = parser.parse_known_args()
    project = options.project
    theirs, ours = (project / it / "manifest.json" for it in ("target-dbt", "target-fanout"))
    if not (options.reuse and theirs.exists()):
        dbt = [sys.executable, "-c", DBT, "compile", "--no-populate-cache", "--no-partial-parse"]
        compile_project([*dbt, *shared], project, "target-dbt")
    compile_project([options.binary, "compile", *shared], project, "target-fanout")
    if options.schema:
        jsonschema.validate(json.loads(ours.read_text()), json.loads(options.schema.read_text()))
        print("the manifest is valid")
    sys.exit(0 if compare(nodes(theirs), nodes(ours), every_field=options.every_field) else 1)


if __name__ == "__main__":
    main()
