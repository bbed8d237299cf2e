"""A Delta table in a folder of this machine, whose log `deltalake` keeps.

Spark's Delta runs several jobs to list a table's files and more for each commit, which takes
seconds however few the rows are. So Spark only reads and writes Parquet files here, and `deltalake`
lists and commits them in milliseconds. A table that is more than a list of files, such as a
clustered one or one with deletion vectors, is left to the methods of `SparkTable`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from inference_assets.arrow.table import ArrowTable
from inference_assets.engine.files import (
    add_action,
    checkpoint_if_due,
    commit_files,
    indexed_types,
    is_a_list_of_files,
    statistics,
)
from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import quote
from inference_assets.engine.table import DRAFTS, FILE_PREFIX, FILES_STAY, SCRATCH, retry_conflicts
from inference_assets.engine.types import Types
from inference_assets.errors import DataError
from inference_assets.spark.columns import selected
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.table import SparkTable, needs_table_features
from inference_assets.spark.types import arrow_type

# Among more files than this, Delta's skipping saves more than its jobs cost.
_MOST_FILES = 100
# Spark would escape other characters in a folder's name, and skips a file that starts with "_".
_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
_DATE = r"\d{4}-\d\d-\d\d"


class LocalTable(SparkTable):
    @property
    def types(self) -> Types:
        if self.exists and (log := self._plain_log):
            return _types(log._delta)
        return super().types

    @property
    def deltalake_reads_it(self) -> bool:
        return self._log is not None

    def refresh(self) -> None:
        super().refresh()
        vars(self).pop("_log", None)
        vars(self).pop("_plain_log", None)

    def where(self, predicate: str) -> SparkFrame:
        log = self._plain_log if self.exists else None
        if log and (rows := self._read_files(log._delta, self.files(predicate))) is not None:
            return SparkFrame(rows.where(predicate))
        return super().where(predicate)

    def has_rows(self, predicate: str) -> bool:
        return not self.is_blank and self.files(predicate) != [] and super().has_rows(predicate)

    def files(self, predicate: str) -> list[str] | None:
        log = self._log
        # Spark's escapes in text start with a backslash, which `deltalake` would take literally.
        if log and log._delta.protocol().min_reader_version == 1 and "\\" not in predicate:
            with suppress(DeltaError):
                return log._delta.file_uris(file_pruning_predicate=predicate)
        return None

    def replace(  # type: ignore[override]
        self, rows: Frame, predicate: str, note: Note | None = None, **options: str
    ) -> None:
        with self.lock():
            self.refresh()
            self.remove_drafts()
            is_one_date = re.fullmatch(f"(`{_NAME}`) = DATE '({_DATE})'", predicate)
            if is_one_date and self._takes(rows) and is_one_date[1] in map(quote, self._partitions):
                with self._draft(dataframe(rows), self._partitions, **options) as files:
                    self._commit(files, note, replaced_date=is_one_date[2])
            elif self.files(predicate) == []:  # An append need not search for the rows to remove.
                self.append(rows, note, **options)
            else:
                super().replace(rows, predicate, note, **options)

    def append(  # type: ignore[override]
        self, rows: Frame, note: Note | None = None, **options: str
    ) -> None:
        if not self._takes(rows):
            return super().append(rows, note, **options)
        with self._draft(dataframe(rows), self._partitions, **options) as files:
            self._commit(files, note)

    def create_scratch(self, rows: Frame, note: Note | None = None) -> None:
        if not _is_plain(rows.types, ()):
            return super().create_scratch(rows, note)
        with self._draft(dataframe(rows)) as files:
            self._create(rows.drop(FILE_PREFIX), (), (), FILES_STAY | SCRATCH)
            self._commit(files, note)

    @contextmanager
    def _draft(
        self, rows: DataFrame, partition_by: Sequence[str] = (), **options: str
    ) -> Iterator[list[Path]]:
        """Write the rows as Parquet files that last until the block ends, unless it moves them."""
        folder = Path(self.location, DRAFTS, uuid4().hex)
        try:
            by = list(partition_by) or [name for name in rows.columns if name == FILE_PREFIX]
            rows.write.options(**options).parquet(str(folder), partitionBy=by or None)
            for file in list(folder.glob(f"{FILE_PREFIX}=*/*.parquet")):
                file.rename(folder / f"{file.parent.name.partition('=')[2]}-{file.name}")
            yield sorted(folder.rglob("*.parquet"))
        finally:
            self.store.remove(str(folder))

    def vacuum(self, at_once: bool = False, dry_run: bool = False) -> int:
        with self._maintained() as table:
            return table.vacuum(at_once, dry_run)

    def _delete(self, predicate: str) -> None:
        if self.files(predicate) is None:  # Only Spark understands it.
            return super()._delete(predicate)
        with self._maintained() as table:
            table._delete(predicate)

    def _set_properties(self, properties: Mapping[str, str], user_metadata: str = "") -> None:
        with self._maintained() as table:
            table._set_properties(properties, user_metadata)

    def _checkpoint(self, properties: Mapping[str, str], user_metadata: str) -> int:
        with self._maintained() as table:
            return table._checkpoint(properties, user_metadata)

    @contextmanager
    def _maintained(self) -> Iterator[Any]:
        """Yield the quickest implementation that can change this table."""
        self.refresh()
        try:
            yield self._plain_log or super()
        finally:
            self.refresh()

    @cached_property
    def _log(self) -> ArrowTable | None:
        """Open the table in `deltalake`, which fails for some of the types that Spark has."""
        table = ArrowTable(self.location, self.lock_file, is_local=True)
        with suppress(DataError):
            return table if table._delta else None
        return None

    @cached_property
    def _plain_log(self) -> ArrowTable | None:
        log = self._log
        return log if log and _is_plain_parquet(log._delta) else None

    @property
    def _partitions(self) -> list[str]:
        return log._delta.metadata().partition_columns if (log := self._log) else []

    def _commits(self) -> Iterable[Sequence[Any]]:
        return log._commits() if (log := self._log) else super()._commits()

    def _properties(self) -> Mapping[str, str]:
        return log._properties() if (log := self._log) else super()._properties()

    def _at(self, version: int | None) -> SparkFrame:
        """Without a version, the caller needs the snapshot of Spark's own transaction."""
        if version is not None and (log := self._plain_log):
            with suppress(DeltaError):  # Spark says why a version cannot be read.
                is_open = version == log._delta.version()
                delta = log._delta if is_open else DeltaTable(self.location, version)
                if (rows := self._read_files(delta, delta.file_uris())) is not None:
                    return SparkFrame(rows)
        return super()._at(version)

    def _read_files(self, delta: DeltaTable, files: Sequence[str] | None) -> DataFrame | None:
        """Read the files as plain Parquet, if that is sure to give the rows that Delta would."""
        if files is None or len(files) > _MOST_FILES or not _is_plain_parquet(delta):
            return None
        root, schema = str(Path(self.location).resolve()), _schema(delta)
        # Spark takes a partition's value from the name of its folder.
        folders = "".join(f"{name}={_DATE}/" for name in delta.metadata().partition_columns)
        if not all(re.fullmatch(f"{re.escape(root)}/{folders}{_NAME}", file) for file in files):
            return None
        rows = self.spark.read.schema(schema).option("basePath", root).parquet(*files)
        return selected(rows, schema.names) if folders else rows

    def _create(
        self,
        rows: Frame,
        partition_by: Sequence[str],
        cluster_by: Sequence[str],
        properties: Mapping[str, str],
    ) -> None:
        if cluster_by or not _is_plain(rows.types, partition_by):
            return super()._create(rows, partition_by, cluster_by, properties)
        self.remove_unfinished_log()
        table = ArrowTable(self.location, self.lock_file, is_local=True)
        table._create(rows, partition_by, cluster_by, properties)
        self.refresh()

    def _takes(self, rows: Frame) -> bool:
        """Tell whether a file of these rows fits the table as it is."""
        unstored = () if self._partitions else (FILE_PREFIX,)
        types = {name: dtype for name, dtype in rows.types.items() if name not in unstored}
        return self._plain_log is not None and types.items() <= self.types.items()

    def _commit(
        self, files: Sequence[Path], note: Note | None, replaced_date: str | None = None
    ) -> None:
        """Move a draft's files into the table, and add them to it in one commit."""
        names, actions = self._partitions, []
        indexed = indexed_types(self.types, names, self._properties())
        for file in files:
            folder = file.parent.name if names else ""
            partition = {name: folder.removeprefix(f"{name}=") for name in names}
            if not all(re.fullmatch(replaced_date or _DATE, date) for date in partition.values()):
                raise DataError(f"Rows with {folder} do not belong in {self.location}.")
            if (footer := pq.read_metadata(file)).num_rows:
                (target := Path(self.location, folder, file.name)).parent.mkdir(exist_ok=True)
                path, size = str(Path(folder, file.name)), file.rename(target).stat().st_size
                actions.append(add_action(path, size, partition, statistics(footer, indexed)))

        @retry_conflicts
        def commit() -> int:
            commit_files(delta := DeltaTable(self.location), actions, note, replaced_date)
            return delta.version() + 1

        checkpoint_if_due(self.location, commit())
        self.refresh()


def _schema(delta: DeltaTable) -> T.StructType:
    return T.StructType.fromJson(json.loads(delta.schema().to_json()))


def _types(delta: DeltaTable) -> Types:
    return {field.name: arrow_type(field.dataType) for field in _schema(delta)}


def _is_plain_parquet(delta: DeltaTable) -> bool:
    """Tell whether Spark can read and write the table's files without its Delta."""
    if delta.protocol().min_writer_version > 2 or not is_a_list_of_files(delta):
        return False
    return _is_plain(_types(delta), delta.metadata().partition_columns)


def _is_plain(types: Types, partition_by: Sequence[str]) -> bool:
    """Tell whether the first protocol has these types, and at most a date partitions them."""
    dates = [n for n in partition_by if types.get(n) == pa.date32() and re.fullmatch(_NAME, n)]
    return list(partition_by) == dates[:1] and not needs_table_features(types)
