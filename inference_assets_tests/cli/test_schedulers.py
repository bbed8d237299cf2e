"""What a scheduler reads of `run`: its JSON, its exit code, and the dates that words stand for."""

import datetime as dt
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from inference_assets.cli.arguments import relative_date
from inference_assets.errors import DataError, WithdrawnError
from inference_assets.steps.predictions.step import PredictionsStep
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows

pytestmark = pytest.mark.parametrize("kind", ["arrow"])


@pytest.fixture
def run(project, command):
    def run(*flags):
        project.save()
        code, said, errors = command("run", *flags, "--json", "--config", project.path)
        return code, json.loads(said), errors

    return run


def states(outcomes):
    return [(each["date"], each["product"], each["state"]) for each in outcomes]


def test_a_backfill_tells_published_from_blocked_and_failed(project, run):
    project.members(project.model, product="B")
    rows = feature_rows(40)
    project.write(pd.concat([rows, rows[rows.line == "B"][:1]]))
    code, (of_a, of_b), errors = run("--date", DAY)
    assert code == 4 and " dates from " not in errors
    assert of_a == {
        "date": "2026-01-01",
        "product": "A",
        "state": "published",
        "rows": 30,
        "rejected_rows": 0,
        "ensemble_id": project.read("predictions_a").ensemble_id[0],
        "failed_checks": [],
        "blocking_checks": [],
        "error": None,
        "exit_code": 0,
    }
    assert (of_b["state"], of_b["failed_checks"]) == ("blocked", ["keys_unique"])
    assert of_b["blocking_checks"] == ["keys_unique"]
    assert "--accept keys_unique" in of_b["error"] and of_b["rows"] is None

    code, outcomes, errors = run("--date", DAY, "--to", NEXT_DAY)
    assert code == 1
    assert [each["state"] for each in outcomes] == ["published", "blocked", "failed", "failed"]
    closing = errors.partition("2 dates from 2026-01-01 to 2026-01-02: 1 blocked, 1 failed\n")[2]
    blocked, *failed = closing.splitlines()
    assert blocked == "  2026-01-01 B: blocked: keys_unique"
    assert len(failed) == 2 and all("failed: The source has no rows" in line for line in failed)


def test_a_withdrawn_product_is_known_whatever_the_errors_say(project, run, monkeypatch):
    def refuse(step):
        if step.product == "A":
            raise WithdrawnError("Not again.")
        raise DataError(f"'B' was withdrawn for {DAY}, says a source.")

    monkeypatch.setattr(PredictionsStep, "screen", refuse)
    project.members(project.model, product="B")
    project.write(feature_rows(40))
    _, (of_a, of_b), _ = run("--date", DAY)
    assert (of_a["state"], of_a["exit_code"], of_a["error"]) == ("withdrawn", 4, "Not again.")
    assert (of_b["state"], of_b["exit_code"]) == ("failed", 1)


@pytest.mark.slow
def test_a_check_of_the_whole_date_blocks_each_product(project, run):
    project.settings["quality"]["checks"] = {"rows_have_a_product": "block"}
    project.write(feature_rows(40))
    code, [outcome], _ = run("--date", DAY)
    assert (code, outcome["state"]) == (4, "blocked")
    assert outcome["failed_checks"] == ["rows_have_a_product"]


@pytest.mark.parametrize("date", ["2026-01-01", "yesterday"])
def test_an_error_before_any_run_is_json_too_and_is_masked(project, run, monkeypatch, date):
    monkeypatch.setenv("MY_PASSWORD", "correct-horse")
    project.settings["correct-horse"] = 1
    code, outcomes, errors = run("--date", date)
    assert (code, states(outcomes)) == (1, [(None, None, "failed")])
    assert "needs mending" in outcomes[0]["error"] and "***" in outcomes[0]["error"]
    assert "correct-horse" not in json.dumps(outcomes) + errors


@pytest.mark.slow
def test_stdout_has_only_the_json_when_a_model_prints(project, registry):
    project.members(
        registry.add_function(lambda f: (print("by Python"), os.write(1, b"natively\n"), f.x)[-1])
    )
    project.members("models:/unregistered@champion", product="B")
    project.write(feature_rows(40))
    project.save()
    program = sys.executable, "-c", "from inference_assets.cli import main; main()"
    ended = subprocess.run(
        [*program, "run", "--date", str(DAY), "--json"], cwd=project.folder, capture_output=True
    )
    assert (ended.returncode, b"natively" in ended.stderr) == (1, True)
    assert states(json.loads(ended.stdout)) == [
        ("2026-01-01", "A", "published"),
        ("2026-01-01", "B", "failed"),
    ]


@pytest.mark.parametrize(
    ("zone", "dates", "now", "today", "yesterday"),
    [
        ("UTC", None, "01-13T03:00", "01-13", "01-12"),
        ("America/New_York", None, "01-13T03:00", "01-12", "01-11"),
        ("Asia/Tokyo", None, "01-13T21:00", "01-14", "01-13"),
        ("UTC", "0 0 * * MON", "01-12T06:00", "01-12", "01-05"),
        ("UTC", "0 0 * * MON-FRI", "01-12T06:00", "01-12", "01-09"),
        ("UTC", "@monthly", "03-01T06:00", "03-01", "02-01"),
        # These stay as they are, and are then refused: no date is so early, or has begun in UTC.
        ("UTC", "0 0 * * MON", "01-03T06:00", "01-03", "01-02"),
        ("Asia/Tokyo", "0 0 * * MON", "01-13T21:00", "01-14", "01-12"),
    ],
)
def test_today_and_yesterday_follow_the_zone_and_the_calendar(
    project, zone, dates, now, today, yesterday
):
    project.settings["automation"] = {"timezone": zone, "days_back": 1}
    project.settings |= {"dates": dates} if dates else {}
    moment = dt.datetime.fromisoformat(f"2026-{now}Z")
    found = [relative_date(project.config, word, moment) for word in ("today", "yesterday")]
    assert [f"{date:%m-%d}" for date in found] == [today, yesterday]


@pytest.mark.parametrize("name", ["run", "evaluate", "rollback"])
def test_a_command_reads_the_words_in_the_zone_of_a_config_that_is_named_later(
    project, command, monkeypatch, name
):
    def in_2026(config, word, now):
        return relative_date(config, word, dt.datetime(2026, 1, 13, 3, tzinfo=dt.UTC))

    monkeypatch.setattr("inference_assets.cli.arguments.relative_date", in_2026)
    project.settings["automation"] = {"timezone": "America/New_York"}
    project.save()
    _, _, errors = command(name, "--date", "Today", "--to", "yesterday", "--config", project.path)
    assert "--to 2026-01-11 is before --date 2026-01-12" in errors


@pytest.mark.slow
def test_a_withdrawn_date_counts_as_blocked(project, run, command):
    project.write(feature_rows(40, products="A"))
    project.score()
    assert command("withdraw", "--date", DAY, "--yes", "--config", project.path)[0] == 0
    code, outcomes, _ = run("--date", DAY)
    assert (code, states(outcomes)) == (4, [("2026-01-01", "A", "withdrawn")])
