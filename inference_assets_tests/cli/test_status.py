"""Each state that `status` shows, brought about as it would be in a project."""

import datetime as dt
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from inference_assets.config.calendar import calendar_dates, due_at
from inference_assets.engine.leases import leases_in
from inference_assets.engine.store import LocalStore
from inference_assets.errors import DataError, ModelError
from inference_assets.lake.unfinished import marked_as_running
from inference_assets.orchestration.calendar import partitions_of
from inference_assets.steps.attempts import AttemptRecord, Attempts, AttemptsTable
from inference_assets.steps.messages import EnsembleRequest, OverviewRequest, StatusRequest
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
ROWS = feature_rows(40, products="A")
KILLED_WHILE_RUNNING = """
import datetime, os, pathlib, sys
from inference_assets.config.loading import load_config
from inference_assets.lake.unfinished import marked_as_running
with marked_as_running(load_config(pathlib.Path(sys.argv[1])), datetime.date(2026, 1, 1), ["A"]):
    os.kill(os.getpid(), 9)"""
TELLING_OF_IMPORTS = """
import atexit, sys
from inference_assets.cli import main
atexit.register(lambda: print({"dagster", "mlflow", "pyspark"} & sys.modules.keys()))
main()"""


@pytest.fixture(autouse=True)
def no_layout(project):
    project.settings["layout"]["scenario"] = "none"


@pytest.fixture
def status(project, command):
    def status(*fields, date=DAY):
        """Return the exit code, and the fields of the date's first product."""
        project.save()
        code, printed, _ = command("status", "--date", date, "--json", "--config", project.path)
        return code, *(json.loads(printed)[0][name] for name in fields)

    return status


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def test_a_date_goes_through_its_states_and_readers_keep_their_rows(project, status):
    assert status("state", "rows", "has_predictions") == (1, "missing", None, False)
    project.write(ROWS)
    ensemble_id = project.score().metadata["ensemble_id"]
    assert status("state", "rows", "ensemble_id") == (0, "published", 40, ensemble_id)

    project.write(ROWS[:3])
    project.features()
    assert status("state", "rows") == (1, "stale", 40)
    project.predict()
    assert status("state", "rows", "failed_checks") == (1, "blocked", 40, ["rows_as_expected"])
    assert "Readers still have the earlier predictions" in status("detail")[1]

    project.write(feature_rows(date=NEXT_DAY))
    with pytest.raises(DataError, match="no rows"):
        project.features()
    assert status("state", "rows") == (1, "failed", 40)
    assert "Its features step failed" in status("detail")[1]

    project.write(ROWS)
    project.features()
    assert status("state", "failed_checks") == (0, "published", [])
    through_the_engine = project.step(StatusRequest, dates=[DAY, NEXT_DAY]).result["states"]
    assert [(each.state, each.rows) for each in through_the_engine] == [
        ("published", 40),
        ("missing", None),
    ]
    project.table("predictions_a").delete(f"day = DATE '{DAY}'")
    assert status("state", "rows") == (1, "missing", None)


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_the_check_that_blocked_is_told_from_one_that_warned(project, command, status):
    project.settings["products"]["A"]["checks"] = {"hard": "id < 0", "soft": "id < 0"}
    project.settings["quality"]["checks"] = {"hard": "block", "soft": "warn"}
    project.write(ROWS)
    project.score()
    assert status("failed_checks", "blocking_checks") == (1, ["hard", "soft"], ["hard"])
    printed = command("status", "--date", DAY, "--config", project.path)[1]
    assert "Blocked by: hard. Other failed checks: soft." in printed
    (outcome,) = json.loads(command("run", "--date", DAY, "--json", "--config", project.path)[1])
    assert (sorted(outcome["failed_checks"]), outcome["blocking_checks"]) == (
        ["hard", "soft"],
        ["hard"],
    )
    page = project.step(OverviewRequest, dates=[DAY]).result["page"]
    assert "because a rule was broken (hard). Other checks, which did not block them," in page
    assert "found that a rule was broken (soft)." in page and "soft; stopped by hard" in page


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_the_steps_that_the_command_saw_are_not_listed_again(project):
    with marked_as_running(project.config, DAY, ["A"]):
        for seen, state in (None, "running"), ([], "missing"):
            (found,) = project.step(StatusRequest, dates=[DAY], unfinished=seen).result["states"]
            assert found.state == state


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_date_goes_stale_on_one_reading_of_the_attempts(project, status, monkeypatch):
    def read(table, *about):
        reads.append(about)
        return real(table, *about)

    project.write(ROWS)
    project.score()
    project.write(ROWS[1:])
    reads, real = [], AttemptsTable._read
    monkeypatch.setattr(AttemptsTable, "_read", read)
    project.features()
    assert len(reads) == 1
    assert status("state") == (1, "stale")


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_publication_without_a_count_does_not_stop_the_census(project):
    project.write(ROWS)
    project.features()
    attempts = Attempts(project.engine.storage(project.config), "A")
    attempts.add(AttemptRecord(run_date=DAY, product="A", state="published"))
    assert project.features().rows == 40


def test_changed_models_and_models_that_cannot_be_found(project, registry, command, status):
    name = f"moving_{project.settings['compute'].get('kind', 'spark')}"
    project.members(registry.add(project.booster, name))
    project.write(pd.concat([ROWS, ROWS.assign(day=NEXT_DAY)]))
    project.score()
    registry.add(train_booster(seed=1), name)
    project.score(NEXT_DAY)
    assert status("changed_models", date=NEXT_DAY) == (0, [f"{name}: 1 to 2"])

    project.members("models:/nowhere@champion", product="B")
    project.step(EnsembleRequest, products=["A", "B"])
    with pytest.raises(ModelError):
        project.pin(NEXT_DAY, "B")
    code, printed, _ = command("status", "--date", DAY, "--to", NEXT_DAY, "--config", project.path)
    lines = [line.split(maxsplit=3) for line in printed.splitlines()]
    assert [line[2] for line in lines[1:5]] == ["published", "failed"] * 2
    assert lines[3][3].endswith(f"Changed models: {name}: 1 to 2.")
    assert lines[4][3].startswith("Its ensemble step failed")
    assert (code, printed.splitlines()[-1]) == (1, "Due, but not published: 2 failed.")


def test_a_row_that_a_kill_left_out_is_read_from_the_commit(project, status, monkeypatch):
    project.write(pd.concat([ROWS, ROWS.assign(day=NEXT_DAY)]))
    project.score()
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "add", lambda *_: None)
        attempt_id = project.score(NEXT_DAY).metadata["attempt_id"]
    before = files_of(project.folder / "warehouse")
    assert status("state", "attempt_id", date=NEXT_DAY) == (0, "published", attempt_id)
    assert files_of(project.folder / "warehouse") == before


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.slow
def test_a_run_is_running_until_it_is_killed(project, command, status, monkeypatch):
    def add(attempts, *records):
        seen.append(project.step(StatusRequest, dates=[DAY]).result["states"][0].state)
        real(attempts, *records)

    seen, real = [], Attempts.add
    monkeypatch.setattr(Attempts, "add", add)
    project.write(pd.concat([ROWS, ROWS[:1]]))
    project.save()
    run = "run", "--date", DAY, "--config", project.path
    command(*run)
    assert (seen, status("state")) == (["running"], (1, "blocked"))
    assert command(*run, "--accept", "keys_unique")[0] == 0
    with marked_as_running(project.config, DAY, ["A"]):
        assert status("state", "rows") == (1, "running", 41)
    assert status("state", "accepted") == (0, "published", ["keys_unique"])

    subprocess.run([sys.executable, "-c", KILLED_WHILE_RUNNING, project.path], check=False)
    assert status("state", "rows") == (1, "failed", 41)
    assert (command(*run)[0], status("state")) == (0, (0, "published"))


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_lease_that_is_no_longer_renewed_is_not_held(tmp_path):
    (locks := tmp_path / "_locks").mkdir()
    for name in ("old", "new"):
        (locks / f"{name}.lease.host.1").touch()
    os.utime(locks / "old.lease.host.1", (0, 0))
    found = {table: is_held for table, _, is_held in leases_in(LocalStore(), str(tmp_path))}
    assert found == {"old": False, "new": True}


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize(
    "release", ["released", pytest.param("released_on_arrow", marks=pytest.mark.slow)]
)
def test_an_earlier_releases_tables_are_read_without_anything_else(project, release):
    released = Path(__file__).parents[1] / "orchestration" / release
    shutil.copytree(released / "tables", project.folder / "warehouse")
    project.settings = yaml.safe_load((released / "inference.yaml").read_text())
    project.settings["dates"] = "0 0 * * THU"
    project.save()
    before = files_of(project.folder)
    arguments = [sys.executable, "-c", TELLING_OF_IMPORTS, "status", "--date", str(DAY), "--json"]
    ended = subprocess.run(arguments, cwd=project.folder, capture_output=True, text=True)
    printed, _, imported = ended.stdout.strip().rpartition("\n")
    assert (ended.returncode, imported, files_of(project.folder)) == (0, "set()", before)
    for found in json.loads(printed):
        rows = project.read(f"predictions_{found['product'].lower()}").query("day == @DAY")
        expected = "published", len(rows), rows.ensemble_id.iloc[0]
        assert (found["state"], found["rows"], found["ensemble_id"]) == expected


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_only_a_date_that_is_due_is_late(project, command, status):
    today = dt.datetime.now(dt.UTC).date()
    project.settings["automation"] = {"at": "07:30", "timezone": "Asia/Tokyo", "days_back": 3}
    assert due_at(project.config, DAY) == dt.datetime(2026, 1, 3, 22, 30, tzinfo=dt.UTC)
    assert status("state", "is_due", date=today) == (0, "missing", False)
    code, printed, _ = command("status", "--json", "--config", project.path)
    shown = json.loads(printed)
    assert (code, sum(each["is_due"] for each in shown), shown[-1]["date"]) == (1, 7, str(today))

    for cron in ("0 0 * * MON", "0 0 1 * *", "0 0 1,15 * 1-5", "@weekly", "0 0 L * *"):
        project.settings["dates"] = cron
        ours = calendar_dates(project.config, dt.date.min, today)
        assert list(map(str, ours)) == partitions_of(project.config).get_partition_keys()
