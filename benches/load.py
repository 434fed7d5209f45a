#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11"
# dependencies = ["google-cloud-bigquery-storage"]
# ///
"""Time `load` beside Google's Python Storage Write client, into one sink that only counts.

    benches/load.py [BINARY]

Both read the same 100 MB of JSON lines, three times; `load` then reads 1 GB once. The Python side
is written for speed: it sets the fields of a compiled message directly, and keeps four requests of
2 MB in flight, as `load` does. Peak memory is the client's alone. It needs Linux or macOS.
"""

import collections
import datetime
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each column's type in BigQuery, and the protobuf type that carries it.
COLUMNS = {
    "id": ("INT64", "TYPE_INT64"),
    "customer": ("STRING", "TYPE_STRING"),
    "at": ("TIMESTAMP", "TYPE_INT64"),
    "day": ("DATE", "TYPE_INT32"),
    "price": ("NUMERIC", "TYPE_STRING"),
    "weight": ("FLOAT64", "TYPE_DOUBLE"),
    "is_gift": ("BOOL", "TYPE_BOOL"),
    "note": ("STRING", "TYPE_STRING"),
    "tags": ("STRING", "TYPE_STRING"),
}
REPEATED = "tags"
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Catalog(BaseHTTPRequestHandler):
    """Answers any REST call with the table."""

    def do_GET(self) -> None:
        fields = [
            {"name": name, "type": kind, "mode": "REPEATED" if name == REPEATED else "NULLABLE"}
            for name, (kind, _) in COLUMNS.items()
        ]
        reference = {"projectId": "p", "datasetId": "d", "tableId": "t"}
        table = {"tableReference": reference, "type": "TABLE", "schema": {"fields": fields}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(table).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the output to the figures."""


def sink(parent: Connection) -> None:
    """Sends its ports, and then the number of new rows whenever it is asked."""
    import grpc
    from google.cloud.bigquery_storage_v1 import types

    counts: list[int] = []
    written = types.AppendRowsResponse.serialize(types.AppendRowsResponse(append_result={}))

    def append(requests: Iterator[bytes], _: object) -> Iterator[bytes]:
        for request in map(types.AppendRowsRequest.pb().FromString, requests):
            counts.append(len(request.proto_rows.rows.serialized_rows))
            yield written

    methods = {"AppendRows": grpc.stream_stream_rpc_method_handler(append)}
    service = "google.cloud.bigquery.storage.v1.BigQueryWrite"
    handlers = [grpc.method_handlers_generic_handler(service, methods)]
    server = grpc.server(ThreadPoolExecutor(4), handlers)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    catalog = ThreadingHTTPServer(("127.0.0.1", 0), Catalog)
    threading.Thread(target=catalog.serve_forever, daemon=True).start()
    parent.send((catalog.server_port, port))
    while parent.recv():
        parent.send(sum(counts))
        counts.clear()


def python_client(endpoint: str, path: str) -> None:
    import grpc
    from google.cloud.bigquery_storage_v1 import BigQueryWriteClient, types, writer
    from google.cloud.bigquery_storage_v1.services.big_query_write import transports
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="row.proto")
    descriptor = file.message_type.add(name="Row")
    for number, (name, (_, kind)) in enumerate(COLUMNS.items(), 1):
        label = "LABEL_REPEATED" if name == REPEATED else "LABEL_OPTIONAL"
        descriptor.field.add(name=name, number=number, type=kind, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))

    transport = transports.BigQueryWriteGrpcTransport(channel=grpc.insecure_channel(endpoint))
    template = types.AppendRowsRequest(
        write_stream="projects/p/datasets/d/tables/t/streams/_default",
        proto_rows={"writer_schema": {"proto_descriptor": descriptor}},
    )
    stream = writer.AppendRowsStream(BigQueryWriteClient(transport=transport), template)
    in_flight: collections.deque[writer.AppendRowsFuture] = collections.deque()

    def send(rows: list[bytes]) -> None:
        if len(in_flight) == 4:
            in_flight.popleft().result()
        request = types.AppendRowsRequest()
        types.AppendRowsRequest.pb(request).proto_rows.rows.serialized_rows.extend(rows)
        in_flight.append(stream.send(request))

    rows, size = [], 0
    microsecond, first_day = datetime.timedelta(microseconds=1), EPOCH.toordinal()
    with Path(path).open(encoding="utf-8") as lines:
        for line in lines:
            row = json.loads(line)
            row["at"] = (datetime.datetime.fromisoformat(row["at"]) - EPOCH) // microsecond
            row["day"] = datetime.date.fromisoformat(row["day"]).toordinal() - first_day
            rows.append(message(**row).SerializeToString())
            size += len(rows[-1])
            if size > 2 << 20:
                send(rows)
                rows, size = [], 0
    send(rows)
    for future in in_flight:
        future.result()
    stream.close()


def write_lines(path: Path, megabytes: int) -> int:
    """Repeats one megabyte of seeded rows, and gives their number."""
    rng, block, count = random.Random(1), bytearray(), 0
    while len(block) < 1_000_000:
        at = EPOCH + datetime.timedelta(days=20_700, microseconds=rng.randrange(10**13))
        row = {
            "id": rng.randrange(10**12),
            "customer": f"customer-{rng.randrange(10**6)}",
            "at": at.isoformat(),
            "day": at.date().isoformat(),
            "price": f"{rng.uniform(1, 500):.2f}",
            "weight": round(rng.uniform(0, 30), 3),
            "is_gift": rng.random() < 0.1,
            "note": " ".join(rng.choices(["leave", "at", "the", "café", "door"], k=6)),
            "tags": rng.sample(["new", "sale", "bulk", "fragile"], rng.randrange(4)),
        }
        block += json.dumps(row, ensure_ascii=False).encode() + b"\n"
        count += 1
    with path.open("wb") as file:
        file.writelines([block] * megabytes)
    return count * megabytes


def main() -> None:
    binary = Path(sys.argv[1] if sys.argv[1:] else ROOT / "target/release/dbt-fanout").resolve()
    counter, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=sink, args=[theirs], daemon=True).start()
    http, storage = (f"127.0.0.1:{port}" for port in counter.recv())
    ours = [str(binary), "load", "p.d.t", "--http-endpoint", http, "--grpc-endpoint", storage]
    python = [sys.executable, str(Path(__file__).resolve()), "--python-client", storage]

    def measure(name: str, command: list[str], path: Path, rows: int, runs: int) -> float:
        seconds, peak = [], 0
        for _ in range(runs):
            start = time.perf_counter()
            child = subprocess.Popen([*command, path], cwd=path.parent, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            seconds.append(time.perf_counter() - start)
            peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
            counter.send(True)
            assert (status, counter.recv()) == (0, rows)
        rate = rows / statistics.median(seconds)
        print(f"{name:<22}{rows:>10,} rows{rate:>12,.0f} rows/s{peak / 1e6:>6.0f} MB at most")
        return rate

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "rows.jsonl"
        rows = write_lines(path, 100)
        theirs_rate = measure("Python client, 100 MB", python, path, rows, 3)
        ours_rate = measure("load, 100 MB", ours, path, rows, 3)
        measure("load, 1 GB", ours, path, write_lines(path, 1000), 1)
    print(f"load is {ours_rate / theirs_rate:.1f} times as fast")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--python-client"]:
        python_client(*sys.argv[2:])
    else:
        main()
