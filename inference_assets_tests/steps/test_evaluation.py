import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from inference_assets.errors import DataError
from inference_assets.models.bundle.store import BundleStore
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


@pytest.fixture(autouse=True)
def own_experiment(project):
    project.settings["quality"]["experiment"] = str(project.folder)


def stored(project, product="A"):
    rows = project.read("evaluations", "metric").query("product == @product")
    return {(row.ensemble, row.metric): row.value for row in rows.itertuples()}


def test_a_challenger_is_compared_with_the_champion_on_the_same_rows(project, registry, evaluate):
    rows = feature_rows(products="A").assign(id=lambda frame: frame.id.map("{:04}".format))
    rows["truth"] = 10 + rows.x + 2 * rows.y
    project.write(rows.drop(columns="truth"))
    other = train_booster(seed=1, learning_rate=0.3)
    project.challenge(next={"model": registry.add(other), "when": {"half": "low"}})
    project.score()
    project.challengers()
    project.challenge()  # as after its promotion
    version, labels = project.table("predictions_a").version, rows[["id", "day", "truth"]]
    odd = labels[:2], labels[2:3].assign(truth=0), labels[:4].assign(id="nobody", truth=1)
    report = evaluate(pd.concat([labels[:-10], *odd, labels.assign(day=NEXT_DAY, truth=-1)]))

    known = rows[:-10].drop(index=2)
    errors = [np.abs(m.predict(known[["x", "y"]]) - known.truth) for m in (project.booster, other)]
    old, new = (each[known.half == "low"] for each in errors)
    margin, found = 1.96 * (new - old).std() / np.sqrt(len(new)), stored(project)
    assert found["champion", "mae"] == pytest.approx(errors[0].mean())
    assert [found["next", f"mae{end}"] for end in ("", "_of_champion", "_difference_high")] == (
        pytest.approx([new.mean(), old.mean(), (new - old).mean() + margin])
    )
    table = project.read("evaluations", "ensemble")
    assert dict(zip(table.ensemble, table.labelled_rows, strict=True)) == {
        "champion": len(known),
        "next": len(new),
    }
    assert [said.split(" ")[0] for said in report.warnings] == ["10", "4", "5", "1"]
    assert project.table("predictions_a").version == version

    for _ in range(2):
        assert evaluate(labels).metadata["champion/labelled_rows"] == 300
    assert len(stored(project)) == len(project.read("evaluations", "metric")) == len(found)
    runs = mlflow.search_runs(experiment_names=[str(project.folder)], order_by=["start_time"])
    assert runs["tags.ensemble"].tolist() == ["champion", "next"] * 2
    assert runs["metrics.mae"].iloc[-1] == pytest.approx(stored(project)["next", "mae"])

    with pytest.raises(DataError, match="No prediction of 'A' for 2026-01-01 has a label"):
        evaluate(labels.assign(day=NEXT_DAY))
    with pytest.raises(DataError, match=r"labels.source has no column 'truth'"):
        evaluate(labels.drop(columns="truth"))
    assert len(stored(project)) == len(found)


def test_each_product_has_its_own_rows_and_probabilities_get_log_loss(project, registry, evaluate):
    frame, odd = training_frame(), "B's \\"
    booster = train_booster(frame, target=frame.x > frame.y, objective="binary")
    project.members(registry.add(booster), product=odd)
    rows = feature_rows(200, products=("A", odd)).assign(id=np.arange(200) // 2, half="low")
    project.write(rows)
    labels = rows.assign(truth=(rows.x > 0).astype(int), day=DAY)[["id", "line", "day", "truth"]]
    for product in ("A", odd):
        project.score(product=product)
        assert evaluate(labels, product).metadata["champion/labelled_rows"] == 100
    own = rows[rows.line == odd]
    truth, given = own.x > 0, booster.predict(own[["x", "y"]])
    assert stored(project, odd)["champion", "log_loss"] == pytest.approx(
        metrics.log_loss(truth, given)
    )
    assert stored(project, odd)["champion", "auc"] == pytest.approx(
        metrics.roc_auc_score(truth, given)
    )
    assert ("champion", "mae") in stored(project)


def test_a_quantile_is_judged_by_its_pinball_loss_at_the_champions_level(
    project, registry, evaluate
):
    rows, noise = feature_rows(products="A"), np.random.default_rng(0).normal(size=300)
    inputs = rows[["x", "y"]]
    high, median = (
        train_booster(inputs, target=noise, objective="quantile", alpha=a) for a in (0.9, 0.5)
    )
    project.members(registry.add(high))
    project.challenge(next=registry.add(median))
    project.write(rows)
    project.score()
    project.challengers()
    report, found = evaluate(rows[["id", "day"]].assign(truth=noise)), stored(project)
    for name, model in ("champion", high), ("next", median):
        expected = metrics.mean_pinball_loss(noise, model.predict(inputs), alpha=0.9)
        assert found[name, "pinball_loss"] == pytest.approx(expected)
    assert found["next", "mae_difference_high"] < 0
    assert "next is worse than the champion: pinball loss" in report.metadata["next/verdict"]


def test_what_would_mislead_a_promotion_is_said(project, registry, evaluate, monkeypatch):
    frame = training_frame()
    model = LogisticRegression().fit(frame, (frame.x > frame.y).astype(int))
    uri = registry.add(model, flavor=mlflow.sklearn)
    project.members(member := {"model": uri, "predict": "probability"})
    project.challenge(stale=member, labelling=uri)
    project.write(rows := feature_rows(40, products="A"))
    project.score()
    assert (
        "labelling was not scored: It gives a label" in project.challengers().checks[0].description
    )
    project.challenge()
    project.write(rows.assign(x=-rows.x))
    project.score()
    monkeypatch.setattr(BundleStore, "folder", None)  # as when the models are gone
    report = evaluate(rows.assign(truth=[0, 1, 2, 1] * 10))
    stale, classes = report.warnings
    assert "stale/log_loss" in report.metadata and "stale/verdict" not in report.metadata
    assert "stale was scored from other features" in stale
    assert classes.startswith("10 labels are none of the models' classes")


def test_other_products_labels_are_not_counted_as_lacking_a_prediction(project, evaluate):
    project.members(project.model, product="B")
    project.write(rows := feature_rows(80))
    project.score()
    labels = rows[["id", "day"]].assign(truth=1.0)
    of_b = labels[rows.line == "B"][:2].assign(truth=2.0)
    report = evaluate(pd.concat([labels, of_b, labels[:3].assign(id=[-1, -2, -3])]))
    assert report.warnings == ["3 labels have no prediction, and are left out."]
    assert report.metadata["champion/labelled_rows"] == 60
