import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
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
    for method in ("predict", "predict_proba"):
        uri = registry.add(model, flavor=mlflow.sklearn, pyfunc_predict_fn=method)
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
