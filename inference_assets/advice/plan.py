"""The step of `plan`: forecast the layouts, and prepare the rehearsal of the whole command.

It writes nothing in the project's storage.
"""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from inference_assets.advice.forecast.forecaster import Forecaster
from inference_assets.advice.forecast.measuring import (
    CountedDate,
    date_rows,
    encoded_bytes_per_row,
)
from inference_assets.advice.forecast.plan import Plan
from inference_assets.advice.forecast.workload import Workload
from inference_assets.cores import usable_cores
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.layouts.salt import proportional_buckets
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PlanRequest, Report
from inference_assets.steps.pinned import Ensembles


def plan(engine: Engine, request: PlanRequest) -> Report:
    config, date = request.config, request.date
    rows, table = date_rows(engine, config, date)
    if request.rehearsal_folder is None:
        models = Ensembles(engine, config, date)
        counted = CountedDate(rows, config, date, {p: models.packed(p) for p in config.products})
        return Report(result=_forecast_layouts(request, counted, table)[0].model_dump())

    from inference_assets.advice.forecast.rehearsal import Preparer  # Clusters lack `deltalake`.

    preparer = Preparer(engine, request, Path(request.rehearsal_folder), is_landed=table is None)
    # This pass stands in for a run's warming of the JVM, and for its reading of a landed source.
    is_extra = config.engine == "arrow" and table is not None
    with preparer.extra.running() if is_extra else nullcontext():
        counted = CountedDate(rows, config, date, preparer.champions)
    if config.engine == "spark":
        from inference_assets.advice.forecast.on_spark import in_one_task

        rows = in_one_task(rows)
    preparer.take_sample(counted, rows)
    with preparer.extra.running():
        layouts, workload = _forecast_layouts(request, counted, table, preparer.sample.first_rows)
    prepared = preparer.finish(counted, workload)
    return Report(result=layouts.model_dump() | {"preparation": prepared.model_dump()})


def _forecast_layouts(
    request: PlanRequest,
    counted: CountedDate,
    table: Table | None,
    rows_to_time: Callable[[str], Frame] | None = None,
) -> tuple[Plan, Workload]:
    config, size = request.config, (request.rows, request.bytes_per_row)
    if config.engine == "spark":
        from inference_assets.advice.forecast import on_spark  # It imports PySpark.

        workload = on_spark.measure_workload(counted, table, config.features, rows_to_time)
        forecaster = on_spark.forecaster(counted.rows, config, workload := workload.scaled(*size))
    else:
        workload = counted.workload(encoded_bytes_per_row(counted.rows), rows_to_time).scaled(*size)
        # Without Spark's hash, a random draw makes as many of the salt's buckets collide.
        salt, random = config.layout.proportional, np.random.default_rng(0)
        buckets = proportional_buckets(workload.rows, salt)
        landed = {
            each: random.integers(salt.partitions, size=n).tolist() for each, n in buckets.items()
        }
        cores = getattr(config.compute, "cores", None) or usable_cores()
        forecaster = Forecaster(config, workload, landed, cores)
    return forecaster.plan(request.deadline_seconds), workload
