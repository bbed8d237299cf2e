"""Runs the commands of examples/production, each as a container would: on an empty disk."""

import datetime as dt
import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from inference_assets.cli.outcomes import ExitCode
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "examples/production"
PAGE = ROOT / "docs/how-to/run-in-production.md"
JOBS = [
    each["spec"]["jobTemplate"]["spec"]
    for each in yaml.safe_load_all((FOLDER / "cronjobs.yaml").read_text())
]


@pytest.fixture
def kind():
    return "arrow"


@pytest.fixture
def container(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.setenv("INFERENCE_CACHE", str(home / "cache"))

    def run(*arguments):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        return command(*arguments)

    return run


@pytest.fixture
def run(project, container):
    project.settings["state_dir"] = "${HOME}/inference"
    project.settings["storage"] = f"file://{project.folder}/warehouse"

    def run(name, *options):
        project.save()
        return container(name, "--config", project.path, *options)

    return run


def test_the_image_gets_files_that_exist_and_a_block_is_not_retried():
    lines = re.findall(r"(?m)^COPY (.*) \S+$", (FOLDER / "Dockerfile").read_text())
    copied = " ".join(lines).split()
    assert "pyproject.toml" in copied and all((ROOT / name).exists() for name in copied)
    (rule,) = JOBS[0]["podFailurePolicy"]["rules"]
    assert {*rule["onExitCodes"]["values"]} & {*ExitCode} == {ExitCode.BLOCKED}


@pytest.mark.slow
@pytest.mark.on_arrow
def test_the_scheduled_commands_score_yesterday_and_check_it(project, container, monkeypatch):
    today = dt.datetime.now(dt.UTC).date()
    days = [today - dt.timedelta(back) for back in (2, 1)]
    project.write(pd.concat([feature_rows(40, day) for day in days]))
    config = (FOLDER / "inference.yaml").read_text().replace("2026-01-01", str(days[0]))
    project.path.write_text(config.replace("models:/demand@champion", project.model))
    monkeypatch.setenv("INFERENCE_CONFIG", str(project.path))
    monkeypatch.setenv("STORAGE", f"file://{project.folder}/warehouse")
    monkeypatch.setenv("FEATURES", str(project.folder / "source"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.registry.uri)
    score, check = (job["template"]["spec"]["containers"][0]["args"] for job in JOBS)
    in_cron = re.findall(r"env scoring (.*) 2>&1", (FOLDER / "crontab").read_text())
    assert list(map(shlex.split, in_cron)) == [score[:-1], check]

    (in_ci,) = re.findall(r"(?m)^docker run .* scoring (doctor.*)$", PAGE.read_text())
    assert container(*shlex.split(in_ci))[0] == 0
    assert container(*check)[0] != 0
    assert container("run", "--date", days[0])[0] == 0
    code, said, _ = container(*score)
    assert (code, [each["date"] for each in json.loads(said)]) == (0, [str(days[1])])
    assert container(*check)[0] == 0
    (shown,) = json.loads(container("status", "--date", "yesterday", "--json")[1])
    shared = "date", "product", "state", "rows", "rejected_rows", "ensemble_id", "failed_checks"
    assert [json.loads(said)[0][key] for key in shared] == [shown[key] for key in shared]


@pytest.mark.slow
@pytest.mark.on_arrow
def test_pins_acceptances_the_baseline_and_erasures_need_no_disk(project, run):
    project.members(project.registry.add(project.booster, name := "without_a_disk"))
    rows = feature_rows(400, products="A")
    project.write_parquet(pd.concat([rows, rows[:1], feature_rows(5, NEXT_DAY, products="A")]))
    assert run("run", "--date", DAY)[0] == ExitCode.BLOCKED
    assert run("run", "--date", DAY, "--accept", "keys_unique")[0] == 0

    project.registry.add(train_booster(seed=1), name)
    version = project.table("predictions_a").version
    code, said, _ = run("run", "--date", DAY, "--to", NEXT_DAY)
    assert (code, "unchanged" in said) == (ExitCode.BLOCKED, True)
    assert "2026-01-02 A: blocked: rows_as_expected" in said
    assert project.table("predictions_a").version == version

    assert run("prune", "--key", "id=0", "--yes")[0] == 0
    assert run("run", "--date", DAY, "--force")[0] == 0
    project.assert_predicted(rows[1:])


@pytest.mark.slow
@pytest.mark.on_arrow
def test_an_older_date_never_gets_the_later_rows_of_a_delta_source_without_dates(project, run):
    del project.settings["features"]["date_column"]
    for seed, day in enumerate((DAY, NEXT_DAY)):
        project.write(feature_rows(40, seed=seed, products="A").drop(columns="day"))
        assert run("run", "--date", day)[0] == 0
    version = project.table("predictions_a").version
    code, _, errors = run("run", "--date", DAY)
    assert (code, "no longer holds the rows of 2026-01-01" in errors) == (1, True)
    assert project.table("predictions_a").version == version
