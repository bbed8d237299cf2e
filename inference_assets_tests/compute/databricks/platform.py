"""What Databricks' own Spark refuses or adds, patched into open-source Spark's client.

A task of the stand-in runs this file's text, so it imports nothing of this project.
"""

import os
import shutil
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

from pyspark.errors import AnalysisException

# "Set Spark configuration properties on Databricks", for serverless notebooks and jobs.
SERVERLESS_SETTINGS = {
    "spark.databricks.execution.timeout",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}


def as_serverless(spark, patch=setattr):
    def guarded(call):
        def checked(self, key, *rest):
            # PySpark's own client asks for settings too, and Databricks' client is spared that.
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("inference_assets.")
            if is_ours and key not in SERVERLESS_SETTINGS:
                raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] {key} is not available.")
            return call(self, key, *rest)

        return checked

    for name in ("get", "set", "unset"):
        patch(type(spark.conf), name, guarded(getattr(type(spark.conf), name)))

    # "Serverless compute limitations", under caching.
    def refused(*_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] It is not supported.")

    for name in ("refreshTable", "refreshByPath", "cacheTable", "uncacheTable", "clearCache"):
        patch(type(spark.catalog), name, refused)
    for name in ("cache", "persist", "unpersist", "checkpoint"):
        patch(type(spark.range(1)), name, refused)

    # MLflow's dbconnect_artifact_cache.py: an archive is not where SparkFiles looks.
    add = type(spark).addArtifacts
    patch(type(spark), "addArtifacts", lambda *a, **k: None if k.get("archive") else add(*a, **k))


def with_a_row_filter(spark, table, patch=setattr):
    """Databricks' "Row filters and column masks": time travel does not work with them."""
    kind = type(spark.read)
    options, read = kind.options, kind.table

    def noted(self, **given):
        self.travels = "versionAsOf" in given
        return options(self, **given)

    def checked(self, name):
        if table in name and getattr(self, "travels", False):
            raise AnalysisException("[ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED.TIME_TRAVEL]")
        return read(self, name)

    patch(kind, "options", noted)
    patch(kind, "table", checked)


def dbutils(secrets, removed):
    """`pyspark.dbutils`, as "Databricks Utilities reference" describes these calls."""

    def remove(path, recurse):
        removed.append(path)
        Path(path).unlink() if Path(path).is_file() else shutil.rmtree(path)

    def listing(folder):
        return [
            SimpleNamespace(
                name=each.name + "/" * each.is_dir(), modificationTime=1000 * each.stat().st_mtime
            )
            for each in os.scandir(folder)
        ]

    utilities = SimpleNamespace(
        fs=SimpleNamespace(rm=remove, ls=listing),
        secrets=SimpleNamespace(get=lambda scope, key: secrets[f"{scope}/{key}"]),
    )
    (module := ModuleType("pyspark.dbutils")).DBUtils = lambda spark: utilities
    return module
