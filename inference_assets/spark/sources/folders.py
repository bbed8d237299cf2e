"""Read files with their partition folders as text, and type those by our own rules."""

from collections.abc import Mapping
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Change, Parse
from inference_assets.engine.types import type_name
from inference_assets.sources.columns import configured_columns
from inference_assets.sources.files import FOLDER_MARKER
from inference_assets.sources.folders import NULL_FOLDER, folder_changes, folder_values
from inference_assets.sources.format import SourceFormat
from inference_assets.spark.columns import literal_path
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.types import types_of

Paths = str | list[str] | None

# Every name but those that end like Hadoop's _$folder$. A pattern can only negate one character.
_NO_MARKERS = "{*[!$],*[!r]$}"


def load_files(
    spark: SparkSession,
    reader: SourceFormat,
    paths: Paths,
    options: Mapping[str, str],
    schema: StructType | str | None = None,
) -> DataFrame:
    """A folder that `schema` names has its type from there."""
    kind, about = reader.source.format, (reader.features, "UTC", reader.as_text)
    rows = load_without_markers(spark, paths, kind, options, schema)
    # Some of a source's files must get the types that the others do.
    every = listed_files(spark, options["basePath"], options)[0] if "basePath" in options else rows
    declared = spark.createDataFrame([], schema).schema if isinstance(schema, str) else schema
    files = list(map(unquote, every.inputFiles()))
    values = folder_values(files, set(rows.columns).difference(declared.names if declared else ()))
    if _is_read_rightly(rows, values, folder_changes(values, *about)):
        return rows
    folders = listed_files(spark, paths, options)[1]  # a folder above the source is no column
    values = {name: own for name, own in values.items() if name in folders}
    fields = [StructField(f.name, StringType()) if f.name in values else f for f in rows.schema]
    text = SparkFrame(load_without_markers(spark, paths, kind, options, StructType(fields)))
    values = ColumnNames(configured_columns(reader.features)).rekey(values)
    text = ColumnNames(values).rename(text)  # so that their readings are named after them
    text = text.with_columns({name: NULL_FOLDER for name, own in values.items() if "NULL" in own})
    return text.with_columns(folder_changes(values, *about)).native


def listed_files(
    spark: SparkSession, paths: Paths, options: Mapping[str, str]
) -> tuple[DataFrame, list[str]]:
    """Return a row for each file, and the names of the columns that folders give."""
    files = load_without_markers(spark, paths, "binaryFile", options)
    return files, files.columns[4:]  # after the format's own


def load_without_markers(
    spark: SparkSession,
    paths: Paths,
    kind: str | None,
    options: Mapping[str, str],
    schema: StructType | str | None = None,
) -> DataFrame:
    """Spark would take the empty object that Hadoop leaves for each folder for a file of rows."""
    has_filter = not paths or "pathglobfilter" in map(str.casefold, options)
    reader = spark.read.options(
        **options, **({} if has_filter else {"pathGlobFilter": _NO_MARKERS})
    )
    try:
        rows = reader.load(paths, kind, schema)
        _ = rows.schema  # Spark Connect finds mistakes only when it is asked.
        return rows
    except PySparkException as error:
        # Despite the filter, a marker between two levels of folders counts as a partition.
        if "CONFLICTING_" not in str(error) or not isinstance(paths, str) or "*" in paths:
            raise
        lister = spark.read.options(**options).option("recursiveFileLookup", True)
        found = list(map(unquote, lister.load(paths, "binaryFile").inputFiles()))
        if len(files := [path for path in found if not path.endswith(FOLDER_MARKER)]) == len(found):
            raise
    return reader.option("basePath", paths).load(list(map(literal_path, files)), kind, schema)


def _is_read_rightly(
    rows: DataFrame, values: Mapping[str, set[str]], changes: Mapping[str, Change]
) -> bool:
    """Spark's own guesses are often ours, as for dates and words, and that spares a listing."""
    if not changes.keys() <= values.keys() or any("NULL" in own for own in values.values()):
        return False
    ours = {n: c.dtype if isinstance(c := changes.get(n), Parse) else pa.string() for n in values}
    theirs = types_of(rows) if values else {}
    return all(type_name(theirs[name]) == type_name(dtype) for name, dtype in ours.items())
