"""Count and sum up staged or published rows, in one query on either engine."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from inference_assets.config.conditions import Condition
from inference_assets.config.features import PREDICTION, PREDICTION_STD, REASON, WHAT_IF
from inference_assets.engine.dialect import Dialect, as_json
from inference_assets.engine.frame import ExpressionError, Frame
from inference_assets.engine.types import Types
from inference_assets.errors import ConfigError, some_of
from inference_assets.lake.tally import Tally
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.scoring.input_sample import INPUT_SAMPLE
from inference_assets.scoring.records import TaskRecord
from inference_assets.scoring.task import ADDED, TASK_RECORD
from inference_assets.steps.predictions.labels import LABEL, label_measures
from inference_assets.steps.predictions.measures import (
    IS_SAMPLED,
    MOST_PARTS,
    SAMPLE_ROWS,
    Measure,
    Value,
    distributions,
)

_REASONS_SHOWN = 3


@dataclass
class Audit:
    keys: Tally = field(default_factory=Tally)
    rejected: int = 0
    # The scored rows whose prediction, deviation or curve is not finite, or is not whole.
    non_finite: int = 0
    tasks: list[TaskRecord] = field(default_factory=list)
    input_samples: list[str] = field(default_factory=list)
    row_dependent: list[str] = field(default_factory=list)
    # The commonest reasons for rejection, each with its count and the key of one such row.
    reasons: list[str] = field(default_factory=list)
    # Of the scored rows, by path in the prediction: a number's mean and a sample's percentiles,
    # or the sample's commonest labels.
    means: dict[str, float] = field(default_factory=dict)
    percentiles: dict[str, list[float]] = field(default_factory=dict)
    label_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    # Against the label, if there is one.
    errors: dict[str, float] = field(default_factory=dict)
    # For each of the product's own checks, the scored rows that fail it, and the key of one.
    breaches: dict[str, tuple[int, str | None]] = field(default_factory=dict)

    @property
    def scored(self) -> int:
        return self.keys.rows - self.rejected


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


def audit(
    stored: Frame,
    hashed: Sequence[str],
    profiling: Profiling | None = None,
    conditions: Mapping[str, Condition] = {},
    curve_length: int = 0,
    std: bool = False,
) -> Audit:
    """Tally the `hashed` columns. With `profiling`, also find percentiles and errors.

    The query has a group for each task's record, one for each reason that rejected rows, and one
    for the scored rows, which have neither. The curves are read only if they have a length, and
    the standard deviations only with `std`.
    """
    dialect, found, reasons = stored.dialect, Audit(), []
    measures = profiling.measures(dialect, stored.types) if profiling else []
    validate_checks(stored, conditions)
    if not conditions:
        labels = [LABEL] if profiling and LABEL in stored.types else []
        curves = [WHAT_IF] if curve_length and WHAT_IF in stored.types else []
        stds = [PREDICTION_STD] if std and PREDICTION_STD in stored.types else []
        stored = stored.select(dict.fromkeys([*hashed, *ADDED, *labels, *curves, *stds]))
    is_sampled = "false"
    if profiling:
        share = SAMPLE_ROWS / profiling.expected_rows
        is_sampled = f"{dialect.random} < {share:e} AND {REASON} IS NULL"
    columns = ["*", f"{stored.row_hash(hashed)} AS _of_key", f"{is_sampled} AS {IS_SAMPLED}"]
    an_example = f"min({dialect.record(hashed)})"
    is_not_finite = _is_not_finite(dialect, PREDICTION, stored.types[PREDICTION], nulls_too=True)
    if curve_length:
        is_not_finite += f" OR {_lacks_a_whole_curve(stored, curve_length)}"
    if std:
        is_not_finite += f" OR {_lacks_a_finite_std(stored)}"
    totals = [
        "count(*)",
        dialect.checksum("_of_key"),
        f"{an_example} FILTER (WHERE {REASON} IS NOT NULL)",
        f"count(*) FILTER (WHERE {is_not_finite})",
        *(each.sql for each in measures),
        *(sql for each in conditions.values() for sql in _breaches(dialect, each, an_example)),
    ]
    try:
        groups = stored.aggregate(totals, [TASK_RECORD, REASON], columns, bool(conditions))
    except ExpressionError as error:
        raise _unusable(conditions, str(error), stored.types) from error

    for record, reason, count, checksum, example, non_finite, *rest in groups:
        if record:
            fields = json.loads(record)
            found.input_samples.append(fields.pop(INPUT_SAMPLE, ""))
            found.tasks.append(TaskRecord(**fields))
            continue
        found.keys += Tally.of(count, checksum)
        if reason is not None:
            found.rejected += count
            reasons.append((-count, reason.rstrip("."), as_json(example)))
            continue
        found.non_finite, breaches = non_finite, rest[len(measures) :]
        _add_measured(found, zip(measures, rest, strict=False))
        for name, failing, key in zip(conditions, breaches[::2], breaches[1::2], strict=True):
            found.breaches[name] = failing, key and as_json(key)
    found.tasks.sort(key=lambda task: task.start)
    found.row_dependent = sorted({uri for task in found.tasks for uri in task.row_dependent})
    shown = sorted(reasons)[:_REASONS_SHOWN]
    found.reasons = [f"{-rows:,} (such as {example}): {reason}." for rows, reason, example in shown]
    return found


def validate_checks(rows: Frame, conditions: Mapping[str, Condition]) -> None:
    """Refuse a product's own check that cannot run on these columns. No row is read."""
    for name, condition in conditions.items():
        try:
            dtype = rows.result_type(_sql(rows.dialect, condition), bool(condition.aggregate))
        except ExpressionError as error:
            raise _unusable({name: condition}, str(error), rows.types) from error
        if dtype.lower() != "boolean":
            cause = f"It gives {dtype}, and not true or false"
            raise _unusable({name: condition}, cause, rows.types)


def errors_in(results: Iterable[tuple[Measure, Any]]) -> dict[str, float]:
    _add_measured(found := Audit(), results)
    return found.errors


def _sql(dialect: Dialect, condition: Condition) -> str:
    return condition.sql(dialect.literal, dialect.quote, dialect.first_index)


def _breaches(dialect: Dialect, condition: Condition, an_example: str) -> list[str]:
    """Count the scored rows for which the condition is false or null, and find the key of one."""
    is_scored = f"{TASK_RECORD} IS NULL AND {REASON} IS NULL"
    fails = f"CASE WHEN {is_scored} THEN NOT coalesce({_sql(dialect, condition)}, false) END"
    if condition.aggregate:
        return [f"CASE WHEN {fails} THEN count(*) ELSE 0 END", "CAST(NULL AS STRING)"]
    return [f"{total} FILTER (WHERE {fails})" for total in ("count(*)", an_example)]


def _is_not_finite(dialect: Dialect, value: str, dtype: pa.DataType, nulls_too: bool) -> str:
    """A null counts as a bad number in a vector, but not as a field, which may be optional."""
    if pa.types.is_struct(dtype):
        fields = [(f"({value}).{dialect.quote(each.name)}", each.type) for each in dtype]
        tests = (_is_not_finite(dialect, *each, nulls_too=False) for each in fields)
        return f"greatest(false, {', '.join(tests)})"
    if pa.types.is_list(dtype):
        return dialect.any_item(value, _is_not_finite(dialect, "item", dtype.value_type, nulls_too))
    if not pa.types.is_floating(dtype):
        return "false"
    # Both engines rank NaN above infinity.
    return f"coalesce(abs({value}) >= CAST('Infinity' AS DOUBLE), {nulls_too})"


def _lacks_a_finite_std(stored: Frame) -> str:
    if (dtype := stored.types.get(PREDICTION_STD)) is None:
        return "true"
    is_bad = _is_not_finite(stored.dialect, PREDICTION_STD, dtype, nulls_too=True)
    return f"{PREDICTION_STD} IS NULL OR {is_bad}"


def _lacks_a_whole_curve(stored: Frame, length: int) -> str:
    if WHAT_IF not in stored.types:
        return "true"
    dialect = stored.dialect
    is_bad = _is_not_finite(dialect, f"(item).{PREDICTION}", pa.float64(), nulls_too=True)
    last, beyond = dialect.item(WHAT_IF, length), dialect.item(WHAT_IF, length + 1)
    return f"{last} IS NULL OR {beyond} IS NOT NULL OR {dialect.any_item(WHAT_IF, is_bad)}"


def _unusable(conditions: Mapping[str, Condition], cause: str, stored: Types) -> ConfigError:
    columns = some_of((name for name in stored if name not in (REASON, TASK_RECORD, LABEL)), 20)
    remedy = f"Make it a condition on one row, over {columns}, or write one on all the rows as "
    remedy += "`{aggregate: …}`."
    if all(condition.aggregate for condition in conditions.values()):
        remedy = f"Make it a condition on aggregates, such as count(*) > 0, over {columns}."
    return ConfigError(
        f"The check {' or '.join(map(repr, conditions))} cannot be run: "
        f"{cause.rstrip('.;!')}. {remedy} For another column, add it to features.keep."
    )


def _add_measured(found: Audit, results: Iterable[tuple[Measure, Any]]) -> None:
    rankings: dict[str, list[float]] = {}
    for (kind, name, *_), result in results:
        if kind == "error" and result is not None and math.isfinite(result):
            found.errors[name] = result
        elif kind == "mean" and result is not None and math.isfinite(result):
            found.means[name] = result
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
