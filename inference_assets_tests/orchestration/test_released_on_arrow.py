"""`released_on_arrow/` is a project as commit 9e54af5 left it, with its downloaded models.

That release scored two dates on Arrow and evaluated the first. In between, the alias of `low` moved
to version 2, and product B of the second date was then rolled back to version 1. Product A has a
challenger, and one rejected row a date.
"""

import shutil
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import yaml

from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

RELEASED = Path(__file__).with_name("released_on_arrow")
THIRD_DAY = NEXT_DAY.replace(day=3)
ROW_COUNTS = {
    "features": 80,
    "predictions_a": 58,
    "predictions_b": 20,
    "rejected_a": 2,
    "rejected_b": 0,
    "challengers_a": 60,
    "ensembles": 10,
    "evaluations": 22,
}


@pytest.fixture
def released(project):
    shutil.copytree(RELEASED / "tables", project.folder / "warehouse")
    shutil.copytree(RELEASED / "models", project.folder / ".inference" / "models")
    shutil.copytree(RELEASED / "files", project.folder / "files")
    shutil.copy(RELEASED / "outcomes.csv", project.folder)
    settings = yaml.safe_load((RELEASED / "inference.yaml").read_text())
    project.settings = settings | {key: project.settings[key] for key in ("mlflow", "compute")}
    project.settings["layout"] = {"scenario": "none"}
    project.save()
    return project


@pytest.fixture
def run(released, command):
    def run(*arguments):
        status, output, errors = command(*arguments, "--config", released.path)
        assert status == 0, output + errors
        return output

    return run


def stored(project, name):
    order = {
        "ensembles": ["run_date", "product", "pin", "model_uri"],
        "evaluations": ["run_date", "product", "ensemble", "metric"],
    }
    return project.read(name, order.get(name, ["day", "id"]))


def assert_scored_by(project, date, low_model):
    """Product B's rows of the date have the predictions of this `low`, and of the pinned `rest`."""
    pins, rows = stored(project, "ensembles"), stored(project, "features")
    rows = rows[(rows.day == date) & (rows.line == "B")]

    def predicted_by(uri):
        folder = RELEASED / "models" / pins[pins.model_uri == uri].content_id.iloc[0]
        return lgb.Booster(model_file=folder / "model.lgb").predict(rows[["x", "y"]])

    expected = np.where(rows.half == "low", predicted_by(low_model), predicted_by("models:/rest/1"))
    published = stored(project, "predictions_b")
    np.testing.assert_allclose(published[published.day == date].prediction, expected, 1e-9)


def test_its_dates_stay_unchanged_with_their_pins_and_every_command_goes_on(
    released, registry, run
):
    before = {name: stored(released, name) for name in ROW_COUNTS}
    assert {name: len(rows) for name, rows in before.items()} == ROW_COUNTS
    assert set(before["ensembles"].format_version) == {3, 4, 5}

    moved = train_booster(seed=3)  # Every alias has moved since.
    for name in ("rival", "low", "rest"):
        registry.add(moved, name)
    registry.add(train_booster(training_frame(columns=("u", "v"))), "mapped")
    output = run("run", "--date", DAY, "--to", NEXT_DAY)
    # Spark hashes rows in its own way, so it scores Arrow's dates again, with the pinned models.
    assert released.spark or ("unchanged" in output and " scored " not in output)
    for name, rows in before.items():
        if not released.spark or name != "rejected_a":  # which names the attempt
            pd.testing.assert_frame_equal(stored(released, name), rows)
    assert_scored_by(released, NEXT_DAY, "models:/low/1")

    released.write_parquet(rows := feature_rows(40, THIRD_DAY, seed=3), "next")
    run("run", "--date", THIRD_DAY)
    published = stored(released, "predictions_b")
    expected = moved.predict(rows[rows.line == "B"][["x", "y"]])
    np.testing.assert_allclose(published[published.day == THIRD_DAY].prediction, expected, 1e-9)

    run("evaluate", "--date", DAY, "--to", NEXT_DAY)
    evaluations = stored(released, "evaluations")
    assert evaluations.run_date.value_counts().to_dict() == {DAY: 22, NEXT_DAY: 22}
    pd.testing.assert_frame_equal(evaluations[:22], before["evaluations"])

    replaced = before["ensembles"].rolled_back_from.dropna().iloc[0]
    run("rollback", "--date", THIRD_DAY, "--product", "B", "--ensemble", replaced)
    assert_scored_by(released, THIRD_DAY, "models:/low/2")

    run("prune", "--before", NEXT_DAY, "--also=features", "--also=predictions", "--yes")
    run("prune", "--key", "id=3", "--yes")
    for name in ("features", "predictions_b", "challengers_a"):
        rows = stored(released, name)
        assert (set(rows.day), 3 in set(rows.id)) == ({NEXT_DAY, THIRD_DAY}, False)
    assert_scored_by(released, NEXT_DAY, "models:/low/1")
