"""Match LightGBM's lists of category labels, which it stores in order but without their features.

Usually they belong to the features that are split as categories. But a pandas category that is
ordered, or that `categorical_feature` leaves out, is split as a number, and an integer column can
be split as a category. So a match is trusted only where no other one fits.
"""

from collections.abc import Callable, Collection, Sequence

from inference_assets.trees.forest import Categories

Labels = tuple[object, ...]
# Whether the feature at a position can have held these labels, by what is known beside the model.
CouldHold = Callable[[int, Labels], bool]
# The same by the label list's position, and then the feature's.
_Fits = Callable[[int, int], bool]


def place_labels(
    label_lists: Sequence[Labels],
    ranges: Sequence[str],
    declared: Collection[int],
    could_hold: CouldHold,
) -> Categories:
    """Returns each categorical feature's labels, or nothing if two readings fit.

    `ranges` are the model's `feature_infos`, and `declared` the features split as categories.
    """

    def holds(own: int, at: int) -> bool:
        return _holds_codes(ranges[at], len(label_lists[own])) and could_hold(at, label_lists[own])

    def is_declared(own: int, at: int) -> bool:
        return at in declared and holds(own, at)

    def is_plausible(own: int, at: int) -> bool:
        """Misplaced words fail to convert, but misplaced numbers would score wrongly unseen."""
        labels = label_lists[own]
        is_rival = are_numbers(labels) and ranges[at] == f"[0:{len(labels) - 1}]"
        return (at in declared or is_rival) and holds(own, at)

    counts = len(label_lists), len(ranges)
    usual, _ = _outermost(is_declared, *counts)
    earliest, latest = _outermost(is_plausible if usual else holds, *counts)
    for labels, first, last in zip(label_lists, earliest, latest, strict=False):
        # Labels that equal their codes give the model the same numbers wherever they belong.
        if first != last and not (usual and labels == tuple(range(len(labels)))):
            return {}
    return dict(zip(usual or earliest, label_lists, strict=False))


def _outermost(fits: _Fits, lists: int, features: int) -> tuple[list[int], list[int]]:
    """The first and the last feature that each list can have. Both are empty if none fit."""

    def match(order: Sequence[int], candidates: Sequence[int]) -> list[int]:
        remaining = iter(candidates)
        found = [next((at for at in remaining if fits(own, at)), -1) for own in order]
        return [] if -1 in found else found

    earliest = match(range(lists), range(features))
    return earliest, match(range(lists)[::-1], range(features)[::-1])[::-1]


def are_numbers(labels: Labels) -> bool:
    try:
        for label in labels:
            float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _holds_codes(seen: str, label_count: int) -> bool:
    if seen == "none":
        return True
    values = [float(value) for value in seen.strip("[]").split(":")]
    lowest = 0 if seen[0] == "[" else -1  # Among categories, -1 stands for a missing value.
    return all(value.is_integer() and lowest <= value < label_count for value in values)
