"""Every ensemble's metrics against the labels, in one query."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from inference_assets.config.features import PREDICTION
from inference_assets.config.product import CHAMPION
from inference_assets.engine.frame import Frame
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.steps.evaluation.judging import STORED_WIDTH
from inference_assets.steps.evaluation.late_labels import LateLabels
from inference_assets.steps.pairing import stacked, the_value
from inference_assets.steps.predictions.audit import errors_in
from inference_assets.steps.predictions.labels import LABEL, OF_NO_CLASS, label_measures
from inference_assets.steps.predictions.measures import IS_SAMPLED, SAMPLE_ROWS, Measure, Value

# The column that holds a row's segment, as text.
SEGMENT = "_segment_value"
# By ensemble, and then by name. A challenger's are over the rows that the champion has too.
Metrics = dict[str, dict[str, float]]

_FEWEST_RANKED = 1000
_LOTS = 1_000_003
_AGREE = "min(answer) IS NOT DISTINCT FROM max(answer)"
_COUNTS = {
    "predictions_without_label": "CASE WHEN labels = 0 THEN predictions END",
    "labels_without_prediction": "CASE WHEN predictions = 0 THEN labels END",
    "repeated_labels": "CASE WHEN labels > 1 AND agree THEN labels - 1 END",
    "keys_with_conflicting_labels": "CASE WHEN labels > 0 AND NOT agree THEN 1 END",
    "predictions_with_repeated_key": (
        "CASE WHEN predictions > 1 AND labels > 0 THEN predictions END"
    ),
}


class Published(NamedTuple):
    ensemble_id: str
    rows: Frame
    outputs: Sequence[OutputPlan]
    # Whether it is a challenger that was scored from other features than the champion.
    is_stale: bool = False


@dataclass
class Measured:
    # Of the champion's rows and the labels.
    counts: dict[str, int]
    metrics: Metrics


class Group(NamedTuple):
    """The labelled rows that share a segment's value."""

    # It is false for the rows whose key the segment's table lacks, or repeats.
    is_placed: bool
    value: str | None
    metrics: Metrics
    # The least and the greatest hash in each key column. They are one if the rows share that key.
    key_hashes: dict[str, set[int]]


def measure(
    labels: LateLabels, ensembles: Mapping[str, Published], other_products: Frame | None = None
) -> Measured:
    """The champion comes first. A label is not counted if only `other_products` has its key."""
    beside = {}
    if other_products:
        mark = {"_is_other": pa.scalar(True)}
        beside["other"] = other_products.with_columns(mark), "_is_other"
    pairs = _Pairs(labels, ensembles, beside)
    is_own = "count(given_0) > 0 OR count(other) = 0" if beside else "true"
    per_key = {"labels": f"CASE WHEN {is_own} THEN count(answer) ELSE 0 END"}
    per_key |= {"predictions": "count(given_0)", "agree": _AGREE}
    totals = [f"coalesce(sum({each}), 0)" for each in _COUNTS.values()]
    [(counts, metrics)] = pairs.aggregate(per_key, totals)
    return Measured(dict(zip(_COUNTS, map(int, counts), strict=True)), metrics)


def measure_by_value(
    labels: LateLabels, ensembles: Mapping[str, Published], segments: Frame
) -> Iterator[Group]:
    """Measure the rows of each value of SEGMENT, and those that `segments` cannot place."""
    pairs = _Pairs(labels, ensembles, {"segment": (segments, SEGMENT)})
    # A null is a value too, so a row of `segments` is one that is of no other part.
    others = " - ".join(["count(answer)", *(f"count(given_{n})" for n in range(len(ensembles)))])
    is_placed = f"count(*) - {others} = 1"
    by = {"is_placed": is_placed, "place": f"CASE WHEN {is_placed} THEN min(segment) END"}
    hashes = {f"hash_of_{key}": f"hash({key})" for key in pairs.keys}
    labelled = "FILTER (WHERE answer_0 IS NOT NULL)"
    ends = [f"{end}({name}) {labelled}" for name in hashes for end in ("min", "max")]
    for (has_a_value, value, *found), metrics in pairs.aggregate(by | hashes, ends, list(by)):
        spans = zip(labels.keys, found[::2], found[1::2], strict=True)
        yield Group(has_a_value, value, metrics, {key: {least, most} for key, least, most in spans})


class _Pairs:
    """Each key's label beside every ensemble's prediction, and the measures over those."""

    def __init__(
        self,
        labels: LateLabels,
        ensembles: Mapping[str, Published],
        beside: Mapping[str, tuple[Frame, str]],
    ) -> None:
        given = {f"given_{n}": (each.rows, PREDICTION) for n, each in enumerate(ensembles.values())}
        rows, keys = stacked({"answer": (labels.rows, LABEL), **given, **beside}, labels.keys)
        self._rows, self.keys, self._ensembles = rows, keys, ensembles
        types, lots = rows.types, _LOTS * SAMPLE_ROWS // max(labels.count, 1)
        self._sampled_share = lots / _LOTS
        # By the key's hash, so that an evaluation repeats.
        per_key = {IS_SAMPLED: f"abs(hash({', '.join(keys)}) % {_LOTS}) < {lots}"}
        groups: dict[tuple[str, str], list[Measure]] = {}
        # Pinball losses compare only at one level, so every ensemble gets the champion's.
        levels = {plan.name: plan.quantile for plan in ensembles[CHAMPION].outputs}
        for n, (name, each) in enumerate(ensembles.items()):
            plans = [p.model_copy(update={"quantile": levels.get(p.name)}) for p in each.outputs]
            is_paired = f"count(given_0) = 1 AND count(given_{n}) = 1 AND {_AGREE}"
            per_key[f"answer_{n}"] = f"CASE WHEN {is_paired} THEN min(answer) END"
            per_key[f"value_{n}"] = the_value(f"given_{n}")
            answer = Value(f"answer_{n}", types["answer"])
            own = Value(f"value_{n}", types[f"given_{n}"])
            groups[name, "own"] = label_measures(rows.dialect, answer, own, plans)
            if n:
                champion = Value("value_0", types["given_0"]), ensembles[CHAMPION].outputs
                groups[name, CHAMPION] = label_measures(rows.dialect, answer, *champion)
                groups[name, "gap"] = list(_gaps(groups[name, "own"], groups[name, CHAMPION]))
        self._per_key, self._groups = per_key, groups

    def aggregate(
        self, per_key: Mapping[str, str], totals: Sequence[str] = (), by: Sequence[str] = ()
    ) -> Iterator[tuple[Sequence[Any], Metrics]]:
        """For each group, yield its values of `by` and `totals`, and its metrics."""
        measures = [each.sql for group in self._groups.values() for each in group]
        columns, asked = {**per_key, **self._per_key}, len(by) + len(totals)
        for row in self._rows.aggregate_by_key(self.keys, columns, [*totals, *measures], by):
            yield row[:asked], self._metrics(iter(row[asked:]), is_a_part=bool(by))

    def _metrics(self, results: Iterator[Any], is_a_part: bool) -> Metrics:
        errors = {}
        for key, own in self._groups.items():
            errors[key] = found = errors_in([(each, next(results)) for each in own])
            # A ranking is taken from the date's sample, of which a small segment has too little.
            sampled = found.get("labelled_rows", 0) * self._sampled_share
            if is_a_part and self._sampled_share < 1 and sampled < _FEWEST_RANKED:
                errors[key] = {name: found[name] for name in found if not name.startswith("auc")}
        metrics = {name: errors[name, "own"] for name in self._ensembles}
        for name in metrics.keys() - {CHAMPION}:
            compared = _compared(*(errors[name, part] for part in ("own", CHAMPION, "gap")))
            metrics[name] |= dict(compared)
        return metrics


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
            margin = STORED_WIDTH * spread / math.sqrt(gaps[f"count {name}"])
            yield f"{name}_difference_low", gap - margin
            yield f"{name}_difference_high", gap + margin
