"""Survey columns of text and convert them, on a Spark DataFrame."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from inference_assets.engine.changes import Parse, Spelling
from inference_assets.engine.sql import quote
from inference_assets.sources.text_kinds import KINDS, LONGEST_EXAMPLE, Survey
from inference_assets.spark.columns import REFUSED, column
from inference_assets.spark.types import spark_type


def survey(rows: DataFrame, names: Sequence[str]) -> dict[str, Survey]:
    """Takes a row for each cell, so that the query stays small however wide the table is."""
    surveys = {name: Survey() for name in names}
    if not names:
        return surveys
    cells = rows.selectExpr(f"posexplode(array({', '.join(map(quote, names))})) AS (place, text)")
    text = F.col("text")
    kind = F.when(text.isNull(), None)
    for number, each in enumerate(KINDS):
        kind = kind.when(text.rlike(each.pattern), number)
    length = F.lpad(F.octet_length(text).cast("string"), 10, "0")
    longest = F.max(F.concat(length, F.substring(text, 1, LONGEST_EXAMPLE)))
    found = (
        cells.where(text.isNotNull()).groupBy("place", kind).agg(F.substring(longest, 11, 2**20))
    )
    for place, number, example in sorted(found.collect()):
        surveys[names[place]][KINDS[number]] = example
    return surveys


def parsed_as(name: str, parse: Parse, csv_options: Mapping[str, str] | None = None) -> Column:
    """With `csv_options`, Spark's own CSV parser reads the value as it was written."""
    text, given = column(parse.source or name), _rewritten(name, parse)
    values = _by_csv_parser(text, parse, csv_options) if csv_options else _cast(given, parse)
    if not parse.refusal:
        return values
    shown = F.regexp_replace(F.substring(text, 1, LONGEST_EXAMPLE), r"\s", " ")
    message = F.concat(F.lit(f"{REFUSED}{parse.refusal}'"), shown, F.lit(f"'.{REFUSED}"))
    return F.when(given.isNotNull(), F.coalesce(values, F.raise_error(message)))


def is_unparsed(name: str, parse: Parse) -> Column:
    given = _rewritten(name, parse)
    return given.isNotNull() & _cast(given, parse).isNull()


def _rewritten(name: str, parse: Parse) -> Column:
    text = column(parse.source or name)
    text = F.when(text.rlike(parse.only), text) if parse.only else text
    for step in parse.steps:
        new = (
            F.lit(step.new)
            if step.old is None
            else F.regexp_replace(text, step.old, _in_java(step.new))
        )
        text = F.when(text.rlike(step.when), new).otherwise(text) if step.when else new
    return text


def unusual_spellings(name: str) -> Column:
    text = column(name)
    size = F.abs(value := text.try_cast("double"))
    usual = F.regexp_replace(value.cast("string"), r"\.0$", "")
    is_plain = ((size >= Spelling.LEAST) & (size < Spelling.LIMIT)) | (text == "0")
    return F.when(~(usual.eqNullSafe(text) & is_plain), text)


def _in_java(replacement: str | None) -> str:
    return (replacement or "").replace("\\1", "$1")


def _cast(text: Column, parse: Parse) -> Column:
    dtype = spark_type(parse.dtype)
    values = text.try_cast(dtype)
    if not parse.pattern:
        return values
    return F.coalesce(F.try_to_timestamp(text, F.lit(parse.pattern)).cast(dtype), values)


def _by_csv_parser(text: Column, parse: Parse, options: Mapping[str, str]) -> Column:
    schema = f"value {spark_type(parse.dtype).simpleString()}"
    return F.from_csv(text, schema, {**options, "sep": "\x1f", "mode": "PERMISSIVE"})["value"]
