"""How far a challenger's stored predictions are from the champion's, key by key."""

import math
from collections.abc import Iterator, Sequence

import pyarrow as pa

from inference_assets.config.features import PREDICTION
from inference_assets.engine.dialect import Dialect
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types, is_numeric
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.steps.pairing import stacked, the_value
from inference_assets.steps.predictions.audit import Profiling
from inference_assets.steps.predictions.labels import LABEL
from inference_assets.steps.predictions.measures import (
    Measure,
    Value,
    as_double,
    output_of,
    parts_of,
)

# A key that repeats cannot be paired.
_IS_PAIRED = "count(champion) = 1 AND count(challenger) = 1"


def disagreement(
    champion: Frame,
    challenger: Frame,
    keys: Sequence[str],
    plans: Sequence[OutputPlan],
) -> dict[str, float]:
    """Also `rows`, which counts the challenger's."""
    parts = {"champion": (champion, PREDICTION), "challenger": (challenger, PREDICTION)}
    rows, names = stacked(parts, keys)
    per_key = {
        "times": "count(challenger)",
        "old": f"CASE WHEN {_IS_PAIRED} THEN {the_value('champion')} END",
        "new": f"CASE WHEN {_IS_PAIRED} THEN {the_value('challenger')} END",
    }
    old, new = (Value(n, rows.types[of]) for n, of in zip(("old", "new"), parts, strict=True))
    totals = {"rows": "coalesce(sum(times), 0)", **_totals(rows.dialect, old, new, plans)}
    (results,) = rows.aggregate_by_key(names, per_key, list(totals.values()))
    found = zip(totals, results, strict=True)
    return {
        name: int(value) if name in ("rows", "compared_rows") else float(value)
        for name, value in found
        if value is not None and math.isfinite(value)
    }


class BesideTheChampion(Profiling):
    """For an audit of rows that hold the champion's prediction as their LABEL, with no join."""

    def measures(self, dialect: Dialect, stored: Types) -> list[Measure]:
        old, new = (Value(name, stored[name]) for name in (LABEL, PREDICTION))
        totals = _totals(dialect, old, new, self.outputs)
        return [Measure("error", name, sql) for name, sql in totals.items()]


def _totals(
    dialect: Dialect, old: Value, new: Value, plans: Sequence[OutputPlan]
) -> dict[str, str]:
    are_both = f"{old.sql} IS NOT NULL AND {new.sql} IS NOT NULL"
    totals = {"compared_rows": f"count(CASE WHEN {are_both} THEN 1 END)"}
    for plan in plans:
        values = (output_of(dialect, each, plan) for each in (old, new))
        for name, sql in _measures(dialect, plan, are_both, *values):
            totals[f"{name}_{plan.name}" if plan.name else name] = sql
    return totals


def _measures(
    dialect: Dialect, plan: OutputPlan, are_both: str, old: Value, new: Value
) -> Iterator[tuple[str, str]]:
    olds, news = parts_of(dialect, old, plan), parts_of(dialect, new, plan)
    pairs = [(olds[name], news[name]) for name in olds if name in news] or [(old, new)]
    are_numbers = plan.gives != "label" and all(is_numeric(v.type) for pair in pairs for v in pair)
    if are_numbers:
        gaps = [f"({as_double(b.sql)} - {as_double(a.sql)})" for a, b in pairs]
        largest = f"greatest({', '.join(f'abs({gap})' for gap in [gaps[0], *gaps])})"
        yield "mean_abs_difference", f"avg({largest})"
        yield "max_abs_difference", f"max({largest})"
        yield from [("mean_difference", f"avg({gaps[0]})")] if len(gaps) == 1 else []
    if not (are_numbers and pa.types.is_floating(pairs[0][0].type)) and old.type == new.type:
        differs = as_double(f"({old.sql} IS DISTINCT FROM {new.sql})")
        yield "share_different", f"avg(CASE WHEN {are_both} THEN {differs} END)"
