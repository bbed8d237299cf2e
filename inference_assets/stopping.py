"""Tell every thread that the run was interrupted, and wait in ways that notice it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

T = TypeVar("T")

# No wait lasts longer than this without looking up. A signal does not wake an untimed wait when it
# is delivered to another thread, or when a library such as Polars has installed its own handler.
POLL_SECONDS = 0.1

_requests: set[object] = set()


@contextmanager
def stopping() -> Iterator[None]:
    """While this is held, every read, lock and call of a worker raises KeyboardInterrupt."""
    _requests.add(request := object())
    try:
        yield
    finally:
        _requests.discard(request)


def is_stopping() -> bool:
    return bool(_requests)


def raise_if_stopping() -> None:
    """KeyboardInterrupt passes through the handlers that carry on after a failure."""
    if _requests:
        raise KeyboardInterrupt


def in_background(work: Callable[[], T], future: Future[T]) -> None:
    """Give the future the work's outcome. Unlike a pool's thread, this one delays no exit."""

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()


def result_of(future: Future[T]) -> T:
    """Wait for the result, in a way that a signal can always interrupt."""
    while not future.done():
        wait([future], POLL_SECONDS)
    return future.result()
