"""Run the members that are on the kernel, and give what their originals would return."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from inference_assets.errors import PredictError
from inference_assets.models.bundle.contents import TREES, Bundle, Reading
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.kernel import KernelInputs
from inference_assets.models.inputs.transformed import FeatureMatrix, Unreadable
from inference_assets.models.pyfunc.native import NativeMembers

if TYPE_CHECKING:
    from inference_assets.trees.packed import Columns, Observer, PackedForests

# A call's sums are all held at once.
_FORESTS_A_CALL = 128

Parts = list[tuple[RowIndex, Any]]


@dataclass(frozen=True)
class Call:
    """Members that read the same columns, and so can share their ranks."""

    members: Sequence[int]
    forests: np.ndarray
    inputs: KernelInputs
    reading: Reading | None


class PackedMembers:
    def __init__(self, folder: Path, bundle: Bundle, native: NativeMembers) -> None:
        self._folder, self._bundle, self._native = folder, bundle, native
        self._calls: dict[tuple[int, ...], list[Call]] = {}
        self._sums: dict[tuple[int, ...], tuple[Call, np.ndarray]] = {}

    def weighted_sum(
        self,
        batch: Batch,
        members: tuple[int, ...],
        rows: RowIndex,
        faults: Faults | None,
        observe: "Observer | None" = None,
    ) -> np.ndarray:
        """Add up plain members, without holding their own numbers.

        `observe` sees those as they pass, by position in the manifest and by block of `rows`.
        """
        if members not in self._sums:
            weights = np.array([self._bundle.manifest.models[m].weight for m in members])
            self._sums[members] = self._call(members), weights
        call, weights = self._sums[members]
        columns = call.inputs.columns(batch, rows, faults)
        by_index: Observer | None = observe and (lambda at, *own: observe(members[at], *own))
        return self._forests.weighted_sum(columns, call.forests, weights, by_index)

    def outputs(
        self, batch: Batch, members: tuple[int, ...], rows: RowIndex, faults: Faults | None
    ) -> Iterator[tuple[int, Parts | None]]:
        """Each member's output, in parts, or None where its original must score these rows."""
        for call in self.calls_for(members):
            try:
                sums, first = self._forest_sums(call, batch, rows, faults), 0
            except Unreadable:
                yield from ((member, None) for member in call.members)
                continue
            for member in call.members:
                own = slice(first, first := first + len(self._bundle.runners[member].forests))
                parts: Parts | None
                try:
                    parts = [(part, self._output(member, each[own])) for part, each in sums]
                except (
                    PredictError
                ):  # from a target's inverse, for rows that the original will find
                    parts = None
                yield member, parts

    def to_load(self, members: tuple[int, ...]) -> list[int]:
        """Those whose originals have a part in every batch."""
        firsts = [call.members[0] for call in self.calls_for(members) if call.reading]
        return firsts + [member for member in members if self._bundle.runners[member].has_inverse]

    def calls_for(self, members: tuple[int, ...]) -> list[Call]:
        if members not in self._calls:
            runners, groups = self._bundle.runners, dict[tuple[int | None, int], list[int]]()
            forests = dict[int | None, int]()
            for member in members:
                before = forests.get(reading := runners[member].reading, 0)
                forests[reading] = before + len(runners[member].forests)
                groups.setdefault((reading, before // _FORESTS_A_CALL), []).append(member)
            self._calls[members] = list(map(self._call, groups.values()))
        return self._calls[members]

    def features(
        self, call: Call, batch: Batch, rows: RowIndex, faults: Faults | None
    ) -> Iterator[tuple[RowIndex, Iterable["Columns"]]]:
        """The kernel's columns for each part of the rows, in one or more blocks."""
        if (reading := call.reading) is None:
            yield rows, [call.inputs.columns(batch, rows, faults)]
            return
        key = reading.transform, rows.tobytes() if isinstance(rows, np.ndarray) else None
        if key not in batch.transformed:
            batch.transformed[key] = self._native.transformed(batch, call.members[0], rows, faults)
        for part, given in batch.transformed[key]:
            matrix = FeatureMatrix(given, len(batch.positions(part)), reading)
            call.inputs.check(matrix, batch, part, faults)
            yield part, matrix.blocks()

    def _forest_sums(
        self, call: Call, batch: Batch, rows: RowIndex, faults: Faults | None
    ) -> Parts:
        parts = []
        for part, blocks in self.features(call, batch, rows, faults):
            sums = [self._forests.predict(columns, call.forests) for columns in blocks]
            parts.append((part, sums[0] if len(sums) == 1 else np.hstack(sums)))
        return parts

    def _output(self, member: int, sums: np.ndarray) -> Any:
        runner = self._bundle.runners[member]
        if runner.head is None:
            return sums[0]
        output = runner.head.output(sums)
        if runner.labels:
            return pa.array(np.array(runner.labels, runner.returns)).take(output)
        with np.errstate(over="ignore"):
            output = output.astype(runner.returns, copy=False)
        return self._native.loaded(member).invert(output) if runner.has_inverse else output

    def _call(self, members: Sequence[int]) -> Call:
        bundle, reading = self._bundle, self._bundle.runners[members[0]].reading
        return Call(
            members,
            np.array([forest for member in members for forest in bundle.runners[member].forests]),
            KernelInputs(bundle, members),
            None if reading is None else bundle.readings[reading],
        )

    @cached_property
    def _forests(self) -> "PackedForests":
        from inference_assets.trees.packed import PackedForests

        return PackedForests.load(self._folder / TREES)
