"""Many forests as a few flat arrays, to save, map into memory and score."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.curves import CurveCall, Grid
from inference_assets.trees.driver import Block, KernelCall, located_models
from inference_assets.trees.joining import joined

# Raise this whenever the layout changes, or a reader would pack some model differently.
PACK_FORMAT = 5

Columns = Sequence[np.ndarray | None]
Shape = tuple[int, ...]
Responses = Iterator[tuple[int, Block, np.ndarray]]
# It is given a member, some of the rows, and the member's predictions for them. It must not change
# the predictions, and must copy what it keeps, since their memory is used again.
Observer = Callable[[int, Block, np.ndarray], None]


class PackedForests:
    """Scores any of its models on shared columns.

    `columns[i]` is a 1-D float64 array with NaN for missing, or None where no chosen member reads
    it. `members` holds model positions. No result depends on the batch or the order of its rows.

    For rows that are crossed with a grid, every column is values by rows, and the result is that of
    the flattened columns. It comes sooner if those that do not vary are made by `np.broadcast_to`,
    and if the grid is sorted.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = {name: np.ascontiguousarray(arrays[name]) for name in layout.ARRAYS}
        for name, array in self._arrays.items():
            if array.dtype != layout.ARRAYS[name]:
                raise ValueError(f"the pack's {name} are not in format {PACK_FORMAT}")
        self._models = located_models(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._arrays,)

    def __len__(self) -> int:
        return len(self._models)

    def followed_by(self, other: "PackedForests", columns: Mapping[int, int]) -> "PackedForests":
        """Return one pack of both. `columns` gives the new index of each of the other's columns."""
        return PackedForests(joined(self._arrays, other._arrays, columns))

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
        shape, responses = self._responses(columns, members)
        predictions = np.empty((len(members), *shape))
        for member, block, response in responses:
            predictions[member][block] = response
        return predictions.reshape(len(members), math.prod(shape))

    def weighted_sum(
        self,
        columns: Columns,
        members: np.ndarray,
        weights: np.ndarray,
        observe: Observer | None = None,
    ) -> np.ndarray:
        """Return one value a row, added in the order of the members' positions in the pack.

        `observe` sees each member, by its index in `members`, before its weight is applied.
        """
        if len(weights) != len(members):
            raise ValueError(f"got {len(weights)} weights for {len(members)} members")
        shape, responses = self._responses(columns, members)
        total = np.zeros(shape)
        for member, block, response in responses:
            if observe:
                observe(member, block, response)
            response *= weights[member]
            total[block] += response
        return total.ravel()

    def _responses(self, columns: Columns, members: np.ndarray) -> tuple[Shape, Responses]:
        """Return the shape that the responses' blocks index, and the responses."""
        positions, shape = np.asarray(members).tolist(), _shape_of(columns)
        if not all(0 <= position < len(self._models) for position in positions):
            raise IndexError(f"members must be positions in a pack of {len(self._models)} models")
        reads = np.flatnonzero(self._arrays["reads"][positions].any(axis=0)).tolist()
        # The kernel follows raw addresses, so these checks are all that guards its reads.
        read = {index: _checked_column(columns, index, shape) for index in reads}
        if len(shape) == 2 and (grid := Grid(read, *shape)).saves_work:
            fixed = {index: each[0] for index, each in read.items() if index not in grid.lines}
            return shape, self._call(partial(CurveCall, grid=grid), fixed, positions)
        rows = math.prod(shape)
        return (rows,), self._call(partial(KernelCall, rows=rows), read, positions)

    def _call(
        self, begin: Callable[..., KernelCall], columns: dict[int, np.ndarray], positions: list[int]
    ) -> Responses:
        held = [np.ascontiguousarray(column, np.float64) for column in columns.values()]
        addresses = np.zeros(self._arrays["reads"].shape[1], np.int64)
        addresses[list(columns)] = [column.ctypes.data for column in held]
        # Neighbours in the pack share their ranks.
        order = sorted(range(len(positions)), key=positions.__getitem__)
        models = [self._models[positions[member]] for member in order]
        for index, block, response in begin(models, addresses).responses():
            yield order[index], block, response


def _file(folder: Path, array: str) -> Path:
    return folder / f"{array}.v{PACK_FORMAT}.npy"


def _shape_of(columns: Columns) -> Shape:
    for column in columns:
        if column is not None:
            return np.shape(column)
    raise ValueError("at least one column is needed, to give the number of rows")


def _checked_column(columns: Columns, index: int, shape: Shape) -> np.ndarray:
    column = columns[index] if index < len(columns) else None
    if column is None:
        raise ValueError(f"column {index} is absent, but a chosen member reads it")
    if np.shape(column) != shape:
        raise ValueError(f"column {index} has shape {np.shape(column)}, not {shape}")
    return column
