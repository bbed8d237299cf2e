"""Read what a run published."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inference_assets.config.loading import load_config
from inference_assets.config.schema import Config
from inference_assets.engine.sql import is_date
from inference_assets.errors import ConfigError, DataError, did_you_mean, some_of
from inference_assets.lake.storage import Storage
from inference_assets.steps.attempts import last_commit
from inference_assets.steps.status import latest_whole_date
from inference_assets.steps.withdrawal import why_no_predictions


def read_predictions(
    path: str | Path,
    date: str | dt.date,
    product: str | None = None,
    columns: Sequence[str] | None = None,
    spark: Any = None,
) -> Any:
    """Return a date's predictions as an Arrow table, or with a Spark session as its DataFrame.

    `path` is the config's. `product` is needed if it has several. The date "latest" is the newest
    that every product has published and not withdrawn.
    """
    config = load_config(Path(path))
    storage, product = _storage(config, spark), config.one_product(product)
    day, table = _date_meant(date, storage), storage.predictions(product)
    if not table.has_rows(on_date := is_date(config.features.date, day)):
        # A date is whole even if the source had no rows of one product.
        commit = last_commit(storage, product, day) if date == "latest" else None
        if table.is_blank or not (commit and commit["rows"] == 0):
            raise DataError(why_no_predictions(storage, product, day))
    names = (rows := table.where(on_date)).columns
    columns = [columns] if isinstance(columns, str) else columns
    for name in set(columns or ()) - set(names):
        remedy = did_you_mean(name, names) or f" It has {some_of(names, 20)}."
        raise ConfigError(f"{table.location} has no column {name!r}.{remedy}")
    rows = rows.select(columns or names)
    return rows.to_native()


def _date_meant(date: str | dt.date, storage: Storage) -> dt.date:
    if date == "latest":
        if latest := latest_whole_date(storage):
            return latest
        raise DataError(
            "No date is published for every product. `inference-assets status` shows what is "
            "missing. Run that, or name a date."
        )
    try:
        return dt.date.fromisoformat(date if isinstance(date, str) else f"{date:%Y-%m-%d}")
    except ValueError as error:
        raise ConfigError(
            f'{date!r} is not a date. Write one like 2026-01-31, or "latest".'
        ) from error


def _storage(config: Config, spark: Any) -> Storage:
    if spark:
        from inference_assets.spark.storage import spark_storage

        return spark_storage(spark, config)
    if not isinstance(config.storage, str):
        raise ConfigError("These tables are in a catalog, which only Spark reads. Pass `spark`.")
    from inference_assets.arrow.engine import ArrowEngine

    return ArrowEngine(Path(config.state_dir)).storage(config)
