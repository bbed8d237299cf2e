"""What only Spark can tell a forecast: the date's real files, its hash and its task slots."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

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
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.layouts.read_back import measure_files
from inference_assets.spark.layouts.scenarios import proportional_partitions
from inference_assets.spark.session import task_slots
from inference_assets.spark.table import SparkTable
from inference_assets.spark.tally import slice_of, tally_by


def in_one_task(rows: Frame) -> Frame:
    """For the first rows of a table, Spark would otherwise read as many from each of its files."""
    return SparkFrame(dataframe(rows).coalesce(1))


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
