import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mlflow.models import infer_signature

from inference_assets import InferenceError, load_ensemble
from inference_assets_tests.registry import training_frame
from inference_assets_tests.trees.oracle import quick

catboost = pytest.importorskip("catboost")

SETTINGS = {"iterations": 10, "thread_count": 1, "verbose": False, "allow_writing_files": False}
CATEGORIES = ["city", "shop", "member"]


def rows_of(count, seed, holes, extra=0):
    """As a table holds them, and as CatBoost is given them."""
    random = np.random.default_rng(seed)
    frame = training_frame(count, seed).assign(
        city=random.choice(["Oslo", "Köln", "7", "new"][: 3 + extra], count),
        shop=10 * random.integers(3 + extra, size=count),
        member=random.random(count) < 0.5,
    )
    nulls = pd.DataFrame(random.random(frame.shape) < holes, columns=frame.columns)
    table = pa.table(
        {name: pa.array(frame[name].to_numpy(), mask=nulls[name].to_numpy()) for name in frame}
    )
    own = {name: frame[name].astype(object).mask(nulls[name], "nan") for name in CATEGORIES}
    return table, frame.mask(nulls).assign(**own)


TABLE, TRAIN = rows_of(300, 0, 0.1)
TARGET = TRAIN.x.fillna(3) + (TRAIN.city == "nan") + 2 * (TRAIN.shop == 10) + (TRAIN.member == 1)


@pytest.mark.parametrize("is_signed", [False, True])
def test_text_and_integer_categories_with_nulls(registry, is_signed):
    model = catboost.CatBoostRegressor(cat_features=CATEGORIES, **SETTINGS).fit(TRAIN, TARGET)
    signature = infer_signature(TABLE.drop_null().to_pandas()) if is_signed else None
    ensemble = load_ensemble([registry.add(model, flavor=mlflow.catboost, signature=signature)])

    @settings(quick, max_examples=8, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, 99), st.sampled_from([50, 1]), st.sampled_from([0.2, 0.0, 1.0]))
    def check(seed, count, holes):
        table, frame = rows_of(count, seed, holes, extra=1)
        for rows in (table, table.to_pandas()):
            np.testing.assert_array_equal(ensemble.predict(rows), model.predict(frame))

    check()
    with pytest.raises(InferenceError, match="'shop'"):
        ensemble.predict(TABLE.to_pandas().assign(shop=0.5))


def test_a_classifier_gives_probabilities_or_labels(registry):
    tiers = np.array(["low", "mid", "top"])[np.searchsorted([1, 2], TARGET)]
    model = catboost.CatBoostClassifier(cat_features=CATEGORIES, **SETTINGS).fit(TRAIN, tiers)
    uri = registry.add(model, flavor=mlflow.catboost)
    got = load_ensemble([{"model": uri, "predict": "probability"}]).predict(TABLE)
    np.testing.assert_array_equal(got[["low", "mid", "top"]], model.predict_proba(TRAIN))
    for member in (uri, {"model": uri, "predict": "label"}):
        assert list(load_ensemble([member]).predict(TABLE)) == list(model.predict(TRAIN).ravel())


def test_a_time_and_a_signature_with_more_columns_are_taken_as_catboost_takes_them(registry):
    rows = training_frame(50).assign(at=pd.date_range("2026-01-01", periods=50), city="Oslo")
    model = catboost.CatBoostRegressor(cat_features=["city"], **SETTINGS).fit(rows, np.arange(50))
    rows["id"] = range(50)
    uri = registry.add(model, flavor=mlflow.catboost, signature=infer_signature(rows))
    np.testing.assert_array_equal(load_ensemble([uri]).predict(rows), model.predict(rows))


def test_independent_labels_are_not_taken_for_classes(registry):
    rows = training_frame(50)
    model = catboost.CatBoostClassifier(loss_function="MultiLogloss", **SETTINGS)
    uri = registry.add(model.fit(rows, (rows > 0).astype(int)), flavor=mlflow.catboost)
    got = load_ensemble([{"model": uri, "predict": "probability"}]).predict(rows)
    np.testing.assert_array_equal(got, model.predict_proba(rows))


# CatBoost takes a rare label for one that it never saw, so here the marker is the commonest.
HOLED_TABLE, HOLED = rows_of(300, 0, 0.5)


def filled_with(marker):
    frame = HOLED.assign(city=HOLED.city.replace("nan", marker))
    model = catboost.CatBoostRegressor(cat_features=CATEGORIES, **SETTINGS)
    model.fit(frame, 50 * (frame.city == marker))
    assert (model.predict(frame) != model.predict(HOLED)).any()
    return frame, model


@pytest.mark.parametrize("marker", ["None", "<NA>"])
def test_a_null_is_the_text_that_pandas_made_of_it_in_training(registry, marker):
    frame, model = filled_with(marker)
    got = load_ensemble([registry.add(model, flavor=mlflow.catboost)]).predict(HOLED_TABLE)
    np.testing.assert_array_equal(got, model.predict(frame))


def test_a_null_is_refused_where_the_model_knows_a_filler(registry):
    frame, model = filled_with("Unknown")
    ensemble = load_ensemble([registry.add(model, flavor=mlflow.catboost)])
    with pytest.raises(InferenceError, match=r"'city' is null.*'Unknown'.*Fill the nulls"):
        ensemble.predict(HOLED_TABLE)
    filled = HOLED_TABLE.set_column(2, "city", pa.array(frame.city))
    np.testing.assert_array_equal(ensemble.predict(filled), model.predict(frame))
