"""Tell whether one input's values have left its baseline, and whether they have done so plainly.

Real inputs follow the calendar and the weather, so every limit widens with how much the
baseline's own dates differ, and a date is sound if it is near any one of them.
"""

import datetime as dt
import math
from collections.abc import Mapping
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from inference_assets.steps.gate.baseline import knows_what_is_normal
from inference_assets.steps.gate.distances import can_be_compared, distance, distance_by_chance
from inference_assets.steps.gate.profile import InputProfile

# The distances beyond which a move warns or blocks, before the baseline's own spread is added.
_WARNS, _BLOCKS = 0.1, 0.5
# The baseline's dates agree if they are typically this near, and disagree if this far.
_AGREES, _DISAGREES = 0.1, 0.5
_MOST_CALENDAR_VALUES = 31
# A change of unit must be at least the first factor, and never needs to be more than the second.
_LEAST_FACTOR, _MOST_FACTOR = 5, 40
# Magnitudes within this factor are near each other.
_NEAR_FACTOR = 3


class Move(NamedTuple):
    distance: float
    warns: bool
    blocks: bool
    # The baseline's figure beside today's, as a clause that starts with the input's name.
    finding: str
    # Whether it is about labels that the models never saw.
    is_unseen: bool = False

    @property
    def severity(self) -> tuple[bool, bool, float]:
        return self.blocks, self.warns, self.distance


def move_of(
    name: str, date: dt.date, now: InputProfile, earlier: Mapping[dt.date, InputProfile]
) -> Move | None:
    """`earlier` is in order of date. The result is None if there is no move to speak of."""
    comparable = _comparable(now, earlier)
    # Most inputs are like the newest date's, which spares them the rest.
    if not comparable or unlikeness(now, next(reversed(comparable.values()))) is None:
        return None
    return _Comparison(date, now, comparable).move(name)


def drift_of(
    name: str, date: dt.date, now: InputProfile, earlier: Mapping[dt.date, InputProfile]
) -> Move | None:
    """Find a move that warns, or else a slow one, which leaves each date like the one before."""
    comparable = _comparable(now, earlier)
    move = _Comparison(date, now, comparable).move(name) if comparable else None
    if move is None or move.warns:
        return move
    gaps = sorted((distance(now, then), day) for day, then in comparable.items())
    gap, typical = gaps[len(gaps) // 2]
    if gap <= max(_WARNS, distance_by_chance(now, then := comparable[typical])):
        return None
    return Move(gap, False, False, f"{name!r} has moved from {typical}: {_figures(now, then)}")


def unlikeness(now: InputProfile, then: InputProfile) -> float | None:
    """Take a quick look at two dates. The result is up to 1, or None if they are alike."""
    is_same_size = _factor(now.magnitude, then.magnitude) < _NEAR_FACTOR
    is_same_kind = (now.distinct == 1) == (then.distinct == 1)
    gap = distance(now, then) if is_same_size and is_same_kind else 1.0
    return gap if gap > _WARNS else None


def _comparable(
    now: InputProfile, earlier: Mapping[dt.date, InputProfile]
) -> dict[dt.date, InputProfile]:
    return {day: then for day, then in earlier.items() if can_be_compared(now, then)}


class _Comparison:
    def __init__(
        self, date: dt.date, now: InputProfile, earlier: Mapping[dt.date, InputProfile]
    ) -> None:
        self._now, self._earlier, self._baseline = now, earlier, list(earlier.values())
        self._knows_normal = knows_what_is_normal(date, list(earlier))

    def move(self, name: str) -> Move | None:
        now = self._now
        # Of dates that are equally near, the newest is shown.
        gaps = {day: distance(now, then) for day, then in reversed(list(self._earlier.items()))}
        nearest = min(gaps, key=gaps.__getitem__)
        gap, then = gaps[nearest], self._earlier[nearest]
        if self._has_stopped_varying:
            finding = f"{name!r} has one value in every row, where {1 - then.commonest_share:.0%}"
            return Move(gap, True, True, f"{finding} had others than the commonest on {nearest}")
        if typical := self._typical_size_if_rescaled:
            size, usual = _rounded(now.magnitude or 0), _rounded(typical)
            sizes = f"a typical size of {size}, where its baseline has {usual}"
            return Move(gap, True, True, f"{name!r} has {sizes}, as if in another unit")
        if self._follows_the_calendar:
            return None
        finding = f"{name!r} has moved from {nearest}: {_figures(now, then)}"
        allowance = max(2 * self._spread, distance_by_chance(now, then))
        # A flag, or two months side by side, blocks only if none of its values is left.
        limit = 0.95 if self._has_few_values else _BLOCKS + allowance
        return Move(gap, gap > _WARNS + allowance, self._knows_normal and gap > limit, finding)

    @cached_property
    def _spread(self) -> float:
        """Find how far apart the baseline's dates usually are, as neighbours and over time."""
        dates, half = self._baseline, max(len(self._baseline) // 2, 1)
        pairs = [*zip(dates[1:], dates, strict=False), *zip(dates[half:], dates, strict=False)]
        return float(np.quantile([distance(*pair) for pair in pairs] or [0.0], 0.75))

    @cached_property
    def _has_few_values(self) -> bool:
        return median(each.distinct for each in self._baseline) <= 2

    @cached_property
    def _follows_the_calendar(self) -> bool:
        """A month is the same for weeks and then changes, so it is known by its few values."""
        if self._has_few_values:
            return min(each.distinct for each in self._baseline) == 1 or self._spread > _AGREES
        return self._spread >= _DISAGREES and all(
            each.is_whole and each.distinct <= _MOST_CALENDAR_VALUES for each in self._baseline
        )

    @property
    def _has_stopped_varying(self) -> bool:
        """Every date had a fair share of rows off its commonest value, and now none has."""
        others = [1 - each.commonest_share for each in self._baseline]
        is_steady = min(others) >= max(others) / 4 and min(others) * self._now.values >= 20
        return self._now.distinct == 1 and self._knows_normal and is_steady

    @property
    def _typical_size_if_rescaled(self) -> float | None:
        """A distance cannot see a new unit in numbers that are mostly zero, or of both signs."""
        size, sizes = self._now.magnitude, [e.magnitude for e in self._baseline if e.magnitude]
        if not (size and sizes) or any(_factor(size, each) < _NEAR_FACTOR for each in sizes):
            return None
        low, typical, high = np.quantile(sizes, [0.1, 0.5, 0.9])
        limit: float = _MOST_FACTOR
        if self._follows_the_calendar:
            # One price or rate a date is steady too. The calendar's whole numbers only jump down.
            are_whole = all(each.is_whole for each in self._baseline)
            is_steady = len(sizes) == len(self._baseline) and high <= 2 * low
            if not (self._knows_normal and is_steady) or (are_whole and size < typical):
                return None
        elif self._knows_normal and len(sizes) == len(self._baseline) and self._spread <= _AGREES:
            limit = min(_LEAST_FACTOR * (high / low) ** 2, _MOST_FACTOR)
        return float(typical) if _factor(size, typical) > limit else None


def _factor(one: float | None, other: float | None) -> float:
    return math.exp(abs(math.log(one) - math.log(other))) if one and other else 1.0


def _rounded(size: float) -> str:
    """Give three digits, as 1,220,000 and not as 1.22e+06."""
    return f"{float(f'{size:.3g}'):,.12g}"


def _figures(now: InputProfile, then: InputProfile) -> str:
    if not then.labels:
        return f"it is {_range_of(now)}, and was {_range_of(then)}"
    old, shares = then.labels, now.labels or {}
    lost = max(old, key=lambda label: old[label] - shares.get(label, 0))
    figures = f"{lost!r} went from {old[lost]:.0%} of the rows to {shares.get(lost, 0):.0%}"
    # The finding is stored, so it quotes only a label that many rows share.
    if not (new := now.with_common_labels().labels):
        return figures
    gained = max(new, key=lambda label: new[label] - old.get(label, 0))
    return f"{figures}, and {gained!r} from {old.get(gained, 0):.0%} to {new[gained]:.0%}"


def _range_of(profile: InputProfile) -> str:
    tenth, points = len(profile.percentiles) // 10, profile.percentiles
    low, middle, high = points[tenth], points[len(points) // 2], points[-1 - tenth]
    return f"{middle:g}" if low == high else f"{middle:g} at the median ({low:g} to {high:g})"
