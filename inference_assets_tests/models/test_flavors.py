"""Prophet, ONNX and Spark ML, on the real libraries, which `make test-all` installs."""

import os
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from inference_assets import InferenceError, load_ensemble, score
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import training_frame

pytestmark = pytest.mark.slow
FRAME = training_frame(60).astype(np.float32)
CLASSES = np.searchsorted([-0.5, 0.5], FRAME.x)


@pytest.fixture(scope="module")
def forecaster():
    from prophet import Prophet

    days = np.arange(120)
    history = pd.DataFrame({"ds": pd.date_range("2026-01-01", periods=120), "price": days % 5.0})
    model = Prophet(uncertainty_samples=20).add_regressor("price")
    return model.fit(history.assign(y=days + 5 * (days % 7) - 3 * history.price))


def shuffled_dates():
    """Several rows have each date, and differ in their price."""
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(8, size=40), "D")
    return pd.DataFrame({"ds": pd.Timestamp("2026-05-01") + days, "price": random.random(40)})


def one_by_one(forecaster, rows):
    return [forecaster.predict(rows[at : at + 1]).yhat[0] for at in range(len(rows))]


@pytest.mark.parametrize("is_signed", [False, True])
def test_prophet_gives_each_row_its_own_forecast(registry, forecaster, is_signed):
    rows = shuffled_dates()
    signature = infer_signature(rows, forecaster.predict(rows)) if is_signed else None
    ensemble = load_ensemble([registry.add(forecaster, flavor=mlflow.prophet, signature=signature)])
    expected = one_by_one(forecaster, rows)
    for given in (rows, rows.assign(ds=rows.ds.dt.date), rows.assign(ds=rows.ds.astype(str))):
        got = ensemble.predict(given)
        np.testing.assert_allclose(got.yhat, expected)
        assert (got.yhat_lower <= got.yhat_upper).all()


def test_prophets_are_combined_by_their_forecasts(registry, forecaster):
    uris, rows = [registry.add(forecaster, flavor=mlflow.prophet) for _ in "ab"], shuffled_dates()
    got = load_ensemble(uris, "sum").predict(rows)
    np.testing.assert_allclose(got / 2, one_by_one(forecaster, rows))


@pytest.mark.on_arrow
def test_prophet_scores_a_file(registry, forecaster, command, tmp_path):
    (rows := shuffled_dates()).to_csv(tmp_path / "rows.csv", index=False)
    uri, output = registry.add(forecaster, flavor=mlflow.prophet), tmp_path / "scored.parquet"
    code, _, said = command("score", tmp_path / "rows.csv", "--model", uri, "--output", output)
    assert code == 0, said
    got = [each["yhat"] for each in pd.read_parquet(output).prediction]
    np.testing.assert_allclose(got, one_by_one(forecaster, rows))


def as_onnx(registry, model, example, options=None, **saving):
    from skl2onnx import to_onnx

    return registry.add(to_onnx(model, example, options=options), flavor=mlflow.onnx, **saving)


@pytest.mark.parametrize(
    "example", [None, FRAME[:2], FRAME[:2].to_numpy()], ids=["none", "frame", "array"]
)
def test_an_onnx_classifier_with_the_default_zipmap(registry, example):
    model = LogisticRegression().fit(FRAME.to_numpy(), CLASSES)
    uri = as_onnx(registry, model, FRAME[:1].to_numpy(), input_example=example)
    member, expected = {"model": uri, "inputs": ["x", "y"]}, model.predict_proba(FRAME.to_numpy())
    got = load_ensemble([member]).predict(FRAME.astype(float))
    assert list(got.output_label) == list(expected.argmax(axis=1))
    np.testing.assert_allclose(pd.DataFrame(list(got.output_probability)), expected, atol=1e-5)
    chosen = load_ensemble([member | {"predict": "probability"}]).predict(FRAME)
    np.testing.assert_allclose(chosen[["0", "1", "2"]], expected, atol=1e-5)
    labels = load_ensemble([member | {"predict": "label"}]).predict(FRAME)
    assert list(labels) == list(expected.argmax(axis=1))


def test_an_onnx_pipeline_takes_each_column_by_its_name_and_type(registry):
    frame = FRAME.assign(city=np.resize(["a", "b"], 60), units=np.arange(60))
    encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    frame = frame.rename(columns={"y": "y_2"})
    model = make_pipeline(encoder, LogisticRegression()).fit(frame, np.where(CLASSES, "yes", "no"))
    uri = as_onnx(registry, model, frame[:1], {"zipmap": False})
    rows = frame.astype({"x": float}).iloc[:, ::-1]
    got = load_ensemble([uri]).predict(rows)
    np.testing.assert_allclose(list(got.probabilities), model.predict_proba(frame), atol=1e-4)
    chance = load_ensemble([{"model": uri, "predict": "probability"}])
    np.testing.assert_allclose(chance.predict(rows), model.predict_proba(frame)[:, 1], atol=1e-4)
    with pytest.raises(InferenceError, match=r"'units' is tensor.int64., which has no missing"):
        chance.predict(rows.assign(units=np.nan))


def test_an_onnx_regressor_reads_an_array_column(registry):
    model = Ridge().fit(FRAME.to_numpy(), FRAME.to_numpy() * 2)
    uri = as_onnx(registry, model, FRAME[:1].to_numpy())
    rows = pa.table({"both": FRAME.to_numpy().tolist()})
    got = load_ensemble([{"model": uri, "inputs": ["both"]}]).predict(rows)
    np.testing.assert_allclose(got, model.predict(FRAME.to_numpy()), atol=1e-5)


def test_an_onnx_classifiers_margins_are_no_probabilities(registry):
    uri = as_onnx(registry, LinearSVC().fit(FRAME.to_numpy(), CLASSES), FRAME[:1].to_numpy())
    with pytest.raises(InferenceError, match="has no predict_proba"):
        load_ensemble([{"model": uri, "inputs": ["x", "y"], "predict": "probability"}])


@pytest.mark.both_engines
def test_a_run_stores_an_onnx_classifiers_probabilities(project, registry):
    model = LogisticRegression().fit(FRAME.to_numpy(), CLASSES)
    project.members({"model": as_onnx(registry, model, FRAME[:1].to_numpy()), "inputs": ["x", "y"]})
    project.write(rows := feature_rows(products="A"))
    assert project.score().rows == len(rows)
    got = [each["output_probability"]["2"] for each in project.read("predictions_a").prediction]
    np.testing.assert_allclose(
        got, model.predict_proba(rows[["x", "y"]].to_numpy())[:, 2], atol=1e-5
    )


TABLE = training_frame(60).assign(city=np.resize(["north", "south"], 60), label=1.0 * (CLASSES > 0))


def spark_pipeline(spark, handle_invalid="keep"):
    from pyspark.ml import Pipeline, classification, feature

    stages = [
        feature.StringIndexer(inputCol="city", outputCol="code", handleInvalid=handle_invalid),
        feature.VectorAssembler(inputCols=["x", "y", "code"], outputCol="features"),
        classification.LogisticRegression(maxIter=5),
    ]
    model = Pipeline(stages=stages).fit(rows := spark.createDataFrame(TABLE))
    return model, model.transform(rows).toPandas()


def test_a_spark_pipeline_gives_labels_or_probabilities_and_knows_its_labels(registry, spark):
    model, expected = spark_pipeline(spark)
    uri = registry.add(model, flavor=mlflow.spark)
    ensemble = load_ensemble([uri])
    np.testing.assert_array_equal(ensemble.predict(TABLE), expected.prediction)
    got = load_ensemble([{"model": uri, "predict": "probability"}]).predict(TABLE)
    np.testing.assert_allclose(got, [each[1] for each in expected.probability])
    with pytest.raises(InferenceError, match="'NORTH' where it knows 'north'"):
        ensemble.predict(TABLE.assign(city="NORTH"))


def test_a_row_that_a_spark_stage_drops_is_an_error(registry, spark):
    uri = registry.add(spark_pipeline(spark, "skip")[0], flavor=mlflow.spark)
    with pytest.raises(InferenceError, match="a stage dropped the row"):
        load_ensemble([uri]).predict(TABLE.assign(city=["new", *TABLE.city[1:]]))


@pytest.mark.on_arrow
def test_the_score_command_runs_a_spark_model(registry, spark, tmp_path):
    """In a process of its own, where nothing has imported PySpark before the command."""
    model, expected = spark_pipeline(spark)
    uri = registry.add(model, flavor=mlflow.spark, signature=infer_signature(TABLE.iloc[:, :3]))
    TABLE.to_csv(source := tmp_path / "rows.csv", index=False)
    arguments = ["score", source, "--model", uri, "--output", output := tmp_path / "scored.csv"]
    ended = subprocess.run(
        [sys.executable, "-c", "from inference_assets.cli import main; main()", *arguments],
        env=os.environ | {"MLFLOW_TRACKING_URI": registry.uri, "XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    np.testing.assert_array_equal(pd.read_csv(output).prediction, expected.prediction)


@pytest.mark.both_engines
def test_a_run_scores_a_spark_model(project, registry, spark):
    model, _ = spark_pipeline(spark)
    project.members({"model": registry.add(model, flavor=mlflow.spark), "predict": "probability"})
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(products="A").assign(city="south"))
    assert project.score().rows == len(rows)
    expected = [
        each[1] for each in model.transform(spark.createDataFrame(rows)).toPandas().probability
    ]
    np.testing.assert_allclose(project.read("predictions_a").prediction, expected)


def with_vectors(spark, rows):
    """Where y is 0 and x is too, the assembler makes a sparse vector."""
    from pyspark.ml.feature import VectorAssembler

    assembler = VectorAssembler(inputCols=["x", "y", "y", "y", "y"], outputCol="features")
    return assembler.transform(spark.createDataFrame(rows.assign(y=rows.y.clip(lower=0))))


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_vector_column_is_a_spark_models_input(registry, spark, is_signed, tmp_path):
    from pyspark.ml import Pipeline, regression

    rows = with_vectors(spark, TABLE).coalesce(1)
    model = Pipeline(stages=[regression.LinearRegression(regParam=0.1)]).fit(rows)
    signature = infer_signature(rows.select("features")) if is_signed else None
    ensemble = load_ensemble([registry.add(model, flavor=mlflow.spark, signature=signature)])
    expected = model.transform(rows).toPandas().prediction
    rows.write.parquet(str(tmp_path / "rows"))
    for given in (rows.toPandas(), pq.read_table(tmp_path / "rows")):
        np.testing.assert_allclose(ensemble.predict(given), expected)
    np.testing.assert_allclose(score(rows, ensemble).toPandas().prediction, expected)


@pytest.mark.parametrize(
    ("kind", "stored"), [("spark", "delta"), ("spark", "parquet"), ("arrow", "parquet")]
)
def test_a_run_reads_a_vector_column(project, registry, spark, kind, stored):
    rows = feature_rows(products="A")
    example = pd.DataFrame({"features": [np.ones(5)]})
    project.members(registry.add_function(lambda f: f.features.map(np.sum), example=example))
    project.settings["features"]["source"]["format"] = stored
    with_vectors(spark, rows).drop("x", "y").write.format(stored).save(
        str(project.folder / "source")
    )
    assert project.score().rows == len(rows)
    got = project.read("predictions_a").prediction
    np.testing.assert_allclose(got, rows.x + 4 * rows.y.clip(lower=0))
