"""What a model that takes a frame gets and gives, as docs/reference/models.md states it.

A row's prediction depends only on that row. `probe` looks for models that break this unseen.
"""

from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import PredictError
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.conversion import is_beyond_nanoseconds, is_in_microseconds
from inference_assets.models.inputs.missing_markers import restored
from inference_assets.models.inputs.pandas_values import for_pandas, is_whole
from inference_assets.models.inputs.watched_encoders import receiving, watch_encoders
from inference_assets.models.pyfunc.logged import Convert, LoggedModel
from inference_assets.models.pyfunc.missing_text import missing_text, missing_text_in
from inference_assets.models.pyfunc.parts import is_library_code, parts_of

T = TypeVar("T")
Form = Callable[[pd.DataFrame], Any]


class FrameCalls:
    """Where an output could be read in two ways, one more call settles it for the model."""

    def __init__(self, model: LoggedModel, inputs: Sequence[Input]) -> None:
        self._model, self._inputs = model, inputs
        self._missing_text = missing_text(model.estimator)
        self._is_library_code = is_library_code(model.estimator)
        self._takes_records = model.takes_records
        # Our names are all text, but a model's own code may read `frame[10]`.
        signed = model.schema.input_names() if model.schema else []
        is_named = bool(signed) and model.schema.has_input_names()
        self._numbered = {str(name): name for name in signed if is_named and isinstance(name, int)}
        self._form = _form_of(model, inputs)
        self._index_names_rows: bool | None = None
        self._gives_rows = False
        watch_encoders(model.estimator, inputs)

    def predict(
        self, batch: Batch, rows: RowIndex, convert: Convert[T]
    ) -> list[tuple[RowIndex, T]]:
        """The rows in parts, each with what `convert` makes of its output."""
        return [(part, self._answer(batch, part, convert)) for part in self._parts(batch, rows)]

    def _parts(self, batch: Batch, rows: RowIndex) -> Sequence[RowIndex]:
        """A null makes doubles of an integer column, so rows with the same nulls go together.

        So do those whose times, such as 9999-12-31, take their column out of nanoseconds.
        """
        typed = batch.typed(self._inputs, rows)
        lacking = [
            values
            for wanted, values in typed.items()
            if values.null_count and wanted.labels is None and is_whole(values.type)
        ]
        nulls = [values.is_null().to_numpy(zero_copy_only=False) for values in lacking]
        far = [
            is_beyond_nanoseconds(values).to_numpy(zero_copy_only=False)
            for wanted, values in typed.items()
            if is_in_microseconds(values, wanted)
        ]
        if not (nulls or far):
            return [rows]
        # To the libraries 7 and 7.0 are the same, so two calls will do.
        if nulls and self._is_library_code and all(map(_fits_a_double, lacking)):
            nulls = [np.any(nulls, axis=0)]
        patterns = np.unique(np.packbits(nulls + far, axis=0).T, axis=0, return_inverse=True)[
            1
        ].ravel()
        by_pattern = batch.positions(rows)[np.argsort(patterns, kind="stable")]
        return np.split(by_pattern, np.bincount(patterns).cumsum()[:-1])

    def _answer(self, batch: Batch, rows: RowIndex, convert: Convert[T]) -> T:
        positions, uri = batch.positions(rows), self._model.uri
        output = self._call(batch, rows)
        if not self._gives_rows and _is_square(output, len(positions)):
            # Any other number of rows tells the two apart.
            few = np.resize(positions, 3 if len(positions) == 2 else 2)
            convert(self._by_name(self._call(batch, few)), len(few), uri)
            self._gives_rows = True
        if isinstance(output := self._by_name(output), Mapping):
            output = {k: self._in_row_order(v, batch, positions, k) for k, v in output.items()}
        return convert(self._in_row_order(output, batch, positions), len(positions), uri)

    def _new_frame(self, batch: Batch, rows: RowIndex) -> pd.DataFrame:
        """It is typed as in training, and the model is free to change it."""
        columns = {
            wanted.known_as or wanted.name: self._column(batch, wanted, values, rows)
            for wanted, values in batch.typed(self._inputs, rows).items()
        }
        frame = pd.DataFrame(columns, copy=True)
        if self._numbered:
            frame.columns = [self._numbered.get(name, name) for name in columns]
        return frame

    def _frame(self, batch: Batch, rows: RowIndex) -> pd.DataFrame:
        if not self._model.leaves_rows_unchanged:
            return self._new_frame(batch, rows)
        manner = tuple(self._inputs), self._missing_text, self._is_library_code, *self._numbered
        key = manner, rows.tobytes() if isinstance(rows, np.ndarray) else None
        if (frame := batch.shared_frame.get(key)) is None:
            batch.shared_frame = {key: (frame := self._new_frame(batch, rows))}
        return frame

    def _call(self, batch: Batch, rows: RowIndex) -> Any:
        frame = self._frame(batch, rows)
        model, count = self._model, len(frame)
        with receiving() as received:
            output = model.on_values(self._form(frame)) if self._form else model.on_frame(frame)
        batch.received += [
            (replace(self._inputs[position], encoded=known), rows, values)
            for position, values, known in received
            if len(values) == count
        ]
        return output

    def _column(self, batch: Batch, wanted: Input, values: pa.Array, rows: RowIndex) -> Any:
        if self._takes_records:  # pydantic takes None for a missing value, and NaN for a number.
            return pd.Series(values.to_pylist(maps_as_pydicts="strict"), dtype=object)
        column = for_pandas(values, wanted, missing_text_in(wanted, self._missing_text))
        if self._is_library_code and (column.dtype != object or self._knows_one_marker(wanted)):
            return column
        return restored(column, values, batch, wanted, rows)

    def _knows_one_marker(self, wanted: Input) -> bool:
        """If so, scikit-learn would take a caller's other marker for a new label, or refuse it."""
        return wanted.encoded is not None and len(wanted.encoded.markers) == 1

    def _by_name(self, output: Any) -> Any:
        is_columns = isinstance(output, tuple) and all(getattr(each, "ndim", 0) for each in output)
        return self._model.named(output) if is_columns else output

    def _in_row_order(self, output: Any, batch: Batch, rows: np.ndarray, name: Any = None) -> Any:
        """A pandas result whose index rearranges the frame's belongs to those rows."""
        labels, numbers = _index_of(output), np.arange(len(rows))
        if labels is None or len(labels) != len(rows) or np.array_equal(labels, numbers):
            return output
        if not np.array_equal(labels[order := np.argsort(labels)], numbers):
            return output
        if self._index_names_rows is None:
            # The keys of a lookup can look like row numbers, but a row keeps its key when alone.
            last = order[-1]
            alone = self._by_name(self._call(batch, rows[[last]]))
            alone = alone if name is None else alone.get(name)
            is_alike = hasattr(alone, "iloc") and alone.index.nlevels == output.index.nlevels
            self._index_names_rows = not (
                is_alike and np.array_equal(_index_of(alone), [labels[last]])
            )
        return output.iloc[order] if self._index_names_rows else output


def _fits_a_double(values: pa.Array) -> bool:
    return all(abs(each or 0) <= 2**53 for each in pc.min_max(values).as_py().values())


def _index_of(output: Any) -> Any:
    """The level that may be the frame's own, which has no name, if it holds whole numbers."""
    if not isinstance(output, pd.Series | pd.DataFrame):
        return None
    level = max((at for at, name in enumerate(output.index.names) if name is None), default=-1)
    labels = output.index.get_level_values(level).to_numpy()
    return labels if labels.dtype.kind in "iu" else None


def _is_square(output: Any, rows: int) -> bool:
    """Then it could hold a line for each row, or one for each of several outputs."""
    if (
        rows == 1
        or not isinstance(output, list | tuple | np.ndarray)
        or not getattr(output, "ndim", 1)
    ):
        return False
    first: Any = output[0] if len(output) == rows else None
    is_line = isinstance(first, Sized) and not isinstance(first, str | bytes | Mapping)
    return is_line and bool(getattr(first, "ndim", 1)) and len(first) == rows


def _form_of(model: LoggedModel, inputs: Sequence[Input]) -> Form | None:
    """scikit-learn's vectorizers iterate over what they get, and a frame would give its names."""
    parts = [
        part
        for part in parts_of(model.native)
        if type(part).__module__.startswith("sklearn.feature_extraction")
    ]
    if not parts:
        return None
    # A hasher of lists would take a dict's keys for one.
    takes_lists = any(getattr(part, "input_type", "dict") != "dict" for part in parts)
    trial = pd.DataFrame(
        {wanted.known_as or wanted.name: ["a text"] * (len(inputs) + 1) for wanted in inputs}
    )
    forms: list[Form | None] = [None, _only_column] if len(inputs) == 1 else [None]
    for form in forms if takes_lists else (*forms, _records):
        with suppress(PredictError):
            if len(model.on_values(form(trial) if form else trial.copy())) == len(trial):
                return form
    knows_columns = hasattr(model.native, "feature_names_in_")
    return _only_column if takes_lists and len(inputs) == 1 and not knows_columns else None


def _only_column(frame: pd.DataFrame) -> pd.Series:
    return frame.iloc[:, 0]


def _records(frame: pd.DataFrame) -> list[Any]:
    holds_dicts = frame.shape[1] == 1 and any(isinstance(each, dict) for each in frame.iloc[:, 0])
    return list(frame.iloc[:, 0] if holds_dicts else frame.to_dict("records"))
