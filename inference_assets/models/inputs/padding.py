"""Find out whether a model that lists no labels was trained on text with spaces around it.

pandas reads `39, Private` as " Private", but in another file such a space is a slip. A model shows
that it knows the padded label by treating it unlike other paddings, which are all one to it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import DataError, ModelError
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.pyfunc.backoff import is_the_services_fault
from inference_assets.models.pyfunc.outputs import as_column

Predict = Callable[
    [Batch, RowIndex, Callable[[Any, int, str], list[str]]], list[tuple[RowIndex, Any]]
]

_REFUSED = "refused"


def with_known_padding(
    batch: Batch, inputs: Sequence[Input], rows: RowIndex, predict: Predict
) -> Batch:
    """Returns a batch in which the rows whose padding the model knows have kept it."""
    padded = {each: text for each in inputs if (text := batch.padded(each)) is not None}
    if not padded:
        return batch
    is_padded = np.any([each.is_valid().to_numpy(False) for each in padded.values()], axis=0)
    tried = np.intersect1d(batch.positions(rows), np.flatnonzero(is_padded))
    if not len(tried):
        return batch
    as_written, longer = (_answers(batch, padded, more, tried, predict) for more in (0, 2))
    is_known = (as_written != longer) & (as_written != _REFUSED)
    if is_known.any():
        is_known &= longer == _answers(batch, padded, 3, tried, predict)
    if not is_known.any():
        return batch
    kept = {each: pc.if_else(pa.array(is_known), text, None) for each, text in padded.items()}
    respelt = Batch(batch.rows, batch.binding, kept)
    respelt.received = batch.received
    return respelt


def _answers(
    batch: Batch, padded: Mapping[Input, pa.Array], more: int, rows: np.ndarray, predict: Predict
) -> np.ndarray:
    """Returns each row's answer when its padded values get `more` spaces on either side."""
    spaces, answers = " " * more, np.full(len(batch), _REFUSED, object)
    texts = {
        each: pc.binary_join_element_wise(spaces, text, spaces, "") for each, text in padded.items()
    }
    try:
        parts = predict(Batch(batch.rows, batch.binding, texts), rows, _described)
    except (DataError, ModelError) as error:
        if is_the_services_fault(error):
            raise
        return answers
    for part, found in parts:
        answers[part] = found
    return answers


def _described(output: Any, count: int, uri: str) -> list[str]:
    """Outputs of any type can be compared as text, in which NaN equals itself too."""
    if hasattr(output, "tolil"):  # A pipeline's transformers may give a sparse matrix.
        sparse = output.tolil()
        return list(map(repr, zip(sparse.rows, sparse.data, strict=True)))
    return list(map(repr, as_column(output, count, uri, dtype=None).to_pylist()))
