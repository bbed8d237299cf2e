"""A Delta table, and the rules for writing to it on either engine."""

import datetime as dt
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from filelock import BaseFileLock
from tenacity import retry, retry_if_exception_message, stop_after_attempt, wait_random_exponential

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Change, Copy
from inference_assets.engine.delta_log import remove_log_before
from inference_assets.engine.frame import Frame
from inference_assets.engine.history import TableHistory
from inference_assets.engine.leases import LeasedLock
from inference_assets.engine.notes import CarriedNotes, Note
from inference_assets.engine.sql import quote
from inference_assets.engine.store import Store, store_at
from inference_assets.engine.types import (
    Types,
    changed_types,
    in_common_types,
    is_conflict,
    is_numeric,
    type_changed,
    type_name,
    widenings,
)
from inference_assets.errors import DataError, first_line, some_of
from inference_assets.locks import SignedLock

CHECKPOINT_INTERVAL = "delta.checkpointInterval"
COLUMNS_WITH_STATISTICS = "delta.dataSkippingNumIndexedCols"
# For every writer, on Databricks too. Both would undo the salt.
FILES_STAY = {
    "delta.autoOptimize.optimizeWrite": "false",
    "delta.autoOptimize.autoCompact": "false",
}
# A checkpoint is a Spark job within a commit, and would wait behind the other chunks' tasks.
SCRATCH = {CHECKPOINT_INTERVAL: "1000", COLUMNS_WITH_STATISTICS: "0"}
# The folder within a local table in which Spark writes files before they are committed.
DRAFTS = "_drafts"
# Rows on their way to a scratch table may have this column, to say how their file's name starts.
FILE_PREFIX = "_file_prefix"
# A table of the user's can have one of our names, and must not have its dates replaced.
MADE_HERE = "inference_assets.managed"

# A checkpoint keeps removed files, with their statistics, for as long as this property says.
RETENTION, NO_RETENTION = "delta.deletedFileRetentionDuration", "interval 0 seconds"
_DEFAULT_RETENTION, _DEFAULT_INTERVAL = "interval 1 week", "10"

# A lock covers one machine; writers elsewhere show up as conflicts, which share no base class.
retry_conflicts = retry(
    retry=retry_if_exception_message(
        match=r"(?s).*(DELTA_(CONCURRENT_|METADATA_CHANGED|PROTOCOL_CHANGED)|Failed to commit)"
    ),
    wait=wait_random_exponential(max=30),
    stop=stop_after_attempt(8),
    reraise=True,
)

# For a column whose stored values do not fit the rows' type: refuse the rows, store their numbers
# as text, or empty a table whose dates can be written again.
OnConflict = Literal["refuse", "text", "empty"]


class DateCounts(NamedTuple):
    """How many rows a date has, and how many of them are to be erased."""

    total: int
    matched: int


class Table(TableHistory):
    """Asks for the table's history once, and reads that version until it writes or is refreshed."""

    def __init__(self, location: str, lock_file: Path | None, is_local: bool) -> None:
        super().__init__(location, is_local)
        # None for a source, which is never written.
        self.lock_file = lock_file
        # What was done to the stored columns' types, for the run's warnings.
        self.retyped: list[str] = []

    @property
    def is_ours(self) -> bool:
        return self.exists and MADE_HERE in self._properties()

    @property
    def is_scratch(self) -> bool:
        return self.exists and SCRATCH.keys() <= self._properties().keys()

    @property
    def types(self) -> Types:
        """A table that does not exist has none."""
        return self.read().types if self.exists else {}

    @cached_property
    def store(self) -> Store:
        return store_at(self.location)

    def read(self, version: int | None = None) -> Frame:
        return self._latest if version in (None, self.version) else self._at(version)

    def has_rows(self, predicate: str) -> bool:
        return not self.is_blank and not self.where(predicate).is_empty()

    def rows_by_date(self, column: str, first: dt.date, last: dt.date) -> Counter[dt.date]:
        """Count the rows of each date in a range. The column partitions the table."""
        counts = Counter[dt.date]()
        if not self.is_blank:
            name = quote(column)
            rows = self.where(f"{name} >= DATE '{first}' AND {name} <= DATE '{last}'")
            groups = rows.select([ColumnNames(rows.columns).resolve(column)]).group_counts()
            for date, count in zip(*(each.to_pylist() for each in groups.columns), strict=True):
                counts[date] += count
        return counts

    def refresh(self) -> None:
        for name in ("_delta", "_history", "_latest"):
            vars(self).pop(name, None)

    def lock(self) -> BaseFileLock:
        """Neither a local file system nor S3 gives Spark a commit lock between processes."""
        if self.lock_file is None:
            raise DataError(f"{self.location} is a source, and is never written.")
        self.lock_file.parent.mkdir(parents=True, exist_ok=True)
        if not self._needs_a_lease:
            return SignedLock(self.lock_file, is_singleton=True)
        lock = LeasedLock(self.lock_file, is_singleton=True)
        lock.store, lock.table = self.store, self.location
        return lock

    def prepare(
        self,
        rows: Frame,
        partition_by: Sequence[str] = (),
        cluster_by: Sequence[str] = (),
        properties: Mapping[str, str] = {},
        on_conflict: OnConflict = "refuse",
    ) -> Frame:
        """Make sure that the table exists and can take the rows, and return them in its types."""
        with self.lock():
            if not self.exists:
                self.refresh()  # another writer may have held the lock to create it
            if not (stored := self.types):
                self.remove_unfinished_log()
                ours = {**FILES_STAY, **properties, MADE_HERE: "true"}
                self._create(rows, partition_by, cluster_by, ours)
                return rows
            self._refuse_if_foreign()
            if lacking := [name for name in partition_by if name not in ColumnNames(stored)]:
                raise DataError(
                    f"{self.location} was not partitioned by {some_of(lacking)}. Restore the "
                    "columns under `features`, or use a new `storage`."
                )
            types = rows.types
            if not _paths(pa.struct(types)) <= _paths(pa.struct(stored)):
                self._allow_new_schema(types)
            if changed_types(types, stored):
                rows = self._settle_types(rows, on_conflict)
        return in_common_types(rows, self.types)

    def retype(self, changes: Mapping[str, Change], keeps_rows: bool = True) -> None:
        """Rewrite every row, in one commit.

        Delta's own type widening has no bigint to double, and shuts out readers that lack it.
        """
        if not changes:
            return
        with self.lock():
            self._refuse_if_foreign()
            self._allow_new_schema(self.types)
            self.refresh()
            stored = self._at(None)  # the write's own snapshot, so that no commit falls between
            before = stored.types
            rows = ColumnNames(before).rename(stored.with_columns(changes))
            after = rows.types
            self._rewrite(rows, keeps_rows)
        result = "No value was lost." if keeps_rows else "Other dates are written again when run."
        self.retyped += [
            f"The column {name!r} of {self.location} was {type_name(was)}, and is now "
            f"{type_name(now)} on every date. {result}"
            for name, (was, now) in changed_types(after, before).items()
        ]

    def delete(self, predicate: str) -> None:
        with self.lock():
            self._refuse_if_foreign()
            self._delete(predicate)

    def overwrite(self, rows: Frame) -> None:
        """Replace every row in one commit. The new rows may be read from this table."""
        with self.lock():
            self._refuse_if_foreign()
            self._rewrite(rows, keeps_rows=True)

    def erase(self, keys: pa.Table, date_column: str, counts: Mapping[dt.date, DateCounts]) -> None:
        """Delete the rows with these keys, which were counted in the version that this has read.

        The keys are matched as typed values, and neither they nor their hashes reach the log.
        """
        with self.lock():
            self._refuse_if_foreign()
            counted = self.version
            self.refresh()
            if self.version != counted:
                raise DataError(
                    "It was written to after its rows were counted, so none was erased. Stop "
                    "whatever writes to it, and erase again."
                )
            self._erase(keys, date_column, counts)

    def cut_log(self, without_facts: Collection[str]) -> bool:
        """Replace the log with a checkpoint, so that no statistics of removed files stay in it.

        Each date's last note is carried over. The caller holds the lock, and has vacuumed.
        Returns False if the log belongs to a catalog and may still have such statistics.
        """
        if (folder := self._folder()) is None:
            return COLUMNS_WITH_STATISTICS in self._properties()
        carried = CarriedNotes(carried_notes=list(self._last_notes(without_facts)))
        before = self._properties()
        try:
            version = self._checkpoint({RETENTION: NO_RETENTION}, carried.text)
            remove_log_before(self.store, folder, version)
        finally:
            self.refresh()
            self._restore_properties(before)
        return True

    def restore_retention(self) -> None:
        """An erasure that was killed while it cut the log left old files no time at all."""
        if (properties := self._properties()).get(RETENTION) == NO_RETENTION:
            self._restore_properties(properties)

    def remove_drafts(self) -> None:
        """Remove what killed writes left, which a vacuum skips. The caller holds the lock."""
        if self.is_local:
            self.store.remove(f"{self.location}/{DRAFTS}")

    def purge(self) -> None:
        """Rewrite the files in which rows are only marked as deleted, as Databricks does."""

    def drop(self) -> None:
        """Remove a scratch table, files and all."""
        self.store.remove(self.location)
        self.refresh()

    @abstractmethod
    def where(self, predicate: str) -> Frame: ...

    @abstractmethod
    def literal(self, text: str) -> str:
        """Quote text for a predicate."""

    @abstractmethod
    def vacuum(self, at_once: bool = False, dry_run: bool = False) -> int:
        """Remove files that are no part of the table. A dry run only counts them.

        With `at_once` they need not have outlived Delta's seven days, and the change data goes
        too. So do files that were never committed, so the caller makes sure that nothing writes.
        """

    @abstractmethod
    def collect(self, predicate: str, columns: Sequence[str] | None) -> list[dict[str, Any]]:
        """Bring a few rows into this process."""

    @abstractmethod
    def compact(self) -> None:
        """Merge small files. It would undo a layout's salt."""

    @abstractmethod
    def rows_of(self, few: pa.Table) -> Frame:
        """Make a frame of this table's engine."""

    @abstractmethod
    def replace(self, rows: Frame, predicate: str, note: Note | None = None) -> None:
        """With no rows, this deletes all that the predicate matches. Callers must rule that out."""

    @abstractmethod
    def append(self, rows: Frame, note: Note | None = None) -> None:
        """Takes no lock: the appends of one driver never conflict, so its threads need not wait."""

    @abstractmethod
    def create_scratch(self, rows: Frame, note: Note | None = None) -> None:
        """Create the table with its first rows, in one commit."""

    @abstractmethod
    def _at(self, version: int | None) -> Frame: ...

    @abstractmethod
    def _properties(self) -> Mapping[str, str]: ...

    @abstractmethod
    def _set_properties(self, properties: Mapping[str, str], user_metadata: str = "") -> None: ...

    @abstractmethod
    def _checkpoint(self, properties: Mapping[str, str], user_metadata: str) -> int:
        """Set the properties in a commit that gets a checkpoint, and return its version."""

    @abstractmethod
    def _create(
        self,
        rows: Frame,
        partition_by: Sequence[str],
        cluster_by: Sequence[str],
        properties: Mapping[str, str],
    ) -> None: ...

    @abstractmethod
    def _allow_new_schema(self, types: Types) -> None: ...

    @abstractmethod
    def _rewrite(self, rows: Frame, keeps_rows: bool) -> None: ...

    @abstractmethod
    def _delete(self, predicate: str) -> None: ...

    @abstractmethod
    def _erase(
        self, keys: pa.Table, date_column: str, counts: Mapping[dt.date, DateCounts]
    ) -> None: ...

    @cached_property
    def _latest(self) -> Frame:
        return self._at(self.version)

    @property
    def _needs_a_lease(self) -> bool:
        """A folder has file locks that every machine sees."""
        return ":/" in self.location

    def _folder(self) -> str | None:
        """Return where its files are, or None if only a catalog may touch them."""
        return self.location

    def _restore_properties(self, before: Mapping[str, str]) -> None:
        retention = before.get(RETENTION, NO_RETENTION)
        restored = {RETENTION: _DEFAULT_RETENTION if retention == NO_RETENTION else retention}
        if self._properties().get(CHECKPOINT_INTERVAL) == "1":
            interval = before.get(CHECKPOINT_INTERVAL, "1")
            restored[CHECKPOINT_INTERVAL] = _DEFAULT_INTERVAL if interval == "1" else interval
        self._set_properties(restored)

    def _settle_types(self, rows: Frame, on_conflict: OnConflict) -> Frame:
        self.refresh()  # another writer may have done it
        changed, keeps_rows = changed_types(rows.types, self.types), True
        changes = widenings(changed)
        for name, (was, now) in changed.items():
            if not is_conflict(was, now):
                continue
            has_values = self.has_rows(f"{quote(name)} IS NOT NULL")
            if not has_values or on_conflict == "empty":
                changes[name], keeps_rows = pa.scalar(None, now), keeps_rows and not has_values
            elif on_conflict == "text" and was == pa.string() and is_numeric(now):
                rows = rows.with_columns({name: Copy(name, was)})
            else:
                raise type_changed(name, was, now, self.location)
        self.retype(changes, keeps_rows)
        return rows

    def _refuse_if_missing(self, error: Exception) -> None:
        """Explain a failure to create it, unless a writer on another machine was first."""
        self.refresh()
        if not self.exists:
            raise DataError(
                f"{self.location} cannot be created: {first_line(error)} Check `storage`. A "
                "folder must be empty, and a catalog's schema must exist."
            ) from error

    def _refuse_if_foreign(self) -> None:
        if not self.is_ours:
            raise self.foreign_error()

    def foreign_error(self) -> DataError:
        return DataError(
            f"A run would write to {self.location}, a table that it did not make. Choose another "
            f"`storage`, or set the table's property {MADE_HERE} to let runs replace its rows."
        )


def _paths(dtype: pa.DataType) -> set[tuple[str, ...]]:
    """Return the path of every field at any depth, without case."""
    fields = [dtype.field(at) for at in range(dtype.num_fields)]
    names = [each.name.casefold() if pa.types.is_struct(dtype) else "" for each in fields]
    pairs = zip(names, fields, strict=True)
    return {(name, *path) for name, each in pairs for path in {(), *_paths(each.type)}}
