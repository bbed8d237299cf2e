"""The checks that only a cluster can settle: what its tasks can do, and what its writes keep."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import cast

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from inference_assets.advice.doctor.findings import Caution, Finding, finding
from inference_assets.config.databricks import Databricks
from inference_assets.config.schema import Config
from inference_assets.errors import DataError
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.session import task_slots
from inference_assets.spark.shipping import ship_code
from inference_assets.steps.engine import Engine

_FILES = 4


def cluster_findings(engine: Engine, config: Config) -> Iterator[Finding]:
    own = cast(SparkEngine, engine)
    volume = config.compute.volume if isinstance(config.compute, Databricks) else None
    remedy = "Install on the executors the packages that docs/how-to/run-on-spark.md lists."
    yield finding("tasks", partial(_tasks, own.spark, volume), remedy)
    if config.layout.is_salted:
        yield finding("files", partial(_files, own, config), "Check `storage`.")


def _tasks(spark: SparkSession, volume: str | None) -> str:
    ship_code(spark)
    one = spark.range(1, numPartitions=1)
    ((sees_volume,),) = one.mapInArrow(partial(_in_a_task, volume), "sees boolean").collect()
    if not sees_volume:
        raise Caution(
            f"A task cannot open {volume}, and may not find its models. Use a job cluster."
        )
    return f"Spark {spark.version} has {task_slots(spark):,} task slots, which can score."


def _in_a_task(volume: str | None, _: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    import inference_assets.scoring.task  # noqa: F401

    yield pa.record_batch({"sees": [volume is None or Path(volume, "code").is_dir()]})


def _files(engine: SparkEngine, config: Config) -> str:
    """Written as a layout is."""
    rows = engine.spark.range(0, 1000 * _FILES, 1, _FILES).withColumn("part", F.lit(1))
    is_clustered = config.layout.is_clustered
    keys = ((), ["part"]) if is_clustered else (["part"], ())
    with engine.storage(config).temporary("doctor") as table:
        table.replace(table.prepare(SparkFrame(rows), *keys), "part = 1")
        count = dataframe(table.read()).select("_metadata.file_path").distinct().count()
    if count != _FILES:
        remedy = "Set layout.scenario to partitioned_salted." if is_clustered else "Use `none`."
        raise DataError(f"A write of {_FILES} files left {count}, which undoes the salt. {remedy}")
    return f"A small write kept its {_FILES} files. Each date's own is checked after it is written."
