"""Drive the kernels over one call's rows: a block at a time, and in it a model at a time."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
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
    models = []
    for at, record in enumerate(pack["models"].tolist()):
        model = starts | dict(zip(layout.MODEL.names or (), record, strict=True))
        for name, first in layout.FIRST_FIELDS.items():
            model[name] += model[first] * layout.ARRAYS[name].itemsize
        model["bases"] = pack["models"]["base"][at - model["line"] :][: model["width"]]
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
        tile = self._target.tile_rows
        # The sweep's ranks take less cache than the walk's keys, and larger blocks spare the GIL.
        self._block = BLOCK_ROWS * (2 if all(model["is_swept"] for model in models) else 1)
        self._stride = -(-min(rows, self._block) // tile) * tile
        most_lanes, most_slots, widest = (
            max((model[name] for model in models), default=0)
            for name in ("lane_count", "slot_count", "width")
        )
        sizes = {
            "sums": 8 * max(1, widest) * self._stride,
            "lanes": most_lanes * self._stride,
            "reached": layout.TREES_A_GROUP * tile,
            "keys": 8 * most_slots * self._stride,
            "ranks": 2 * len(columns) * self._stride,
        }
        # Every size is a multiple of the cache line, so aligning the first part aligns them all.
        self._memory = np.empty(sum(sizes.values()) + CACHE_LINE, np.uint8)
        start = self._memory.ctypes.data
        skipped = -start % CACHE_LINE
        self._sums = self._memory[skipped : skipped + sizes["sums"]]
        self._ranked = np.empty(len(columns), np.int64)
        self._at = {"ranked": self._ranked.ctypes.data, "columns": columns.ctypes.data}
        address = start + skipped
        for name, size in sizes.items():
            self._at[name] = address
            address += size

    def responses(self) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Each model's index, some rows, and its predictions, which the next step overwrites."""
        for first in range(0, self._rows, self._block):
            rows = min(self._block, self._rows - first)
            self._ranked.fill(-1)
            self._walked = None
            for index, model in enumerate(self._models):
                yield index, slice(first, first + rows), self._respond(model, rows)
            self._columns += 8 * rows

    def _respond(self, model: Model, rows: int) -> np.ndarray:
        sums = self._sums.view(np.float32 if model["adds_in_float32"] else np.float64)
        if model["is_swept"]:
            sums[: self._stride], self._walked = model["base"], None
            self._sweep(model, rows)
        elif self._walked != model["first_node"]:
            self._walk(model, rows, sums[: model["width"] * self._stride])
        margins = sums[model["line"] * self._stride :][:rows]
        margins = margins.astype(np.float64, copy=not model["is_swept"])
        if model["scale"] != 1.0:
            margins *= model["scale"]
        return to_response(model["link"], margins)

    def _sweep(self, model: Model, rows: int) -> None:
        at, in_float32 = self._at, model["adds_in_float32"]
        compiled(emit_narrow, self._target)(
            *_NARROW_FIELDS(model),
            at["columns"],
            rows,
            at["ranked"],
            at["ranks"],
            self._stride,
            at["lanes"],
        )
        pairs = register_pairs(self._target, in_float32, model["most_leaves"])
        variant = in_float32, model["has_sets"], pairs, model["plane_sets"]
        compiled(emit_sweep, self._target, *variant)(
            *_SWEEP_FIELDS(model), at["lanes"], model["lane_count"], rows, at["reached"], at["sums"]
        )

    def _walk(self, model: Model, rows: int, sums: np.ndarray) -> None:
        at, slots = self._at, model["slot_count"]
        sums.reshape(model["width"], -1).T[:] = model["bases"]
        compiled(emit_keys, self._target)(model["slots"], slots, at["columns"], rows, at["keys"])
        compiled(emit_walk, self._target, model["adds_in_float32"], model["has_sets"])(
            *_WALK_FIELDS(model), at["keys"], slots, rows, self._stride, at["sums"]
        )
        self._walked = model["first_node"]
