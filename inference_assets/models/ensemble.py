"""Score rows with every member that applies to them, into one prediction a row."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial, reduce
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from inference_assets.config.scoring import Scoring
from inference_assets.config.what_if import WhatIf
from inference_assets.cores import on_threads, spark_task, usable_cores
from inference_assets.errors import ConfigError, ModelError
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.faults import Faults
from inference_assets.models.frames import (
    bound_table,
    column_names,
    contributions_for,
    predictions_for,
    with_null_columns,
)
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import Input, bind
from inference_assets.models.inputs.crossed import Crossing
from inference_assets.models.inputs.readings import value_of
from inference_assets.models.members import Members
from inference_assets.models.output import Output, as_struct, covered_by
from inference_assets.models.packed import PackedMembers
from inference_assets.models.parallel import (
    ROWS_A_BATCH,
    score_while_quick,
    split_for_processes,
    split_for_threads,
)
from inference_assets.models.pyfunc.cache import WORKER_MODELS
from inference_assets.models.pyfunc.native import NativeMembers
from inference_assets.models.pyfunc.output_types import conform
from inference_assets.models.pyfunc.probe import reject_batch_dependence
from inference_assets.models.routes import Route, Router, routes_of
from inference_assets.models.scores import Scores
from inference_assets.models.unseen import UnseenLabels, count_unseen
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

# A network's activations take far more memory than its input.
_ROWS_OF_NUMBERS = 4096
_ROWS_OF_ARRAYS = 32


class Ensemble:
    """What `load_ensemble` returns.

    Its public face is `id`, `members`, `predict`, `what_if` and `explain`.
    """

    def __init__(
        self,
        folder: Path,
        threads: int | None = None,
        scoring: Scoring | None = None,
        gpu: str | None = None,
    ) -> None:
        self.folder, self.scoring = folder, scoring or Scoring()
        # The same as a zip that executors may be able to open.
        self.archive: Path | None = None
        # The checks whose failure does not stop `predict` or `score`.
        self.accepted: frozenset[str] = frozenset()
        self.bundle = Bundle.load(folder)
        self.routes = routes_of(self.bundle)
        self.native = NativeMembers(folder, self.bundle, self.scoring, threads, gpu)
        self.outputs = [Output(plan, self.bundle, self.routes) for plan in self.bundle.outputs]
        self._packed = PackedMembers(folder, self.bundle, self.native)
        self._tensors = [wanted for wanted in self.bundle.inputs if wanted.tensor]
        self._lost_labels = [m for m, own in enumerate(self.bundle.runners) if own.lost_labels]
        self._limited: dict[int, Ensemble] = {}

    @property
    def id(self) -> str:
        """The same for the same model versions, conditions, weights and `combine`."""
        return self.bundle.manifest.id

    @property
    def members(self) -> list[dict[str, object]]:
        """Each pinned model, with what runs it, the kernel or pyfunc, and the reason for pyfunc."""
        return [
            {
                "model": model.uri,
                "weight": model.weight,
                "when": "otherwise"
                if model.otherwise
                else {c: list(v) for c, v in model.when.items()},
                **({"output": model.output} if model.output else {}),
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

    def load_members(self) -> None:
        for route in self.routes:
            for member in (*route.native, *self._packed.to_load(route.packed)):
                self.native.loaded(member)

    def bind(self, columns: Sequence[str]) -> dict[Input, str]:
        return bind(self._needs, columns)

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

    def reject_lost_labels(self) -> None:
        """Raise if a member can be scored only on a frame that brings its pandas categories."""
        for member in self._lost_labels:
            raise ModelError(
                f"{self.bundle.manifest.models[member].uri} needs its pandas categories, which a "
                f"table does not hold, and {self.bundle.runners[member].reason}. Wrap it in a "
                "PythonModel that sets the categories."
            )

    def routing(self, binding: dict[Input, str]) -> dict[Input, str]:
        """The part of a binding that chooses the models."""
        own = {Input(name): binding[Input(name)] for route in self.routes for name in route.when}
        values = {value_of(name) for name in own.values()}
        return own | {each: name for each, name in binding.items() if each.name in values}

    @cached_property
    def is_on_kernel(self) -> bool:
        """If so, threads can share it."""
        return not any(runner.needs_original for runner in self.bundle.runners)

    def prediction_type(
        self,
        find: Callable[[Output, pa.DataType | None], pa.DataType],
        stored: pa.DataType | None = None,
    ) -> pa.DataType:
        """`find` gives an output's type, from that of its earlier values, where it is not known."""
        if (first := self.outputs[0]).plan.name is None:
            return first.known_type(stored) or find(first, stored)
        is_named = stored is not None and pa.types.is_struct(stored)
        fields = {field.name.casefold(): field for field in (stored if stored and is_named else ())}
        for output in self.outputs:
            name = str(output.plan.name)
            old = fields.get(name.casefold())
            dtype = output.known_type(old and old.type) or find(output, old and old.type)
            fields[name.casefold()] = pa.field(old.name if old else name, dtype)
        return pa.struct(fields.values())

    @cached_property
    def batch_size(self) -> int | None:
        """The most rows that a member gets in one call."""
        if self.scoring.batch_size or not self._tensors:
            return self.scoring.batch_size
        shapes = [wanted.tensor.shape for wanted in self._tensors if wanted.tensor]
        return _ROWS_OF_NUMBERS if set(shapes) <= {(), (1,)} else _ROWS_OF_ARRAYS

    def batches(self, rows: Iterable[pa.RecordBatch], binding: dict[Input, str]) -> Iterator[Batch]:
        """Cut to the batch size, with the next ones' tensors made while one is scored."""

        def prepare(batch: Batch) -> Batch:
            for wanted in self._tensors:
                batch.prepare(wanted)
            return batch

        size, scoring = self.batch_size, self.scoring
        batches = (
            Batch(each.slice(first, size), binding)
            for each in rows
            for first in range(0, len(each), size or len(each) or 1)
        )
        if not (self._tensors and scoring.prefetch):
            return map(prepare, batches)
        return on_threads(prepare, batches, scoring.loader_workers, scoring.prefetch)

    def score(
        self, batch: Batch, faults: Faults | None = None, dtype: pa.DataType | None = None
    ) -> Scores:
        """With `faults`, a row that a member fails on is recorded there, and does not raise.

        With no `dtype`, the values have the type that the members give.
        """
        # A limit on tasks is set for the sake of a service, where every call is paid for.
        self.native.probes = not self.scoring.max_tasks
        members, router = self.begin(batch, faults), self.router(batch)
        is_named, every_applied = self.outputs[0].plan.name is not None, []
        types = {field.name.casefold(): field.type for field in dtype} if is_named and dtype else {}
        values, covered = dict[str, pa.Array](), dict[str, np.ndarray]()
        for output in self.outputs:
            applied, name = output.applied(router), str(output.plan.name)
            every_applied += applied
            covered[name] = covered_by(applied, len(batch))
            own_type = types.get(name.casefold()) if is_named else dtype
            values[name] = output.values(members, applied, own_type)
            output.reject_unsound(members, values[name], covered[name])
        any_covered = reduce(np.logical_or, covered.values())
        unserved = {name: any_covered & ~own for name, own in covered.items() if is_named}
        prediction = as_struct(values, any_covered, dtype) if is_named else values[name]
        row_dependent = [uri for uri, changes in self.native.probed.items() if changes]
        unseen = count_unseen(batch, every_applied, self.bundle.inputs)
        return Scores(prediction, any_covered, unseen, _counted(unserved), row_dependent)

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
        processes = 1 if seconds < pool.WORTH_PROCESSES_SECONDS else self.scoring.usable(cores)
        job = partial(_run_in_worker, work, self.folder, self.scoring)
        return pool.on_workers(job, tasks, self.folder, self.scoring.timeout_seconds, processes)

    def router(self, batch: Batch) -> Router:
        return Router(batch, self.bundle.manifest)

    def begin(self, batch: Batch, faults: Faults | None) -> Members:
        if self._lost_labels and not any(map(pa.types.is_dictionary, batch.rows.schema.types)):
            self.reject_lost_labels()
        if faults is not None:
            faults.begin(len(batch), batch.rows)
        self.native.backoff.begin()
        return Members(self.bundle, self._packed, self.native, batch, faults)

    def try_route(self, batch: Batch, route: Route, faults: Faults) -> None:
        """Score every row with a route's members, whatever its condition, to time them."""
        (output,) = (each for each in self.outputs if each.plan.name == route.output)
        output.values(self.begin(batch, faults), [(route, ALL_ROWS)], None)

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

    def _judge(self, parts: Sequence[Scores | Curves]) -> None:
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

    @cached_property
    def _needs(self) -> dict[Input, str]:
        readers: dict[int, str] = {}
        routing: dict[Input, str] = {}
        for model, runner in zip(self.bundle.manifest.models, self.bundle.runners, strict=True):
            readers = dict.fromkeys(runner.inputs, model.uri) | readers
            routing |= {Input(column): f"The condition on {model.uri}" for column in model.when}
        return routing | {self.bundle.inputs[position]: uri for position, uri in readers.items()}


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


def _counted(masks: dict[str, np.ndarray]) -> Counter[str]:
    return Counter({name: int(mask.sum()) for name, mask in masks.items() if mask.any()})
