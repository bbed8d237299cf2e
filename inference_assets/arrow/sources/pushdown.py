"""Let DuckDB scan a frame as often as a query needs, and read only what each scan asks for."""

import datetime as dt
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import Batches, Filter, Scan

# The years 1900 to 2999, in days since 1970.
_DAYS = range(-25_567, 376_200)
_MICROSECONDS_A_DAY = 86_400 * 10**6


class _Scanner(NamedTuple):
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


class FrameDataset(ds.Dataset):
    """DuckDB hands a dataset's `scanner` the columns and the filter of each of its scans.

    When `readers` is closed, it raises any error that a frame raised within DuckDB.
    """

    def __init__(self, rows: ArrowFrame, readers: ExitStack) -> None:
        self._rows, self._readers = rows, readers

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._rows.types)

    def scanner(
        self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None
    ) -> _Scanner:
        rows = self._rows if filter is None else _where(self._rows, filter)
        return _Scanner(self._readers.enter_context(rows.select(columns or rows.types).reader()))


def _where(rows: ArrowFrame, condition: pc.Expression) -> ArrowFrame:
    # An expression does not list its columns, but its text names them all.
    text = str(condition)
    names = [name for name in rows.types if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]
    hints = [_hint(pa.schema(rows.types), name, condition) for name in names]

    def read(scan: Scan) -> Batches:
        for batch in rows.read(scan.with_names(names)._replace(hints=hints)):
            yield from pa.table(batch).filter(condition).select(scan.names).to_batches()

    return ArrowFrame(rows.types, read)


def _hint(schema: pa.Schema, name: str, condition: pc.Expression) -> Filter:
    """Work out which values of a column the condition may keep, so that files can be skipped."""
    column, dtype, parquet = pc.field(name), schema.field(name).type, ds.ParquetFileFormat()

    def may_hold(guarantee: pc.Expression) -> bool:
        """Ask whether PyArrow would open a file whose rows all meet the guarantee."""
        file = parquet.make_fragment(pa.py_buffer(b""), partition_expression=guarantee)
        return any(ds.FileSystemDataset([file], schema, parquet).get_fragments(condition))

    def keeps(values: pa.Array) -> pa.Array:
        guarantees = (column == each if each.is_valid else column.is_null() for each in values)
        return pa.array(list(map(may_hold, guarantees)), pa.bool_())

    def at(day: int) -> pa.Scalar:
        return pa.scalar(day if dtype == pa.date32() else day * _MICROSECONDS_A_DAY, dtype)

    if not (dtype == pa.date32() or pa.types.is_timestamp(dtype)):
        return Filter(name, keeps)
    first = bisect_left(_DAYS, True, key=lambda day: may_hold(column < at(day))) - 1
    last = bisect_left(_DAYS, True, key=lambda day: not may_hold(column > at(day)))
    if pa.types.is_timestamp(dtype) and (first < 0 or last == len(_DAYS)):
        return Filter(name, keeps)
    low = at(_DAYS[first]) if first >= 0 else pa.scalar(dt.date.min)
    high = at(_DAYS[last]) if last < len(_DAYS) else pa.scalar(dt.date.max)
    return Filter(name, keeps, (low, high))
