"""Every ensemble's metrics against the labels, in one query."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inference_assets.config.features import PREDICTION
from inference_assets.config.product import CHAMPION
from inference_assets.engine.frame import Frame
from inference_assets.lake.tally import tally
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.steps.evaluation.late_labels import LateLabels
from inference_assets.steps.pairing import stacked, the_value
from inference_assets.steps.predictions.audit import errors_in
from inference_assets.steps.predictions.labels import LABEL, OF_NO_CLASS, label_measures
from inference_assets.steps.predictions.measures import IS_SAMPLED, SAMPLE_ROWS, Measure, Value

# Standard errors on each side of a 95% interval.
_WIDTH = 1.96
_LOTS = 1_000_003
_AGREE = "min(answer) IS NOT DISTINCT FROM max(answer)"
_COUNTS = {
    "predictions_without_label": "CASE WHEN labels = 0 THEN predictions END",
    "labels_without_prediction": "CASE WHEN predictions = 0 THEN labels END",
    "repeated_labels": "CASE WHEN labels > 1 AND agree THEN labels - 1 END",
    "keys_with_conflicting_labels": "CASE WHEN NOT agree THEN 1 END",
    "predictions_with_repeated_key": (
        "CASE WHEN predictions > 1 AND labels > 0 THEN predictions END"
    ),
}


class Published(NamedTuple):
    ensemble_id: str
    rows: Frame
    outputs: Sequence[OutputPlan]


@dataclass
class Measured:
    # Of the champion's rows and the labels.
    counts: dict[str, int] = field(default_factory=dict)
    # By ensemble. A challenger's are over the rows that the champion has too.
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)


def measure(labels: LateLabels, ensembles: Mapping[str, Published]) -> Measured:
    """The champion comes first."""
    parts = {f"given_{n}": (each.rows, PREDICTION) for n, each in enumerate(ensembles.values())}
    rows, keys = stacked({"answer": (labels.rows, LABEL), **parts}, labels.keys)
    types, count = rows.types, tally(labels.rows.select(labels.keys)).rows
    # By the key's hash, so that an evaluation repeats.
    lot = f"abs(hash({', '.join(keys)}) % {_LOTS})"
    per_key = {"labels": "count(answer)", "predictions": "count(given_0)", "agree": _AGREE}
    per_key[IS_SAMPLED] = f"{lot} < {_LOTS * SAMPLE_ROWS // max(count, 1)}"
    groups: dict[tuple[str, str], list[Measure]] = {}
    for n, (name, each) in enumerate(ensembles.items()):
        is_paired = f"count(given_0) = 1 AND count(given_{n}) = 1 AND {_AGREE}"
        per_key[f"answer_{n}"] = f"CASE WHEN {is_paired} THEN min(answer) END"
        per_key[f"value_{n}"] = the_value(f"given_{n}")
        answer = Value(f"answer_{n}", types["answer"])
        own = Value(f"value_{n}", types[f"given_{n}"])
        groups[name, "own"] = label_measures(rows.dialect, answer, own, each.outputs)
        if n:
            champion = Value("value_0", types["given_0"]), ensembles[CHAMPION].outputs
            groups[name, CHAMPION] = label_measures(rows.dialect, answer, *champion)
            groups[name, "gap"] = list(_gaps(groups[name, "own"], groups[name, CHAMPION]))
    totals = [f"coalesce(sum({each}), 0)" for each in _COUNTS.values()]
    totals += [each.sql for group in groups.values() for each in group]
    results = iter(rows.aggregate_by_key(keys, per_key, totals)[0])
    found = Measured({name: int(next(results)) for name in _COUNTS})
    errors = {key: errors_in([(m, next(results)) for m in own]) for key, own in groups.items()}
    for name in ensembles:
        found.metrics[name] = errors[name, "own"]
        if name != CHAMPION:
            compared = _compared(*(errors[name, part] for part in ("own", CHAMPION, "gap")))
            found.metrics[name] |= dict(compared)
    return found


def _gaps(own: Sequence[Measure], champion: Sequence[Measure]) -> Iterator[Measure]:
    """Row by row, since both err on the same rows, and most of their noise cancels."""
    theirs = {each.name: each.of_a_row for each in champion}
    for each in own:
        if each.of_a_row and theirs.get(each.name):
            gap = f"({each.of_a_row} - {theirs[each.name]})"
            for total in ("avg", "stddev_samp", "count"):
                yield Measure("error", f"{total} {each.name}", f"{total}({gap})")


def _compared(
    own: Mapping[str, float], champion: Mapping[str, float], gaps: Mapping[str, float]
) -> Iterator[tuple[str, float]]:
    for name in own:
        if name.startswith(("labelled_rows", OF_NO_CLASS)) or name not in champion:
            continue
        yield f"{name}_of_champion", champion[name]
        yield f"{name}_difference", (gap := gaps.get(f"avg {name}", own[name] - champion[name]))
        if (spread := gaps.get(f"stddev_samp {name}")) is not None:
            margin = _WIDTH * spread / math.sqrt(gaps[f"count {name}"])
            yield f"{name}_difference_low", gap - margin
            yield f"{name}_difference_high", gap + margin
