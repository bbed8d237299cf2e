"""The settings that Spark starts with."""

import sys
from pathlib import Path

from joblib import cpu_count

from inference_assets.config.compute import Local, SparkCluster

# What the steps rely on, wherever they run.
SESSION_SETTINGS = {
    # A timestamp belongs to the same date on every machine.
    "spark.sql.session.timeZone": "UTC",
    # `${...}` in a name or a path is text.
    "spark.sql.variable.substitute": "false",
    # Spark's own short list of encodings lacks Excel's, windows-1252.
    "spark.sql.legacy.javaCharsets": "true",
    # Both would undo the salt.
    "spark.databricks.delta.optimizeWrite.enabled": "false",
    "spark.databricks.delta.autoCompact.enabled": "false",
    # Eight of the kernel's blocks.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "32768",
    # Wide rows, such as photos, close a batch sooner.
    "spark.sql.execution.arrow.maxBytesPerBatch": "67108864",
}
OPEN_COST = "spark.sql.files.openCostInBytes"
# A Spark job within each commit, which would wait behind the other chunks' tasks. It checks Delta's
# own file list, which the audit does not rely on.
NO_CROSS_CHECK = {
    "spark.databricks.delta.allFilesInCrc.verificationMode.forceOnNonUTC.enabled": "false"
}
# Where spark.jars waits for the JVM's launch. In the session's settings it would replace Delta's.
USERS_JARS = "spark.inference.jars"
_DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# A batch job wants throughput, not short pauses, and no full collections as classes load.
_JAVA_OPTIONS = "-XX:+UseParallelGC -XX:MetaspaceSize=256m" + (
    " -XX:+UseTransparentHugePages" if sys.platform == "linux" else ""
)
# At its usual thresholds, which are a twentieth of these, the JVM's optimizing compiler takes a
# core from the tasks to work on Spark's planner. Code that runs for every row still reaches it.
_COMPILE_ONLY_HOT_LOOPS = (
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=12000 "
    "-XX:Tier4CompileThreshold=300000 -XX:Tier4BackEdgeThreshold=800000"
)
_DRIVER_SETTINGS = {
    "spark.app.name": "inference-assets",
    "spark.driver.memory": "4g",
    "spark.driver.defaultJavaOptions": _JAVA_OPTIONS,
    "spark.ui.showConsoleProgress": "false",
    # One process has one session, and isolating it makes every query compile slower.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Delta repeats the same few hundred queries on its log.
    "spark.sql.codegen.cache.maxEntries": "2000",
}


def spark_settings(compute: Local | SparkCluster, state: Path) -> dict[str, str]:
    if isinstance(compute, SparkCluster) and compute.remote:
        return {"spark.remote": compute.remote, **SESSION_SETTINGS, **compute.spark_config}
    return {
        **_DELTA_SETTINGS,
        **_DRIVER_SETTINGS,
        "spark.sql.warehouse.dir": str(state / "spark-warehouse"),
        **(_embedded(compute) if isinstance(compute, Local) else _on_a_cluster(compute)),
        **SESSION_SETTINGS,
        **{USERS_JARS if k == "spark.jars" else k: v for k, v in compute.spark_config.items()},
    }


def _embedded(compute: Local) -> dict[str, str]:
    cores = compute.cores or cpu_count()
    return {
        "spark.master": f"local[{cores}]",
        "spark.driver.defaultJavaOptions": f"{_JAVA_OPTIONS} {_COMPILE_ONLY_HOT_LOOPS}",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        # These would save a network, and there is none.
        "spark.shuffle.compress": "false",
        "spark.broadcast.compress": "false",
        # Otherwise a task sorts its rows, only to write a date's files or the scored rows' apart.
        "spark.sql.maxConcurrentOutputFileWriters": "3",
        # The defaults of 200, 50 and 10,000 tasks suit a cluster.
        "spark.sql.shuffle.partitions": str(2 * cores),
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(cores),
    }


def _on_a_cluster(compute: SparkCluster) -> dict[str, str]:
    return {
        "spark.master": str(compute.master),
        "spark.speculation": str(compute.speculation).lower(),
    }
