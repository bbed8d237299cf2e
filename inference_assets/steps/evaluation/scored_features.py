"""A published date's features, for the columns that its predictions do not keep."""

from contextlib import suppress
from functools import cached_property

from inference_assets.engine.frame import Frame
from inference_assets.errors import InferenceError
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.messages import ProductRequest
from inference_assets.steps.predictions.rows import product_rows


class ScoredFeatures:
    """Every product's rows of the date. They are None where they can no longer be read."""

    def __init__(self, engine: Engine, request: ProductRequest) -> None:
        self._engine, self._request, self._config = engine, request, request.config

    @cached_property
    def as_scored(self) -> Frame | None:
        """The version of the feature table that the product's predictions were made from."""
        predictions = self._engine.storage(self._config).predictions(self._request.product)
        note = predictions.last_note(self._request.date)
        version = note.facts.get("features_version") if note else None
        return None if version is None else self._read(version)

    @cached_property
    def present(self) -> Frame | None:
        """A Delta source without dates may by now hold a later date's rows, so it has none."""
        features = self._config.features
        is_undated = features.source.format == "delta" and not features.date_column
        return None if is_undated else self._read(None)

    def of_other_products(self) -> Frame | None:
        column, rows = self._config.features.product_column, self.as_scored or self.present
        others = [name for name in self._config.products if name != self._request.product]
        return rows.where_any([{column: others}]) if rows and column else None

    def _read(self, version: int | None) -> Frame | None:
        with suppress(InferenceError, *self._engine.errors):
            rows = FeatureTable(self._engine, self._config, self._request.date).rows(version)
            if not product_rows(rows, self._config.features, self._request.product).is_empty():
                return rows
        return None
