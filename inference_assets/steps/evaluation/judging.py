"""Tell a real difference between a challenger and the champion from noise."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

Outcome = Literal["worse", "better", "no clear difference"]

# The metrics that are a mean over rows, and so have an interval. Each may end in an output's name.
_IN_WORDS = {"log_loss": "log loss", "pinball_loss": "pinball loss"}
_IN_WORDS |= {"mae": "mean absolute error", "accuracy": "accuracy"}
DECIDING_METRIC = f"({'|'.join(_IN_WORDS)})(_.+)?"
# Standard errors on each side of the 95% interval that is stored.
STORED_WIDTH = 1.96
# The chance that noise is called a difference. All of a verdict's segments share it.
RISK = 0.05
# The mean of fewer rows is too far from normal for its interval to be trusted.
_FEWEST_ROWS = 30
# A smaller share of the champion's value may be only rounding.
_LEAST_CHANGE = 1e-5


class Comparison(NamedTuple):
    """One metric on one date. The interval is that of the challenger's less the champion's."""

    challenger: float
    champion: float
    low: float
    high: float
    rows: int


@dataclass(frozen=True)
class Judgement:
    """How a challenger did on all the rows, or on those with one value of a segment's column."""

    outcome: Outcome
    metric: str
    challenger: float
    champion: float
    # The interval of the challenger's value less the champion's.
    low: float
    high: float
    rows: int
    segment: str | None = None
    value: str | None = None

    @property
    def where(self) -> str:
        return where_in_words(self.segment, self.value) if self.segment else "overall"

    @property
    def figures(self) -> str:
        return f"{in_words(self.metric)} {self.challenger:.4g} against {self.champion:.4g}"


def where_in_words(segment: str, value: str | None) -> str:
    return f"{segment} is {'missing' if value is None else value or 'empty'}"


def in_words(metric: str) -> str:
    if not (parts := re.fullmatch(DECIDING_METRIC, metric)):
        return metric
    return _IN_WORDS[parts[1]] + (f" of {parts[2][1:]}" if parts[2] else "")


def leading_metrics(names: Iterable[str]) -> list[str]:
    """Choose the metrics that decide a verdict, the most telling first.

    A probability's absolute error does not count, since it rewards overconfidence. Nor does a
    quantile's, which rewards the median.
    """
    own = {name for name in names if re.fullmatch(DECIDING_METRIC, name)}
    own -= {name for name in own if re.search("_(of_champion|difference(_low|_high)?)$", name)}
    own -= {f"mae{found[2]}" for name in own if (found := re.match("(log|pinball)_loss(.*)", name))}
    return [name for kind in _IN_WORDS for name in sorted(own) if name.startswith(kind)]


def judge(
    by_metric: Mapping[str, Sequence[Comparison]],
    risk: float = RISK,
    segment: str | None = None,
    value: str | None = None,
) -> Judgement:
    """Each metric has a comparison for each date. A loss in one metric outweighs any gain."""
    metrics, found = leading_metrics(by_metric), []
    for metric in metrics:
        pooled = _pooled(by_metric[metric], risk / len(metrics), metric.startswith("accuracy"))
        found.append(Judgement(_outcome(metric, pooled), metric, *pooled, segment, value))
    return worst_first(found)[0]


def worst_first(judgements: Collection[Judgement]) -> list[Judgement]:
    return sorted(judgements, key=lambda each: get_args(Outcome).index(each.outcome))


def _outcome(metric: str, pooled: Comparison) -> Outcome:
    least = _LEAST_CHANGE * abs(pooled.champion)
    is_lower, is_higher = pooled.high < -least, pooled.low > least
    if pooled.rows < _FEWEST_ROWS or not (is_lower or is_higher):
        return "no clear difference"
    return "better" if is_higher == metric.startswith("accuracy") else "worse"


def _pooled(dates: Sequence[Comparison], risk: float, is_a_share: bool) -> Comparison:
    """Weigh the dates by their rows, and allow both for the rows' noise and for the dates' own.

    A date's rows share its weather and its holidays, so dates that disagree widen the interval,
    however many rows each has. They widen it only as far as the dates' own intervals reach.
    """
    from scipy.special import stdtrit  # The quantile of Student's t. A run does not need it.

    challenger, champion, lows, highs, rows = np.array(dates, float).T
    differences, errors = (lows + highs) / 2, (highs - lows) / 2 / STORED_WIDTH
    weights, level, count = rows / rows.sum(), 1 - risk / 2, len(dates)
    mean = weights @ differences
    margin = stdtrit(rows.sum() - 1, level) * np.linalg.norm(weights * errors)
    if is_a_share:  # It moves a row at a time, so a few lucky rows would pass without this.
        margin += 1 / rows.sum()
    low, high = mean - margin, mean + margin
    if count > 1:
        spread = np.linalg.norm(weights * (differences - mean)) * np.sqrt(count / (count - 1))
        between, own = stdtrit(count - 1, level) * spread, stdtrit(rows - 1, level) * errors
        low = min(low, max(mean - between, (differences - own).min()))
        high = max(high, min(mean + between, (differences + own).max()))
    values = float(weights @ challenger), float(weights @ champion)
    return Comparison(*values, float(low), float(high), int(rows.sum()))
