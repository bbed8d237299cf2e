"""Join two streams in bounded memory, and keep the first one's order.

DuckDB sees only keys and their positions, since it cannot sort wide rows in little memory. What it
finds comes back sorted by position, and is zipped with a second read of the first stream.
"""

import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from inference_assets.arrow import database
from inference_assets.arrow.stream import (
    BATCH_BYTES,
    BATCH_ROWS,
    Batches,
    Scan,
    batch_of,
    reader_of,
)
from inference_assets.arrow.types import conformed
from inference_assets.engine.types import Types
from inference_assets.errors import DataError

_READS_DIFFER = "The rows changed between two reads of them. Run it again."


class Side(NamedTuple):
    """One of the two frames of a join."""

    types: Types
    read: Callable[[Scan], Batches]


def unmatched(rows: Side, other: Side, on: Sequence[str], scan: Scan) -> Batches:
    """Yield the first row with each key that `other` lacks."""
    return _one_row_a_key(rows, other, on, None, "ANTI", scan)


def newest_matches(rows: Side, other: Side, on: Sequence[str], by: str, scan: Scan) -> Batches:
    """Yield the row with the greatest `by` for each key that `other` has."""
    return _one_row_a_key(rows, other, on, by, "SEMI", scan)


def _one_row_a_key(
    rows: Side, other: Side, on: Sequence[str], by: str | None, join: str, scan: Scan
) -> Batches:
    """Of each key's rows that pass the join, yield that with the greatest `by`, or the first."""
    # Which row is chosen must not depend on the files that a later filter would skip.
    whole = Scan(scan.with_names(on).names, is_ordered=True, most_rows=scan.most_rows)
    keys, names = ", ".join(_key_names(on)), [*on, by] if by else on
    chosen = f"arg_max(position, {_key_names(names)[-1]})" if by else "min(position)"
    with (
        _keys(rows.read(whole._replace(names=names)), rows.types, names) as left,
        _keys(other.read(Scan(on)), other.types, on) as right,
        database.joining(left, right) as cursor,
    ):
        cursor.execute(f"CREATE TABLE kept AS FROM rows {join} JOIN others USING ({keys})")
        database.group_in_rounds(cursor, keys, f"{chosen} AS position, {keys}")
        found = cursor.sql("FROM results ORDER BY position").to_arrow_reader(BATCH_ROWS)
        for batch, counts, _ in _zipped(rows.read(whole), found, on):
            yield batch.filter(pa.array(counts > 0)).select(scan.names)


def with_matches(rows: Side, other: Side, on: str, name: str, scan: Scan) -> Batches:
    """Yield every row, with the rows of `other` that have its key as a list in `name`."""
    own = scan.through({each: each for each in rows.types if each != name})
    if name not in scan.names:
        yield from rows.read(own)
        return
    own, dtype = own.with_names([on])._replace(is_ordered=True), matches_type(other.types, on)
    sql = (
        "SELECT rows.position, key_0, others.position AS match "
        "FROM others JOIN rows USING (key_0) ORDER BY rows.position"
    )
    with TemporaryFile(dir=database.spill_folder()) as file:
        kept = _SpilledRows(file, pa.schema(dtype.value_type))
        with (
            _keys(rows.read(own._replace(names=[on])), rows.types, [on]) as left,
            _keys(kept.keeping(other.read(Scan(list(other.types)))), other.types, [on]) as right,
            database.joining(left, right) as cursor,
        ):
            # A sort reads all its input before it gives a row, so the file is whole from here on.
            found = cursor.sql(sql).to_arrow_reader(BATCH_ROWS)
            for batch, counts, pairs in _zipped(kept.in_slices(rows.read(own)), found, [on]):
                matches = kept.take(pairs["match"].to_numpy()).to_struct_array()
                offsets = pa.array(np.append(0, counts.cumsum()), pa.int32())
                lists = pa.ListArray.from_arrays(offsets, matches, mask=pa.array(counts == 0))
                yield batch_of(scan, [lists if n == name else batch[n] for n in scan.names], batch)


def matches_type(other: Types, on: str) -> pa.ListType:
    return pa.list_(pa.struct({name: dtype for name, dtype in other.items() if name != on}))


class _SpilledRows:
    """Some columns of a stream, in a file from which any rows can be taken by their positions."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._file, self._schema = file, schema
        # The position of each batch's first row, and what a row of the widest batch takes.
        self._starts, self._row_bytes = [0], 1

    def keeping(self, batches: Batches) -> Batches:
        """Pass the batches on, and write them to the file."""
        with pa.ipc.new_stream(self._file, self._schema) as writer:
            for batch in filter(len, batches):
                writer.write_batch(kept := batch.select(self._schema.names).cast(self._schema))
                self._starts.append(self._starts[-1] + len(kept))
                self._row_bytes = max(self._row_bytes, kept.nbytes // len(kept))
                yield batch

    def in_slices(self, batches: Batches) -> Batches:
        """Cut the batches so that one kept row for each of their rows is not too large."""
        for batch in batches:
            size = max(1, BATCH_BYTES // self._row_bytes)
            yield from (batch.slice(start, size) for start in range(0, len(batch), size))

    def take(self, positions: np.ndarray) -> pa.RecordBatch:
        """Take from one batch at a time, since a table's `take` would first copy them all."""
        order = positions.argsort()
        ends = positions[order].searchsorted(self._starts)
        parts = [pa.RecordBatch.from_pylist([], self._schema)]
        for n in np.flatnonzero(np.diff(ends)):
            within = positions[order[ends[n] : ends[n + 1]]] - self._starts[n]
            parts.append(self._batches[n].take(within))
        return pa.concat_batches(parts).take(order.argsort())

    @cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        self._file.flush()
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return list(pa.ipc.open_stream(pa.py_buffer(mapped)))


def _keys(
    batches: Batches, types: Types, on: Sequence[str]
) -> AbstractContextManager[pa.RecordBatchReader]:
    """Give DuckDB the rows' keys, under names of our own, and their positions."""

    def numbered() -> Batches:
        start = 0
        for batch in batches:
            positions = np.arange(start, start + len(batch))
            yield pa.record_batch([positions, *batch.select(on).columns], names=schema.names)
            start += len(batch)

    keys = zip(_key_names(on), (types[name] for name in on), strict=True)
    schema = pa.schema([("position", pa.int64()), *keys])
    return reader_of(numbered(), schema)


def _key_names(on: Sequence[str]) -> list[str]:
    return [f"key_{place}" for place in range(len(on))]


def _zipped(
    batches: Iterable[pa.RecordBatch], found: pa.RecordBatchReader, on: Sequence[str]
) -> Iterator[tuple[pa.RecordBatch, np.ndarray, pa.RecordBatch]]:
    """Yield each batch, how many found rows each of its rows has, and those found rows.

    `found` has the keys, and a position by which it is sorted. The keys are compared with the
    rows' own, because a second read in another order would give a row another's match.
    """
    start, ahead = 0, pa.RecordBatch.from_pylist([], found.schema)
    for batch in batches:
        stop = start + len(batch)
        while not len(ahead) or ahead["position"][-1].as_py() < stop:
            if (more := next(found, None)) is None:
                break
            ahead = pa.concat_batches([ahead, more])
        positions = ahead["position"].to_numpy()
        count = int(positions.searchsorted(stop))
        counts = np.bincount(positions[:count] - start, minlength=len(batch))
        owners = batch.select(on).take(np.repeat(np.arange(len(batch)), counts))
        for own, name in zip(owners.columns, _key_names(on), strict=True):
            if not own.equals(conformed(ahead[name][:count], own.type)):
                raise DataError(_READS_DIFFER)
        yield batch, counts, ahead[:count]
        start, ahead = stop, ahead[count:]
    if len(ahead) or any(map(len, found)):
        raise DataError(_READS_DIFFER)
