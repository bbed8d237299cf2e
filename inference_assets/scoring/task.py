"""The body of a scoring task. It runs in Spark's Python workers."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import SparkFiles

from inference_assets.config.scoring import Scoring
from inference_assets.models.ensemble import Ensemble, Scores
from inference_assets.models.faults import Faults
from inference_assets.models.inputs import Input
from inference_assets.models.outputs import not_finite
from inference_assets.scoring.worker import MODELS, freeze_heap, peak_mb, task_ensemble

NO_MEMBER = "no member applies to this row"
NOT_FINITE = "the prediction is NaN or infinite"


@dataclass(frozen=True)
class TaskRecord:
    """What a task says about itself, which works on every kind of Spark."""

    rows: int
    start: float
    end: float
    model_seconds: float
    unseen: dict[str, int]
    # For each input, the rows with a null or NaN.
    missing: dict[str, int]
    worker_peak_mb: int
    # Staging can hold the records of an earlier release, so a new field needs a default.
    retries: int = 0
    backoff_seconds: float = 0.0
    model_reloads: int = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class ScoringTask:
    folder: Path
    # The bundle's name among Spark's files, where the worker cannot see the folder.
    archive: str | None
    binding: dict[Input, str]
    # The names of a batch's columns, and how many of the first are copied to the output.
    columns: list[str]
    copied: int
    # The most bad rows that the run could publish with. With None, the first one raises.
    tolerated: int | None
    scoring: Scoring
    output: pa.DataType
    # None for the cores that Spark gives a task.
    threads: int | None = None

    def predictions(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The copied columns and the prediction."""
        for output in self.audited(batches):
            if output.column(-1).null_count:
                yield output.select(range(self.copied + 1))

    def audited(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Also a column for why a row was rejected, and a last row that holds the task's record."""
        start, reloads = time.time(), MODELS.reloads
        rows, model_seconds, unseen, output = 0, 0.0, Counter[str](), None
        retries, backoff_seconds = 0, 0.0
        missing = dict.fromkeys(self.binding.values(), 0)
        faults = None if self.tolerated is None else Faults(self.tolerated)
        ensemble = self.ensemble()
        named = (batch.rename_columns(self.columns) for batch in batches)
        for batch in ensemble.batches(named, self.binding):
            began = time.perf_counter()
            scores = ensemble.score(batch, faults, self.output)
            model_seconds += time.perf_counter() - began
            rows += len(batch)
            unseen += scores.unseen
            retries += ensemble.native.backoff.retries
            backoff_seconds += ensemble.native.backoff.seconds
            for name in missing:
                missing[name] += _count_missing(batch.rows[name])
            copied, nothing = batch.rows.columns[: self.copied], pa.nulls(len(batch), pa.string())
            output = _numbered([*copied, *_verdicts(scores, faults), nothing])
            yield output
        freeze_heap(len(sys.modules))
        if output is not None:
            record = TaskRecord(
                rows=rows,
                start=start,
                end=time.time(),
                model_seconds=model_seconds,
                unseen=dict(unseen),
                missing=missing,
                worker_peak_mb=peak_mb(),
                retries=retries,
                backoff_seconds=backoff_seconds,
                model_reloads=MODELS.reloads - reloads,
            )
            blanks = [pa.nulls(1, field.type) for field in output.schema][:-1]
            yield _numbered([*blanks, pa.array([json.dumps(asdict(record))])])

    def ensemble(self) -> Ensemble:
        folder = Path(SparkFiles.get(self.archive)) if self.archive else self.folder
        return task_ensemble(folder, self.scoring, self.threads)


def numbered_names(count: int) -> list[str]:
    """Spark resolves the names that cross to Python, and would read `a.b` as a field of `a`."""
    return [f"c{position}" for position in range(count)]


def _verdicts(scores: Scores, faults: Faults | None) -> tuple[pa.Array, pa.Array]:
    """For each row, a prediction or a reason."""
    if faults is not None:
        faults.reject(~scores.covered, NO_MEMBER)
        faults.reject(not_finite(scores.values), NOT_FINITE)
    if faults is None or not faults.reasons:
        nothing = pa.nulls(len(scores.values), pa.string())
        return scores.values, nothing
    reasons = pa.array(faults.reasons).take(pa.array(faults.codes, mask=~faults.failed))
    return scores.values.take(pa.array(np.arange(len(reasons)), mask=faults.failed)), reasons


def _count_missing(values: pa.Array) -> int:
    if not pa.types.is_floating(values.type):
        return values.null_count
    return int(np.count_nonzero(np.isnan(values.to_numpy(zero_copy_only=False))))


def _numbered(columns: list[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(columns, names=numbered_names(len(columns)))
