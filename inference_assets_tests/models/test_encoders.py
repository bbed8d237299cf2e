"""Which labels a fitted model knows for each of its columns."""

import datetime as dt

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

from inference_assets import load_ensemble
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.encoders import with_known_labels

FRAME = pd.DataFrame(
    {
        "x": np.arange(60.0),
        "region": np.resize(["north", "south", "east"], 60),
        "month": np.resize([3, 4], 60),
    }
)
TARGET = (FRAME.x > 25).astype(int)
BOTH = {"region": ["east", "north", "south"], "month": [3, 4]}


def known(model, frame=FRAME):
    inputs = with_known_labels(model, tuple(map(Input, frame.columns)))
    return {each.name: sorted(each.known_labels.to_pylist()) for each in inputs if each.encoded}


def one_hot():
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def encoding(encoder, last=None, first=()):
    columns = make_column_transformer((encoder, ["month", "region"]), (StandardScaler(), ["x"]))
    return make_pipeline(*first, columns, last or Ridge())


MODELS = {
    "one-hot": lambda: encoding(one_hot()),
    "ordinal": lambda: encoding(OrdinalEncoder()),
    "target": lambda: encoding(TargetEncoder()),
    "imputed": lambda: encoding(make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot())),
    "union": lambda: encoding(make_union(one_hot(), OrdinalEncoder())),
    "search": lambda: GridSearchCV(encoding(one_hot()), {"ridge__alpha": [1, 2]}, cv=2),
    "target inverse": lambda: TransformedTargetRegressor(encoding(one_hot())),
    "calibrated": lambda: CalibratedClassifierCV(encoding(one_hot(), LogisticRegression()), cv=2),
    "voting": lambda: VotingClassifier([("a", encoding(one_hot(), LogisticRegression()))]),
    "passed through": lambda: make_pipeline(
        make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough"),
        make_column_transformer((one_hot(), [1, 2])),
        Ridge(),
    ),
    "histogram": lambda: HistGradientBoostingRegressor(
        categorical_features=["region", "month"], max_iter=2
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_labels_are_found_however_the_encoder_is_wrapped(name):
    model = MODELS[name]().fit(FRAME, TARGET)
    assert known(model) == BOTH
    assert known(model, FRAME[["month", "x", "region"]]) == BOTH


def test_nothing_is_known_of_a_column_that_a_step_may_have_changed():
    upper = FunctionTransformer(lambda frame: frame.astype(str).map(str.upper))
    assert known(encoding(make_pipeline(upper, one_hot())).fit(FRAME, TARGET)) == {}
    twice = encoding(make_pipeline(OrdinalEncoder(), one_hot())).fit(FRAME, TARGET)
    assert known(twice) == BOTH


def test_the_marker_that_an_imputer_replaces_is_known():
    frame = pd.DataFrame({"region": ["north", "?", "north"]})
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    model = make_pipeline(imputer, one_hot(), Ridge()).fit(frame, [1, 2, 3])
    assert known(model, frame) == {"region": ["?", "north"]}


def test_the_bundle_keeps_each_columns_labels_in_their_own_type(registry):
    columns = {
        "text": pa.array(["1.10", "é"]),
        "whole": pa.array([2**60 + 1, 3]),
        "fraction": pa.array([1.1, 2.0]),
        "flag": pa.array([False, True]),
        "day": pa.array([dt.date(2025, 1, 1), dt.date(2025, 1, 2)]),
        "time": pa.array([dt.datetime(2025, 1, 1, 8), dt.datetime(2025, 1, 2)], pa.timestamp("ns")),
    }
    frame = pa.table(columns).to_pandas()
    model = make_pipeline(one_hot(), Ridge()).fit(frame, [1, 2])
    uri = registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")
    found = {each.name: each.known_labels for each in load_ensemble([uri]).bundle.inputs}
    assert {name: each.sort() for name, each in found.items()} == {
        name: each.sort() for name, each in columns.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["OrdinalEncoder", "TargetEncoder", "CatBoostEncoder", "CountEncoder", "BinaryEncoder"]
)
def test_labels_are_found_in_category_encoders(name):
    import category_encoders

    first = getattr(category_encoders, name)(cols=["region"])
    then = make_column_transformer((one_hot(), ["month"]), remainder="passthrough")
    assert known(make_pipeline(first, then, Ridge()).fit(FRAME, TARGET)) == BOTH
