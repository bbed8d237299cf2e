"""One pass over a product's rows, through its models and into staging."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from threading import Lock

import pyarrow as pa

from inference_assets.engine.frame import Frame
from inference_assets.lake.census import Census
from inference_assets.scoring.riders import Rider
from inference_assets.steps.engine import Engine, Lineup, Staged
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.rows import input_rows
from inference_assets.steps.predictions.staging import Kept, Staging

# Products that limit their tasks may call the same service, so they take turns.
_LIMITED = Lock()


class Pass:
    def __init__(
        self, engine: Engine, request: PredictionsRequest, census: Census, lineup: Lineup
    ) -> None:
        def from_features() -> Frame:
            rows = FeatureTable(engine, request.config, request.date).counted_rows(census)
            about = request.config.features, request.product, lineup.ensemble
            return input_rows(rows, *about, lineup.extra_columns)

        self._engine, self._request, self.lineup = engine, request, lineup
        self._census = census
        self.scorer = engine.scorer(request, census, lineup, from_features)

    def stage(
        self, staging: Staging, output: pa.DataType, riders: Sequence[Rider] = ()
    ) -> tuple[Staged, Kept]:
        """Score the chunks that no earlier run of the same work left."""
        engine, identity, kept = self._engine, self._request.config.features.identity, Kept()
        if not self._request.force:
            # A run that was killed while it dropped the table leaves only some of the files.
            with suppress(*engine.errors):
                kept = staging.kept(lambda rows: engine.audit(rows, identity))
        # Rows that failed for a passing reason get another try.
        expected = self._census.keys(self._request.config.product_value(self._request.product))
        if kept.audit.rejected > self._request.config.quality.most_rejected(expected.rows):
            kept = Kept()
        if not kept.chunks:
            staging.table.drop()
        with _LIMITED if self.lineup.ensemble.scoring.max_tasks else nullcontext():
            return self.scorer.stage(staging, kept, output, riders), kept
