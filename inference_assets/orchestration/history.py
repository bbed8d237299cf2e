"""The Dagster instance that the command line and the UI share."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import dagster as dg
from filelock import FileLock

from inference_assets.config.schema import Config
from inference_assets.cores import is_alive


def dagster_home(config: Config) -> Path:
    """DAGSTER_HOME if it is set, or else a folder of the project's own."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser().absolute()
    return Path(config.state_dir, "dagster")


def open_history(config: Config) -> dg.DagsterInstance:
    home = dagster_home(config)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".lock"):  # two first runs would both create the databases
        settings = home / "dagster.yaml"
        is_ours = home.parent == Path(config.state_dir)
        # Without settings, a backfill would start ten runs at once.
        if not settings.exists() and (is_ours or not (home / "history").exists()):
            settings.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
        instance = dg.DagsterInstance.from_config(str(home))
        if is_ours:  # another instance's runs may be on other machines
            _fail_killed_runs(instance)
        return instance


@contextmanager
def databases_kept_open(
    config: Config, instance: dg.DagsterInstance, run_id: str
) -> Iterator[None]:
    """Make a run's events cheaper to store, where the history is in SQLite.

    Dagster connects anew for each event, and SQLite folds its write-ahead log into the database
    whenever the last connection closes. An idle connection spares every event that.
    """
    folder, connections = dagster_home(config) / "history" / "runs", list[sqlite3.Connection]()

    def connect(_: dg.EventLogEntry) -> None:
        """The run's own database is there only after its first event."""
        files = () if connections else (folder / "index.db", folder / f"{run_id}.db")
        for file in filter(Path.exists, files):
            connections.append(sqlite3.connect(file, timeout=30, check_same_thread=False))
            connections[-1].execute("SELECT count(*) FROM sqlite_master").fetchall()

    instance.add_event_listener(run_id, connect)
    try:
        yield
    finally:
        for connection in connections:
            connection.close()


def _fail_killed_runs(instance: dg.DagsterInstance) -> None:
    """A run that was killed would count as running, and hold up the queue, for ever."""
    statuses = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        starts = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)
        pid = starts[-1].get_dagster_event().pid if starts else None
        if pid and not is_alive(pid):
            instance.report_run_failed(run, "The run's process ended without finishing it.")
