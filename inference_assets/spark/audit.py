"""Audit staged or published rows, or sum them up by key, in one Spark job."""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

from pyspark import errors
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, FloatType, StructType

from inference_assets.config.conditions import Condition
from inference_assets.config.features import PREDICTION, REASON
from inference_assets.engine.sql import quote, spark_text
from inference_assets.engine.types import type_name
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.spark.columns import as_json, row_hash
from inference_assets.spark.tally import hash_sums, tally_of
from inference_assets.spark.types import types_of
from inference_assets.steps.predictions.audit import (
    Audit,
    Group,
    Profiling,
    audit_of,
    breach_sql,
    unusable,
)
from inference_assets.steps.predictions.measures import (
    IS_SAMPLED,
    PERCENTILES,
    SAMPLE_ROWS,
    Dialect,
)

_PERCENTILES = ", ".join(f"{each}D" for each in PERCENTILES)
DIALECT = Dialect(
    quote,
    partial(type_name, quote=quote),
    spark_text,
    0,
    "try_element_at({}, {})",
    f"percentile_approx({{}}, array({_PERCENTILES}), 1000) FILTER (WHERE {IS_SAMPLED})",
)
_BAD_VALUE = (
    errors.ArithmeticException,
    errors.ArrayIndexOutOfBoundsException,
    errors.DateTimeException,
    errors.NumberFormatException,
)


def audit(
    stored: DataFrame,
    hashed: Sequence[str],
    profiling: Profiling | None = None,
    conditions: Mapping[str, Condition] = {},
) -> Audit:
    measures = profiling.measures(DIALECT, types_of(stored)) if profiling else []
    is_sampled = F.rand(0) < (SAMPLE_ROWS / profiling.expected_rows if profiling else 0)
    validate_checks(stored, conditions)
    added = {"_hash": row_hash(stored, hashed), IS_SAMPLED: is_sampled}
    groups = stored.withColumns(added).groupBy(TASK_RECORD, REASON)
    counted = groups.agg(
        F.struct(F.count("*"), *hash_sums("_hash")),
        F.min(F.when(F.col(REASON).isNotNull(), as_json(hashed))),
        F.count_if(_not_finite(F.col(PREDICTION), stored.schema[PREDICTION].dataType, True)),
        *(F.expr(each.sql) for each in measures),
        *(_breaches(condition, hashed) for condition in conditions.values()),
    )

    def group(record: str, reason: str, keys: Row, example: str, bad: int, *rest: Any) -> Group:
        own = dict(zip(conditions, map(tuple, rest[len(measures) :]), strict=True))
        return Group(record, reason, tally_of(*keys), example, bad, rest[: len(measures)], own)

    try:
        return audit_of((group(*row) for row in counted.collect()), measures)
    except _BAD_VALUE as error:
        if not conditions:
            raise
        raise unusable(conditions, error, types_of(stored)) from error


def summarize(
    rows: DataFrame, keys: Sequence[str], per_key: Mapping[str, str], totals: Sequence[str]
) -> list[Any]:
    by_key = rows.groupBy(*keys).agg(*(F.expr(sql).alias(name) for name, sql in per_key.items()))
    return list(by_key.selectExpr(*totals).collect()[0])


def validate_checks(stored: DataFrame, conditions: Mapping[str, Condition]) -> None:
    for name, condition in conditions.items():
        sql = DIALECT.condition(condition)
        try:
            if condition.aggregate:
                tried = stored.agg(F.expr(sql).alias("holds")).where("holds")
            else:
                # A filter alone would find a column that an earlier projection has dropped.
                tried = stored.where(sql).select(F.expr(sql))
            _ = tried.schema  # Spark Connect analyzes a query only when it is asked for this.
        except errors.AnalysisException as error:
            raise unusable({name: condition}, error, types_of(stored)) from error


def _breaches(condition: Condition, hashed: Sequence[str]) -> Column:
    """Count the rows that fail the condition, and find the key of one."""
    is_breached = F.expr(breach_sql(DIALECT, condition))
    if condition.aggregate:
        return F.struct(F.when(is_breached, F.count("*")).otherwise(0), F.lit(None).cast("string"))
    return F.struct(F.count_if(is_breached), F.min(F.when(is_breached, as_json(hashed))))


def _not_finite(value: Column, dtype: DataType, nulls_too: bool) -> Column:
    """A null counts as a number in a vector, but not as a field, which may be optional."""
    if isinstance(dtype, StructType):
        fields = (_not_finite(value[each.name], each.dataType, False) for each in dtype)
        return reduce(or_, fields, F.lit(False))
    if isinstance(dtype, ArrayType):
        return F.exists(value, lambda item: _not_finite(item, dtype.elementType, nulls_too))
    if not isinstance(dtype, DoubleType | FloatType):
        return F.lit(False)
    return F.when(value.isNull(), nulls_too).otherwise(F.isnan(value) | (F.abs(value) == math.inf))
