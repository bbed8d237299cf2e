"""The kernel's columns for some members, without the rows that their own libraries would refuse."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from inference_assets.errors import DataError, ModelError
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.crossed import CrossedBatch
from inference_assets.models.inputs.transformed import FeatureMatrix


class KernelInputs:
    def __init__(self, bundle: Bundle, members: Sequence[int]) -> None:
        self._bundle, runners = bundle, bundle.runners
        self._positions = sorted({at for member in members for at in runners[member].inputs})
        # The members that refuse a missing value, and those that refuse an infinite one.
        self._refusing = (
            [member for member in members if not runners[member].accepts_missing],
            [member for member in members if not runners[member].accepts_infinite],
        )
        self._strict = {at for each in self._refusing for m in each for at in runners[m].inputs}

    def columns(
        self, batch: Batch, rows: RowIndex, faults: Faults | None
    ) -> list[np.ndarray | None]:
        columns: list[np.ndarray | None] = [None] * len(self._bundle.inputs)
        if isinstance(batch, CrossedBatch) and (items := batch.whole_items(rows)) is not None:
            read = partial(self._crossed_column, batch=batch, items=items)
        else:
            read = partial(self._column, batch=batch)
        for at in self._positions:
            columns[at] = read(at, rows=rows, faults=faults)
        return columns

    def check(
        self, matrix: FeatureMatrix, batch: Batch, rows: RowIndex, faults: Faults | None
    ) -> None:
        """For members that read what their transformers give."""
        if self._strict:
            # scikit-learn's trees take NaN only in a dense matrix.
            refusing = [[*self._refusing[0], *self._refusing[1]]] * 2 if matrix.is_sparse else None
            place = "that its transformers give. Replace them in the source, or add an imputer."
            masks = matrix.missing_and_infinite()
            self._refuse(masks, refusing or self._refusing, place, batch, rows, faults)

    def _column(self, at: int, batch: Batch, rows: RowIndex, faults: Faults | None) -> np.ndarray:
        wanted, runners = self._bundle.inputs[at], self._bundle.runners
        try:
            values = batch.numbers(wanted, rows)
        except DataError:
            if faults is None:
                raise
            values = faults.isolate(wanted.name, partial(batch.numbers, wanted), rows)
        if at in self._strict and batch.binding[wanted] not in batch.finite_columns:
            with np.errstate(over="ignore"):
                masks = np.isnan(values), np.isinf(values.astype(np.float32))
            readers = ((m for m in own if at in runners[m].inputs) for own in self._refusing)
            place = f"in {wanted.name!r}. Replace them in the source."
            self._refuse(masks, readers, place, batch, rows, faults)
        return values

    def _crossed_column(
        self, at: int, batch: CrossedBatch, items: RowIndex, rows: RowIndex, faults: Faults | None
    ) -> np.ndarray:
        """Return it as values by items."""
        if batch.items.binding[self._bundle.inputs[at]] in batch.varied:
            return self._column(at, batch, rows, faults).reshape(batch.values, -1)
        # A task crosses only the items that it has scored, so their own columns are sound.
        own = self._column(at, batch.items, items, None)
        return np.broadcast_to(own, (batch.values, len(own)))

    def _refuse(
        self,
        masks: Sequence[np.ndarray],
        refusing: Iterable[Iterable[int]],
        place: str,
        batch: Batch,
        rows: RowIndex,
        faults: Faults | None,
    ) -> None:
        for mask, members, kind in zip(
            masks, refusing, ("missing", "infinite or huge"), strict=True
        ):
            if mask.any() and (member := next(iter(members), None)) is not None:
                uri = self._bundle.manifest.models[member].uri
                reason = f"{uri} does not accept the {kind} values {place}"
                if faults is None:
                    raise ModelError(reason)
                faults.reject(batch.positions(rows)[mask], reason)
