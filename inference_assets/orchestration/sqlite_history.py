"""Dagster's SQLite storage, with its connections kept open.

Dagster makes a new SQLAlchemy engine for every query, so each one connects, compiles its SQL and
syncs the disk. That took most of a small run. These classes keep one engine for each database.
They write the same rows, which `dev` reads with Dagster's own classes; a test compares the two.
"""

import sqlite3
from contextlib import AbstractContextManager, closing
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any

import dagster as dg
import sqlalchemy as sql
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.schema import (
    AssetCheckExecutionsTable,
    SqlEventLogStorageTable,
)
from dagster._core.storage.runs import SqliteRunStorage

_BUSY_SECONDS = 30
_EVENTS_OF_A_CHECK = {
    dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED,
    dg.DagsterEventType.ASSET_CHECK_EVALUATION,
    dg.DagsterEventType.STEP_OUTPUT,
}
_CHECK_KEY = "asset_key", "check_name", "run_id", "partition"
_INSERT_EVENT, _INSERT_CHECK = SqlEventLogStorageTable.insert(), AssetCheckExecutionsTable.insert()
_UPDATE_CHECK = AssetCheckExecutionsTable.update().where(
    *(AssetCheckExecutionsTable.c[name].is_(sql.bindparam(f"of_{name}")) for name in _CHECK_KEY)
)
_Transaction = AbstractContextManager[sql.Connection]


def storage_settings(home: Path) -> dict[str, Any]:
    """Return the sections of dagster.yaml that put these classes on Dagster's default folders."""

    def section(kind: type, folder: Path) -> dict[str, Any]:
        return {"module": __name__, "class": kind.__name__, "config": {"base_dir": str(folder)}}

    return {
        "run_storage": section(RunStorage, home / "history"),
        "event_log_storage": section(EventLogStorage, home / "history" / "runs"),
    }


class RunStorage(SqliteRunStorage):
    def __init__(self, conn_string: str, inst_data: Any = None) -> None:
        self._engine = _engine_for(conn_string)
        super().__init__(conn_string, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "RunStorage":
        return cls.from_local(config_value["base_dir"], inst_data)

    def connect(self) -> _Transaction:  # type: ignore[override]
        return self._engine.begin()

    def dispose(self) -> None:
        self._engine.dispose()


class EventLogStorage(SqliteEventLogStorage):
    """Keeps the index open, and the database of the run that it created last.

    A check makes three events, which come in bursts and are most of a run's. They are written
    together, before any other event and before any query.
    """

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._last_run: tuple[str, sql.Engine] | None = None
        self._last_fetch: tuple[object, Any] = None, None
        self._unwritten, self._writing = list[dg.EventLogEntry](), RLock()
        self._migrations, self._asset_columns = set[str](), set[str]()
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "EventLogStorage":
        return cls(config_value["base_dir"], inst_data)

    def index_connection(self) -> _Transaction:
        self._write_events()
        return self._index.begin()

    def run_connection(self, run_id: str | None = None) -> _Transaction:
        self._write_events()
        if run_id and not Path(self.path_for_shard(run_id)).exists():
            self._create_database(run_id)
        if (last := self._last_run) and last[0] == run_id:
            return last[1].begin()
        return super().run_connection(run_id)

    def store_event(self, event: dg.EventLogEntry) -> None:
        with self._writing:
            is_of_the_open_run = self._last_run and self._last_run[0] == event.run_id
            if is_of_the_open_run and event.dagster_event_type in _EVENTS_OF_A_CHECK:
                self._unwritten.append(event)
            else:
                self._last_fetch = None, None
                super().store_event(event)

    def fetch_materializations(self, *given: Any, **named: Any) -> dg.EventRecordsResult:
        """Dagster looks up the same materialization for each of an asset's checks in turn."""
        query, result = self._last_fetch
        if query != (given, named) or not self._unwritten:
            result = super().fetch_materializations(*given, **named)
            self._last_fetch = (given, named), result
        return result

    def has_table(self, table_name: str) -> bool:
        return table_name in self._table_names

    def has_secondary_index(self, name: str) -> bool:
        """A migration that has ended stays so."""
        if name not in self._migrations and super().has_secondary_index(name):
            self._migrations.add(name)
        return name in self._migrations

    def _has_asset_key_col_on_connection(self, conn: sql.Connection, column_name: str) -> bool:
        """Dagster would inspect the table for each of an asset's events."""
        if column_name not in self._asset_columns:
            self._asset_columns = {c["name"] for c in sql.inspect(conn).get_columns("asset_keys")}
        return column_name in self._asset_columns

    def dispose(self) -> None:
        self._write_events()
        super().dispose()
        self._index.dispose()
        if self._last_run:
            self._last_run[1].dispose()

    @cached_property
    def _index(self) -> sql.Engine:
        return _engine_for(self.conn_string_for_shard("index"))

    @cached_property
    def _table_names(self) -> set[str]:
        return set(sql.inspect(self._index).get_table_names())

    def _write_events(self) -> None:
        with self._writing:
            events, self._unwritten = self._unwritten, []
            if not (events and self._last_run):
                return
            rows = list(map(self._event_to_row, events))
            with self._last_run[1].begin() as run:
                run.execute(_INSERT_EVENT, rows)
            with self._index.begin() as index:
                for event, row in zip(events, rows, strict=True):
                    if event.dagster_event_type != dg.DagsterEventType.STEP_OUTPUT:
                        _index_check(index, event.get_dagster_event().event_specific_data, row)

    def _create_database(self, run_id: str) -> None:
        """Copy the index's schema in one transaction, where Dagster would load every migration."""
        with self.index_connection() as index:
            own = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%' ORDER BY rowid"
            schema = index.scalars(sql.text(own)).all()
            revisions = index.execute(sql.text("SELECT version_num FROM alembic_version")).all()
        with closing(sqlite3.connect(self.path_for_shard(run_id), _BUSY_SECONDS)) as database:
            database.executescript(";".join(["PRAGMA journal_mode = WAL", "BEGIN", *schema]))
            database.executemany("INSERT INTO alembic_version VALUES (?)", revisions)
            database.commit()
        if self._last_run:
            self._last_run[1].dispose()
        self._last_run = run_id, _engine_for(self.conn_string_for_shard(run_id))


def _index_check(index: sql.Connection, check: Any, event_row: dict[str, Any]) -> None:
    """Write the rows that Dagster would for a check's plan or result, with prepared statements."""
    row = {
        "asset_key": check.asset_key.to_string(),
        "check_name": check.check_name,
        "run_id": event_row["run_id"],
        "evaluation_event": event_row["event"],
        "evaluation_event_timestamp": event_row["timestamp"],
        "evaluation_event_storage_id": index.execute(_INSERT_EVENT, event_row).lastrowid,
    }
    if not isinstance(check, dg.AssetCheckEvaluation):
        keys = check.partitions_subset.get_partition_keys() if check.partitions_subset else [None]
        planned = [row | {"partition": key, "execution_status": "PLANNED"} for key in keys]
        index.execute(_INSERT_CHECK, planned)
        return
    target = check.target_materialization_data
    row["materialization_event_storage_id"] = target and target.storage_id
    row["execution_status"] = "SUCCEEDED" if check.passed else "FAILED"
    row["partition"] = check.partition
    if not index.execute(_UPDATE_CHECK, row | {f"of_{n}": row[n] for n in _CHECK_KEY}).rowcount:
        index.execute(_INSERT_CHECK, row)


def _engine_for(address: str) -> sql.Engine:
    # An interrupt can keep a connection from returning to the pool, so the pool has no limit.
    engine = sql.create_engine(address, max_overflow=-1, connect_args={"timeout": _BUSY_SECONDS})

    @sql.event.listens_for(engine, "connect")
    def sync_only_at_checkpoints(connection: sqlite3.Connection, _: object) -> None:
        """With a write-ahead log, a kill loses no commit, and a power cut corrupts nothing."""
        connection.execute("PRAGMA synchronous = NORMAL")

    return engine
