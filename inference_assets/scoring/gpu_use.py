"""Watch how busy a GPU is while a task scores."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

_MILLISECONDS_APART = 100


@contextmanager
def gpu_readings(address: str | None, wanted: bool) -> Iterator[list[float]]:
    """Filled on exit with shares from 0 to 1. Without an address, it reads the first GPU."""
    readings: list[float] = []
    if not wanted or not (program := shutil.which("nvidia-smi")):
        yield readings
        return
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    command = [program, *query, f"--id={address or 0}", f"--loop-ms={_MILLISECONDS_APART}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield readings
        finally:
            watcher.terminate()
            lines = map(str.strip, watcher.communicate()[0].splitlines())
            readings += [int(line) / 100 for line in lines if line.isdecimal()]
