"""Which `SparkFormat` reads a config's source."""

from functools import partial

from pyspark.sql import SparkSession

from inference_assets.config.features import Features
from inference_assets.spark.sources.columnar import Orc, Parquet
from inference_assets.spark.sources.csv import Csv
from inference_assets.spark.sources.format import SparkFormat
from inference_assets.spark.sources.images import Images
from inference_assets.spark.sources.jdbc import Jdbc
from inference_assets.spark.sources.json import Json
from inference_assets.spark.sources.query import Query
from inference_assets.spark.sources.tables import CatalogTable, DeltaPath
from inference_assets.spark.sources.tfrecord import TfRecords

FORMATS: dict[str, type[SparkFormat]] = {
    "delta": DeltaPath,
    "parquet": Parquet,
    "orc": Orc,
    "csv": Csv,
    "json": Json,
    "jdbc": Jdbc,
    "images": Images,
    "tfrecord": TfRecords,
}


def format_of(spark: SparkSession, features: Features) -> SparkFormat:
    source = features.source
    if source.format:
        return FORMATS.get(source.format, SparkFormat)(features, spark)
    if source.sql:
        return Query(features, spark, reader_of=partial(format_of, spark))
    return CatalogTable(features, spark)
