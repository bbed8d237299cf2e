"""Column expressions in which a user's names and values stay text."""

import re
from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import UserDefinedType

from inference_assets.engine.dialect import SPARK
from inference_assets.engine.sql import quote
from inference_assets.spark.types import arrow_type

# Marks both ends of our message within Spark's.
REFUSED = "<refused>"


def column(name: str) -> Column:
    return F.col(quote(name))


def selected(rows: DataFrame, names: Iterable[str]) -> DataFrame:
    """As SQL, since a Column for each of a thousand names takes thousands of calls to the JVM."""
    return rows.selectExpr(*map(quote, names))


def with_columns(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    return frame.withColumns(columns) if columns else frame  # Spark Connect refuses none


def without_user_types(frame: DataFrame) -> DataFrame:
    """Give Spark ML's vectors as the structs that store them, a type that every table has."""
    names = [each.name for each in frame.schema if isinstance(each.dataType, UserDefinedType)]
    return with_columns(frame, {name: F.unwrap_udt(column(name)) for name in names})


def as_text(name: str | None) -> Column:
    return (column(name) if name else F.lit(None)).cast("string")


def as_json(names: Iterable[str]) -> Column:
    return F.expr(SPARK.record(names))


def typed_literal(text: str, frame: DataFrame, name: str) -> Column:
    return F.lit(text).try_cast(frame.schema[name].dataType)


def literal_path(path: str) -> str:
    """Or Spark reads it as a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def refusal(message: str) -> Column:
    """Stops the job that reaches it, which `explained` turns into a DataError."""
    return F.raise_error(F.lit(f"{REFUSED}{message}{REFUSED}"))


def row_hash(frame: DataFrame, names: Iterable[str]) -> Column:
    types = {field.name: field.dataType for field in frame.schema}
    return F.expr(SPARK.row_hash({name: arrow_type(types[name]) for name in names}))


def hash_fraction(hashed: Column) -> Column:
    """Evenly from 0 up to, but never, 1."""
    return F.pmod(hashed, F.lit(2**30)) / 2**30
