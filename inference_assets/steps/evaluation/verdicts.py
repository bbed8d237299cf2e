"""Each challenger's verdict, from the stored evaluations alone."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import ENSEMBLE_ID
from inference_assets.config.product import CHAMPION
from inference_assets.lake.evaluations import read_evaluations, read_segment_evaluations
from inference_assets.lake.pins import Owner, Pin, pins_on
from inference_assets.lake.storage import Storage
from inference_assets.steps.evaluation.judging import (
    DECIDING_METRIC,
    RISK,
    Comparison,
    Judgement,
    judge,
    worst_first,
)
from inference_assets.steps.repinning import version_changes

# How far back the verdict that comes with a date's evaluation looks.
RECENT = dt.timedelta(days=90)
# A metric that marks a date on which a challenger does not compare with the champion.
OTHER_FEATURES = "scored_from_other_features"
_ENDINGS = "", "_of_champion", "_difference_low", "_difference_high"
_MOST_NAMED = 5


class VersionChange(NamedTuple):
    """An ensemble that lacks the model has the version "none"."""

    model: str
    champion: str
    challenger: str

    def __str__(self) -> str:
        if self.champion == "none":
            return f"add version {self.challenger} of {self.model}"
        if self.challenger == "none":
            return f"drop {self.model}"
        return f"move {self.model} from version {self.champion} to {self.challenger}"


@dataclass(frozen=True)
class Verdict:
    product: str
    challenger: str
    ensemble_id: str
    champion_id: str
    # The evaluated dates on which just these two ensembles met, oldest first.
    dates: list[dt.date]
    overall: Judgement
    # Those where it is worse come first, and then those where it is better.
    segments: list[Judgement]
    # None differ if only the members' settings do, or if the pins have been pruned.
    versions: list[VersionChange]

    @property
    def should_promote(self) -> bool:
        return self.overall.outcome == "better" and not self._where("worse")

    @property
    def summary(self) -> str:
        if self.ensemble_id == self.champion_id:
            return f"{self.challenger} has the same models as the champion."
        overall, first, last = self.overall, self.dates[0], self.dates[-1]
        claim = f"is {overall.outcome} than"
        if overall.outcome == "no clear difference":
            claim = "shows no clear difference from"
        when = last if first == last else f"{len(self.dates):,} dates from {first} to {last}"
        evidence = f"{overall.figures}, on {overall.rows:,} rows of {when}"
        sentences = [f"{self.challenger} {claim} the champion: {evidence}."]
        for outcome in "worse", "better":
            if outcome != overall.outcome and (places := self._where(outcome)):
                sentences.append(f"It is {outcome} where {_listed(places)}.")
        return " ".join(sentences)

    @property
    def advice(self) -> str:
        if self.overall.outcome != "better":
            return "Keep the champion."
        steps = _listed(list(map(str, self.versions))) or "give the champion its members"
        caution = "" if self.should_promote else "Look first at the segments where it is worse. "
        return f"{caution}To promote it, {steps}."

    def _where(self, outcome: str) -> list[str]:
        return [each.where for each in self.segments if each.outcome == outcome]


class _Contest(NamedTuple):
    """A challenger's rows of one date."""

    product: str
    challenger: str
    ensemble_id: str
    date: dt.date


# By the segment's column and value, which the overall rows lack, and then by metric.
_Comparisons = dict[tuple[str, ...], dict[str, Comparison]]


def challenger_verdicts(
    storage: Storage, first: dt.date, last: dt.date, product: str | None = None
) -> list[Verdict]:
    """Judge the challengers of one product, or of all, on the evaluated dates of a range.

    What was measured of other models says nothing of today's. So the dates that count are those
    with the range's newest champion, and with the newest ensemble of the challenger.
    """
    config, stored = storage.config, read_evaluations(storage, first, last, product)
    champions = _champions(stored)
    newest = {name: ensemble_id for (name, _), ensemble_id in sorted(champions.items())}
    overall, contests = _comparisons(stored), defaultdict[tuple[str, str], list[_Contest]](list)
    for each in sorted(overall, key=lambda each: each.date):
        is_current = champions[each.product, each.date] == newest[each.product]
        if is_current and each.product in config.products:
            contests[each.product, each.challenger].append(each)

    columns = {name: config.segments(name) for name, _ in contests}
    by_segment: Mapping[_Contest, _Comparisons] = {}
    if any(columns.values()):
        by_segment = _comparisons(read_segment_evaluations(storage, first, last, product))
    pins, verdicts = cache(partial(pins_on, storage.ensembles)), []
    for (name, challenger), own in sorted(contests.items()):
        own = [each for each in own if each.ensemble_id == own[-1].ensemble_id]
        segments = [by_segment.get(each, {}) for each in own]
        verdict = Verdict(
            name,
            challenger,
            own[-1].ensemble_id,
            newest[name],
            [each.date for each in own],
            judge(_by_metric([overall[each][()] for each in own])),
            _judge_segments(segments, ColumnNames(columns[name])),
            _versions(pins(own[-1].date), name, newest[name], own[-1].ensemble_id),
        )
        verdicts.append(verdict)
    return verdicts


def _champions(stored: pa.Table) -> dict[tuple[str, dt.date], str]:
    names = ["product", "run_date", ENSEMBLE_ID]
    own = stored.filter(pc.field("ensemble") == CHAMPION).group_by(names).aggregate([])
    return {(product, date): ensemble_id for product, date, ensemble_id in _tuples(own, names)}


def _comparisons(stored: pa.Table) -> dict[_Contest, _Comparisons]:
    """Gather the rows of either table into the comparisons that have an interval."""
    pattern = f"^({DECIDING_METRIC}|{OTHER_FEATURES})$"
    is_wanted = pc.match_substring_regex(pc.field("metric"), pattern)
    stored = stored.filter(is_wanted & (pc.field("ensemble") != CHAMPION))
    names = ["product", "ensemble", ENSEMBLE_ID, "run_date"]
    names += [name for name in stored.column_names if name.startswith("segment")]
    lists = [(name, "list") for name in ("metric", "value")]
    groups = stored.group_by([*names, "labelled_rows"], use_threads=False).aggregate(lists)
    found = defaultdict[_Contest, _Comparisons](dict)
    columns = ["labelled_rows", "metric_list", "value_list", *names]
    for rows, metrics, values, product, name, ensemble_id, date, *part in _tuples(groups, columns):
        value_of = dict(zip(metrics, values, strict=True))
        own = {
            metric: Comparison._make([*(value_of[metric + end] for end in _ENDINGS), rows])
            for metric in metrics
            if f"{metric}_difference_low" in value_of
        }
        if own and OTHER_FEATURES not in value_of:
            found[_Contest(product, name, ensemble_id, date)][tuple(part)] = own
    return found


def _judge_segments(dates: Sequence[_Comparisons], configured: ColumnNames) -> list[Judgement]:
    parts = defaultdict[tuple[str, str | None], list[dict[str, Comparison]]](list)
    for (column, value), own in (part for date in dates for part in date.items()):
        if column in configured:
            parts[configured.resolve(column), value].append(own)
    # Among many segments some differ by chance alone, so they share the risk.
    found = [judge(_by_metric(own), RISK / len(parts), *part) for part, own in parts.items()]
    return worst_first(sorted(found, key=lambda each: (-each.rows, each.where)))


def _by_metric(dates: Sequence[Mapping[str, Comparison]]) -> dict[str, list[Comparison]]:
    metrics = {metric for date in dates for metric in date}
    return {metric: [date[metric] for date in dates if metric in date] for metric in metrics}


def _versions(
    pins: Mapping[Owner, list[Pin]], product: str, champion_id: str, challenger_id: str
) -> list[VersionChange]:
    own = [pin.manifest for owner in pins if owner.product == product for pin in pins[owner]]
    manifests = {manifest.id: manifest for manifest in own}
    if champion_id not in manifests or challenger_id not in manifests:
        return []
    changes = version_changes(manifests[champion_id], manifests[challenger_id])
    return list(map(VersionChange._make, changes))


def _tuples(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(table[name].to_pylist() for name in names), strict=True)


def _listed(phrases: Sequence[str]) -> str:
    more = f", and {len(phrases) - _MOST_NAMED:,} more" if len(phrases) > _MOST_NAMED else ""
    return ", ".join(phrases[:_MOST_NAMED]) + more
