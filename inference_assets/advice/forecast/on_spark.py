"""What only Spark can tell a forecast: the date's real files, its hash and its task slots."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import cast
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.advice.forecast.forecaster import Forecaster
from inference_assets.advice.forecast.measuring import (
    CountedDate,
    encoded_bytes_per_row,
)
from inference_assets.advice.forecast.workload import Workload
from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.lake.tally import tally
from inference_assets.spark.columns import literal_path
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.layouts.read_back import measure_files
from inference_assets.spark.layouts.scenarios import proportional_partitions
from inference_assets.spark.session import task_slots
from inference_assets.spark.table import SparkTable
from inference_assets.spark.tally import slice_of, tally_by

# A larger file would take long to time, and with fewer rows a job's own cost would be the most.
_MOST_BYTES_A_FILE, _FEWEST_ROWS_A_SLOT = 2**29, 100_000


def in_one_task(rows: Frame) -> Frame:
    """For the first rows of a table, Spark would otherwise read as many from each of its files."""
    return SparkFrame(dataframe(rows).coalesce(1))


def read_seconds(rows: Frame, extra: Callable[[], AbstractContextManager[None]]) -> float:
    """Time the census of a few of a Delta date's own files, and return the seconds a row.

    They are read as plain Parquet, since Spark cannot be told to read only some of a table's files.
    All that a run would not spend is spent within `extra`.
    """
    spark = dataframe(rows).sparkSession
    with extra():
        slots = task_slots(spark)
        files = dataframe(rows).select("_metadata.file_path", "_metadata.file_size").distinct()
        largest = files.where(F.col("file_size") <= _MOST_BYTES_A_FILE).orderBy(F.desc("file_size"))
        paths = [literal_path(unquote(each.file_path)) for each in largest.head(3 * slots)]
    if not paths:
        return 0.0
    # A run's census pays for this warm-up of the JVM too, and the rehearsal's no longer will.
    tally(SparkFrame(spark.read.parquet(*paths[-slots:])))
    with extra():
        some, began = SparkFrame(spark.read.parquet(*paths[: 2 * slots])), time.perf_counter()
        count = tally(some).rows
    return (time.perf_counter() - began) / count if count >= slots * _FEWEST_ROWS_A_SLOT else 0.0


def measure_workload(
    counted: CountedDate,
    table: Table | None,
    features: Features,
    rows_to_time: Callable[[str], Frame] | None = None,
) -> Workload:
    """Describe the date in the files that it has in the table, or would have once it is landed."""
    rows = dataframe(counted.rows)
    if table:
        width, files = cast(SparkTable, table).bytes_per_row(), measure_files(rows, features).files
    else:
        width = encoded_bytes_per_row(counted.rows)
        files = _files_if_written(rows, features, width)
    return replace(counted.workload(width, rows_to_time), files=files)


def forecaster(rows: Frame, config: Config, workload: Workload) -> Forecaster:
    landed = proportional_partitions(dataframe(rows), config, workload.rows)
    return Forecaster(config, workload, landed, task_slots(dataframe(rows).sparkSession))


def _files_if_written(rows: DataFrame, features: Features, width: float) -> list[DataFile]:
    """Landing these rows would make one file a task."""
    tasks: dict[int, dict[Slice, float]] = {}
    tallies = tally_by(rows, [F.spark_partition_id(), *slice_of(features)], features.identity)
    for (task, product, split), counted in tallies.items():
        tasks.setdefault(task, {})[Slice(product, split)] = counted.rows
    return [DataFile(math.ceil(sum(held.values()) * width), held) for held in tasks.values()]
