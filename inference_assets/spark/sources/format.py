"""A source that Spark reads. As it stands, `SparkFormat` reads any format that Spark has."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import FILE_FORMATS, Features
from inference_assets.engine.frame import Frame
from inference_assets.errors import ConfigError, DataError, InferenceError, did_you_mean
from inference_assets.sources.files import format_by_name, skipped_files
from inference_assets.sources.folders import folder_values, with_text_rules
from inference_assets.sources.format import SourceFormat
from inference_assets.sources.options import reader_options
from inference_assets.spark.columns import (
    column,
    literal_path,
    row_hash,
    with_columns,
    without_user_types,
)
from inference_assets.spark.frame import SparkFrame, dataframe, within_or_undated
from inference_assets.spark.session import task_slots
from inference_assets.spark.sources.failures import IN_A_TASK, spark_message
from inference_assets.spark.sources.folders import listed_files, load_files

# Of Spark's codecs for text, only bzip2 can be read from the middle.
_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|lz4|snappy|deflate)$", re.IGNORECASE)


@dataclass
class SparkFormat(SourceFormat):
    spark: SparkSession

    default_options: ClassVar[dict[str, str]] = {}
    spark_settings: ClassVar[dict[str, str]] = {}

    def open_for_models(self, date: dt.date) -> SparkFrame:
        return SparkFrame(without_user_types(dataframe(super().open_for_models(date))))

    @contextmanager
    def opening(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JJavaError) as error:
            if IN_A_TASK.search(str(error)):  # can strike in any job, so `explained` words it
                raise
            message = f"The source cannot be read: {spark_message(error)} Correct features.source."
            raise self.explain(str(error)) or DataError(message) from error

    def spread(self, rows: Frame, plain: Frame, date: dt.date) -> Frame:
        if not self.is_narrow(dataframe(plain), date):
            return rows
        # By key, so that a retried task sends each row to the same place.
        native = dataframe(rows)
        return SparkFrame(native.repartition(row_hash(native, self.features.identity)))

    def is_narrow(self, rows: DataFrame, date: dt.date) -> bool:
        return bool(compressed_files(rows)) and len(rows.inputFiles()) < task_slots(self.spark)

    def explain(self, message: str) -> InferenceError | None:
        """Return the cause and the remedy of an error that Spark raised on opening the source."""
        if not re.search("DATA_SOURCE_NOT_FOUND|Failed to find data source", message):
            return None
        name = str(self.source.format)
        remedy = did_you_mean(name, (*FILE_FORMATS, "jdbc")) or (
            " Correct it, or name its Maven package in features.source.packages."
        )
        return ConfigError(f"features.source.format: Spark has no format {name!r}.{remedy}")

    def _open(self, date: dt.date) -> Frame:
        return SparkFrame(self._read())

    def _read(self) -> DataFrame:
        source, options = self.source, reader_options(self.source, self.default_options)
        return load_files(self.spark, self, source.path, options, source.ddl)


class SparkFiles(SparkFormat):
    """Files that one of Spark's own readers opens."""

    @cached_property
    def listing(self) -> tuple[DataFrame, list[str]]:
        """A row for each file, and the names of the columns that folders give."""
        return listed_files(self.spark, self.source.path, reader_options(self.source, {}))

    def open_for_models(self, date: dt.date) -> SparkFrame:
        # Asked for the file `rows [1].csv`, Spark would read `rows 1.csv`.
        if re.search(r"[\[{]", path := str(self.source.path)) and Path(path).exists():
            raise DataError(f"Spark takes the [ or {{ in {path} for a pattern. Rename it.")
        return super().open_for_models(date)

    def skipped(self) -> list[str]:
        path = str(self.source.path)
        if format_by_name(path):  # It names one file, or a pattern of files.
            return []
        options = reader_options(self.source, {}) | {"recursiveFileLookup": "true"}
        every = listed_files(self.spark, path, options)[0].inputFiles()
        in_subfolders = set(every).difference(self.listing[0].inputFiles())
        # Spark lists no name that starts with _, so those are found only on this machine.
        marked = [str(f) for f in Path(path).rglob("_*") if format_by_name(f.name) and f.is_file()]
        return skipped_files(list(map(unquote, in_subfolders)), marked)

    def version(self, date: dt.date) -> object:
        """Return each file's name, size and time. Where folders are dates, only that date's."""
        (files, folders), options = self.listing, reader_options(self.source, {})
        values = folder_values(map(unquote, files.inputFiles()), folders) if folders else {}
        if (name := ColumnNames(folders).resolve(self.features.date_column or "")) in folders:
            files = with_columns(files, {name: column(name).cast("string")})
            files = files.where(within_or_undated(files, name, date))
        listed = files.selectExpr("path", "length", "unix_micros(modificationTime)").collect()
        return with_text_rules((sorted(listed), options), self.features, values)


def paths_of(uris: Sequence[str]) -> list[str]:
    """Turn the URIs of `_metadata.file_path` into the paths that a reader takes."""
    return [literal_path(unquote(uri)) for uri in uris]


def base_option(features: Features, uris: Sequence[str]) -> dict[str, str]:
    """Keeps folders such as day=2026-01-01 as columns, when files are named one by one."""
    path = str(features.source.path)
    is_a_file = any(unquote(uri).endswith(path) for uri in uris)
    return {} if is_a_file or re.search(r"[][{}*?]", path) else {"basePath": path}


def compressed_files(rows: DataFrame) -> list[str]:
    return list(filter(_COMPRESSED.search, rows.inputFiles()))
