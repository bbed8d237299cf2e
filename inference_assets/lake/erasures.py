"""The `erasures` table, which remembers each erasure for good and holds no key.

Even a salted hash would give a key away to anyone who tries them all. So it holds only which
version of the source was the newest, and what each date was left with.
"""

import datetime as dt
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import pyarrow as pa

from inference_assets.engine.table import Table
from inference_assets.lake.small_table import Filter, SmallTable

_FORMAT_VERSION = 1
_SCHEMA = pa.schema(
    {
        # An "erasure" has a source_version. A date has a "limit", and later a "limit lifted".
        "kind": pa.string(),
        "recorded_at": pa.timestamp("us", "UTC"),
        "run_date": pa.date32(),
        "product": pa.string(),
        "rows_erased": pa.int64(),
        "rows_left": pa.int64(),
        "source_version": pa.int64(),
        "format_version": pa.int32(),
        # A table of an earlier release lacks this column.
        "fingerprint": pa.string(),
    }
)
# Stands for the source's version where that could not be read, so that no old one is trusted.
ANY_VERSION = 2**63 - 1


class ErasedDate(NamedTuple):
    run_date: dt.date
    # None where all of the date's rows were counted, and not one product's.
    product: str | None
    rows_erased: int
    rows_left: int
    # Identifies the source's other rows, where the erased ones had to be counted there.
    fingerprint: str | None = None


class Erasures:
    def __init__(self, table: Table) -> None:
        self._table = SmallTable(table, _FORMAT_VERSION)

    def record(self, dates: Sequence[ErasedDate], source_version: int | None) -> None:
        erasure = {"kind": "erasure", "source_version": source_version}
        self._append([erasure, *({"kind": "limit", **each._asdict()} for each in dates)])

    def lift_limit(self, date: dt.date) -> None:
        """Record that the user has asked for the source's present rows of the date."""
        if self.rows_left(date):
            self._append([{"kind": "limit lifted", "run_date": date}])

    def rows_left(self, date: dt.date) -> dict[str | None, int]:
        """Give the most rows that the date may have, by product. Most dates have no limit."""
        return {each.product: each.rows_left for each in self.limits(date)}

    def limits(self, date: dt.date) -> list[ErasedDate]:
        """List the date's limits since they were last lifted, oldest first."""
        newest_first = reversed(self._read(("run_date", "=", date)))
        rows = list(takewhile(lambda row: row["kind"] == "limit", newest_first))
        return [ErasedDate._make(map(row.get, ErasedDate._fields)) for row in reversed(rows)]

    def source_versions(self) -> list[int]:
        """List the versions that a Delta source had at the erasures."""
        versions = (row["source_version"] for row in self._read(("kind", "=", "erasure")))
        return [version for version in versions if version is not None]

    def _read(self, condition: Filter) -> list[dict[str, Any]]:
        self._table.check_is_ours()
        return sorted(self._table.read([condition]), key=lambda row: row["recorded_at"])

    def _append(self, records: Sequence[dict[str, object]]) -> None:
        shared = {"recorded_at": dt.datetime.now(dt.UTC), "format_version": _FORMAT_VERSION}
        self._table.append(pa.Table.from_pylist([shared | each for each in records], _SCHEMA), ())
