"""The ensemble that users call on a whole frame, and how it shares work among the cores."""

import logging
import math
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from inference_assets.config.scoring import Scoring
from inference_assets.config.what_if import WhatIf
from inference_assets.cores import on_threads, spark_task, usable_cores
from inference_assets.errors import ConfigError
from inference_assets.models.batch_scorer import BatchScorer, MemberScores, Scores
from inference_assets.models.each_member import members_frame, members_of_piece
from inference_assets.models.frames import (
    bound_table,
    column_names,
    contributions_for,
    predictions_for,
    with_null_columns,
)
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.crossed import Crossing
from inference_assets.models.parallel import (
    ROWS_A_BATCH,
    score_while_quick,
    split_for_processes,
    split_for_threads,
)
from inference_assets.models.pyfunc.cache import WORKER_MODELS
from inference_assets.models.pyfunc.output_types import conform
from inference_assets.models.pyfunc.probe import reject_batch_dependence
from inference_assets.models.unseen import UnseenLabels
from inference_assets.models.what_if import (
    Curves,
    check_columns_and_type,
    check_grid,
    curves_of_piece,
)
from inference_assets.models.workers import pool

if TYPE_CHECKING:
    import pandas as pd

    from inference_assets.models.explaining import Explainer

T = TypeVar("T")
U = TypeVar("U")

_log = logging.getLogger(__name__)


class Ensemble(BatchScorer):
    """What `load_ensemble` returns.

    Its public face is `id`, `members`, `predict`, `predict_members`, `what_if` and `explain`.
    """

    def __init__(
        self,
        folder: Path,
        threads: int | None = None,
        scoring: Scoring | None = None,
        gpu: str | None = None,
    ) -> None:
        super().__init__(folder, threads, scoring, gpu)
        # The same as a zip that executors may be able to open.
        self.archive: Path | None = None
        # The checks whose failure does not stop `predict` or `score`.
        self.accepted: frozenset[str] = frozenset()
        self._limited: dict[int, Ensemble] = {}

    @property
    def id(self) -> str:
        """The same for the same model versions, params, conditions, weights and `combine`."""
        return self.bundle.manifest.id

    @property
    def members(self) -> list[dict[str, object]]:
        """Each pinned model, with what runs it, the kernel or pyfunc, and the reason for pyfunc."""
        has_params = any(model.params for model in self.bundle.manifest.models)
        return [
            {
                "model": model.uri,
                "weight": model.weight,
                "when": "otherwise"
                if model.otherwise
                else {c: list(v) for c, v in model.when.items()},
                **({"output": model.output} if model.output else {}),
                **({"params": model.params} if has_params else {}),
                "engine": runner.runs_on,
                "reason": runner.reason,
            }
            for model, runner in zip(self.bundle.manifest.models, self.bundle.runners, strict=True)
        ]

    def predict(self, frame: Any, threads: int | None = None) -> Any:
        """One prediction a row, or NaN where no member applies. Named outputs give a frame.

        It takes a pandas or Polars DataFrame or an Arrow table. `threads` defaults to every core
        that the process may use, and in a Spark task to the task's.
        """
        limited, cores = self._on_cores(threads)
        table, binding = self._bound(frame)
        scored = limited._in_pieces(partial(_score_piece, binding), table, cores)
        self._judge(scored)
        columns = [scores.values for scores in scored]
        dtype = self.prediction_type(
            lambda output, _: output.found_type([output.within(each) for each in columns], None)
        )
        typed = [conform(column, dtype) for column in columns]
        return predictions_for(frame, pa.concat_arrays([pa.nulls(0, dtype), *typed]))

    def predict_members(self, frame: Any, threads: int | None = None) -> "pd.DataFrame":
        """Each model's own prediction, in a column that is missing where it does not apply.

        The arguments are as for `predict`.
        """
        limited, cores = self._on_cores(threads)
        table, binding = self._bound(frame)
        scored = limited._in_pieces(partial(members_of_piece, binding), table, cores)
        self._judge(scored)
        return members_frame(self, frame, scored)

    def what_if(
        self,
        frame: Any,
        column: str | Sequence[str],
        values: Iterable[object] | None = None,
        *,
        times: Iterable[float] | None = None,
        threads: int | None = None,
    ) -> np.ndarray:
        """What `predict` gives with the column set to each of `values`, as rows by values.

        With `times`, the column is each row's own value multiplied by each of them. Several columns
        move together. The other arguments are as for `predict`.
        """
        what_if = WhatIf.of(column, values, times)
        limited, cores = self._on_cores(threads)
        if not what_if.times:
            frame = with_null_columns(frame, what_if.column, self._needs)
        table, binding = self._bound(frame)
        crossing = Crossing(what_if, columns := column_names(frame))
        known_type = pa.struct([]) if self.outputs[0].plan.name else self.outputs[0].known_type()
        check_columns_and_type(crossing, columns, known_type)
        check_grid(crossing, binding)
        drawn = limited._in_pieces(partial(curves_of_piece, crossing, binding), table, cores)
        self._judge(drawn)
        return np.concatenate([np.empty((0, len(what_if.grid))), *(each.values for each in drawn)])

    def explain(self, frame: Any, threads: int | None = None) -> "pd.DataFrame":
        """Each row's exact TreeSHAP contributions: a column for each input, and `base_value`.

        `attrs["scale"]` says what a row adds up to. The arguments are as for `predict`.
        """
        limited, cores = self._on_cores(threads)
        explainer = limited.explainer
        table, binding = self._bound(frame)
        batches = self.batches(table.to_batches(ROWS_A_BATCH), binding)
        parts = (explainer.contributions(batch, threads=cores) for batch in batches)
        result = contributions_for(frame, explainer.names(binding), parts)
        result.attrs["scale"] = explainer.scale
        return result

    @cached_property
    def explainer(self) -> "Explainer":
        """Raises ModelError if the ensemble has no exact contributions."""
        from inference_assets.models.explaining import Explainer

        return Explainer(self.folder, self.bundle, self.routes, self._packed, self.native)

    def absent_inputs(self, binding: dict[Input, str]) -> list[str]:
        """Returns a warning for each optional input that no column was bound to."""
        absent = {wanted.name: uri for wanted, uri in self._optional if wanted not in binding}
        return [
            f"{uri} is scored without its optional input {name!r}, which the features lack. If the "
            "column has another name now, map it in the member's `inputs`."
            for name, uri in absent.items()
        ]

    def warn_of_absent_inputs(self, binding: dict[Input, str]) -> None:
        for warning in self.absent_inputs(binding):
            _log.warning(warning)

    def check_labels(self, unseen: UnseenLabels) -> None:
        """Raise if most of an input's labels are new to the models, and log a smaller share."""
        unseen.reject_if_most(self.accepted)
        for warning in unseen.warnings():
            _log.warning(warning)

    def run_tasks(
        self,
        work: Callable[["Ensemble", T], U],
        tasks: Iterable[T],
        cores: int,
        seconds: float = math.inf,
    ) -> Generator[U, None, None]:
        """Yield `work(ensemble, task)` for each task, in order. Closing this ends the others.

        Threads share an ensemble that is wholly on the kernel. Any other runs in worker processes,
        so `work` and the tasks must be picklable. `seconds` is what they all take on one core.
        """
        if self.is_on_kernel:
            return on_threads(partial(work, self), tasks, cores)
        processes = self.processes_for(cores, seconds)
        job = partial(_run_in_worker, work, self.folder, self.scoring)
        return pool.on_workers(job, tasks, self.folder, self.scoring.timeout_seconds, processes)

    def processes_for(self, cores: int, seconds: float) -> int:
        """Return how many worker processes pay for work that takes `seconds` on one core."""
        return 1 if seconds < pool.WORTH_PROCESSES_SECONDS else self.scoring.usable(cores)

    def _in_pieces(
        self, work: Callable[["Ensemble", pa.Table], list[T]], table: pa.Table, cores: int
    ) -> list[T]:
        """Work on the caller's own thread, unless the table is worth more cores."""
        if self.is_on_kernel:
            pieces = split_for_threads(table, len(self.bundle.runners), cores)
        elif self.scoring.usable(cores) > 1 and not spark_task():
            pieces = split_for_processes(table, self.batch_size, cores)
        else:
            pieces = [table]
        if len(pieces) <= 1:
            return work(self, table)
        if self.is_on_kernel:
            return list(chain.from_iterable(self.run_tasks(work, pieces, cores)))
        self.load_members()  # which is not to be timed
        done = score_while_quick(partial(work, self), pieces, cores)
        # These are copies, since a slice would take all of the table to another process.
        rest = (pa.table(pa.concat_batches(each.to_batches())) for each in pieces[len(done) :])
        return list(chain(*done, *self.run_tasks(work, rest, cores)))

    def _judge(self, parts: Sequence[Scores | MemberScores | Curves]) -> None:
        row_dependent = {uri for part in parts for uri in part.row_dependent}
        reject_batch_dependence(sorted(row_dependent), self.accepted)
        self.check_labels(UnseenLabels.total(part.unseen_labels for part in parts))

    def _bound(self, frame: Any) -> tuple[pa.Table, dict[Input, str]]:
        table, binding = bound_table(frame, self.bind, self._tell_nulls, not self.is_on_kernel)
        self.warn_of_absent_inputs(binding)
        return table, binding

    def _on_cores(self, threads: int | None) -> tuple["Ensemble", int]:
        if threads is not None and threads < 1:
            raise ConfigError(f"threads is {threads}. Give at least 1, or None for every core.")
        cores = threads or usable_cores()
        return self._limited_to(cores) if threads or spark_task() else self, cores

    def _limited_to(self, threads: int) -> "Ensemble":
        """A library is given its threads as a model loads."""
        if not self.is_on_kernel and threads not in self._limited:
            self._limited = {threads: Ensemble(self.folder, threads, self.scoring)}
        return self._limited.get(threads, self)

    @cached_property
    def _tell_nulls(self) -> list[Input]:
        """The inputs to which a null and a NaN may differ."""
        routing = {Input(name) for route in self.routes for name in route.when}
        return [
            each
            for each in self._needs
            if each in routing or each.labels or each.tensor or each.dtype == "string"
        ]

    @cached_property
    def _optional(self) -> list[tuple[Input, str]]:
        return [(wanted, uri) for wanted, uri in self._needs.items() if not wanted.required]


@lru_cache(maxsize=8)
def worker_ensemble(folder: Path, scoring: Scoring, threads: int, gpu: str | None) -> Ensemble:
    """Load an ensemble in a worker of ours or of Spark's, which keeps it for its next task."""
    pa.set_cpu_count(threads)
    # TensorFlow reads these as it starts. It would take every core, and all of every GPU's memory.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(threads))
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    ensemble = Ensemble(folder, threads, scoring, gpu)
    ensemble.native.cache = WORKER_MODELS
    return ensemble


def _run_in_worker(work: Callable[[Ensemble, T], U], folder: Path, scoring: Scoring, task: T) -> U:
    return work(worker_ensemble(folder, scoring, 1, None), task)


def _score_piece(binding: dict[Input, str], ensemble: Ensemble, table: pa.Table) -> list[Scores]:
    batches = ensemble.batches(table.to_batches(ROWS_A_BATCH), binding)
    return [ensemble.score(batch) for batch in batches]
