"""What the champion's kernel members gave on one batch, for the challengers that share them."""

from collections.abc import Collection, Mapping

import numpy as np

from inference_assets.models.inputs.binding import Input

# This holds 1,024 forests' values for a batch of the usual size. Any more are computed again.
_MOST_VALUES = 2**25

# The kernel's columns in one call, as doubles.
InputValues = Mapping[Input, np.ndarray]


class KeptSums:
    """Each is a member's forests by rows, and is kept with the columns that gave it."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted, self._room = wanted, _MOST_VALUES
        self._kept: dict[str, list[tuple[InputValues, np.ndarray]]] = {}

    def reserve(self, forest_id: str, forests: int, given: InputValues) -> np.ndarray | None:
        """Return an array for the caller to fill, or None if the sums are not to be kept."""
        rows = len(next(iter(given.values())))
        if forest_id not in self._wanted or forests * rows > self._room:
            return None
        self._room -= forests * rows
        self._kept.setdefault(forest_id, []).append((given, sums := np.empty((forests, rows))))
        return sums

    def recall(self, ids: Mapping[int, str], given: InputValues) -> dict[int, np.ndarray]:
        """Return, by member, the sums that were made from exactly these values.

        The values differ where a member has other rows, and where the champion blanked the rows
        that it had rejected, which a challenger may be able to score.
        """
        found, is_same = {}, dict[int, bool]()
        for member, forest_id in ids.items():
            for theirs, sums in self._kept.get(forest_id, ()):
                if id(theirs) not in is_same:  # The members of one call share their values.
                    is_same[id(theirs)] = _agree(given, theirs)
                if is_same[id(theirs)]:
                    found[member] = sums
        return found


def _agree(own: InputValues, theirs: InputValues) -> bool:
    """The bits are compared, so that NaN equals NaN."""
    return all(
        np.array_equal(own[wanted].view(np.int64), theirs[wanted].view(np.int64))
        for wanted in own.keys() & theirs.keys()
    )
