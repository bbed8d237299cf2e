"""What a scoring task measures of itself."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean

import numpy as np
import pyarrow as pa

from inference_assets.config.ensemble import Member
from inference_assets.models.batch_scorer import Scores
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input, input_columns
from inference_assets.models.pyfunc.cache import WORKER_MODELS
from inference_assets.models.routes import spellings
from inference_assets.models.unseen import UnseenLabels
from inference_assets.scoring.coverage import Gap, gaps_in
from inference_assets.scoring.worker import peak_mb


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
    gpu_use: float | None = None
    # One for each member of the config.
    gaps: Sequence[Gap] = ()
    # The members whose answers changed when some rows were scored again in other company.
    row_dependent: Sequence[str] = ()
    # For each named output, the rows that have a prediction but no member for it.
    unserved: dict[str, int] = field(default_factory=dict)
    # The values of each column that is compared without case.
    spellings: dict[str, list[str]] = field(default_factory=dict)
    # With `unseen`, these are the fields of `unseen_labels`.
    labelled_rows: dict[str, int] = field(default_factory=dict)
    unseen_examples: dict[str, tuple[str, int]] = field(default_factory=dict)

    @property
    def unseen_labels(self) -> UnseenLabels:
        return UnseenLabels(Counter(self.unseen), Counter(self.labelled_rows), self.unseen_examples)

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Meter:
    def __init__(
        self, ensemble: Ensemble, binding: dict[Input, str], members: Sequence[Member]
    ) -> None:
        self._members, self._manifest = members, ensemble.bundle.manifest
        self._routing = ensemble.routing(binding) if members else {}
        self._groups: list[pa.Table] = []
        self._row_dependent: list[str] = []
        self._start, self._reloads = time.time(), WORKER_MODELS.reloads
        self._rows, self._model_seconds, self._unseen = 0, 0.0, UnseenLabels()
        self._backoff, self._unserved = ensemble.native.backoff, Counter[str]()
        self._retries, self._backoff_seconds = self._backoff.retries, self._backoff.seconds
        self._missing = dict.fromkeys(input_columns(binding), 0)

    def add(
        self, batch: Batch, taken: pa.RecordBatch, model_seconds: float, scores: Scores | None
    ) -> None:
        """`taken` is the batch as the models read it."""
        self._rows += len(batch)
        self._model_seconds += model_seconds
        if scores is not None:
            self._unseen.add(scores.unseen_labels)
            self._unserved += scores.unserved
            self._row_dependent = scores.row_dependent
        for name in self._missing.keys() - batch.finite_columns:
            self._missing[name] += _count_missing(taken[name])
        if names := list(dict.fromkeys(self._routing.values())):
            grouped = pa.table(batch.rows.select(names)).group_by(names, use_threads=False)
            self._groups.append(grouped.aggregate([([], "count_all")]))

    def record(self, gpu_readings: Sequence[float]) -> TaskRecord:
        about = self._routing, self._members, self._manifest
        return TaskRecord(
            rows=self._rows,
            start=self._start,
            end=time.time(),
            model_seconds=self._model_seconds,
            unseen=dict(self._unseen.counts),
            labelled_rows=dict(self._unseen.rows),
            unseen_examples=self._unseen.examples,
            missing=self._missing,
            worker_peak_mb=peak_mb(),
            retries=self._backoff.retries - self._retries,
            backoff_seconds=self._backoff.seconds - self._backoff_seconds,
            model_reloads=WORKER_MODELS.reloads - self._reloads,
            gpu_use=mean(gpu_readings) if gpu_readings else None,
            gaps=list(gaps_in(pa.concat_tables(self._groups), *about)) if self._groups else [],
            row_dependent=self._row_dependent,
            unserved=dict(self._unserved),
            spellings=self._spellings() if self._groups else {},
        )

    def _spellings(self) -> dict[str, list[str]]:
        groups, known = pa.concat_tables(self._groups), self._manifest.caseless_values
        return {name: spellings(groups[self._routing[Input(name)]], known[name]) for name in known}


def _count_missing(values: pa.Array) -> int:
    if not pa.types.is_floating(values.type):
        return values.null_count
    return int(np.count_nonzero(np.isnan(values.to_numpy(zero_copy_only=False))))
