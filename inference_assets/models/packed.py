"""Run the members that are on the kernel, and give what their originals would return."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from inference_assets.digest import digest
from inference_assets.errors import PredictError
from inference_assets.models.bundle.contents import TREES, Bundle, Reading
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.kernel import KernelInputs
from inference_assets.models.inputs.transformed import FeatureMatrix, Unreadable
from inference_assets.models.kept_sums import InputValues
from inference_assets.models.pyfunc.native import NativeMembers

if TYPE_CHECKING:
    from inference_assets.trees.driver import Block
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


def forest_ids(bundle: Bundle) -> dict[int, str]:
    """Identify the forests of each member that is wholly on the kernel, in any bundle."""
    ids, input_ids = {}, [digest(wanted) for wanted in bundle.inputs]
    for member, model in enumerate(bundle.manifest.models):
        if not (runner := bundle.runners[member]).needs_original:
            form = runner.predict, model.params, runner.is_plain
            ids[member] = digest(model.content_id, form, [input_ids[at] for at in runner.inputs])
    return ids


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
        if recalled := self._recalled(batch, call, columns):
            return self._replayed_sum(members, columns, recalled, observe)
        kept = self._reserved(batch, call, columns)

        def see(index: int, block: "Block", values: np.ndarray) -> None:
            if (member := members[index]) in kept:
                kept[member][0][block] = values
            if observe:
                observe(member, block, values)

        by_index = see if kept or observe else None
        return self._forests.weighted_sum(columns, call.forests, weights, by_index)

    def _replayed_sum(
        self,
        members: tuple[int, ...],
        columns: "Columns",
        recalled: dict[int, np.ndarray],
        observe: "Observer | None",
    ) -> np.ndarray:
        """Add the members up in their order, as if the kernel had computed them all."""
        total = np.zeros(next(iter(recalled.values())).shape[1])
        for member, (values,) in self._with_the_rest(members, columns, recalled):
            if observe:
                observe(member, slice(None), values)
            total += values * self._bundle.manifest.models[member].weight
        return total

    def _with_the_rest(
        self, members: Sequence[int], columns: "Columns", recalled: dict[int, np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each member's sums, and compute those that were not recalled."""
        runners = self._bundle.runners
        for first in range(0, len(members), _FORESTS_A_CALL):
            some = members[first : first + _FORESTS_A_CALL]
            rest = [
                at for member in some if member not in recalled for at in runners[member].forests
            ]
            lines = self._forests.predict(columns, np.array(rest)) if rest else np.empty(0)
            for member in some:
                if member in recalled:
                    yield member, recalled[member]
                else:
                    own, lines = np.split(lines, [len(runners[member].forests)])
                    yield member, own

    def _recalled(self, batch: Batch, call: Call, columns: "Columns") -> dict[int, np.ndarray]:
        """For a challenger, return the sums that the champion has computed, by member."""
        if batch.recall_from is None or call.reading:
            return {}
        ids = {member: self._forest_ids[member] for member in call.members}
        return batch.recall_from.recall(ids, self._by_input(columns))

    def _reserved(self, batch: Batch, call: Call, columns: "Columns") -> dict[int, np.ndarray]:
        """For a champion, return the arrays to fill for its challengers, by member."""
        if batch.keep_in is None or call.reading:
            return {}
        given, reserved = self._by_input(columns), {}
        for member in call.members:
            forests = len(self._bundle.runners[member].forests)
            if (
                sums := batch.keep_in.reserve(self._forest_ids[member], forests, given)
            ) is not None:
                reserved[member] = sums
        return reserved

    def _by_input(self, columns: "Columns") -> InputValues:
        pairs = zip(self._bundle.inputs, columns, strict=True)
        return {wanted: np.asarray(each, np.float64) for wanted, each in pairs if each is not None}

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
            sums = [self._predicted(batch, call, columns) for columns in blocks]
            parts.append((part, sums[0] if len(sums) == 1 else np.hstack(sums)))
        return parts

    def _predicted(self, batch: Batch, call: Call, columns: "Columns") -> np.ndarray:
        """Return the call's forests by rows."""
        if recalled := self._recalled(batch, call, columns):
            return np.vstack(
                [own for _, own in self._with_the_rest(call.members, columns, recalled)]
            )
        sums, first = self._forests.predict(columns, call.forests), 0
        kept = self._reserved(batch, call, columns)
        for member in call.members if kept else ():
            own = slice(first, first := first + len(self._bundle.runners[member].forests))
            if member in kept:
                kept[member][:] = sums[own]
        return sums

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
    def _forest_ids(self) -> dict[int, str]:
        return forest_ids(self._bundle)

    @cached_property
    def _forests(self) -> "PackedForests":
        from inference_assets.trees.packed import PackedForests

        return PackedForests.load(self._folder / TREES)
