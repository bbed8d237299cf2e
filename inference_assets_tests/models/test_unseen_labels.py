"""Labels that a model never saw are counted, and stop the scoring where they are most."""

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from inference_assets import InferenceError, load_ensemble, score
from inference_assets.models.bundle.contents import Bundle
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import train_booster

FRAME = pd.DataFrame({"x": np.arange(40.0), "region": np.resize(["north", "south"], 40)})
TARGET = FRAME.x + 10 * (FRAME.region == "north")
ENCODER = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["region"]), remainder="passthrough"
)
MODEL = make_pipeline(ENCODER, Ridge()).fit(FRAME, TARGET)
STOPPED = r"'region' has a label .* in 21 of 40 rows, such as 'North' where it knows 'north'"


@pytest.fixture
def uri(registry):
    return registry.add(MODEL, flavor=mlflow.sklearn, serialization_format="cloudpickle")


def respelt(count):
    return FRAME.assign(region=["North"] * count + list(FRAME.region[count:]))


def test_predict_warns_of_half_the_rows_and_stops_at_more(uri, caplog):
    ensemble = load_ensemble([uri])
    ensemble.predict(FRAME.assign(region=FRAME.region.mask(FRAME.x > 3)))
    assert "never saw" not in caplog.text
    np.testing.assert_allclose(ensemble.predict(respelt(20)), MODEL.predict(respelt(20)))
    assert "'region' has a label that a member never saw in 20 of 40 rows" in caplog.text
    with pytest.raises(InferenceError, match=STOPPED):
        ensemble.predict(respelt(21))
    accepted = load_ensemble([uri], accept=["inputs_stable"]).predict(respelt(21))
    np.testing.assert_allclose(accepted, MODEL.predict(respelt(21)))


def test_a_handful_of_rows_gets_a_warning(uri, caplog):
    assert len(load_ensemble([uri]).predict(respelt(4)[:4])) == 4
    assert "4 of 4 rows" in caplog.text


def test_a_boosters_categories_are_held_to_the_same_rule(registry):
    booster = train_booster(FRAME.astype({"region": "category"}), min_data_in_leaf=2)
    with pytest.raises(InferenceError, match=STOPPED):
        load_ensemble([registry.add(booster)]).predict(respelt(21))


def test_only_the_rows_that_a_member_scores_count(uri, caplog):
    rows = respelt(30).assign(half=np.where(FRAME.x < 30, "low", "high"))
    load_ensemble([{"model": uri, "when": {"half": "high"}}]).predict(rows)
    assert "never saw" not in caplog.text
    with pytest.raises(InferenceError, match="30 of 30 rows"):
        load_ensemble([{"model": uri, "when": {"half": "low"}}]).predict(rows)


@pytest.mark.on_arrow
def test_the_score_command_counts_one_row_and_writes_nothing_for_most(uri, command, tmp_path):
    source, output = tmp_path / "rows.csv", tmp_path / "scored.csv"
    arguments = "score", source, "--model", uri, "--output", output
    respelt(21).to_csv(source, index=False)
    code, _, said = command(*arguments)
    assert code and "'North' where it knows 'north'" in said
    assert not output.exists()
    assert command(*arguments, "--accept", "inputs_stable")[0] == 0
    respelt(1).to_csv(source, index=False)
    code, _, said = command(*arguments)
    assert code == 0 and "in 1 of 40 rows, such as 'North'" in said


@pytest.mark.slow
def test_spark_judges_the_whole_frame_and_not_a_partition(registry, spark, caplog):
    def with_kinds(rows):
        return rows.assign(kind=np.resize(["a", "b", "c"], 40), site="here")

    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [1, 2, 3]))
    model = make_pipeline(encoder, Ridge()).fit(with_kinds(FRAME), TARGET)
    uri = registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")
    ensemble = load_ensemble([{"model": uri, "when": {"site": "here"}}])
    with pytest.raises(InferenceError, match=STOPPED):
        score(spark.createDataFrame(with_kinds(respelt(21))), ensemble)
    rows = with_kinds(respelt(20))
    scored = score(spark.createDataFrame(rows), ensemble).toPandas().sort_values("x")
    np.testing.assert_allclose(scored.prediction, model.predict(rows))
    assert "'region' has a label that a member never saw in 20 of 40 rows" in caplog.text


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_date_that_an_earlier_release_published_with_an_encoder_is_scored_again(
    project, uri, monkeypatch
):
    project.members(uri)
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(products="A").assign(region="north"))
    with monkeypatch.context() as earlier:
        earlier.setattr(Bundle, "revision", ())
        project.score()
    assert [project.predict().metadata["outcome"] for _ in "12"] == ["scored", "unchanged"]


def test_behind_own_code_the_labels_that_reach_the_encoder_are_counted(registry, caplog):
    class Tidying(mlflow.pyfunc.PythonModel):
        def __init__(self, pipeline):
            self.pipeline = pipeline

        def predict(self, context, model_input, params=None):
            return self.pipeline.predict(model_input.replace({"region": {"N": "north"}}))

    signature = mlflow.models.infer_signature(FRAME)
    path = registry.save(mlflow.pyfunc, python_model=Tidying(MODEL), signature=signature)
    ensemble = load_ensemble([registry.register(path)])
    ensemble.predict(FRAME.assign(region="N"))
    assert "never saw" not in caplog.text
    ensemble.predict(respelt(3))
    assert "in 3 of 40 rows" in caplog.text
    with pytest.raises(InferenceError, match=STOPPED):
        ensemble.predict(respelt(21))


def test_a_number_that_a_step_makes_other_text_of_is_caught(registry):
    frame = pd.DataFrame({"size": np.resize([7, 8], 40)})
    as_text = FunctionTransformer(lambda rows: rows.astype(str))
    steps = as_text, OneHotEncoder(handle_unknown="ignore"), DecisionTreeRegressor()
    model = make_pipeline(*steps).fit(frame, TARGET)
    uri = registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")
    np.testing.assert_allclose(load_ensemble([uri]).predict(frame), model.predict(frame))
    with pytest.raises(InferenceError, match=r"such as '7.5' where it knows '7'"):
        load_ensemble([uri]).predict(frame.assign(size=7.5))


def test_times_in_utc_reach_an_encoder_that_was_trained_with_the_zone(registry):
    times = pd.date_range("2026-01-01", periods=2, tz="UTC")
    frame = pd.DataFrame({"at": times.repeat(20)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(frame, TARGET)
    uri = registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")
    for rows in (frame, pa.table(frame)):
        np.testing.assert_allclose(load_ensemble([uri]).predict(rows), model.predict(frame))
