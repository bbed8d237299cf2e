"""A file of the user's SQL."""

import datetime as dt
import re
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from inference_assets.engine.frame import Frame
from inference_assets.errors import ConfigError, DataError
from inference_assets.sources.options import read_query
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.session import task_slots
from inference_assets.spark.sources.failures import spark_message
from inference_assets.spark.sources.format import SparkFormat

_TOKENS = re.compile(
    r"""
    \br'[^']*' | \br"[^"]*" | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `[^`]*`
    | --[^\n]* | /\*.*?\*/
    | (?P<parameter> (?<![\w:`\])]) :run_date\b )  # after a name, it is a path into JSON
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_MULTIPLIES = re.compile(r"\b(Generate|CartesianProduct|BroadcastNestedLoopJoin)\b")


class Query(SparkFormat):
    @property
    def is_dated(self) -> bool:
        return super().is_dated or self._text(dt.date.min) != self._text(dt.date.max)

    def _open(self, date: dt.date) -> Frame:
        return SparkFrame(self.spark.sql(self._text(date)))

    def open_dates(self, today: dt.date) -> tuple[Frame, str]:
        if self.source.dates_sql is None:
            return super().open_dates(today)
        try:
            rows = self.spark.sql(read_query(Path(self.source.dates_sql), "dates_sql"))
            names = rows.columns
        except (PySparkException, Py4JJavaError) as error:
            said = f"The dates cannot be read: {spark_message(error)}"
            raise DataError(f"{said} Correct features.source.dates_sql.") from error
        if len(names) != 1:
            raise ConfigError(
                f"features.source.dates_sql returns {len(names)} columns. Select only the date."
            )
        return SparkFrame(rows), names[0]

    def is_narrow(self, rows: DataFrame, date: dt.date) -> bool:
        if super().is_narrow(rows, date):
            return True
        few_files = len(rows.inputFiles()) < task_slots(self.spark)
        plan = self.spark.sql(f"EXPLAIN {self._text(date)}").collect()[0][0]
        if _MULTIPLIES.search(plan):  # Spark merges a shuffle's small tasks, blind to what follows
            return few_files or "Exchange hashpartitioning" in plan
        return few_files and "Join" in plan

    def _text(self, date: dt.date) -> str:
        return with_run_date(read_query(Path(str(self.source.sql))), date)


def with_run_date(query: str, date: dt.date) -> str:
    """Not as a parameter, which a Spark Connect server with Delta's parser leaves unbound."""
    return _TOKENS.sub(lambda token: f"DATE '{date}'" if token["parameter"] else token[0], query)
