"""Pack the tree models inside a calibration, a threshold, a vote or a stack, and try them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from inference_assets.errors import PredictError
from inference_assets.models.bundle.candidates import probe_forms, reading_of
from inference_assets.models.bundle.contents import Reading
from inference_assets.models.pyfunc.logged import LoggedModel
from inference_assets.models.pyfunc.parts import has_trees, is_library_code
from inference_assets.models.pyfunc.stand_ins import (
    Group,
    PackedEstimator,
    PackedEstimators,
    predict_with_stand_ins,
)
from inference_assets.models.pyfunc.wrappers import estimators_in
from inference_assets.trees.exact import METHODS
from inference_assets.trees.forest import UnsupportedModel
from inference_assets.trees.model import TreeModel
from inference_assets.trees.pack import pack
from inference_assets.trees.read import read_model


@dataclass(frozen=True)
class _Inner:
    """A tree model inside the wrapper."""

    original: Any
    # Narrowed to the features that it splits on.
    trees: TreeModel
    reading: Reading
    # Rows that try its splits, in each form that it may be given.
    probes: list[Any]

    @property
    def manner(self) -> tuple[Reading, bool, bool]:
        """The same for models that read and refuse the same features."""
        first = self.trees.forests[0]
        reading = self.reading.model_copy(update={"used": ()})
        return reading, first.accepts_missing, first.accepts_infinite


def pack_wrapped(model: LoggedModel) -> PackedEstimators:
    """Raises UnsupportedModel unless all its trees are covered, except a stack's final ones."""
    if model.method not in METHODS:
        raise UnsupportedModel(f"the kernel does not reproduce its {model.method} method")
    packed: list[PackedEstimator | None] = []
    probes: list[Any] = []
    # Only neighbours share a call, since another estimator's code may change the rows in place.
    for source, neighbours in groupby(estimators_in(model.native), lambda pair: pair[1]):
        estimators = [estimator for estimator, _ in neighbours]
        try:
            inner = [_read(each) if has_trees(each) else None for each in estimators]
            packed += list(_pack_neighbours(model, inner))
        except UnsupportedModel as reason:
            if not source.is_final:
                raise UnsupportedModel(f"a model inside it is not covered: {reason}") from reason
            packed += [None] * len(estimators)
        else:
            probes = probes or next((each.probes for each in inner if each), [])
    if not any(packed):
        raise UnsupportedModel("none of its estimators is a tree model that the kernel reads")
    with warnings.catch_warnings(action="ignore"):  # They would be about rows that we made up.
        _try_the_whole(model, packed, probes)
    return packed


def _read(estimator: Any) -> _Inner:
    wide = read_model(estimator)
    trees, used = wide.narrowed()
    probes = probe_forms(trees, used, wide.forests[0], estimator)
    return _Inner(estimator, trees, reading_of(wide.forests[0], used), probes)


def _pack_neighbours(
    model: LoggedModel, neighbours: Sequence[_Inner | None]
) -> Iterator[PackedEstimator | None]:
    for _, alike in groupby(neighbours, lambda each: each and each.manner):
        members = list(alike)
        covered = list(filter(None, members))
        yield from _pack_group(model, covered) if covered else [None] * len(members)


def _pack_group(model: LoggedModel, members: Sequence[_Inner]) -> Iterator[PackedEstimator]:
    used = sorted({feature for each in members for feature in each.reading.used})
    forests, columns = [], []
    for each in members:
        # `decision_function` gives the sums before they are scaled.
        forests += [replace(forest, scale=1.0) for forest in each.trees.forests]
        columns += [np.searchsorted(used, each.reading.used).tolist()] * len(each.trees.forests)
    reading, accepts_missing, accepts_infinite = members[0].manner
    reading = reading.model_copy(update={"used": tuple(used)})
    group = Group(reading, accepts_missing, accepts_infinite, pack(forests, columns), len(forests))
    first = 0
    for each in members:
        own = slice(first, first := first + len(each.trees.forests))
        packed = PackedEstimator(group, own, each.trees.head, each.trees.forests[0].scale, {})
        for features in each.probes:
            sums = group.sums(features)
            for method in filter(partial(hasattr, each.original), METHODS):
                expected = model.call(getattr(each.original, method), features)
                packed.examples[method] = expected[:2].copy("K")
                _require_equal(method, packed.output(each.original, method, sums), expected)
        yield packed


def _try_the_whole(model: LoggedModel, packed: PackedEstimators, probes: Sequence[Any]) -> None:
    """Made-up rows do not suit every transformer, and are never given to a user's own code."""
    rest = model.parts.rest
    for features in probes if is_library_code(rest) else ():
        try:
            expected = model.call(getattr(rest, model.method), features.copy())
        except PredictError:
            continue
        ours = partial(predict_with_stand_ins, rest, packed, model.method)
        _require_equal(model.method, model.call(ours, features.copy()), expected)


def _require_equal(method: str, got: np.ndarray, expected: np.ndarray) -> None:
    if not np.array_equal(got, expected, equal_nan=expected.dtype.kind == "f"):
        raise UnsupportedModel(f"the kernel does not give every bit of what its {method} gives")
