"""LightGBM does not store which column its labels belong to, and that is never guessed."""

import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature

from inference_assets import InferenceError, load_ensemble

RANDOM = np.random.default_rng(0)
STORE, SIZE = RANDOM.integers(3, size=(2, 400))


def trained(labels, named):
    """With `named="store"`, the labels fit the integer column as well as their own."""
    frame = pd.DataFrame({"store": STORE, "size": pd.Categorical.from_codes(SIZE, labels)})
    model = lgb.LGBMRegressor(n_estimators=10, n_jobs=1, verbose=-1)
    model.fit(frame, 10 * STORE + SIZE**2, categorical_feature=[named])
    return model, frame, frame.astype({"size": type(labels[0])})


def add(registry, model, **options):
    return registry.add(model.booster_, flavor=mlflow.lightgbm, **options)


@pytest.mark.parametrize("named", ["store", "size"])
@pytest.mark.parametrize("is_signed", [False, True])
def test_two_readings_are_refused_unless_the_frame_has_its_categories(registry, named, is_signed):
    model, frame, plain = trained([1, 2, 3], named)
    signature = infer_signature(plain) if is_signed else None
    ensemble = load_ensemble([add(registry, model, signature=signature)])
    with pytest.raises(InferenceError, match="which features its category labels belong to"):
        ensemble.predict(plain)
    np.testing.assert_allclose(ensemble.predict(frame), model.predict(frame), 1e-9)


@pytest.mark.parametrize("named", ["store", "size"])
@pytest.mark.parametrize("labels", [["1", "2", "3"], [0.5, 1.0, 2.0], ["s", "m", "l"]])
def test_a_signature_tells_by_the_type_of_the_labels(registry, named, labels):
    model, frame, plain = trained(labels, named)
    ensemble = load_ensemble([add(registry, model, signature=infer_signature(plain))])
    assert ensemble.members[0]["engine"] == "kernel"
    np.testing.assert_allclose(ensemble.predict(plain), model.predict(frame), 1e-9)


@pytest.mark.parametrize("named", ["store", "size"])
def test_an_input_example_tells_by_its_values(registry, named):
    model, frame, plain = trained([1, 2, 3], named)
    uri = add(registry, model, signature=infer_signature(plain), input_example=plain[:20])
    np.testing.assert_allclose(load_ensemble([uri]).predict(plain), model.predict(frame), 1e-9)


def test_labels_that_equal_their_codes_need_no_telling(registry):
    model, frame, plain = trained([0, 1, 2], "store")
    got = load_ensemble([add(registry, model)]).predict(plain)
    np.testing.assert_allclose(got, model.predict(frame), 1e-9)
