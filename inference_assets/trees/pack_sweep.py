"""Lay out a forest for the sweep: byte lanes, and splits in pre-order."""

from dataclasses import dataclass

import numpy as np

from inference_assets.trees import layout
from inference_assets.trees.forest import Nodes
from inference_assets.trees.pieces import can_cut, cut_into_pieces

# 254 cuts make 255 intervals, which leaves the lowest byte for a missing value.
CUTS_A_LANE = 254
LOWEST, HIGHEST = -128, 127
# The compare is signed, so the top bit is not used.
SETS_A_LANE = 7
# Ranks are 16 bits, and tables grow with the square of a column's cuts.
MOST_CUTS_A_COLUMN = 16_000
# The sweep's cost grows with a tree's splits and the walk's with its depth. They meet about here.
MOST_SPLITS_ON_AVERAGE = 800


@dataclass(frozen=True)
class ThresholdLane:
    """The rank among some thresholds."""

    column: int
    cuts: np.ndarray
    # The byte of a missing value.
    missing: int

    def table(self, values: np.ndarray) -> np.ndarray:
        return np.append(self.missing, HIGHEST - np.searchsorted(self.cuts, values)).astype(np.int8)


@dataclass(frozen=True)
class SetLane:
    """One bit for each of a few set splits: whether the row goes left."""

    column: int
    sets: list[tuple[np.ndarray, bool]]  # the cuts, and whether missing goes right

    @property
    def cuts(self) -> np.ndarray:
        return np.concatenate([cuts for cuts, _ in self.sets])

    def table(self, values: np.ndarray) -> np.ndarray:
        table = np.zeros(len(values) + 1, np.int64)
        for bit, (cuts, missing_right) in enumerate(self.sets):
            goes_right = np.append(missing_right, np.searchsorted(cuts, values) & 1)
            table |= (1 - goes_right) << bit
        return table.astype(np.int8)


# None is the lane before it with missing below every threshold.
Lane = ThresholdLane | SetLane | None


@dataclass(frozen=True)
class SweptForest:
    lanes: list[Lane]
    nodes: np.ndarray
    split_counts: np.ndarray
    leaves: np.ndarray


def suits_sweep(nodes: Nodes, inputs: np.ndarray, width: int = 1) -> bool:
    """`width` forests have these splits. Each would be swept, and one walk serves them all."""
    sizes = nodes.tree_sizes()
    if width * (sizes - 1).mean() > MOST_SPLITS_ON_AVERAGE or not can_cut(nodes):
        return False
    # A walk through a tree or two can take fewer steps than there are columns to rank.
    if np.log2(sizes).sum() < len(np.unique(nodes.feature[nodes.splits()])):
        return False
    owners = np.repeat(inputs[nodes.feature], nodes.cut_counts())
    crowded = np.flatnonzero(np.bincount(owners) > MOST_CUTS_A_COLUMN)
    return all(len(np.unique(nodes.cuts[owners == c])) <= MOST_CUTS_A_COLUMN for c in crowded)


def lay_out_sweep(nodes: Nodes, inputs: np.ndarray) -> SweptForest:
    """`inputs` holds the shared column of each feature."""
    nodes = cut_into_pieces(nodes)
    tree_sizes, leftmost = nodes.tree_sizes(), nodes.leftmost_leaves()
    reachable = np.concatenate(nodes.levels())
    pre_order = reachable[np.argsort(leftmost[reachable], kind="stable")]
    is_split = nodes.left[pre_order] >= 0
    splits = pre_order[is_split]
    tree_start = np.repeat(leftmost[nodes.roots], tree_sizes - 1)

    records = np.zeros(len(splits), layout.SWEEP_NODE)
    records["first_leaf"] = _repeated(leftmost[splits] - tree_start)
    records["right_leaf"] = _repeated(leftmost[nodes.right[splits]] - tree_start)
    lanes: list[Lane] = []
    is_set = nodes.cut_counts()[splits] > 1
    split_columns = inputs[nodes.feature[splits]]
    for column in np.unique(split_columns).tolist():
        here = split_columns == column
        at = np.flatnonzero(here & ~is_set)
        records[at] = _add_threshold_lanes(lanes, column, nodes, splits[at], records[at])
        at = np.flatnonzero(here & is_set)
        records[at] = _add_set_lanes(lanes, column, nodes, splits[at], records[at])

    # The padding is trees of one leaf that adds nothing.
    padding = (0, -len(tree_sizes) % layout.TREES_A_GROUP)
    leaves = np.pad(nodes.value[pre_order[~is_split]], padding)
    return SweptForest(lanes, records, np.pad(tree_sizes - 1, padding), leaves)


def leaf_planes(leaves: np.ndarray, tree_sizes: np.ndarray) -> np.ndarray:
    """Lay float32 leaves out as trees by sets of planes by bytes by leaves.

    Each set is stored as its exclusive or with the one before, which `_add_by_shuffles` undoes.
    """
    sets = -(-tree_sizes.max() // layout.LEAVES_A_PLANE)
    padded = np.zeros((len(tree_sizes), sets * layout.LEAVES_A_PLANE), np.float32)
    padded[np.arange(padded.shape[1]) < tree_sizes[:, None]] = leaves
    planes = padded.view(np.uint8).reshape(len(padded), sets, layout.LEAVES_A_PLANE, -1)
    planes[:, 1:] ^= planes[:, :-1].copy()
    return planes.swapaxes(2, 3)


def _add_threshold_lanes(
    lanes: list[Lane], column: int, nodes: Nodes, splits: np.ndarray, records: np.ndarray
) -> np.ndarray:
    cuts, rank = np.unique(nodes.cuts[nodes.cut_start[splits]], return_inverse=True)
    missing_left = ~nodes.missing_right[splits]
    for first in range(0, len(cuts), CUTS_A_LANE):
        here = (rank >= first) & (rank < first + CUTS_A_LANE)
        own_cuts, left = cuts[first : first + CUTS_A_LANE], here & missing_left
        # Without missing values in training, they go as some number would, and need no more lanes.
        lowest_left = rank[left].min(initial=first + HIGHEST - LOWEST)
        if (rank[here & ~left] < lowest_left).all():
            records["lane"][here], missing_left[here] = len(lanes), False
            lanes.append(ThresholdLane(column, own_cuts, HIGHEST - (lowest_left - first)))
        else:
            records["lane"][here] = len(lanes) + missing_left[here]
            lanes += [ThresholdLane(column, own_cuts, LOWEST), None]
    records["mask"] = _repeated(np.array(-1))
    records["limit"] = _repeated(HIGHEST - rank % CUTS_A_LANE - missing_left)
    return records


def _add_set_lanes(
    lanes: list[Lane], column: int, nodes: Nodes, splits: np.ndarray, records: np.ndarray
) -> np.ndarray:
    numbers: dict[tuple[bytes, bool], int] = {}
    keys = [(nodes.cuts_of(split).tobytes(), bool(nodes.missing_right[split])) for split in splits]
    number = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    records["lane"] = len(lanes) + number // SETS_A_LANE
    records["limit"] = records["mask"] = _repeated(1 << number % SETS_A_LANE)
    sets = [(np.frombuffer(cuts), missing_right) for cuts, missing_right in numbers]
    lanes.extend(
        SetLane(column, sets[first : first + SETS_A_LANE])
        for first in range(0, len(sets), SETS_A_LANE)
    )
    return records


def _repeated(byte: np.ndarray) -> np.ndarray:
    return (byte & 0xFF) * 0x01010101
