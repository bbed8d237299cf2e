import dataclasses
import subprocess
import sys

import lightgbm as lgb
import mlflow
import numpy as np
import pytest
import xgboost as xgb
from mlflow.models import infer_signature
from sklearn import ensemble as sk

from inference_assets import InferenceError, load_ensemble
from inference_assets.models.bundle import candidates
from inference_assets.models.ensemble import Ensemble
from inference_assets_tests.registry import train_booster, training_frame

TRAIN, ROWS = training_frame(), training_frame(200, seed=9)
TARGET = np.exp(TRAIN.x / 2) + TRAIN.y**2
NOISE = np.random.default_rng(0).exponential(size=200)
PICKLED = {"serialization_format": "cloudpickle"}
LGB_TYPES = ["collections.OrderedDict", "lightgbm.basic.Booster", "lightgbm.sklearn.LGBMRegressor"]


def lgbm(**settings):
    return lgb.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1, **settings)


def stopped_lightgbm():
    stop = [lgb.early_stopping(3, verbose=False)]
    return lgbm().fit(TRAIN, TARGET, eval_set=[(ROWS, NOISE)], callbacks=stop)


def stopped_xgboost():
    model = xgb.XGBRegressor(n_estimators=20, early_stopping_rounds=3, n_jobs=1)
    return model.fit(TRAIN, TARGET, eval_set=[(ROWS, NOISE)], verbose=False)


CASES = {
    "booster": (mlflow.lightgbm, train_booster, {}),
    "zero_as_missing": (mlflow.lightgbm, lambda: train_booster(zero_as_missing=True), {}),
    "tweedie": (mlflow.lightgbm, lambda: train_booster(target=TARGET, objective="tweedie"), {}),
    "binary": (mlflow.lightgbm, lambda: train_booster(target=TARGET > 2, objective="binary"), {}),
    "skops": (
        mlflow.lightgbm,
        lambda: lgbm().fit(TRAIN, TARGET),
        {"skops_trusted_types": LGB_TYPES},
    ),
    "cloudpickle": (mlflow.lightgbm, lambda: lgbm().fit(TRAIN, TARGET), PICKLED),
    "stopped_lightgbm": (mlflow.sklearn, stopped_lightgbm, PICKLED),
    "stopped_xgboost": (mlflow.xgboost, stopped_xgboost, {}),
    "stopped_xgboost_booster": (mlflow.xgboost, lambda: stopped_xgboost().get_booster(), {}),
    "xgboost_gamma": (
        mlflow.xgboost,
        lambda: xgb.XGBRegressor(n_estimators=9, objective="reg:gamma", n_jobs=1).fit(
            TRAIN, TARGET
        ),
        {},
    ),
    "forest": (mlflow.sklearn, lambda: sk.RandomForestRegressor(5).fit(TRAIN, TARGET), PICKLED),
    "histogram_poisson": (
        mlflow.sklearn,
        lambda: sk.HistGradientBoostingRegressor(loss="poisson", max_iter=9).fit(TRAIN, TARGET),
        PICKLED,
    ),
    "probability": (
        mlflow.sklearn,
        lambda: sk.ExtraTreesClassifier(5).fit(TRAIN, TARGET > 2),
        {**PICKLED, "pyfunc_predict_fn": "predict_proba"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_gives_what_the_logged_model_gives(registry, case):
    flavor, train, options = CASES[case]
    if case == "skops":
        pytest.importorskip("skops")
    uri = registry.add(train(), flavor=flavor, signature=infer_signature(TRAIN), **options)
    rows = ROWS.mask(ROWS > 1.5).mask(ROWS.abs() < 0.1, 0.0)
    ensemble = load_ensemble([uri])
    assert (ensemble.members[0]["engine"], ensemble.members[0]["reason"]) == ("kernel", None)
    logged = np.asarray(mlflow.pyfunc.load_model(uri).predict(rows)).reshape(len(rows), -1)[:, -1]
    np.testing.assert_allclose(ensemble.predict(rows), logged, 1e-5 if "xgb" in case else 1e-9)


def test_libraries_and_feature_sets_mix(registry):
    one = train_booster(TRAIN[["y"]])
    other = sk.RandomForestRegressor(3).fit(TRAIN[["y", "x"]], TARGET)
    uris = [registry.add(one), registry.add(other, flavor=mlflow.sklearn, **PICKLED)]
    expected = one.predict(ROWS[["y"]]) + other.predict(ROWS[["y", "x"]])
    np.testing.assert_allclose(load_ensemble(uris, "sum").predict(ROWS), expected, 1e-9)


def test_a_signature_in_single_precision_rounds_before_the_trees(registry):
    booster, single = train_booster(), TRAIN.astype("float32")
    ensemble = load_ensemble([registry.add(booster, signature=infer_signature(single))])
    cuts = booster.trees_to_dataframe().threshold.dropna().to_numpy()
    rows = ROWS[: len(cuts)].assign(x=cuts, y=cuts)
    assert ensemble.members[0]["engine"] == "kernel"
    np.testing.assert_allclose(
        ensemble.predict(rows), booster.predict(rows.astype("float32")), 1e-9
    )


def test_linear_leaves_fall_back_and_say_why(registry):
    booster = train_booster(linear_tree=True)
    ensemble = load_ensemble([registry.add(booster)])
    assert "linear" in ensemble.members[0]["reason"]
    np.testing.assert_array_equal(ensemble.predict(ROWS), booster.predict(ROWS))


def test_a_wrong_packing_is_caught_and_the_original_runs(registry, monkeypatch):
    def shifted(model, method):
        (forest,) = (trees := read_model(model, method)).forests
        nodes = dataclasses.replace(forest.nodes, cuts=np.nextafter(forest.nodes.cuts, np.inf))
        return dataclasses.replace(trees, forests=(dataclasses.replace(forest, nodes=nodes),))

    read_model, booster = candidates.read_model, train_booster()
    monkeypatch.setattr(candidates, "read_model", shifted)
    ensemble = load_ensemble([registry.add(booster)])
    assert "the kernel differs" in ensemble.members[0]["reason"]
    np.testing.assert_array_equal(ensemble.predict(ROWS), booster.predict(ROWS))


def test_the_kernel_refuses_a_null_where_the_library_does(registry):
    model = sk.GradientBoostingRegressor(n_estimators=5).fit(TRAIN, TARGET)
    ensemble = load_ensemble([registry.add(model, flavor=mlflow.sklearn, **PICKLED)])
    assert ensemble.members[0]["engine"] == "kernel"
    with pytest.raises(InferenceError, match="missing values in 'y'"):
        ensemble.predict(ROWS.assign(y=ROWS.y.mask(ROWS.y > 1)))


def test_models_that_bring_a_module_of_the_same_name_each_run_their_own(registry, tmp_path):
    uris = []
    for factor in (1, 100):
        module = tmp_path / str(factor) / "shared_name.py"
        module.parent.mkdir()
        module.write_text(f"FACTOR = {factor}")
        uris.append(
            registry.add_function(
                lambda frame: frame.x * __import__("shared_name").FACTOR, code_paths=[str(module)]
            )
        )
    ensemble = load_ensemble(uris, "sum")
    for _ in range(2):
        np.testing.assert_allclose(ensemble.predict(ROWS), 101 * ROWS.x)


def test_a_model_that_changes_its_input_does_not_harm_the_next(registry):
    vandal = registry.add_function(lambda frame: frame.x.to_numpy().__imul__(0))
    ensemble = load_ensemble([vandal, registry.add_function(lambda frame: frame.x)], "sum")
    np.testing.assert_array_equal(ensemble.predict(ROWS), ROWS.x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda frame: frame, r"shape \(200, 2\)"),
        (lambda frame: frame.x[:1], r"shape \(1,\)"),
        (lambda frame: ["high"] * len(frame), "does not return numbers"),
        (lambda frame: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_combined_model_that_gives_no_number_a_row_is_named(registry, function, message):
    members = [registry.add_function(lambda frame: function(frame)), registry.add(train_booster())]
    with pytest.raises(InferenceError, match=f"models:/model_.*{message}"):
        load_ensemble(members).predict(ROWS)


def test_an_estimator_keeps_to_the_threads_it_is_given(registry):
    model = lgbm(linear_tree=True).fit(TRAIN, TARGET).set_params(n_jobs=64)
    ensemble = Ensemble(load_ensemble([registry.add(model, **PICKLED)]).folder, threads=1)
    ensemble.predict(ROWS)
    assert ensemble.native.loaded(0).native.n_jobs == 1


def test_packed_trees_score_without_mlflow_spark_or_dagster(registry):
    booster = train_booster()
    script = """
import sys, pathlib, pyarrow
from inference_assets.scoring.task import Ensemble
print(Ensemble(pathlib.Path(sys.argv[1])).predict(pyarrow.table({"x": [0.5], "y": [1.5]}))[0])
print({"mlflow", "pyspark", "dagster", "lightgbm", "xgboost", "sklearn"} & set(sys.modules))"""
    command = [sys.executable, "-c", script, load_ensemble([registry.add(booster)]).folder]
    value, imported = subprocess.check_output(command, text=True).splitlines()
    assert float(value) == pytest.approx(booster.predict([[0.5, 1.5]])[0], 1e-9)
    assert imported == "set()"
