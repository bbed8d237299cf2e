"""Reach a storage's files with the credentials that the Spark session has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from inference_assets.engine.store import Store, store_at
from inference_assets.spark.databricks import dbutils_of
from inference_assets.spark.session import is_connect


class HadoopStore(Store):
    def __init__(self, spark: Any) -> None:
        self._spark = spark

    def listing(self, folder: str) -> dict[str, float]:
        system, path = self._resolve(folder)
        with _ignoring_missing_files():
            found = system.listStatus(path)
            return {each.getPath().getName(): each.getModificationTime() / 1000 for each in found}
        return {}

    def touch(self, location: str) -> None:
        system, path = self._resolve(location)
        system.create(path, True).close()

    def remove(self, location: str) -> None:
        system, path = self._resolve(location)
        if not system.delete(path, True) and system.exists(path):
            raise OSError(f"{location} could not be removed.")

    def _resolve(self, location: str) -> tuple[Any, Any]:
        path = self._spark._jvm.org.apache.hadoop.fs.Path(location)
        # The session's configuration also has the settings that were made after Spark started.
        settings = self._spark._jsparkSession.sessionState().newHadoopConf()
        return path.getFileSystem(settings), path


class DatabricksStore(Store):
    """Hadoop's client does not have the credentials of Unity Catalog, and `dbutils` does."""

    def __init__(self, dbutils: Any) -> None:
        self._files = dbutils.fs

    def listing(self, folder: str) -> dict[str, float]:
        with _ignoring_missing_files():
            found = self._files.ls(folder)
            return {each.name.rstrip("/"): each.modificationTime / 1000 for each in found}
        return {}

    def remove(self, location: str) -> None:
        with _ignoring_missing_files():
            self._files.rm(location, True)


def spark_store(spark: SparkSession, location: str) -> Store:
    """A Spark Connect client has no file system, so it must reach the location by itself."""
    if dbutils := dbutils_of(spark):
        return DatabricksStore(dbutils)
    return store_at(location) if is_connect(spark) else HadoopStore(spark)


@contextmanager
def _ignoring_missing_files() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each kind of compute raises its own.
        if "FileNotFound" not in f"{type(error)} {error}":
            raise
