"""Rows that are read anew for each pass, a batch at a time, and only in the columns asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from inference_assets.cores import on_threads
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


@dataclass(frozen=True)
class Stream:
    types: Mapping[str, pa.DataType]
    read: Callable[[Scan], Batches]

    @classmethod
    def of(cls, table: pa.Table) -> "Stream":
        types = dict(zip(table.column_names, table.schema.types, strict=True))
        return cls(types, lambda scan: iter(table.select(scan.names).to_batches(BATCH_ROWS)))

    def batches(self, names: Iterable[str] | None = None, is_ordered: bool = False) -> Batches:
        """None is empty."""
        scan = Scan(list(self.types if names is None else names), (), is_ordered)
        return filter(len, self.read(scan))

    def select(self, names: Iterable[str]) -> "Stream":
        return replace(self, types={name: self.types[name] for name in names})

    def rename(self, names: Mapping[str, str]) -> "Stream":
        sources = {names.get(name, name): name for name in self.types}

        def read(scan: Scan) -> Batches:
            return (batch_of(scan, b.columns, b) for b in self.read(scan.through(sources)))

        types = {name: self.types[source] for name, source in sources.items()}
        return replace(self, types=types, read=read) if names else self

    def derive(self, columns: Mapping[str, Derived], on_every_core: bool = False) -> "Stream":
        def read(scan: Scan) -> Batches:
            def finish(batch: pa.RecordBatch) -> pa.RecordBatch:
                def values(name: str) -> pa.Array:
                    if (how := columns.get(name)) is None:
                        return batch[name]
                    return how.make(batch[how.source] if how.source else pa.nulls(len(batch)))

                return batch_of(scan, list(map(values, scan.names)), batch)

            sources = filter(None, (columns[n].source for n in scan.names if n in columns))
            kept = {name: name for name in self.types if name not in columns}
            given = self.read(scan.through(kept).with_names(sources))
            return (
                on_threads(finish, given, pa.cpu_count()) if on_every_core else map(finish, given)
            )

        types = {**self.types, **{name: how.dtype for name, how in columns.items()}}
        return replace(self, types=types, read=read) if columns else self

    def where(self, condition: Filter) -> "Stream":
        def read(scan: Scan) -> Batches:
            return self.read(scan._replace(hints=[*scan.hints, condition]))

        name, hinted = condition.name, replace(self, read=read)
        return hinted.masked([name], lambda batch: condition.keeps(batch[name]))

    def masked(self, names: Sequence[str], keeps: Callable[[pa.RecordBatch], pa.Array]) -> "Stream":
        def read(scan: Scan) -> Batches:
            for batch in self.read(scan.with_names(names)):
                mask = keeps(batch)
                yield (batch if mask.true_count == len(mask) else batch.filter(mask)).select(
                    scan.names
                )

        return replace(self, read=read)

    @contextmanager
    def reader(self) -> Iterator[pa.RecordBatchReader]:
        """For a native library, which would turn an error in reading into text of its own."""
        raised: list[BaseException] = []

        def batches() -> Batches:
            try:
                yield from (batch.cast(schema) for batch in self.batches())
            except (Exception, KeyboardInterrupt) as error:
                raised.append(error)
                raise

        schema = pa.schema(self.types)
        try:
            yield pa.RecordBatchReader.from_batches(schema, batches())
        finally:
            if raised:
                raise raised[0] from raised[0].__cause__


def batch_of(scan: Scan, columns: Sequence[pa.Array], like: pa.RecordBatch) -> pa.RecordBatch:
    """Even without columns, it has as many rows as `like`."""
    raise_if_stopping()
    return pa.record_batch(columns, names=list(scan.names)) if columns else like.select([])


def rows_a_batch(bytes_per_row: float, columns: int) -> int:
    """Fewer where rows are wide, or are images or documents."""
    return int(max(1, min(BATCH_ROWS, BATCH_BYTES / max(bytes_per_row, 8 * columns, 1))))
