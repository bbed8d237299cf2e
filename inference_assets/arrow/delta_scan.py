"""Read one version of a Delta table.

PyArrow reads the files of a plain local table directly, which is quickest and lets each thread
read its own row group. Any other table goes through `deltalake`'s DataFusion, which knows deletion
vectors and column mapping, and keeps many requests to an object store in flight.
"""

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.parquet_file import open_parquet, read_row_group
from inference_assets.arrow.stream import Batches, BatchSize, Filter, Scan, Segment, batch_of
from inference_assets.arrow.types import conformed, stored_type
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.what_if import MOST_GRID_VALUES
from inference_assets.engine.sql import quote, standard_text
from inference_assets.engine.types import type_name
from inference_assets.errors import DataError, first_line

# These features of a table change nothing about how its files are read.
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
# DataFusion's batches are sized before any is read, and a curve takes far more memory than disk.
# So a list of structs is taken to be the longest curve: two doubles for each value of the grid.
_LIST_OF_STRUCTS_BYTES = 16 * MOST_GRID_VALUES


@dataclass(frozen=True)
class Snapshot:
    table: DeltaTable
    location: str
    zone: str

    def rows(self, *conditions: str) -> ArrowFrame:
        def read(scan: Scan) -> Batches:
            with self._explaining_errors():
                if not conditions and self._is_plain:
                    yield from self._read_files(scan)
                elif scan.listing is None:
                    yield from self._query(scan, conditions)
                else:
                    scan.listing[""] = lambda: [Segment("whole table", read)]

        return ArrowFrame(self.types, read)

    def logged_rows_by_date(self, column: str) -> Counter[dt.date] | None:
        """Add up the rows that the log gives each file, or return None if it cannot tell."""
        files, features = self._files, set(self.table.protocol().reader_features or ())
        if "deletionVectors" in features or f"partition.{column}" not in files.column_names:
            return None
        if files["num_records"].null_count:
            return None
        counts = Counter[dt.date]()
        dates = files[f"partition.{column}"].cast(pa.date32()).to_pylist()
        for date, rows in zip(dates, files["num_records"].to_pylist(), strict=True):
            counts[date] += rows
        return counts

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        schema = pa.schema(self.table.schema().to_arrow())
        return {field.name: stored_type(field.type, self.zone) for field in schema}

    @cached_property
    def _files(self) -> pa.Table:
        # deltalake fails to flatten these where only some files have a deletion vector.
        return pa.table(self.table.get_add_actions(flatten=False)).flatten().combine_chunks()

    @cached_property
    def _is_plain(self) -> bool:
        mapping = self.table.metadata().configuration.get("delta.columnMapping.mode", "none")
        features = set(self.table.protocol().reader_features or ())
        if ":/" in self.location or mapping != "none" or features - _PLAIN_FEATURES:
            return False
        # A shallow clone has the absolute paths of another table's files.
        return not pc.any(pc.match_substring_regex(self._files["path"], r"^(\w+:)?/")).as_py()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The libraries raise no one kind.
            if isinstance(error, DataError) or not str(error):
                raise
            raise DataError(
                f"{self.location} cannot be read: {first_line(error).rstrip('.')}. Check that its "
                "files are whole. If it uses a feature that only Spark reads, change `compute`."
            ) from error

    def _read_files(self, scan: Scan) -> Batches:
        if scan.segment:
            yield from scan.segment.read(scan)
            return
        files = self._files
        for hint in scan.hints:
            files = files.filter(self._may_hold(files, hint))
        for place, path in enumerate(files["path"].to_pylist()):
            segments = partial(self._segments, files.slice(place, 1))
            if scan.listing is None:
                yield from (batch for segment in segments() for batch in segment.read(scan))
            else:
                scan.listing[path] = segments

    def _may_hold(self, files: pa.Table, hint: Filter) -> pa.Array:
        """Mark the files that neither their partition nor their statistics rule out."""

        def logged(fact: str) -> pa.Array:
            name = f"{fact}.{hint.name}"
            found = files[name].combine_chunks() if name in files.column_names else None
            return pa.nulls(len(files)) if found is None else found

        if f"partition.{hint.name}" in files.column_names:
            return hint.keeps(self._typed(logged("partition"), hint.name))
        if not hint.bounds:
            return pa.repeat(True, len(files))
        (low, high), dtype = hint.bounds, self.types[hint.name]
        least, greatest = (self._typed(logged(fact), hint.name) for fact in ("min", "max"))
        overlaps = pc.and_(pc.greater_equal(greatest, low), pc.less_equal(least, high))
        if hint.keeps_any(pa.nulls(1, dtype)):
            overlaps = pc.or_(overlaps, pc.not_equal(logged("null_count").cast(pa.int64()), 0))
        return overlaps.fill_null(True)

    def _segments(self, file: pa.Table) -> list[Segment]:
        """Read a file's footer, and return its row groups."""
        name = file["path"][0].as_py()
        path = f"{self.location}/{unquote(name)}"
        with self._explaining_errors(), open_parquet(path) as parquet:
            read = partial(self._read_row_group, file, path, parquet.metadata)
            numbers = range(parquet.num_row_groups)
        return [Segment(f"{name}#{number}", partial(read, number)) for number in numbers]

    def _read_row_group(
        self, file: pa.Table, path: str, footer: pq.FileMetaData, number: int, scan: Scan
    ) -> Batches:
        def values(batch: pa.RecordBatch, name: str) -> pa.Array:
            if name in partition:
                return pa.repeat(partition[name], len(batch))
            # A file lacks the columns that the table has gained since it was written.
            return self._typed(
                batch[stored[name]] if name in stored else pa.nulls(len(batch)), name
            )

        def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
            return batch_of(scan, [values(batch, name) for name in scan.names], batch)

        logged = {name: f"partition.{name}" for name in {*scan.names} & self._partition_columns}
        partition = {n: self._typed(file[logged[n]].combine_chunks(), n)[0] for n in logged}
        with open_parquet(path, footer=footer) as parquet:
            in_file = ColumnNames(path[0] for path in parquet.reader.column_paths)
            wanted = (name for name in scan.names if name not in partition)
            stored = {name: in_file.resolve(name) for name in wanted if name in in_file}
            yield from read_row_group(parquet, number, stored.values(), scan, convert)

    @cached_property
    def _partition_columns(self) -> set[str]:
        return set(self.table.metadata().partition_columns)

    def _typed(self, values: pa.Array, name: str) -> pa.Array:
        """Spark saves an instant in UTC without saying so, and it is not a local time."""
        if values.type == (dtype := self.types[name]):
            return values
        return conformed(conformed(values, stored_type(dtype, "UTC")), dtype)

    def _query(self, scan: Scan, conditions: Sequence[str]) -> Batches:
        where = " AND ".join(f"({each})" for each in [*conditions, *map(self._sql, scan.hints)])
        sql = f"SELECT {', '.join(map(quote, scan.names)) or '1'} FROM rows WHERE {where or 'true'}"
        types = [self.types[name] for name in scan.names]
        has_lists = any("array<struct<" in type_name(dtype) for dtype in types)
        row_bytes = max(self._bytes_per_row(), _LIST_OF_STRUCTS_BYTES if has_lists else 0)
        size = BatchSize(types, row_bytes, scan.most_rows)
        settings = {
            "batch_size": size.most_rows,
            "target_partitions": 1 if scan.is_ordered else pa.cpu_count(),
        }
        query = QueryBuilder({f"datafusion.execution.{k}": str(v) for k, v in settings.items()})
        # Read through PyArrow, which lets go of the GIL while it waits.
        found = pa.RecordBatchReader.from_stream(query.register("rows", self.table).execute(sql))
        for rest in found:
            # Repeated text comes as views of one copy, and takes its full size only when converted.
            while len(part := rest[: size.rows]):
                yield (batch := batch_of(scan, list(map(conformed, part.columns, types)), part))
                rest = rest[len(part) :]
                size.after(batch)

    def _bytes_per_row(self) -> float:
        """Return the stored size of a row in the widest file, if its rows were counted."""
        rows = pc.max_element_wise(self._files["num_records"], 100, skip_nulls=False)
        return pc.max(pc.divide(self._files["size_bytes"], rows)).as_py() or 0

    def _sql(self, hint: Filter) -> str:
        """Write a condition that holds for all that the hint keeps, and lets files be skipped."""
        name, dtype = quote(hint.name), self.types[hint.name]
        if hint.bounds:
            low, high = map(literal, hint.bounds)
            holds = f"{name} = {low}" if low == high else f"{name} >= {low} AND {name} <= {high}"
        elif dtype == pa.string() and f"partition.{hint.name}" in self._files.column_names:
            values = self._files[f"partition.{hint.name}"].unique().drop_null().cast(dtype)
            kept = ", ".join(map(literal, values.filter(hint.keeps(values))))
            holds = f"{name} IN ({kept})" if kept else "false"
        else:
            return "true"
        return f"{holds} OR {name} IS NULL" if hint.keeps_any(pa.nulls(1, dtype)) else holds


def literal(value: pa.Scalar) -> str:
    if pa.types.is_timestamp(value.type):
        zone = 'Some("UTC")' if value.type.tz else "None"
        return f"arrow_cast({value.value}, 'Timestamp(Microsecond, {zone})')"
    if pa.types.is_date(value.type):
        return f"DATE '{value}'"
    return standard_text(value.as_py()) if value.type == pa.string() else str(value)
