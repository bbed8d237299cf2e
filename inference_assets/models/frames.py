"""A pandas, Polars or Arrow frame on its way into an ensemble, and the results for it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.errors import DataError, first_line
from inference_assets.models.inputs.binding import Input, find_columns
from inference_assets.models.inputs.missing_markers import with_markers
from inference_assets.models.pyfunc.outputs import to_python

if TYPE_CHECKING:
    import pandas as pd

    from inference_assets.models.explaining import Contributions

Binding = dict[Input, str]

_BASE_VALUE = "base_value"


def column_names(frame: Any) -> list[str]:
    if _is_arrow(frame):
        return list(frame.column_names)
    if _is_polars(frame) or (hasattr(frame, "iloc") and frame.ndim == 2):
        return [str(name) for name in frame.columns]
    raise DataError(
        f"An ensemble takes a pandas or Polars DataFrame or an Arrow table, not "
        f"{type(frame).__name__}. For a Spark DataFrame, call score(frame, ensemble)."
    )


def with_null_columns(frame: Any, names: Iterable[str], inputs: Collection[Input]) -> Any:
    """Add those of the names that are among the inputs, and that the frame lacks."""
    present = ColumnNames(column_names(frame))
    for name in dict.fromkeys(names):
        if name in present or not any(find_columns(inputs, [name]).values()):
            continue
        if _is_arrow(frame):
            frame = frame.append_column(name, pa.nulls(len(frame)))
        else:
            frame = (frame.with_columns if _is_polars(frame) else frame.assign)(**{name: None})
    return frame


def bound_table(
    frame: Any,
    bind: Callable[[Sequence[str]], Binding],
    tell_nulls: Collection[Input],
    keeps_markers: bool,
) -> tuple[pa.Table, Binding]:
    """Only the columns that the members read. All but `tell_nulls` take NaN for a null.

    `keeps_markers` is for members that are given a frame again, with its own missing markers.
    """
    needed = _used(binding := bind(column_names(frame)))
    if _is_arrow(frame):
        return pa.table(frame).select(needed), binding
    if _is_polars(frame):
        return frame[needed].to_arrow(), binding
    names, with_nulls = set(needed), {binding.get(wanted) for wanted in tell_nulls}
    try:
        # Table.from_pandas would copy and describe the frame, which can take longer than scoring.
        used = {str(name): column for name, column in frame.items() if str(name) in names}
        table = pa.table({name: _column(each, name in with_nulls) for name, each in used.items()})
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(f"A column mixes types: {first_line(error)}. Give it one dtype.") from error
    return with_markers(table, used) if keeps_markers else table, binding


def predictions_for(frame: Any, values: pa.Array) -> Any:
    """An array, or for named outputs a frame."""
    if _is_polars(frame) and pa.types.is_struct(values.type):
        return type(frame)(pa.table(values.flatten(), values.type.names))
    if not hasattr(given := to_python(values), "iloc"):
        return np.require(given, requirements="W")
    return given.set_axis(frame.index) if hasattr(frame, "iloc") else given


def contributions_for(
    frame: Any, names: Sequence[str], parts: Iterable["Contributions"]
) -> "pd.DataFrame":
    """Always a pandas frame, since only that has `attrs` to hold the scale."""
    import pandas as pd

    lines, first = np.empty((len(names) + 1, len(frame))), 0
    for part in parts:
        rows = slice(first, first := first + len(part.base))
        lines[:-1, rows], lines[-1, rows] = part.values.T, part.base
    columns = [f"{name} (input)" if name == _BASE_VALUE else name for name in names]
    index = frame.index if hasattr(frame, "iloc") else None
    return pd.DataFrame(lines.T, index, [*columns, _BASE_VALUE], copy=False)


def _is_arrow(frame: Any) -> bool:
    return isinstance(frame, pa.Table | pa.RecordBatch)


def _is_polars(frame: Any) -> bool:
    return type(frame).__module__.startswith("polars.dataframe")


def _used(binding: Binding) -> list[str]:
    return list(dict.fromkeys(binding.values()))


def _column(column: "pd.Series", with_nulls: bool) -> pa.Array:
    """Dicts with different keys become a map, since a struct would give each the others' keys."""
    if not with_nulls and isinstance(held := column.values, np.ndarray) and held.dtype == float:
        return pa.array(held)  # without a pass over it
    if column.dtype == object and _holds_spark_vectors(column):
        column = column.map(lambda vector: vector.toArray(), na_action="ignore")
    values = pa.array(column)
    if pa.types.is_struct(values.type) and column.dtype == object:
        dicts = column.dropna()
        if any(len(each) < values.type.num_fields for each in dicts):
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
                items = pa.array([item for each in dicts for item in each.values()])
                return pa.array(column, pa.map_(pa.string(), items.type))
    return values


def _holds_spark_vectors(column: "pd.Series") -> bool:
    return hasattr(next((each for each in column.values if each is not None), None), "toArray")
