"""Drive the kernels over rows that are crossed with a grid, without making the crossed rows."""

from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from inference_assets.trees.driver import Block, KernelCall, Model
from inference_assets.trees.kernel.curves import STRETCHES_A_GROUP, emit_curves
from inference_assets.trees.kernel.stretches import FLIP, TREE
from inference_assets.trees.layout import MOST_CURVE_VALUES

# A sweep takes as long for a few rows as for a tile of them. So with fewer rows than these it is
# quicker to cross them, which fills the tiles.
_FEWEST_ROWS_BY_STRETCHES = 64
_FEWEST_ROWS_BY_VALUES = 1024


class Grid:
    """Those of a call's columns, each values by rows, that change from one value to the next."""

    def __init__(self, columns: Mapping[int, np.ndarray], values: int, rows: int) -> None:
        self.values, self.rows = values, rows
        # The first stride of a column that NumPy has broadcast to every value is zero.
        self.lines = {
            index: np.ascontiguousarray(column, np.float64)
            for index, column in columns.items()
            if column.strides[0]
        }
        # The bits are compared, because NaN does not equal itself.
        bits = (lines.view(np.int64) for lines in self.lines.values())
        is_shared = all((lines == lines[:, :1]).all() for lines in bits)
        self.has_stretches = is_shared and values <= MOST_CURVE_VALUES

    @property
    def saves_work(self) -> bool:
        fewest = _FEWEST_ROWS_BY_STRETCHES if self.has_stretches else _FEWEST_ROWS_BY_VALUES
        return self.values > 1 and self.rows >= fewest


class CurveCall(KernelCall):
    """Where all rows have the same values, a swept tree is swept once for each stretch of them.

    Otherwise a model scores the values one by one, and ranks only the varied columns again.
    """

    def __init__(self, models: list[Model], columns: np.ndarray, grid: Grid) -> None:
        """`columns` holds the addresses of the columns that do not vary, and zero for the rest."""
        self._grid, self._varied = grid, np.array(list(grid.lines), np.int64)
        super().__init__(models, columns, grid.rows)
        self._is_varied = np.isin(np.arange(len(columns)), self._varied)
        self._lines = np.array([lines.ctypes.data for lines in grid.lines.values()], np.int64)
        # The grid's values are ranked as if they were a few rows.
        self._values = np.array([lines[:, 0] for lines in grid.lines.values()])
        self._value_columns = np.zeros_like(columns)
        self._value_columns[self._varied] = [line.ctypes.data for line in self._values]

    @property
    def _sums_stride(self) -> int:
        """Pad each value's sums, or at a power of two they would compete for cache lines."""
        return self._stride + self._target.vector_bytes

    def _scratch_sizes(self) -> dict[str, int]:
        sizes, tile = super()._scratch_sizes(), self._target.tile_rows
        if not self._grid.has_stretches:
            return sizes
        splits = (model["tree_count"] * model["most_leaves"] for model in self._models)
        return sizes | {
            "sums": max(sizes["sums"], 8 * self._grid.values * self._sums_stride),
            "grid": self._most("lane_count") * tile,
            "trees": TREE.itemsize * (self._most("tree_count") + 1),
            "flips": FLIP.itemsize * max(splits, default=0),
            "reached": STRETCHES_A_GROUP * tile,
            "found": 8 * STRETCHES_A_GROUP * self._target.vector_bytes,
        }

    def _block_responses(self, block: slice) -> Iterator[tuple[int, Block, np.ndarray]]:
        rows = block.stop - block.start
        # Forests that are walked together must stay together at each value.
        for _, twins in groupby(enumerate(self._models), _walked_together):
            models = list(twins)
            index, model = models[0]
            if model["is_swept"] and self._grid.has_stretches:
                yield index, (slice(None), block), self._by_stretches(model, rows)
                continue
            for value in range(self._grid.values):
                # A swept model keeps the lanes of the other columns from its first value.
                is_repeat = model["is_swept"] and value > 0
                columns = np.zeros_like(self._columns) if is_repeat else self._columns.copy()
                columns[self._varied] = self._lines + 8 * (value * self._rows + block.start)
                self._ranked[self._varied], self._walked = -1, None
                for index, twin in models:
                    yield index, (value, block), self._respond(twin, columns, rows)

    def _by_stretches(self, model: Model, rows: int) -> np.ndarray:
        at, values = self._at, self._grid.values
        self._scratch["grid"].fill(0)
        self._narrow(model, self._value_columns, values, at["grid"])
        self._narrow(model, self._columns, rows, at["lanes"])
        varied = np.flatnonzero(self._is_varied[model["lane_columns"]])
        sums = self._sums_of(model)[: values * self._sums_stride].reshape(values, -1)
        sums[:, :rows] = model["base"]
        self._tree_kernel(emit_curves, model)(
            rows,
            varied.ctypes.data,
            len(varied),
            at["grid"],
            values,
            self._sums_stride,
            at["trees"],
            at["flips"],
            at["reached"],
            at["found"],
            at["sums"],
        )
        return self._response(model, sums[:, :rows])


def _walked_together(indexed: tuple[int, Model]) -> tuple[bool, int]:
    index, model = indexed
    return model["is_swept"], index if model["is_swept"] else model["first_node"]
