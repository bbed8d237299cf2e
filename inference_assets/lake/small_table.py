"""Read and append a few rows of a bookkeeping table, such as `ensembles` or `attempts`.

In a folder of this machine `deltalake` does both in milliseconds, where Spark would run jobs.
"""

import datetime as dt
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from inference_assets.engine.files import checkpoint_if_due
from inference_assets.engine.sql import quote
from inference_assets.engine.table import COLUMNS_WITH_STATISTICS, FILES_STAY, MADE_HERE, Table
from inference_assets.errors import DataError

# A column, a comparison and a value.
Filter = tuple[str, Literal["=", ">=", "<=", "in"], str | dt.date | list[Any]]

# Each append is a file, so the files are merged after so many.
_APPENDS_BETWEEN_COMPACTIONS = 100
# A file of this size is merged no more, so a compaction does not rewrite every earlier date.
_COMPACTED_BYTES = 2**21
# Statistics would copy long texts into the log.
_PROPERTIES = {COLUMNS_WITH_STATISTICS: "2"}


class SmallTable:
    def __init__(self, table: Table, format_version: int) -> None:
        """Rows of a newer format than this one are refused."""
        self.table, self._format_version = table, format_version

    def read(
        self, filters: Sequence[Filter], columns: Sequence[str] | None = None
    ) -> list[dict[str, Any]]:
        """A column that an earlier release's table lacks is read as null."""
        if not (stored := self._stored_columns()):
            return []
        present = columns and [name for name in columns if name in stored]
        if self.table.is_local:
            about = {"filters": list(filters), "columns": present}
            rows = self._local.to_pyarrow_table(**about, engine="datafusion").to_pylist()
        else:
            rows = self.table.collect(" AND ".join(map(self._sql, filters)), present)
        if any(row["format_version"] > self._format_version for row in rows):
            raise DataError(f"A newer release wrote {self.table.location}. Upgrade to it.")
        lacking = dict.fromkeys(name for name in columns or () if name not in stored)
        return [row | lacking for row in rows] if lacking else rows

    def append(self, rows: pa.Table, partition_by: Sequence[str]) -> None:
        table = self.table
        with table.lock():
            table.refresh()
            if vars(self).get("_local"):
                self._local.update_incremental()  # Opening it again would replay its whole log.
            else:
                self.refresh()
            self.check_is_ours()
            if table.is_local:
                version = self._append_locally(rows, partition_by)
            else:
                given = table.rows_of(rows)
                table.append(table.prepare(given, partition_by, properties=_PROPERTIES))
                version = table.version
            if version % _APPENDS_BETWEEN_COMPACTIONS == 0:
                self._compact()
            table.refresh()

    def check_is_ours(self) -> None:
        if self.table.is_local:
            is_foreign = self._local and MADE_HERE not in self._local.metadata().configuration
        else:
            is_foreign = self.table.exists and not self.table.is_ours
        if is_foreign:
            raise self.table.foreign_error()

    def refresh(self) -> None:
        self.table.refresh()
        vars(self).pop("_local", None)

    @cached_property
    def _local(self) -> Any:
        from deltalake import DeltaTable  # A cluster does not have it.

        return DeltaTable(self.table.location) if self.table.has_local_commits else None

    def _stored_columns(self) -> set[str]:
        if self.table.is_local:
            return {each.name for each in self._local.schema().fields} if self._local else set()
        return set() if self.table.is_blank else set(self.table.types)

    def _append_locally(self, rows: pa.Table, partition_by: Sequence[str]) -> int:
        from deltalake import DeltaTable, Schema, write_deltalake

        if self._local is None:
            self.table.remove_unfinished_log()
            self._local = DeltaTable.create(
                self.table.location,
                rows.schema,
                partition_by=list(partition_by),
                configuration={**FILES_STAY, **_PROPERTIES, MADE_HERE: "true"},
                raise_if_key_not_exists=False,
            )
        # An earlier release's table may lack columns. Merging alone would reorder its others.
        stored = self._stored_columns()
        if lacking := [f for f in Schema.from_arrow(rows.schema).fields if f.name not in stored]:
            self._local.alter.add_columns(lacking)
        write_deltalake(self._local, rows, mode="append", schema_mode="merge")
        checkpoint_if_due(self.table.location, self._local.version())
        return self._local.version()

    def _compact(self) -> None:
        if self.table.is_local:
            self._local.optimize.compact(target_size=_COMPACTED_BYTES)
        else:
            self.table.compact()

    def _sql(self, condition: Filter) -> str:
        name, comparison, value = condition
        return f"{quote(name)} {comparison} {self._literal(value)}"

    def _literal(self, value: str | dt.date | list[Any]) -> str:
        if isinstance(value, list):
            return f"({', '.join(map(self._literal, value))})"
        return self.table.literal(value) if isinstance(value, str) else f"DATE '{value}'"
