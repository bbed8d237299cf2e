"""Read one product's labels of one date."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types
from inference_assets.errors import ConfigError, InferenceError
from inference_assets.lake.tally import tally
from inference_assets.sources.dates import count_undated, rows_on
from inference_assets.steps.engine import Engine
from inference_assets.steps.predictions.labels import LABEL, label_column


@dataclass(frozen=True)
class LateLabels:
    # Only those whose LABEL is not null.
    rows: Frame
    # The columns to join on.
    keys: list[str]
    warnings: list[str]
    # Whether other products' labels are among them, since the source has no product column.
    is_shared: bool

    @cached_property
    def count(self) -> int:
        return tally(self.rows.select(self.keys)).rows


@contextmanager
def late_labels(
    engine: Engine, config: Config, product: str, date: dt.date, published: Types
) -> Iterator[LateLabels]:
    """The rows are lazy, so use them within `with`."""
    section = _as_features(config, product)
    try:
        with engine.serving(section, config.compute.spark_config):
            yield _read(engine, config, section, product, date, published)
    except InferenceError as error:  # the readers know only the one section
        message = str(error).replace("features.source", "labels.source")
        message = message.replace("features.date_column", "labels.date_column")
        raise type(error)(message.replace("The source", "labels.source")) from error


def _as_features(config: Config, product: str) -> Features:
    features, labels = config.features, config.labels
    if labels is None or product not in config.label_columns:
        raise ConfigError(f"No labels are configured for {product!r}. Add `labels` to the config.")
    is_stamped = labels.source.sql and not features.date_column
    section = {
        "source": labels.source,
        "key": tuple(name for name in features.key if name not in _roles(features)) or features.key,
        "date_column": labels.date_column or (None if is_stamped else features.date),
        "keep": (),
        **dict.fromkeys(("product_column", "split_column", "label")),
    }
    return features.model_copy(update=section)


def _roles(features: Features) -> tuple[str | None, ...]:
    """The columns that have one value in a product's date."""
    return features.date, features.product_column


def _read(
    engine: Engine, config: Config, section: Features, product: str, date: dt.date, types: Types
) -> LateLabels:
    features = config.features
    # Or a CSV's 007 would be read as 7, and miss its prediction.
    texts = ColumnNames(name for name in types if types[name] == pa.string())
    as_text = ColumnNames(name for name in features.identity if name in texts)
    reader = replace(engine.reader(section), as_text=as_text)
    source = reader.open(date)
    warnings = list(reader.notes)
    if undated := count_undated(source, section):
        warnings.append(f"{undated:,} rows of labels.source have no date, and are left out.")
    rows = ColumnNames(features.slice_columns).rename(rows_on(source, section, date))
    is_shared = bool(features.product_column) and len(config.products) > 1
    if features.product_column and features.product_column in rows.columns:
        rows, is_shared = rows.where_text_equals(features.product_column, product), False
    split = [name for name in [features.split_column] if name and name in rows.columns]
    rows = rows.with_columns({LABEL: label_column(rows, config.label_columns[product])})
    keys = sorted({*section.key, *split})
    return LateLabels(rows.where_null(LABEL, False), keys, warnings, is_shared)
