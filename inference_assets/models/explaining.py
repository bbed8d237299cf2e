"""Exact TreeSHAP contributions of an ensemble's members, combined as their predictions are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from inference_assets.models.bundle.contents import SHAP_TREES, Bundle
from inference_assets.models.explainable import refusal, scale_of
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.features import FeatureNamer
from inference_assets.models.inputs.transformed import Unreadable
from inference_assets.models.packed import Call, PackedMembers
from inference_assets.models.pyfunc.native import NativeMembers
from inference_assets.models.routes import Route, Router

if TYPE_CHECKING:
    from inference_assets.trees.shap import ShapForests

REASONS = pa.list_(pa.struct([("feature", pa.string()), ("contribution", pa.float64())]))

# A vectorizer's features are too many to copy for a whole batch.
_CELLS_A_BLOCK = 100_000


@dataclass(frozen=True)
class Contributions:
    """A row that no member covers, or that has failed, is NaN throughout."""

    names: list[str]
    # Rows by names.
    values: np.ndarray
    base: np.ndarray

    def largest(self, top: int) -> pa.Array:
        """Each row's largest by absolute value, as REASONS. Ties go by name, without zeros."""
        by_name = np.array(sorted(range(len(self.names)), key=self.names.__getitem__), int)
        shape = len(self.base), min(top, len(by_name))
        features, is_kept = np.empty(shape, int), np.empty(shape, bool)
        for first in range(0, shape[0], size := max(1, _CELLS_A_BLOCK // len(by_name))):
            block = slice(first, first + size)
            sizes = np.fmax(np.abs(self.values[block, by_name]), 0, order="C")  # NaN becomes 0
            rows = np.arange(len(sizes))
            for place in range(shape[1]):
                best = sizes.argmax(axis=1)
                features[block, place], is_kept[block, place] = by_name[best], sizes[rows, best] > 0
                sizes[rows, best] = 0
        kept, counts = features[is_kept], is_kept.sum(axis=1)
        values = self.values[is_kept.nonzero()[0], kept]
        fields = pa.array(self.names, pa.string()).take(kept), values
        reasons = pa.StructArray.from_arrays(fields, fields=list(REASONS.value_type))
        offsets = np.append(0, counts.cumsum()).astype(np.int32)
        is_null = pa.array(np.isnan(self.base))
        return pa.ListArray.from_arrays(offsets, reasons, REASONS, mask=is_null)


class Explainer:
    def __init__(
        self,
        folder: Path,
        bundle: Bundle,
        routes: Sequence[Route],
        packed: PackedMembers,
        native: NativeMembers,
    ) -> None:
        # What a row's contributions and base value add up to.
        self.scale = scale_of(bundle)
        self._folder, self._bundle, self._routes, self._packed = folder, bundle, routes, packed
        self._namer = FeatureNamer(bundle, native)

    def names(self, binding: dict[Input, str]) -> list[str]:
        return self._namer.names(binding).listed

    def contributions(
        self, batch: Batch, faults: Faults | None = None, threads: int = 1
    ) -> Contributions:
        """`faults` is as scoring the batch left it. Features of one name are added up."""
        names, router = self._namer.names(batch.binding), Router(batch, self._bundle.manifest)
        lines = np.zeros((len(names.listed), len(batch)))
        line_of = dict(zip(names.listed, lines, strict=True))
        (base, weight), covered = np.zeros((2, len(batch))), np.zeros(len(batch), bool)
        for route in self._routes:
            if (rows := _sound(router.rows(route), batch, faults)) is None:
                continue
            weight[rows] += route.total_weight
            covered[rows] = True
            for call in self._packed.calls_for(route.packed):
                name_of = names.of_columns[self._bundle.runners[call.members[0]].reading]
                for part, sums, own_base in self._explained(call, batch, rows, faults, threads):
                    base[part] += own_base
                    for column, values in sums.items():
                        line_of[name_of[column]][part] += values
        is_sum = self._bundle.manifest.combine == "sum"
        divisor = np.where(covered, 1 if is_sum else weight, np.nan)
        lines /= divisor
        return Contributions(names.listed, lines.T, base / divisor)

    def _explained(
        self, call: Call, batch: Batch, rows: RowIndex, faults: Faults | None, threads: int
    ) -> Iterator[tuple[np.ndarray, dict[int, np.ndarray], float]]:
        """Some rows, the weighted sum of their contributions by column, and the base value."""
        runners, models = self._bundle.runners, self._bundle.manifest.models
        forests = [at for member in call.members for at in runners[member].raw_forests or ()]
        weights = [models[m].weight for m in call.members for _ in runners[m].raw_forests or ()]
        try:
            for part, blocks in self._packed.features(call, batch, rows, faults):
                positions, first = batch.positions(part), 0
                for block in blocks:
                    columns = {at: each for at, each in enumerate(block) if each is not None}
                    sums, base = self._forests.contributions(columns, forests, weights, threads)
                    own = positions[first : (first := first + sums.shape[1])]
                    yield own, dict(zip(columns, sums, strict=True)), base
        except Unreadable:
            raise refusal(
                models[call.members[0]].uri,
                "its transformers give features that only its own library can read",
                "Have them give an array, a pandas frame or a sparse matrix of the numbers and "
                "categories that its estimator was trained on.",
            ) from None

    @cached_property
    def _forests(self) -> "ShapForests":
        from inference_assets.trees.shap import ShapForests

        return ShapForests(self._folder / SHAP_TREES)


def _sound(rows: RowIndex | None, batch: Batch, faults: Faults | None) -> RowIndex | None:
    """Those of the rows that have not failed, or None if there are none."""
    if rows is not None and faults is not None and faults.failed[rows].any():
        rows = batch.positions(rows)[~faults.failed[rows]]
    return rows if rows is not None and len(batch.positions(rows)) else None
