"""Find the values of a grid at which each tree's splits change sides."""

import numpy as np
from llvmlite import ir

from inference_assets.trees.kernel.code import Array, Code, Value
from inference_assets.trees.layout import MOST_CURVE_VALUES

# `starts` has a bit for each value at which one of the tree's stretches starts.
TREE = np.dtype([(name, "i8") for name in ("starts", "first_flip", "flip_count")])
# A split that changes sides within the grid. `sides` has a bit for each value that goes right, and
# `changes` for each that differs from the one before. The leaves of its left side are those from
# `first` to `middle`, and those of its right side go on to `end`.
FLIP = np.dtype([(name, "i8") for name in ("sides", "changes", "split", "first", "middle", "end")])


def repeated_byte(number: Value, count: int) -> Value:
    return number.convert("trunc", ir.IntType(8)).broadcast(count)


def find_stretches(
    code: Code,
    tile: int,
    split_counts: Array,
    tree_count: Value,
    nodes: Array,
    grid: Array,
    values: Value,
    trees: Array,
    flips: Array,
) -> None:
    """Fill `trees` and `flips`. One comparison tries a split on all the values."""
    after_the_first = (code.constant(-1) >> (code.constant(MOST_CURVE_VALUES) - values)) ^ 1
    splits_done, flips_done = code.variable(0), code.variable(0)
    with code.loop(tree_count) as tree:
        splits, count = nodes + splits_done.value, split_counts[tree]
        starts, first_flip = code.variable(1), flips_done.value
        with code.loop(count) as index:
            split = splits + index
            mask, limit = (
                repeated_byte(split.get(n), MOST_CURVE_VALUES) for n in ("mask", "limit")
            )
            tested = (grid + split.get("lane") * tile).load(MOST_CURVE_VALUES) & mask
            sides = (tested < limit).convert("bitcast", ir.IntType(MOST_CURVE_VALUES))
            changes = (sides ^ (sides << 1)) & after_the_first
            with code.when(changes.differs(0)):
                first, middle = split.get("first_leaf") & 0xFF, split.get("right_leaf") & 0xFF
                end = _end_of_leaves(code, splits, index, middle, count + 1)
                flip = flips + flips_done.value
                flip.put(sides=sides, changes=changes, split=index)
                flip.put(first=first, middle=middle, end=end)
                flips_done.value += 1
                starts.value |= changes
        flip_count = flips_done.value - first_flip
        (trees + tree).put(starts=starts.value, first_flip=first_flip, flip_count=flip_count)
        splits_done.value += count


def _end_of_leaves(code: Code, splits: Array, index: Value, middle: Value, leaves: Value) -> Value:
    """A split's leaves end at the right side of the nearest split that has it on the left."""
    end = code.variable(leaves)
    with code.loop(index) as earlier:
        right = (splits + earlier).get("right_leaf") & 0xFF
        end.value = (right > middle).choose(right.at_most(end.value), end.value)
    return end.value
