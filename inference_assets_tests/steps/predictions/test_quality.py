import datetime as dt

import numpy as np
import pandas as pd
import pytest

from inference_assets.errors import DataError
from inference_assets_tests.project import NEXT_DAY, failed, feature_rows

pytestmark = pytest.mark.both_engines

THIRD_DAY = dt.date(2026, 1, 3)


@pytest.mark.slow_on_spark
def test_a_sharp_move_from_the_previous_date_warns(project):
    project.settings["layout"]["scenario"] = "none"
    moved = feature_rows(2000, THIRD_DAY, seed=2)
    moved = moved.assign(x=moved.x + 3, y=moved.y.where(moved.id % 3 > 0))
    project.write(pd.concat([feature_rows(2000), feature_rows(2000, NEXT_DAY, seed=1), moved]))
    assert failed(project.score()) == failed(project.score(NEXT_DAY)) == []
    report = project.score(THIRD_DAY)
    assert failed(report) == ["inputs_stable", "predictions_stable", "null_rates_stable"]
    assert report.blockers == []
    assert "since 2026-01-02: 'y' from 0% to 33%" in report.checks[-1].description
    assert project.predict(THIRD_DAY).checks == report.checks


@pytest.mark.slow_on_spark
def test_errors_against_the_label_reach_the_metadata_and_mlflow_once(project, registry, kind):
    rows = feature_rows(products="A")
    rows["sold"] = (10 + rows.x).where(rows.id % 10 > 0)
    project.write(rows)
    project.settings["features"]["label"] = "SOLD"
    project.settings["quality"]["experiment"] = f"errors on {kind}"
    metadata = project.score().metadata
    error = (project.booster.predict(rows[["x", "y"]]) - rows.sold).dropna()
    expected = {
        "labelled_rows": 270,
        "mae": error.abs().mean(),
        "rmse": np.sqrt((error**2).mean()),
        "bias": error.mean(),
        "r2": 1 - (error**2).mean() / rows.sold.var(ddof=0),
    }
    assert {name: metadata[name] for name in expected} == pytest.approx(expected)
    assert "sold" not in project.read("predictions_a")
    assert project.predict().metadata["mlflow_run_id"] == metadata["mlflow_run_id"]
    (run,) = registry.client.search_runs(
        registry.client.get_experiment_by_name(f"errors on {kind}").experiment_id
    )
    assert (run.data.metrics, run.data.tags["product"]) == (pytest.approx(expected), "A")

    project.settings["features"]["label"] = "solt"
    with pytest.raises(DataError, match="Did you mean 'sold'"):
        project.predict()
