"""Keep a member's answers at every value of a grid, as one answer for the row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from inference_assets.models.answers.encoding import ANSWER_TYPE, decoded, in_one_column


def as_curves(points: Sequence[pa.StructArray]) -> pa.StructArray:
    """Return each row's curve, from all the rows' answers at each value in turn."""
    values, rows = len(points), len(points[0])
    by_row = pa.concat_arrays(points).take(np.arange(values * rows).reshape(values, rows).T.ravel())
    return in_one_column(pa.ListArray.from_arrays(np.arange(rows + 1) * values, by_row))


class StoredCurves:
    """One member's curves for a batch. A row that has none gives null answers."""

    def __init__(self, curves: pa.StructArray, values: int) -> None:
        self._starts = np.full(len(curves), -1)
        stored, points = np.flatnonzero(curves.is_valid()), [pa.nulls(0, ANSWER_TYPE)]
        for places, lists, _ in decoded(curves.take(stored)):
            self._starts[stored[places]] = sum(map(len, points)) + np.arange(len(places)) * values
            points.append(lists.flatten())
        self._points = pa.concat_arrays(points)

    def at(self, rows: np.ndarray, grid: np.ndarray) -> pa.StructArray:
        """Return every row's answer at the first of these places in the grid, and so on."""
        starts = self._starts[rows]
        places = np.add.outer(grid, starts).ravel()
        return self._points.take(pa.array(places, mask=np.tile(starts < 0, len(grid))))
