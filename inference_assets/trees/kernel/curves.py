"""Score rows at every value of a grid, sweeping a tree once for each stretch of that grid.

A stretch is a run of neighbouring values that take the same side at each of a tree's splits. Its
leaf is looked up once, and added to the sum of each of its values. Every sum still gets its leaves
in the order of the trees, so it has the bits that the crossed row would have. After a tree's first
stretch, only the branches under the splits that changed sides are swept again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from inference_assets.trees.kernel.code import Array, Code, Value
from inference_assets.trees.kernel.leaves import leaf_registers, permuted_leaves, shuffled_leaves
from inference_assets.trees.kernel.stretches import FLIP, TREE, find_stretches, repeated_byte
from inference_assets.trees.kernel.sweep import moves_by_table, sweep_tree
from inference_assets.trees.kernel.target import Target
from inference_assets.trees.layout import MOST_CURVE_VALUES, SWEEP_NODE

# Trees are added a group at a time, so that a sum stays in its register from one to the next. A
# group has at most this many stretches, whose leaves then fit the first-level cache.
STRETCHES_A_GROUP = MOST_CURVE_VALUES
_STRETCH = np.dtype([("tree", "i8"), ("first_leaf", "i8")])


@dataclass(frozen=True)
class _Group:
    """The scratch memory of the trees that are added together."""

    stretches: Array
    # Values by trees: the stretch that the value lies in.
    places: Array
    # Stretches by a tile's rows: the number of the leaf.
    reached: Array
    # Stretches by one register's rows: the value of the leaf.
    found: Array


def emit_curves(
    target: Target, adds_in_float32: bool, has_sets: bool, pairs: int, plane_sets: int
) -> Code:
    """Add every tree's leaf to `sums`, which is values by `stride`.

    `varied` lists the lanes of the varied columns. `grid` is a tile of lanes whose rows are the
    grid's values, and whose other lanes are constant. `trees` and `flips` are scratch memory: a
    record for each tree and a spare, and room for a record for each split.
    """
    number = np.float32 if adds_in_float32 else np.float64
    code = Code(
        split_counts=np.int64,
        tree_count=int,
        nodes=SWEEP_NODE,
        leaves=number,
        planes=np.uint8,
        lanes=np.int8,
        lane_count=int,
        rows=int,
        varied=np.int64,
        varied_count=int,
        grid=np.int8,
        values=int,
        stride=int,
        trees=TREE,
        flips=FLIP,
        reached=np.uint8,
        found=number,
        sums=number,
    )
    split_counts, tree_count, nodes, leaves, planes, lanes, lane_count, rows = code.arguments[:8]
    varied, varied_count, grid, values, stride, trees, flips = code.arguments[8:15]
    reached, found, sums = code.arguments[15:]
    tile, width = target.tile_rows, target.vector_bytes
    sweep = partial(
        sweep_tree, code, target, has_sets, moves_by_table(target, adds_in_float32, pairs)
    )
    places = code.scratch(np.uint8, MOST_CURVE_VALUES * STRETCHES_A_GROUP)
    group = _Group(code.scratch(_STRETCH, STRETCHES_A_GROUP), places, reached, found)

    find_stretches(code, tile, split_counts, tree_count, nodes, grid, values, trees, flips)
    with code.loop(rows, tile) as first_row:
        tile_lanes = lanes + first_row * lane_count
        tree, splits_done = code.variable(0), code.variable(0)
        with code.loop_while(lambda: tree.value < tree_count):
            first_tree, used = tree.value, code.variable(0)

            def has_room() -> Value:
                needed = code.call("llvm.ctpop.i64", (trees + tree.value).get("starts"))
                return (used.value + needed < STRETCHES_A_GROUP + 1) & (tree.value < tree_count)

            with code.loop_while(has_room):
                splits, count = nodes + splits_done.value, split_counts[tree.value]
                record, own_places = trees + tree.value, places + (tree.value - first_tree)
                with code.loop(values) as value:
                    with code.when(_has_bit(record.get("starts"), value)):
                        _fill_lanes(code, target, varied, varied_count, grid + value, tile_lanes)
                        own = reached + used.value * tile
                        with code.when(value.equals(0)):
                            sweep(splits, count, tile_lanes, own)
                        with code.when(value > 0):
                            _sweep_again(
                                code, target, sweep, record, flips, value, splits, tile_lanes, own
                            )
                        # Each earlier tree has one more leaf than it has splits.
                        first_leaf = splits_done.value + tree.value
                        (group.stretches + used.value).put(tree=tree.value, first_leaf=first_leaf)
                        used.value += 1
                    own_places[value * STRETCHES_A_GROUP] = used.value - 1
                splits_done.value += count
                tree.value += 1
            with code.loop((rows - first_row).at_most(tile), width) as part:
                with code.loop(used.value) as stretch:
                    _look_up(code, target, pairs, plane_sets, leaves, planes, group, stretch, part)
                with code.loop(values) as value:
                    own_sums = sums + (value * stride + first_row + part)
                    _add_trees(code, width, group, value, tree.value - first_tree, own_sums)
    return code.finish()


def _has_bit(bits: Value, value: Value) -> Value:
    return ((bits >> value) & 1).differs(0)


def _sweep_again(
    code: Code,
    target: Target,
    sweep: Callable[..., None],
    tree: Array,
    flips: Array,
    value: Value,
    splits: Array,
    lanes: Array,
    reached: Array,
) -> None:
    """Start from the stretch before, and send down its new side the rows under a flipped split."""
    width = target.vector_bytes
    for part in range(0, target.tile_rows, width):
        (reached + part).store((reached + (part - target.tile_rows)).load(width))
    with code.loop(tree.get("flip_count")) as index:
        flip = flips + (tree.get("first_flip") + index)
        with code.when(_has_bit(flip.get("changes"), value)):
            split, first, middle, end = map(flip.get, ("split", "first", "middle", "end"))
            is_right = _has_bit(flip.get("sides"), value)
            entry, side_end = is_right.choose(middle, first), is_right.choose(end, middle)
            # In pre-order the left side follows its split, and has one split fewer than leaves.
            side = splits + (split + is_right.choose(middle - first, 1))

            def begin(part: int) -> Value:
                states = (reached + part).load(width)
                offsets = states - repeated_byte(first, width)
                is_elsewhere = repeated_byte(end - first - 1, width).is_below(offsets)
                return is_elsewhere.choose(states, repeated_byte(entry, width))

            sweep(side, side_end - entry - 1, lanes, reached, begin)


def _fill_lanes(
    code: Code, target: Target, varied: Array, varied_count: Value, value: Array, lanes: Array
) -> None:
    """Give every row of a tile one value of the grid."""
    with code.loop(varied_count) as index:
        lane = varied[index] * target.tile_rows
        repeated = (value + lane).load().broadcast(target.vector_bytes)
        for part in range(0, target.tile_rows, target.vector_bytes):
            (lanes + (lane + part)).store(repeated)


def _look_up(
    code: Code,
    target: Target,
    pairs: int,
    plane_sets: int,
    leaves: Array,
    planes: Array,
    group: _Group,
    stretch: Value,
    part: Value,
) -> None:
    """Find the leaves of one stretch, for one register's rows."""
    width, record = target.vector_bytes, group.stretches + stretch
    reached = group.reached + (stretch * target.tile_rows + part)
    found, leaves = group.found + stretch * width, leaves + record.get("first_leaf")
    if pairs:
        held = leaf_registers(leaves, pairs)
        for row in range(0, width, width // leaves.dtype.itemsize):
            (found + row).store(permuted_leaves(code, held, reached + row))
    elif plane_sets and target.has("avx2"):
        for row in range(0, width, 32):
            woven = shuffled_leaves(code, plane_sets, planes, record.get("tree"), reached + row)
            for eighth, vector in enumerate(woven):
                (found + (row + 8 * eighth)).store(vector)
    else:
        # Loads and stores are what limits this, so four rows share one of each.
        words = Array(code.builder, reached.start, np.uint32)
        for row in range(0, width, 4):
            word = words[row // 4]
            (found + row).store(leaves.gather([(word >> 8 * k) & 0xFF for k in range(4)]))


def _add_trees(
    code: Code, width: int, group: _Group, value: Value, trees: Value, sums: Array
) -> None:
    """Add the group's trees to one value's sums, for one register's rows."""
    count = width // sums.dtype.itemsize
    totals = {row: code.variable((sums + row).load(count)) for row in range(0, width, count)}
    with code.loop(trees) as tree:
        found = group.found + group.places[value * STRETCHES_A_GROUP + tree] * width
        for row, total in totals.items():
            total.value += (found + row).load(count)
    for row, total in totals.items():
        (sums + row).store(total.value)
