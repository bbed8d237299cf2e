"""A product's `what_if`. The right values are the library's own, on the crossed rows."""

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from inference_assets import read_predictions
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError, DataError, InferenceError
from inference_assets.steps.messages import DoctorRequest, PruneRequest, WithdrawRequest
from inference_assets.steps.predictions.audit import audit
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

ROWS = feature_rows(products="A")
GRID = [1, -0.5, None, 1, 0.25]


@pytest.fixture
def vary(project):
    def vary(column, product="A", **grid):
        project.settings["products"][product]["what_if"] = {"column": column, **grid}

    project.settings["layout"]["scenario"] = "none"
    return vary


def crossed(booster, rows, grid):
    inputs = rows[["x", "y"]]
    return np.transpose([booster.predict(inputs.assign(x=x).astype(float)) for x in grid])


def assert_curves(curves, grid, expected):
    assert [[point["value"] for point in curve] for curve in curves] == [grid] * len(expected)
    got = [[point["prediction"] for point in curve] for curve in curves]
    np.testing.assert_allclose(got, expected, 1e-9)


def test_each_scored_row_gets_its_curve(project, vary, monkeypatch, nothing_is_small):
    monkeypatch.setattr("inference_assets.scoring.details._CURVE_BYTES_A_BATCH", 4000)
    project.write(ROWS.assign(what_if="a feature that is not kept"))
    project.settings["quality"]["max_rejected_share"] = 0.5
    project.members({"model": project.model, "when": {"half": "low"}})
    project.settings["products"]["A"] |= {"explain": {}, "checks": {"has": "what_if IS NOT NULL"}}
    vary("X", values=GRID)
    assert not failed(project.score())
    project.assert_predicted(low := ROWS[ROWS.half == "low"])
    assert_curves(project.read("predictions_a").what_if, GRID, crossed(project.booster, low, GRID))
    rejected = project.read("rejected_a")
    assert "what_if" not in rejected and set(rejected.reason) == {"no member applies to this row"}
    report = project.score()
    assert report.metadata["outcome"] == "unchanged" and not failed(report)


def test_a_grid_is_added_changed_and_removed(project, vary):
    def curves():
        return read_predictions(project.path, DAY).sort_by("id")["what_if"].to_pylist()

    project.write(pd.concat([ROWS, later := feature_rows(date=NEXT_DAY, products="A")]))
    project.score()
    vary("x", values=[0, 1])
    project.score(NEXT_DAY)
    assert curves() == [None] * len(ROWS)
    vary("x", times=[0.5, 2])
    assert project.score().metadata["outcome"] == "scored"
    assert_curves(curves(), [0.5, 2], crossed(project.booster, ROWS, [ROWS.x / 2, ROWS.x * 2]))
    vary("x", values=[0.5, 2])
    assert project.score().metadata["outcome"] == "scored"
    vary("half", values=["low", "high"])
    with pytest.raises(DataError, match="Give the product another `name`"):
        project.score()
    del project.settings["products"]["A"]["what_if"]
    assert project.score().metadata["outcome"] == "scored"
    assert curves() == [None] * len(ROWS)
    published = project.read("predictions_a", ["day", "id"]).what_if[len(ROWS) :]
    assert_curves(published, [0, 1], crossed(project.booster, later, [0, 1]))


def test_a_grid_keeps_its_types_in_yaml_and_on_its_way_to_a_cluster(project, vary):
    for grid in [(1, -0.5, None, 1e-9), ("007", "8"), ("NO", "true", "null", ""), (True, False)]:
        vary("x", values=list(grid))
        sent = Config.model_validate_json(project.config.model_dump_json())
        assert repr(sent.products["A"].what_if.grid) == repr(grid)


def test_the_audit_counts_the_curves_that_are_not_whole(project):
    point, nan, null = ({"value": None, "prediction": p} for p in (1.0, np.nan, None))
    curves = [[point] * 2, None, [], [point], [point] * 3, [nan, point], [point, null]]
    dtype = pa.list_(pa.struct({"value": pa.float64(), "prediction": pa.float64()}))
    nothing = pa.nulls(7, pa.string())
    columns = {"item": range(7), "prediction": [1.0] * 7, "what_if": pa.array(curves, dtype)}
    rows = project.frame(pa.table(columns | {"reason": nothing, "_task_record": nothing}))
    assert audit(rows, ["item"], curve_length=2).non_finite == 6
    assert audit(rows.drop("what_if"), ["item"], curve_length=2).non_finite == 7
    assert audit(rows, ["item"]).non_finite == 0


@pytest.mark.slow
def test_a_rerun_notices_that_published_curves_are_gone(project, vary):
    project.write(ROWS)
    vary("x", values=GRID)
    project.score()
    table = project.table("predictions_a")
    table.retype({"what_if": pa.scalar(None, table.types["what_if"])})
    assert failed(project.score()) == ["predictions_finite"]
    assert not failed(project.predict(force=True))


@pytest.mark.slow
def test_a_curve_that_is_not_finite_rejects_its_row(project, registry, vary):
    project.write(rows := ROWS.assign(y=np.where(ROWS.id == 7, 2.0, ROWS.y)))
    project.settings["quality"]["max_rejected_share"] = 0.1
    project.members(registry.add_function(lambda frame: 1 / (frame.x - frame.y)))
    vary("x", values=[1, 2])
    project.score()
    assert project.read("rejected_a").id.tolist() == [7]
    expected = 1 / (np.array([1, 2]) - rows[rows.id != 7][["y"]].to_numpy())
    assert_curves(project.read("predictions_a").what_if, [1, 2], expected)


@pytest.mark.slow
def test_labels_choose_the_members_and_an_unread_column_changes_nothing(project, registry, vary):
    project.write(ROWS.assign(unread=1.0))
    boosters = {"low": project.booster, "high": train_booster(seed=1)}
    project.members(*({"model": registry.add(b), "when": {"half": h}} for h, b in boosters.items()))
    vary("half", values=list(boosters))
    project.score()
    expected = np.transpose([each.predict(ROWS[["x", "y"]]) for each in boosters.values()])
    assert_curves(project.read("predictions_a").what_if, list(boosters), expected)
    project.settings["products"]["A"]["name"] = "flat"
    vary("unread", times=[1, 2])
    project.score()
    flat = project.read("predictions_flat")
    assert_curves(flat.what_if, [1, 2], np.transpose([flat.prediction] * 2))


@pytest.mark.slow
def test_a_csv_with_a_label_and_a_challenger_is_erased_and_withdrawn(project, vary):
    rows = ROWS.round(2).assign(truth=1.0)
    rows.to_csv(project.folder / "rows.csv", index=False, float_format="%.3f")
    project.settings["features"] |= {"source": {"format": "csv", "path": "rows.csv"}}
    project.settings["features"]["label"] = "truth"
    project.challenge(next=project.model)
    vary("x", values=GRID)
    project.score()
    assert not failed(project.challengers())
    assert "what_if" not in project.read("challengers_a")
    project.step(PruneRequest, keys={"id": ["7"]}, deletes=True)
    expected = crossed(project.booster, rows[rows.id != 7], GRID)
    assert_curves(project.read("predictions_a").what_if, GRID, expected)
    project.step(WithdrawRequest, products=["A"], deletes=True)
    assert project.read("predictions_a").empty


@pytest.mark.slow
@pytest.mark.parametrize("example", [pd.DataFrame({"tier": ["1"]}), None])
def test_a_column_of_text_gets_the_grid_as_it_was_written(project, registry, vary, example):
    class Lookup(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return model_input.tier.map({"1": 1.0, "2": 2.0, "1.10": 3.0}).fillna(0)

    signature = None if example is None else mlflow.models.infer_signature(example)
    model = registry.register(
        registry.save(mlflow.pyfunc, python_model=Lookup(), signature=signature), None
    )
    project.write(ROWS.assign(tier="1"))
    project.members({"model": model, "inputs": ["tier"]})
    vary("tier", values=["2", "1.10", "1"])
    project.score()
    assert_curves(project.read("predictions_a").what_if, [2, 1.1, 1], [[2, 3, 1]] * len(ROWS))


@pytest.mark.slow
def test_labels_in_a_curve_that_a_member_never_saw_are_judged(project, registry, vary):
    rows = ROWS.assign(tier=ROWS.id % 2 + 1)
    data = lightgbm.Dataset(rows[["x", "tier"]].astype({"tier": "category"}), rows.y)
    project.write(rows)
    project.members(registry.add(lightgbm.train({"verbose": -1}, data, 2)))
    vary("tier", times=[1, 5, 7])
    report = project.score()
    assert failed(report) == ["inputs_stable"] and not project.table("predictions_a").exists
    assert "'what_if.tier' has a label that a member never saw in 600 of 900" in str(report.checks)


def test_a_value_that_no_member_applies_to_is_the_reason(project, vary):
    project.write(ROWS)
    project.members({"model": project.model, "when": {"half": ["low", "high"]}})
    vary("half", values=["low", "hihg"])
    assert "at a value of what_if, no member applies to this row" in str(project.score().checks)


def test_a_wrong_what_if_is_refused_before_anything_is_scored(project, vary):
    project.write(ROWS)
    vary("xx", values=[1])
    with pytest.raises(InferenceError, match="'xx'"):
        project.score()
    assert not list(project.folder.glob("warehouse/scratch*"))
    findings = project.step(DoctorRequest).result["findings"]
    assert "'xx'" in str([each for each in findings if "A: what_if" in each.values()])
    vary("x", times=[float("inf")])
    with pytest.raises(ConfigError, match="Give only finite numbers"):
        project.score()
    vary("x", values=[1])
    project.settings["features"]["keep"] = ["What_If"]
    with pytest.raises(ConfigError, match="their own column 'What_If'"):
        project.score()
