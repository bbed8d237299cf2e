import subprocess
import sys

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
