import sqlite3
import subprocess
import sys
from contextlib import closing

import dagster as dg
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets.orchestration.sqlite_history import EventLogStorage

KILLED_RUN = """
import os, sys, dagster as dg
killed = dg.asset(name="killed")(lambda: os.kill(os.getpid(), 9))
dg.materialize([killed], instance=dg.DagsterInstance.from_config(sys.argv[1]))"""


@pytest.fixture
def kind():
    return "arrow"


def test_runs_take_turns_in_the_projects_history_and_in_a_new_dagster_home(
    project, tmp_path, monkeypatch
):
    def limit():
        with open_history(project.config) as history:
            return history.get_concurrency_config().run_queue_config.max_concurrent_runs

    assert limit() == 1
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    assert limit() == 1
    (tmp_path / "home/dagster.yaml").write_text("concurrency: {runs: {max_concurrent_runs: 3}}")
    assert limit() == 3


def test_a_killed_run_does_not_hold_up_the_queue_and_a_live_one_is_left_alone(project):
    config = project.config

    @dg.asset
    def live():
        with open_history(config) as other:
            return [run.status.value for run in other.get_runs()]

    with open_history(config) as history:
        subprocess.run([sys.executable, "-c", KILLED_RUN, history.root_directory], check=False)
        assert [run.status.value for run in history.get_runs()] == ["STARTED"]
        result = dg.materialize([live], instance=history)
    assert result.output_for_node("live") == ["STARTED", "FAILURE"]


def test_dagsters_own_storage_reads_all_that_a_command_recorded(project):
    @dg.asset(check_specs=[dg.AssetCheckSpec("sound", asset="made")])
    def made():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    with open_history(project.config) as history:
        assert isinstance(history.event_log_storage, EventLogStorage)
        results = [dg.materialize([made], instance=history) for _ in range(2)]
        # While ours is still open, as `dev` does during a run.
        with dg.DagsterInstance.from_config(history.root_directory) as theirs:
            for result in results:
                assert theirs.get_run_by_id(result.run_id).is_success
                stored = [entry.dagster_event_type for entry in theirs.all_logs(result.run_id)]
                assert all(event.event_type in stored for event in result.all_events)
            check = theirs.get_latest_asset_check_evaluation_record(*made.check_keys)
            assert (check.run_id, check.status.value) == (results[-1].run_id, "SUCCEEDED")
            assert check.evaluation.target_materialization_data.run_id == check.run_id
            theirs.event_log_storage.upgrade()  # Each run's database has a known revision.


def test_a_dagster_home_keeps_the_storage_that_it_chose(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    (tmp_path / "dagster.yaml").write_text(f"storage: {{sqlite: {{base_dir: {tmp_path}/own}}}}")
    with open_history(project.config) as history:
        run = dg.materialize([dg.asset(name="made")(lambda: None)], instance=history)
    assert (tmp_path / f"own/history/runs/{run.run_id}.db").exists()
    assert not (tmp_path / "history").exists()


@pytest.mark.parametrize("date", [None, "2026-01-02"])
@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
def test_our_storage_writes_the_rows_that_dagsters_own_does(project, tmp_path, date):
    """This fails if an upgrade of Dagster changes what it stores of a check."""
    days = date and dg.DailyPartitionsDefinition("2026-01-01")
    verdicts = {"passes": True, "fails": False}
    specs = [dg.AssetCheckSpec(n, asset="made", partitions_def=days) for n in [*verdicts, "silent"]]

    @dg.asset(partitions_def=days, check_specs=specs)
    def made():
        yield dg.MaterializeResult()
        yield from (dg.AssetCheckResult(check_name=n, passed=verdicts[n]) for n in verdicts)
        yield dg.AssetCheckEvaluation(dg.AssetKey("other"), "unplanned", True)

    with open_history(project.config) as ours, dg.instance_for_test(temp_dir=str(tmp_path)) as own:
        run = dg.materialize([made], instance=own, partition_key=date, raise_on_error=False)
        for event in own.all_logs(run.run_id):
            ours.store_event(event)

        def rows(instance, database):
            path = instance.event_log_storage.path_for_shard(database)
            with closing(sqlite3.connect(path)) as connection:
                connection.row_factory = sqlite3.Row
                return [
                    dict(row) | {"create_timestamp": None}
                    for table in ("event_logs", "asset_check_executions", "alembic_version")
                    for row in connection.execute(f"SELECT * FROM {table}")
                ]

        states = {row.get("execution_status") for row in rows(own, "index")}
        assert states >= {"PLANNED", "SUCCEEDED", "FAILED"}
        for database in ("index", run.run_id):
            assert rows(ours, database) == rows(own, database)
