"""Every row of a tile visits every split, a byte of state each, with no branch."""

from collections.abc import Callable

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.kernel.code import Array, Code, Value, llvm_type
from inference_assets.trees.kernel.leaves import (
    PLANE_SET_BYTES,
    leaf_registers,
    permuted_leaves,
    shuffled_leaves,
)
from inference_assets.trees.kernel.target import Target

ROWS_A_SCALAR_STEP = 4


def emit_sweep(
    target: Target, adds_in_float32: bool, has_sets: bool, pairs: int, plane_sets: int
) -> Code:
    """Add every tree's leaf to `sums`, in tree order. `sums` is padded to whole tiles."""
    number = np.float32 if adds_in_float32 else np.float64
    code = Code(
        split_counts=np.int64,
        tree_count=int,
        nodes=layout.SWEEP_NODE,
        leaves=number,
        planes=np.uint8,
        lanes=np.int8,
        lane_count=int,
        rows=int,
        reached=np.uint8,
        sums=number,
    )
    split_counts, tree_count, nodes, leaves, planes, lanes, lane_count, rows, reached, sums = (
        code.arguments
    )
    tile, by_table = target.tile_rows, moves_by_table(target, adds_in_float32, pairs)
    with code.loop(rows, tile) as first_row:
        tile_lanes = lanes + first_row * lane_count
        splits_done = code.variable(0)
        with code.loop(tree_count, layout.TREES_A_GROUP) as first_tree:
            # Each earlier tree has one more leaf than it has splits.
            tables = [leaves + (splits_done.value + first_tree)]
            for earlier in range(layout.TREES_A_GROUP - 1):
                tables.append(tables[-1] + (split_counts[first_tree + earlier] + 1))
            with code.loop(layout.TREES_A_GROUP) as k:
                splits, count = nodes + splits_done.value, split_counts[first_tree + k]
                own = reached + k * tile
                sweep_tree(code, target, has_sets, by_table, splits, count, tile_lanes, own)
                splits_done.value += count
            if pairs:
                _add_by_permutes(code, tile, pairs, tables, reached, sums + first_row)
            elif plane_sets and target.has("avx2"):
                own_planes = planes + first_tree * (plane_sets * PLANE_SET_BYTES)
                _add_by_shuffles(code, tile, plane_sets, own_planes, reached, sums + first_row)
            else:
                _add_by_loads(code, tile, tables, reached, sums + first_row)
    return code.finish()


def moves_by_table(target: Target, adds_in_float32: bool, pairs: int) -> bool:
    """Tell whether one register can say, for each of a tree's leaves, where a row moves from it."""
    most_leaves = pairs * (32 if adds_in_float32 else 16)
    return target.has("avx512vbmi") and 0 < most_leaves <= target.vector_bytes


def sweep_tree(
    code: Code,
    target: Target,
    has_sets: bool,
    by_table: bool,
    splits: Array,
    count: Value,
    lanes: Array,
    reached: Array,
    begin: Callable[[int], Value] | None = None,
) -> None:
    """A row's state is the leftmost leaf it can still reach, and in the end its leaf.

    Rows start at the root, unless `begin` gives the states of the register at each offset.
    With `by_table`, one lookup in a register takes the place of a second compare and a move.
    """
    width = target.vector_bytes
    vector = llvm_type(np.dtype(np.int8), width)
    parts = range(0, target.tile_rows, width)
    states = [code.variable(begin(part) if begin else code.constant(0, vector)) for part in parts]
    with code.loop(count) as index:
        split = splits + index
        mask, limit, first_leaf, right_leaf = (
            split.field(name).load().broadcast(width // 4).convert("bitcast", vector)
            for name in ("mask", "limit", "first_leaf", "right_leaf")
        )
        lane = lanes + split.get("lane") * target.tile_rows
        every_leaf = code.constant(list(range(width)), vector)
        onward = every_leaf.equals(first_leaf).choose(right_leaf, every_leaf)
        for part, state in zip(parts, states, strict=True):
            tested = (lane + part).load(width)
            if has_sets:
                tested &= mask
            if by_table:
                moved = code.call("llvm.x86.avx512.permvar.qi.512", onward, state.value)
                state.value = (tested < limit).choose(moved, state.value)
            else:
                moves = (tested < limit) & state.value.equals(first_leaf)
                state.value = moves.choose(right_leaf, state.value)
    for part, state in zip(parts, states, strict=True):
        (reached + part).store(state.value)


def _add_by_loads(code: Code, tile: int, tables: list[Array], reached: Array, sums: Array) -> None:
    with code.loop(tile, ROWS_A_SCALAR_STEP) as first:
        for row in (first + k for k in range(ROWS_A_SCALAR_STEP)):
            total = sums[row]
            for k, table in enumerate(tables):
                total += table[reached[row + k * tile]]
            sums[row] = total


def _add_by_shuffles(
    code: Code, tile: int, sets: int, planes: Array, reached: Array, sums: Array
) -> None:
    with code.loop(layout.TREES_A_GROUP) as k, code.loop(tile, 32) as row:
        found = shuffled_leaves(code, sets, planes, k, reached + (row + k * tile))
        for part, leaves in enumerate(found):
            total = sums + (row + 8 * part)
            total.store(total.load(8) + leaves)


def _add_by_permutes(
    code: Code, tile: int, pairs: int, tables: list[Array], reached: Array, sums: Array
) -> None:
    count = 64 // sums.dtype.itemsize
    registers = [leaf_registers(table, pairs) for table in tables]
    with code.loop(tile, count) as row:
        total = (sums + row).load(count)
        for k, held in enumerate(registers):
            total += permuted_leaves(code, held, reached + (row + k * tile))
        (sums + row).store(total)
