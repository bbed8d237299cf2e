"""Every row of a tile visits every split, a byte of state each, with no branch."""

from itertools import product

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.kernel.code import Array, Code, Value, llvm_type
from inference_assets.trees.kernel.target import Target

# Beyond this many pairs of registers, plain loads find a leaf sooner than permutes.
MOST_REGISTER_PAIRS = 4
ROWS_A_SCALAR_STEP = 4
_PLANE_SET_BYTES = 4 * layout.LEAVES_A_PLANE


def register_pairs(target: Target, adds_in_float32: bool, most_leaves: int) -> int:
    """How many pairs of AVX-512 registers hold a tree's leaves, or 0 to leave them in memory."""
    pairs = 1 << ((most_leaves - 1) // (32 if adds_in_float32 else 16)).bit_length()
    return pairs if target.has("avx512bw") and pairs <= MOST_REGISTER_PAIRS else 0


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
    tile, most_leaves = target.tile_rows, pairs * (32 if adds_in_float32 else 16)
    by_table = target.has("avx512vbmi") and 0 < most_leaves <= target.vector_bytes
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
                _sweep_tree(code, target, has_sets, by_table, splits, count, tile_lanes, own)
                splits_done.value += count
            if pairs:
                _add_by_permutes(code, tile, pairs, tables, reached, sums + first_row)
            elif plane_sets and target.has("avx2"):
                own_planes = planes + first_tree * (plane_sets * _PLANE_SET_BYTES)
                _add_by_shuffles(code, tile, plane_sets, own_planes, reached, sums + first_row)
            else:
                _add_by_loads(code, tile, tables, reached, sums + first_row)
    return code.finish()


def _sweep_tree(
    code: Code,
    target: Target,
    has_sets: bool,
    by_table: bool,
    splits: Array,
    count: Value,
    lanes: Array,
    reached: Array,
) -> None:
    """A row's state is the leftmost leaf it can still reach, and in the end its leaf.

    With `by_table`, one lookup in a register takes the place of a second compare and a move.
    """
    width = target.vector_bytes
    vector = llvm_type(np.dtype(np.int8), width)
    parts = range(0, target.tile_rows, width)
    states = [code.variable(code.constant(0, vector)) for _ in parts]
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
    """Look up each byte of 32 rows' leaves with AVX2, and weave the four bytes into floats.

    A shuffle gives zero for a negative index, so a leaf gets the sets of planes up to its own.
    """
    size = layout.LEAVES_A_PLANE
    # Each half of a register is woven by itself, so the rows are first dealt to the halves.
    dealt = sorted(range(32), key=lambda row: row // 4 % 2)
    with code.loop(layout.TREES_A_GROUP) as k, code.loop(tile, 32) as row:
        leaf = (reached + (row + k * tile)).load(32).shuffle(dealt)
        found = [leaf & 0] * 4
        for each, byte in product(range(sets), range(4)):
            plane = planes + ((k * sets + each) * _PLANE_SET_BYTES + byte * size)
            twice = plane.load(size).shuffle([*range(size)] * 2)
            found[byte] ^= code.call("llvm.x86.avx2.pshuf.b", twice, leaf - each * size)
        for part, woven in enumerate(_woven(found, 1)):
            total = sums + (row + 8 * part)
            total.store(total.load(8) + woven.convert("bitcast", llvm_type(sums.dtype, 8)))


def _woven(registers: list[Value], width: int) -> list[Value]:
    """Interleave pairs of registers by `width` bytes, and the results by twice as many."""
    if len(registers) == 1:
        return registers
    woven = []
    for start in (0, 8):
        firsts = (half + start + at for half in (0, 16) for at in range(0, 8, width))
        order = [first + other + at for first in firsts for other in (0, 32) for at in range(width)]
        pairs = zip(registers[::2], registers[1::2], strict=True)
        woven += _woven([low.shuffle(order, high) for low, high in pairs], 2 * width)
    return woven


def _add_by_permutes(
    code: Code, tile: int, pairs: int, tables: list[Array], reached: Array, sums: Array
) -> None:
    count = 64 // sums.dtype.itemsize
    permute = f"llvm.x86.avx512.vpermi2var.{'pd' if count == 8 else 'ps'}.512"
    indexes = llvm_type(np.dtype(f"i{sums.dtype.itemsize}"), count)
    registers = [[(table + r * count).load(count) for r in range(2 * pairs)] for table in tables]
    with code.loop(tile, count) as row:
        total = (sums + row).load(count)
        for k, held in enumerate(registers):
            leaf = (reached + (row + k * tile)).load(count).convert("zext", indexes)
            found = [code.call(permute, held[r], leaf, held[r + 1]) for r in range(0, len(held), 2)]
            # A permute reads the leaf's low bits; each higher bit halves the candidates.
            bit = 2 * count
            while len(found) > 1:
                is_high = (leaf & bit).differs(0)
                found = [is_high.choose(found[r + 1], found[r]) for r in range(0, len(found), 2)]
                bit *= 2
            total += found[0]
        (sums + row).store(total)
