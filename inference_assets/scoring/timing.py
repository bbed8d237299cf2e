"""What a row costs to score, from a short run of the real ensemble."""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from statistics import mean
from threading import Lock

import numpy as np
import pyarrow as pa

from inference_assets.config.what_if import WhatIf
from inference_assets.engine.frame import Frame
from inference_assets.errors import InferenceError
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.pyfunc.output_types import NUMBER
from inference_assets.models.routes import Route
from inference_assets.scoring.curves import task_curves
from inference_assets.scoring.worker import call_models

# Enough to share the fixed cost of a call about as a task's batches do.
_SAMPLE_ROWS = 10_000
_BUDGET_SECONDS = 0.5
# Curves are timed on as many rows as give this many predictions.
_CURVE_POINTS = 100_000
# Products run on threads, and the kernel is timed best alone. A worker has one job at a time.
_TIMING_THE_KERNEL = Lock()


def first_inputs(rows: Frame, ensemble: Ensemble, count: int) -> pa.RecordBatch:
    """Only the columns that the members read."""
    needed = dict.fromkeys(ensemble.bind(rows.columns).values())
    return rows.select(needed).head(count)


def time_routes(
    rows: Frame,
    ensemble: Ensemble,
    what_if: WhatIf | None = None,
    routes: Sequence[Route] | None = None,
    budget: float = _BUDGET_SECONDS,
    most_rows: int | None = None,
) -> list[float]:
    """Seconds a row for each route, on one thread of this machine. `most_rows` limits a call.

    With `what_if`, they include the row's curve.
    """
    binding, routes = ensemble.bind(rows.columns), ensemble.routes if routes is None else routes
    sample = first_inputs(rows, ensemble, _SAMPLE_ROWS)
    with _TIMING_THE_KERNEL if ensemble.is_on_kernel else nullcontext():
        limits = budget, most_rows or _SAMPLE_ROWS
        timed = call_models(ensemble, partial(_time_routes, sample, binding, routes, *limits))
        factor = 1 + _curve_cost(sample, binding, ensemble, what_if, timed) if what_if else 1
    return [seconds * factor for seconds in timed]


def row_seconds(groups: Batch, ensemble: Ensemble, route_seconds: list[float]) -> np.ndarray:
    """The cost of the members that apply, for each combination of the routing columns."""
    router, seconds = ensemble.router(groups), np.zeros(len(groups))
    for route, cost in zip(ensemble.routes, route_seconds, strict=True):
        seconds[router.mask(route.when, route.unless)] += cost
    return seconds


def _curve_cost(
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    ensemble: Ensemble,
    what_if: WhatIf,
    route_seconds: list[float],
) -> float:
    """Find how many predictions cost as much as one curve. Only the kernel saves any work."""

    def run(rows: pa.RecordBatch) -> float:
        batch, faults = Batch(rows, binding), Faults(tolerated=10 * _SAMPLE_ROWS)
        ensemble.score(batch, faults)
        began = time.perf_counter()
        task_curves(ensemble, what_if, batch, faults, NUMBER)
        return time.perf_counter() - began

    sample = sample[: _CURVE_POINTS // len(what_if.grid)]
    if ensemble.is_on_kernel:
        with suppress(InferenceError):  # Scoring will meet it too, and say more.
            if plain := row_seconds(Batch(sample, binding), ensemble, route_seconds).sum():
                run(sample[:16])  # This compiles the kernel's part for curves.
                return run(sample) / plain
    return len(what_if.grid)


def _time_routes(
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    routes: Sequence[Route],
    budget: float,
    most_rows: int,
    ensemble: Ensemble,
) -> list[float]:
    router, timed = ensemble.router(Batch(sample, binding)), list[float | None]()
    for route in routes:
        own = router.rows(route)
        chosen = sample.take(own) if isinstance(own, np.ndarray) else sample
        timed.append(_time_route(ensemble, route, chosen, binding, budget / len(routes), most_rows))
    typical = mean([seconds for seconds in timed if seconds is not None] or [0.0])
    return [typical if seconds is None else seconds for seconds in timed]


def _time_route(
    ensemble: Ensemble,
    route: Route,
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    budget: float,
    most_rows: int,
) -> float | None:
    """None if the route scores none of the rows, which may not be its own."""
    faults, sample = Faults(tolerated=10 * _SAMPLE_ROWS), sample.slice(0, ensemble.batch_size)

    def run(count: int) -> float:
        batch, began = Batch(sample.slice(0, count), binding), time.perf_counter()
        ensemble.try_route(batch, route, faults)
        return time.perf_counter() - began

    run(1)  # loads the models
    count, most_rows = min(16, len(sample)), min(most_rows, len(sample))
    while (seconds := run(count)) < budget and count < most_rows and not faults.failed.all():
        count = min(count * 4, most_rows)
    if faults.failed.all():
        return None
    if count == len(sample):
        return seconds / count
    # A call has a fixed cost, which a full batch shares among more rows.
    fixed = min(run(1), seconds)
    return (seconds - fixed) / (count - 1) + fixed / len(sample)
