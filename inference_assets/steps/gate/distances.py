"""How far apart two dates' values are, from 0 to 1, and how much of that chance explains."""

import math
from collections.abc import Sequence

import numpy as np

from inference_assets.steps.gate.profile import InputProfile

# Kolmogorov and Smirnov's factor for a gap that two samples of one source show 1% of the time.
_BY_CHANCE = 1.63


def by_chance(rows: float, other_rows: float) -> float:
    return _BY_CHANCE * math.sqrt(1 / rows + 1 / other_rows)


def percentile_gap(one: Sequence[float], other: Sequence[float]) -> float:
    """Find the largest gap between the two cumulative distributions."""
    points = np.array([*one, *other])
    below = [np.searchsorted(each, points, "right") / len(each) for each in (one, other)]
    return float(np.abs(below[0] - below[1]).max())


def distance(now: InputProfile, then: InputProfile) -> float:
    """For labels, this is the share of the common labels' rows that other labels have taken."""
    if not then.labels:
        return percentile_gap(now.percentiles, then.percentiles)
    shares = now.labels or {}
    lost = (share - shares.get(label, now.unlisted_share) for label, share in then.labels.items())
    return sum(max(0.0, each) for each in lost) / sum(then.labels.values())


def distance_by_chance(now: InputProfile, then: InputProfile) -> float:
    """Where only a few labels of a great many are common, only their rows are compared."""
    share = sum(then.labels.values()) if then.labels else 1.0
    return by_chance(share * now.values, share * then.values)


def can_be_compared(now: InputProfile, then: InputProfile) -> bool:
    return bool(then.labels and now.labels is not None) or bool(
        now.percentiles and then.percentiles
    )
