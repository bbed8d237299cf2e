"""One worker process, as its parent sees it."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from tempfile import TemporaryFile
from typing import TypeVar

from inference_assets.errors import ModelError
from inference_assets.models.workers.serving import Reply, Surroundings, serve
from inference_assets.models.workers.watchdog import explain_death
from inference_assets.stopping import POLL_SECONDS

T = TypeVar("T")

_STDERR = 2


class WorkerTraceback(Exception):
    """The cause of an error from a worker, which shows where it was raised there."""


def start_process(*descriptors: int) -> subprocess.Popen[bytes]:
    """Unlike multiprocessing, this neither forks threads nor runs the user's script again."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {serve.__module__} import serve; serve{descriptors}"],
        pass_fds=descriptors,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=_STDERR,  # What a model prints must not spoil a command's JSON.
        # Ctrl-C then reaches only the parent, and one signal ends whatever a model has started.
        start_new_session=True,
    )


class Worker:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        their_lifeline, self._lifeline = Pipe(duplex=False)
        self._crash_log = TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        with theirs, their_lifeline:
            self._process = start_process(
                theirs.fileno(), their_lifeline.fileno(), self._crash_log.fileno()
            )
        self._is_ready = self._has_ended = False
        # When its present job began. This is None while it is idle, or still importing.
        self.busy_since: float | None = None

    @property
    def is_alive(self) -> bool:
        return not self._has_ended and self._process.poll() is None

    def call(
        self, job: Callable[[], T], timeout_seconds: float, check_wanted: Callable[[], None]
    ) -> T:
        """Run the job. If `check_wanted` raises while it runs, the process is killed."""
        message = Surroundings.here(), timeout_seconds, pickle.dumps(job)
        try:
            if not self._is_ready:
                self._receive(check_wanted)
                self._is_ready = True
            self.busy_since = time.monotonic()
            with suppress(ConnectionError):  # If it has died, receiving says why.
                self._connection.send(message)
            reply = self._receive(check_wanted)
        except BaseException:
            self.end()
            raise
        finally:
            self.busy_since = None
        if reply.error:
            raise reply.error from WorkerTraceback(reply.traceback)
        return reply.result

    def end(self) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for file in (self._connection, self._lifeline, self._crash_log):
            file.close()

    def _receive(self, check_wanted: Callable[[], None]) -> Reply:
        # A process that the model forked may keep the connection open after the worker's death.
        while not self._connection.poll(POLL_SECONDS) and self.is_alive:
            check_wanted()
        with suppress(EOFError, OSError):
            if self._connection.poll():
                return self._connection.recv()
        raise self._cause_of_death()

    def _cause_of_death(self) -> ModelError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        if (status := self._process.poll()) is None:
            ending = "closed its connection"
        elif status >= 0:
            ending = f"exited with status {status}"
        else:
            names = {each.value: each.name for each in signal.Signals}
            ending = f"was killed by {names.get(-status, 'a signal')}"
        self._crash_log.seek(0)
        crash_log = self._crash_log.read().decode(errors="replace")
        error = explain_death(crash_log, ending) or ModelError(
            f"A worker process {ending} before it ran a model. If memory is short, use fewer cores."
        )
        error.__cause__ = WorkerTraceback(crash_log)
        return error
