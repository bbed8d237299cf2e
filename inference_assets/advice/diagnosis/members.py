"""What share of an ensemble's time each member takes."""

from dataclasses import replace

from pyspark.sql import DataFrame

from inference_assets.advice.reports.diagnosis import MemberCost
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.routes import Route
from inference_assets.scoring.timing import time_routes
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.scoring.spreading import Survey

_SHOWN = 5
_BUDGET_SECONDS = 3.0


def costliest_members(rows: DataFrame, ensemble: Ensemble, seen: Survey) -> list[MemberCost]:
    router = seen.router()
    masks = (router.mask(route.when, route.unless) for route in ensemble.routes)
    counts = [int(seen.rows[mask].sum()) for mask in masks]
    used = [(route, count) for route, count in zip(ensemble.routes, counts, strict=True) if count]
    parts = [part for route, _ in used for part in _parts(route)]
    timed = iter(time_routes(SparkFrame(rows), ensemble, routes=parts, budget=_BUDGET_SECONDS))
    seconds = dict[int, float]()
    for route, count in used:
        seconds |= {member: count * next(timed) for member in route.native}
        if route.packed:
            # Packed members share work, so their time together is divided by their times alone.
            together, alone = next(timed), {member: next(timed) for member in route.packed}
            scale = count * together / (sum(alone.values()) or 1)
            seconds |= {member: scale * own for member, own in alone.items()}
    bundle, total = ensemble.bundle, sum(seconds.values()) or 1
    return [
        MemberCost(
            model=bundle.manifest.models[member].label,
            engine=bundle.runners[member].runs_on,
            share=seconds[member] / total,
        )
        for member in sorted(seconds, key=lambda member: -seconds[member])[:_SHOWN]
    ]


def _parts(route: Route) -> list[Route]:
    """Each native member, the packed ones together, and each of those."""
    packed = replace(route, native=())
    alone = [replace(packed, packed=(member,)) for member in route.packed]
    natives = [replace(route, packed=(), native=(member,)) for member in route.native]
    return [*natives, *([packed, *alone] if alone else [])]
