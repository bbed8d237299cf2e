"""The operations of `lake.rows` and `sources.dates`, on a Spark DataFrame."""

import datetime as dt
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import and_, or_
from typing import cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from inference_assets.lake import rows as generic
from inference_assets.lake.rows import Change, Copy, Parse, Search, Spelling, Widen
from inference_assets.lake.sql import quote
from inference_assets.lake.types import rounding
from inference_assets.sources import date_filters
from inference_assets.spark import sampling
from inference_assets.spark.columns import as_text, column, refusal, typed_literal, with_columns
from inference_assets.spark.parsing import is_unparsed, parsed_as, unusual_spellings
from inference_assets.spark.types import arrow_type, spark_type

generic.is_empty.register(DataFrame, lambda rows: rows.isEmpty())
generic.names_of.register(DataFrame, lambda rows: rows.columns)
generic.first_rows.register(DataFrame, sampling.first_rows)


@generic.types_of.register(DataFrame)
def types_of(rows: DataFrame) -> dict[str, pa.DataType]:
    return {field.name: arrow_type(field.dataType) for field in rows.schema}


@generic.selected.register(DataFrame)
def selected(rows: DataFrame, names: Iterable[str]) -> DataFrame:
    """As SQL, since a Column for each of a thousand names takes thousands of calls to the JVM."""
    return rows.selectExpr(*map(quote, names))


@generic.renamed.register(DataFrame)
def renamed(rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
    return rows.withColumnsRenamed(dict(names))


@generic.changed.register(DataFrame)
def changed(rows: DataFrame, changes: Mapping[str, Change]) -> DataFrame:
    return with_columns(rows, {name: _column(rows, name, changes[name]) for name in changes})


@generic.concatenated.register(DataFrame)
def concatenated(rows: DataFrame, *others: DataFrame) -> DataFrame:
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), others, rows)


@generic.where_null.register(DataFrame)
def where_null(rows: DataFrame, name: str, is_null: bool = True) -> DataFrame:
    return rows.where(column(name).isNull() if is_null else column(name).isNotNull())


@generic.where_spelt.register(DataFrame)
def where_spelt(rows: DataFrame, name: str, text: str) -> DataFrame:
    # The typed comparison lets Delta skip files; the textual one keeps "01" apart from 1.
    return rows.where(column(name) == typed_literal(text, rows, name)).where(as_text(name) == text)


@generic.where_any.register(DataFrame)
def where_any(
    rows: DataFrame, conditions: Sequence[Mapping[str, Collection[str | None]]]
) -> DataFrame:
    def holds(name: str, texts: Collection[str | None]) -> Column:
        return reduce(or_, (as_text(name).eqNullSafe(F.lit(text)) for text in texts))

    each = (reduce(and_, map(holds, when, when.values())) for when in conditions)
    return rows.where(reduce(or_, each))


@generic.where_in.register(DataFrame)
def where_in(rows: DataFrame, keys: pa.Table) -> DataFrame:
    for name, values in zip(keys.column_names, keys.columns, strict=True):
        if len(keys) == 1 and (values.type == pa.string() or pa.types.is_integer(values.type)):
            rows = rows.where(column(name) == F.lit(values[0].as_py()))  # Delta skips files by it.
    wanted = frame_of_keys(rows.sparkSession, keys)
    pairs = zip(keys.column_names, wanted.columns, strict=True)
    is_equal = reduce(and_, (column(name) == F.col(own) for name, own in pairs))
    return rows.join(F.broadcast(wanted), is_equal, "left_semi")


def frame_of_keys(spark: SparkSession, keys: pa.Table) -> DataFrame:
    """Its columns are named by position, so that a join with the rows has no name twice."""
    keys = keys.rename_columns([f"_key_{place}" for place in range(keys.num_columns)])
    return spark.createDataFrame(keys, cast(StructType, spark_type(pa.struct(keys.schema))))


@generic.group_counts.register(DataFrame)
def group_counts(rows: DataFrame) -> pa.Table:
    return rows.groupBy(*map(column, rows.columns)).agg(F.count("*").alias("count_all")).toArrow()


@generic.without_rows.register(DataFrame)
def without_rows(rows: DataFrame, unwanted: Sequence[Mapping[str, str | None]]) -> DataFrame:
    def equals(row: Mapping[str, str | None]) -> Column:
        cells = F.array(*(F.lit(text).cast("string") for text in row.values()))
        return F.array(*map(column, row)) == cells

    return rows.where(~reduce(or_, map(equals, unwanted)))


@generic.where_unparsed.register(DataFrame)
def where_unparsed(rows: DataFrame, name: str, parse: Parse) -> DataFrame:
    return rows.where(is_unparsed(name, parse))


@generic.first_texts.register(DataFrame)
def first_texts(rows: DataFrame, names: Sequence[str], count: int, longest: int) -> pa.Table:
    texts = [F.substring(as_text(name), 1, longest).alias(name) for name in names]
    return rows.select(texts).limit(count).toArrow()


@generic.distinct_texts.register(DataFrame)
def distinct_texts(rows: DataFrame, name: str, most: int) -> list[str | None]:
    return [text for (text,) in rows.select(as_text(name)).distinct().take(most)]


@generic.examples.register(DataFrame)
def examples(rows: DataFrame, searches: Sequence[Search]) -> list[str | None]:
    return list(rows.agg(*map(example_of, searches)).collect()[0])


def example_of(search: Search) -> Column:
    text = as_text(search.name)
    is_found = text.rlike(search.pattern)
    return F.max(F.when(is_found & ~text.rlike(search.unless) if search.unless else is_found, text))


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
    if said := rounding(name, arrow_type(was), change.dtype):
        return F.when(wide.try_cast(was).eqNullSafe(value), wide).otherwise(refusal(said))
    return wide


@date_filters.within.register(DataFrame)
def within(rows: DataFrame, name: str, first: dt.date, last: dt.date) -> DataFrame:
    return rows.where(_is_within(rows, name, first, last))


@date_filters.timed.register(DataFrame)
def timed(rows: DataFrame, name: str) -> DataFrame:
    return rows.where(_has_time(rows, name))


@date_filters.days.register(DataFrame)
def days(rows: DataFrame, name: str) -> list[dt.date]:
    return [day for (day,) in rows.select(_day(rows, name).cast("date")).distinct().collect()]


@date_filters.undated.register(DataFrame)
def undated(rows: DataFrame, name: str) -> tuple[int, str | None]:
    found = rows.where(_day(rows, name).isNull()).agg(F.count("*"), F.max(column(name)))
    ((count, example),) = found.collect()
    return count, example


@date_filters.watched.register(DataFrame)
def watched(
    rows: DataFrame, name: str, date: dt.date, refuses_times: bool
) -> tuple[DataFrame, Callable[[], Mapping[str, int]]]:
    is_undated, is_timed, seen = _day(rows, name).isNull(), _has_time(rows, name), Observation()
    counts = F.count_if(is_undated).alias("undated"), F.count_if(is_timed).alias("timed")
    rows = rows.where(within_or_undated(rows, name, date)).observe(seen, *counts)
    is_bad = (is_undated & as_text(name).rlike(r"\S")) | (is_timed & F.lit(refuses_times))
    stop = F.raise_error(date_filters.BAD_DATE)
    return rows.where(F.when(is_bad, stop).otherwise(~is_undated)), lambda: seen.get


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
    return F.lit(False) if is_date else as_text(name).rlike(date_filters.AFTER_MIDNIGHT)


def _day(rows: DataFrame, name: str) -> Column:
    if rows.schema[name].dataType.typeName() != "string":
        return column(name)
    return F.regexp_extract(column(name), date_filters.ISO_DATE, 1).try_cast("date")
