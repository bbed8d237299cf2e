"""Many forests as a few flat arrays, to save, map into memory and score."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.driver import KernelCall, located_models

# Raise this whenever the layout changes, or a reader would pack some model differently.
PACK_FORMAT = 5

Columns = Sequence[np.ndarray | None]


class PackedForests:
    """Scores any of its models on shared columns.

    `columns[i]` is a 1-D float64 array with NaN for missing, or None where no chosen member reads
    it. `members` holds model positions. No result depends on the batch or the order of its rows.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = {name: np.ascontiguousarray(arrays[name]) for name in layout.ARRAYS}
        for name, array in self._arrays.items():
            if array.dtype != layout.ARRAYS[name]:
                raise ValueError(f"the pack's {name} are not in format {PACK_FORMAT}")
        self._models = located_models(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._arrays,)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in self._arrays.items():
            # A new file leaves the old one whole for any process that has it mapped.
            _file(folder, name).unlink(missing_ok=True)
            np.save(_file(folder, name), array, allow_pickle=False)

    @classmethod
    def load(cls, folder: Path) -> "PackedForests":
        return cls({name: np.load(_file(folder, name), mmap_mode="r") for name in layout.ARRAYS})

    def predict(self, columns: Columns, members: np.ndarray) -> np.ndarray:
        """Members by rows, on the response scale."""
        rows = _row_count(columns)
        predictions = np.empty((len(members), rows))
        for member, block, response in self._responses(columns, members, rows):
            predictions[member, block] = response
        return predictions

    def weighted_sum(
        self, columns: Columns, members: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """One value a row, added in the order of the members' positions in the pack."""
        if len(weights) != len(members):
            raise ValueError(f"got {len(weights)} weights for {len(members)} members")
        total = np.zeros(_row_count(columns))
        for member, block, response in self._responses(columns, members, len(total)):
            response *= weights[member]
            total[block] += response
        return total

    def _responses(
        self, columns: Columns, members: np.ndarray, rows: int
    ) -> Iterator[tuple[int, slice, np.ndarray]]:
        positions = np.asarray(members).tolist()
        if not all(0 <= position < len(self._models) for position in positions):
            raise IndexError(f"members must be positions in a pack of {len(self._models)} models")
        reads = self._arrays["reads"][positions].any(axis=0)
        # The kernel follows raw addresses, so these checks are all that guards its reads.
        held = {i: _checked_column(columns, i, rows) for i in np.flatnonzero(reads).tolist()}
        addresses = np.zeros(len(reads), np.int64)
        addresses[reads] = [column.ctypes.data for column in held.values()]
        # Neighbours in the pack share their ranks.
        order = sorted(range(len(positions)), key=positions.__getitem__)
        models = [self._models[positions[member]] for member in order]
        for index, block, response in KernelCall(models, addresses, rows).responses():
            yield order[index], block, response


def _file(folder: Path, array: str) -> Path:
    return folder / f"{array}.v{PACK_FORMAT}.npy"


def _row_count(columns: Columns) -> int:
    for column in columns:
        if column is not None:
            return len(column)
    raise ValueError("at least one column is needed, to give the number of rows")


def _checked_column(columns: Columns, index: int, rows: int) -> np.ndarray:
    column = columns[index] if index < len(columns) else None
    if column is None:
        raise ValueError(f"column {index} is absent, but a chosen member reads it")
    if np.shape(column) != (rows,):
        raise ValueError(f"column {index} has shape {np.shape(column)}, not ({rows},)")
    return np.ascontiguousarray(column, np.float64)
