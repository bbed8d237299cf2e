"""Inside a worker, note which model is running, and end the process if one call takes too long.

The note and Python's report of a crash or a timeout go to one file, the crash log. It outlives the
process, so whoever started the worker, whether we or Spark, can tell which model was at fault.
"""

import faulthandler
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from inference_assets.errors import ModelError

Activity = Literal["loading", "predicting"]

_NOTE = re.compile(r"^.*?Running a model: (\[.*\])$", re.MULTILINE)
_TIMED_OUT = re.compile(r"^Timeout \(\d", re.MULTILINE)
_CRASHED = re.compile(r"^Fatal Python error: (.+)$", re.MULTILINE)
_RAISED = re.compile(r"^The model raised (\w+\(.*\))$", re.MULTILINE)

_crash_log: int | None = None
# This is None outside a worker's job, where a call is not watched.
_timeout_seconds: float | None = None
# Packing a model includes loading and calling it, so calls can be nested.
_calls: list[tuple[str, Activity]] = []


def use_crash_log(descriptor: int) -> None:
    """Take over a file that was opened for appending."""
    global _crash_log
    faulthandler.enable(descriptor)
    if _crash_log is not None:
        os.close(_crash_log)
    _crash_log = descriptor


def clear_crash_log() -> None:
    _write("", replace=True)


@contextmanager
def watching(timeout_seconds: float) -> Iterator[None]:
    """Only a worker may enter this, since a call that takes too long ends the process."""
    global _timeout_seconds
    _timeout_seconds = timeout_seconds
    try:
        yield
    finally:
        _timeout_seconds = None


@contextmanager
def running(uri: str, activity: Activity) -> Iterator[None]:
    """Surround one call of a model's own code."""
    if _timeout_seconds is None:
        yield
        return
    _calls.append((uri, activity))
    _start_the_clock()
    try:
        yield
    except Exception:
        raise
    except BaseException as error:  # Such as SystemExit, or asyncio's CancelledError.
        # The same end as that of os._exit, which nothing on the way can take for a bad row.
        _write(f"The model raised {error!r}\n")
        os._exit(1)
    finally:
        _calls.pop()
        # The note stays, since a crash may come a moment after the call that caused it.
        _start_the_clock() if _calls else faulthandler.cancel_dump_traceback_later()


def explain_death(crash_log: str, ending: str | None = None) -> ModelError | None:
    """Make the error for a worker that died, or None if it had not run a model.

    `ending` tells how the process ended, where that is known, as in "exited with status 0".
    """
    if not (note := _NOTE.search(crash_log)):
        return None
    uri, activity, seconds = json.loads(note[1])
    if _TIMED_OUT.search(crash_log):
        smaller = ", lower scoring.batch_size" if activity == "predicting" else ""
        return ModelError(
            f"{uri} was stopped after {seconds:,g} s of {activity}. Raise "
            f"scoring.timeout_seconds{smaller}, or look for what the model is waiting for."
        )
    remedy = "Try it with mlflow.pyfunc.load_model, mend it, and log it again."
    if found := _CRASHED.search(crash_log):
        ending = f"crashed ({found[1]})"
    elif found := _RAISED.search(crash_log):
        ending = f"was ended by {found[1]}"
    elif ending is None or "SIGKILL" in ending:
        ending = ending or "exited or was killed"
        remedy = (
            "If the model did not end it, memory may have run out: use fewer cores, or set "
            "scoring.model_memory_mb or scoring.batch_size."
        )
    return ModelError(f"The worker process {ending} while {uri} was {activity}. {remedy}")


def _start_the_clock() -> None:
    assert _timeout_seconds is not None
    _write(f"Running a model: {json.dumps([*_calls[-1], _timeout_seconds])}\n", replace=True)
    # This timer is a thread of C's, so it fires even while native code holds the GIL.
    report_to = sys.stderr.fileno() if _crash_log is None else _crash_log
    faulthandler.dump_traceback_later(_timeout_seconds, exit=True, file=report_to)


def _write(text: str, replace: bool = False) -> None:
    if _crash_log is not None:
        with suppress(OSError):  # On a full disk, only the model's name is lost.
            if replace:
                os.ftruncate(_crash_log, 0)
            os.write(_crash_log, text.encode())
