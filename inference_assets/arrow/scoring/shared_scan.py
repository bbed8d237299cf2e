"""Read a date's rows once, on every core, and deal them out to the products."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Condition
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import BATCH_BYTES, Scan, Segment
from inference_assets.arrow.texts import spelt


class RowRange(NamedTuple):
    """Some of a product's rows in a segment, numbered among its own rows there.

    So a range means the same to a run with other products, or on other cores.
    """

    segment: str
    start: int
    stop: int


class Subscriber(NamedTuple):
    """What one product wants of the scan."""

    product: str
    columns: Sequence[str]
    # What an earlier run has staged, by segment.
    skipped: Mapping[str, Sequence[RowRange]]


@dataclass
class Share:
    """One product's part of a task."""

    batches: list[pa.RecordBatch] = field(default_factory=list)
    ranges: list[RowRange] = field(default_factory=list)


# For each product that has rows in a batch: which they are, and the rows themselves.
_Routed = list[tuple[str, RowRange, pa.RecordBatch]]


class SharedScan:
    """Any number of threads may ask for tasks, and each reads its own.

    Threads take turns at a segment only when there are too few to go round.
    """

    def __init__(
        self,
        rows: ArrowFrame,
        segments: Iterable[Segment],
        product_column: str | None,
        subscribers: Sequence[Subscriber],
        task_rows: int,
    ) -> None:
        self._rows, self._product_column, self._subscribers = rows, product_column, subscribers
        self._task_rows, self._unopened = task_rows, map(self._routed_batches, segments)
        self._idle: list[Iterator[_Routed]] = []
        self._busy_count, self._changed = 0, Condition()

    def next_task(self) -> dict[str, Share]:
        """Read about a task's rows, from several segments if they are small. At the end, none."""
        shares: dict[str, Share] = {}
        rows = size = 0
        while rows < self._task_rows * 0.75 and size < BATCH_BYTES * 0.75:
            if (routed := self._next_batch()) is None:
                break
            for product, row_range, batch in routed:
                share = shares.setdefault(product, Share())
                share.batches.append(batch)
                share.ranges.append(row_range)
                rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        return shares

    def _next_batch(self) -> _Routed | None:
        with self._changed:
            while (
                reader := self._idle.pop() if self._idle else next(self._unopened, None)
            ) is None:
                if not self._busy_count:
                    return None
                self._changed.wait()
            self._busy_count += 1
        routed = None
        try:
            routed = next(reader, None)
        finally:
            with self._changed:
                self._busy_count -= 1
                self._idle += [] if routed is None else [reader]
                self._changed.notify_all()
        return routed or []

    def _routed_batches(self, segment: Segment) -> Iterator[_Routed]:
        names = list(dict.fromkeys(name for each in self._subscribers for name in each.columns))
        scan = Scan(names, is_ordered=True, most_rows=self._task_rows, segment=segment)
        seen = {each.product: 0 for each in self._subscribers}
        for batch in self._rows.read(scan):
            routed = []
            for (product, columns, skipped), own in zip(
                self._subscribers, self._rows_by_product(batch), strict=True
            ):
                start, seen[product] = seen[product], seen[product] + len(own)
                row_range = RowRange(segment.name, start, seen[product])
                if len(own := _without(own, start, skipped.get(segment.name, ()))):
                    rows = batch.select(columns)
                    routed.append(
                        (product, row_range, rows if len(own) == len(rows) else rows.take(own))
                    )
            yield routed

    def _rows_by_product(self, batch: pa.RecordBatch) -> list[np.ndarray]:
        count = len(self._subscribers)
        if self._product_column is None:
            return [np.arange(len(batch))] * count
        products = pa.array([each.product for each in self._subscribers])
        found = pc.index_in(spelt(batch[self._product_column]), products)
        places = found.fill_null(count).to_numpy().astype(np.int16)  # NumPy sorts these by radix.
        ends = np.bincount(places, minlength=count).cumsum()[:count]
        return np.split(places.argsort(kind="stable"), ends)[:count]


def _without(own: np.ndarray, first: int, skipped: Sequence[RowRange]) -> np.ndarray:
    """Leave out the skipped rows. `first` is the number that the first of `own` has in a range."""
    is_wanted = np.ones(len(own), bool)
    for _, start, stop in skipped:
        is_wanted[max(start - first, 0) : max(stop - first, 0)] = False
    return own[is_wanted] if skipped else own
