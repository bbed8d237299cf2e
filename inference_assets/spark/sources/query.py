"""A file of the user's SQL, which Spark runs."""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError
from inference_assets.sources.query import QueryFormat
from inference_assets.sources.query_text import with_run_date
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.session import task_slots
from inference_assets.spark.sources.failures import spark_message
from inference_assets.spark.sources.format import SparkFormat

_MULTIPLIES = re.compile(r"\b(Generate|CartesianProduct|BroadcastNestedLoopJoin)\b")


@dataclass
class Query(QueryFormat, SparkFormat):
    @property
    def spark_settings(self) -> dict[str, str]:  # type: ignore[override]
        readers = (each for each in self._readers.values() if isinstance(each, SparkFormat))
        return {key: value for each in readers for key, value in each.spark_settings.items()}

    def is_narrow(self, rows: DataFrame, date: dt.date) -> bool:
        if super().is_narrow(rows, date):
            return True
        few_files, text = len(rows.inputFiles()) < task_slots(self.spark), self._text()
        plan = self._sql("EXPLAIN ", text, self._tables_in(text, date), date).collect()[0][0]
        if _MULTIPLIES.search(plan):  # Spark merges a shuffle's small tasks, blind to what follows
            return few_files or "Exchange hashpartitioning" in plan
        return few_files and "Join" in plan

    def _is_built_in(self, function: str) -> bool:
        """A function of the catalog may read other tables, or be replaced."""
        return (function,) in self.spark.sql("SHOW SYSTEM FUNCTIONS").collect()

    def _run(self, key: str, text: str, tables: Mapping[str, Frame], date: dt.date) -> Frame:
        try:
            rows = self._sql("", text, tables, date)
            _ = rows.columns  # Spark Connect finds mistakes only when it is asked.
        except (PySparkException, Py4JJavaError) as error:
            cause = f"The query cannot be read: {spark_message(error)}"
            raise DataError(f"{cause} Correct features.source.{key}.") from error
        return SparkFrame(rows)

    def _sql(self, verb: str, text: str, tables: Mapping[str, Frame], date: dt.date) -> DataFrame:
        """PySpark gives each frame a temporary view of a unique name, for just this call.

        The date is no parameter, which a Spark Connect server with Delta's parser leaves unbound.
        """
        text = with_run_date(text, date)
        if not tables:
            return self.spark.sql(verb + text)
        named = ", ".join(f"`{name}` AS (SELECT * FROM {{table_{name}}})" for name in tables)
        escaped = text.replace("{", "{{").replace("}", "}}")
        frames = {f"table_{name}": dataframe(rows) for name, rows in tables.items()}
        return self.spark.sql(f"{verb}WITH {named} SELECT * FROM ({escaped}\n)", None, **frames)
