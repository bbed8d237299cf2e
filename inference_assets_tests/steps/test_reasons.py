import shutil

import mlflow
import numpy as np
import pytest

from inference_assets.errors import DataError, ModelError
from inference_assets.steps.messages import ExplainRequest
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


def explain(project, **keys):
    keys = {name: [str(value)] for name, value in keys.items()}
    return project.step(ExplainRequest, product="A", keys=keys).result


def test_each_prediction_gets_its_largest_contributions(project):
    project.write(rows := feature_rows(products="A"))
    project.settings["quality"]["max_rejected_share"] = 0.5
    project.members({"model": project.model, "when": {"half": "low"}})
    project.score()
    project.settings["products"]["A"]["explain"] = {"top": 1}
    assert project.score().metadata["outcome"] == "scored"
    expected = project.booster.predict(rows[rows.half == "low"][["x", "y"]], pred_contrib=True)
    largest = np.abs(expected[:, :2]).argmax(axis=1)
    got = [only for (only,) in project.read("predictions_a").reasons]
    assert [each["feature"] for each in got] == ["xy"[at] for at in largest]
    assert [each["contribution"] for each in got] == pytest.approx(np.choose(largest, expected.T))
    assert "reasons" not in project.read("rejected_a")
    assert project.score().metadata["outcome"] == "unchanged"
    with pytest.raises(DataError, match="it was rejected: no member applies"):
        explain(project, id=1)


def test_a_row_is_explained_as_it_was_published(project, registry, kind):
    name = f"explained_on_{kind}"  # Both engines' tests share one registry.
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(products="A"))
    other = train_booster(seed=1)
    project.members(project.model, {"model": registry.add(other, name), "weight": 3})
    project.score()
    registry.add(project.booster, name)
    project.pin(refresh_models=True)
    project.write(rows.assign(x=0.0))

    found, row = explain(project, id="007"), rows[7:8][["x", "y"]]
    assert found["inputs"] == row.iloc[0].to_dict()
    assert [(each["version"], each["prediction"]) for each in found["members"]] == [
        ("1", pytest.approx(model.predict(row)[0])) for model in (project.booster, other)
    ]
    total = found["base_value"] + sum(each["contribution"] for each in found["contributions"])
    assert total == pytest.approx(found["prediction"]) and found["add_up_to"] == "the prediction"
    with pytest.raises(DataError, match="has no such row"):
        explain(project, id="7 or 1=1")

    project.table("../source").vacuum(at_once=True)
    with pytest.raises(DataError, match=r"inputs have changed since\. To explain it, restore"):
        explain(project, id=7)
    project.write(rows[:5])
    with pytest.raises(DataError, match=r"are not known\. To explain it, restore the rows"):
        explain(project, id=7)


@pytest.mark.slow
def test_models_that_are_gone_are_not_to_be_replaced_by_others(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(20, products="A"))
    project.members(registry.add(project.booster, name := f"deleted_{id(project)}"))
    project.score()
    mlflow.MlflowClient().delete_registered_model(name)
    shutil.rmtree(project.folder / ".inference")
    with pytest.raises(ModelError, match=r"Restore its files\.$"):
        explain(project, id=7)
    with pytest.raises(ModelError, match="--refresh-models"):
        project.score()


def test_a_member_without_trees_is_shown_but_gives_no_reasons(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(20, products="A"))
    project.members(registry.add_function(lambda frame: frame.x, f"treeless_{id(project)}"))
    project.score()
    found = explain(project, id=3)
    assert found["members"][0]["prediction"] == rows.x[3]
    assert found["contributions"] is None and "treeless" in found["why_no_contributions"]
    project.settings["products"]["A"]["explain"] = {}
    with pytest.raises(ModelError, match="treeless"):
        project.pin()


@pytest.mark.slow
def test_the_inputs_of_a_csv_are_only_its_own_columns(project):
    rows = feature_rows(products="A").round(2)
    rows.loc[0, "x"] = None
    rows.to_csv(project.folder / "rows.csv", index=False, float_format="%.3f", na_rep="n/a")
    project.settings["features"]["source"] = {"format": "csv", "path": "rows.csv"}
    project.settings["layout"]["scenario"] = "none"
    project.score()
    assert list(explain(project, id=7)["inputs"]) == ["x", "y"]
