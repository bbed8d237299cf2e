"""The workload as a real project: a Delta table, an MLflow registry and a config."""

import datetime as dt
import os
import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}

import lightgbm
import mlflow.lightgbm
import mlflow.xgboost
import numpy as np
import pyarrow.parquet as pq
import xgboost
from mlflow.models import infer_signature
from pyspark.sql import SparkSession

from benchmarks import workload
from inference_assets.config.schema import Config

DATE = dt.date(2026, 1, 1)
MODELS = workload.CACHE / "registry"
TRACKING_URI = f"sqlite:///{MODELS}/mlflow.db"
_ROWS_A_FILE = 500_000

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def register(name: str, save: Callable[[str], object]) -> str:
    """`save` writes the model to a folder, unless an earlier benchmark did."""
    MODELS.mkdir(parents=True, exist_ok=True)
    mlflow.set_tracking_uri(TRACKING_URI)
    client, folder = mlflow.MlflowClient(), str(MODELS / name)
    if not client.search_model_versions(f"name = '{name}'"):
        shutil.rmtree(folder, ignore_errors=True)
        save(folder)
        client.create_registered_model(name)
        client.create_model_version(name, folder)
    return f"models:/{name}/1"


def registered_models(count: int) -> list[str]:
    """The URIs of distinct LightGBM models, of 100 trees and 31 leaves on 32 features."""
    return _register_lightgbm("m", workload.lightgbm_files(count))


def registered_demand_models(count: int) -> list[str]:
    """The URIs of models of that shape, with about a sixth of their splits on the price."""
    return _register_lightgbm("demand", workload.demand_files(count))


def _register_lightgbm(prefix: str, files: list[Path]) -> list[str]:
    signature = infer_signature(workload.make_table(2).to_pandas())

    def save(file: Path, folder: str) -> None:
        booster = lightgbm.Booster(model_file=file)
        mlflow.lightgbm.save_model(booster, folder, signature=signature, pip_requirements=[])

    return [register(f"{prefix}{n}", partial(save, file)) for n, file in enumerate(files)]


def registered_xgboost_models(count: int) -> list[str]:
    """The URIs of distinct XGBoost models, of 100 trees of depth 6 on 32 features."""
    signature = infer_signature(workload.make_table(2).to_pandas())

    def save(booster: xgboost.Booster, folder: str) -> None:
        booster.feature_names = list(workload.FEATURES)
        mlflow.xgboost.save_model(booster, folder, signature=signature, pip_requirements=[])

    boosters = enumerate(workload.train_xgboost(count))
    return [register(f"xgboost{number}", partial(save, booster)) for number, booster in boosters]


def write_table(spark: SparkSession, path: Path, rows: int, files: int | None = None) -> Path:
    """Seeded rows with an Id. Written with pyarrow, which is quicker, and converted to Delta."""
    path.mkdir(parents=True)
    size = _ROWS_A_FILE if files is None else -(-rows // files)
    for number, first in enumerate(range(0, rows, size)):
        count = min(size, rows - first)
        table = workload.make_table(count, number).append_column("Id", [np.arange(count) + first])
        pq.write_table(table, path / f"{number}.parquet", use_dictionary=False)
    spark.sql(f"CONVERT TO DELTA parquet.`{path}` NO STATISTICS")
    return path


def make_config(folder: Path, source: Path, members: list[str], **settings: Any) -> Config:
    defaults = {
        "storage": f"{source.name}-warehouse",
        "start_date": DATE,
        "mlflow": {"tracking_uri": TRACKING_URI},
        "features": {"source": {"format": "delta", "path": str(source)}, "key": "Id"},
        "products": {"D": {"ensemble": {"members": members}}},
    }
    return Config.model_validate(defaults | settings, context={"folder": folder})


def print_table(title: str, header: list[str], rows: list[list[object]]) -> None:
    print(f"\n{title}\n")
    for row in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]:
        print_row(row)


def print_row(row: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, row)) + " |", flush=True)
