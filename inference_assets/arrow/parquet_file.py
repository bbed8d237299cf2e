"""Read a Parquet file's row groups, in batches that are sized by their bytes in memory."""

import datetime as dt
from collections.abc import Callable, Collection, Iterable

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem, LocalFileSystem

from inference_assets.arrow.stream import Batches, BatchSize, Filter, Scan


def open_parquet(
    path: str, system: FileSystem | None = None, footer: pq.FileMetaData | None = None
) -> pq.ParquetFile:
    """Without a buffer, a whole row group would be read before its first batch.

    Each column has one, so it is small unless each read is a request to a store.
    """
    system = system or LocalFileSystem()
    return pq.ParquetFile(
        path,
        filesystem=system,
        metadata=footer,
        buffer_size=2**16 if isinstance(system, LocalFileSystem) else 2**20,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )


def read_row_group(
    parquet: pq.ParquetFile,
    number: int,
    names: Collection[str],
    scan: Scan,
    convert: Callable[[pa.RecordBatch], pa.RecordBatch],
) -> Batches:
    """Yield the named columns of the file, after `convert` has given them the scan's types."""
    group, reader, wanted = parquet.metadata.row_group(number), parquet.reader, set(names)
    if not (group.num_rows and _may_hold(group, reader.column_paths, scan.hints)):
        return
    leaves = [place for place, path in enumerate(reader.column_paths) if path[0] in wanted]
    stored_bytes = sum(group.column(place).total_uncompressed_size for place in leaves)
    types = [field.type for field in parquet.schema_arrow if field.name in wanted]
    size = BatchSize(types, stored_bytes / group.num_rows, scan.most_rows)
    # Whoever asks for one segment has a thread on every core already.
    for batch in reader.iter_batches(size.rows, [number], leaves, scan.segment is None):
        yield (converted := convert(batch))
        reader.set_batch_size(size.after(converted))


def _may_hold(group: pq.RowGroupMetaData, paths: list[list[str]], hints: Iterable[Filter]) -> bool:
    """Consult the statistics, which rule out most of a file that is sorted by date or product."""
    for hint in (each for each in hints if each.bounds and [each.name] in paths):
        low, high = (each.as_py() for each in hint.bounds or ())
        seen = group.column(paths.index([hint.name])).statistics
        is_known = seen and seen.has_min_max and seen.has_null_count and not seen.null_count
        if is_known and _kind(seen.min) == _kind(low) and (seen.max < low or seen.min > high):
            return False
    return True


def _kind(value: object) -> object:
    """Values compare only with their own kind, and an instant does not with a local time."""
    return value.tzinfo is None if isinstance(value, dt.datetime) else type(value)
