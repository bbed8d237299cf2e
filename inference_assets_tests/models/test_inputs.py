from decimal import Decimal

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mlflow.models import infer_signature
from sklearn.linear_model import LinearRegression

from inference_assets import InferenceError, load_ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets_tests.registry import train_booster, training_frame

ROWS = training_frame(50, seed=9)
# Linear leaves are a way to send the same kind of model through pyfunc.
BOTH_ENGINES = pytest.mark.parametrize("linear_tree", [False, True], ids=["kernel", "pyfunc"])


def load_on(linear_tree, uri):
    ensemble = load_ensemble([uri])
    assert ensemble.members[0]["engine"] == ("pyfunc" if linear_tree else "kernel")
    return ensemble


@BOTH_ENGINES
@pytest.mark.parametrize("signed", [True, False])
def test_columns_bind_by_name(registry, linear_tree, signed):
    booster = train_booster(linear_tree=linear_tree)
    uri = registry.add(booster, signature=infer_signature(ROWS) if signed else None)
    shuffled = ROWS.assign(extra=object(), X=1.0)[["extra", "y", "X", "x"]]
    got = load_on(linear_tree, uri).predict(shuffled)
    np.testing.assert_allclose(got, booster.predict(ROWS), 1e-9)


@pytest.mark.parametrize(
    "types", [("int32", "float32"), ("int64", "float32"), ("int32", "int32"), ("float32",) * 2]
)
def test_columns_that_are_converted_together_keep_their_values(types):
    given = [2**24 + 1, None, -3], [0.5, 7, None]
    columns = [pa.array(each).cast(to, safe=False) for each, to in zip(given, types, strict=True)]
    rows = pa.record_batch([*columns, pa.array([1, 2, 3], types[1])], names=["a", "b", "c"])
    binding = {Input("a", "double"): "a", Input("b"): "b", Input("c"): "c"}
    for part in rows, rows.slice(1), rows.slice(3):
        batch = Batch(part, binding)
        for wanted, name in binding.items():
            expected = np.array(part[name].to_pylist(), float)
            np.testing.assert_array_equal(batch.numbers(wanted), expected, strict=True)
        assert batch.finite_columns == {name for name in "abc" if not part[name].null_count}


def test_a_model_without_names_asks_for_them(registry):
    booster = train_booster(training_frame().to_numpy(), target=training_frame().x)
    uri = registry.add(booster, signature=infer_signature(ROWS.to_numpy()))
    with pytest.raises(InferenceError, match="`inputs`"):
        load_ensemble([uri])
    ensemble = load_on(False, {"model": uri, "inputs": ["x", "y"]})
    np.testing.assert_allclose(ensemble.predict(ROWS[["y", "x"]]), booster.predict(ROWS), 1e-9)


def test_inputs_can_rename_the_columns_of_a_signature(registry):
    model = LinearRegression().fit(ROWS, ROWS.x - ROWS.y)
    uri = registry.add(model, flavor=mlflow.sklearn, signature=infer_signature(ROWS))
    ensemble = load_ensemble([{"model": uri, "inputs": ["p", "q"]}])
    np.testing.assert_allclose(
        ensemble.predict(ROWS.set_axis(["p", "q"], axis=1)), model.predict(ROWS)
    )


@BOTH_ENGINES
def test_decimals_big_integers_and_booleans_are_cast_with_their_nulls(registry, linear_tree):
    frame = training_frame(columns=["price", "count", "flag"])
    booster = train_booster(frame.mask(frame > 1.5), linear_tree=linear_tree)
    table = pa.table(
        {
            "price": pa.array([Decimal("0.07"), None, Decimal("-1.25")], pa.decimal128(10, 2)),
            "count": [None, 2**53 + 1, -1],
            "flag": [True, False, None],
        }
    )
    typed = pd.DataFrame([[0.07, np.nan, 1], [np.nan, 2.0**53, 0], [-1.25, -1, np.nan]])
    ensemble = load_on(linear_tree, registry.add(booster, signature=infer_signature(frame)))
    np.testing.assert_allclose(ensemble.predict(table), booster.predict(typed), 1e-9)


def test_a_decimal_becomes_the_nearest_double(registry):
    texts = [f"{cents / 100:.2f}" for cents in range(2000)]
    table = pa.table({"x": pa.array(map(Decimal, texts), pa.decimal128(10, 2)), "y": [0.0] * 2000})
    got = load_ensemble([registry.add_function(lambda frame: frame.x)]).predict(table)
    assert got.tolist() == list(map(float, texts))


def test_a_null_does_not_turn_its_batch_mates_integers_into_doubles(registry):
    uri = registry.add_function(lambda f: f.n % 2, example=pd.DataFrame({"n": [1], "m": [1]}))
    table = pa.table({"n": [2**53 + 1, None, 4], "m": [1, 1, None]})
    np.testing.assert_array_equal(load_ensemble([uri]).predict(table), [1, np.nan, 0])


def test_a_value_matters_only_to_the_members_that_score_its_row(registry):
    uri = registry.add_function(lambda frame: frame.n, example=pd.DataFrame({"n": [1]}))
    ensemble = load_ensemble([{"model": uri, "when": {"half": "low"}}])
    got = ensemble.predict(pa.table({"n": [3.0, 2.5], "half": ["low", "high"]}))
    np.testing.assert_array_equal(got, [3, np.nan])
    with pytest.raises(InferenceError, match="takes it as long"):
        ensemble.predict(pa.table({"n": [2.5], "half": ["low"]}))


@BOTH_ENGINES
@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], [30, 10, 20, 5]])
@pytest.mark.parametrize("signed", [True, False])
def test_categories_score_alike_in_any_batch(registry, linear_tree, labels, signed):
    plain = training_frame().assign(kind=np.resize(labels[:3], 400))
    booster = train_booster(plain.astype({"kind": "category"}), linear_tree=linear_tree)
    ensemble = load_on(
        linear_tree, registry.add(booster, signature=infer_signature(plain) if signed else None)
    )
    rows = ROWS.assign(kind=np.resize(labels, 50))
    expected = booster.predict(rows.astype({"kind": "category"}))
    np.testing.assert_allclose(ensemble.predict(rows), expected, 1e-9)
    only_one = rows.kind == labels[2]
    np.testing.assert_allclose(ensemble.predict(rows[only_one]), expected[only_one], 1e-9)
    scores = ensemble.score(Batch(pa.record_batch(rows), ensemble.bind(list(rows))))
    assert scores.unseen_labels.counts == {"kind": 12}


@BOTH_ENGINES
def test_odd_names_work_and_an_ambiguous_one_is_refused(registry, linear_tree):
    frame = training_frame(columns=["a b", "a.b", "prix_€"])
    booster = train_booster(frame, linear_tree=linear_tree)
    unsigned = load_on(linear_tree, registry.add(booster))
    np.testing.assert_allclose(unsigned.predict(frame), booster.predict(frame), 1e-9)
    with pytest.raises(InferenceError, match="'a b', 'a_b'"):
        unsigned.predict(frame.assign(a_b=0.0))
    signed = load_on(linear_tree, registry.add(booster, signature=infer_signature(frame)))
    np.testing.assert_allclose(signed.predict(frame.assign(a_b=0.0)), booster.predict(frame), 1e-9)


def test_rows_that_cannot_be_bound_are_explained(registry):
    ensemble = load_ensemble([registry.add(train_booster(training_frame(columns=["price", "y"])))])
    for rows, message in [
        (ROWS.rename(columns={"x": "prices"}), r"needs the column 'price'.*mean 'prices'"),
        (ROWS.assign(price="dear"), "'price' is string"),
        (ROWS.to_numpy(), "Polars DataFrame or an Arrow table"),
    ]:
        with pytest.raises(InferenceError, match=message):
            ensemble.predict(rows)


def test_no_rows_give_no_predictions(registry):
    assert load_ensemble([registry.add(train_booster())]).predict(ROWS[:0]).shape == (0,)
