"""Cut a stream into tasks, and hand each to whichever core is free."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import TypeVar

import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.scoring.pace import Pace, RouteLimits, TaskTime
from inference_assets.arrow.stream import BATCH_BYTES, BATCH_ROWS, Batches
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.task import ScoringTask
from inference_assets.trees.driver import BLOCK_ROWS

T = TypeVar("T")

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
    limits = task.details.most_rows, RouteLimits(ensemble, task)
    return run_in_order(ensemble, partial(_run, task), batches, left, cores, *limits)


def run_in_order(
    ensemble: Ensemble,
    work: Callable[[Ensemble, pa.RecordBatch], T],
    batches: Iterable[pa.RecordBatch],
    count: int,
    cores: int,
    most_rows: int = BATCH_ROWS,
    routes: RouteLimits | None = None,
) -> Generator[T, None, None]:
    """Cut `count` rows into tasks, and yield what the picklable `work` gives for each, in order.

    Close it when leaving early, which ends the tasks that are still running.
    """
    cutter, most_rows = _Cutter(batches, count), min(most_rows, BATCH_ROWS)
    if ensemble.is_on_kernel:
        size = min(most_rows, kernel_task_rows(count, len(ensemble.bundle.runners), cores))
        yield from ensemble.run_tasks(work, cutter.pieces(lambda: size), cores)
        return
    pace, processes_for = Pace(most_rows), partial(ensemble.processes_for, cores)

    def seconds_left() -> float:
        return (pace.row_seconds or 0) * cutter.rows_left

    def pieces(processes: int) -> Batches:
        """Stop where the next task must wait for this one's time, or more processes would pay."""
        for piece in cutter.pieces(lambda: pace.next_rows(cutter.rows_left, processes), routes):
            yield piece
            if pace.row_seconds is None or processes_for(seconds_left()) > processes:
                return

    while not cutter.is_exhausted:
        seconds = seconds_left()
        tasks = pieces(processes_for(seconds))
        with closing(ensemble.run_tasks(partial(_timed, work), tasks, cores, seconds)) as results:
            for result, timing in results:
                pace.record(timing)
                if routes:
                    routes.record(timing)
                yield result


def kernel_task_rows(row_count: int, model_count: int, cores: int) -> int:
    """Make tasks small enough to give every core one, and for a stop not to wait long."""
    return max(BLOCK_ROWS, min(-(-row_count // cores), _KERNEL_ROWS_TIMES_MODELS // model_count))


def _run(task: ScoringTask, ensemble: Ensemble, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
    return list(task.run(ensemble, [rows]))


def _timed(
    work: Callable[[Ensemble, pa.RecordBatch], T], ensemble: Ensemble, rows: pa.RecordBatch
) -> tuple[T, TaskTime]:
    native = ensemble.native
    began, failed = time.perf_counter() - native.overhead_seconds, native.failed_calls
    result = work(ensemble, rows)
    seconds = time.perf_counter() - native.overhead_seconds - began
    is_full = rows.nbytes >= BATCH_BYTES
    return result, TaskTime(len(rows), seconds, is_full, native.failed_calls - failed)


def _after(batches: Iterable[pa.RecordBatch], skipped: int) -> Batches:
    for batch in batches:
        if skipped < len(batch):
            yield batch.slice(skipped)
        skipped = max(0, skipped - len(batch))


class _Cutter:
    """Takes any number of rows at a time from a stream of batches."""

    def __init__(self, batches: Iterable[pa.RecordBatch], count: int) -> None:
        self.rows_left, self.is_exhausted = count, False
        self._batches = filter(len, batches)
        self._unused = deque[pa.RecordBatch]()

    def pieces(self, next_size: Callable[[], int], routes: RouteLimits | None = None) -> Batches:
        while (piece := self._take(next_size())) is not None:
            if routes and (count := routes.admit(piece)) < len(piece):
                self._put_back(piece.slice(count))
                piece = pa.concat_batches([piece.slice(0, count)])
            yield piece

    def _put_back(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self._unused.appendleft(rows)
            self.rows_left, self.is_exhausted = self.rows_left + len(rows), False

    def _take(self, size: int) -> pa.RecordBatch | None:
        """Return a copy, since a slice would take all of its batch to another process."""
        held, rows, weight = [], 0, 0
        while rows < size and weight < BATCH_BYTES:
            batch = self._unused.popleft() if self._unused else next(self._batches, None)
            if batch is None:
                self.is_exhausted = True
                break
            held.append(part := batch.slice(0, size - rows))
            self.rows_left -= len(batch)
            self._put_back(batch.slice(len(part)))
            rows, weight = rows + len(part), weight + part.nbytes
        return pa.concat_batches(held) if held else None
