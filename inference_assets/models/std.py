"""The weighted population standard deviation of the members that score each row."""

from typing import TYPE_CHECKING

import numpy as np

from inference_assets.models.combining import Applied, Shape
from inference_assets.models.members import Members

if TYPE_CHECKING:
    from inference_assets.trees.driver import Block

STD_NOT_FINITE = "the members are too far apart for their standard deviation to be a finite number"


class RunningStd:
    """Takes in the members' numbers as they are combined, so that none is held or computed again.

    A member counts by the size of its weight, since those of a sum may be negative.
    """

    def __init__(self, members: Members, applied: Applied, shape: Shape) -> None:
        batch, models = members.batch, members.bundle.manifest.models
        self._shape = len(batch), *shape
        # With the largest at 1, no weight overflows, and equal ones need no multiplying.
        largest = max(abs(model.weight) for model in models) or 1.0
        self._weights = [abs(model.weight) / largest for model in models]
        self._routes = [(rows, _Sums((len(batch.positions(rows)), *shape))) for _, rows in applied]
        self._sums_of = {
            member: sums
            for (route, _), (_, sums) in zip(applied, self._routes, strict=True)
            for member in (*route.packed, *route.native)
        }

    def add(self, member: int, block: "Block", values: np.ndarray) -> None:
        """Take in a member's numbers for a block of its route's rows."""
        if weight := self._weights[member]:
            self._sums_of[member].add(member, weight, block, values)

    def result(self) -> np.ndarray:
        """Return each row's deviation, which is 0 where no member has any weight."""
        origin, weight, linear, squares = (np.zeros(self._shape) for _ in range(4))
        for rows, own in self._routes:
            if not (own_weight := sum(own.weights.values())):
                continue
            # A row keeps the origin of its first route, and the others' sums are moved to that.
            origin[rows] = np.where(weight[rows] > 0, origin[rows], own.origin)
            shift = own.origin - origin[rows]
            squares[rows] += own.squares + shift * (2 * own.linear + own_weight * shift)
            linear[rows] += own.linear + own_weight * shift
            weight[rows] += own_weight
        weight[weight == 0] = 1
        return np.sqrt(np.maximum(squares / weight - (linear / weight) ** 2, 0))


class _Sums:
    """The weighted sums of one route's distances from its first member, and of their squares.

    The squares of the numbers themselves would cancel where the members agree on a large value.
    """

    def __init__(self, shape: Shape) -> None:
        self.origin, self.linear, self.squares = (np.zeros(shape) for _ in range(3))
        self.weights: dict[int, float] = {}

    def add(self, member: int, weight: float, block: "Block", values: np.ndarray) -> None:
        self.weights[member] = weight
        if member == next(iter(self.weights)):
            self.origin[block] = values
            return
        distance = values - self.origin[block]
        weighted = distance if weight == 1 else distance * weight
        self.linear[block] += weighted
        weighted *= distance
        self.squares[block] += weighted
