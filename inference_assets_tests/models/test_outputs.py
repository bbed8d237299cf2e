import datetime as dt
from decimal import Decimal

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from sklearn.linear_model import LogisticRegression

from inference_assets import load_ensemble, score
from inference_assets.errors import InferenceError
from inference_assets_tests.registry import training_frame

ROWS = training_frame(40, seed=1).assign(side=np.resize(["left", "right", "other"], 40))
SIGNS = np.where(ROWS.x > 0, "up", "down")


@pytest.mark.parametrize(
    ("function", "combine", "spark_type", "expected"),
    [
        (lambda f: np.where(f.x > 0, "up", "down"), "mean", "string", SIGNS.tolist()),
        (lambda f: f.x > 0, "none", "boolean", (ROWS.x > 0).tolist()),
        (lambda f: f.x > 0, "mean", "double", (ROWS.x > 0).astype(float).tolist()),
        (lambda f: 2**60 + (f.x > 0), "mean", "bigint", (2**60 + (ROWS.x > 0)).tolist()),
        (
            lambda f: f.to_numpy(np.float32),
            "mean",
            "array<float>",
            ROWS[["x", "y"]].to_numpy(np.float32).tolist(),
        ),
    ],
)
def test_a_lone_output_keeps_its_type(spark, registry, function, combine, spark_type, expected):
    ensemble = load_ensemble([registry.add_function(function)], combine)
    assert ensemble.predict(ROWS).tolist() == expected
    scored = score(spark.createDataFrame(ROWS), ensemble)
    assert scored.dtypes[-1] == ("prediction", spark_type)
    assert [row.prediction for row in scored.collect()] == expected


def test_named_outputs_of_members_that_cannot_overlap(spark, registry):
    left = registry.add_function(lambda f: pd.DataFrame({"word": "l", "size": f.x}))
    right = registry.add_function(lambda f: [{"word": "r", "count": 3} for _ in range(len(f))])
    ensemble = load_ensemble(
        [{"model": left, "when": {"side": "left"}}, {"model": right, "when": {"side": "right"}}]
    )
    assert ensemble.predict(ROWS).word.tolist()[:3] == ["l", "r", None]
    scored = score(spark.createDataFrame(ROWS), ensemble)
    assert scored.dtypes[-1][1] == "struct<word:string,size:double,count:bigint>"
    got = [row.prediction and tuple(row.prediction) for row in scored.collect()[:3]]
    assert got == [("l", ROWS.x[0], None), ("r", None, 3), None]


def test_class_labels_and_the_probabilities_of_three_classes(registry):
    model = LogisticRegression().fit(ROWS[["x", "y"]], ROWS.side)
    of_labels = infer_signature(ROWS[["x", "y"]], np.arange(40, dtype=np.int32))
    for method, signed in (("predict", None), ("predict_proba", of_labels)):
        uri = registry.add(model, flavor=mlflow.sklearn, pyfunc_predict_fn=method, signature=signed)
        expected = getattr(model, method)(ROWS[["x", "y"]])
        np.testing.assert_array_equal(load_ensemble([uri]).predict(ROWS), expected)


def test_text_cannot_be_combined(registry):
    words = [registry.add_function(lambda frame: ["a"] * len(frame)) for _ in range(2)]
    with pytest.raises(InferenceError, match="does not return numbers"):
        load_ensemble(words).predict(ROWS)
    with pytest.raises(InferenceError, match="combine: none"):
        load_ensemble(words, "none")


def test_an_output_of_the_wrong_length_is_an_error(registry):
    with pytest.raises(InferenceError, match="2 values for 40 rows"):
        load_ensemble([registry.add_function(lambda frame: ["a", "b"])]).predict(ROWS)


@pytest.mark.parametrize(
    ("function", "output"),
    [
        (lambda f: [[x] for x in f.x], None),
        (lambda f: [[x] for x in f.x], [[0.5]]),
        (lambda f: [np.array(x) for x in f.x], None),
        (lambda f: [Decimal(x) for x in f.x], None),
        (lambda f: [{"score": x} for x in f.x], [{"score": 0.5}]),
    ],
)
def test_one_number_a_row_is_a_double_however_it_is_wrapped(registry, function, output):
    got = load_ensemble([registry.add_function(function, output=output)]).predict(ROWS)
    assert (got.dtype, got.tolist()) == (np.float64, ROWS.x.tolist())


def test_a_large_whole_number_is_never_rounded(registry):
    def large(frame):
        return 2**60 + (frame.x > 0).to_numpy()

    declared_long = registry.add_function(large, output=np.array([1]))
    assert load_ensemble([declared_long]).predict(ROWS).tolist() == large(ROWS).tolist()
    declared_double = registry.add_function(large, output=np.array([1.0]))
    with pytest.raises(InferenceError, match="too large for a double"):
        load_ensemble([declared_double]).predict(ROWS)


def test_a_tuple_holds_columns_and_a_squeezed_vector_one_row(registry):
    pair = registry.add_function(lambda f: (f.x.to_numpy(), f.y.to_numpy()))
    got = load_ensemble([pair], scoring={"batch_size": 2}).predict(ROWS)
    assert got.to_dict("list") == {"output_0": ROWS.x.tolist(), "output_1": ROWS.y.tolist()}
    squeezed = registry.add_function(lambda f: f.to_numpy().squeeze())
    got = load_ensemble([squeezed], scoring={"batch_size": 39}).predict(ROWS)
    np.testing.assert_array_equal(got, ROWS[["x", "y"]])


@pytest.mark.parametrize("value", [{}, dt.timedelta(1)])
def test_an_output_that_delta_lacks_is_named(spark, registry, value):
    uri = registry.add_function(lambda f: [{"x": x, "extra": value} for x in f.x])
    with pytest.raises(InferenceError, match=r"prediction\.extra as .* Delta cannot store"):
        score(spark.createDataFrame(ROWS), load_ensemble([uri]))
