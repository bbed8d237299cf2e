"""From float64 columns to one model's byte lanes, by way of ranks that models share."""

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.kernel.code import Array, Code, Value, llvm_type
from inference_assets.trees.kernel.target import Target

# Buckets are found for a chunk of rows, and then searched, a few rows at a time.
ROWS_A_CHUNK = 64
ROWS_A_SEARCH = 4
ROWS_A_LOOKUP = 16


def emit_narrow(target: Target) -> Code:
    """Fill `out`, laid out as tiles by lanes by rows.

    `ranks` is columns by `stride`, and `ranked` says on which scale each column was last ranked.
    The lanes of a column whose address is zero are left as they are.
    """
    code = Code(
        lanes=layout.LANE,
        lane_count=int,
        scales=layout.SCALE,
        cuts=np.float64,
        buckets=np.uint16,
        tables=np.int8,
        columns=np.int64,
        rows=int,
        ranked=np.int64,
        ranks=np.uint16,
        stride=int,
        out=np.int8,
    )
    lanes, lane_count, scales, cuts, buckets, tables, columns, rows, ranked, ranks, stride, out = (
        code.arguments
    )
    tile = target.tile_rows
    with code.loop(lane_count) as lane:
        scale_number, table = (lanes + lane).get("scale"), (lanes + lane).get("table")
        with code.when(table.equals(layout.PREVIOUS_MINUS_ONE)), code.loop(rows, tile) as first:
            here = out + (first * lane_count + lane * tile)
            for part in range(0, tile, target.vector_bytes):
                (here + part).store((here + (part - tile)).load(target.vector_bytes) - 1)
        scale = scales + scale_number
        column = scale.get("column")
        with code.when(table.differs(layout.PREVIOUS_MINUS_ONE) & columns[column].differs(0)):
            own_ranks = ranks + column * stride
            with code.when(ranked[column].differs(scale_number)):
                ranked[column] = scale_number
                values = code.array_at(columns[column], np.float64)
                _rank(code, values, rows, scale, cuts, buckets, own_ranks)
            with code.loop(rows, tile) as first:
                here = out + (first * lane_count + lane * tile)
                _look_up(
                    code, own_ranks + first, (rows - first).at_most(tile), tables + table, here
                )
    return code.finish()


def _rank(
    code: Code, values: Array, rows: Value, scale: Array, cuts: Array, buckets: Array, ranks: Array
) -> None:
    """Search the cuts of each value's bucket. The last row is repeated to fill the last chunk."""
    cuts, buckets = cuts + scale.get("first_cut"), buckets + scale.get("origin")
    found, filled = (code.scratch(dtype, ROWS_A_CHUNK) for dtype in (np.int64, np.float64))
    with code.loop(rows, ROWS_A_CHUNK) as first:
        is_last = rows - first < ROWS_A_CHUNK
        with code.when(is_last), code.loop(ROWS_A_CHUNK) as row:
            filled[row] = values[(first + row).at_most(rows - 1)]
        chunk = code.array_at(is_last.choose(filled.address, (values + first).address), np.float64)
        code.prefetch(values + (first + 2 * ROWS_A_CHUNK), code.constant(ROWS_A_CHUNK))
        with code.loop(ROWS_A_CHUNK, ROWS_A_SEARCH) as row:
            (found + row).store(_buckets_of(code, (chunk + row).load(ROWS_A_SEARCH), scale))
        with code.loop(ROWS_A_CHUNK, ROWS_A_SEARCH) as row:
            group = [(chunk[row + k], buckets[found[row + k]]) for k in range(ROWS_A_SEARCH)]
            for k, rank in enumerate(_search(code, group, cuts, scale.get("depth"))):
                ranks[first + row + k] = rank


def _buckets_of(code: Code, values: Value, scale: Array) -> Value:
    """Do what `scales.Buckets.of` does, and give NaN a bucket of its own."""
    low, high, center, knee, shift, missing = (
        scale.get(name).broadcast(ROWS_A_SEARCH)
        for name in ("low", "high", "center", "knee", "shift", "missing")
    )
    integers = llvm_type(np.dtype(np.int64), ROWS_A_SEARCH)
    offsets = (values > low).choose(values, low).at_most(high) - center
    sizes = code.call(f"llvm.fabs.v{ROWS_A_SEARCH}f64", offsets) + knee
    steps = (sizes.convert("bitcast", integers) - knee.convert("bitcast", integers)) >> shift
    signs = (offsets < 0.0).convert("sext", integers)
    return values.is_nan().choose(missing, (steps ^ signs) - signs)


def _search(code: Code, group: list[tuple[Value, Value]], cuts: Array, depth: Value) -> list[Value]:
    """Find each value's rank from the lowest that it can have. NaN is above no cut, and stays."""
    window = layout.CUTS_A_WINDOW
    ranks = [(value, code.variable(lowest)) for value, lowest in group]
    with code.loop(depth) as level:
        # A shift, and not a choice, so that LLVM makes no branch of it.
        power = depth - level + (window.bit_length() - 2)
        halfway = cuts + ((code.constant(1) << power) - 1)
        for value, rank in ranks:
            rank.value += (value > halfway[rank.value]).as_int() << power
    return [
        rank.value + code.count((cuts + rank.value).load(window) < value.broadcast(window))
        for value, rank in ranks
    ]


def _look_up(code: Code, ranks: Array, rows: Value, table: Array, lane: Array) -> None:
    with code.loop(rows, ROWS_A_LOOKUP) as first:
        (lane + first).store(table.gather([ranks[first + k] for k in range(ROWS_A_LOOKUP)]))
