"""Cut a stream into tasks, and hand each to whichever core is free."""

from collections.abc import Generator, Iterable
from functools import partial

import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import BATCH_BYTES, BATCH_ROWS, Batches
from inference_assets.cores import on_threads
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.workers import pool
from inference_assets.scoring.task import ScoringTask
from inference_assets.scoring.timing import time_routes
from inference_assets.trees.scorer import BLOCK_ROWS

# Long enough to outweigh the way to a process and back, and short enough to end together.
_TASK_SECONDS = 1.0
_KERNEL_ROWS_TIMES_MODELS = 4_000_000


def scored_in_order(
    rows: ArrowFrame,
    count: int,
    task: ScoringTask,
    ensemble: Ensemble,
    cores: int,
    skipped: int = 0,
) -> Generator[list[pa.RecordBatch], None, None]:
    """Each task's output, whose last batch is its record. `count` is the rows to expect.

    Close it when leaving early, which ends the tasks that are still running.
    """
    runners, batches = ensemble.bundle.runners, _after(rows.batches(is_ordered=True), skipped)
    a_core = -(-(count - skipped) // cores)
    if ensemble.is_on_kernel or not count:
        size = max(BLOCK_ROWS, min(a_core, _KERNEL_ROWS_TIMES_MODELS // len(runners)))
        return on_threads(partial(_run, task, ensemble), _pieces(batches, size), cores)
    timed = time_routes(rows, ensemble)
    # Each route may apply to every row, unless the routes share the rows out.
    first, *others = ensemble.bundle.outputs
    seconds = sum(timed) if others or first.must_combine else max(timed)
    size = max(1, int(_TASK_SECONDS / max(seconds, 1e-9)))
    is_small = seconds * (count - skipped) < pool.WORTH_PROCESSES_SECONDS
    processes = 1 if is_small else task.scoring.usable(cores)
    pieces = _pieces(batches, size if is_small else min(size, a_core))
    work, timeout = partial(_in_a_worker, task), task.scoring.timeout_seconds
    return pool.on_workers(work, pieces, ensemble.folder, timeout, processes)


def _run(task: ScoringTask, ensemble: Ensemble, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
    return list(task.run(ensemble, [rows]))


def _in_a_worker(task: ScoringTask, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
    return list(task.audited([rows]))


def _after(batches: Iterable[pa.RecordBatch], skipped: int) -> Batches:
    for batch in batches:
        if skipped < len(batch):
            yield batch.slice(skipped)
        skipped = max(0, skipped - len(batch))


def _pieces(batches: Iterable[pa.RecordBatch], size: int) -> Batches:
    """Copies, since a slice would take all of its batch to another process."""
    size, held, rows, weight = min(size, BATCH_ROWS), [], 0, 0
    for batch in batches:
        while len(batch):
            held.append(part := batch.slice(0, size - rows))
            batch, rows, weight = batch.slice(len(part)), rows + len(part), weight + part.nbytes
            if rows == size or weight >= BATCH_BYTES:
                yield pa.concat_batches(held)
                held, rows, weight = [], 0, 0
    if held:
        yield pa.concat_batches(held)
