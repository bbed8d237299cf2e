"""What a row costs to score, from a short run of the real ensemble."""

import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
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
# A run times a member's own code on one in this many of the rows that the member scores.
_ROWS_FOR_EACH_TIMED = 200
# On so few rows, a time that is shorter than this says nothing, except that they are quick.
_FEW_ROWS, _NOISE_SECONDS = 50, 0.02
_MOST_ROWS_FOR_A_SERVICE = 64
_CONDITIONS_TRIED = 50
# Curves are timed on as many rows as give this many predictions.
_CURVE_POINTS = 100_000
# Products run on threads, and the kernel is timed best alone. A worker has one job at a time.
_TIMING_THE_KERNEL = Lock()


def first_inputs(rows: Frame, ensemble: Ensemble, count: int) -> pa.RecordBatch:
    """Only the columns that the members read."""
    needed = dict.fromkeys(ensemble.bind(rows.columns).values())
    return rows.select(needed).head(count)


def rows_of_routes(rows: Frame, routes: Sequence[Route], binding: dict[Input, str]) -> Frame | None:
    """Return the rows that meet one of the routes' conditions, or None if they have none."""
    conditions = [
        {binding[Input(name)]: texts[:_CONDITIONS_TRIED] for name, texts in route.when.items()}
        for route in routes[:_CONDITIONS_TRIED]
        if route.when
    ]
    return rows.where_any(conditions) if conditions else None


def time_routes(
    rows: Frame,
    ensemble: Ensemble,
    what_if: WhatIf | None = None,
    route_rows: Sequence[int] | None = None,
    *,
    routes: Sequence[Route] | None = None,
    budget: float = _BUDGET_SECONDS,
    most_rows: int | None = None,
) -> list[float]:
    """Seconds a row for each route, on one thread of this machine. `most_rows` limits a call.

    With `what_if`, they include the row's curve. A run gives `route_rows`, the rows that each route
    will score. Members outside the kernel then get only a small share of those, or none at all.
    """
    binding, routes = ensemble.bind(rows.columns), ensemble.routes if routes is None else routes
    allowances = [(route, sys.maxsize) for route in routes]
    if route_rows is not None:
        routes = [_without_reusing(route, ensemble) for route in routes]
        allowances = [
            (
                route,
                count // _ROWS_FOR_EACH_TIMED if calls_originals(route, ensemble) else sys.maxsize,
            )
            for route, count in zip(routes, route_rows, strict=True)
        ]
    if not (wanted := [route for route, allowed in allowances if route.members and allowed >= 2]):
        return [0.0] * len(routes)
    sample = _sample(rows, ensemble, wanted)
    with _TIMING_THE_KERNEL if ensemble.is_on_kernel else nullcontext():
        limits = budget, most_rows or _SAMPLE_ROWS
        timed = call_models(ensemble, partial(_time_routes, sample, binding, allowances, *limits))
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


def _sample(rows: Frame, ensemble: Ensemble, routes: Sequence[Route]) -> pa.RecordBatch:
    """Take the first rows, and more for any member that has none there, as it gets only its own."""
    sample, binding = first_inputs(rows, ensemble, _SAMPLE_ROWS), ensemble.bind(rows.columns)
    if len(sample) < _SAMPLE_ROWS or ensemble.is_on_kernel:
        return sample
    router = ensemble.router(Batch(sample, binding))
    lacking = [r for r in routes if calls_originals(r, ensemble) and router.rows(r) is None]
    if (own := rows_of_routes(rows, lacking, binding)) is None:
        return sample
    return pa.concat_batches([sample, first_inputs(own, ensemble, _SAMPLE_ROWS)])


def _without_reusing(route: Route, ensemble: Ensemble) -> Route:
    """A run asks those members before it scores, and then only looks their answers up."""

    def others(members: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(m for m in members if m not in ensemble.reusing_members)

    return replace(route, packed=others(route.packed), native=others(route.native))


def calls_originals(route: Route, ensemble: Ensemble) -> bool:
    """Tell whether a route runs any code of its members, and not only the kernel."""
    return any(ensemble.bundle.runners[m].needs_original for m in route.members)


def _time_routes(
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    allowances: Sequence[tuple[Route, int]],
    budget: float,
    most_rows: int,
    ensemble: Ensemble,
) -> list[float]:
    router, timed = ensemble.router(Batch(sample, binding)), list[float | None]()
    for route, allowed in allowances:
        own = router.rows(route)
        chosen = sample.take(own) if isinstance(own, np.ndarray) else sample
        if not route.members:
            timed.append(0.0)
        elif allowed < 2 or (own is None and calls_originals(route, ensemble)):
            timed.append(None)
        else:
            limits = budget / len(allowances), most_rows, allowed
            timed.append(_time_route(ensemble, route, chosen, binding, *limits))
    typical = mean([seconds for seconds in timed if seconds] or [0.0])
    return [typical if seconds is None else seconds for seconds in timed]


def _time_route(
    ensemble: Ensemble,
    route: Route,
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    budget: float,
    most_rows: int,
    allowed: int,
) -> float | None:
    """All its calls together get at most `allowed` rows. It is None if every row fails."""
    faults, sample = Faults(tolerated=10 * _SAMPLE_ROWS), sample.slice(0, ensemble.batch_size)

    def run(count: int) -> float:
        batch, began = Batch(sample.slice(0, count), binding), time.perf_counter()
        ensemble.try_route(batch, route, faults)
        return time.perf_counter() - began

    run(1)  # loads the models
    if any(map(ensemble.native.is_service, route.members)):
        most_rows = min(most_rows, _MOST_ROWS_FOR_A_SERVICE)
    most_rows, left = min(most_rows, len(sample)), max(1, allowed - 3)
    count = min(16, most_rows, left)
    while (seconds := run(count)) < budget and not faults.failed.all():
        left -= count
        if (more := min(count * 4, most_rows, left)) <= count:
            break
        count = more
    if faults.failed.all():
        return None
    if allowed < _FEW_ROWS and seconds < _NOISE_SECONDS:
        return 0.0
    if count in (1, len(sample)):
        return seconds / count
    # A call has a fixed cost, which a full batch shares among more rows.
    # It is timed twice, since one pause could outlast a few rows and make a slow member look free.
    fixed = min(run(1), run(1), seconds)
    return (seconds - fixed) / (count - 1) + fixed / len(sample)
