"""Measure a date and time its ensembles, then forecast. No table is written."""

from inference_assets.advice.forecast.on_spark import (
    ensembles_for,
    forecaster,
    measure_workload,
    rows_to_measure,
)
from inference_assets.spark.engine import SparkEngine
from inference_assets.steps.messages import PlanRequest, Report


def plan(engine: SparkEngine, request: PlanRequest) -> Report:
    config = request.config
    rows, table = rows_to_measure(engine, config, request.date)
    ensembles = ensembles_for(engine, config, request.date)
    workload = measure_workload(rows, table, config, request.date, ensembles)
    scaled = workload.scaled(request.rows, request.bytes_per_row)
    result = forecaster(rows, config, scaled).plan(request.deadline_seconds)
    return Report(result=result.model_dump())
