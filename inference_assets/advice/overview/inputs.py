"""Find the inputs that have moved most from their baselines.

The dates looked at are those on which a check of the inputs failed, and each product's newest.
A quick look at one date of the baseline finds the suspects, and only they meet the whole baseline.
"""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from inference_assets.advice.overview.chart import Chart, shares_chart, spread_chart
from inference_assets.advice.overview.profiles import Profiles
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.schema import Config
from inference_assets.steps.checks import INPUTS_PRESENT, INPUTS_STABLE, NULL_RATES_STABLE
from inference_assets.steps.gate.distances import by_chance, can_be_compared
from inference_assets.steps.gate.moves import Move, drift_of, unlikeness
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.status import DateStatus

_CHECKS = {INPUTS_PRESENT, INPUTS_STABLE, NULL_RATES_STABLE}
_MOST_FAILED_DATES, _SUSPECTS_A_FAILED_DATE = 8, 5
_MOST_SUSPECTS_ON_NEWEST_DATES = 12
_INPUTS_SHOWN = 6


@dataclass(frozen=True)
class ComparedDate:
    status: DateStatus
    # The earlier dates that readers have, oldest first.
    baseline: list[DateStatus]
    # Whether it was chosen for a check that failed, and not for being the newest.
    has_failed: bool


@dataclass(frozen=True)
class MovedInput:
    name: str
    status: DateStatus
    move: Move
    # The baseline's dates, and then the date itself.
    chart: Chart


def dates_to_compare(
    config: Config, by_product: Mapping[str, Sequence[DateStatus]], first: dt.date
) -> list[ComparedDate]:
    """`by_product` starts before the report's `first` date, so that it has their baselines."""

    def with_baseline(status: DateStatus) -> ComparedDate:
        own = by_product[status.product]
        earlier = [each for each in own if each.has_predictions and each.date < status.date]
        return ComparedDate(status, earlier[-counts[status.product] :], status in failed)

    counts, failed, newest = baseline_lengths(config), list[DateStatus](), list[DateStatus]()
    for own in by_product.values():
        shown = [each for each in own if each.date >= first]
        failed += [each for each in shown if not _CHECKS.isdisjoint(each.failed_checks)]
        newest += [each for each in shown if each.has_predictions][-1:]
    failed.sort(key=lambda each: (each.state == "blocked" or bool(each.accepted), each.date))
    failed = failed[-_MOST_FAILED_DATES:]
    return list(map(with_baseline, failed + [each for each in newest if each not in failed]))


def baseline_lengths(config: Config) -> dict[str, int]:
    return {name: config.for_product(name).quality.baseline_dates for name in config.products}


def moved_inputs(
    config: Config, dates: Sequence[ComparedDate], profiles: Profiles
) -> list[MovedInput]:
    """Each input is shown once, where it moved most. The key's columns are never shown."""
    key = ColumnNames(config.features.key)
    suspects: list[tuple[str, _Comparison]] = []
    worst: dict[str, tuple[float, _Comparison]] = {}
    for date in dates:
        comparison = _Comparison(date, profiles, config)
        gaps = sorted((pair for pair in comparison.gaps() if pair[1] not in key), reverse=True)
        if date.has_failed:
            suspects += [(name, comparison) for _, name in gaps[:_SUSPECTS_A_FAILED_DATE]]
            continue
        worst |= {name: (gap, comparison) for gap, name in gaps if gap > worst.get(name, [0])[0]}
    names = sorted(worst, key=lambda name: -worst[name][0])[:_MOST_SUSPECTS_ON_NEWEST_DATES]
    suspects += [(name, worst[name][1]) for name in names]

    found = [moved for name, comparison in suspects for moved in comparison.moves(name)]
    shown: dict[str, MovedInput] = {}
    for each in sorted(found, key=lambda each: each.move.severity, reverse=True):
        shown.setdefault(each.name, each)
    return list(shown.values())[:_INPUTS_SHOWN]


class _Comparison:
    def __init__(self, date: ComparedDate, profiles: Profiles, config: Config) -> None:
        self._status, self._baseline, self._profiles = date.status, date.baseline, profiles
        state = "blocked" if date.status.state == "blocked" else "published"
        self._now = profiles.whole(date.status, state)
        self._null_limit = config.for_product(date.status.product).quality.max_null_rate_shift

    def gaps(self) -> Iterator[tuple[float, str]]:
        """Yield the inputs that are unlike the baseline's oldest date, which shows a slow move."""
        now, then = self._now, next(filter(None, map(self._profiles.whole, self._baseline)), None)
        if not (now and then):
            return
        for name in now.inputs.keys() | now.null_rates.keys():
            gap = abs(now.null_rates.get(name, 0) - then.null_rates.get(name, 0))
            gap = gap if gap > self._null_limit else 0
            new, old = now.inputs.get(name), then.inputs.get(name)
            if new and old and can_be_compared(new, old):
                gap = max(gap, unlikeness(new, old) or 0)
            if gap:
                yield gap, name

    def moves(self, name: str) -> Iterator[MovedInput]:
        """Yield how the input's values moved, and how its share of nulls did."""
        now, date, dates = self._now, self._status.date, [*self._earlier, self._status.date]
        assert now
        every = [*self._earlier.values(), now]
        inputs = [each.inputs.get(name) for each in every]
        before = {day: own for day, own in zip(self._earlier, inputs, strict=False) if own}
        if (own := inputs[-1]) and (move := drift_of(name, date, own, before)):
            if own.labels is None:
                chart = spread_chart(name, dates, [e.percentiles if e else [] for e in inputs])
            else:
                chart = shares_chart(name, dates, [(e and e.labels) or {} for e in inputs])
            yield MovedInput(name, self._status, move, chart)

        rates = [each.null_rates.get(name, 0.0) for each in every]
        rate, usual = rates[-1], median(rates[:-1])
        if abs(rate - usual) > max(self._null_limit, by_chance(now.rows, every[-2].rows)):
            finding = f"{name!r} is missing in {rate:.0%} of the rows, and usually in {usual:.0%}"
            move = Move(abs(rate - usual), True, self._status.state == "blocked", finding)
            about = f"{name}: share missing", dates, {"missing": rates}
            chart = Chart(*about, is_share=True, starts_at_zero=True)
            yield MovedInput(name, self._status, move, chart)

    @cached_property
    def _earlier(self) -> dict[dt.date, Profile]:
        found = {each.date: self._profiles.whole(each) for each in self._baseline}
        return {date: profile for date, profile in found.items() if profile}
