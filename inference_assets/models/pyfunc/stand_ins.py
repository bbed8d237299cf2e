"""Run a wrapper's own code, around stand-ins for its tree models that answer from the kernel.

A stand-in returns the same bits as its original, so the wrapper's arithmetic, its transformers and
its other estimators give what they always did.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from itertools import count
from typing import Any

import numpy as np

from inference_assets.models.bundle.contents import Reading
from inference_assets.models.inputs.transformed import FeatureMatrix, Unreadable
from inference_assets.models.pyfunc.parts import parts_of
from inference_assets.models.pyfunc.wrappers import copy_with, estimators_in, replace_estimators
from inference_assets.trees.exact import exact_output
from inference_assets.trees.model import Head
from inference_assets.trees.packed import PackedForests


@dataclass(frozen=True, eq=False)
class Group:
    """Estimators that get the same features and read them alike, so one kernel call scores all."""

    reading: Reading
    accepts_missing: bool
    accepts_infinite: bool
    forests: PackedForests
    forest_count: int

    def sums(self, features: Any) -> np.ndarray:
        """Return forests by rows. Raises Unreadable for what their library may refuse."""
        if not (rows := (*getattr(features, "shape", ()), 0)[0]):
            raise Unreadable
        matrix = FeatureMatrix(features, rows, self.reading)
        if not (self.accepts_missing and self.accepts_infinite):
            missing, infinite = matrix.missing_and_infinite()
            # scikit-learn's trees take NaN only in a dense matrix.
            if infinite.any() or (missing.any() and (matrix.is_sparse or not self.accepts_missing)):
                raise Unreadable
        forests = np.arange(self.forest_count)
        return np.hstack([self.forests.predict(block, forests) for block in matrix.blocks()])


@dataclass(frozen=True)
class PackedEstimator:
    """One tree model inside a wrapper. It is pickled in the bundle, beside the original."""

    group: Group
    # Its own among the group's forests.
    forests: slice
    head: Head
    scale: float
    # For each method, a few rows of the original's output. NumPy's sums depend on how an array is
    # stored, so the stand-in's output has the same order as well as the same type.
    examples: dict[str, np.ndarray]

    def output(self, original: Any, method: str, sums: np.ndarray) -> np.ndarray:
        """Return what that method of the original would, from the sums of the whole group."""
        values = exact_output(original, method, self.head, self.scale, sums[self.forests])
        output = np.empty_like(self.examples[method], shape=values.shape)
        output[...] = values
        return output


# One for each of a wrapper's estimators, in order, or None for one that runs in its own library.
PackedEstimators = Sequence[PackedEstimator | None]


def predict_with_stand_ins(model: Any, packed: PackedEstimators, method: str, rows: Any) -> Any:
    """Each call makes its own stand-ins, which hold the sums of its rows."""
    positions, sums = count(), dict[Group, np.ndarray]()

    def stand_in(original: Any, _: object) -> Any:
        if (own := packed[next(positions)]) is None:
            return original
        methods = {name: _from_the_kernel(original, name, own, sums) for name in own.examples}
        return copy_with(original, **methods)

    return getattr(replace_estimators(model, stand_in), method)(rows)


def leaves_rows_unchanged(model: Any, packed: PackedEstimators) -> bool:
    """Whether only stand-ins read its rows. A transformer or another estimator may change them."""
    pairs = zip(packed, estimators_in(model), strict=True)
    has_a_pipeline = any(hasattr(part, "steps") for part in parts_of(model))
    return not has_a_pipeline and all(own or source.is_final for own, (_, source) in pairs)


def _from_the_kernel(
    original: Any, method: str, own: PackedEstimator, sums: dict[Group, np.ndarray]
) -> Callable[[Any], Any]:
    @wraps(getattr(original, method))  # scikit-learn tells the methods apart by their names.
    def answer(features: Any) -> Any:
        with suppress(Unreadable):
            if own.group not in sums:
                sums[own.group] = own.group.sums(features)
            return own.output(original, method, sums[own.group])
        return getattr(original, method)(features)

    return answer
