"""Cut a product's rows into chunks that are scored side by side and committed one by one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.config.schema import LayoutSettings
from inference_assets.lake.slices import BUCKET
from inference_assets.scoring.chunks import Cut, bucket_chunks, bucket_ranges, key_chunks, waves
from inference_assets.scoring.costs import PYTHON_TASK_SECONDS, SCAN_TASK_SECONDS, RowCosts
from inference_assets.scoring.lookups import StoredAnswers
from inference_assets.scoring.timing import calls_originals, time_routes
from inference_assets.spark.columns import hash_fraction, row_hash
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.scoring.spreading import (
    Survey,
    keep_busy,
    spread,
    survey,
    tasks_if_spread,
)
from inference_assets.steps.predictions.job import ScoringModels

# Another seed than the salt's and the sample's, or a chunk would fall in only some tasks.
_CHUNK_SEED = 2
# Rows times models. The kernel does these in less time than a shuffle or a second commit takes.
_SMALL = 500_000


@dataclass(frozen=True)
class ProductRows:
    rows: DataFrame
    count: int
    identity: Sequence[str]
    # From the read-back: the rows of each task, where a task is a file, and of each bucket.
    task_rows: Sequence[int] = ()
    buckets: Mapping[int, int] = field(default_factory=dict)


def is_small(row_count: int, models: ScoringModels) -> bool:
    predictions, ensemble = row_count * (1 + models.details.curve_length), models.ensemble
    return predictions * len(ensemble.bundle.runners) <= _SMALL and ensemble.is_on_kernel


class Chunking:
    def __init__(
        self,
        given: ProductRows,
        models: ScoringModels,
        layout: LayoutSettings,
        slots: int,
        earlier: Cut | None,
        answers: StoredAnswers,
    ) -> None:
        self._given, self._slots, self._answers = given, slots, answers
        self._cap = layout.max_rows_per_file
        # If the rows are spread: their groups, what a row of each costs, and the number of tasks.
        self._spreading: tuple[Survey, np.ndarray, int] | None = None
        is_busy, is_brief = keep_busy(given.task_rows, slots), is_small(given.count, models)
        # Every chunk joins all the stored answers, so their number is weighed where it may be.
        suits_buckets = bool(given.buckets) and not (answers.frames and layout.spread)
        keeps_buckets = earlier.by == "bucket" if earlier else is_busy and suits_buckets
        # Without a timing, nothing shows that reading the rows once for each chunk would pay.
        cut = Cut(by="key", chunks=1)
        if layout.spread and not (is_brief or keeps_buckets):
            cut = self._weigh(models, layout.max_rows_per_file, is_busy)
        if suits_buckets and not (is_brief or self.spreads):
            cut = Cut(by="bucket", chunks=bucket_chunks(len(given.buckets), slots))
        self.cut = earlier or cut

    @property
    def spreads(self) -> bool:
        return self._spreading is not None

    def buckets_of(self, chunk: int) -> list[int]:
        """List the chunk's buckets, or none unless it is just the product's rows in them."""
        buckets, count = self._given.buckets, self.cut.chunks
        is_shuffled = self.spreads or self._answers.frames
        if not buckets or is_shuffled or (count > 1 and self.cut.by != "bucket"):
            return []
        first, last = bucket_ranges(buckets, count)[chunk]
        return [each for each in buckets if first <= each <= last]  # Other products' lie between.

    def rows_of(self, chunk: int) -> DataFrame:
        """Return the chunk's rows with their stored answers, in the tasks that will score them."""
        given, rows, count = self._given, self._given.rows, self.cut.chunks
        if count > 1 and self.cut.by == "bucket":  # Delta skips the other chunks' files
            rows = rows.where(F.col(BUCKET).between(*bucket_ranges(given.buckets, count)[chunk]))
        elif count > 1:
            hashed = F.xxhash64(row_hash(rows, given.identity), F.lit(_CHUNK_SEED))
            rows = rows.where(F.floor(hash_fraction(hashed) * count) == chunk)
        rows = dataframe(self._answers.attach(SparkFrame(rows)))
        if self._spreading:
            seen, seconds, tasks = self._spreading
            tasks = min(waves(tasks / count, self._slots) * self._slots, tasks)
            return spread(rows, seen, seconds, tasks, unstable=self._answers.columns)
        if not self._answers.frames:
            return rows
        # The join sends rows with equal inputs to one task, and merges its tasks by their bytes.
        tasks = waves(given.count / count / self._cap, self._slots) * self._slots
        return rows.repartition(tasks, row_hash(rows, given.identity))

    def _weigh(self, models: ScoringModels, cap: int, is_busy: bool) -> Cut:
        """Time the members, spread the rows if that pays, and cut them by key."""
        given, slots, costs = self._given, self._slots, RowCosts(len(self._given.rows.columns))
        ensemble, known = models.ensemble, np.array(given.task_rows)
        routed = [route for route in ensemble.routes if route.when or route.unless]
        # Only a survey tells how many rows such a member has, and so how many it may be timed on.
        must_count = not is_busy and any(calls_originals(route, ensemble) for route in routed)
        seen = survey(given.rows, ensemble) if must_count else None
        route_rows = [
            given.count if route not in routed else seen.rows_of(route) if seen else 0
            for route in ensemble.routes
        ]
        timed = time_routes(SparkFrame(given.rows), ensemble, models.details.what_if, route_rows)
        work, scan_tasks, tasks = given.count * min(timed), len(known), None
        # A survey is a pass. Skip it if a shuffle cannot pay, even with every member on every row.
        if not is_busy and (
            not scan_tasks or tasks_if_spread(known, known * sum(timed), slots, costs, cap)
        ):
            seen = seen or survey(given.rows, ensemble)
            seconds, by_task = seen.row_seconds(ensemble, timed), seen.by_task(seen.rows)
            work, scan_tasks = seen.rows @ seconds, len(by_task)
            if tasks := tasks_if_spread(
                by_task, seen.by_task(seen.rows * seconds), slots, costs, cap
            ):
                self._spreading = seen, seconds, tasks
        a_task = SCAN_TASK_SECONDS + (0 if tasks else PYTHON_TASK_SECONDS)
        scan, work = given.count * costs.read + scan_tasks * a_task, work + given.count * costs.feed
        # There is a stored answer for about every row, if not several.
        scan += len(self._answers.frames) * given.count * costs.shuffle
        return Cut(
            by="key", chunks=key_chunks(waves(tasks or scan_tasks, slots), work, scan, slots)
        )
