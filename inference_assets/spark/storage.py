"""Open and list a project's tables on Spark."""

import re
from functools import partial
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from inference_assets.config.schema import Config
from inference_assets.lake.storage import Storage
from inference_assets.spark.columns import literal_path
from inference_assets.spark.databricks import dbutils_of
from inference_assets.spark.session import is_connect
from inference_assets.spark.store import spark_store
from inference_assets.spark.table import NO_SUCH_TABLE, SparkTable


def spark_storage(spark: SparkSession, config: Config) -> Storage[SparkTable]:
    if isinstance(config.storage, str):
        return Storage(config, partial(table_at, spark))
    return Storage(config, partial(SparkTable, spark, in_catalog=True))


def table_at(spark: SparkSession, path: str, lock_file: Path | None, is_local: bool) -> SparkTable:
    # `deltalake` misreads some of these characters in a path, and Spark takes others for a pattern.
    if not is_local or re.search(r"[][{}%*?#\\]", f"{path}{Path(path).resolve()}"):
        return SparkTable(spark, path, lock_file, is_local)
    from inference_assets.spark.local_table import LocalTable  # A cluster lacks `deltalake`.

    return LocalTable(spark, path, lock_file, is_local)


def table_names(spark: SparkSession, config: Config) -> list[str]:
    root = config.storage
    try:
        if not isinstance(root, str):
            schema = SparkTable(spark, root.name, in_catalog=True).sql
            return [row.tableName for row in spark.sql(f"SHOW TABLES IN {schema}").collect()]
        if dbutils_of(spark) or not is_connect(spark):
            return list(spark_store(spark, root).listing(root))
        # A Connect client has no file system, and so it finds only the folders that have a log.
        logs = f"{literal_path(root.rstrip('/'))}/*/_delta_log/*.json"
        names = spark.read.format("binaryFile").load(logs).select(F.split("path", "/").alias("at"))
        return [name for (name,) in names.select(F.element_at("at", -3)).distinct().collect()]
    except AnalysisException as error:
        if NO_SUCH_TABLE.search(str(error)):
            return []
        raise
