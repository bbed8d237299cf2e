"""A pipeline on the kernel gives what the logged pipeline gives."""

import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn import ensemble as sk
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from inference_assets import InferenceError, load_ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets_tests.registry import training_frame
from inference_assets_tests.trees.oracle import quick

CITIES = ["Oslo", "Rome", "Lima", "Kyiv"]


def rows_of(count, seed, cities=CITIES, holes=0.1):
    random = np.random.default_rng(seed)
    frame = training_frame(count, seed).assign(city=random.choice(cities, count))
    frame.loc[random.random(count) < 0.3, "y"] = 0.0
    return frame.mask(random.random(frame.shape) < holes)


TRAIN, ROWS = rows_of(300, 0), rows_of(100, 1, [*CITIES, "unseen"])
TARGET = np.exp(TRAIN.x.fillna(2) / 2) + (TRAIN.y == 0) + (TRAIN.city == "Rome")
TIER = np.array(["low", "mid", "top"])[np.searchsorted([1, 2], TARGET)]


def prepared(form="dense"):
    numbers = make_pipeline(SimpleImputer(), StandardScaler(with_mean=False))
    cities = OneHotEncoder(handle_unknown="ignore", sparse_output=form == "sparse")
    both = make_column_transformer(
        (numbers, ["x", "y"]), (cities, ["city"]), sparse_threshold=float(form == "sparse")
    )
    return both.set_output(transform="pandas") if form == "pandas" else both


def boosted(kind=lgb.LGBMRegressor, **settings):
    return kind(n_estimators=8, n_jobs=1, verbose=-1, min_child_samples=5, **settings)


def log(registry, model, **options):
    options["serialization_format"] = "cloudpickle"
    return registry.add(model, flavor=mlflow.sklearn, **options)


def on_the_kernel(*members, combine="mean"):
    ensemble = load_ensemble(members, combine)
    assert {(each["engine"], each["reason"]) for each in ensemble.members} == {("kernel", None)}
    # No row can be left to the original, which the probe would call too.
    ensemble.native.predicted = None
    ensemble.native.probed = {each["model"]: False for each in ensemble.members}
    return ensemble


def as_categories(*columns):
    def convert(frame):
        return frame.astype(dict.fromkeys(columns, "category"))

    return FunctionTransformer(convert)


CASES = {
    **{
        f"{name}_{form}": (make_pipeline(prepared(form), estimator), TARGET)
        for form in ("dense", "sparse", "pandas")
        for name, estimator in {
            "lightgbm": boosted(),
            "xgboost": xgb.XGBRegressor(n_estimators=8, n_jobs=1),
            "forest": sk.RandomForestRegressor(3, random_state=0),
        }.items()
    },
    "labels": (make_pipeline(prepared(), boosted(lgb.LGBMClassifier)), TIER),
    "categories": (make_pipeline(as_categories("city"), boosted()), TARGET),
    "histogram": (
        make_pipeline(as_categories("city"), sk.HistGradientBoostingClassifier(max_iter=4)),
        TIER,
    ),
    "nested": (
        Pipeline([("first", prepared()), ("rest", make_pipeline("passthrough", None, boosted()))]),
        TARGET,
    ),
    "search": (
        GridSearchCV(
            make_pipeline(prepared(), boosted()), {"lgbmregressor__num_leaves": [2, 8]}, cv=2
        ),
        TARGET,
    ),
    "target": (
        TransformedTargetRegressor(
            make_pipeline(prepared(), boosted()), func=np.log, inverse_func=np.exp
        ),
        TARGET,
    ),
    "two_targets": (
        make_pipeline(
            prepared(),
            TransformedTargetRegressor(
                xgb.XGBRegressor(n_estimators=4, n_jobs=1), transformer=StandardScaler()
            ),
        ),
        np.column_stack([TARGET, -TARGET]),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_with_nulls_and_unseen_categories(registry, case):
    model, target = CASES[case]
    ensemble = on_the_kernel(log(registry, model.fit(TRAIN, target)), combine="none")

    @settings(quick, max_examples=4, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, 99), st.sampled_from([60, 1, 2]), st.sampled_from([0.2, 0.0]))
    def check(seed, count, holes):
        rows = rows_of(count, seed, [*CITIES, "unseen"], holes)
        got, expected = ensemble.predict(rows), model.predict(rows)
        if target is TIER:
            assert list(got) == list(expected)
        else:
            assert got.dtype == expected.dtype
            np.testing.assert_allclose(got, expected, 1e-12)

    check()


def test_words_in_a_wide_sparse_matrix(registry, monkeypatch):
    monkeypatch.setattr("inference_assets.models.inputs.transformed._CELLS_A_BLOCK", 50)
    random = np.random.default_rng(0)
    texts = [
        " ".join(f"w{n}" for n in (row % 3, *random.integers(9e4, size=40))) for row in range(150)
    ]
    model = make_pipeline(
        TfidfVectorizer(), xgb.XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1)
    )
    uri = log(registry, model.fit(texts, np.arange(150) % 3))
    ensemble = on_the_kernel({"model": uri, "inputs": ["text"], "predict": "probability"})
    got = ensemble.predict(pd.DataFrame({"text": texts}))
    np.testing.assert_allclose(got, model.predict_proba(texts), 1e-5)


def test_equal_transformers_run_once_and_others_apart(registry, monkeypatch):
    models = [
        make_pipeline(prepared(), boosted(num_leaves=leaves)).fit(TRAIN[:count], TARGET[:count])
        for leaves, count in [(3, 300), (5, 300), (5, 200)]
    ]
    expected = [model.predict(ROWS) for model in models]
    members = [{"model": log(registry, m), "output": o} for m, o in zip(models, "abb", strict=True)]
    ensemble, calls, impute = on_the_kernel(*members), [], SimpleImputer.transform
    monkeypatch.setattr(SimpleImputer, "transform", lambda *a: calls.append(1) or impute(*a))
    got = ensemble.predict(ROWS)
    assert len(calls) == 2
    np.testing.assert_allclose(got, np.column_stack([expected[0], np.mean(expected[1:], 0)]), 1e-12)


def test_rows_that_a_transformer_or_the_estimator_refuses_are_rejected_alone(registry):
    strict = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = make_pipeline(strict, sk.GradientBoostingRegressor(n_estimators=3))
    model.fit(rows_of(300, 0, holes=0), TARGET)
    ensemble, faults = on_the_kernel(log(registry, model)), Faults(100)
    batch = Batch(pa.RecordBatch.from_pandas(ROWS), ensemble.bind(list(ROWS)))
    got = ensemble.score(batch, faults).values.to_numpy(zero_copy_only=False)
    sound = (ROWS.notna().all(axis=1) & (ROWS.city != "unseen")).to_numpy()
    assert faults.failed.tolist() == list(~sound)
    np.testing.assert_allclose(got[sound], model.predict(ROWS[sound]), 1e-12)
    with pytest.raises(InferenceError, match="missing values that its transformers give"):
        ensemble.predict(ROWS[ROWS.city.isin(CITIES)])


def test_features_that_the_kernel_cannot_read_go_to_the_original(registry):
    dummies = FunctionTransformer(lambda frame: pd.get_dummies(frame))
    model = make_pipeline(dummies, sk.RandomForestRegressor(2)).fit(TRAIN, TARGET)
    ensemble = load_ensemble([log(registry, model)])
    np.testing.assert_allclose(ensemble.predict(TRAIN), model.predict(TRAIN), 1e-12)
    with pytest.raises(InferenceError, match="feature names should match"):
        ensemble.predict(TRAIN.replace("Rome", "Riga"))


def test_a_transformer_that_looks_at_other_rows_is_still_found(registry):
    centred = FunctionTransformer(lambda frame: frame[["x"]] - frame.x.mean())
    ensemble = load_ensemble([log(registry, make_pipeline(centred, boosted()).fit(TRAIN, TARGET))])
    assert ensemble.members[0]["engine"] == "kernel"
    with pytest.raises(InferenceError, match="change with the other rows of a batch"):
        ensemble.predict(ROWS)


def test_a_last_step_that_is_not_covered_says_why(registry):
    model = make_pipeline(prepared(), boosted(linear_tree=True)).fit(TRAIN, TARGET)
    ensemble = load_ensemble([log(registry, model)])
    assert ensemble.members[0]["reason"] == "it has linear leaves"
    np.testing.assert_array_equal(ensemble.predict(ROWS), model.predict(ROWS))


def test_the_value_that_lightgbm_takes_for_zero_only_if_dense_is_scored_as_it_does(registry):
    frame = pd.DataFrame({"x": np.resize([-1.0, 0.0, 1.0], 90)})
    trees = lgb.LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1)
    model = make_pipeline(FunctionTransformer(csr_matrix), trees).fit(frame, frame.x)
    uri = registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")
    ensemble, rows = load_ensemble([uri]), pd.DataFrame({"x": [float(np.float32(-1e-35)), 0.0]})
    assert ensemble.members[0]["engine"] == "kernel"
    expected = model.predict(rows)
    assert expected[0] != expected[1]
    np.testing.assert_allclose(ensemble.predict(rows), expected, 1e-9)
