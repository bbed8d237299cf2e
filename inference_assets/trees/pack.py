"""Turn forests into the flat arrays that the kernel reads."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.forest import Forest
from inference_assets.trees.pack_sweep import Lane, SetLane, lay_out_sweep, leaf_planes, suits_sweep
from inference_assets.trees.pack_walk import lay_out_walk
from inference_assets.trees.packed import PackedForests
from inference_assets.trees.scales import Buckets, Scale, share_scales


def pack(forests: Sequence[Forest], inputs: Sequence[Sequence[int]]) -> PackedForests:
    """`inputs[m][f]` is the shared column that feeds feature `f` of model `m`."""
    if [len(columns) for columns in inputs] != [forest.feature_count for forest in forests]:
        raise ValueError("inputs must name one column for each feature of each forest")
    used = [column for columns in inputs for column in columns]
    if not all(0 <= column < layout.MOST_COLUMNS for column in used):
        raise ValueError(f"column indexes must be from 0 to {layout.MOST_COLUMNS - 1}")

    arrays = _GrowingArrays()
    models = np.zeros(len(forests), layout.MODEL)
    reads = np.zeros((len(forests), max(used, default=-1) + 1), bool)
    lanes: list[list[Lane]] = []
    for twins in _runs_of_twins(forests, inputs):
        own, nodes = slice(len(lanes), len(lanes) + len(twins)), twins[0].nodes
        columns = np.asarray(inputs[own.start], np.int64)
        reads[own, columns[nodes.feature[nodes.splits()]]] = True
        for name in ("base", "scale", "link", "adds_in_float32"):
            models[name][own] = [getattr(forest, name) for forest in twins]
        if suits_sweep(nodes, columns, len(twins)):
            pairs = zip(models[own], twins, strict=True)
            lanes += [_add_swept(arrays, model, forest, columns) for model, forest in pairs]
        else:
            _add_walked(arrays, models[own], twins, columns)
            lanes += [[] for _ in twins]
    _add_lanes(arrays, models, lanes)
    arrays.add("leaves", np.zeros(layout.LEAF_PADDING_BYTES, np.uint8))
    return PackedForests({**arrays.joined(), "models": models, "reads": reads})


class _GrowingArrays:
    def __init__(self) -> None:
        self._parts = {name: [np.zeros(0, dtype)] for name, dtype in layout.ARRAYS.items()}
        self._lengths = dict.fromkeys(layout.ARRAYS, 0)

    def add(self, name: str, part: np.ndarray) -> int:
        """Append to an array, and return where the part starts."""
        self._parts[name].append(part.astype(layout.ARRAYS[name], copy=False))
        self._lengths[name] += len(part)
        return self._lengths[name] - len(part)

    def joined(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}


def _runs_of_twins(
    forests: Sequence[Forest], inputs: Sequence[Sequence[int]]
) -> list[list[Forest]]:
    """Neighbours with the same splits, such as a random forest's classes."""
    runs: list[list[Forest]] = []
    for at, forest in enumerate(forests):
        before = forests[at - 1]
        is_twin = (
            at > 0
            and forest.nodes.has_the_splits_of(before.nodes)
            and forest.adds_in_float32 == before.adds_in_float32
            and list(inputs[at]) == list(inputs[at - 1])
        )
        runs[-1].append(forest) if is_twin else runs.append([forest])
    return runs


def _add_walked(
    arrays: _GrowingArrays, models: np.ndarray, twins: list[Forest], columns: np.ndarray
) -> None:
    walked = lay_out_walk(twins[0].nodes, columns)
    values = np.column_stack([forest.nodes.value[walked.order] for forest in twins])
    models["has_sets"] = len(walked.sets) > 0
    models["first_tree"], models["tree_count"] = (
        arrays.add("trees", walked.roots),
        len(walked.roots),
    )
    models["first_slot"], models["slot_count"] = (
        arrays.add("slots", walked.slots),
        len(walked.slots),
    )
    models["first_node"] = arrays.add("walk_nodes", walked.nodes)
    models["first_set"] = arrays.add("sets", walked.sets)
    models["first_value"] = arrays.add("walk_values", values.ravel())
    models["width"], models["line"] = len(twins), np.arange(len(twins))


def _add_swept(
    arrays: _GrowingArrays, model: np.void, forest: Forest, columns: np.ndarray
) -> list[Lane]:
    swept = lay_out_sweep(forest.nodes, columns)
    leaves = swept.leaves.astype(np.float32 if forest.adds_in_float32 else np.float64)
    model["is_swept"] = True
    model["has_sets"] = any(isinstance(lane, SetLane) for lane in swept.lanes)
    model["most_leaves"] = swept.split_counts.max() + 1
    model["first_tree"] = arrays.add("trees", swept.split_counts)
    model["tree_count"] = len(swept.split_counts)
    model["first_node"] = arrays.add("sweep_nodes", swept.nodes)
    model["first_leaf_byte"] = arrays.add("leaves", leaves.view(np.uint8))
    if forest.adds_in_float32 and model["most_leaves"] <= layout.MOST_LEAVES_IN_PLANES:
        planes = leaf_planes(leaves, swept.split_counts + 1)
        model["first_plane"] = arrays.add("leaf_planes", planes.ravel())
        model["plane_sets"] = planes.shape[1]
    return swept.lanes


def _add_scale(arrays: _GrowingArrays, scale: Scale) -> tuple[float, ...]:
    buckets = Buckets.best_for(scale.cuts)
    lowest, highest = buckets.of(np.array([-np.inf, np.inf]))
    ranks = 1 + np.searchsorted(buckets.of(scale.cuts), np.arange(lowest, highest + 1))
    missing = arrays.add("buckets", np.append(0, ranks))
    depth = ((buckets.most_cuts(scale.cuts) - 1) // layout.CUTS_A_WINDOW).bit_length()
    # Each cut lies at the rank of the values just below it. No value is above the padding.
    padded = np.pad(scale.cuts, (1, layout.CUTS_A_WINDOW << depth), constant_values=np.inf)
    first_cut = arrays.add("cuts", padded)
    return *astuple(buckets), scale.column, first_cut, missing + 1 - lowest, lowest - 1, depth


def _add_lanes(arrays: _GrowingArrays, models: np.ndarray, lanes: list[list[Lane]]) -> None:
    scales, chosen = share_scales(lanes)
    arrays.add("scales", np.array([_add_scale(arrays, scale) for scale in scales], layout.SCALE))
    values = [scale.representatives() for scale in scales]
    for model, own_lanes, scale_of in zip(models, lanes, chosen, strict=True):
        records = []
        for lane in own_lanes:
            if lane is None:
                records.append((0, layout.PREVIOUS_MINUS_ONE))
            else:
                scale = scale_of[lane.column]
                records.append((scale, arrays.add("tables", lane.table(values[scale]))))
        model["first_lane"] = arrays.add("lanes", np.array(records, layout.LANE))
        model["lane_count"] = len(records)
