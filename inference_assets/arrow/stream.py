"""What an `ArrowFrame` asks of a reader: some columns, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from inference_assets.stopping import raise_if_stopping

BATCH_ROWS = 32_768
BATCH_BYTES = 32 * 2**20

Batches = Iterator[pa.RecordBatch]


class Filter(NamedTuple):
    name: str
    keeps: Callable[[pa.Array], pa.Array]
    # The least and greatest value that it may keep, besides null.
    bounds: tuple[pa.Scalar, pa.Scalar] | None = None

    def keeps_any(self, values: pa.Array) -> bool:
        return bool(self.keeps(values).true_count)


class Scan(NamedTuple):
    names: Sequence[str]
    # A reader may skip the files that one of these would empty.
    hints: Sequence[Filter] = ()
    # Whether every read must give the rows in one order.
    is_ordered: bool = False

    def through(self, sources: Mapping[str, str]) -> "Scan":
        """The same scan, of the columns that these are taken from unchanged."""
        names = [sources[name] for name in self.names if name in sources]
        hints = [h._replace(name=sources[h.name]) for h in self.hints if h.name in sources]
        return Scan(names, hints, self.is_ordered)

    def with_names(self, names: Iterable[str]) -> "Scan":
        return self._replace(names=list(dict.fromkeys([*self.names, *names])))


class Derived(NamedTuple):
    dtype: pa.DataType
    # Without one, `make` is given nulls.
    source: str | None
    make: Callable[[pa.Array], pa.Array]


def batch_of(scan: Scan, columns: Sequence[pa.Array], like: pa.RecordBatch) -> pa.RecordBatch:
    """Even without columns, it has as many rows as `like`."""
    raise_if_stopping()
    return pa.record_batch(columns, names=list(scan.names)) if columns else like.select([])


def rows_a_batch(bytes_per_row: float, columns: int) -> int:
    """Fewer where rows are wide, or are images or documents."""
    return int(max(1, min(BATCH_ROWS, BATCH_BYTES / max(bytes_per_row, 8 * columns, 1))))
