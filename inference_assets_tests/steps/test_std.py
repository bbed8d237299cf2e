"""A product's `std`. The right values come from the library's own predictions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from inference_assets import load_ensemble, read_predictions, score
from inference_assets.errors import ConfigError, DataError, ModelError
from inference_assets.steps.predictions.audit import audit
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

ROWS = feature_rows(products="A")
OTHER = train_booster(seed=1)


def expected(booster, rows):
    return np.std([each.predict(rows[["x", "y"]]) for each in (booster, OTHER)], axis=0)


def ask_for_std(project, std=True):
    project.settings["layout"]["scenario"] = "none"
    project.settings["products"]["A"]["ensemble"]["std"] = std


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_it_is_added_to_the_dates_that_are_run_and_changes_no_prediction(project, registry):
    def published():
        return read_predictions(project.path, DAY).sort_by("id")

    project.write(pd.concat([ROWS, feature_rows(date=NEXT_DAY, products="A")]))
    project.settings["quality"]["max_rejected_share"] = 0.5
    uris = project.model, registry.add(OTHER)
    project.members(*({"model": uri, "when": {"half": "low"}} for uri in uris))
    ask_for_std(project, False)
    project.score()
    before = published()["prediction"]
    ask_for_std(project)
    project.settings["products"]["A"]["checks"] = {"sure": "prediction_std < 100"}
    project.score(NEXT_DAY)
    assert published()["prediction_std"].null_count == len(before)
    report = project.score()
    assert report.metadata["outcome"] == "scored" and not failed(report)
    assert report.columns["prediction_std"] == "double"
    assert published()["prediction"].equals(before)
    low = ROWS[ROWS.half == "low"]
    np.testing.assert_allclose(published()["prediction_std"], expected(project.booster, low), 1e-9)
    assert "prediction_std" not in project.read("rejected_a")
    report = project.score()
    assert report.metadata["outcome"] == "unchanged" and not failed(report)


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_the_audit_counts_the_deviations_that_are_not_finite(project):
    nothing = pa.nulls(4, pa.string())
    columns = {
        "item": range(4),
        "prediction": [1.0] * 4,
        "reason": nothing,
        "_task_record": nothing,
    }
    rows = project.frame(pa.table(columns | {"prediction_std": [0.0, None, np.nan, np.inf]}))
    assert audit(rows, ["item"], std=True).non_finite == 3
    assert audit(rows.drop("prediction_std"), ["item"], std=True).non_finite == 4
    assert audit(rows, ["item"]).non_finite == 0


@pytest.mark.parametrize("kind", ["arrow"])
def test_what_cannot_have_the_column_is_refused(project, registry):
    project.write(ROWS)
    project.members(registry.add_function(lambda frame: ["yes"] * len(frame)))
    ask_for_std(project)
    with pytest.raises(ModelError, match="`std` needs numbers"):
        project.score()
    product = project.settings["products"]["A"]
    product["challengers"] = {"next": {"members": [project.model], "std": True}}
    with pytest.raises(ConfigError, match="only the champion"):
        project.score()
    del product["challengers"]
    project.settings["features"]["keep"] = ["Prediction_Std"]
    with pytest.raises(ConfigError, match="own column 'Prediction_Std'"):
        project.score()


@pytest.mark.slow
def test_a_spark_frame_gets_it_too(spark, registry):
    booster, frame = train_booster(), training_frame(50)
    ensemble = load_ensemble([registry.add(booster), registry.add(OTHER)])
    scored = score(spark.createDataFrame(frame), ensemble, std=True)
    got = scored.toPandas()
    assert list(got) == ["x", "y", "prediction", "prediction_std"]
    np.testing.assert_allclose(got.prediction_std, expected(booster, got), 1e-9)
    with pytest.raises(DataError, match="'prediction_std' already"):
        score(scored.drop("prediction"), ensemble, std=True)
