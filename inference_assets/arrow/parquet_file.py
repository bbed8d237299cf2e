"""Read a Parquet file's row groups, in batches that are sized by their bytes in memory."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from itertools import chain, groupby
from tempfile import TemporaryFile

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem, LocalFileSystem

from inference_assets.arrow.database import spill_folder
from inference_assets.arrow.stream import Batches, BatchSize, Filter, Scan
from inference_assets.stopping import raise_if_stopping

# However small the batch, a column's reader holds a page and a dictionary of up to 1 MB each. So a
# row group that is both long and wide is read a stripe of columns at a time.
_MOST_BYTES_A_LEAF, _STRIPE_BYTES, _MOST_STRIPES_AT_ONCE = 2 * 2**20, 64 * 2**20, 4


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
        buffer_size=2**14 if isinstance(system, LocalFileSystem) else 2**20,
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
    group, paths = parquet.metadata.row_group(number), parquet.reader.column_paths
    if not (group.num_rows and _may_hold(group, paths, scan.hints)):
        return
    wanted = set(names)
    types = {field.name: field.type for field in parquet.schema_arrow if field.name in wanted}
    leaves = {place: path[0] for place, path in enumerate(paths) if path[0] in wanted}
    stored_bytes = {place: group.column(place).total_uncompressed_size for place in leaves}
    row_bytes = sum(stored_bytes.values()) / group.num_rows
    most_rows = BatchSize(list(types.values()), row_bytes, scan.most_rows).most_rows

    def read(some: list[int], finish: Callable[[pa.RecordBatch], pa.RecordBatch]) -> Batches:
        size = BatchSize([types[leaves[place]] for place in some], 0, most_rows)
        # Whoever asks for one segment has a thread on every core already.
        for batch in parquet.reader.iter_batches(size.rows, [number], some, scan.segment is None):
            yield (finished := finish(batch))
            parquet.reader.set_batch_size(size.after(finished))

    stripes = _stripes(leaves, stored_bytes)
    # An ordered scan often wants only the first rows, and never wants unused columns.
    if len(stripes) <= _MOST_STRIPES_AT_ONCE or scan.is_ordered:
        yield from read(list(leaves), convert)
    else:
        yield from map(convert, _side_by_side(read(each, lambda batch: batch) for each in stripes))


def _stripes(leaves: Mapping[int, str], stored_bytes: Mapping[int, int]) -> list[list[int]]:
    """Group the leaves by the memory that their readers take, keeping a column's together."""
    stripes, held = defaultdict[int, list[int]](list), 0
    for _, together in groupby(leaves, leaves.__getitem__):
        own = list(together)
        stripes[held // _STRIPE_BYTES] += own
        held += sum(min(2 * stored_bytes[place], _MOST_BYTES_A_LEAF) for place in own)
    return list(stripes.values())


def _side_by_side(stripes: Iterable[Batches]) -> Batches:
    """Read one stripe of columns after another into files, and then join their rows."""
    with ExitStack() as files:
        readers = []
        for batches in stripes:
            file, first = files.enter_context(TemporaryFile(dir=spill_folder())), next(batches)
            with pa.ipc.new_stream(file, first.schema) as writer:
                for batch in chain([first], batches):
                    raise_if_stopping()
                    writer.write(batch)
            file.seek(0)
            readers.append(iter(pa.ipc.open_stream(file)))
        rests = [next(each) for each in readers]
        while count := min(map(len, rests)):
            columns = [values for rest in rests for values in rest[:count].columns]
            yield pa.record_batch(columns, [name for rest in rests for name in rest.schema.names])
            pairs = zip((rest[count:] for rest in rests), readers, strict=True)
            rests = [rest if len(rest) else next(reader, rest) for rest, reader in pairs]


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
