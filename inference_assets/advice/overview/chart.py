"""Lay out a small chart over dates, which the page draws as SVG.

A report can have over a hundred charts, and matplotlib would take many seconds for them.
"""

import datetime as dt
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import ClassVar

# One for each of a chart's dates. A date without a value leaves a gap.
Values = Sequence[float | None]

# The lines differ by their dashes, and more patterns than these are hard to tell apart.
_MOST_LINES = 4
_MOST_DATES_WITH_DOTS = 45
_LETTER_WIDTH = 6.5


@dataclass(frozen=True)
class Chart:
    WIDTH: ClassVar[int] = 320
    TOP: ClassVar[int] = 10
    BOTTOM: ClassVar[int] = 110

    title: str
    dates: Sequence[dt.date]
    lines: Mapping[str, Values]
    # The 10th and the 90th percentile, between which the chart is shaded.
    band: Sequence[Values] = ()
    is_share: bool = False
    starts_at_zero: bool = False
    has_legend: bool = False

    @cached_property
    def ticks(self) -> dict[float, str]:
        """Choose a few round values that span the chart's, each with its label."""
        every = [each for own in (*self.lines.values(), *self.band) for each in own]
        known = [each for each in every if each is not None] + [0.0] * self.starts_at_zero
        low, high = min(known, default=0.0), max(known, default=0.0)
        least_step = max(high - low, abs(high) / 1000) / 4 or 1
        unit = 10.0 ** math.floor(math.log10(least_step))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least_step)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return {count * step: self._label(count * step) for count in range(first, last + 1)}

    @cached_property
    def left(self) -> float:
        return 8 + _LETTER_WIDTH * max(map(len, self.ticks.values()))

    def x(self, date: dt.date) -> float:
        days = (self.dates[-1] - self.dates[0]).days
        share = (date - self.dates[0]).days / days if days else 0.5
        return round(self.left + 5 + share * (self.WIDTH - self.left - 12), 1)

    def y(self, value: float) -> int:
        low, high = self._range
        return round(self.BOTTOM - (value - low) / (high - low) * (self.BOTTOM - self.TOP))

    def line(self, values: Values) -> str:
        return "".join(f"M{' '.join(points)}" for points in self._stretches(values))

    def dots(self, values: Values) -> str:
        """Among many dates only a lone point gets a dot, since no line would show it."""
        has_room = len(self.dates) <= _MOST_DATES_WITH_DOTS
        shown = (points for points in self._stretches(values) if has_room or len(points) == 1)
        return "".join(f"M{point}h0" for points in shown for point in points)

    @property
    def shaded(self) -> str:
        edges = zip(*map(self._stretches, self.band), strict=True)
        return "".join(f"M{' '.join(low + high[::-1])}z" for low, high in edges)

    @cached_property
    def _range(self) -> tuple[float, float]:
        return min(self.ticks), max(self.ticks)

    @cached_property
    def _positions(self) -> list[float]:
        return list(map(self.x, self.dates))

    def _stretches(self, values: Values) -> Iterator[list[str]]:
        """Yield the points of each run of dates that have a value."""
        pairs = zip(self._positions, values, strict=True)
        for _, run in groupby(pairs, lambda pair: pair[1] is None):
            if points := [f"{x},{self.y(value)}" for x, value in run if value is not None]:
                yield points

    def _label(self, value: float) -> str:
        if self.is_share:
            return f"{100 * value:.6g}%"
        return f"{value / 1e6:,.6g}M" if abs(value) >= 1e6 else f"{value:,.6g}"


def spread_chart(
    title: str, dates: Sequence[dt.date], percentiles: Sequence[Sequence[float]], means: Values = ()
) -> Chart:
    """Each date's percentiles are evenly spaced, and a date may have none."""

    def at(share: float) -> Values:
        return [own[int(share * len(own))] if own else None for own in percentiles]

    lines = {"median": at(0.5)} | ({"mean": means} if any(m is not None for m in means) else {})
    return Chart(title, dates, lines, band=(at(0.1), at(0.9)), has_legend=True)


def shares_chart(
    title: str, dates: Sequence[dt.date], shares: Sequence[Mapping[str, float]]
) -> Chart:
    """Draw the labels that were commonest on any date. A date may have no shares."""
    labels = {label for own in shares for label in own}
    peaks = {label: max(own.get(label, 0.0) for own in shares) for label in sorted(labels)}
    shown = sorted(peaks, key=lambda label: -peaks[label])[:_MOST_LINES]
    if len(shown) < len(labels):
        title += f" ({len(shown)} of {len(labels):,})"
    lines = {label: [own.get(label, 0.0) if own else None for own in shares] for label in shown}
    return Chart(title, dates, lines, is_share=True, starts_at_zero=True, has_legend=True)
