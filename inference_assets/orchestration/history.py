"""The Dagster instance that the command line and the UI share."""

import os
from importlib.resources import files
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock

from inference_assets.config.schema import Config
from inference_assets.cores import is_alive
from inference_assets.orchestration.sqlite_history import storage_settings

# With any of these in its dagster.yaml, an instance has chosen its own storage.
_STORAGE_KEYS = {
    "storage",
    "run_storage",
    "event_log_storage",
    "schedule_storage",
    "instance_class",
}


def dagster_home(config: Config) -> Path:
    """DAGSTER_HOME if it is set, or else a folder of the project's own."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser().absolute()
    return Path(config.state_dir, "dagster")


def open_history(config: Config, home: Path | None = None) -> dg.DagsterInstance:
    """Runs that the UI is not to show are given a `home` of their own."""
    home = home or dagster_home(config)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".lock"):  # two first runs would both create the databases
        settings = home / "dagster.yaml"
        is_ours = home.parent == Path(config.state_dir)
        # Without settings, a backfill would start ten runs at once.
        if not settings.exists() and (is_ours or not (home / "history").exists()):
            settings.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
        chosen = settings.exists() and yaml.safe_load(settings.read_bytes())
        overrides = {} if _STORAGE_KEYS.intersection(chosen or ()) else storage_settings(home)
        instance = dg.DagsterInstance.local_temp(str(home), overrides)
        if is_ours:  # another instance's runs may be on other machines
            _fail_killed_runs(instance)
        return instance


def _fail_killed_runs(instance: dg.DagsterInstance) -> None:
    """A run that was killed would count as running, and hold up the queue, for ever."""
    statuses = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        starts = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)
        pid = starts[-1].get_dagster_event().pid if starts else None
        if pid and not is_alive(pid):
            instance.report_run_failed(run, "The run's process ended without finishing it.")
