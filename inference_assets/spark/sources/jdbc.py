"""A database."""

import datetime as dt
import re

from pyspark.sql import DataFrame

from inference_assets.errors import ConfigError, InferenceError
from inference_assets.spark.sources.failures import database_failure
from inference_assets.spark.sources.format import SparkFormat


class Jdbc(SparkFormat):
    # PostgreSQL's driver would hold a task's whole result in memory.
    default_options = {"fetchsize": "10000"}
    # Spark's own message leaves out why the database refused.
    spark_settings = {"spark.sql.pyspark.jvmStacktrace.enabled": "true"}

    def is_narrow(self, rows: DataFrame, date: dt.date) -> bool:
        return "partitioncolumn" not in map(str.casefold, self.source.options)

    def explain(self, message: str) -> InferenceError | None:
        if not re.search("No suitable driver|ClassNotFoundException", message):
            return database_failure(message)
        return ConfigError(
            "Spark has no JDBC driver for this database. Check features.source.options.url "
            "and .driver, and name the driver's Maven package in features.source.packages."
        )
