"""See how a scan would share out the work, and spread the rows if cores would idle."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.layouts.salt import MIN_ROWS_PER_FILE
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.routes import Route, Router
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.schedule import core_use
from inference_assets.scoring.spread import TaskLoad, fastest, spread_spans
from inference_assets.scoring.timing import row_seconds
from inference_assets.spark.columns import as_text, column
from inference_assets.spark.layouts.placement import place

_BUSY_ENOUGH = 0.9


@dataclass(frozen=True)
class Survey:
    """The rows in each scan task for each combination of the columns that choose models."""

    groups: pa.RecordBatch
    routing: dict[Input, str]
    manifest: Manifest

    @property
    def rows(self) -> np.ndarray:
        return self.groups.column("_rows").to_numpy()

    def texts(self, name: str) -> list[str | None]:
        """A routing column's value in each group."""
        return self.groups.column(f"_text_{name}").to_pylist()

    def by_task(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups.column("_task").to_numpy(), amounts)

    def router(self) -> Router:
        return Router(Batch(self.groups, self.routing), self.manifest)

    def rows_of(self, route: Route) -> int:
        return int(self.rows[self.router().mask(route.when, route.unless)].sum())

    def row_seconds(self, ensemble: Ensemble, route_seconds: list[float]) -> np.ndarray:
        """What the models cost for one row of each group."""
        return row_seconds(Batch(self.groups, self.routing), ensemble, route_seconds)


def keep_busy(task_rows: Sequence[int], slots: int) -> bool:
    """Judged by rows alone, which holds where every task gets the same mix of them."""
    are_tiny = len(task_rows) > 4 * slots and np.mean(task_rows) < MIN_ROWS_PER_FILE / 2
    return not are_tiny and core_use(task_rows, slots) >= _BUSY_ENOUGH


def survey(rows: DataFrame, ensemble: Ensemble) -> Survey:
    routing = ensemble.routing(ensemble.bind(rows.columns))
    names = list(dict.fromkeys(routing.values()))
    tasks = rows.groupBy(F.spark_partition_id().alias("_task"), *map(column, names))
    texts = [as_text(name).alias(f"_text_{name}") for name in names]
    table = tasks.agg(F.count("*").alias("_rows")).select("*", *texts).toArrow()
    arrays = [values.combine_chunks() for values in table.columns]
    return Survey(
        pa.record_batch(arrays, names=table.column_names),
        routing,
        ensemble.bundle.manifest,
    )


def tasks_if_spread(
    task_rows: np.ndarray, task_seconds: np.ndarray, slots: int, costs: RowCosts, cap: int
) -> int | None:
    """None if the scan's own tasks are as good."""
    if not task_rows.any():
        return None
    schedule = fastest(list(map(TaskLoad, task_rows, task_seconds)), slots, costs, cap)
    return schedule.tasks if schedule.spreads else None


def spread(
    rows: DataFrame, seen: Survey, seconds: np.ndarray, tasks: int, unstable: Collection[str] = ()
) -> DataFrame:
    """The rows, or an even sample of them, in tasks of equal predicted work.

    A retried task may give other values in the `unstable` columns, so they place no row.
    """
    names, feed = list(dict.fromkeys(seen.routing.values())), RowCosts(len(rows.columns)).feed
    texts = map(seen.texts, names)
    counts, costs = Counter[tuple](), {}
    for count, cost, *group in zip(seen.rows, seconds, *texts, strict=True):
        counts[tuple(group)] += int(count)
        costs[tuple(group)] = float(cost) + feed
    # Every other column is hashed, so that even rows which share a key are parted.
    hashed = [name for name in rows.columns if name not in unstable]
    return place(rows, list(map(as_text, names)), spread_spans(counts, costs, tasks), hashed)
