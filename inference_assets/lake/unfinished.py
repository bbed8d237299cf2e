"""Tell which dates are running and which were cut short, without a commit.

A step keeps a locked file for each of its products, and removes it when it returns. The system
frees the lock when the process ends, so a file without a lock is of a step that never finished.
"""

import datetime as dt
import fcntl
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from inference_assets.config.schema import Config
from inference_assets.engine.leases import leases_in
from inference_assets.lake.storage import Storage, lock_folder


class Unfinished(NamedTuple):
    date: dt.date
    # The product, as it appears in the names of tables.
    suffix: str
    # When the step began, or last showed that it was alive, in seconds.
    seen_at: float
    is_running: bool


@contextmanager
def marked_as_running(config: Config, date: dt.date, products: Iterable[str]) -> Iterator[None]:
    """An error leaves the files, since the storage may be unable to take the failure's row."""
    folder, marks = _folder(config), []
    with ExitStack() as files:
        with suppress(OSError):  # The step itself explains a folder that cannot be written.
            for product in products:
                name = f"{date}.{config.suffix(product)}"
                folder.mkdir(parents=True, exist_ok=True)
                for earlier in folder.glob(f"{name}.*"):
                    with suppress(FileNotFoundError):
                        if not _is_locked(earlier):
                            earlier.unlink()
                # It gets its name only once it is locked, so that nobody takes it for abandoned.
                draft = folder / f".{uuid4().hex}"
                fcntl.flock(files.enter_context(draft.open("w")), fcntl.LOCK_EX)
                marks.append(draft.rename(folder / f"{name}{draft.name}"))
        yield
        for mark in marks:
            mark.unlink(missing_ok=True)


def unfinished_here(config: Config) -> Iterator[Unfinished]:
    """Find the steps of this machine, or of any that shares the storage's folder."""
    for path in _folder(config).glob("[0-9]*.*.*"):
        date, suffix, _ = path.name.split(".")
        with suppress(FileNotFoundError):  # Its step has just returned.
            is_running = _is_locked(path)
            yield Unfinished(dt.date.fromisoformat(date), suffix, path.stat().st_mtime, is_running)


def unfinished_elsewhere(storage: Storage) -> Iterator[Unfinished]:
    """On an object store, a product that any machine is scoring has a lease on its staging."""
    root, table = str(storage.config.storage), storage.attempts
    if ":/" not in root or not table.deltalake_reads_it:
        return
    for name, renewed_at, is_held in leases_in(table.store, root):
        if found := re.fullmatch(r"scratch_staging_(\w+)_(\d{8})", name):
            yield Unfinished(dt.date.fromisoformat(found[2]), found[1], renewed_at, is_held)


def _folder(config: Config) -> Path:
    return lock_folder(config) / "running"


def _is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
