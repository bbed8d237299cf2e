"""The members' standard deviation and own predictions, against what the libraries predict."""

import statistics

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from inference_assets import load_ensemble
from inference_assets.errors import DataError, ModelError
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets_tests.registry import train_booster, training_frame

# There are more rows than one block of the kernel has.
FRAME = training_frame(20_000).assign(w=np.resize(["a", "b", "c"], 20_000))
INPUTS = FRAME[["x", "y"]]
BOOSTERS = [train_booster(seed=seed) for seed in range(3)]
OWN = np.transpose([*(each.predict(INPUTS) for each in BOOSTERS), 10 + FRAME.x])


@pytest.fixture
def uris(registry):
    return [*map(registry.add, BOOSTERS), registry.add_function(lambda frame: 10 + frame.x)]


def std_of(ensemble, frame=FRAME, faults=None):
    def score(std):
        batch = Batch(pa.record_batch(frame), ensemble.bind(list(frame)))
        return ensemble.score(batch, faults, std=std)

    without, scores = score(False), score(True)
    assert without.std is None and scores.values.equals(without.values)
    assert scores.std.type == scores.values.type
    return scores.std


def weighted_std(values, weights):
    weights = np.broadcast_to(np.abs(weights), values.shape)
    mean = np.average(values, 1, weights, keepdims=True)
    return np.average((values - mean) ** 2, 1, weights) ** 0.5


def classifier(registry, labels, seed):
    rows = training_frame(seed=seed)
    model = LogisticRegression().fit(rows, pd.qcut(rows.x, len(labels), labels).tolist())
    return model, registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")


@pytest.mark.parametrize(
    "combine, weights", [("mean", [1, 2, 0.5, 3]), ("sum", [0, -2, 1, 3]), ("median", [None] * 4)]
)
def test_members_count_by_the_size_of_their_weights(uris, combine, weights):
    members = [{"model": uri, "weight": weight} for uri, weight in zip(uris, weights, strict=True)]
    expected = weighted_std(OWN, [1 if weight is None else weight for weight in weights])
    np.testing.assert_allclose(std_of(load_ensemble(members, combine)), expected, 1e-9)


def test_only_the_members_that_score_a_row_count(uris):
    conditions = [{"w": ["a", "b"]}, {"w": "a"}, "otherwise", {"w": ["a", "b"]}]
    weights = [1, 2, 3, 4]
    ensemble = load_ensemble(
        [
            {"model": uri, "when": when, "weight": weight}
            for uri, when, weight in zip(uris, conditions, weights, strict=True)
        ]
    )
    applies = np.transpose([FRAME.w != "c", FRAME.w == "a", FRAME.w == "c", FRAME.w != "c"])
    std = std_of(ensemble).to_numpy()
    np.testing.assert_allclose(std, weighted_std(OWN, applies * weights), 1e-9, 1e-12)
    assert not std[FRAME.w == "c"].any()

    own = ensemble.predict_members(frame := FRAME.set_axis(FRAME.index[::-1]), threads=2)
    assert own.index.equals(frame.index)
    assert [f"models:/{name}@champion" for name in own] == uris
    np.testing.assert_allclose(own, np.where(applies, OWN, np.nan), 1e-12)
    assert ensemble.predict_members(FRAME[:0]).dtypes.equals(own.dtypes)
    with pytest.raises(DataError, match="'y'"):
        ensemble.predict_members(FRAME.drop(columns="y"))


def test_it_is_exact_near_a_large_value_and_rejects_a_row_where_it_overflows(registry):
    functions = [lambda f: 1e15 + 0 * f.x, lambda f: 1e15 + f.x, lambda f: 1e15 + f.y]
    first, second, third = map(registry.add_function, functions)
    ensemble = load_ensemble([first, second, {"model": third, "when": {"w": "a"}}])
    frame = pd.DataFrame({"x": [0, 1, 1, 1e200], "y": [0, 3, 3, 0.0], "w": list("aaba")})
    std = std_of(ensemble, frame, faults := Faults(1)).to_pylist()
    assert std[:3] == [0, pytest.approx(statistics.pstdev([0, 1, 3]), 1e-14), 0.5]
    assert faults.failed.tolist() == [False, False, False, True]
    assert "standard deviation" in faults.reasons[0]


def test_named_outputs_and_classes_each_have_their_own(registry, uris):
    models, classifiers = zip(*(classifier(registry, list("pqr"), s) for s in (1, 2)), strict=True)
    ensemble = load_ensemble(
        [
            *({"model": uri, "output": "level", "when": {"w": "a"}} for uri in uris[:2]),
            *({"model": uri, "output": "kind", "predict": "probability"} for uri in classifiers),
            {"model": uris[0], "output": "level", "when": {"w": "b"}},
        ]
    )
    std = pd.json_normalize(std_of(ensemble, FRAME[:3]).to_pylist())
    np.testing.assert_allclose(std.level, [OWN[0, :2].std(), 0, np.nan], 1e-9)
    shares = [model.predict_proba(INPUTS[:3]) for model in models]
    np.testing.assert_allclose(std[["kind.p", "kind.q", "kind.r"]], np.std(shares, 0), 1e-6, 1e-12)

    own = ensemble.predict_members(pa.table(FRAME[:3]))
    twice = uris[0].replace("@champion", "/1")
    assert (own.columns[0], own.columns[4]) == (f"{twice} #1", f"{twice} #2")
    np.testing.assert_allclose(own.iloc[:, 4], [np.nan, OWN[1, 0], np.nan])
    np.testing.assert_allclose(pd.DataFrame(own.iloc[:, 2].tolist())[list("pqr")], shares[0])


def test_two_classes_that_are_left_of_three_deviate_alike(registry):
    models, uris = zip(*(classifier(registry, list("pq"), s) for s in (1, 2)), strict=True)
    ensemble = load_ensemble([{"model": uri, "predict": "probability"} for uri in uris])
    stored = pa.struct(dict.fromkeys("pqr", pa.float64()))
    batch = Batch(pa.record_batch(rows := INPUTS[:5]), ensemble.bind(["x", "y"]))
    std = pd.DataFrame(ensemble.score(batch, None, stored, std=True).std.to_pylist())
    np.testing.assert_allclose(std[["p", "q"]], np.std([m.predict_proba(rows) for m in models], 0))
    assert not std.r.any()


def test_labels_stay_labels_and_have_no_deviation(registry):
    models, (one, other) = zip(*(classifier(registry, list("pq"), s) for s in (1, 2)), strict=True)
    ensemble = load_ensemble([one, {"model": other, "when": {"w": "a"}}], "vote")
    own = ensemble.predict_members(frame := FRAME[:30])
    assert own.iloc[:, 0].tolist() == models[0].predict(INPUTS[:30]).tolist()
    assert own.iloc[:, 1].dropna().tolist() == models[1].predict(INPUTS[:30:3]).tolist()
    with pytest.raises(ModelError, match="`std` needs numbers, and this ensemble gives labels"):
        std_of(ensemble, frame)
