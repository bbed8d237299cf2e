"""Read a date's rows once, on every core, and deal them out to the products."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Condition
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import BATCH_BYTES, BATCH_ROWS, Scan, Segment
from inference_assets.arrow.texts import to_text

# Small batches stay in the processor's cache, but each product's part of one has a fixed cost.
_ROWS_A_PRODUCT = BATCH_ROWS // 4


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
                rows, size = rows + len(batch), size + batch.nbytes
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
        most_rows = min(self._task_rows, max(BATCH_ROWS, _ROWS_A_PRODUCT * len(self._subscribers)))
        seen = Counter[str]()
        for batch in self._rows.read(Scan(names, (), True, most_rows, segment=segment)):
            wanted = []
            for each, own in zip(self._subscribers, self._rows_by_product(batch), strict=True):
                first = seen[each.product]
                seen[each.product] += len(own)
                if len(own := _without(own, first, each.skipped.get(segment.name, ()))):
                    wanted.append((each, RowRange(segment.name, first, seen[each.product]), own))
            parts = _split(batch, [own for _, _, own in wanted])
            yield [
                (each.product, row_range, part.select(each.columns))
                for (each, row_range, _), part in zip(wanted, parts, strict=True)
            ]

    def _rows_by_product(self, batch: pa.RecordBatch) -> list[np.ndarray]:
        count = len(self._subscribers)
        if self._product_column is None:
            return [np.arange(len(batch))] * count
        products = pa.array([each.product for each in self._subscribers])
        found = pc.index_in(to_text(batch[self._product_column]), products)
        places = found.fill_null(count).to_numpy().astype(np.int16)  # NumPy sorts these by radix.
        ends = np.bincount(places, minlength=count).cumsum()[:count]
        return np.split(places.argsort(kind="stable"), ends)[:count]


def _split(batch: pa.RecordBatch, parts: Sequence[np.ndarray]) -> list[pa.RecordBatch]:
    """Take all the parts' rows at once, which is several times quicker than a part at a time."""
    if all(len(part) == len(batch) for part in parts):
        return [batch] * len(parts)
    taken, ends = batch.take(np.concatenate(parts)), np.cumsum([len(part) for part in parts])
    return [taken[end - len(part) : end] for part, end in zip(parts, ends, strict=True)]


def _without(own: np.ndarray, first: int, skipped: Sequence[RowRange]) -> np.ndarray:
    """Leave out the skipped rows. `first` is the number that the first of `own` has in a range."""
    is_wanted = np.ones(len(own), bool)
    for _, start, stop in skipped:
        is_wanted[max(start - first, 0) : max(stop - first, 0)] = False
    return own[is_wanted] if skipped else own
