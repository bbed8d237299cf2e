"""The program of a worker process: it runs the jobs that it is sent, one at a time."""

import fcntl
import gc
import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, NamedTuple, NoReturn, Self

from inference_assets.errors import InferenceError
from inference_assets.models.workers import watchdog
from inference_assets.without_spark import keep_pyspark_out_of_mlflow


class Surroundings(NamedTuple):
    """What a model may read from its process. A worker takes its caller's before each job."""

    variables: dict[str, str]
    import_path: list[str]
    folder: str | None

    @classmethod
    def here(cls) -> Self:
        try:
            folder = os.getcwd()  # noqa: PTH109
        except FileNotFoundError:
            folder = None
        return cls(dict(os.environ), list(sys.path), folder)

    def adopt(self, previous: Self) -> None:
        """Only what the caller has changed is set, so that what the worker set for itself stays."""
        for name in previous.variables.keys() - self.variables.keys():
            os.environ.pop(name, None)
        os.environ.update(self.variables.items() - previous.variables.items())
        sys.path[:0] = [entry for entry in self.import_path if entry not in sys.path]
        if self.folder:
            os.chdir(self.folder)


class Reply(NamedTuple):
    result: Any = None
    error: Exception | None = None
    traceback: str = ""


def serve(channel: int, lifeline: int, crash_log: int) -> NoReturn:
    for descriptor in (channel, lifeline, crash_log):
        os.set_inheritable(descriptor, False)
    _end_with_the_parent(lifeline)
    watchdog.use_crash_log(crash_log)
    connection, previous = Connection(channel), Surroundings.here()
    _import_mlflow()
    with suppress(EOFError, ConnectionError):
        connection.send(Reply())  # This tells the parent that the imports are done.
        while True:
            surroundings, timeout_seconds, job = connection.recv()
            try:
                surroundings.adopt(previous)
                previous = surroundings
                with watchdog.watching(timeout_seconds):
                    reply = pickle.dumps(Reply(pickle.loads(job)()))
            except Exception as error:
                reply = pickle.dumps(Reply(None, _portable(error), traceback.format_exc()))
            watchdog.clear_crash_log()
            connection.send_bytes(reply)
    os._exit(0)  # A model's threads may never end.


def _import_mlflow() -> None:
    """Every job needs it, and a worker is often started before its first job is known."""
    keep_pyspark_out_of_mlflow()
    gc.disable()
    import_module("inference_assets.models.pyfunc.calls")
    gc.freeze()
    gc.enable()


def _portable(error: Exception) -> Exception:
    """Unpickling another kind of error would run its library's code in the parent."""
    if isinstance(error, InferenceError) or type(error).__module__ == "builtins":
        return error
    return RuntimeError(f"{type(error).__name__}: {error}")


def _end_with_the_parent(lifeline: int) -> None:
    """Nothing is written to this pipe. It closes when the parent ends, however that happens."""

    def wait_and_kill() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    if hasattr(fcntl, "F_SETSIG"):
        # Linux can send the signal itself, which works even while a model holds the GIL.
        with suppress(OSError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    Thread(target=wait_and_kill, daemon=True).start()
