"""Which `ArrowFormat` reads a config's source."""

from functools import partial
from pathlib import Path

from inference_assets.arrow.sources.csv import Csv
from inference_assets.arrow.sources.format import ArrowFormat, DeltaPath
from inference_assets.arrow.sources.json import Json
from inference_assets.arrow.sources.parquet import Parquet
from inference_assets.config.features import Features

_FORMATS: dict[str | None, type[ArrowFormat]] = {
    "delta": DeltaPath,
    "parquet": Parquet,
    "csv": Csv,
    "json": Json,
}


def format_of(features: Features, zone: str | None, spill: Path | None = None) -> ArrowFormat:
    if features.source.sql:
        from inference_assets.arrow.sources.query import Query  # sqlglot is slow to import

        return Query(features, zone, spill, reader_of=partial(format_of, zone=zone))
    return _FORMATS[features.source.format](features, zone)
