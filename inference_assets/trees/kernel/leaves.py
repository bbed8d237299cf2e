"""Look up the values of the leaves that rows have reached, a vector of rows at a time."""

from itertools import product

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.kernel.code import Array, Code, Value, llvm_type
from inference_assets.trees.kernel.target import Target

# Beyond this many pairs of registers, plain loads find a leaf sooner than permutes.
MOST_REGISTER_PAIRS = 4
PLANE_SET_BYTES = 4 * layout.LEAVES_A_PLANE


def register_pairs(target: Target, adds_in_float32: bool, most_leaves: int) -> int:
    """How many pairs of AVX-512 registers hold a tree's leaves, or 0 to leave them in memory."""
    pairs = 1 << ((most_leaves - 1) // (32 if adds_in_float32 else 16)).bit_length()
    return pairs if target.has("avx512bw") and pairs <= MOST_REGISTER_PAIRS else 0


def leaf_registers(leaves: Array, pairs: int) -> list[Value]:
    count = 64 // leaves.dtype.itemsize
    return [(leaves + register * count).load(count) for register in range(2 * pairs)]


def permuted_leaves(code: Code, held: list[Value], reached: Array) -> Value:
    """Look up one AVX-512 register of rows among the leaves that `leaf_registers` loaded."""
    count = held[0].raw.type.count
    permute = f"llvm.x86.avx512.vpermi2var.{'pd' if count == 8 else 'ps'}.512"
    leaf = reached.load(count).convert("zext", llvm_type(np.dtype(f"i{64 // count}"), count))
    found = [code.call(permute, held[r], leaf, held[r + 1]) for r in range(0, len(held), 2)]
    # A permute reads the leaf's low bits; each higher bit halves the candidates.
    bit = 2 * count
    while len(found) > 1:
        is_high = (leaf & bit).differs(0)
        found = [is_high.choose(found[r + 1], found[r]) for r in range(0, len(found), 2)]
        bit *= 2
    return found[0]


def shuffled_leaves(
    code: Code, sets: int, planes: Array, tree: Value, reached: Array
) -> list[Value]:
    """Look up each byte of 32 rows' leaves with AVX2, and weave the four bytes into floats.

    A shuffle gives zero for a negative index, so a leaf gets the sets of planes up to its own.
    """
    size = layout.LEAVES_A_PLANE
    # Each half of a register is woven by itself, so the rows are first dealt to the halves.
    leaf = reached.load(32).shuffle(sorted(range(32), key=lambda row: row // 4 % 2))
    found = [leaf & 0] * 4
    for each, byte in product(range(sets), range(4)):
        plane = planes + ((tree * sets + each) * PLANE_SET_BYTES + byte * size)
        twice = plane.load(size).shuffle([*range(size)] * 2)
        found[byte] ^= code.call("llvm.x86.avx2.pshuf.b", twice, leaf - each * size)
    floats = llvm_type(np.dtype(np.float32), 8)
    return [woven.convert("bitcast", floats) for woven in _woven(found, 1)]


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
