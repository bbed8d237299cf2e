"""Run members, or their transformers, each by its own library."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from inference_assets.config.scoring import Scoring
from inference_assets.errors import InferenceError
from inference_assets.models.bundle.contents import MODELS, WRAPPED, Bundle
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.pyfunc.backoff import Backoff
from inference_assets.models.pyfunc.cache import ModelCache, share_of_memory
from inference_assets.models.pyfunc.outputs import as_column
from inference_assets.models.pyfunc.probe import depends_on_batch, requests_made

if TYPE_CHECKING:
    from inference_assets.models.pyfunc.logged import LoggedModel

T = TypeVar("T")

# A pipeline is probed as a whole, on one row in 200 of a batch, within these limits.
_FEWEST_PIPELINE_ROWS, _MOST_PIPELINE_ROWS = 64, 256
# A fault may show only among many rows, so a batch this many times as large is probed again.
_PROBE_AGAIN_FACTOR = 4


class NativeMembers:
    def __init__(
        self, folder: Path, bundle: Bundle, scoring: Scoring, threads: int | None, gpu: str | None
    ) -> None:
        self._folder, self._bundle, self._threads, self._gpu = folder, bundle, threads, gpu
        megabytes = scoring.model_memory_mb
        self._budget = megabytes * 10**6 if megabytes else share_of_memory(threads)
        self.cache: ModelCache[LoggedModel] = ModelCache()
        self.backoff = Backoff(scoring)
        # Timing a member and finding its output's type leave this off.
        self.probes = False
        # For each member that was probed, by label, whether its answers change with the batch.
        self.probed: dict[str, bool] = {}
        self._probed_rows: dict[str, int] = {}
        # The members that have been seen to reach for the network in a call.
        self._remote: set[int] = set()
        self._has_task_limit = scoring.max_tasks is not None
        # Spent on first loads and on calls that failed, which say nothing of what a row costs.
        self.overhead_seconds = 0.0
        self.failed_calls = 0

    def loaded(self, member: int) -> "LoggedModel":
        # MLflow takes seconds to import.
        from inference_assets.models.pyfunc.logged import LoggedModel

        pinned = self._bundle.manifest.models[member]
        folder = self._folder / MODELS / pinned.content_id
        load = partial(LoggedModel, pinned.uri, folder, self._threads, self._gpu)
        began, reloads = time.perf_counter(), self.cache.reloads
        model = self.cache.get((self._folder, self._threads, self._gpu), folder, load, self._budget)
        if self.cache.reloads == reloads:
            self.overhead_seconds += time.perf_counter() - began
        return model.with_params(pinned)

    def transformed(
        self, batch: Batch, member: int, rows: RowIndex, faults: Faults | None
    ) -> list[tuple[RowIndex, Any]]:
        """What a pipeline's transformers give, in parts, without the rows that fail."""
        model = self.loaded(member).transformers
        parts = self._sound(model, batch, member, rows, faults, lambda given, *_: given.features)
        sound = np.concatenate([np.zeros(0, int), *(batch.positions(part) for part, _ in parts)])
        sound = sound[: np.clip(len(sound) // 200, _FEWEST_PIPELINE_ROWS, _MOST_PIPELINE_ROWS)]
        if parts and self._is_probe_due(member, model.uri, len(sound)):
            with suppress(InferenceError):  # a row that the estimator refuses
                read = partial(as_column, dtype=None)
                self.predicted(batch, member, sound, None, read, lambda c: c)
        return parts

    def predicted(
        self,
        batch: Batch,
        member: int,
        rows: RowIndex,
        faults: Faults | None,
        convert: Callable[[Any, int, str], T],
        values_of: Callable[[T], Any],
    ) -> list[tuple[RowIndex, T]]:
        """What `convert` makes of a member's outputs, in parts, without the rows that fail."""
        runner = self._bundle.runners[member]
        model = self.loaded(member).giving(runner.predict)
        if runner.has_stand_ins:
            content_id = self._bundle.manifest.models[member].content_id
            model = model.with_stand_ins(self._folder / WRAPPED / content_id)

        def call(part: RowIndex, faults: Faults | None = None) -> list[tuple[RowIndex, T]]:
            return self._sound(model, batch, member, part, faults, convert)

        def values(parts: list[tuple[RowIndex, T]]) -> list[tuple[RowIndex, Any]]:
            return [(part, values_of(each)) for part, each in parts]

        parts, count = call(rows, faults), len(batch.positions(rows))
        if self._is_probe_due(member, model.uri, count):
            is_network = any(self._bundle.inputs[at].tensor for at in runner.inputs)
            changed = depends_on_batch(batch, values(parts), lambda r: values(call(r)), is_network)
            if changed is not None:
                self.probed[model.uri], self._probed_rows[model.uri] = changed, count
        return parts

    def is_service(self, member: int) -> bool:
        """Tell whether a member may bill for every row. Its first call shows it, at the latest."""
        is_limited = self._has_task_limit and self._bundle.runners[member].needs_original
        return is_limited or member in self._remote

    def _is_probe_due(self, member: int, uri: str, rows: int) -> bool:
        if not self.probes or self.is_service(member) or self.probed.get(uri):
            return False
        enough = _PROBE_AGAIN_FACTOR * self._probed_rows.get(uri, math.inf)
        return uri not in self.probed or rows >= enough

    def _sound(
        self,
        model: "LoggedModel",
        batch: Batch,
        member: int,
        rows: RowIndex,
        faults: Faults | None,
        convert: Callable[[Any, int, str], T],
    ) -> list[tuple[RowIndex, T]]:
        from inference_assets.models.pyfunc.calls import predict_rows

        inputs = tuple(self._bundle.inputs[at] for at in self._bundle.runners[member].inputs)

        def call(part: RowIndex) -> list[tuple[RowIndex, T]]:
            began, requests = time.perf_counter(), requests_made().count
            try:
                return self.backoff.call(
                    model.uri, partial(predict_rows, model, batch, inputs, part, convert)
                )
            except InferenceError:
                self.failed_calls += 1
                self.overhead_seconds += time.perf_counter() - began
                raise
            finally:
                # A client may keep its connection, so only its first call is sure to show it.
                if requests_made().count > requests:
                    self._remote.add(member)

        found = [call(rows)] if faults is None else faults.results(model.uri, call, rows)
        return [part for parts in found for part in parts]
