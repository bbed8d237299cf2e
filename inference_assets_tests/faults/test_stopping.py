"""Ctrl-C, SIGTERM and Terminate, of real commands and a real UI, while a model hangs."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets_tests.faults.misbehaving import add_misbehaving
from inference_assets_tests.faults.test_models import has_ended
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.ui import Ui, wait_for

pytestmark = pytest.mark.slow
ROWS = feature_rows()


@pytest.fixture
def switch(project, registry, tmp_path, monkeypatch):
    """While the file exists, product A hangs. Product B is quick, and comes after it."""
    # Polars installs a handler under which SIGINT no longer wakes a thread that waits.
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(IMPORTING_POLARS_DURING_THE_RUN)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    project.members(add_misbehaving(registry, "hang", switch := tmp_path / "hang", output=[0.5]))
    project.members(project.model, product="B")
    project.settings["layout"] = {"scenario": "none", "spread": False}
    project.write(ROWS)
    project.save()
    switch.touch()
    return switch


IMPORTING_POLARS_DURING_THE_RUN = """
import sys

def import_polars(event, arguments):
    if event == "import" and arguments[0] == "mlflow" and "dagster" in sys.modules:
        import polars
        open(__file__ + ".imported", "w").close()

sys.addaudithook(import_polars)
"""


def hanging_worker(switch):
    noted = switch.with_suffix(".pid")
    return int(wait_for(lambda: noted.exists() and noted.read_text(), 300, 0.1))


def materializations(project):
    with open_history(project.config) as instance:
        return {
            name: [
                record.asset_materialization.metadata["attempt_id"].value
                for record in instance.fetch_materializations(dg.AssetKey(name), limit=9).records
            ]
            for name in ("predictions_a", "predictions_b")
        }


def published(project):
    return {
        name: [note.attempt_id for note in project.table(name).notes]
        for name in ("predictions_a", "predictions_b")
    }


def wait_for_the_quick_product(project):
    wait_for(lambda: materializations(project)["predictions_b"], 300, 1)


@contextmanager
def started(project, *arguments, log="command.log"):
    program, log = Path(sys.executable).with_name("inference-assets"), project.folder / log
    with log.open("wb") as output:
        process = subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=project.folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process, log
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def assert_stops(process, log, number, worker=None):
    """A terminal sends Ctrl-C to the whole process group, and SIGTERM goes to one process."""
    deadline = time.monotonic() + 10
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert process.wait(10) == 128 + number, log.read_text()
    if worker:
        wait_for(lambda: has_ended(worker), deadline - time.monotonic(), 0.05)
    assert "Traceback" not in log.read_text() and "Stopped." in log.read_text(), log.read_text()


@pytest.mark.both_engines
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_a_signal_ends_a_run_whose_quick_product_is_already_recorded(project, switch, number):
    with started(project, "run", "--date", DAY, "--to", NEXT_DAY) as (process, log):
        worker = hanging_worker(switch)
        wait_for_the_quick_product(project)
        assert_stops(process, log, number, worker)
    assert str(NEXT_DAY) not in log.read_text()
    assert materializations(project) == published(project)
    assert not published(project)["predictions_a"]
    project.assert_predicted(ROWS, "B", "predictions_b")


@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("name", ["score", "doctor"])
def test_a_signal_ends_the_other_commands_too(project, registry, switch, name, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.uri)
    monkeypatch.setenv("INFERENCE_CACHE", str(project.folder / "cache"))
    (model,) = project.settings["products"]["A"]["ensemble"]["members"]
    options = ["source", "--model", model, "--output", "out.csv"] if name == "score" else []
    with started(project, name, *options) as (process, log):
        assert_stops(process, log, signal.SIGTERM, hanging_worker(switch))
    assert not [*project.folder.glob("out*"), *project.folder.glob(".*.partial")]


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_run_that_waits_for_a_lock_says_whose_it_is_and_can_be_stopped(project, switch):
    with started(project, "run", "--date", DAY, "--product", "A") as (first, _):
        hanging_worker(switch)
        with open_history(project.config) as instance:
            (run_id,) = instance.get_run_ids()
        with started(project, "run", "--date", DAY, log="second.log") as (second, log):
            said = f"Waiting for Dagster run {run_id} (process {first.pid} on "
            wait_for(lambda: said in log.read_text(), 120, 0.2)
            assert_stops(second, log, signal.SIGINT)


def test_a_command_that_is_stuck_in_a_library_is_ended_all_the_same(tmp_path):
    script = f"""
import ctypes, pathlib
from inference_assets.cli.signals import stopped_by_signals

with stopped_by_signals():
    lock, library = ctypes.create_string_buffer(128), ctypes.CDLL(None)
    library.pthread_mutex_lock(lock)
    pathlib.Path({str(tmp_path / "stuck")!r}).touch()
    library.pthread_mutex_lock(lock)"""
    with (log := tmp_path / "log").open("wb") as output:
        process = subprocess.Popen([sys.executable, "-c", script], stderr=output)
    try:
        wait_for((tmp_path / "stuck").exists, 60)
        time.sleep(0.2)
        assert_stops(process, log, signal.SIGTERM)
    finally:
        process.kill()


def test_an_interrupt_that_lands_in_a_cleanup_prints_no_traceback():
    script = """
import logging, signal
from inference_assets.cli.signals import stopped_by_signals

class Connection:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

with stopped_by_signals():
    Connection()
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException:
        logging.getLogger("sqlalchemy.pool").exception("Exception closing connection")
        raise"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.startswith("Stopped.")) == (143, True), ended.stderr


@pytest.mark.both_engines
def test_terminate_in_the_ui_ends_the_run_and_its_events_agree_with_the_tables(project, switch):
    with Ui(project.path) as ui:
        run = ui.launch(DAY)
        worker = hanging_worker(switch)
        wait_for_the_quick_product(project)
        assert (switch.parent / "site" / "sitecustomize.py.imported").exists()
        ui.terminate(run)
        deadline = time.monotonic() + 10
        assert ui.end_of(run) == "CANCELED" and time.monotonic() < deadline
        wait_for(lambda: has_ended(worker), deadline - time.monotonic(), 0.05)
        switch.unlink()
        time.sleep(3)  # A run that had survived would publish now.
        assert materializations(project) == published(project)
        assert not published(project)["predictions_a"]

        assert ui.end_of(ui.launch(DAY)) == "SUCCESS"
    assert project.read("predictions_a").prediction.tolist() == ROWS.query("line == 'A'").x.tolist()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_just_after_the_command_has_finished_changes_nothing(number):
    script = f"""
import os, signal
from inference_assets.cli.signals import stopped_by_signals

close = os.close
with stopped_by_signals():
    os.close = lambda pipe: (signal.raise_signal({int(number)}), close(pipe))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
