"""What a model returns, as one value a row."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from inference_assets.errors import ModelError, PredictError, combine_setting, first_line
from inference_assets.models.pyfunc.output_types import conform, nan_as_null, storable

# The key in a frame's `attrs` that names the column to take where one number is needed.
MAIN_OUTPUT = "main_output"

_ARROW_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def as_numbers(
    output: Any, rows: int, uri: str, exact: bool = False, shape: tuple[int, ...] = ()
) -> np.ndarray:
    """Each row has `shape`. With `exact`, a whole number that a double would round is refused."""
    if main := getattr(output, "attrs", {}).get(MAIN_OUTPUT):
        output = output[main]
    elif isinstance(output, pa.Array) and pa.types.is_nested(output.type):
        output = to_python(output)
    elif isinstance(output, dict) and len(output) == 1:
        (output,) = output.values()
    elif isinstance(output, list) and output and isinstance(output[0], dict):
        with suppress(*_ARROW_ERRORS):
            (output,) = _from_values(output).flatten()
    remedy = (
        "One number a row is needed to combine members, or to add to a table of numbers. Wrap "
        "the model in a PythonModel that returns that, or keep its output with "
        f"{combine_setting('none')}."
    )
    try:
        values = np.asarray(output, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PredictError(f"{uri} does not return numbers ({error}). {remedy}") from error
    if shape and values.shape != (rows, *shape):
        raise ModelError(
            f"{uri} returned shape {values.shape} for {rows} rows, and the members that it is "
            f"combined with give {shape[0]} numbers a row. Give it an `output` of its own."
        )
    if not shape and values.shape not in ((rows,), (rows, 1), *([()] if rows == 1 else [])):
        raise ModelError(f"{uri} returned shape {values.shape} for {rows} rows. {remedy}")
    if exact and (np.abs(values) > 2**53).any() and np.asarray(output).dtype.kind in "iu":
        raise PredictError(
            f"{uri} returned a whole number too large for a double. "
            f"Set {combine_setting('none')} to keep it."
        )
    return values.reshape(rows, *shape)


def as_column(output: Any, rows: int, uri: str, dtype: pa.DataType | None) -> pa.Array:
    """Text, numbers, vectors as lists, or named outputs as a struct; in `dtype`, if given."""
    try:
        column = _column(output, rows)
        column = conform(column, dtype or storable(column.type))
    except _ARROW_ERRORS as error:
        if dtype is None:  # NumPy takes mixed kinds of number, and decimals of any length
            with suppress(ModelError):
                return pa.array(as_numbers(output, rows, uri))
        raise PredictError(
            f"{uri} returned what {f'a column of {dtype}' if dtype else 'one column'} cannot hold "
            f"({first_line(error)}). Return one type for every row, and log the model with a "
            "signature that has its outputs."
        ) from error
    if len(column) != rows:
        raise ModelError(f"{uri} returned {len(column)} values for {rows} rows. Return one a row.")
    return column


def rows_as_given(output: Any, rows: int, wanted: np.ndarray) -> list[Any]:
    """Some rows of an output, each with only the fields that the model gave it."""
    if hasattr(output, "columns") and (output.dtypes == np.dtype(object)).any():
        output = dict(output.items())
    if isinstance(output, Mapping):
        fields = [rows_as_given(values, rows, wanted) for values in output.values()]
        named = [dict(zip(map(str, output), row, strict=True)) for row in zip(*fields, strict=True)]
        return fields[0] if len(fields) == 1 else named
    if isinstance(output, list | tuple) or getattr(output, "dtype", None) == np.dtype(object):
        values = list(output)
        return [_plain(values[row]) for row in wanted]
    return list(_column(output, rows).take(wanted).to_pylist())


def to_python(column: pa.Array) -> Any:
    """A frame for named outputs, and otherwise an array with a row for each row."""
    if pa.types.is_struct(column.type):
        table = pa.table(column.flatten(), names=[field.name for field in column.type])
        return table.to_pandas(integer_object_nulls=True)
    if pa.types.is_list(column.type) and len(lengths := _lengths(column)) == 1:
        known = column.is_valid().to_numpy(zero_copy_only=False)
        inner = column.flatten()
        if not pa.types.is_struct(inner.type):
            values = to_python(inner)
            values = values.reshape(known.sum(), lengths[0].as_py(), *values.shape[1:])
            if known.all():
                return values
            if values.dtype.kind == "f":
                padded = np.full((len(column), *values.shape[1:]), np.nan, values.dtype)
                padded[known] = values
                return padded
    return column.to_pandas(integer_object_nulls=True).to_numpy()


def _lengths(lists: pa.Array) -> pa.Array:
    return pc.unique(pc.list_value_length(lists)).drop_null()


def _column(output: Any, rows: int) -> pa.Array:
    if isinstance(output, pa.Array):
        return output
    if hasattr(output, "columns") and hasattr(output, "iloc"):
        if list(output.columns) == list(range(output.shape[1])) and output.dtypes.nunique() == 1:
            return _column(output.to_numpy(), rows)  # how MLflow's wrappers return a matrix
        if not output.columns.is_unique:
            raise ValueError("two outputs share a name")
        output = dict(output.items())
    if isinstance(output, Mapping):
        columns = [_column(values, rows) for values in output.values()]
        if len(columns) == 1:
            return columns[0]
        # So that an optional output is missing in one way.
        return pa.StructArray.from_arrays(list(map(nan_as_null, columns)), list(map(str, output)))
    if hasattr(output, "iloc"):
        return _from_values(output) if output.dtype == object else _whole(pa.array(output))
    if isinstance(output, list | tuple):
        return _from_values(output)
    array = np.asarray(output.toarray() if hasattr(output, "toarray") else output)
    if array.shape == (rows, 1) or not array.shape:
        array = array.reshape(-1)
    elif rows == 1 and len(array) != 1:  # a model's `squeeze` takes the axis of a lone row
        array = array[np.newaxis]
    return _from_array(array)


def _from_array(array: np.ndarray) -> pa.Array:
    if array.ndim == 1:
        return _from_values(array) if array.dtype == object else _whole(pa.array(array))
    offsets = np.arange(len(array) + 1, dtype=np.int32) * array.shape[1]
    inner = array.reshape(len(array) * array.shape[1], *array.shape[2:])
    return pa.ListArray.from_arrays(offsets, _from_array(inner))


def _from_values(values: Any) -> pa.Array:
    from pandas.api.types import infer_dtype

    # A classifier's labels need not be looked at one by one.
    is_text = isinstance(values, np.ndarray) and infer_dtype(values, skipna=False) == "string"
    return _whole(pa.array(values if is_text else list(map(_plain, values)), from_pandas=True))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return {str(key): each for key, each in value.items()}  # such as a probability by class
    return value.tolist() if getattr(value, "ndim", 0) > 1 else value


def _whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
