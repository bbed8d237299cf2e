"""`inference-assets dev` itself: on Arrow without Java, and with the Spark that its runs share."""

import shutil
import time
from contextlib import suppress

import dagster as dg
import pandas as pd
import psutil
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.ui import Ui, wait_for


def jvms(ui):
    found = []
    for each in psutil.Process(ui.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [each] * (each.name() == "java" and each.status() != psutil.STATUS_ZOMBIE)
    return found


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


_PREDICTIONS = """query($date: String!) { assetNodeOrError(assetKey: {path: ["predictions_a"]}) {
  ... on AssetNode { staleStatus(partition: $date) freshnessStatusInfo { freshnessStatus } }
} }"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_morning_in_the_ui_without_java(project, monkeypatch):
    def predictions():
        return ui.ask(_PREDICTIONS, date=str(DAY))["assetNodeOrError"]

    def judged_by_the_daemon():
        with open_history(project.config) as history:
            kind = dg.DagsterEventType.FRESHNESS_STATE_CHANGE
            wanted = dg.EventRecordsFilter(kind, dg.AssetKey("predictions_a"))
            changes = history.event_log_storage.get_event_records(wanted, limit=1)
        states = [each.event_log_entry.dagster_event.event_specific_data for each in changes]
        return [each.new_state.value for each in states] == ["PASS"]

    (programs := project.folder / "bin").mkdir()
    (programs / "tail").symlink_to(shutil.which("tail"))  # Dagster copies a step's output with it.
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("FRESHNESS_DAEMON_INTERVAL_SECONDS", "5")
    project.settings["automation"] = {"at": "06:00"}
    project.write(rows := feature_rows(products="A"))
    project.save()
    with Ui(project.path) as ui:
        assert ui.end_of(ui.materialize_all(DAY)) == "SUCCESS"
        project.assert_predicted(rows)
        wait_for(judged_by_the_daemon, 60, pause=2)
        healthy = {"freshnessStatus": "HEALTHY"}
        assert predictions() == {"staleStatus": "FRESH", "freshnessStatusInfo": healthy}

        project.write(rows := feature_rows(products="A", seed=1))
        assert ui.end_of(ui.launch(DAY, "observe")) == "SUCCESS"
        assert predictions()["staleStatus"] == "STALE"

        project.settings["products"]["A"]["checks"] = {"sane": "prediction > 0"}
        project.challenge(next=project.model)
        project.save()
        refused = ui.materialize_all(DAY)
        assert ui.end_of(refused) == "FAILURE"
        log = ui.log_of(refused)
        assert "Choose Reload definitions" in log and "framework error" not in log
        ui.reload()
        assert ui.end_of(ui.materialize_all(DAY)) == "SUCCESS"
        assert predictions()["staleStatus"] == "FRESH"
    project.assert_predicted(rows, table="challengers_a")
    terminal = (project.folder / "dev.log").read_text()
    assert f"http://127.0.0.1:{ui.port}" in terminal and "currently in progress" not in terminal


@pytest.mark.slow
def test_runs_share_one_spark_that_cancels_their_jobs_and_is_not_needed(project, registry):
    hang, beats = project.folder / "hang", project.folder / "beats"

    def predict(frame):
        while hang.exists():
            beats.touch()
            time.sleep(0.1)
        return frame.x

    def is_silent():
        return time.time() - beats.stat().st_mtime > 3

    def start_hanging():
        beats.unlink(missing_ok=True)
        run = ui.launch(DAY)
        wait_for(beats.exists, 300)
        return run

    project.members(registry.add_function(predict, output=[0.5]))
    project.settings["layout"] = {"scenario": "none", "spread": False}
    project.write(rows := pd.concat([feature_rows(), feature_rows(date=NEXT_DAY, seed=1)]))
    project.save()
    hang.touch()
    with Ui(project.path) as ui:
        (shared,) = jvms(ui)
        run = start_hanging()
        assert jvms(ui) == [shared]
        ui.terminate(run)
        assert ui.end_of(run) == "CANCELED"
        wait_for(is_silent, 60)

        hang.unlink()
        assert (ui.end_of(ui.launch(DAY)), jvms(ui)) == ("SUCCESS", [shared])
        shared.kill()
        assert ui.end_of(ui.launch(NEXT_DAY)) == "SUCCESS"
    scored = project.read("predictions_a", ["day", "id"])
    assert scored.prediction.tolist() == rows.query("line == 'A'").x.tolist()


@pytest.mark.slow
def test_the_spark_ends_even_with_a_dev_that_is_killed(project):
    project.save()
    with Ui(project.path) as ui:
        (shared,) = jvms(ui)
        ui.process.kill()
        wait_for(lambda: has_ended(shared), 60)
