"""A Spark DataFrame as a `Frame`."""

import datetime as dt
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from operator import and_, or_
from typing import Any, cast

import pyarrow as pa
from pyspark import errors
from pyspark.sql import Column, DataFrame, Observation, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from inference_assets.engine.changes import Change, Copy, Parse, Spelling, Widen
from inference_assets.engine.dialect import SPARK
from inference_assets.engine.frame import BatchFunction, ExpressionError, Frame
from inference_assets.engine.types import Types, rounding
from inference_assets.errors import first_line
from inference_assets.scoring.task import numbered_names
from inference_assets.sources.dates import AFTER_MIDNIGHT, BAD_DATE, NOT_BLANK, TEXT_AS_DATE
from inference_assets.sources.text_kinds import Survey
from inference_assets.spark import sampling
from inference_assets.spark.columns import (
    as_text,
    column,
    refusal,
    selected,
    typed_literal,
    with_columns,
)
from inference_assets.spark.parsing import is_unparsed, parsed_as, survey, unusual_spellings
from inference_assets.spark.shipping import ship_code
from inference_assets.spark.types import arrow_type, spark_type, types_of

_PartitionFunction = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]
_BAD_VALUE = (
    errors.ArithmeticException,
    errors.ArrayIndexOutOfBoundsException,
    errors.DateTimeException,
    errors.NumberFormatException,
)


class SparkFrame(Frame):
    dialect = SPARK

    def __init__(self, native: DataFrame) -> None:
        self.native = native

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        return types_of(self.native)

    @property
    def columns(self) -> list[str]:
        return self.native.columns

    @property
    def is_streaming(self) -> bool:
        return self.native.isStreaming

    def select(self, names: Iterable[str]) -> "SparkFrame":
        return SparkFrame(selected(self.native, names))

    def union(self, *others: Frame) -> "SparkFrame":
        rows = self.native
        for other in others:
            rows = rows.unionByName(dataframe(other), allowMissingColumns=True)
        return SparkFrame(rows)

    def map_batches(self, function: BatchFunction, types: Types) -> "SparkFrame":
        return self.map_partitions(partial(map, function), types)

    def map_partitions(self, function: _PartitionFunction, types: Types) -> "SparkFrame":
        """As `map_batches`, but the function is called once for a task, with all its batches."""
        ship_code(self.native.sparkSession)
        outputs = pa.struct(dict(zip(numbered_names(len(types)), types.values(), strict=True)))
        mapped = self.native.toDF(*numbered_names(len(self.columns))).mapInArrow(
            partial(_mapped, function, self.columns, list(types)),
            cast(StructType, spark_type(outputs)),
        )
        return SparkFrame(mapped.toDF(*types))

    def unmatched(self, other: Frame | None, on: Sequence[str]) -> "SparkFrame":
        # This comes first, so that a value which most rows share is not sent to one task.
        distinct = self.native.dropDuplicates(list(on))
        if other is None:
            return SparkFrame(distinct)
        return SparkFrame(_joined(distinct, selected(dataframe(other), on), "left_anti"))

    def newest_matches(self, other: Frame, on: Sequence[str], by: str) -> "SparkFrame":
        matched = _joined(self.native, selected(dataframe(other), on).distinct(), "left_semi")
        newest_first = Window.partitionBy(*map(column, on)).orderBy(column(by).desc())
        ranked = matched.withColumn("_rank", F.row_number().over(newest_first))
        return SparkFrame(ranked.where(F.col("_rank") == 1).drop("_rank"))

    def with_matches(self, other: Frame, on: str, name: str) -> "SparkFrame":
        fields = (column(each).alias(each) for each in other.columns if each != on)
        by_key = dataframe(other).groupBy(column(on).alias("_key_0"))
        matches = by_key.agg(F.collect_list(F.struct(*fields)).alias(name))
        joined = self.native.join(matches, column(on) == F.col("_key_0"), "left")
        return SparkFrame(selected(joined, [*self.columns, name]))

    def head(self, count: int) -> pa.RecordBatch:
        return sampling.first_rows(self.native, count)

    def to_native(self) -> DataFrame:
        return self.native

    def is_empty(self) -> bool:
        return self.native.isEmpty()

    def survey(self, names: Sequence[str]) -> dict[str, Survey]:
        return survey(self.native, names)

    def rename(self, names: Mapping[str, str]) -> "SparkFrame":
        return SparkFrame(self.native.withColumnsRenamed(dict(names)))

    def with_columns(self, changes: Mapping[str, Change]) -> "SparkFrame":
        columns = {name: _column(self.native, name, changes[name]) for name in changes}
        return SparkFrame(with_columns(self.native, columns))

    def aggregate(
        self,
        totals: Sequence[str],
        by: Sequence[str] = (),
        columns: Sequence[str] = ("*",),
        has_user_sql: bool = False,
    ) -> list[tuple[Any, ...]]:
        groups = self.native.selectExpr(*columns).groupBy(*by)
        try:
            return list(map(tuple, groups.agg(*map(F.expr, totals)).collect()))
        except _BAD_VALUE as error:
            if has_user_sql:
                raise ExpressionError(first_line(error)) from error
            raise

    def aggregate_by_key(
        self,
        keys: Sequence[str],
        per_key: Mapping[str, str],
        totals: Sequence[str],
        by: Sequence[str] = (),
    ) -> list[tuple[Any, ...]]:
        columns = (F.expr(sql).alias(name) for name, sql in per_key.items())
        by_key = self.native.groupBy(*map(column, keys)).agg(*columns)
        return SparkFrame(by_key).aggregate(totals, by)

    def result_type(self, sql: str, is_aggregate: bool) -> str:
        try:
            if is_aggregate:
                tried = self.native.agg(F.expr(sql))
            else:  # A filter refuses an aggregate, but finds a column that was dropped earlier.
                tried = self.native.where(f"{sql} IS NULL").selectExpr(sql)
            return tried.dtypes[0][1]
        except errors.AnalysisException as error:
            raise ExpressionError(first_line(error)) from error

    def where_null(self, name: str, is_null: bool = True) -> "SparkFrame":
        return self._where(column(name).isNull() if is_null else column(name).isNotNull())

    def where_text_equals(self, name: str, text: str) -> "SparkFrame":
        # The typed comparison lets Delta skip files; the textual one keeps "01" apart from 1.
        is_equal = column(name) == typed_literal(text, self.native, name)
        return self._where(is_equal & (as_text(name) == text))

    def where_any(self, conditions: Sequence[Mapping[str, Collection[str | None]]]) -> "SparkFrame":
        def holds(name: str, texts: Collection[str | None]) -> Column:
            return reduce(or_, (as_text(name).eqNullSafe(F.lit(text)) for text in texts))

        each = (reduce(and_, map(holds, when, when.values())) for when in conditions)
        return self._where(reduce(or_, each))

    def _semi_join(self, keys: pa.Table) -> "SparkFrame":
        wanted = frame_of_keys(self.native.sparkSession, keys)
        pairs = zip(keys.column_names, wanted.columns, strict=True)
        is_equal = reduce(and_, (column(name) == F.col(own) for name, own in pairs))
        return SparkFrame(self.native.join(F.broadcast(wanted), is_equal, "left_semi"))

    def where_unparsed(self, name: str, parse: Parse) -> "SparkFrame":
        return self._where(is_unparsed(name, parse))

    def without_rows(self, unwanted: Sequence[Mapping[str, str | None]]) -> "SparkFrame":
        def equals(row: Mapping[str, str | None]) -> Column:
            cells = F.array(*(F.lit(text).cast("string") for text in row.values()))
            return F.array(*map(column, row)) == cells

        return self._where(~reduce(or_, map(equals, unwanted)))

    def group_counts(self) -> pa.Table:
        groups = self.native.groupBy(*map(column, self.columns))
        return groups.agg(F.count("*").alias("count_all")).toArrow()

    def distinct_texts(self, name: str, most: int) -> list[str | None]:
        return [text for (text,) in self.native.select(as_text(name)).distinct().take(most)]

    def where_date_between(self, name: str, first: dt.date, last: dt.date) -> "SparkFrame":
        return self._where(_is_within(self.native, name, first, last))

    def watch_date(
        self, name: str, date: dt.date, refuses_times: bool
    ) -> tuple["SparkFrame", Callable[[], Mapping[str, int]]]:
        rows = self.native
        is_undated, is_timed, seen = _day(rows, name).isNull(), _has_time(rows, name), Observation()
        counts = F.count_if(is_undated).alias("undated"), F.count_if(is_timed).alias("timed")
        rows = rows.where(within_or_undated(rows, name, date)).observe(seen, *counts)
        is_bad = (is_undated & as_text(name).rlike(NOT_BLANK)) | (is_timed & F.lit(refuses_times))
        stop = F.raise_error(BAD_DATE)
        return SparkFrame(rows.where(F.when(is_bad, stop).otherwise(~is_undated))), lambda: seen.get

    def _where(self, condition: Column) -> "SparkFrame":
        return SparkFrame(self.native.where(condition))


def dataframe(rows: Frame) -> DataFrame:
    """Unwrap a frame that a step has handed back to Spark."""
    return cast(SparkFrame, rows).native


def frame_of_keys(spark: SparkSession, keys: pa.Table) -> DataFrame:
    """Its columns are named by position, so that a join with the rows has no name twice."""
    keys = keys.rename_columns([f"_key_{place}" for place in range(keys.num_columns)])
    return spark.createDataFrame(keys, cast(StructType, spark_type(pa.struct(keys.schema))))


def _joined(rows: DataFrame, keys: DataFrame, how: str) -> DataFrame:
    """Join on every column of `keys`, which are renamed so that no name is there twice."""
    own = {name: f"_key_{place}" for place, name in enumerate(keys.columns)}
    is_equal = reduce(and_, (column(name) == F.col(own[name]) for name in own))
    return rows.join(keys.toDF(*own.values()), is_equal, how)


def _mapped(
    function: _PartitionFunction,
    inputs: list[str],
    outputs: list[str],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Columns cross to Python and back under numbers, and the function knows them by name."""
    for mapped in function(batch.rename_columns(inputs) for batch in filter(len, batches)):
        yield mapped.select(outputs).rename_columns(numbered_names(len(outputs)))


def _column(rows: DataFrame, name: str, change: Change) -> Column:
    if isinstance(change, Copy):
        return column(change.name).cast(spark_type(change.dtype))
    if isinstance(change, Parse):
        return parsed_as(name, change)
    if isinstance(change, Spelling):
        return unusual_spellings(change.name)
    if not isinstance(change, Widen):
        return F.lit(change.as_py()).cast(spark_type(change.type))
    value, was = column(name), rows.schema[name].dataType
    wide = value.cast(spark_type(change.dtype))
    if message := rounding(name, arrow_type(was), change.dtype):
        return F.when(wide.try_cast(was).eqNullSafe(value), wide).otherwise(refusal(message))
    return wide


def within_or_undated(rows: DataFrame, name: str, date: dt.date) -> Column:
    return _is_within(rows, name, date, date) | _day(rows, name).isNull()


def _is_within(rows: DataFrame, name: str, first: dt.date, last: dt.date) -> Column:
    value, dtype = _day(rows, name), rows.schema[name].dataType
    if dtype.typeName() in ("timestamp", "timestamp_ntz"):  # as a range, so that files are skipped
        start, end = (F.lit(day).cast(dtype) for day in (first, last + dt.timedelta(days=1)))
        return (value >= start) & (value < end)
    return value == F.lit(first) if first == last else value.between(first, last)


def _has_time(rows: DataFrame, name: str) -> Column:
    is_date = rows.schema[name].dataType.typeName() == "date"
    return F.lit(False) if is_date else as_text(name).rlike(AFTER_MIDNIGHT)


def _day(rows: DataFrame, name: str) -> Column:
    if rows.schema[name].dataType.typeName() != "string":
        return column(name)
    return parsed_as(name, TEXT_AS_DATE)
