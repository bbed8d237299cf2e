"""Score a table in memory on several cores: the kernel on threads, other members on processes."""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from inference_assets.config.scoring import Scoring
from inference_assets.cores import on_threads, spark_task
from inference_assets.models.frames import Binding
from inference_assets.models.workers import pool

if TYPE_CHECKING:
    from inference_assets.models.ensemble import Ensemble, Scores

ROWS_A_BATCH = 32_768
# Rows times models. A thread takes longer to start than fewer take to score.
_FEWEST_FOR_A_THREAD = 2048
_FEWEST_FOR_A_PROCESS = 4096
# Of the cores. A library that keeps more of them busy by itself needs no processes.
_BUSY_SHARE = 0.75


def scored_batches(
    ensemble: "Ensemble", table: pa.Table, binding: Binding, cores: int
) -> list["Scores"]:
    if ensemble.is_on_kernel:
        cores = min(cores, len(table) * len(ensemble.bundle.runners) // _FEWEST_FOR_A_THREAD)
    if cores <= 1:
        return _score(ensemble, binding, table)
    if ensemble.is_on_kernel:
        waves = -(-len(table) // (ROWS_A_BATCH * cores))
        pieces = _pieces(table, -(-len(table) // (waves * cores)))
        scored = on_threads(partial(_score, ensemble, binding), pieces, cores)
        return [scores for piece in scored for scores in piece]
    return _on_processes_if_slow(ensemble, table, binding, cores)


def _on_processes_if_slow(
    ensemble: "Ensemble", table: pa.Table, binding: Binding, cores: int
) -> list["Scores"]:
    share = max(_FEWEST_FOR_A_PROCESS, len(table) // (8 * cores))
    size = min(ROWS_A_BATCH, share, 16 * (ensemble.batch_size or ROWS_A_BATCH))
    pieces, done = _pieces(table, size), []
    may_start = not spark_task() and ensemble.scoring.usable(cores) > 1
    ensemble.load_members() if len(pieces) > 1 else None  # which is not to be timed
    while pieces:
        began, worked = time.perf_counter(), time.process_time()
        done += _score(ensemble, binding, pieces.pop(0))
        seconds, busy = time.perf_counter() - began, time.process_time() - worked
        is_slow = seconds * len(pieces) > pool.WORTH_PROCESSES_SECONDS and len(pieces) > 1
        if may_start and is_slow and busy < _BUSY_SHARE * cores * seconds:
            work = partial(_in_a_worker, type(ensemble), ensemble.folder, ensemble.scoring, binding)
            # Copies, since a slice would take all of the table to another process.
            copies = (pa.table(pa.concat_batches(each.to_batches())) for each in pieces)
            limits = ensemble.scoring.timeout_seconds, ensemble.scoring.usable(cores)
            scored = pool.on_workers(work, copies, ensemble.folder, *limits)
            return done + [scores for piece in scored for scores in piece]
    return done


def _pieces(table: pa.Table, size: int) -> list[pa.Table]:
    return [table.slice(first, size) for first in range(0, len(table), size)]


def _score(ensemble: "Ensemble", binding: Binding, table: pa.Table) -> list["Scores"]:
    batches = ensemble.batches(table.to_batches(ROWS_A_BATCH), binding)
    return [ensemble.score(batch) for batch in batches]


@lru_cache(maxsize=1)
def _loaded(kind: Callable[..., "Ensemble"], folder: Path, scoring: Scoring) -> "Ensemble":
    return kind(folder, 1, scoring)


def _in_a_worker(
    kind: Any, folder: Path, scoring: Scoring, binding: Binding, table: pa.Table
) -> list["Scores"]:
    return _score(_loaded(kind, folder, scoring), binding, table)
