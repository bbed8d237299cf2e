import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

import inference_assets
from inference_assets.trees.driver import BLOCK_ROWS
from inference_assets.trees.forest import Forest, Nodes
from inference_assets.trees.pack import pack
from inference_assets.trees.packed import PackedForests
from inference_assets.trees.read import read_forest
from inference_assets.trees.verify import disagreement
from inference_assets_tests.trees.oracle import (
    AWKWARD,
    assert_matches,
    kernel_predictions,
    make_data,
    quick,
    train_lightgbm,
)

ALL = [0, 1, 2, 3, 4, 5]
ROWS = make_data(99, 2 * BLOCK_ROWS + 77, missing=0.1)[0]
COLUMNS = list(ROWS.T)


@pytest.fixture(scope="module")
def mixed():
    """Models of every library and strategy, each with the shared columns that it reads."""
    x, y = make_data(rows=3000, missing=0.1)
    return [
        (train_lightgbm(x, y, 7, [4, 5], objective="poisson"), ALL),
        (xgboost.XGBRegressor(n_estimators=5).fit(x[:, [3, 0]], y), [3, 0]),
        (ExtraTreesRegressor(3, random_state=0).fit(x[:, [5, 1, 0]], y), [5, 1, 0]),
        (train_lightgbm(x[:, ::-1], y, num_leaves=256, zero_as_missing=True), ALL[::-1]),
        (train_lightgbm(x, y > 1.5, 3, [5], objective="binary", num_leaves=60), ALL),
        (train_lightgbm(x, y, 3, [4, 5], num_leaves=500), ALL),
        (xgboost.XGBRegressor(n_estimators=3, max_depth=16).fit(x, y), ALL),
        (train_lightgbm(x, y, num_leaves=128), ALL),
    ]


@pytest.fixture(scope="module")
def packed(mixed):
    return pack([read_forest(model) for model, _ in mixed], [inputs for _, inputs in mixed])


@pytest.fixture(scope="module")
def expected(mixed, packed):
    return packed.predict(COLUMNS, np.arange(len(mixed)))


def test_a_mixed_pack_matches_each_library_on_every_cpu(mixed, packed, expected, every_cpu):
    predictions = packed.predict(COLUMNS, np.arange(len(mixed)))
    np.testing.assert_array_equal(predictions, expected)
    for (model, inputs), own in zip(mixed, predictions, strict=True):
        assert disagreement(read_forest(model), own, model.predict(ROWS[:, inputs])) is None


@quick
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([0, 1, 7, 8, 9, 255, 256, 257, BLOCK_ROWS, BLOCK_ROWS + 1]),
    members=st.lists(st.integers(0, 7), max_size=8),
)
def test_batch_row_order_and_other_members_change_nothing(packed, expected, seed, size, members):
    chosen = np.random.default_rng(seed).permutation(len(ROWS))[:size]
    members = np.array(members, int)
    columns = list(ROWS[chosen].T)
    np.testing.assert_array_equal(packed.predict(columns, members), expected[members][:, chosen])

    weights = np.linspace(-1, 2, len(members))
    total = packed.weighted_sum(columns, members, weights)
    np.testing.assert_array_equal(total, packed.weighted_sum(COLUMNS, members, weights)[chosen])
    np.testing.assert_allclose(total, weights @ expected[members][:, chosen], atol=1e-12)


@pytest.mark.parametrize("trees", [3, 30, 120])
def test_many_thresholds_on_one_feature(trees):
    """Several lanes, then a scale of the model's own, then too many for the sweep."""
    x, y = make_data(rows=2000, missing=0.1)
    model = ExtraTreesRegressor(trees, max_leaf_nodes=200, random_state=0).fit(x[:, :1], y)
    assert len(np.unique(assert_matches(model).nodes.cuts)) > 150 * trees


NORMAL = np.random.default_rng(0).normal(size=900)
THRESHOLDS = {
    "one": [0.0],
    "only infinite": [-np.inf, np.inf],
    "normal": NORMAL,
    "long tails": np.append(np.exp(5 * NORMAL), -np.exp(NORMAL)),
    "every magnitude": np.append(10.0 ** np.arange(-323, 309), -(10.0 ** np.arange(-323, 309))),
    "denormal": 5e-324 * np.arange(-40, 40),
    "neighbouring doubles": np.add.outer([-3.0, 1, 1.5], np.arange(300) * 2.0**-51).ravel(),
    "far from zero": [-np.inf, -1e300, *(1.7e9 + NORMAL), 1e300, np.inf],
}


@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_value_is_ranked_exactly_however_the_thresholds_lie(name, every_cpu):
    """Each tree adds one if the value is above its threshold, and a missing value is above all."""
    cuts = np.unique(THRESHOLDS[name])
    stumps = Nodes(
        left=np.column_stack([3 * np.arange(len(cuts)) + 1, np.full((len(cuts), 2), -1)]).ravel(),
        right=np.column_stack([3 * np.arange(len(cuts)) + 2, np.full((len(cuts), 2), -1)]).ravel(),
        feature=np.zeros(3 * len(cuts), int),
        missing_right=np.ones(3 * len(cuts), bool),
        value=np.tile([0.0, 0, 1], len(cuts)),
        cover=np.ones(3 * len(cuts)),
        cut_start=(np.arange(3 * len(cuts) + 1) + 2) // 3,
        cuts=cuts,
        roots=3 * np.arange(len(cuts)),
    )
    forest = Forest("xgboost", 1, None, {}, True, True, stumps, adds_in_float32=True)
    beside = [np.nextafter(cuts, side) for side in (-np.inf, np.inf)]
    values = np.concatenate([cuts, *beside, NORMAL, AWKWARD, [np.nan, -np.nan, np.inf, -np.inf]])
    expected = np.where(np.isnan(values), len(cuts), np.searchsorted(cuts, values))
    np.testing.assert_array_equal(kernel_predictions([forest], values[:, None])[0], expected)


@pytest.mark.parametrize("leaves", [16, 17, 40, 64, 65])
def test_float32_leaves_keep_every_bit_at_each_tree_size(leaves, every_cpu):
    x, y = make_data(rows=2000)
    options = {"max_leaves": leaves, "max_depth": 0, "grow_policy": "lossguide"}
    model = xgboost.XGBRegressor(n_estimators=6, **options).fit(x, np.log(y))
    forest = read_forest(model)
    assert forest.nodes.tree_sizes().max() == leaves
    np.testing.assert_array_equal(kernel_predictions([forest], ROWS)[0], model.predict(ROWS))


@pytest.mark.parametrize("levels", [40, 60, 120])
def test_big_lopsided_trees(levels):
    """A long spine above a bushy part leaves the least room in a piece."""
    x = np.arange(600.0 + levels)[:, None]
    y = np.append(np.arange(600.0), 1e3 * 4.0 ** np.arange(levels - 12))
    model = DecisionTreeRegressor().fit(x[: len(y)], y)
    assert model.get_n_leaves() > 256 and model.get_depth() > levels - 12
    forest = read_forest(model)
    np.testing.assert_array_equal(kernel_predictions([forest], x)[0], model.predict(x))


def test_models_whose_thresholds_fill_several_scales():
    x, y = make_data()
    models = [
        ExtraTreesRegressor(4, max_leaf_nodes=200, random_state=seed).fit(x[:, :1], y)
        for seed in range(12)
    ]
    predictions = kernel_predictions([read_forest(model) for model in models], ROWS[:, :1])
    np.testing.assert_allclose(predictions, [m.predict(ROWS[:, :1]) for m in models], rtol=1e-14)


def test_swept_models_alone_give_the_same_in_their_larger_blocks(packed, expected):
    np.testing.assert_array_equal(packed.predict(COLUMNS, np.array([0, 1, 4])), expected[[0, 1, 4]])


def test_columns_that_no_chosen_member_reads_may_be_absent(packed, expected):
    columns = [COLUMNS[0], None, None, COLUMNS[3]]
    np.testing.assert_array_equal(packed.predict(columns, np.array([1])), expected[[1]])


@pytest.mark.parametrize(
    ("columns", "member", "error", "message"),
    [
        ([None, *COLUMNS[1:]], 0, ValueError, "column 0 is absent"),
        (COLUMNS[:3], 0, ValueError, "column 3 is absent"),
        ([COLUMNS[0], COLUMNS[1][:5], *COLUMNS[2:]], 0, ValueError, "column 1 has shape"),
        ([None] * 6, 0, ValueError, "at least one column"),
        (COLUMNS, 8, IndexError, "pack of 8 models"),
        (COLUMNS, -1, IndexError, "pack of 8 models"),
    ],
)
def test_bad_input_never_reaches_the_kernel(packed, columns, member, error, message):
    with pytest.raises(error, match=message):
        packed.predict(columns, np.array([member]))


def test_inputs_must_cover_every_feature(mixed):
    with pytest.raises(ValueError, match="one column for each feature"):
        pack([read_forest(mixed[0][0])], [[0, 1]])


def test_a_pack_survives_saving_and_pickling(packed, expected, tmp_path):
    packed.save(tmp_path / "pack")
    loaded = PackedForests.load(tmp_path / "pack")
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_array_equal(copy.predict(COLUMNS, np.arange(8)), expected)


def test_threads_can_share_a_pack(packed, expected):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda m: packed.predict(COLUMNS, np.array([m]))[0], range(8)))
    np.testing.assert_array_equal(results, expected)


def test_a_worker_scores_from_a_zip_without_any_model_library(packed, expected, tmp_path):
    root = Path(inference_assets.__file__).parent.parent
    archive = shutil.make_archive(tmp_path / "code", "zip", root, "inference_assets")
    packed.save(tmp_path)
    np.save(tmp_path / "rows.npy", ROWS)
    script = f"""
import sys
sys.path.insert(0, {archive!r})
sys.modules.update(dict.fromkeys(["lightgbm", "xgboost", "sklearn", "pandas", "mlflow"]))
import numpy as np, pathlib
from inference_assets.trees import packed
assert ".zip" in packed.__file__
loaded = packed.PackedForests.load(pathlib.Path())
np.save("out.npy", loaded.predict(list(np.load("rows.npy").T), np.arange(8)))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
