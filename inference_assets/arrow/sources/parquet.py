"""Parquet files."""

import datetime as dt
from collections.abc import Iterable
from functools import cached_property, partial
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference_assets.arrow.sources.format import Files
from inference_assets.arrow.sources.listing import File
from inference_assets.arrow.stream import Batches, Filter, Scan, batch_of, rows_a_batch
from inference_assets.arrow.types import conformed, stored_type
from inference_assets.config.column_names import ColumnNames
from inference_assets.cores import on_threads
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types
from inference_assets.errors import DataError
from inference_assets.sources.columns import reject_duplicate_columns
from inference_assets.sources.file_groups import union_of_files
from inference_assets.sources.files import nanoseconds_in_a_key, other_zone, reading

_FOOTERS_AT_ONCE = 16
# Without a buffer, a whole row group would be read before its first batch.
_READING = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}


class Parquet(Files):
    def type_warning(self, rows: Frame, landed: Types) -> str | None:
        return None if self.features.timezone or not self.zone else other_zone(self._footers[-1])

    def _open(self, date: dt.date) -> Frame:
        groups, pairs = {}, zip(self._footers, self.listing.files, strict=True)
        for footer, alike in groupby(pairs, lambda pair: pair[0]):  # neighbours, to keep the order
            reject_duplicate_columns(footer.names)
            files = [file for _, file in alike]
            types = {field.name: stored_type(field.type, self.zone) for field in footer}
            read = partial(self._read_file, footer, types)
            groups[files[0].path] = self.listing.stream(files, types, read)
        rows, widened = union_of_files(groups, self.features)
        self.warn(*widened)
        return rows

    @cached_property
    def _footers(self) -> list[pa.Schema]:
        def read(file: File) -> pa.Schema:
            with reading(file.path), self._opened(file) as parquet:
                # Spark's old timestamps are instants, though Arrow gives them no zone.
                instants = {c.path for c in parquet.schema if c.physical_type == "INT96"}
                return pa.schema(
                    (f.name, pa.timestamp("us", "UTC") if f.name in instants else f.type)
                    for f in parquet.schema_arrow
                )

        return list(on_threads(read, self.listing.files, _FOOTERS_AT_ONCE))

    def _opened(self, file: File) -> pq.ParquetFile:
        return pq.ParquetFile(file.path, filesystem=self.listing.system, **_READING)

    def _read_file(self, footer: pa.Schema, types: Types, file: File, scan: Scan) -> Batches:
        with self._opened(file) as parquet:
            for number in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(number)
                if not (group.num_rows and _may_hold(group, scan.hints)):
                    continue
                size = rows_a_batch(group.total_byte_size / group.num_rows, len(scan.names))
                for batch in parquet.iter_batches(size, [number], list(scan.names)):
                    columns = [self._typed(batch, footer.field(n), types[n]) for n in scan.names]
                    yield batch_of(scan, columns, batch)

    def _typed(self, batch: pa.RecordBatch, saved: pa.Field, dtype: pa.DataType) -> pa.Array:
        values = batch[saved.name]
        typed = conformed(values if values.type == saved.type else values.cast(saved.type), dtype)
        is_key = saved.name in ColumnNames(self.features.identity)
        is_cut = is_key and pa.types.is_timestamp(dtype) and values.type.unit != dtype.unit
        if is_cut and pc.max(pc.nanosecond(values)).as_py():
            raise DataError(nanoseconds_in_a_key(saved.name))
        return typed


def _may_hold(group: pq.RowGroupMetaData, hints: Iterable[Filter]) -> bool:
    """Judge by the statistics of a column of dates or times, for files that hold many dates."""
    for hint in (h for h in hints if h.bounds and pa.types.is_temporal(h.bounds[0].type)):
        low, high = (each.as_py() for each in hint.bounds or ())
        for column in map(group.column, range(group.num_columns)):
            seen = column.statistics if column.path_in_schema == hint.name else None
            is_known = seen and seen.has_min_max and seen.has_null_count and not seen.null_count
            if seen and is_known and (seen.max < low or seen.min > high):
                return False
    return True
