# /// script
# requires-python = "==3.13.*"
# dependencies = [
#   "local-bigquery==0.3.2", "sqlglot==30.41.0", "pytz", "duckdb==1.5.5",
#   "duckdb-extension-ducklake==1.5.5", "duckdb-extension-spatial==1.5.5",
#   "duckdb-extension-icu==1.5.5",
# ]
# ///
"""Serves the emulator from the directory given, for as long as some process holds a lease.

emulator.rs describes the files through which the two sides agree.
"""

import os
import sys
import threading
import traceback
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
    import time

    def lock(descriptor: int) -> None:
        """Windows' blocking mode gives up after ten seconds, so this polls."""
        while True:
            try:
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except OSError:
                time.sleep(0.02)

else:
    import fcntl

    def lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def hold(name: str) -> None:
    """Waits for the only lock on a file, and keeps it until the process ends."""
    lock(os.open(name, os.O_RDWR | os.O_CREAT))


def main() -> None:
    # DuckLake records the paths it is given, so relative ones let the project be moved.
    os.chdir(sys.argv[1])
    abandoned = threading.Event()
    has_data = threading.Lock()

    def watch_leases() -> None:
        try:
            hold("leases.lock")
        finally:
            if has_data.acquire(blocking=False):
                os._exit(0)
            abandoned.set()

    threading.Thread(target=watch_leases, daemon=True).start()
    hold("running.lock")
    address = Path("endpoint")
    address.unlink(missing_ok=True)

    # This takes seconds, in which an abandoned start can still end at once.
    import server

    has_data.acquire()
    try:
        endpoint, storage_endpoint = server.start(Path("data"))
        Path("storage-endpoint").write_text(storage_endpoint)
        draft = address.with_suffix(".new")
        draft.write_text(endpoint)
        draft.replace(address)
        abandoned.wait()
    finally:
        address.unlink(missing_ok=True)
        server.stop()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    # An ordinary exit would wait for the server's threads.
    os._exit(0)
