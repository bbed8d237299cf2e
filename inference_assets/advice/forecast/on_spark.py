"""Measure a date's files through Spark, for the forecasts of its layouts."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Mapping
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.advice.forecast.forecaster import Forecaster
from inference_assets.advice.forecast.workload import Workload
from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError, some_of
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.timing import row_seconds, time_routes
from inference_assets.sources.dates import rows_on
from inference_assets.spark.columns import column
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.layouts.read_back import measure_files
from inference_assets.spark.layouts.scenarios import proportional_partitions
from inference_assets.spark.sampling import first_rows
from inference_assets.spark.session import task_slots
from inference_assets.spark.table import SparkTable
from inference_assets.spark.tally import slice_of, tally_by
from inference_assets.steps.feature_table import FeatureTable, no_rows
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.rows import input_rows, product_rows

_ENCODED_ROWS = 100_000


def rows_to_measure(
    engine: SparkEngine, config: Config, date: dt.date, version: int | None = None
) -> tuple[DataFrame, SparkTable | None]:
    """The date's rows without landing them, and the Delta table that they are in, if any."""
    features, stored = config.features, FeatureTable(engine, config, date)
    if version is not None or not stored.is_landed:
        return dataframe(stored.rows(version)), cast(SparkTable, stored.table)
    return dataframe(rows_on(engine.reader(features).open_for_models(date), features, date)), None


def ensembles_for(engine: SparkEngine, config: Config, date: dt.date) -> dict[str, Ensemble]:
    models = Ensembles(engine, config, date)
    return {product: models.packed(product) for product in config.products}


def measure_workload(
    rows: DataFrame,
    table: SparkTable | None,
    config: Config,
    date: dt.date,
    ensembles: Mapping[str, Ensemble],
) -> Workload:
    features = config.features
    files = measure_files(rows, features).files if table else _files_if_written(rows, features)
    if not files:
        raise no_rows(date)
    present = {each.product for file in files for each in file.rows}
    columns, seconds = {}, dict[Slice, float]()
    for product, ensemble in ensembles.items():
        if config.product_value(product) in present:
            inputs = input_rows(SparkFrame(rows), features, product, ensemble)
            columns[product] = len(inputs.columns)
            own = product_rows(SparkFrame(rows), features, product)
            seconds |= _model_seconds(own, config, ensemble)
    if not columns:
        raise DataError(
            f"No configured product has rows for {date}; the data has {some_of(present)}. "
            "Correct the keys under `products`."
        )
    if table:
        width = table.bytes_per_row()
    else:
        width = sum(file.bytes for file in files) / sum(file.row_count for file in files)
    return Workload(files, width, len(rows.columns), columns, seconds)


def forecaster(rows: DataFrame, config: Config, workload: Workload) -> Forecaster:
    landed = proportional_partitions(rows, config, workload.rows)
    return Forecaster(config, workload, landed, task_slots(rows.sparkSession))


def _model_seconds(rows: Frame, config: Config, ensemble: Ensemble) -> dict[Slice, float]:
    """The mean cost of a row in each slice, given which members apply to its rows."""
    routing = ensemble.routing(ensemble.bind(rows.columns))
    product, split = slice_of(config.features)
    keys = [product.alias("_product"), split.alias("_split"), *map(column, set(routing.values()))]
    counted = dataframe(rows).groupBy(keys).agg({"*": "count"}).toArrow()
    (groups,) = counted.combine_chunks().to_batches()
    costs = row_seconds(Batch(groups, routing), ensemble, time_routes(rows, ensemble))
    slices = map(Slice, groups["_product"].to_pylist(), groups["_split"].to_pylist())
    counts, seconds = Counter[Slice](), dict[Slice, float]()
    for each, count, cost in zip(slices, groups.column(-1).to_pylist(), costs, strict=True):
        counts[each] += count
        seconds[each] = seconds.get(each, 0.0) + count * float(cost)
    return {each: seconds[each] / counts[each] for each in counts}


def _files_if_written(rows: DataFrame, features: Features) -> list[DataFile]:
    """The files that landing these rows would make: one a task, sized from an encoded sample."""
    sample, encoded = pa.table(first_rows(rows, _ENCODED_ROWS)), pa.BufferOutputStream()
    pq.write_table(sample, encoded)
    tasks: dict[int, dict[Slice, float]] = {}
    tallies = tally_by(rows, [F.spark_partition_id(), *slice_of(features)], features.identity)
    for (task, product, split), counted in tallies.items():
        tasks.setdefault(task, {})[Slice(product, split)] = counted.rows
    width = encoded.tell() / max(len(sample), 1)
    return [DataFile(math.ceil(sum(held.values()) * width), held) for held in tasks.values()]
