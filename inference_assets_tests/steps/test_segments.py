import datetime as dt
import shutil

import numpy as np
import pandas as pd
import pytest

from inference_assets.errors import ConfigError, DataError
from inference_assets.steps.evaluation.verdicts import challenger_verdicts
from inference_assets.steps.messages import PruneRequest
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster
from inference_assets_tests.traces import files_with

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
WEST, RARE = "o'West \\", "Zuleika's island"


@pytest.fixture
def evaluate(project, evaluate):
    def by_segments(rows, *segments):
        project.settings["quality"]["segments"] = list(segments)
        return evaluate(rows[[*project.settings["features"]["key"], "day", "truth"]])

    return by_segments


def regional(count=300):
    rows = feature_rows(count, products="A").assign(truth=lambda rows: rows.x + 10)
    rows["Region"] = np.resize(np.array(["East", "East", WEST, None], object), count)
    rows.loc[:2, "Region"] = RARE
    return rows


def errors(project, segment, ensemble="champion"):
    rows = project.read("segment_evaluations", "metric")
    own = rows[(rows.segment == segment) & (rows.ensemble == ensemble) & (rows.metric == "mae")]
    values = [None if pd.isna(value) else value for value in own.segment_value]
    assert len(set(values)) == len(values)
    return dict(zip(values, own.value, strict=True))


def expected_errors(model, rows):
    error = np.abs(model.predict(rows[["x", "y"]]) - rows.truth)
    means = {name: error[rows.Region == name].mean() for name in ("East", WEST)}
    return pytest.approx(means | {None: error[rows.Region.isna()].mean()})


def test_a_challenger_is_judged_on_each_value_as_it_was_scored(project, registry, evaluate, kind):
    name = f"by_region_on_{kind}"  # Both engines' tests share one registry.
    rows, other = regional(), train_booster(seed=1, learning_rate=0.3)
    old, new = (model.predict(rows[["x", "y"]]) for model in (project.booster, other))
    rows["truth"] = np.where(rows.Region == WEST, old, new)
    project.write(rows.drop(columns="truth"))
    project.members(registry.add(project.booster, name))
    project.challenge(next=registry.add(other, name))
    project.settings["products"]["A"]["ensemble"]["members"] = [f"models:/{name}/1"]
    project.score()
    project.challengers()
    evaluate(rows)
    overall = project.read("evaluations", ["ensemble", "metric"])
    assert not project.table("segment_evaluations").exists
    project.settings["quality"]["segments"] = ["region"]
    assert project.score().metadata["outcome"] == "unchanged"
    found = project.challengers().metadata
    assert found["next/outcome"] == "unchanged"
    assert found["next/versions"] == f"{name}: 2 (the champion has 1)"

    project.write(rows.drop(columns="truth").assign(Region="East"))
    report = evaluate(rows, "region")
    pd.testing.assert_frame_equal(project.read("evaluations", ["ensemble", "metric"]), overall)
    assert errors(project, "region") == expected_errors(project.booster, rows)
    assert errors(project, "region", "next") == expected_errors(other, rows)
    assert report.warnings == [
        "3 labelled rows are in no segment of 'region', since fewer than 10 share their value."
    ]
    assert not files_with(["Zuleika"], project.folder / "warehouse")
    (verdict,) = challenger_verdicts(project.engine.storage(project.config), DAY, NEXT_DAY)
    outcomes = [(each.value, each.outcome) for each in verdict.segments]
    assert outcomes == [(WEST, "worse"), ("East", "better"), (None, "better")]
    assert verdict.overall.outcome == "better" and not verdict.should_promote
    assert report.metadata["next/verdict"].endswith(f"It is worse where region is {WEST}.")
    assert report.metadata["next/advice"].endswith(f"move {name} from version 1 to 2.")
    assert report.metadata["segments"][0]["next is"] == "worse"

    project.settings["products"]["A"]["quality"] = {"segments": []}
    assert "segments" not in evaluate(rows, "region").metadata
    assert project.read("segment_evaluations", "metric").empty


@pytest.mark.slow
def test_values_are_spelt_alike_and_unfit_columns_are_refused(project, evaluate):
    rows = regional(240).assign(
        flag=np.resize([True, False], 240),
        size=np.resize([1, 20], 240),
        price=np.resize([0.5, 1e7], 240),
        opened=np.resize([dt.date(2020, 1, 2), dt.date(2021, 3, 4)], 240),
        items=[[1]] * 240,
    )
    project.write(rows.drop(columns="truth"))
    project.settings["quality"]["segments"] = ["Regoin"]
    assert "no column 'Regoin'" in project.features().warnings[0]
    project.score()
    for name, message in [("Regoin", "Did you mean 'Region'"), ("x", "more than 200 values")]:
        with pytest.raises(DataError, match=message):
            evaluate(rows, name)
    with pytest.raises(DataError, match="'items' is array"):
        evaluate(rows, "items")
    with pytest.raises(ConfigError, match=r"'ID' is in features\.key"):
        evaluate(rows, "ID")
    assert not project.table("evaluations").exists

    spellings = {
        "flag": {"true", "false"},
        "size": {"1", "20"},
        "price": {"0.5", "1.0E7"},
        "opened": {"2020-01-02", "2021-03-04"},
        "HALF": {"low", "high"},
    }
    assert not evaluate(rows, *spellings).warnings
    assert {name: set(errors(project, name)) for name in spellings} == spellings


def test_a_value_that_belongs_to_one_person_with_many_rows_is_not_stored(project, evaluate):
    rows = regional(120).assign(id=np.arange(120) // 20, item=np.arange(120) % 20)
    project.write(rows.assign(Region=np.where(rows.id == 0, RARE, "East")))
    project.settings["features"]["key"] = ["id", "item"]
    project.score()
    (warning,) = evaluate(rows, "Region").warnings
    assert warning.startswith("20 labelled rows") and warning.endswith("a single 'id'.")
    assert list(errors(project, "Region")) == ["East"]
    assert not files_with(["Zuleika"], project.folder / "warehouse")


@pytest.mark.slow
def test_a_date_is_evaluated_after_an_erasure_and_after_its_features_are_pruned(project, evaluate):
    project.write_parquet((rows := regional()).drop(columns="truth"))
    project.score()
    evaluate(rows, "Region")
    pruned = project.step(PruneRequest, deletes=True, keys={"id": ["1"]}).result
    assert "segment_evaluations" in [each["name"] for each in pruned["tables"]]
    assert not pruned["problems"]
    rows = rows[rows.id != 1]
    assert "these are the present ones" in evaluate(rows, "Region").warnings[0]
    assert errors(project, "Region") == expected_errors(project.booster, rows)

    project.step(PruneRequest, deletes=True, before=NEXT_DAY, also=["features"])
    shutil.rmtree(project.folder / "files")
    assert "features.keep" in evaluate(rows, "Region", "half").warnings[0]
    assert errors(project, "Region") == expected_errors(project.booster, rows)
    evaluate(rows[:200], "Region", "half")  # Other labels, of which the old segments say nothing.
    assert set(project.read("segment_evaluations", "metric").segment) == {"half"}
