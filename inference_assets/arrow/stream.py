"""What an `ArrowFrame` asks of a reader: some columns, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from inference_assets.stopping import raise_if_stopping

BATCH_ROWS = 32_768
BATCH_BYTES = 32 * 2**20
_ROWS_MEASURED_FIRST = 64

Batches = Iterator[pa.RecordBatch]


class Filter(NamedTuple):
    name: str
    keeps: Callable[[pa.Array], pa.Array]
    # The least and greatest value that it may keep, besides null.
    bounds: tuple[pa.Scalar, pa.Scalar] | None = None

    def keeps_any(self, values: pa.Array) -> bool:
        return bool(self.keeps(values).true_count)


class Segment(NamedTuple):
    """A part of a table that a thread can read by itself, such as a row group."""

    name: str
    read: Callable[["Scan"], Batches]


# Each file of a table, with the function that finds its segments.
Files = dict[str, Callable[[], Sequence[Segment]]]


class Scan(NamedTuple):
    names: Sequence[str]
    # A reader may skip the files that one of these would empty.
    hints: Sequence[Filter] = ()
    # Whether every read must give the rows in one order.
    is_ordered: bool = False
    most_rows: int = BATCH_ROWS
    # Given this, a Delta table reads nothing, and adds the files that it would have read to it.
    listing: Files | None = None
    # Given one of those files' segments, it reads only that.
    segment: Segment | None = None

    def through(self, sources: Mapping[str, str]) -> "Scan":
        """The same scan, of the columns that these are taken from unchanged."""
        names = [sources[name] for name in self.names if name in sources]
        hints = [h._replace(name=sources[h.name]) for h in self.hints if h.name in sources]
        return self._replace(names=names, hints=hints)

    def with_names(self, names: Iterable[str]) -> "Scan":
        return self._replace(names=list(dict.fromkeys([*self.names, *names])))


class Derived(NamedTuple):
    dtype: pa.DataType
    # Without one, `make` is given nulls.
    source: str | None
    make: Callable[[pa.Array], pa.Array]


class BatchSize:
    """How many rows to read next, so that a batch takes about BATCH_BYTES in memory.

    A file's size does not tell, since a long text that repeats is stored once. So where values
    vary in length, the first batch is small, and the widest rows so far size the next.
    """

    def __init__(self, types: Sequence[pa.DataType], stored_row_bytes: float, most: int) -> None:
        self.most_rows = self._fitting(max(stored_row_bytes, 8 * len(types)), most)
        is_known = all(map(pa.types.is_primitive, types))
        self.rows = self.most_rows if is_known else min(self.most_rows, _ROWS_MEASURED_FIRST)

    def after(self, batch: pa.RecordBatch) -> int:
        self.rows = self.most_rows = self._fitting(batch.nbytes / len(batch), self.most_rows)
        return self.rows

    @staticmethod
    def _fitting(row_bytes: float, most: int) -> int:
        return int(max(1, min(most, BATCH_BYTES / max(row_bytes, 1))))


@contextmanager
def reader_of(batches: Batches, schema: pa.Schema) -> Iterator[pa.RecordBatchReader]:
    """Give the rows to DuckDB, which would turn an error in reading into text of its own."""
    raised: list[BaseException] = []

    def typed() -> Batches:
        try:
            yield from (batch.cast(schema) for batch in batches)
        except (Exception, KeyboardInterrupt) as error:
            raised.append(error)
            raise

    try:
        yield pa.RecordBatchReader.from_batches(schema, typed())
    finally:
        if raised:
            raise raised[0] from raised[0].__cause__


def batch_of(scan: Scan, columns: Sequence[pa.Array], like: pa.RecordBatch) -> pa.RecordBatch:
    """Even without columns, it has as many rows as `like`."""
    raise_if_stopping()
    return pa.record_batch(columns, names=list(scan.names)) if columns else like.select([])
