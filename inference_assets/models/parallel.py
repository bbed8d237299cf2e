"""Cut a table in memory into the tasks that `Ensemble.predict` shares among the cores."""

import time
from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

from inference_assets.models.workers import pool

T = TypeVar("T")

ROWS_A_BATCH = 32_768
# Rows times models. A thread takes longer to start than fewer take to score.
_FEWEST_FOR_A_THREAD = 2048
_FEWEST_FOR_A_PROCESS = 4096
# Of the cores. A library that keeps more of them busy by itself needs no processes.
_BUSY_SHARE = 0.75


def split_for_threads(table: pa.Table, models: int, cores: int) -> list[pa.Table]:
    """Return equal pieces, and as many for each thread, so that the threads end together."""
    if (cores := min(cores, len(table) * models // _FEWEST_FOR_A_THREAD)) <= 1:
        return [table]
    waves = -(-len(table) // (ROWS_A_BATCH * cores))
    return _split(table, -(-len(table) // (waves * cores)))


def split_for_processes(table: pa.Table, batch_size: int | None, cores: int) -> list[pa.Table]:
    share = max(_FEWEST_FOR_A_PROCESS, len(table) // (8 * cores))
    return _split(table, min(ROWS_A_BATCH, share, 16 * (batch_size or ROWS_A_BATCH)))


def score_while_quick(
    score: Callable[[pa.Table], T], pieces: list[pa.Table], cores: int
) -> list[T]:
    """Score the first pieces on this thread, and stop once the others are worth processes."""
    done: list[T] = []
    for piece in pieces:
        began, worked = time.perf_counter(), time.process_time()
        done.append(score(piece))
        seconds, busy = time.perf_counter() - began, time.process_time() - worked
        left = len(pieces) - len(done)
        is_slow = left > 1 and seconds * left > pool.WORTH_PROCESSES_SECONDS
        if is_slow and busy < _BUSY_SHARE * cores * seconds:
            break
    return done


def _split(table: pa.Table, size: int) -> list[pa.Table]:
    return [table.slice(first, size) for first in range(0, len(table), size)]
