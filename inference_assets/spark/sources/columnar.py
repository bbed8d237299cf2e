"""Parquet and ORC files."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types
from inference_assets.errors import DataError
from inference_assets.sources.file_groups import union_of_files
from inference_assets.sources.files import file_system, other_zone, reading
from inference_assets.sources.options import reader_options
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.session import configured, refused_by
from inference_assets.spark.shipping import ship_code
from inference_assets.spark.sources.folders import load_files
from inference_assets.spark.sources.format import SparkFiles, base_option, paths_of
from inference_assets.spark.sources.nanoseconds import NANOS_AS_LONG, in_microseconds

_NEEDS_GROUPS = re.compile(r"CANNOT_MERGE_|TIMESTAMP\(NANOS|Failed merging schema")


class Columnar(SparkFiles):
    # Without it, Spark takes one file's columns and drops those that were added later.
    default_options = {"mergeSchema": "true"}

    @staticmethod
    def footer(file: pa.NativeFile) -> pa.Schema:
        raise NotImplementedError

    def _read(self) -> DataFrame:
        try:
            with configured(self.spark, {NANOS_AS_LONG: "false"}):  # or they would pass for numbers
                rows = super()._read()
                _ = rows.schema  # Spark Connect finds mistakes only when it is asked
                return rows
        except (PySparkException, Py4JJavaError) as error:
            if not _NEEDS_GROUPS.search(str(error)):
                raise
        return self._union(self._footers(self.listing[0].inputFiles()))

    def lacking(self, date: dt.date | None = None) -> list[str]:
        """Spark's merged schema does not say which files lack a column, but their footers do."""
        if self._uneven is None and len(files := self.listing[0].inputFiles()) > 1:
            with suppress(DataError, PySparkException):  # Python may lack the credentials of Spark.
                footers = self._footers(files)
                if len({frozenset(each.names) for each, _ in footers}) > 1:
                    self._uneven = SparkFrame(self._union(footers))
        return super().lacking(date)

    def _union(self, footers: list[tuple[pa.Schema, list[str]]]) -> DataFrame:
        # pandas gives a column of nothing but nulls no type, so another file's counts.
        typed = {field.name for stored, _ in footers for field in stored if field.type != pa.null()}
        groups = {}
        for stored, uris in footers:
            untyped = typed.intersection(field.name for field in stored if field.type == pa.null())
            nulls = dict.fromkeys(untyped, pa.scalar(None))
            groups[unquote(uris[0])] = SparkFrame(self._group(uris, stored)).with_columns(nulls)
        rows, widened = union_of_files(groups, self.features)
        self.warn(*widened)
        return dataframe(rows)

    def _group(self, uris: list[str], stored: pa.Schema) -> DataFrame:
        options = reader_options(self.source, base_option(self.features, uris))
        with configured(self.spark, {NANOS_AS_LONG: "true"}):
            if NANOS_AS_LONG in refused_by(self.spark) and "timestamp[ns" in str(stored):
                raise DataError(
                    f"{unquote(uris[0])} has timestamps in nanoseconds, which this compute cannot "
                    "read. Save them in microseconds, or set compute.cluster."
                )
            rows = load_files(self.spark, self, paths_of(uris), options)
            return in_microseconds(rows, stored, self.features.identity)

    def _footers(self, uris: list[str]) -> list[tuple[pa.Schema, list[str]]]:
        """Group the files by their schemas, in tasks, since a Connect client may not see them."""
        footer = self.footer

        def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for uri in (uri for batch in batches for uri in batch["uri"].to_pylist()):
                with reading(uri):
                    system, path = file_system(uri)
                    with system.open_input_file(path) as file:
                        schema = footer(file).remove_metadata().serialize().to_pybytes()
                yield pa.record_batch({"uri": [uri], "schema": [schema]})

        ship_code(self.spark)
        files = self.spark.createDataFrame(pa.table({"uri": uris}))  # Spark spreads it by itself.
        by_schema = defaultdict[bytes, list[str]](list)
        for uri, schema in sorted(files.mapInArrow(read, "uri string, schema binary").collect()):
            by_schema[bytes(schema)].append(uri)
        return [(pa.ipc.read_schema(pa.py_buffer(key)), own) for key, own in by_schema.items()]


class Orc(Columnar):
    @staticmethod
    def footer(file: pa.NativeFile) -> pa.Schema:
        from pyarrow import orc

        return orc.ORCFile(file).schema


class Parquet(Columnar):
    spark_settings = {NANOS_AS_LONG: "true"}

    @staticmethod
    def footer(file: pa.NativeFile) -> pa.Schema:
        from pyarrow import parquet

        return parquet.read_schema(file)

    def type_warning(self, rows: Frame, landed: Types) -> str | None:
        """Spark drops the zone that pandas and Arrow store with a timestamp."""
        if self.features.timezone or "timestamp" not in dict(dataframe(rows).dtypes).values():
            return None
        with suppress(DataError, PySparkException):  # Python may lack the credentials of Spark
            for stored, _ in self._footers(sorted(dataframe(rows).inputFiles())[-1:]):
                return other_zone(stored)
        return None
