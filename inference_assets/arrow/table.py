"""A Delta table that `deltalake` reads and writes."""

import datetime as dt
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from inference_assets.arrow.delta_scan import Snapshot
from inference_assets.arrow.erasing import in_commits, without_keys
from inference_assets.arrow.frame import ArrowFrame, arrow_frame, in_types
from inference_assets.arrow.types import merged, stored_type
from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.files import commit_properties
from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.snapshots import latest_snapshot
from inference_assets.engine.sql import is_date, quote, standard_text
from inference_assets.engine.store import path_in_bucket
from inference_assets.engine.table import (
    FILES_STAY,
    SCRATCH,
    DateCounts,
    Table,
    retry_conflicts,
)
from inference_assets.engine.types import Types
from inference_assets.errors import ConfigError, DataError, first_line

# A writer holds a row group in memory.
_ROW_GROUP_BYTES = 48 * 2**20
# With more, deltalake deals a date's rows to one of them through a queue that has no bound.
os.environ.setdefault("DELTARS_MAX_CONCURRENT_WRITERS", "1")


class ArrowTable(Table):
    def __init__(
        self,
        location: str,
        lock_file: Path | None = None,
        is_local: bool = False,
        zone: str = "UTC",
        spill: Path | None = None,
    ) -> None:
        """Timestamps are read in `zone`. `spill` is a folder for rows on their way to a write."""
        if ":/" not in location and (odd := re.search(r"[][{}%]", location)):
            raise ConfigError(f"deltalake misreads the {odd[0]} in {location}. Rename the folder.")
        super().__init__(location, lock_file, is_local)
        self._zone, self._spill = zone, spill

    def where(self, predicate: str) -> ArrowFrame:
        return Snapshot(self._delta, self.location, self._zone).rows(
            self._in_stored_case(predicate)
        )

    @property
    def deltalake_reads_it(self) -> bool:
        return True

    def newest_attempt_ids(self, commits: int) -> list[str]:
        newest = self._delta.history(commits) if self._has_a_log else []
        since = takewhile(lambda commit: commit.get("operation") != "RESTORE", newest)
        return [id_ for commit in since if (id_ := Note.attempt_id_in(commit.get("userMetadata")))]

    def rows_by_date(self, column: str, first: dt.date, last: dt.date) -> Counter[dt.date]:
        if not self._has_a_log:
            return Counter()
        logged = Snapshot(self._delta, self.location, self._zone).logged_rows_by_date(column)
        if logged is None:
            return super().rows_by_date(column, first, last)
        return Counter({date: rows for date, rows in logged.items() if first <= date <= last})

    def literal(self, text: str) -> str:
        return standard_text(text)

    def vacuum(self, at_once: bool = False, dry_run: bool = False) -> int:
        table = DeltaTable(self.location)
        files = table.vacuum(dry_run=dry_run, full=True)
        if at_once:
            files += table.vacuum(0, dry_run, enforce_retention_duration=False, full=True)
        if at_once and not dry_run and table.table_uri.startswith("file:"):
            # A killed writer leaves its unfinished files under names that deltalake never lists.
            for draft in Path("/", path_in_bucket(table.table_uri)).rglob("*.parquet#*"):
                draft.unlink()
        self.refresh()
        return len(set(files))

    def collect(self, predicate: str, columns: Sequence[str] | None) -> list[dict[str, Any]]:
        return [
            row for batch in self.where(predicate).batches(columns) for row in batch.to_pylist()
        ]

    @retry_conflicts
    def compact(self) -> None:
        DeltaTable(self.location).optimize.compact()
        self.refresh()

    def rows_of(self, few: pa.Table) -> ArrowFrame:
        return ArrowFrame.of(few)

    @retry_conflicts
    def replace(self, rows: Frame, predicate: str, note: Note | None = None) -> None:
        with self.lock():
            self.refresh()
            self._add(rows, note, mode="overwrite", predicate=self._in_stored_case(predicate))

    def append(self, rows: Frame, note: Note | None = None) -> None:
        self._add(rows, note, mode="append")

    def create_scratch(self, rows: Frame, note: Note | None = None) -> None:
        self._write(self.location, rows, note, mode="append", configuration=FILES_STAY | SCRATCH)

    @cached_property
    def _delta(self) -> Any:
        try:
            return latest_snapshot(self.location)
        except TableNotFoundError:
            return None
        except (DeltaError, OSError) as error:
            raise DataError(
                f"{self.location} cannot be opened: {first_line(error).rstrip('.')}. Check the "
                "credentials. If it uses a feature that only Spark reads, change `compute`."
            ) from error

    @property
    def _has_a_log(self) -> bool:
        """Tell what `exists` does, without reading the history."""
        return (self.has_local_commits or not self.is_local) and self._delta is not None

    def _commits(self) -> Iterable[Sequence[Any]]:
        if not self._delta:
            return []
        if self.lock_file:
            history = self._delta.whole_history
        else:  # a source holds none of our notes, so only its last commit is read
            history = []
            with suppress(DeltaError):  # deltalake cannot parse that of a CONVERT TO DELTA
                history = self._delta.history(1)
        # The history lacks a commit that says nothing of itself, and has those made since opening.
        version = self._delta.version()
        fields = "version", "timestamp", "operation", "userMetadata"
        commits = [tuple(map(each.get, fields)) for each in history if each["version"] <= version]
        if commits and commits[0][0] == version:
            return commits
        return [(version, self._delta.metadata().created_time or 0, "", None), *commits]

    def _at(self, version: int | None) -> ArrowFrame:
        is_latest = version in (None, self.version)
        table = self._delta if is_latest else DeltaTable(self.location, version)
        return Snapshot(table, self.location, self._zone).rows()

    def _properties(self) -> Mapping[str, str]:
        return self._delta.metadata().configuration

    def _set_properties(self, properties: Mapping[str, str], user_metadata: str = "") -> None:
        note = CommitProperties({"userMetadata": user_metadata}) if user_metadata else None
        DeltaTable(self.location).alter.set_table_properties(
            dict(properties), raise_if_not_exists=False, commit_properties=note
        )
        self.refresh()

    def _checkpoint(self, properties: Mapping[str, str], user_metadata: str) -> int:
        self._set_properties(properties, user_metadata)
        (table := DeltaTable(self.location)).create_checkpoint()
        return table.version()

    def _in_stored_case(self, predicate: str) -> str:
        """DataFusion minds the case of a quoted name."""
        stored = ColumnNames(map(quote, self.types))
        return re.sub("'[^']*'|`(?:[^`]|``)*`", lambda part: stored.resolve(part[0]), predicate)

    def _add(self, rows: Frame, note: Note | None, **options: Any) -> None:
        rows, stored = ColumnNames(self.types).rename(arrow_frame(rows)), self.types
        types = {**stored}
        for name, own in rows.types.items():
            own = stored_type(own, self._zone)
            types[name] = merged(stored.get(name, own), own)
        if types != stored:
            self._allow_new_schema(types)
            options["schema_mode"] = "merge"
        self._write(self.location, in_types(rows, types), note, **options)

    def _write(self, table: Any, rows: Frame, note: Note | None, **options: Any) -> None:
        if note:
            options["commit_properties"] = commit_properties(note)
        with self._spooled(in_types(arrow_frame(rows), _in_utc(rows.types))) as (reader, row_bytes):
            group = max(1, int(_ROW_GROUP_BYTES / max(row_bytes, 8 * len(rows.types))))
            properties = WriterProperties(max_row_group_size=group, compression="SNAPPY")
            write_deltalake(table, reader, writer_properties=properties, **options)
        self.refresh()

    @contextmanager
    def _spooled(self, rows: ArrowFrame) -> Iterator[tuple[pa.RecordBatchReader, float]]:
        """Pass the rows through a file, and yield its reader and the mean size of a row.

        So `deltalake`'s threads never need the GIL. Some of its calls hold the GIL while they wait
        for those threads, which would deadlock.
        """
        if self._spill:
            self._spill.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=self._spill) as file:  # unlinked at once, in case of a kill
            written, read = pa.OSFile(file.name, "wb"), pa.OSFile(file.name)
        with written, read:
            count = 0
            with pa.ipc.new_stream(written, schema := pa.schema(rows.types)) as writer:
                for batch in rows.batches():
                    writer.write(batch.cast(schema))
                    count += len(batch)
            yield pa.ipc.open_stream(read), written.tell() / max(count, 1)

    def _create(
        self,
        rows: Frame,
        partition_by: Sequence[str],
        cluster_by: Sequence[str],
        properties: Mapping[str, str],
    ) -> None:
        if self.is_local and any(Path(self.location).glob("[!_.]*")):
            self._refuse_if_missing(OSError("The folder holds other files."))
            return
        try:
            DeltaTable.create(
                self.location,
                pa.schema(_in_utc(rows.types)),
                partition_by=list(partition_by),
                configuration=properties,
                raise_if_key_not_exists=False,
            )
        except (DeltaError, OSError) as error:
            self._refuse_if_missing(error)
        self.refresh()

    def _allow_new_schema(self, types: Types) -> None:
        if self._delta.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise DataError(
                f"The columns of {self.location} have to change, and since Spark gave it column "
                "mapping, only Spark can change them. Run this date once without `kind: arrow`."
            )

    def _rewrite(self, rows: Frame, keeps_rows: bool) -> None:
        rows = rows if keeps_rows else ArrowFrame(rows.types, lambda _: iter(()))
        options = {"mode": "overwrite", "partition_by": self._delta.metadata().partition_columns}
        # From the version that was read, so that a commit made since is a conflict.
        read = DeltaTable(self.location, self.version)
        self._write(read, rows, None, schema_mode="overwrite", **options)

    @retry_conflicts
    def _delete(self, predicate: str) -> None:
        DeltaTable(self.location).delete(self._in_stored_case(predicate))
        self.refresh()

    def _erase(
        self, keys: pa.Table, date_column: str, counts: Mapping[dt.date, DateCounts]
    ) -> None:
        """Write the dates again without the keys.

        A DELETE would put the keys in the log, and a MERGE would hold the other rows in memory.
        """
        for dates, expected in in_commits(counts):
            on_dates = " OR ".join(is_date(date_column, date) for date in dates)
            kept = without_keys(self.where(on_dates), keys, expected)
            # From the version that is read, so that a commit made since is a conflict.
            read = DeltaTable(self.location, self.version)
            self._write(read, kept, None, mode="overwrite", predicate=on_dates)


def _in_utc(types: Types) -> dict[str, pa.DataType]:
    return {name: stored_type(dtype, "UTC") for name, dtype in types.items()}
