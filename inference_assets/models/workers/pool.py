"""Share this process's workers among its products, and keep them from one step to the next.

A worker takes seconds to start, so an idle one is always preferred to a new one.
"""

import time
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Condition, Event, Thread
from typing import TypeVar

from inference_assets.cores import in_order
from inference_assets.models.workers.process import Worker
from inference_assets.stopping import POLL_SECONDS, raise_if_stopping

T = TypeVar("T")
U = TypeVar("U")

# A worker takes seconds to import MLflow and load its models, so less work starts no more of them.
WORTH_PROCESSES_SECONDS = 5.0
# When every worker's job has lasted this long, a product that has no worker gets one of its own.
_PATIENCE_SECONDS = 3.0
# Four products run at once, so this many more than were asked for leave none waiting.
_MOST_EXTRA_WORKERS = 3
_IDLE_SECONDS = 120


@dataclass(eq=False)
class _Slot:
    worker: Worker
    # Whose job it runs, or ran last. That owner's models are the ones that it has loaded.
    owner: Hashable = None
    # How many workers that job's caller asked for.
    processes: int = 1
    # This is None while the worker is lent out.
    idle_since: float | None = None


_slots: list[_Slot] = []
_queue: list[object] = []
_changed = Condition()


def in_a_worker(
    job: Callable[[], T],
    owner: Hashable,
    timeout_seconds: float,
    processes: int = 1,
    check_wanted: Callable[[], None] = lambda: None,
) -> T:
    """Run a picklable job, in which each call of a model may take `timeout_seconds`.

    The pool may grow to `processes` for it. `check_wanted` gives the job up by raising.
    """

    def check() -> None:
        raise_if_stopping()
        check_wanted()

    with _borrowed(owner, processes, check) as worker:
        return worker.call(job, timeout_seconds, check)


def on_workers(
    work: Callable[[T], U],
    items: Iterable[T],
    owner: Hashable,
    timeout_seconds: float,
    processes: int,
) -> Generator[U, None, None]:
    """Yield each item's result in order. The first failure, or leaving early, ends the others."""
    is_over, failures = Event(), list[Exception]()

    def check_wanted() -> None:
        if failures:  # An earlier item may hang, and this is the error to report in its place.
            raise failures[0]
        if is_over.is_set():
            raise CancelledError

    def run(item: T) -> U:
        try:
            return in_a_worker(partial(work, item), owner, timeout_seconds, processes, check_wanted)
        except Exception as error:
            failures.append(error)
            raise

    with ThreadPoolExecutor(processes) as threads:
        try:
            yield from in_order(threads, run, items, 2 * processes)
        finally:
            is_over.set()


def start_a_worker_early() -> None:
    """Let the first worker do its imports while the caller does its own."""
    with _changed:
        if not _slots:
            _add_slot().idle_since = time.monotonic()


def end_idle_workers(idle_seconds: float = 0) -> None:
    with _changed:
        for slot in list(_slots):
            if slot.idle_since is not None and (
                time.monotonic() - slot.idle_since >= idle_seconds or not slot.worker.is_alive
            ):
                _slots.remove(slot)
                slot.worker.end()


@contextmanager
def _borrowed(owner: Hashable, processes: int, check: Callable[[], None]) -> Iterator[Worker]:
    """Callers are served in the order in which they came, so that products take turns."""
    with _changed:
        _queue.append(ticket := object())
        try:
            check()
            while (slot := _free_slot(owner, processes, _queue[0] is ticket)) is None:
                _changed.wait(POLL_SECONDS)
                check()
            slot.owner, slot.processes, slot.idle_since = owner, processes, None
        finally:
            _queue.remove(ticket)
            _changed.notify_all()
    try:
        yield slot.worker
    finally:
        with _changed:
            slot.idle_since = time.monotonic()
            _changed.notify_all()


def _free_slot(owner: Hashable, processes: int, is_first: bool) -> _Slot | None:
    end_idle_workers(_IDLE_SECONDS)
    if idle := [slot for slot in _slots if slot.idle_since is not None]:
        return max(idle, key=lambda slot: slot.owner == owner) if is_first else None
    long_ago = time.monotonic() - _PATIENCE_SECONDS
    is_held_up = all(
        slot.owner != owner and (slot.worker.busy_since or float("inf")) < long_ago
        for slot in _slots
    )
    most = max([processes, *(slot.processes for slot in _slots)]) + _MOST_EXTRA_WORKERS
    return _add_slot() if len(_slots) < (most if is_held_up else processes) else None


def _add_slot() -> _Slot:
    def end_when_idle() -> None:
        while slot in _slots:
            time.sleep(_IDLE_SECONDS / 4)
            end_idle_workers(_IDLE_SECONDS)

    _slots.append(slot := _Slot(Worker()))
    Thread(target=end_when_idle, daemon=True).start()
    return slot
