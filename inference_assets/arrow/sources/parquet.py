"""Parquet files."""

import datetime as dt
from functools import cached_property, partial
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference_assets.arrow.parquet_file import open_parquet, read_row_group
from inference_assets.arrow.sources.format import Files
from inference_assets.arrow.sources.listing import File
from inference_assets.arrow.stream import Batches, Scan, batch_of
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
        return open_parquet(file.path, self.listing.system)

    def _read_file(self, footer: pa.Schema, types: Types, file: File, scan: Scan) -> Batches:
        def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = [self._typed(batch, footer.field(name), types[name]) for name in scan.names]
            return batch_of(scan, columns, batch)

        with self._opened(file) as parquet:
            for number in range(parquet.num_row_groups):
                yield from read_row_group(parquet, number, scan.names, scan, convert)

    def _typed(self, batch: pa.RecordBatch, saved: pa.Field, dtype: pa.DataType) -> pa.Array:
        values = batch[saved.name]
        typed = conformed(values if values.type == saved.type else values.cast(saved.type), dtype)
        is_key = saved.name in ColumnNames(self.features.identity)
        is_cut = is_key and pa.types.is_timestamp(dtype) and values.type.unit != dtype.unit
        if is_cut and pc.max(pc.nanosecond(values)).as_py():
            raise DataError(nanoseconds_in_a_key(saved.name))
        return typed
