"""Train the sample's models and register them under the alias `champion`."""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import lightgbm as lgb
import mlflow.lightgbm
import mlflow.sklearn
import numpy as np
import pandas as pd
from mlflow.models import infer_signature
from sklearn.linear_model import Ridge

from inference_assets.locks import SignedLock
from inference_assets.sample.rows import SEGMENTS, SHARES, SPLITS, make_rows

_TAG = "inference_assets_sample"
_TREE_FEATURES = ["price", "discount", "rating", "stock", "sales_last_week", "temperature", "AttrC"]
_LINEAR_FEATURES = ["price", "discount", "sales_last_week"]
_FIXED_NAMES = ["trend_a", *(f"segment_d_{segment}" for segment in SEGMENTS)]
_SLICES = [f"demand_{product.lower()}_{split}" for product in reversed(SHARES) for split in SPLITS]
# Every member of the sample's config must match a model.
FEWEST_MODELS = len(_FIXED_NAMES) + len(_SLICES)


def model_names(count: int) -> list[str]:
    return _FIXED_NAMES + [
        f"{_SLICES[number % len(_SLICES)]}_{number // len(_SLICES):03}"
        for number in range(max(count, FEWEST_MODELS) - len(_FIXED_NAMES))
    ]


def register_models(count: int, folder: Path, progress: Callable[[int, int], None]) -> int:
    """Bring the registry to `count` sample models, and return how many had to be trained."""
    folder.mkdir(parents=True, exist_ok=True)
    with SignedLock(folder / ".lock"):
        client, wanted = mlflow.MlflowClient(), model_names(count)
        ready = set()
        for model in mlflow.search_registered_models(filter_string=f"tags.{_TAG} = 'true'"):
            if model.name in wanted and "champion" in model.aliases:
                ready.add(model.name)
            else:  # half registered, or left by a larger sample, where the globs would find it
                client.delete_registered_model(model.name)
        missing = [name for name in wanted if name not in ready]
        for done, name in enumerate(missing):
            progress(done, len(missing))
            shutil.rmtree(folder / name, ignore_errors=True)
            _train(name, folder / name)
            client.create_registered_model(name, tags={_TAG: "true"})
            version = client.create_model_version(name, str(folder / name)).version
            client.set_registered_model_alias(name, "champion", version)
    return len(missing)


def _train(name: str, folder: Path) -> None:
    seed = zlib.crc32(name.encode())
    rows = make_rows(4000, seed).to_pandas().astype({"AttrC": "category"})
    demand = _demand(rows) + np.random.default_rng(seed).normal(0, 2, len(rows))
    if name == "trend_a":
        inputs = rows[_LINEAR_FEATURES]
        mlflow.sklearn.save_model(
            Ridge().fit(inputs, demand),
            str(folder),
            signature=infer_signature(inputs, demand),
            pip_requirements=["scikit-learn"],
        )
        return
    settings = {"num_leaves": 31, "num_threads": 1, "seed": seed % 2**31, "verbose": -1}
    booster = lgb.train(settings, lgb.Dataset(rows[_TREE_FEATURES], demand), 100)
    # No signature, since MLflow's have no category type. The booster names its own inputs.
    mlflow.lightgbm.save_model(booster, str(folder), pip_requirements=["lightgbm"])


def _demand(rows: pd.DataFrame) -> pd.Series:
    appeal = rows.rating.fillna(3) * (1 + 2 * rows.discount) - 0.3 * rows.price
    season = 3 * np.sin(rows.temperature / 6) + 4 * rows.AttrC.cat.codes
    return np.minimum(0.8 * rows.sales_last_week + appeal + season + 10, 1.2 * rows.stock)
