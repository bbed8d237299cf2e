"""Read JSON, as an object a line or as one array a file."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from inference_assets.config.features import Source
from inference_assets.errors import DataError
from inference_assets.lake.options import reader_options

_OPENS_AN_ARRAY = r"^\s*\[(?!.*\]\s*$)"
# In an array, every object but the last is followed by a comma.
_WHOLE_VALUE = r"^(\{.*\}|\[.*\])\s*$"


def read_json(spark: SparkSession, source: Source) -> DataFrame:
    options = reader_options(source, {"mode": "FAILFAST", "multiLine": ""})
    lines = spark.read.options(**options).text(str(source.path)).where(F.col("value").rlike(r"\S"))
    if not options["multiLine"]:
        first = lines.select(F.col("value").rlike(_OPENS_AN_ARRAY)).first()
        options["multiLine"] = "true" if first and first[0] else "false"
    if options["multiLine"].lower() == "true":
        _refuse_to_read_only_the_first(lines)
    return spark.read.options(**options).load(source.path, "json", source.ddl)


def _refuse_to_read_only_the_first(lines: DataFrame) -> None:
    """With multiLine, Spark takes a file's first value and drops the rest without a word."""
    whole = lines.where(F.col("value").rlike(_WHOLE_VALUE))
    counts = whole.groupBy(F.col("_metadata.file_path")).count()
    if found := counts.where(F.col("count") > 1).first():
        raise DataError(
            f"{found[0]} has an object a line, but the source is read as one array a file. Save "
            "every file in one form, and remove features.source.options.multiLine if it is set."
        )
