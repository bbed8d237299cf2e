"""Drive the contributions' kernel: a block of rows at a time, and in it a forest at a time."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from inference_assets.cores import on_threads
from inference_assets.trees import layout
from inference_assets.trees.driver import compiled
from inference_assets.trees.kernel import shap as kernel
from inference_assets.trees.kernel.code import CACHE_LINE
from inference_assets.trees.kernel.target import current_target

# Enough rows to repay each leaf's table, few enough for their sums to stay in cache.
BLOCK_ROWS = 4096
_FEWEST_BLOCK_ROWS = 128
_CELLS_A_BLOCK = 500_000
# Past this many, points are added in steps of it, since each rule takes long to find.
_POINTS_A_STEP = 16


class ShapForests:
    """What `save_for_shap` wrote, memory-mapped. It keeps no state, so threads can share it."""

    def __init__(self, folder: Path) -> None:
        self._forests = np.load(folder / "forests.npy")
        self._arrays = {
            name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
            for name in layout.SHAP_ARRAYS
        }

    def contributions(
        self,
        columns: Mapping[int, np.ndarray],
        members: Sequence[int],
        weights: Sequence[float],
        threads: int = 1,
    ) -> tuple[np.ndarray, float]:
        """Columns by rows, and the base value, of the weighted sum of the members' raw scores."""
        forests, rows = self._forests[list(members)], len(next(iter(columns.values())))
        # The kernel follows raw addresses, so this check is all that guards its reads.
        is_given = np.zeros(layout.MOST_COLUMNS, bool)
        is_given[list(columns)] = True
        for first, count in forests[["splits", "split_count"]].tolist():
            if not is_given[self._arrays["splits"]["column"][first : first + count]].all():
                raise ValueError("a column is absent, but a chosen member reads it")
        factors, sums = forests["scale"] * weights, np.empty((len(columns), rows))
        size = min(BLOCK_ROWS, _CELLS_A_BLOCK // len(columns), -(-rows // threads))
        size = max(size, _FEWEST_BLOCK_ROWS)

        def explain(first: int) -> float:
            block = {at: column[first : first + size] for at, column in columns.items()}
            return self._explain(block, forests, factors, sums[:, first : first + size])

        firsts = range(0, max(rows, 1), size)
        is_shared = threads > 1 and len(firsts) > 1
        means = list(on_threads(explain, firsts, threads) if is_shared else map(explain, firsts))
        return sums, means[0] + float((forests["base"] * factors).sum())

    def _explain(
        self,
        columns: Mapping[int, np.ndarray],
        forests: np.ndarray,
        factors: np.ndarray,
        sums: np.ndarray,
    ) -> float:
        """Fill `sums`, and return the mean of the leaves over the training rows."""
        target, count = current_target(), sums.shape[1]
        group = kernel.rows_a_group(target)
        rows = -(-count // group) * group
        given = _scratch(list(columns), rows, group, int(forests["depth"].max(initial=1)))
        for line, column in zip(given["values"], columns.values(), strict=True):
            line[:count] = column
        at = {name: array.ctypes.data for name, array in given.items()} | {"rows": rows}
        starts = {name: array.ctypes.data for name, array in self._arrays.items()}
        add = compiled(kernel.emit_shap, target)
        for forest, given["factor"][0] in zip(forests, factors, strict=True):
            for name, dtype in layout.SHAP_ARRAYS.items():
                at[name] = starts[name] + int(forest[name]) * dtype.itemsize
            at["tree_count"] = int(forest["tree_count"])
            add(*(at[name] for name in kernel.PARAMETERS))
        sums[:] = given["sums"][:, :count]
        return float(given["mean"][0])


def _scratch(columns: list[int], rows: int, group: int, depth: int) -> dict[str, np.ndarray]:
    conditions = min(depth, len(columns))
    rules, points = _quadratures(conditions)
    # Lines a power of two apart would compete for one place in the cache.
    most_points, stride = int(rules["count"].max()), rows + CACHE_LINE // 8
    shapes = {
        "factor": [1],
        "mean": [1],
        "lines": [max(columns) + 1],
        "values": [len(columns), stride],
        "sums": [len(columns), stride],
        "path": [depth],
        "met": [depth, rows],
        "levels": [conditions + 1],
        "flags": [conditions, group],
        "products": [most_points, group],
        "weights": [conditions, most_points],
        "table": [kernel.MOST_TABULATED, kernel.TABLE_LINE],
        "patterns": [rows],
    }
    given = {name: _aligned(shape, kernel.PARAMETERS[name]) for name, shape in shapes.items()}
    given["lines"][columns] = stride * np.arange(len(columns))
    given["path"]["share"][0] = given["met"][0] = 1
    return given | {"rules": rules, "points": points, "bits": _bits()}


def _aligned(shape: list[int], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


@cache
def _quadratures(most_conditions: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre rules on 0 to 1. One of n points is exact for up to 2n conditions."""
    needed = np.maximum(1, (np.arange(most_conditions + 1) + 1) // 2)
    needed += np.where(needed > _POINTS_A_STEP, -needed % _POINTS_A_STEP, 0)
    counts, which = np.unique(needed, return_inverse=True)
    places, weights = np.hstack([np.polynomial.legendre.leggauss(count) for count in counts])
    rules, points = np.zeros(len(needed), kernel.RULE), np.zeros(len(places), kernel.POINT)
    rules["first"], rules["count"] = (counts.cumsum() - counts)[which], needed
    points["t"], points["weight"] = (places + 1) / 2, weights / 2
    return rules, points


@cache
def _bits() -> np.ndarray:
    shifts = np.arange(kernel.MOST_TABULATED)[:, None]
    return (np.arange(kernel.PATTERNS) >> shifts & 1).astype(np.uint8)
