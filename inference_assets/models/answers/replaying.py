"""Give a member's stored answers in place of a call, with all that the call would have shown."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import PredictError
from inference_assets.models.answers.encoding import decoded
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.pyfunc.outputs import MAIN_OUTPUT, to_python

T = TypeVar("T")


def replayed(
    answers: pa.StructArray,
    batch: Batch,
    rows: RowIndex,
    uri: str,
    faults: Faults | None,
    convert: Callable[[Any, int, str], T],
) -> list[tuple[RowIndex, T]]:
    """Return what `convert` makes of the rows' answers, in parts, without the rows that fail.

    `answers` has one for each row of the batch, and none of these rows' is null.
    """

    def read(part: RowIndex) -> Iterator[tuple[RowIndex, T]]:
        positions = batch.positions(part)
        for places, column, main in decoded(answers.take(positions)):
            output = to_python(column) if main else column
            if main:
                output.attrs[MAIN_OUTPUT] = main
            own = part if len(places) == len(positions) else positions[places]
            yield own, convert(output, len(places), uri)

    positions = batch.positions(rows)
    errors = answers.field("error").take(positions)
    for reason in errors.drop_null().unique().to_pylist():
        if faults is None:
            raise PredictError(reason)
        faults.reject(positions[pc.equal(errors, reason).fill_null(False).to_numpy(False)], reason)
    _recall_labels(answers, batch, positions)
    if faults is None:
        return list(read(rows))
    return [part for own in faults.results(uri, lambda r: list(read(r)), rows) for part in own]


def _recall_labels(answers: pa.StructArray, batch: Batch, positions: np.ndarray) -> None:
    for field, is_unseen in ("known_labels", False), ("unseen_labels", True):
        lists = answers.field(field).take(positions)
        names, rows = lists.flatten(), positions[pc.list_parent_indices(lists).to_numpy()]
        for name in names.unique().to_pylist():
            own = rows[pc.equal(names, name).to_numpy(False)]
            batch.recalled_labels.append((name, own, is_unseen))
