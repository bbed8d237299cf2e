from unittest.mock import patch

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from inference_assets.trees import curves, driver, pack_sweep
from inference_assets.trees.pack import pack
from inference_assets.trees.read import read_model
from inference_assets_tests.trees.oracle import AWKWARD, make_data, quick, train_lightgbm

ROWS = make_data(99, 700, missing=0.1)[0]
# No tree splits on this column, and the others are those of `make_data`.
UNUSED = 6


@pytest.fixture(scope="module")
def models():
    """Every way of laying out and adding up, each with its library's own predictions."""
    x, y = make_data(rows=1500, missing=0.1)
    exact = [
        train_lightgbm(x, y, 30, [4, 5]),
        train_lightgbm(x, y, num_leaves=300, zero_as_missing=True),
        xgboost.XGBRegressor(n_estimators=17, max_depth=5).fit(x, y),
        xgboost.XGBRegressor(n_estimators=3, max_depth=9).fit(x, y),
    ]
    linked = [
        train_lightgbm(x, y, 7, [5], objective="poisson"),
        train_lightgbm(x, y > 1.5, 6, objective="binary"),
    ]
    forests = [read_model(model).single() for model in exact + linked]
    classes = RandomForestClassifier(3, random_state=0).fit(x, np.digitize(y, [1, 2]))
    return exact, linked, [*forests, *read_model(classes, "predict_proba").forests]


@pytest.fixture(scope="module")
def packs(models):
    forests = models[-1]
    swept = pack(forests, [range(6)] * len(forests))
    with patch.object(pack_sweep, "MOST_SPLITS_ON_AVERAGE", 20):
        return swept, pack(forests, [range(6)] * len(forests))


def crossed_columns(rows, varied):
    """`varied` gives a column's values, by rows or for all of them."""
    shape = len(next(iter(varied.values()))), len(rows)
    columns = [*rows.T, np.zeros(len(rows))]
    return [np.broadcast_to(varied.get(at, own), shape) for at, own in enumerate(columns)]


def assert_as_crossed(models, packs, columns):
    exact, linked, forests = models
    members, flat = np.arange(len(forests)), [column.ravel() for column in columns]
    expected = packs[0].predict(flat, members)
    weights = np.linspace(0.5, 2, len(members))
    # These few rows would otherwise be crossed, or fit one block.
    fewest = {"_FEWEST_ROWS_BY_STRETCHES": 1, "_FEWEST_ROWS_BY_VALUES": 1}
    with patch.multiple(curves, **fewest), patch.object(driver, "BLOCK_ROWS", 256):
        for packed in packs:
            np.testing.assert_array_equal(packed.predict(columns, members), expected)
        total = packs[0].weighted_sum(columns, members, weights)
    np.testing.assert_array_equal(total, packs[0].weighted_sum(flat, members, weights))
    sample = slice(None, None, 1 + len(flat[0]) // 500)
    matrix = np.column_stack(flat[:UNUSED])[sample]
    for model, own in zip(exact, expected, strict=False):
        np.testing.assert_array_equal(own[sample], model.predict(matrix))
    for model, own in zip(linked, expected[len(exact) :], strict=False):
        np.testing.assert_allclose(own[sample], model.predict(matrix), rtol=1e-14)


def telling_values(models, column):
    """The thresholds on a column, the numbers next to them, and the awkward ones."""
    nodes = [forest.nodes for forest in models[-1]]
    cuts = np.concatenate([n.cuts[np.repeat(n.feature, n.cut_counts()) == column] for n in nodes])
    cuts = cuts[np.abs(cuts) < 1e30]
    beside = [np.nextafter(cuts, side) for side in (-np.inf, np.inf)]
    return np.concatenate([cuts, *beside]), [*AWKWARD, np.nan, np.nan, *range(40)]


@quick
@given(
    seed=st.integers(0, 1000),
    varied=st.sets(st.integers(0, UNUSED), min_size=1, max_size=3),
    values=st.sampled_from([1, 2, 21, 63, 64, 65]),
    rows=st.sampled_from([1, 31, 33, 256, 513]),
    is_sorted=st.booleans(),
)
def test_a_grid_gives_the_bits_of_the_crossed_rows(
    models, packs, seed, varied, values, rows, is_sorted
):
    random, grids = np.random.default_rng(seed), {}
    for column in varied:
        thresholds, others = telling_values(models, column)
        pool = [*random.permutation(thresholds)[:60], *random.choice(others, 20)]
        grid = random.choice(pool, values)
        grids[column] = (np.sort(grid) if is_sorted else grid)[:, np.newaxis]
    assert_as_crossed(models, packs, crossed_columns(ROWS[:rows], grids))


@pytest.mark.parametrize("varied", [[0], [1, 3], [5], [UNUSED]])
def test_each_row_may_have_values_of_its_own(models, packs, varied):
    factors = np.array([[1.0], [0.5], [-1.0], [1.0], [2.0]])
    own = {at: factors * ROWS[:, at % UNUSED] for at in varied}
    assert_as_crossed(models, packs, crossed_columns(ROWS, own))


def test_every_cpu_gives_the_same_curves(models, packs, every_cpu):
    grids = {0: np.linspace(-2, 2, 40)[:, np.newaxis], 5: np.arange(40.0)[:, np.newaxis]}
    assert_as_crossed(models, packs, crossed_columns(ROWS[:530], grids))


def test_a_grid_that_all_rows_share_is_not_swept_value_by_value(packs):
    columns = crossed_columns(ROWS, {0: np.linspace(-2, 2, 21)[:, np.newaxis]})
    with patch.object(driver, "compiled", wraps=driver.compiled) as compiled:
        packs[0].predict(columns, np.array([0]))
    kernels = [call.args[0].__name__ for call in compiled.call_args_list]
    assert kernels == ["emit_narrow", "emit_narrow", "emit_curves"]
