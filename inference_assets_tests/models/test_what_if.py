import zlib
from unittest.mock import patch

import mlflow.sklearn
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from inference_assets import load_ensemble
from inference_assets.config.what_if import WhatIf
from inference_assets.errors import ConfigError, DataError, ModelError
from inference_assets.models import what_if as blocks
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.curves import check_what_if, task_curves
from inference_assets_tests.registry import train_booster, training_frame
from inference_assets_tests.trees.oracle import quick

INPUTS = ["x", "y", "size"]
SIZES = ["s", "m", "l"]


def items(rows=300, seed=5):
    frame = training_frame(rows, seed)
    frame["size"] = pd.Categorical(np.resize([*SIZES, None], rows), SIZES)
    return frame.assign(shop=np.resize(["a", "b", "a", "c", "b"], rows), unused=1.0)


def crossed(predict, frame, columns, values=None, times=None):
    """The right value: the rows with each value in turn, as a user would make them."""

    def column(name, each):
        if times:
            return frame[name] * each
        is_category = frame[name].dtype == "category"
        return pd.Series(each, frame.index, frame[name].dtype if is_category else None)

    frames = (frame.assign(**{n: column(n, each) for n in columns}) for each in values or times)
    return np.column_stack([predict(each) for each in frames])


@pytest.fixture(scope="module")
def boosters():
    return [train_booster(items(400, seed)[INPUTS], seed) for seed in range(2)]


@pytest.fixture(scope="module")
def ensembles(shared_registry, boosters, tmp_path_factory):
    def load(members, **options):
        with patch("inference_assets.models.bundle.loading.user_cache", lambda: cache):
            return load_ensemble(members, **options)

    registry, cache, frame = shared_registry, tmp_path_factory.mktemp("cache"), training_frame()
    mlflow.set_tracking_uri(registry.uri)
    one, other = (registry.add(booster) for booster in boosters)
    for shop, booster in zip("ab", boosters, strict=True):
        registry.add(booster, f"curve_{shop}")
    yes = registry.add(train_booster(target=frame.x > frame.y, objective="binary"))
    trees = make_pipeline(StandardScaler(), GradientBoostingRegressor(n_estimators=5))
    pickled = {"flavor": mlflow.sklearn, "serialization_format": "cloudpickle"}
    pipeline = registry.add(trees.fit(frame, frame.x * frame.y), **pickled)
    function = registry.add_function(lambda f: f.x * f.y + f.x.abs())
    by_shop = [{"model": one, "when": {"shop": "a"}}, {"model": other, "when": {"shop": "b"}}]
    by_size = [{"model": one, "when": {"size": "s"}}, {"model": other, "when": "otherwise"}]
    return {
        "weights": load([{"model": one, "weight": 0.3}, other, yes]),
        "median": load([one, other, yes], combine="median"),
        "when": load(by_shop),
        "when varies": load(by_size),
        "column": load(["models:/curve_{shop}@champion"]),
        "mixed": load([*by_shop, pipeline, function]),
    }


KINDS = ["weights", "median", "when", "when varies", "column", "mixed"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "grid"),
    [
        (["x"], {"values": [0.5, -1, 2, 0.5, 0]}),
        (["x", "y"], {"times": [1.5, 1, -0.5]}),
        (["size"], {"values": ["l", None, "s", "l"]}),
        (["unused"], {"values": [1, 2]}),
    ],
)
def test_curves_are_the_predictions_of_the_crossed_rows(ensembles, kind, columns, grid):
    ensemble, frame = ensembles[kind], items()
    expected = crossed(ensemble.predict, frame, columns, **grid)
    np.testing.assert_array_equal(ensemble.what_if(frame, columns, **grid), expected)


@quick
@given(values=st.lists(st.floats(-3, 3) | st.just(np.nan), min_size=1, max_size=70))
def test_curves_are_the_librarys_own(ensembles, boosters, values):
    frame = items(200).assign(shop="a")
    expected = crossed(lambda rows: boosters[0].predict(rows[INPUTS]), frame, ["x"], values)
    np.testing.assert_array_equal(ensembles["when"].what_if(frame, "X", np.array(values)), expected)


@pytest.mark.parametrize("kind", ["when", "mixed"])
def test_blocks_and_threads_change_nothing(ensembles, kind, monkeypatch):
    ensemble, frame, factors = ensembles[kind], items(2500), [1.1, 0.9, 1.0]
    expected = crossed(ensemble.predict, frame, ["x"], times=factors)
    np.testing.assert_array_equal(ensemble.what_if(frame, "x", times=factors, threads=1), expected)
    monkeypatch.setattr(blocks, "MOST_CURVE_VALUES", 2)
    monkeypatch.setattr(blocks, "_BYTES_A_BLOCK", 20_000)
    np.testing.assert_array_equal(ensemble.what_if(frame, "x", times=factors, threads=2), expected)


def test_the_frame_may_be_of_any_kind_and_need_not_have_the_column(ensembles):
    polars = pytest.importorskip("polars")
    ensemble, frame = ensembles["weights"], items(5)
    expected, lacking = crossed(ensemble.predict, frame, ["x"], [1, -1]), frame.drop(columns="x")
    for given_as in (lacking, pa.table(lacking), polars.from_pandas(lacking)):
        np.testing.assert_array_equal(ensemble.what_if(given_as, "x", [1, -1]), expected)
    assert ensemble.what_if(frame[:0], "x", [1, -1]).shape == (0, 2)


def test_a_curve_passes_through_the_prediction_of_a_row_of_narrow_types(registry):
    """XGBoost splits at values that it has seen, so a scaler's last bit decides the side."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": random.integers(90, 99, 300) / 10, "y": random.integers(9, size=300)}
    )
    frame = frame.astype({"x": np.float32, "y": np.int16})
    model = make_pipeline(StandardScaler(), xgb.XGBRegressor(n_estimators=4, n_jobs=1))
    model.fit(frame, frame.x * frame.y)
    pickled = {"flavor": mlflow.sklearn, "serialization_format": "cloudpickle"}
    ensemble, expected = load_ensemble([registry.add(model, **pickled)]), model.predict(frame)
    for columns in "x", "y", ["x", "y"]:
        curves = ensemble.what_if(frame, columns, times=[2, 1, 0.5])
        np.testing.assert_array_equal(curves[:, 1], expected)
    for name, grid in ("x", np.arange(90, 99) / 10), ("y", np.arange(9.0)):
        own = np.searchsorted(grid.astype(np.float32), frame[name])
        curves = ensemble.what_if(frame, name, grid)
        np.testing.assert_array_equal(curves[frame.index, own], expected)


def test_a_factor_of_one_leaves_a_column_of_any_type_as_it_is(registry):
    class Spelling(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            column = model_input.x
            return [zlib.crc32(f"{column.dtype} {each!r}".encode()) for each in column]

    path = registry.save(mlflow.pyfunc, python_model=Spelling())
    ensemble = load_ensemble([{"model": registry.register(path), "inputs": ["x"]}])
    narrow = (np.array([1, 7], dtype) for dtype in (np.int8, np.uint8, np.int16, np.float32))
    for column in *narrow, [2**53 + 1, 7], [True, False], ["007", "1.10"], pd.Categorical([3, 1]):
        frame = pd.DataFrame({"x": column})
        curves = ensemble.what_if(frame, "x", times=[1, 0.5, 1])
        assert curves[:, 0].tolist() == curves[:, 2].tolist() == Spelling().predict(None, frame)


def test_a_model_of_text_gets_the_grid_as_a_csv_file_would_hold_it(registry, command, tmp_path):
    training = pd.DataFrame({"x": ["1.1", "1.10", "2", "2.0"]})
    encoded = make_pipeline(OneHotEncoder(), LinearRegression()).fit(training, [1, 2, 3, 4])
    prices = dict(zip(training.x, encoded.predict(training), strict=True))
    pickled = {"flavor": mlflow.sklearn, "serialization_format": "cloudpickle"}
    signed = registry.add_function(lambda f: f.x.map(prices), example=training)
    source, output = tmp_path / "rows.csv", tmp_path / "out.parquet"
    for model in signed, registry.add(encoded, **pickled):
        score = "score", source, "--model", model, "--output", output, "--what-if"
        for cells in ["2"], ["2", "1.10"]:
            source.write_text("\n".join(["x", *cells]))
            assert command(*score, "x=1.1,1.10,2,2.0")[0] == 0
            for curve in pd.read_parquet(output).what_if:
                assert [point["prediction"] for point in curve] == list(prices.values())
        assert command(*score, "x*=1")[0] == 0
        curves = pd.read_parquet(output).what_if
        assert [point["prediction"] for (point,) in curves] == [prices["2"], prices["1.10"]]


def test_a_column_of_integers_takes_any_value_that_the_model_does(ensembles, registry):
    ensemble, frame = ensembles["weights"], items(5).assign(x=np.int8(1))
    for grid in [1, 300], [0.5, 2]:
        expected = crossed(ensemble.predict, frame, ["x"], grid)
        np.testing.assert_array_equal(ensemble.what_if(frame, "x", grid), expected)
    cents = pd.DataFrame({"x": [100, 250]})
    signed = load_ensemble([registry.add_function(lambda f: [[x] for x in f.x], example=cents)])
    assert signed.what_if(cents, "x", times=[2, 1]).tolist() == [[200, 100], [500, 250]]
    with pytest.raises(ConfigError, match="takes 'x' as whole numbers, and `times` would make"):
        signed.what_if(cents, "x", times=[1, 1.1])


@pytest.mark.parametrize(
    "column",
    [np.array(["l", np.nan], object), pd.array(["l", None], "string"), pa.array(["l", None])],
)
def test_a_grid_may_be_a_column_with_missing_values(ensembles, column):
    ensemble, frame = ensembles["weights"], items(5)
    expected = crossed(ensemble.predict, frame, ["size"], ["l", None])
    np.testing.assert_array_equal(ensemble.what_if(frame, "size", column), expected)


def test_a_model_gets_no_more_crossed_rows_than_its_batch_size(registry):
    member = registry.add_function(lambda f: f.x + 100 * (len(f) > 7))
    ensemble = load_ensemble([member], scoring={"batch_size": 7})
    grid = list(range(20))
    assert ensemble.what_if(training_frame(3), "x", grid).tolist() == [grid] * 3


@pytest.mark.parametrize("combine", ["sum", "none"])
def test_a_member_that_reads_no_varied_column_answers_once_a_row(registry, tmp_path, combine):
    bill, frame = tmp_path / "bill", training_frame(6).assign(shop=[*"aabbab"])

    def service(rows):
        with bill.open("a") as file:
            file.write("." * len(rows))
        return rows.y * 2

    paid, other = registry.add_function(service, example=frame[["y"]]), lambda f: f.x + f.y
    members = [{"model": paid, "when": {"shop": "a"}}]
    members += [{"model": registry.add_function(other), "when": {"shop": "b"}}]
    # With a limit on tasks, no member is probed.
    ensemble = load_ensemble(members, combine=combine, scoring={"max_tasks": 1})
    grid = list(range(21))
    expected = crossed(lambda f: np.where(f.shop == "a", f.y * 2, other(f)), frame, ["x"], grid)
    np.testing.assert_array_equal(ensemble.what_if(frame, "x", grid), expected)
    assert len(bill.read_text()) == 3


def test_unseen_labels_count_as_in_the_crossed_rows(ensembles):
    with pytest.raises(DataError, match="'size' has a label that a member never saw in 20 of 20"):
        ensembles["weights"].what_if(items(10).assign(size="xl"), "x", [0, 1])
    with pytest.raises(DataError, match="never saw in 20 of 30"):
        ensembles["weights"].what_if(items(10), "size", ["S", "M", "l"])


@pytest.mark.parametrize(
    ("column", "grid", "message"),
    [
        ("x", {}, "either `values`, or `times`"),
        ("x", {"values": [1], "times": [1]}, "either `values`, or `times`"),
        ("x", {"values": []}, "has no values"),
        ("x", {"values": range(1001)}, "from 1 to 1,000"),
        ("x", {"values": range(10**12)}, "from 1 to 1,000"),
        ("x", {"values": 3}, "Give a list"),
        ("x", {"values": [1, "a"]}, "only numbers, only text"),
        ("x", {"values": np.ones((2, 2))}, "only numbers, only text"),
        ("x", {"values": ["cheap"]}, "values that what_if gives 'x'.*Correct the grid"),
        ("x", {"times": [1, np.inf]}, "only finite numbers"),
        ("shop", {"times": [2]}, "does not hold numbers"),
        ("shoq", {"values": [1]}, "the features lack. Did you mean 'shop'"),
        ([], {"values": [1]}, "no column is named"),
    ],
)
def test_a_wrong_grid_is_refused(ensembles, column, grid, message):
    with pytest.raises((ConfigError, DataError), match=message):
        ensembles["when"].what_if(items(5), column, **grid)


@pytest.mark.parametrize("function", [lambda f: f.x.astype(str), lambda f: {"a": f.x, "b": f.y}])
def test_a_prediction_that_is_not_one_number_is_refused(registry, function):
    with pytest.raises(ConfigError, match="needs a prediction that is one number"):
        load_ensemble([registry.add_function(function)]).what_if(training_frame(3), "x", [1])


def test_a_run_refuses_a_grid_that_no_member_can_take(ensembles):
    ensemble, columns = ensembles["weights"], list(items())
    about = ensemble.bind(columns), columns, pa.float64()
    check_what_if(ensemble, WhatIf.of("size", ["s", None]), *about)
    with pytest.raises(ConfigError, match=r"the values .?XL.?, which no member was trained on"):
        check_what_if(ensemble, WhatIf.of("size", ["s", "XL"]), *about)
    with pytest.raises(ConfigError, match=r"what_if gives 'x': .*'1O'.*Correct the grid"):
        check_what_if(ensemble, WhatIf.of("x", ["9", "1O"]), *about)


def test_a_task_rejects_only_the_rows_whose_curve_fails(registry):
    def fragile(frame):
        if (frame.x == 4).any():
            raise ValueError("four is too many")
        return 1 / (frame.x - 6)

    ensemble = load_ensemble([{"model": registry.add_function(fragile), "when": {"y": 0}}])
    rows = pa.record_batch({"x": [4.0, 1.0, 2.0, 3.0, 5.0, 1.0], "y": [0.0] * 5 + [1.0]})
    batch, faults = Batch(rows, ensemble.bind(["x", "y"])), Faults(10)
    ensemble.score(batch, faults, pa.float64())
    what_if = WhatIf.of("x", times=[2, 1])
    curves = task_curves(ensemble, what_if, batch, faults, pa.float64())
    assert curves.values[[1, 4]].tolist() == [[-1 / 4, -1 / 5], [1 / 4, -1]]
    assert faults.failed.tolist() == [True, False, True, True, False, False]
    own, raised, infinite = (faults.reasons[code] for code in faults.codes[faults.failed])
    assert "four is too many" in own and "what_if" not in own
    assert "four is too many" in raised and raised.startswith("at a value of what_if")
    assert infinite == "at a value of what_if, the prediction is NaN or infinite"
    with pytest.raises(ModelError, match="four is too many"):
        ensemble.what_if(rows[2:3], "x", times=[2])
