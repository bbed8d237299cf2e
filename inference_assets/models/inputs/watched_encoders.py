"""See what an encoder receives, where a model's own code stands between it and the table.

Such code may respell a label, so the table's values cannot be compared with the encoder's labels.
What reaches the encoder can.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.encoders import encoders_behind_own_code
from inference_assets.models.inputs.labels import KnownLabels


class Received(NamedTuple):
    # The position, among the model's inputs, of the one whose name the column has.
    position: int
    values: pa.Array
    known: KnownLabels


_RECEIVED: ContextVar[list[Received] | None] = ContextVar("received", default=None)


@dataclass
class _WatchedTransform:
    """Stands in for one encoder's `transform`. A closure could not be pickled with the encoder."""

    encoder: Any
    # By the encoder's own column, the input's position and labels.
    columns: dict[int, tuple[int, KnownLabels]]

    def __call__(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        if (received := _RECEIVED.get()) is not None:
            for at, (position, known) in self.columns.items():
                # The encoder itself says what is wrong with a column of mixed types or shapes.
                with suppress(pa.ArrowException, LookupError, ValueError):
                    column = X.iloc[:, at] if hasattr(X, "columns") else np.asarray(X)[:, at]
                    received.append(Received(position, pa.array(column, from_pandas=True), known))
        return type(self.encoder).transform(self.encoder, X, *args, **kwargs)


def watch_encoders(model: object, inputs: Sequence[Input]) -> None:
    """Make the encoders that no input is known to reach report to `receiving`."""
    for encoder, at, position, known in encoders_behind_own_code(model, inputs):
        watched = vars(encoder).setdefault("transform", _WatchedTransform(encoder, {}))
        if isinstance(watched, _WatchedTransform):
            watched.columns[at] = position, known


@contextmanager
def receiving() -> Iterator[list[Received]]:
    """Collect what watched encoders receive on this thread."""
    token = _RECEIVED.set(received := list[Received]())
    try:
        yield received
    finally:
        _RECEIVED.reset(token)
