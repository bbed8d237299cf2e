"""The `erasures` table, which remembers each erasure for good and holds no key.

Even a salted hash would give a key away to anyone who tries them all. So it holds only which
version of the source was the newest, and how many rows each date was left with.
"""

import datetime as dt
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from inference_assets.errors import DataError
from inference_assets.lake.rows import first_rows, selected, where_null
from inference_assets.lake.small_table import SmallTable
from inference_assets.lake.table import Table

_FORMAT_VERSION = 1
_SCHEMA = pa.schema(
    {
        "recorded_at": pa.timestamp("us", "UTC"),
        "run_date": pa.date32(),
        "product": pa.string(),
        "rows_erased": pa.int64(),
        "rows_left": pa.int64(),
        "source_version": pa.int64(),
        "format_version": pa.int32(),
    }
)
_MOST_ERASURES = 1_000_000
# Stands for the source's version where that could not be read, so that no old one is trusted.
ANY_VERSION = 2**63 - 1


class ErasedDate(NamedTuple):
    run_date: dt.date
    # None where all of the date's rows were counted, and not one product's.
    product: str | None
    rows_erased: int
    rows_left: int


class Erasures:
    def __init__(self, table: Table) -> None:
        self.table = table

    def record(self, dates: Sequence[ErasedDate], source_version: int | None) -> None:
        """Write one row for the erasure, and one for each date that loses rows."""
        self._append([{"source_version": source_version}, *(each._asdict() for each in dates)])

    def allow_more_rows(self, date: dt.date) -> None:
        """Record that the user has asked for the source's present rows. That row has no counts."""
        if self.rows_left(date):
            self._append([{"run_date": date}])

    def rows_left(self, date: dt.date) -> dict[str | None, int]:
        """How many rows the date may have, by product. Empty if nothing was erased from it."""
        left: dict[str | None, int] = {}
        rows = SmallTable(self.table).read([("run_date", "=", date)])
        for row in sorted(rows, key=lambda row: row["recorded_at"]):
            if row["format_version"] > _FORMAT_VERSION:
                raise DataError(
                    f"A newer release wrote {self.table.location}. Upgrade inference-assets."
                )
            if row["rows_left"] is None:
                left.clear()
            else:
                left[row["product"]] = row["rows_left"]
        return left

    def may_be_in(self, source_version: int) -> bool:
        """Whether that version of a Delta source was written before an erasure."""
        if self.table.is_blank:
            return False
        rows = selected(where_null(self.table.read(), "source_version", False), ["source_version"])
        recorded = first_rows(rows, _MOST_ERASURES)["source_version"].to_pylist()
        return any(source_version <= version for version in recorded)

    def _append(self, records: Sequence[dict[str, object]]) -> None:
        shared = {"recorded_at": dt.datetime.now(dt.UTC), "format_version": _FORMAT_VERSION}
        rows = self.table.rows_of(pa.Table.from_pylist([shared | r for r in records], _SCHEMA))
        with self.table.lock():
            self.table.append(self.table.prepare(rows))
