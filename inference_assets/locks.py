"""File locks whose waiters say whom they wait for, and give up when the run is stopped."""

import datetime as dt
import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from inference_assets.stopping import POLL_SECONDS, raise_if_stopping

# Most locks are held for one commit, which is not worth a message.
_SILENT_SECONDS = 2.0
WAITING = "Waiting for "

log = logging.getLogger(__name__)
# What this process is doing, such as a Dagster run. It is never the command line, which may hold
# a key or a password.
activity = "inference-assets"


class SignedLock(FileLock):
    """A lock whose holder leaves its name in a file beside it."""

    def acquire(self, *, blocking: bool = True, **_: Any) -> Any:  # type: ignore[override]
        path, take = Path(self.lock_file), super().acquire
        if self.is_locked:
            return take()
        held = None if blocking else take(blocking=False)

        def try_to_take() -> bool:
            nonlocal held
            with suppress(Timeout):
                held = take(blocking=False)
            return held is not None

        if blocking:
            wait_for_lock(path, try_to_take)
        sign(path)
        return held


def wait_for_lock(path: Path, try_to_take: Callable[[], bool]) -> None:
    """Every write takes a lock first, so a run that is stopping starts no more of them."""
    began, announced = time.monotonic(), None
    raise_if_stopping()
    while not try_to_take():
        time.sleep(POLL_SECONDS / 2)
        raise_if_stopping()
        if time.monotonic() - began > _SILENT_SECONDS and (holder := _holder(path)) != announced:
            announced = holder
            if _this_process() not in holder:  # The products of one run take turns too.
                log.warning(f"{WAITING}{holder}, which holds the lock {path}.")


def sign(path: Path) -> None:
    since = dt.datetime.now().astimezone().isoformat(" ", "seconds")
    with suppress(OSError):  # A full disk must not keep `prune` from freeing it.
        _signature(path).write_text(f"{activity} ({_this_process()}, since {since})", "utf-8")


def _holder(path: Path) -> str:
    with suppress(OSError):
        if holder := _signature(path).read_text("utf-8"):
            return holder
    return "another process"


def _signature(path: Path) -> Path:
    return path.with_name(f".{path.name.lstrip('.')}.holder")


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"
