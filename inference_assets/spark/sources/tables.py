"""A Delta table by its path, or any table or view in a catalog."""

import datetime as dt
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pyspark.errors import AnalysisException, PySparkException

from inference_assets.engine.frame import Frame
from inference_assets.sources.format import no_table
from inference_assets.spark.databricks import dbutils_of
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.session import is_embedded
from inference_assets.spark.sources.format import SparkFormat
from inference_assets.spark.storage import table_at
from inference_assets.spark.table import NO_SUCH_TABLE, SparkTable

_NO_TIME_TRAVEL = re.compile(r"NOT_SUPPORTED\.TIME_TRAVEL|time travel is not supported", re.I)


class DeltaPath(SparkFormat):
    @cached_property
    def delta_table(self) -> SparkTable:
        path, spark = str(self.source.path), self.spark
        # Databricks reads a bare path from DBFS, even where it has only one machine.
        is_local = (
            is_embedded(spark) and not dbutils_of(spark) and Path(path, "_delta_log").is_dir()
        )
        if not (table := table_at(spark, path, None, is_local)).exists:
            raise no_table(table)
        return table

    def _open(self, date: dt.date) -> Frame:
        return self.delta_table.read()


class CatalogTable(SparkFormat):
    @cached_property
    def delta_table(self) -> SparkTable | None:
        try:
            described = self.spark.sql(f"DESCRIBE TABLE EXTENDED {self._table.sql}").collect()
        except AnalysisException as error:
            if NO_SUCH_TABLE.search(str(error)):
                raise no_table(self._table) from error
            raise
        is_delta = ("Provider", "delta") in {row[:2] for row in described}
        is_governed = any(row[0] in ("Row Filter", "# Column Masks") for row in described)
        return self._table if is_delta and not is_governed and self._has_versions() else None

    def _has_versions(self) -> bool:
        """A policy can filter or mask a table without showing in its description."""
        try:
            return bool(self._table.read().columns)
        except PySparkException as error:
            if _NO_TIME_TRAVEL.search(str(error)):
                return False
            raise

    def _open(self, date: dt.date) -> Frame:
        if self.delta_table:
            return self.delta_table.read()
        # A sensor's session outlives a file list. Serverless compute refuses, and keeps none.
        with suppress(AnalysisException):
            self.spark.catalog.refreshTable(self._table.sql)
        return SparkFrame(self.spark.table(self._table.sql))

    @cached_property
    def _table(self) -> SparkTable:
        return SparkTable(self.spark, str(self.source.table), in_catalog=True)
