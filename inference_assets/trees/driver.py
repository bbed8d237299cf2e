"""Drive the kernels over one call's rows: a block at a time, and in it a model at a time."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from operator import itemgetter
from threading import Lock
from typing import Any

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.kernel.code import CACHE_LINE, Code
from inference_assets.trees.kernel.leaves import register_pairs
from inference_assets.trees.kernel.narrow import emit_narrow
from inference_assets.trees.kernel.sweep import emit_sweep
from inference_assets.trees.kernel.target import Target, current_target, machine_code
from inference_assets.trees.kernel.walk import emit_keys, emit_walk
from inference_assets.trees.links import to_response

# Enough rows to pay for fetching a model's tables, few enough for their ranks to stay in cache.
BLOCK_ROWS = 4096

Model = dict[str, Any]
# Some of a call's rows, or with a grid, some of its values and rows.
Block = slice | tuple[int | slice, slice]
# The first arguments of each kernel, which come from the model.
_NARROW_FIELDS = itemgetter("lanes", "lane_count", "scales", "cuts", "buckets", "tables")
_SWEEP_FIELDS = itemgetter("trees", "tree_count", "sweep_nodes", "leaves", "leaf_planes")
_WALK_FIELDS = itemgetter("trees", "tree_count", "walk_nodes", "walk_values", "width", "sets")
_looking_up = Lock()


def compiled(emit: Callable[..., Code], target: Target, *variant: int) -> Callable[..., None]:
    with _looking_up:  # or threads that start together would each compile it
        return _compile(emit, target, *variant)


@cache
def _compile(emit: Callable[..., Code], target: Target, *variant: int) -> Callable[..., None]:
    return machine_code(emit(target, *variant), target)


def located_models(pack: Mapping[str, np.ndarray]) -> list[Model]:
    """Return each model's record, with the address of its part of each array under that name."""
    starts = {name: array.ctypes.data for name, array in pack.items()}
    lanes, models = pack["lanes"], []
    follows = lanes["table"] == layout.PREVIOUS_MINUS_ONE
    scales = np.where(follows, np.roll(lanes["scale"], 1), lanes["scale"])
    lane_columns = pack["scales"]["column"][scales]
    for at, record in enumerate(pack["models"].tolist()):
        model = starts | dict(zip(layout.MODEL.names or (), record, strict=True))
        for name, first in layout.FIRST_FIELDS.items():
            model[name] += model[first] * layout.ARRAYS[name].itemsize
        model["bases"] = pack["models"]["base"][at - model["line"] :][: model["width"]]
        model["lane_columns"] = lane_columns[model["first_lane"] :][: model["lane_count"]]
        models.append(model)
    return models


class KernelCall:
    """The scratch memory of one call, so that threads can share a pack."""

    def __init__(self, models: list[Model], columns: np.ndarray, rows: int) -> None:
        """`models` and `columns` hold addresses; the caller keeps their arrays alive."""
        self._models, self._columns, self._rows = models, columns, rows
        self._target = current_target()
        # The first node of the forests whose sums are held.
        self._walked: int | None = None
        self._ranked = np.empty(len(columns), np.int64)
        tile = self._target.tile_rows
        # The sweep's ranks take less cache than the walk's keys, and larger blocks spare the GIL.
        self._block = BLOCK_ROWS * (2 if all(model["is_swept"] for model in models) else 1)
        self._stride = -(-min(rows, self._block) // tile) * tile
        sizes = self._scratch_sizes()
        memory = np.empty(sum(sizes.values()) + CACHE_LINE * len(sizes), np.uint8)
        start, first = memory.ctypes.data, 0
        self._scratch, self._at = dict[str, np.ndarray](), {"ranked": self._ranked.ctypes.data}
        for name, size in sizes.items():
            first += -(start + first) % CACHE_LINE
            self._scratch[name], self._at[name] = memory[first : first + size], start + first
            first += size

    def responses(self) -> Iterator[tuple[int, Block, np.ndarray]]:
        """Each model's index, some rows, and its predictions, which the next step overwrites."""
        for first in range(0, self._rows, self._block):
            self._ranked.fill(-1)
            self._walked = None
            yield from self._block_responses(slice(first, min(first + self._block, self._rows)))
            self._columns[self._columns != 0] += 8 * self._block

    def _scratch_sizes(self) -> dict[str, int]:
        return {
            "sums": 8 * max(1, self._most("width")) * self._stride,
            "lanes": self._most("lane_count") * self._stride,
            "reached": layout.TREES_A_GROUP * self._target.tile_rows,
            "keys": 8 * self._most("slot_count") * self._stride,
            "ranks": 2 * len(self._columns) * self._stride,
        }

    def _most(self, field: str) -> int:
        return max((model[field] for model in self._models), default=0)

    def _block_responses(self, block: slice) -> Iterator[tuple[int, Block, np.ndarray]]:
        for index, model in enumerate(self._models):
            yield index, block, self._respond(model, self._columns, block.stop - block.start)

    def _respond(self, model: Model, columns: np.ndarray, rows: int) -> np.ndarray:
        sums = self._sums_of(model)
        if model["is_swept"]:
            sums[: self._stride], self._walked = model["base"], None
            self._narrow(model, columns, rows, self._at["lanes"])
            self._tree_kernel(emit_sweep, model)(rows, self._at["reached"], self._at["sums"])
        elif self._walked != model["first_node"]:
            self._walk(model, columns, rows, sums[: model["width"] * self._stride])
        return self._response(model, sums[model["line"] * self._stride :][:rows])

    def _sums_of(self, model: Model) -> np.ndarray:
        return self._scratch["sums"].view(np.float32 if model["adds_in_float32"] else np.float64)

    def _response(self, model: Model, sums: np.ndarray) -> np.ndarray:
        margins = sums.astype(np.float64, copy=not model["is_swept"])
        if model["scale"] != 1.0:
            margins *= model["scale"]
        return to_response(model["link"], margins)

    def _narrow(self, model: Model, columns: np.ndarray, rows: int, lanes: int) -> None:
        compiled(emit_narrow, self._target)(
            *_NARROW_FIELDS(model),
            columns.ctypes.data,
            rows,
            self._at["ranked"],
            self._at["ranks"],
            self._stride,
            lanes,
        )

    def _tree_kernel(self, emit: Callable[..., Code], model: Model) -> Callable[..., None]:
        """Return the variant of a kernel that suits a swept model, bound to its trees and lanes."""
        in_float32 = model["adds_in_float32"]
        pairs = register_pairs(self._target, in_float32, model["most_leaves"])
        variant = in_float32, model["has_sets"], pairs, model["plane_sets"]
        kernel = compiled(emit, self._target, *variant)
        return partial(kernel, *_SWEEP_FIELDS(model), self._at["lanes"], model["lane_count"])

    def _walk(self, model: Model, columns: np.ndarray, rows: int, sums: np.ndarray) -> None:
        at, slots = self._at, model["slot_count"]
        sums.reshape(model["width"], -1).T[:] = model["bases"]
        addresses = columns.ctypes.data
        compiled(emit_keys, self._target)(model["slots"], slots, addresses, rows, at["keys"])
        compiled(emit_walk, self._target, model["adds_in_float32"], model["has_sets"])(
            *_WALK_FIELDS(model), at["keys"], slots, rows, self._stride, at["sums"]
        )
        self._walked = model["first_node"]
