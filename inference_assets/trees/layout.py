"""The records of a pack: what the packer writes and the kernel reads."""

import numpy as np

# The sweep numbers a tree's leaves in one byte.
MOST_SWEPT_LEAVES = 256
# Leaves are added for this many trees at a time, so a model is padded to a multiple of it.
TREES_A_GROUP = 4
# A byte shuffle looks up in 16 bytes. So small trees of float32 also store their leaves as planes:
# the first bytes of 16 leaves, then their second bytes, and so on.
LEAVES_A_PLANE = 16
MOST_LEAVES_IN_PLANES = 64

# The values of a grid at which a tree's stretches start are the bits of one integer.
MOST_CURVE_VALUES = 64

# The sorted cuts that some models use on one column. A value's rank is 1 + the number of the
# scale's cuts below it, and a missing one's is 0. The first five fields are `scales.Buckets`.
# A bucket's lowest rank is at `origin + bucket` in `buckets`, and `missing` is NaN's own bucket.
# From that rank, `depth` halvings leave one window of cuts to count.
SCALE = np.dtype(
    [(name, "f8") for name in ("low", "high", "center", "knee")]
    + [(name, "i8") for name in ("shift", "column", "first_cut", "origin", "missing", "depth")]
)
# This many cuts are compared with a value at once.
CUTS_A_WINDOW = 4

# A lane is one signed byte a row, looked up by rank in a table. It falls as the value rises,
# because x86 can compare straight from memory only for "less than".
LANE = np.dtype([("scale", "i8"), ("table", "i8")])
# In place of a table: the lane before minus one, which wraps missing from lowest to highest.
PREVIOUS_MINUS_ONE = -1

# A row waiting at `first_leaf` moves to `right_leaf` when `lane & mask < limit`. The four bytes
# are each repeated to fill 32 bits, which x86 can broadcast without an arithmetic unit.
SWEEP_NODE = np.dtype(
    [(name, "u4") for name in ("lane", "mask", "limit", "first_leaf", "right_leaf")]
)

# A row moves to `child + 1` when `key + missing_left > limit`, and otherwise to `child`. The sum
# wraps a missing value's key from highest to lowest. A leaf is its own child. At a set, `limit`
# says where the set is stored: its number of cuts, the side of a missing value, and the cuts' keys.
WALK_NODE = np.dtype(
    [("limit", "u8"), ("child", "u4"), ("slot", "u2"), ("missing_left", "u1"), ("is_set", "u1")]
)
MISSING_KEY = np.uint64(2**64 - 1)
MOST_COLUMNS = 2**16

# The `first_` fields index the pack's arrays. `trees` holds the number of splits of each swept
# tree and the root of each walked one.
MODEL = np.dtype(
    [
        ("base", "f8"),
        ("scale", "f8"),
        ("link", "i8"),
        ("adds_in_float32", "?"),
        ("is_swept", "?"),
        ("has_sets", "?"),
        ("most_leaves", "i8"),
        ("first_tree", "i8"),
        ("tree_count", "i8"),
        ("first_node", "i8"),
        ("first_leaf_byte", "i8"),
        ("first_plane", "i8"),
        ("plane_sets", "i8"),  # for each tree, or 0 if its leaves are not stored as planes
        ("first_set", "i8"),
        ("first_lane", "i8"),
        ("lane_count", "i8"),
        ("first_slot", "i8"),
        ("slot_count", "i8"),
        # Forests that differ only in their leaves are walked once, with a line of sums for each.
        ("first_value", "i8"),
        ("width", "i8"),
        ("line", "i8"),
    ],
    align=True,
)

ARRAYS: dict[str, np.dtype] = {
    "models": MODEL,
    "reads": np.dtype(bool),  # models by columns
    "scales": SCALE,
    "cuts": np.dtype("f8"),
    "buckets": np.dtype("u2"),
    "lanes": LANE,
    "tables": np.dtype("i1"),
    "trees": np.dtype("i8"),
    "sweep_nodes": SWEEP_NODE,
    "leaves": np.dtype("u1"),  # float64 or float32, as each model adds
    "leaf_planes": np.dtype("u1"),
    "walk_nodes": WALK_NODE,
    "walk_values": np.dtype("f8"),  # nodes by lines
    "slots": np.dtype("i8"),
    "sets": np.dtype("u8"),
}
# For each array that models have parts of, the field of a model that says where its part starts.
FIRST_FIELDS = {
    "lanes": "first_lane",
    "trees": "first_tree",
    "sweep_nodes": "first_node",
    "leaves": "first_leaf_byte",
    "leaf_planes": "first_plane",
    "walk_nodes": "first_node",
    "walk_values": "first_value",
    "slots": "first_slot",
    "sets": "first_set",
}
# A leaf lookup by permutes loads whole registers, up to this far past a tree's first leaf.
LEAF_PADDING_BYTES = MOST_SWEPT_LEAVES * 8

# Contributions read a second copy of the trees, with the share of each split's training rows that
# went left. A child or a root below zero is the leaf `~child`. The cuts end at the next split's.
SHAP_SPLIT = np.dtype(
    [
        ("left_share", "f8"),
        ("left", "i4"),
        ("right", "i4"),
        ("first_cut", "u4"),
        ("column", "u2"),
        ("missing_right", "u1"),
    ]
)
SHAP_ARRAYS: dict[str, np.dtype] = {
    "roots": np.dtype("i4"),
    "splits": SHAP_SPLIT,
    "cuts": np.dtype("f8"),
    "leaves": np.dtype("f8"),
}
# Each array's name holds where the forest's part of it starts.
SHAP_FOREST = np.dtype(
    [("base", "f8"), ("scale", "f8")]
    + [(name, "i8") for name in ("tree_count", "split_count", "depth", *SHAP_ARRAYS)]
)


def keys_of(values: np.ndarray) -> np.ndarray:
    """Integers in the order of the doubles, which compare sooner. Adding zero turns -0 into 0."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(values < 0, ~bits, bits | np.uint64(2**63))
