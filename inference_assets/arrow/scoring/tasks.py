"""Cut a stream into tasks, and hand each to whichever core is free."""

from collections.abc import Generator, Iterable
from functools import partial

import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import BATCH_BYTES, BATCH_ROWS, Batches
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.workers import pool
from inference_assets.scoring.task import ScoringTask
from inference_assets.scoring.timing import time_routes
from inference_assets.trees.driver import BLOCK_ROWS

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
    """Yield each task's output, whose last batch is its record. `count` is the rows to expect.

    Close it when leaving early, which ends the tasks that are still running.
    """
    batches, left = _after(rows.batches(is_ordered=True), skipped), count - skipped
    if ensemble.is_on_kernel or not count:
        size, seconds = kernel_task_rows(left, len(ensemble.bundle.runners), cores), 0.0
    else:
        timed = time_routes(rows, ensemble, task.details.what_if)
        first, *others = ensemble.bundle.outputs
        # Each route may apply to every row, unless the routes share the rows out.
        row_seconds = sum(timed) if others or first.must_combine else max(timed)
        size, seconds = max(1, int(_TASK_SECONDS / max(row_seconds, 1e-9))), row_seconds * left
        if seconds >= pool.WORTH_PROCESSES_SECONDS:
            size = min(size, -(-left // cores))
    pieces = _pieces(batches, min(size, task.details.most_rows))
    return ensemble.run_tasks(partial(_run, task), pieces, cores, seconds)


def kernel_task_rows(row_count: int, model_count: int, cores: int) -> int:
    """Make tasks small enough to give every core one, and for a stop not to wait long."""
    return max(BLOCK_ROWS, min(-(-row_count // cores), _KERNEL_ROWS_TIMES_MODELS // model_count))


def _run(task: ScoringTask, ensemble: Ensemble, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
    return list(task.run(ensemble, [rows]))


def _after(batches: Iterable[pa.RecordBatch], skipped: int) -> Batches:
    for batch in batches:
        if skipped < len(batch):
            yield batch.slice(skipped)
        skipped = max(0, skipped - len(batch))


def _pieces(batches: Iterable[pa.RecordBatch], size: int) -> Batches:
    """Yield copies, since a slice would take all of its batch to another process."""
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
