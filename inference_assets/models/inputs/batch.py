"""One batch of rows, with each column converted once for all the models that read it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import DataError, first_line
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.tensors import to_tensor
from inference_assets.models.inputs.vectors import is_vector, vectors_as_arrays
from inference_assets.models.pyfunc.output_types import NUMBER, nan_as_null

# Row positions within a batch, or ALL_ROWS.
Rows = np.ndarray | slice
ALL_ROWS = slice(None)

T = TypeVar("T")

_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "datetime": pa.timestamp("ns"),
}


class Batch:
    def __init__(self, rows: pa.RecordBatch, binding: dict[Input, str]) -> None:
        self.rows, self.binding = rows, binding
        self._cache: dict[tuple[Callable, Input], Any] = {}
        # What pipelines' transformers gave, by transform and rows.
        self.transformed: dict[tuple[str, bytes | None], list[tuple[Rows, Any]]] = {}

    def __len__(self) -> int:
        return self.rows.num_rows

    def column(self, wanted: Input) -> pa.Array:
        return _decoded(self._given(wanted))

    def numbers(self, wanted: Input, rows: Rows = ALL_ROWS) -> np.ndarray:
        """Doubles for the kernel: NaN where missing, and a category as its code."""
        return self._converted(_to_doubles, wanted, rows)

    def tensor(self, wanted: Input, rows: Rows = ALL_ROWS) -> np.ndarray:
        """A copy, which the model is free to change."""
        return self._converted(_to_tensor, wanted, rows).copy("K")

    def prepare(self, wanted: Input) -> None:
        """Make a tensor ahead of its use. Bad rows are left for the model's call to find."""
        self._whole(_to_tensor, wanted)

    def typed(self, inputs: Sequence[Input], rows: Rows) -> dict[Input, pa.Array]:
        """Each column in the model's type, a category as its code, and no absent optional one."""
        bound = filter(self.binding.__contains__, inputs)
        return {wanted: self._converted(_convert, wanted, rows) for wanted in bound}

    def positions(self, rows: Rows) -> np.ndarray:
        return rows if isinstance(rows, np.ndarray) else np.arange(len(self))

    def _given(self, wanted: Input) -> pa.Array:
        values = self.rows.column(self.binding[wanted])
        return vectors_as_arrays(values) if is_vector(values.type) else values

    def _whole(self, convert: Callable[[pa.Array, Input], T], wanted: Input) -> T | None:
        key = convert, wanted
        if key not in self._cache:
            self._cache[key] = None
            with suppress(*_CAST_ERRORS, DataError):
                self._cache[key] = convert(self._given(wanted), wanted)
        return self._cache[key]

    def _converted(self, convert: Callable[[pa.Array, Input], T], wanted: Input, rows: Rows) -> T:
        if (whole := self._whole(convert, wanted)) is not None:
            return _take(whole, rows)
        # The value at fault may be in a row that this model does not score.
        values = _take(self.column(wanted), rows)
        try:
            return convert(values, wanted)
        except _CAST_ERRORS as error:
            kind = "categories" if wanted.labels else wanted.dtype or "numbers"
            raise DataError(
                f"The column {self.binding[wanted]!r} is {values.type}, but a model takes it "
                f"as {kind}: {first_line(error)}. Correct or cast the column in the source; in "
                "CSV, features.source.options.decimal or .nullValue may make it numbers."
            ) from error


def _take(values: Any, rows: Rows) -> Any:
    if isinstance(values, np.ndarray):
        return values[rows]
    return values.take(rows) if isinstance(rows, np.ndarray) else values


def _to_tensor(values: pa.Array, wanted: Input) -> np.ndarray:
    return to_tensor(_decoded(_convert(values, wanted)), wanted)


def _to_doubles(values: pa.Array, wanted: Input) -> np.ndarray:
    typed = _decoded(_convert(values, wanted))
    if typed.type != NUMBER:  # even a cast to its own type takes longer than a few rows' trees
        typed = typed.cast(NUMBER, safe=False)
    return typed.to_numpy(zero_copy_only=False)


def _decoded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _convert(values: pa.Array, wanted: Input) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        if wanted.labels is not None:
            return _convert(values.dictionary, wanted).take(values.indices)
        # Where the model records no type, the caller's own categories are all there is.
        return values if wanted.dtype is None else _convert(values.dictionary_decode(), wanted)
    if pa.types.is_decimal(values.type) and wanted.dtype not in ("string", "integer", "long"):
        # By way of text, which rounds correctly. Arrow's direct cast can be one bit off.
        values = values.cast(pa.string()).cast(pa.float64())
    if wanted.labels is not None:
        return _codes(values, pa.array(wanted.labels))
    if wanted.dtype is None or pa.types.is_nested(values.type):
        return values
    target = ARROW_TYPES[wanted.dtype]
    if pa.types.is_timestamp(target) and pa.types.is_timestamp(values.type):
        target = pa.timestamp(target.unit, values.type.tz)  # a signature does not record the zone
    if values.type == target:
        return values
    if pa.types.is_floating(target):
        return values.cast(target, safe=False)
    return nan_as_null(values).cast(target)


def _codes(values: pa.Array, labels: pa.Array) -> pa.Array:
    if pa.types.is_boolean(values.type) and pa.types.is_string(labels.type):
        labels = pc.utf8_lower(labels)  # CSV's True arrives as a boolean, which reads as "true"
    types = (values.type, labels.type)
    if any(pa.types.is_string(each) or pa.types.is_large_string(each) for each in types):
        common = pa.string()
    else:
        common = pa.int64() if all(map(pa.types.is_integer, types)) else pa.float64()
    return pc.index_in(values.cast(common, safe=False), labels.cast(common, safe=False))
