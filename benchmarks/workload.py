"""Seeded rows, and distinct models trained on them. Models are cached under `.cache/`.

Every model has its own sample of rows, so no two share their thresholds: the kernel's hard case.
"""

import os
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import xgboost
from sklearn.ensemble import RandomForestRegressor

FEATURES = tuple(f"x{position}" for position in range(32))
TREES = 100
TRAINING_ROWS = 10_000
# In messy rows these features hold integer codes, with this many categories each.
CATEGORY_COUNTS = {28: 4, 29: 12, 30: 30, 31: 100}
MISSING_SHARE = 0.1
# The demand models take this feature as the change of price. They train on few rows, to be cheap.
PRICE = FEATURES[0]
DEMAND_TRAINING_ROWS = 2000
# This sets the share of splits that are on the price.
PRICE_EFFECT = 52
CACHE = Path(__file__).resolve().parent.parent / ".cache" / "benchmarks"


def make_rows(count: int, seed: int = 0, *, messy: bool = False) -> np.ndarray:
    """Rows by features. Messy rows have 4 categorical features and 10% missing values."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, len(FEATURES)))
    if messy:
        for feature, categories in CATEGORY_COUNTS.items():
            rows[:, feature] = random.integers(categories, size=count)
        rows[random.random(rows.shape) < MISSING_SHARE] = np.nan
    return rows


def make_table(count: int, seed: int = 0, *, messy: bool = False) -> pa.Table:
    """The same rows in Arrow, with missing values as nulls."""
    columns = make_rows(count, seed, messy=messy).T
    return pa.table([pa.array(column, from_pandas=True) for column in columns], names=FEATURES)


def price_grid(count: int) -> list[float]:
    """Evenly spaced prices that span 95% of those in training."""
    return np.linspace(-2, 2, count).tolist()


def crossed(table: pa.Table, prices: np.ndarray) -> pa.Table:
    """Repeat each row for each of its prices, which are given as rows by prices."""
    repeated = table.take(np.arange(len(table)).repeat(prices.shape[1]))
    return repeated.set_column(table.column_names.index(PRICE), PRICE, [prices.ravel()])


def training_data(model: int, *, messy: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Rows and a target that depends on every feature, in a way of this model's own."""
    rows = make_rows(TRAINING_ROWS, seed=1000 + model, messy=messy)
    random = np.random.default_rng([model, 1])
    effects = np.nan_to_num(rows, nan=0.5)
    for feature, categories in CATEGORY_COUNTS.items() if messy else ():
        effects[:, feature] = random.normal(size=categories)[effects[:, feature].astype(int)]
    slopes, waves, pairs = random.normal(size=(3, len(FEATURES)))
    products = effects * np.roll(effects, 1, axis=1)
    target = effects @ slopes + np.sin(2 * effects) @ waves + 0.3 * products @ pairs
    return rows, 50 + target + random.normal(size=len(rows))


def lightgbm_files(
    count: int, leaves: int = 31, *, messy: bool = False, trees: int = TREES
) -> list[Path]:
    def train(model: int, path: Path) -> None:
        rows, target = training_data(model, messy=messy)
        data = lightgbm.Dataset(
            rows,
            target,
            feature_name=list(FEATURES),
            categorical_feature=list(CATEGORY_COUNTS) if messy else "auto",
        )
        settings = {"num_leaves": leaves, "min_data_in_leaf": 10, "num_threads": 1, "verbose": -1}
        lightgbm.train({**settings, "force_col_wise": True}, data, trees).save_model(path)

    name = f"lightgbm-{trees}x{leaves}{'-messy' if messy else ''}"
    return [_cached(name, model, ".txt", train) for model in range(count)]


def train_lightgbm(
    count: int, leaves: int = 31, *, messy: bool = False, trees: int = TREES
) -> list[lightgbm.Booster]:
    files = lightgbm_files(count, leaves, messy=messy, trees=trees)
    return [lightgbm.Booster(model_file=path) for path in files]


def demand_files(count: int) -> list[Path]:
    """LightGBM models of 31 leaves, with about a sixth of their splits on the price."""

    def train(model: int, path: Path) -> None:
        rows, target = (each[:DEMAND_TRAINING_ROWS] for each in training_data(model))
        # Demand falls in waves as the price rises, and by more for some items than for others.
        price, sensitivity = rows[:, 0], 1 + np.tanh(rows[:, 1:3]).sum(axis=1) / 3
        demand = target - PRICE_EFFECT * sensitivity * (price + np.sin(3 * price) / 2)
        data = lightgbm.Dataset(rows, demand, feature_name=list(FEATURES))
        settings = {"min_data_in_leaf": 10, "num_threads": 1, "force_col_wise": True, "verbose": -1}
        lightgbm.train(settings, data, TREES).save_model(path)

    return [_cached(f"demand-{TREES}x31", model, ".txt", train) for model in range(count)]


def train_demand(count: int) -> list[lightgbm.Booster]:
    return [lightgbm.Booster(model_file=path) for path in demand_files(count)]


def train_xgboost(count: int, depth: int = 6, *, trees: int = TREES) -> list[xgboost.Booster]:
    def train(model: int, path: Path) -> None:
        rows, target = training_data(model)
        settings = {"max_depth": depth, "learning_rate": 0.1, "nthread": 1}
        xgboost.train(settings, xgboost.DMatrix(rows, target, nthread=1), trees).save_model(path)

    files = [_cached(f"xgboost-{trees}x{depth}", model, ".ubj", train) for model in range(count)]
    return [xgboost.Booster({"nthread": 1}, model_file=path) for path in files]


def train_random_forest(trees: int = TREES) -> RandomForestRegressor:
    """Unlimited depth. It trains in seconds, so it is not cached."""
    forest = RandomForestRegressor(trees, max_features="sqrt", random_state=0)
    return forest.fit(*training_data(0))


def _cached(name: str, model: int, suffix: str, train: Callable[[int, Path], None]) -> Path:
    path = CACHE / name / f"{model}{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{os.getpid()}{suffix}")
        train(model, unfinished)
        unfinished.replace(path)
    return path
