"""How work gets to a worker, and what the worker keeps from one task to the next."""

import gc
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from inference_assets.config.scoring import Scoring
from inference_assets.cores import spark_task
from inference_assets.models.ensemble import Ensemble, worker_ensemble
from inference_assets.models.workers import watchdog
from inference_assets.models.workers.pool import in_a_worker

T = TypeVar("T")


def call_models(ensemble: Ensemble, work: Callable[[Ensemble], T]) -> T:
    """Run picklable `work` on the ensemble: in a worker, unless none of the models' code runs."""
    if ensemble.is_on_kernel:
        return work(ensemble)
    job = partial(_on_the_workers_ensemble, work, ensemble.folder, ensemble.scoring)
    return in_a_worker(job, ensemble.folder, ensemble.scoring.timeout_seconds)


@contextmanager
def watched_on_spark(scoring: Scoring) -> Iterator[None]:
    """Limit a Spark task's calls of models, as our own workers do for every job."""
    if not spark_task():
        yield
        return
    # When a Python worker dies, Spark puts this file into the task's error.
    if folder := os.environ.get("PYTHON_FAULTHANDLER_DIR"):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        watchdog.use_crash_log(os.open(Path(folder, str(os.getpid())), flags, 0o600))
    with watchdog.watching(scoring.timeout_seconds):
        yield
    watchdog.clear_crash_log()


def task_ensemble(folder: Path, scoring: Scoring, threads: int | None) -> Ensemble:
    context = spark_task()
    threads = threads or (context.cpus() if context else 1)
    return worker_ensemble(folder, scoring, threads, task_gpu())


def task_gpu() -> str | None:
    """The address of the GPU that Spark assigned to this task."""
    context = spark_task()
    given = (context.resources() or {}).get("gpu") if context else None
    return given.addresses[0] if given and given.addresses else None


def peak_mb() -> int:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 10**6


@lru_cache(maxsize=1)
def freeze_heap(imported_modules: int) -> None:
    """Spark collects garbage after every task; spare it a walk through all that was imported."""
    gc.collect()
    gc.freeze()


def _on_the_workers_ensemble(work: Callable[[Ensemble], T], folder: Path, scoring: Scoring) -> T:
    return work(task_ensemble(folder, scoring, threads=1))
