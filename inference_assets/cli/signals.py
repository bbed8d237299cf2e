"""End any command within ten seconds of Ctrl-C or SIGTERM, without a traceback."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread
from typing import Any

from inference_assets.stopping import stopping

_SIGNALS = signal.SIGINT, signal.SIGTERM
# The command has this long to cancel its work and record what it did.
_GRACE_SECONDS = 9
_STOPPED = "Stopped. Run the command again to finish its work.\n"


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Both signals raise KeyboardInterrupt, and the exit status is 128 plus the signal's number.

    A thread also hears of them, through a pipe. That works while Dagster has replaced the handlers,
    and while the main thread is stuck in a library's call.
    """
    received, has_returned = list[int](), Event()
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    watcher = Thread(target=_watch, args=(reading, received, has_returned), daemon=True)
    watcher.start()
    is_running = True

    def interrupt(*_: object) -> None:
        """Once the command has ended, there is nothing to stop but the tidying up below."""
        if is_running:
            raise KeyboardInterrupt

    handlers = {each: signal.signal(each, interrupt) for each in _SIGNALS}
    wakeup = signal.set_wakeup_fd(writing)
    ending: BaseException | None = None
    try:
        try:
            with _interrupts_unreported():
                yield
        finally:
            is_running = False
    except BaseException as error:
        ending = error
    signal.set_wakeup_fd(wakeup)
    os.close(writing)
    has_returned.set()
    watcher.join(1)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    has_finished = ending is None or (isinstance(ending, SystemExit) and not ending.code)
    if received and not has_finished:
        sys.stderr.write(_STOPPED)
        raise SystemExit(128 + received[0])
    if ending:
        raise ending


@contextmanager
def ctrl_c_blocked() -> Iterator[Callable[[], object]]:
    """Keep Ctrl-C from the processes that this thread starts, until the yielded function is called.

    A terminal sends it to all of them. This process still gets it, on another thread.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, before)
    try:
        yield unblock
    finally:
        unblock()


@contextmanager
def _interrupts_unreported() -> Iterator[None]:
    """An interrupt can land in any cleanup, and SQLAlchemy or Python would print its traceback."""

    def is_worth_logging(record: logging.LogRecord) -> bool:
        return not (record.exc_info and _is_from_an_interrupt(record.exc_info[1]))

    def report_unraisable(unraisable: Any) -> None:
        if not _is_from_an_interrupt(unraisable.exc_value):
            before(unraisable)

    before, sys.unraisablehook = sys.unraisablehook, report_unraisable
    to_the_terminal = logging.lastResort or logging.NullHandler()
    to_the_terminal.addFilter(is_worth_logging)
    try:
        yield
    finally:
        to_the_terminal.removeFilter(is_worth_logging)
        sys.unraisablehook = before


def _is_from_an_interrupt(error: BaseException | None) -> bool:
    """Dagster's interrupt, like KeyboardInterrupt, is no Exception."""
    while isinstance(error, Exception):
        error = error.__context__
    return error is not None


def _watch(pipe: int, received: list[int], has_returned: Event) -> None:
    with open(pipe, "rb", buffering=0) as numbers:
        while number := numbers.read(1):
            if number[0] in _SIGNALS:
                received.append(number[0])
                Thread(target=_enforce, args=(number[0], has_returned), daemon=True).start()


def _enforce(number: int, has_returned: Event) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    with stopping():
        if not has_returned.wait(_GRACE_SECONDS):
            os.write(2, _STOPPED.encode())
            os._exit(128 + number)
    time.sleep(max(0, deadline - time.monotonic()))
    if _is_exiting():
        os._exit(128 + number)


def _is_exiting() -> bool:
    """As Python exits, it refuses new work for thread pools, and waits for their threads."""
    try:
        ThreadPoolExecutor(1).submit(int)
    except RuntimeError:
        return True
    return False
