"""Make machines take turns at a table in an object store, where a file lock does not reach.

On S3, Spark can overwrite a commit that another driver has just made. So a writer puts a file of
its own beside the tables and then lists the folder, and goes on only if it finds no other's. Of
two that try at once, at least one sees the other, since stores list what has been written.
"""

import random
import re
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from threading import Event, Thread
from typing import Any

from filelock import Timeout

from inference_assets.digest import digest
from inference_assets.engine.store import Store
from inference_assets.errors import DataError, first_line
from inference_assets.locks import WAITING, SignedLock, log
from inference_assets.stopping import POLL_SECONDS, raise_if_stopping

# The holder writes its file again so often. One that it has left for longer was killed.
_RENEW_SECONDS, _EXPIRY_SECONDS = 15.0, 120.0
_LONGEST_PAUSE_SECONDS = 3.0


class Lease:
    """Its holder also has the table's file lock, so one file serves all who share that lock."""

    def __init__(self, store: Store, table: str, lock_file: Path) -> None:
        root, _, name = table.rstrip("/").rpartition("/")
        host = re.sub(r"[^\w-]", "-", socket.gethostname())
        self._store, self._table, self._folder = store, table, f"{root}/_locks"
        self._prefix = f"{name}.lease."
        # Two containers can have the same host name, address and paths, but not the same folder.
        folder = lock_file.parent.stat()
        holder = digest(host, uuid.getnode(), lock_file.resolve(), folder.st_dev, folder.st_ino)
        self._name = f"{self._prefix}{host}.{holder}"
        self._released, self._renewed_at, self._has_lapsed = Event(), 0.0, False
        self._renewing = Thread(target=self._renew, daemon=True)

    def acquire(self, blocking: bool) -> None:
        announced = None
        while rival := self._try_to_take():
            if not blocking:
                raise Timeout(self._table)
            if rival != announced:
                announced, host = rival, rival.removeprefix(self._prefix).partition(".")[0]
                log.warning(
                    f"{WAITING}a run on {host}, which is writing {self._table}. If that run was "
                    f"killed, this ends within {_EXPIRY_SECONDS:.0f} seconds."
                )
            # At random, so that two who both stepped back do not meet again.
            until = time.monotonic() + random.uniform(0, _LONGEST_PAUSE_SECONDS)
            while time.monotonic() < until:
                time.sleep(POLL_SECONDS)
                raise_if_stopping()
        self._renewing.start()

    def release(self) -> None:
        self._released.set()
        self._renewing.join()
        self._store.remove(f"{self._folder}/{self._name}")
        if self._has_lapsed or time.time() - self._renewed_at > _EXPIRY_SECONDS:
            raise DataError(
                f"This run lost touch with the store for over {_EXPIRY_SECONDS:.0f} seconds, so "
                f"another may have written {self._table} at the same time. Run both again."
            )

    def _try_to_take(self) -> str | None:
        """Return the name of a rival's file, or None if the lease is now ours."""
        own = f"{self._folder}/{self._name}"
        try:
            self._renewed_at = time.time()
            self._store.touch(own)
            found = self._store.listing(self._folder)
        except Exception as error:  # Each client raises its own.
            raise DataError(
                f"{self._folder} cannot be written: {first_line(error)} Check `storage` and the "
                "credentials."
            ) from error
        # Ages are told by the store's clock, which has just dated our own file.
        now = found.pop(self._name, time.time())
        for name in (name for name in found if name.startswith(self._prefix)):
            if now - found[name] <= _EXPIRY_SECONDS:
                self._store.remove(own)
                return name
            self._store.remove(f"{self._folder}/{name}")
        return None

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            began = time.time()
            try:
                self._store.touch(f"{self._folder}/{self._name}")
            except Exception as error:  # The next try may work, and `release` tells if none did.
                log.debug(f"The lease of {self._table} was not renewed: {first_line(error)}")
            else:
                self._has_lapsed |= time.time() - self._renewed_at > _EXPIRY_SECONDS
                self._renewed_at = began


def leases_in(store: Store, root: str) -> Iterator[tuple[str, float, bool]]:
    """Yield each lease's table, the time of its last renewal, and whether it is still held."""
    for name, renewed_at in store.listing(f"{root.rstrip('/')}/_locks").items():
        yield name.partition(".lease.")[0], renewed_at, time.time() - renewed_at <= _EXPIRY_SECONDS


class LeasedLock(SignedLock):
    """A table's file lock, together with its lease for as long as the lock is held."""

    store: Store
    table: str
    _lease: Lease | None = None

    def acquire(self, *, blocking: bool = True, **_: Any) -> Any:  # type: ignore[override]
        held = super().acquire(blocking=blocking)
        if self.lock_counter == 1:
            try:
                (lease := Lease(self.store, self.table, Path(self.lock_file))).acquire(blocking)
            except BaseException:
                super().release()
                raise
            self._lease = lease
        return held

    def release(self, force: bool = False) -> None:
        try:
            if self.lock_counter == 1 and (lease := self._lease):
                self._lease = None
                lease.release()
        finally:
            super().release(force)
