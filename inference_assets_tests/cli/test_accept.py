"""A blocked date as the command and Dagster show it."""

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets_tests.project import DAY, feature_rows

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


@pytest.fixture
def run(project, command):
    def run(*flags):
        project.save()
        return command("run", "--date", DAY, "--config", project.path, *flags)

    project.settings["layout"]["scenario"] = "none"
    return run


def materialized(project):
    with open_history(project.config) as instance:
        return bool(instance.get_materialized_partitions(dg.AssetKey("predictions_a")))


def test_a_blocked_date_is_not_materialized_and_its_keys_stay_on_the_terminal(project, run):
    rows = feature_rows(40, products="A").assign(id=np.arange(40) + 7_654_321_000)
    project.write(pd.concat([rows, rows[:1]]))
    status, _, errors = run()
    assert (status, materialized(project)) == (4, False)
    assert "--accept keys_unique" in errors and "7654321000" in errors
    stored = [*(project.folder / ".inference").rglob("*"), *project.folder.glob("*/attempts/**/*")]
    assert not [file for file in stored if file.is_file() and b"7654321000" in file.read_bytes()]

    status, printed, _ = run("--accept", "keys_unique")
    assert (status, materialized(project)) == (0, True) and "keys_unique was accepted" in printed
    assert run()[0] == 0
    assert project.read("attempts", "recorded_at").state.tolist() == ["blocked", "published"]


def test_a_warning_about_the_whole_date_can_block_and_be_accepted(project, run):
    project.write(feature_rows(40))
    project.settings["quality"]["checks"] = {"rows_have_a_product": "block"}
    status, _, errors = run()
    assert (status, materialized(project)) == (4, False) and "is not configured: 'B'" in errors
    assert [run("--accept", "rows_have_a_product")[0], run()[0]] == [0, 0]
    project.write(feature_rows(41))
    assert run()[0] == 4
    attempts = project.read("attempts", "recorded_at")
    assert attempts.state.tolist() == ["blocked", "published", "stale", "blocked"]
    last = attempts.iloc[-1]
    assert (last.step, list(last.failed_checks)) == ("features", ["rows_have_a_product"])
    assert list(last.blocking_checks) == ["rows_have_a_product"]


def test_off_needs_no_quotes(project, command):
    project.write(feature_rows(40))
    project.save()
    text = project.path.read_text()
    project.path.write_text(
        text.replace("quality: {}", "quality: {checks: {rows_have_a_product: off}}")
    )
    status, printed, _ = command("run", "--date", DAY, "--config", project.path)
    assert status == 0 and "Warning" not in printed
