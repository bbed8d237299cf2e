"""Classes, named outputs, and products that share their rows, from the source to the tables."""

import datetime as dt

import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = pytest.mark.both_engines

TIERS = np.array(["it's low", "mid.tier", "top, `x`"])


def labelled(rows):
    noisy = rows.x + np.sin(rows.id)
    return rows.assign(tier=TIERS[np.searchsorted([-0.5, 0.5], noisy)], gone=noisy > 0, spent=noisy)


def classifier(registry, rows, label, trees=4):
    model = make_pipeline(StandardScaler(), lgb.LGBMClassifier(n_estimators=trees, verbose=-1))
    model.fit(rows[["x", "y"]], rows[label])
    return model, registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")


@pytest.mark.slow_on_spark
def test_products_without_a_column_each_score_every_row(project, registry):
    rows = labelled(feature_rows())
    project.write(rows)
    del project.settings["features"]["product_column"]
    model, uri = classifier(registry, rows, "gone")
    project.members({"model": uri, "predict": "probability"}, product="churn")
    project.settings["products"]["churn"]["label"] = "gone"
    project.score()
    project.pin(product="churn")
    metadata = project.predict(product="churn").metadata
    shares = model.predict_proba(rows[["x", "y"]])[:, 1]
    np.testing.assert_allclose(project.read("predictions_churn").prediction, shares, 1e-9)
    spend = project.booster.predict(rows[["x", "y"]])
    np.testing.assert_allclose(project.read("predictions_a").prediction, spend, 1e-9)
    assert metadata["log_loss"] == pytest.approx(metrics.log_loss(rows.gone, shares))
    assert metadata["auc"] == pytest.approx(metrics.roc_auc_score(rows.gone, shares))
    assert "mae" not in metadata
    if project.spark:
        assert len(project.read(f"features_{project.config.layout.scenario}")) == len(rows)


def test_named_outputs_are_stored_measured_and_compared_each_by_itself(project, registry):
    rows, later = labelled(feature_rows()), labelled(feature_rows(date=NEXT_DAY, seed=1))
    project.write(pd.concat([rows, later.assign(x=later.x + 3)]))
    del project.settings["features"]["product_column"]
    project.settings["layout"]["scenario"], project.settings["features"]["label"] = "none", "tier"
    (model, uri), (other, other_uri) = (classifier(registry, rows, "tier", n) for n in (4, 9))
    project.members(
        *(
            {"model": each, "predict": "probability", "output": "shares"}
            for each in (uri, other_uri)
        ),
        {"model": uri, "predict": "label", "output": "tier"},
        {"model": project.model, "output": "p90", "when": {"half": "low"}},
    )
    report, inputs = project.score(), rows[["x", "y"]]
    got = pd.DataFrame(list(project.read("predictions_a").prediction))
    shares = (model.predict_proba(inputs) + other.predict_proba(inputs)) / 2
    np.testing.assert_allclose(pd.DataFrame(list(got.shares))[TIERS], shares, 1e-9)
    assert list(got.tier) == list(model.predict(inputs))
    np.testing.assert_allclose(
        got.p90, np.where(rows.half == "low", project.booster.predict(inputs), np.nan)
    )
    assert any("'p90' applies to 100 of the rows" in warning for warning in report.warnings)
    expected = {
        "log_loss_shares": metrics.log_loss(rows.tier, shares),
        "auc_shares": metrics.roc_auc_score(rows.tier, shares, multi_class="ovr"),
        "accuracy_tier": metrics.accuracy_score(rows.tier, got.tier),
    }
    assert {name: report.metadata[name] for name in expected} == pytest.approx(expected, 1e-4)
    assert project.predict(DAY).metadata["outcome"] == "unchanged"
    assert failed(moved := project.score(NEXT_DAY)) == ["inputs_stable", "predictions_stable"]
    assert "The distribution of prediction." in moved.checks[-2].description


@pytest.mark.slow_on_spark
def test_a_class_or_an_output_can_come_and_go(project, registry):
    rows = labelled(feature_rows(products="A"))
    project.write(pd.concat([rows, rows.assign(day=NEXT_DAY)]))
    project.settings["layout"]["scenario"], project.settings["features"]["label"] = "none", "spent"
    (_, first), (_, second) = (
        classifier(registry, rows.assign(tier=np.resize(list(own), len(rows))), "tier")
        for own in ("abc", "abd")
    )
    high = train_booster(rows[["x", "y"]], target=rows.spent, objective="quantile", alpha=0.9)
    shares = {"predict": "probability", "output": "shares"}
    project.members({"model": first, **shares}, {"model": registry.add(high), "output": "p90"})
    below = (high.predict(rows[["x", "y"]]) > rows.spent).mean()
    assert project.score().metadata["labels_below_p90"] == pytest.approx(below)
    del project.settings["features"]["label"]
    project.members({"model": second, **shares})
    project.score(NEXT_DAY)
    old, new = project.read("predictions_a", ["id", "day"]).prediction[:2]
    assert (old["shares"]["d"], new["shares"]["c"], new["p90"]) == (None, 0, None)
    assert sum(new["shares"].values()) == pytest.approx(1)


@pytest.mark.slow_on_spark
def test_a_shift_in_the_voted_labels_warns(project, registry):
    rows = labelled(feature_rows(products="A"))
    project.write(pd.concat([rows, rows.assign(day=NEXT_DAY, x=rows.x + 3)]))
    project.settings["layout"]["scenario"] = "none"
    project.members(*(classifier(registry, rows, "tier", trees)[1] for trees in (3, 6)))
    project.settings["products"]["A"]["ensemble"]["combine"] = "vote"
    assert failed(project.score()) == []
    assert 'the share of "it\'s low" from 53%' in project.score(NEXT_DAY).checks[-2].description
    assert set(project.read("predictions_a").prediction) == set(TIERS)


@pytest.mark.slow_on_spark
def test_two_classes_that_are_left_keep_their_fields_and_other_fields_are_null(project, registry):
    rows, days = feature_rows(products="A"), [DAY + dt.timedelta(n) for n in range(3)]
    rows["tier"] = np.resize([5, 15, 25], len(rows))
    project.write(pd.concat([rows.assign(day=day) for day in days]))
    project.settings["layout"]["scenario"], project.settings["features"]["label"] = "none", "tier"
    for day, classes in zip(days, ([5.0, 15.0, 25.0], [15, 25], [1, 2, 3]), strict=True):
        model, uri = classifier(registry, rows.assign(tier=np.resize(classes, len(rows))), "tier")
        project.members({"model": uri, "predict": "probability"})
        assert "log_loss" in project.score(day).metadata
        got = project.read("predictions_a", ["day", "id"]).prediction.iloc[-1]
        expected = dict(
            zip(
                (f"{c:.0f}" for c in classes),
                model.predict_proba(rows[["x", "y"]])[-1],
                strict=True,
            )
        )
        assert got == pytest.approx(dict.fromkeys(got, 0 if len(classes) == 2 else None) | expected)
