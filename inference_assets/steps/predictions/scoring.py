"""Make the jobs of a scoring pass, each resuming where an earlier run stopped, and run them."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from threading import Lock

import pyarrow as pa

from inference_assets.engine.frame import Frame
from inference_assets.lake.census import Census
from inference_assets.scoring.challengers import InlineChallenger
from inference_assets.steps.attempts import AttemptsTable
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.audit import audit
from inference_assets.steps.predictions.job import ScoringJob, ScoringModels, Staged
from inference_assets.steps.predictions.reuse import with_stored_answers
from inference_assets.steps.predictions.rows import input_rows
from inference_assets.steps.predictions.staging import Kept, Staging

# Products that limit their tasks may call the same service, so they take turns.
_LIMITED = Lock()


class DateInputs:
    """A date's pins, attempts and rows, which are opened once for all of a pass's products."""

    def __init__(self, engine: Engine, request: PredictionsRequest) -> None:
        self.engine, self._request = engine, request
        self.models = Ensembles(engine, request.config, request.date)
        self.attempts = AttemptsTable(engine.storage(request.config))
        self._rows_by_version: dict[int, Frame] = {}
        self._opening = Lock()

    def rows(self, census: Census) -> Frame:
        with self._opening:
            if census.version not in self._rows_by_version:
                table = FeatureTable(self.engine, self._request.config, self._request.date)
                self._rows_by_version[census.version] = table.counted_rows(census)
            return self._rows_by_version[census.version]


class JobBuilder:
    """Opens one product's rows, from which the caller finds what else the job needs."""

    def __init__(
        self, inputs: DateInputs, request: PredictionsRequest, census: Census, models: ScoringModels
    ) -> None:
        def from_features() -> Frame:
            about = request.config.features, request.product, models.ensemble
            return input_rows(self._date_rows(), *about, models.extra_columns)

        self._engine, self._request, self._census = inputs.engine, request, census
        self.models, self._date_rows = models, partial(inputs.rows, census)
        self.input = inputs.engine.product_input(request, census, models, from_features)

    def job(
        self, staging: Staging, output: pa.DataType, challengers: Sequence[InlineChallenger] = ()
    ) -> ScoringJob:
        """Whatever is staged and cannot be resumed is dropped."""
        if not (kept := self._kept(staging)).chunks:
            staging.table.drop()
        about = self._request, self._census, self.models, self.input, self._date_rows
        return ScoringJob(*about, output, staging, kept, challengers)

    def _kept(self, staging: Staging) -> Kept:
        engine, config, kept = self._engine, self._request.config, Kept()
        if not self._request.force:
            # A run that was killed while it dropped the table leaves only some of the files.
            with suppress(*engine.errors):
                kept = staging.kept(lambda rows: audit(rows, config.features.identity))
        # Rows that failed for a passing reason get another try.
        expected = self._census.keys(config.product_value(self._request.product))
        return Kept() if kept.audit.rejected > config.quality.most_rejected(expected.rows) else kept


def stage(
    engine: Engine, jobs: Sequence[ScoringJob]
) -> Iterator[tuple[ScoringJob, Staged | Exception]]:
    """Yield each job as it ends, with its stored answers. One's failure stops no other."""
    is_limited, ready = any(job.models.ensemble.scoring.max_tasks for job in jobs), []
    with _LIMITED if is_limited else nullcontext():
        for job in jobs:
            try:
                ready.append(with_stored_answers(engine, job))
            except Exception as error:
                yield job, error
        yield from engine.stage(ready) if ready else ()
