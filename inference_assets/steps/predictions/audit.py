"""What an engine counts and sums up in one pass over staged or published rows."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from inference_assets.config.conditions import Condition
from inference_assets.config.features import PREDICTION, REASON
from inference_assets.engine.types import Types
from inference_assets.errors import ConfigError, first_line, some_of
from inference_assets.lake.tally import Tally
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.scoring.input_sample import INPUT_SAMPLE
from inference_assets.scoring.records import TaskRecord
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.steps.predictions.labels import LABEL, label_measures
from inference_assets.steps.predictions.measures import (
    MOST_PARTS,
    Dialect,
    Measure,
    Value,
    distributions,
)

_REASONS_SHOWN = 3


@dataclass
class Audit:
    keys: Tally = field(default_factory=Tally)
    rejected: int = 0
    non_finite: int = 0
    tasks: list[TaskRecord] = field(default_factory=list)
    input_samples: list[str] = field(default_factory=list)
    row_dependent: list[str] = field(default_factory=list)
    # The commonest reasons for rejection, each with its count and the key of one such row.
    reasons: list[str] = field(default_factory=list)
    # Of the scored rows, by path in the prediction: a sample's percentiles or commonest labels.
    percentiles: dict[str, list[float]] = field(default_factory=dict)
    label_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    # Against the label, if there is one.
    errors: dict[str, float] = field(default_factory=dict)
    # For each of the product's own checks, the scored rows that fail it, and the key of one.
    breaches: dict[str, tuple[int, str | None]] = field(default_factory=dict)

    @property
    def scored(self) -> int:
        return self.keys.rows - self.rejected


class Group(NamedTuple):
    """A task's record, the rows that one reason rejected, or with neither, the scored rows."""

    record: str | None
    reason: str | None
    keys: Tally
    example: str | None
    non_finite: int
    # A result for each measure.
    measured: Sequence[Any]
    breaches: dict[str, tuple[int, str | None]]


class Profiling(NamedTuple):
    """What an audit needs to sum up the predictions too."""

    expected_rows: int
    outputs: Sequence[OutputPlan]

    def measures(self, dialect: Dialect, stored: Types) -> list[Measure]:
        found = list(distributions(dialect, stored[PREDICTION], self.outputs))
        if LABEL in stored:
            label, predicted = (Value(name, stored[name]) for name in (LABEL, PREDICTION))
            found += label_measures(dialect, label, predicted, self.outputs)
        return found


def breach_sql(dialect: Dialect, condition: Condition) -> str:
    """True for a scored row where the condition is false or null.

    For an aggregate, it is true for the group of the scored rows instead.
    """
    is_scored = f"{TASK_RECORD} IS NULL AND {REASON} IS NULL"
    return f"CASE WHEN {is_scored} THEN NOT coalesce({dialect.condition(condition)}, false) END"


def unusable(
    conditions: Mapping[str, Condition], error: Exception | str, stored: Types
) -> ConfigError:
    said = error if isinstance(error, str) else first_line(error)
    columns = some_of((name for name in stored if name not in (REASON, TASK_RECORD, LABEL)), 20)
    remedy = f"Make it a condition on one row, over {columns}, or write one on all the rows as "
    remedy += "`{aggregate: …}`."
    if all(condition.aggregate for condition in conditions.values()):
        remedy = f"Make it a condition on aggregates, such as count(*) > 0, over {columns}."
    return ConfigError(
        f"The check {' or '.join(map(repr, conditions))} cannot be run: "
        f"{said.rstrip('.;!')}. {remedy} For another column, add it to features.keep."
    )


def audit_of(groups: Iterable[Group], measures: Sequence[Measure]) -> Audit:
    found, reasons = Audit(), []
    for group in groups:
        if group.record:
            record = json.loads(group.record)
            found.input_samples.append(record.pop(INPUT_SAMPLE, ""))
            found.tasks.append(TaskRecord(**record))
            continue
        found.keys += group.keys
        if group.reason is None:
            found.non_finite, found.breaches = group.non_finite, group.breaches
            _add_measured(found, zip(measures, group.measured, strict=True))
        else:
            found.rejected += group.keys.rows
            reasons.append((-group.keys.rows, group.reason.rstrip("."), group.example))
    found.tasks.sort(key=lambda task: task.start)
    found.row_dependent = sorted({uri for task in found.tasks for uri in task.row_dependent})
    shown = sorted(reasons)[:_REASONS_SHOWN]
    found.reasons = [f"{-rows:,} (such as {example}): {reason}." for rows, reason, example in shown]
    return found


def errors_in(results: Iterable[tuple[Measure, Any]]) -> dict[str, float]:
    _add_measured(found := Audit(), results)
    return found.errors


def _add_measured(found: Audit, results: Iterable[tuple[Measure, Any]]) -> None:
    rankings: dict[str, list[float]] = {}
    for (kind, name, *_), result in results:
        if kind == "error" and result is not None and math.isfinite(result):
            found.errors[name] = result
        elif kind == "percentiles" and result:
            found.percentiles[name] = list(result)
        elif kind == "labels" and result:
            commonest = Counter(result).most_common(MOST_PARTS)
            found.label_shares[name] = {label: count / len(result) for label, count in commonest}
        elif kind == "ranking" and result and min(result) < 0 < max(result):
            rankings.setdefault(name, []).append(_area_under_roc(np.array(result)))
    found.errors |= {name: float(np.mean(areas)) for name, areas in rankings.items()}


def _area_under_roc(signed: np.ndarray) -> float:
    """The chance that a row of the class has the higher probability, where a tie counts half."""
    own, others = signed[signed > 0], np.sort(-signed[signed < 0])
    beaten = others.searchsorted(own, "left") + others.searchsorted(own, "right")
    return float(beaten.mean() / 2 / len(others))
