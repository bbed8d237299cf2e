"""Count a date's rows and time its ensembles, on either engine."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference_assets.advice.forecast.workload import Workload
from inference_assets.config.schema import Config
from inference_assets.config.what_if import WhatIf
from inference_assets.engine.changes import Change, Copy
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.errors import DataError, some_of
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.curves import check_what_if
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.timing import row_seconds, time_routes
from inference_assets.sources.dates import rows_on
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable, no_rows
from inference_assets.steps.predictions.rows import input_rows, product_rows

_ENCODED_ROWS = 100_000
# A model off the kernel may call a service that charges for each row.
_MOST_ROWS_A_PAID_CALL = 1024


def date_rows(
    engine: Engine, config: Config, date: dt.date, version: int | None = None
) -> tuple[Frame, Table | None]:
    """Return the date's rows without landing them, and the Delta table that has them, if any."""
    features, stored = config.features, FeatureTable(engine, config, date)
    if version is not None or not stored.is_landed:
        return stored.rows(version), stored.table
    return rows_on(engine.reader(features).open_for_models(date), features, date), None


def encoded_bytes_per_row(rows: Frame) -> float:
    """Write the first rows as Parquet, in memory, to see how much disk a row takes."""
    sample, encoded = pa.table(rows.head(_ENCODED_ROWS)), pa.BufferOutputStream()
    pq.write_table(sample, encoded)
    return encoded.tell() / max(len(sample), 1)


def route_seconds(rows: Frame, ensemble: Ensemble, what_if: WhatIf | None = None) -> list[float]:
    if what_if:
        binding = ensemble.bind(rows.columns)
        check_what_if(ensemble, what_if, binding, rows.columns, output_type(rows, ensemble))
    most_rows = None if ensemble.is_on_kernel else _MOST_ROWS_A_PAID_CALL
    return time_routes(rows, ensemble, what_if, most_rows=most_rows)


class CountedDate:
    """A date's rows, counted in one pass by slice and by the columns that choose the models."""

    def __init__(
        self, rows: Frame, config: Config, date: dt.date, ensembles: Mapping[str, Ensemble]
    ) -> None:
        self.rows, self._config, features = rows, config, config.features
        roles = {"_product": features.product_column, "_split": features.split_column}
        texts: dict[str, Change] = {
            role: Copy(name, pa.string()) if name else pa.scalar(None, pa.string())
            for role, name in roles.items()
        }
        routings = (each.routing(each.bind(rows.columns)) for each in ensembles.values())
        names = dict.fromkeys([*texts, *(name for each in routings for name in each.values())])
        self._groups = rows.with_columns(texts).select(names).group_counts()
        self.slices = _totals_by_slice(self._groups, self._groups.column(-1).to_pylist())
        if not self.slices:
            raise no_rows(date)
        present = {each.product for each in self.slices}
        # A product that has no rows on the date is left out.
        self.ensembles = {p: e for p, e in ensembles.items() if config.product_value(p) in present}
        if not self.ensembles:
            raise DataError(
                f"No configured product has rows for {date}; the data has {some_of(present)}. "
                "Correct the keys under `products`."
            )

    def rows_of(self, product: str) -> int:
        value = self._config.product_value(product)
        return round(sum(count for each, count in self.slices.items() if each.product == value))

    def workload(
        self, bytes_per_row: float, rows_to_time: Callable[[str], Frame] | None = None
    ) -> Workload:
        """Time each product's models, by default on its first rows. The files are compacted."""
        features, columns, seconds = self._config.features, {}, {}
        rows_to_time = rows_to_time or partial(product_rows, self.rows, features)
        for product, ensemble in self.ensembles.items():
            columns[product] = len(input_rows(self.rows, features, product, ensemble).columns)
            seconds[product] = self._model_seconds(product, rows_to_time(product))
        count = round(sum(self.slices.values()))
        whole = DataFile(math.ceil(count * bytes_per_row), self.slices)
        workload = Workload([whole], bytes_per_row, len(self.rows.columns), columns, seconds)
        return workload.scaled(count, None)

    def _model_seconds(self, product: str, rows: Frame) -> dict[Slice, float]:
        """Find the mean cost of a row in each slice, given which members apply to its rows."""
        ensemble, groups = self.ensembles[product], self._groups
        if (value := self._config.product_value(product)) is not None:
            groups = groups.filter(pc.equal(groups["_product"], value))
        (batch,) = groups.combine_chunks().to_batches()
        routed = Batch(batch, ensemble.routing(ensemble.bind(self.rows.columns)))
        timed = route_seconds(rows, ensemble, self._config.products[product].what_if)
        costs = row_seconds(routed, ensemble, timed)
        seconds = _totals_by_slice(groups, (costs * groups.column(-1).to_numpy()).tolist())
        return {each: seconds[each] / self.slices[each] for each in seconds}


def _totals_by_slice(groups: pa.Table, amounts: list[float]) -> dict[Slice, float]:
    slices = map(Slice, groups["_product"].to_pylist(), groups["_split"].to_pylist())
    totals: dict[Slice, float] = {}
    for each, amount in zip(slices, amounts, strict=True):
        totals[each] = totals.get(each, 0) + amount
    return totals
