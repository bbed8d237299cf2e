"""Stage one product's rows in the order that they are read, so that a resumed run can skip some."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import chain

import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.scoring.tasks import scored_in_order
from inference_assets.arrow.stream import Batches, Scan
from inference_assets.lake.census import Census
from inference_assets.scoring.chunks import Cut
from inference_assets.scoring.riders import Rider
from inference_assets.scoring.task import ScoringTask
from inference_assets.steps.engine import Lineup, Scorer, Staged
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.rows import staged_columns
from inference_assets.steps.predictions.staging import Kept, Staging

# A chunk ends after this long, or after this share of the time so far. A kill loses only that.
SHORTEST_CHUNK_SECONDS = 1.0
CHUNK_SHARE = 0.05


class ArrowScorer(Scorer):
    rows: ArrowFrame

    def __init__(
        self,
        request: PredictionsRequest,
        census: Census,
        lineup: Lineup,
        rows: ArrowFrame,
        cores: int,
    ) -> None:
        self._config, self._lineup, self._ensemble = request.config, lineup, lineup.ensemble
        self._count = census.keys(request.config.product_value(request.product)).rows
        self._cores, self._copied = cores, staged_columns(request.config.features)
        # The same rows in other files come in another order.
        self.rows, self.arrangement = rows, census.stamp or census.version

    def stage(
        self, staging: Staging, kept: Kept, output: pa.DataType, riders: Sequence[Rider]
    ) -> Staged:
        chunks, done = len(kept.chunks), kept.audit.keys.rows
        if done >= self._count:
            return Staged(chunks)
        rows = self.rows.select([*self._copied, *self.rows.types])
        task, began = self._task(rows, output, riders), time.monotonic()
        types = {name: rows.types[name] for name in self._copied} | task.added
        tasks = scored_in_order(rows, self._count, task, self._ensemble, self._cores, done)

        def chunk(first: list[pa.RecordBatch], scan: Scan) -> Batches:
            now = time.monotonic()
            deadline = now + max(SHORTEST_CHUNK_SECONDS, CHUNK_SHARE * (now - began))
            for batches in chain([first], tasks):
                yield from (each.rename_columns(list(types)).select(scan.names) for each in batches)
                if time.monotonic() >= deadline:
                    return

        with closing(tasks):
            first: list[pa.RecordBatch] | None = next(tasks, [])
            while first is not None:
                scored = ArrowFrame(types, partial(chunk, first))
                staging.adding(Cut(by="order", chunks=chunks + 1), chunks, scored)()
                chunks, first = chunks + 1, next(tasks, None)
        return Staged(chunks)

    def _task(self, rows: ArrowFrame, output: pa.DataType, riders: Sequence[Rider]) -> ScoringTask:
        return ScoringTask(
            folder=self._ensemble.folder,
            binding=self._ensemble.bind(list(rows.types)),
            columns=list(rows.types),
            copied=len(self._copied),
            tolerated=self._config.quality.most_rejected(self._count),
            scoring=self._ensemble.scoring,
            output=output,
            members=self._lineup.members,
            top=self._lineup.top,
            riders=riders,
            product_rows=self._count,
        )
