"""Decide which models share the ranking of a column, and lay out its search.

A wider scale is ranked for more models at once, but lengthens every one of their tables.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inference_assets.trees.pack_sweep import Lane

MOST_SHARED_CUTS = 4095
MOST_TABLE_BYTES_A_COLUMN = 16_384
_BUCKETS_A_CUT = 4
# Values beyond this share the outermost buckets, so that no arithmetic on them overflows.
_HUGE = 1e150


@dataclass(frozen=True)
class Buckets:
    """Sends values to buckets in their order, so that a search need only cover one bucket's cuts.

    The bits of a double grow as its logarithm does. So buckets are equally wide within `knee` of
    `center`, and widen beyond it. `kernel/narrow.py` does the same arithmetic.
    """

    low: float
    high: float
    center: float
    knee: float
    shift: int

    @classmethod
    def best_for(cls, cuts: np.ndarray) -> "Buckets":
        """Try even buckets, and those that suit long tails, for the least crowded."""
        # The outermost cuts often stand for infinity.
        inner = np.fmin(cuts[1:-1] if len(cuts) > 2 else cuts, _HUGE).clip(-_HUGE)
        low, middle, high, last = inner[0], inner[len(inner) // 2], inner[-1], len(inner) - 1
        near = inner[last * 5 // 8] - inner[last * 3 // 8]
        choices = []
        for center, knee in (middle, high - low), (middle, near), (low, inner[last // 16] - low):
            about = low, high, center, max(knee, 1 / _HUGE)
            ends = cls(*about, 0).of(np.array([low, high])).tolist()
            shift = ((ends[1] - ends[0]) // (_BUCKETS_A_CUT * len(cuts))).bit_length()
            choices.append(cls(*about, shift))
        return min(choices, key=lambda buckets: buckets.most_cuts(cuts))

    def of(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bucket, which is negative below the center."""
        offsets = np.fmin(values, self.high).clip(self.low) - self.center
        bits = (np.abs(offsets) + self.knee).view(np.int64) - np.float64(self.knee).view(np.int64)
        return np.where(offsets < 0, -(bits >> self.shift), bits >> self.shift)

    def most_cuts(self, cuts: np.ndarray) -> int:
        own = self.of(cuts)
        return int(np.bincount(own - own[0]).max())


@dataclass
class Scale:
    column: int
    cuts: np.ndarray
    most_tables: int  # that any one model has on this scale

    def representatives(self) -> np.ndarray:
        """One value of each rank but the missing one."""
        return np.append(self.cuts, np.inf)

    def absorb(self, other: "Scale") -> bool:
        cuts = np.union1d(self.cuts, other.cuts)
        most_tables = max(self.most_tables, other.most_tables)
        if len(cuts) > min(MOST_SHARED_CUTS, MOST_TABLE_BYTES_A_COLUMN // most_tables):
            return False
        self.cuts, self.most_tables = cuts, most_tables
        return True


def share_scales(models: Sequence[Sequence[Lane]]) -> tuple[list[Scale], list[dict[int, int]]]:
    """The scales, and for each model the scale of each of its columns.

    Only neighbours share, so scoring models in order needs one ranking a column at a time.
    """
    scales: list[Scale] = []
    latest: dict[int, int] = {}
    chosen = []
    for lanes in models:
        cuts = defaultdict(list)
        for lane in filter(None, lanes):
            cuts[lane.column].append(lane.cuts)
        for column, parts in cuts.items():
            own = Scale(column, np.unique(np.concatenate(parts)), len(parts))
            if column not in latest or not scales[latest[column]].absorb(own):
                latest[column] = len(scales)
                scales.append(own)
        chosen.append({column: latest[column] for column in cuts})
    return scales, chosen
