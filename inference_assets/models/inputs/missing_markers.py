"""Carry a pandas frame's own markers of missing values through Arrow, which has only one.

To `astype(str)` and to many encoders, None, NaN and pandas' NA are three different labels. So a
column that needs it travels with a second one, which says what each of its nulls was.
"""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.to_text import is_text

if TYPE_CHECKING:
    import pandas as pd

_DTYPE = b"pandas dtype"
_NONE, _NAN, _NA, _NAT = range(4)


def with_markers(table: pa.Table, columns: dict[str, "pd.Series"]) -> pa.Table:
    """Add what `restored` needs for each of the table's pandas `columns`."""
    import pandas as pd

    for name, column in columns.items():
        field = pa.field(markers_name(name), pa.int8())
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        if not (is_category or isinstance(column.dtype, np.dtype)):
            field = field.with_metadata({_DTYPE: str(column.dtype)})
            table = table.append_column(field, pa.nulls(len(column), pa.int8()))
        elif (is_category or column.dtype == object) and table[name].null_count:
            is_null = table[name].is_null().to_numpy()
            codes = {type(None): _NONE, type(pd.NA): _NA, type(pd.NaT): _NAT}
            markers = np.zeros(len(column), np.int8)
            given = [math.nan] if is_category else column.to_numpy()[is_null]
            markers[is_null] = [codes.get(type(each), _NAN) for each in given]
            table = table.append_column(field, pa.array(markers, mask=~is_null))
    return table


def restored(column: Any, values: pa.Array, batch: Batch, wanted: Input, rows: RowIndex) -> Any:
    """`column`, which was made of `values`, with the markers that the caller's frame had."""
    import pandas as pd

    schema = batch.rows.schema
    position = schema.get_field_index(markers_name(batch.binding[wanted]))
    if position < 0 or wanted.labels is not None or pa.types.is_dictionary(values.type):
        return column
    # A signature may have asked for another type, and then the caller's dtype no longer fits.
    given = schema.field(batch.binding[wanted]).type
    is_as_given = values.type == given or all(map(is_text, (values.type, given)))
    if dtype := (schema.field(position).metadata or {}).get(_DTYPE):
        with suppress(TypeError, AttributeError):  # A library's own dtype may not convert back.
            if is_as_given:
                return pd.api.types.pandas_dtype(dtype.decode()).__from_arrow__(values)
        return column
    if not values.null_count or not (is_as_given or is_text(values.type)):
        return column
    codes = batch.rows.column(position).fill_null(_NONE).to_numpy()[rows]
    is_null = values.is_null().to_numpy(zero_copy_only=False)
    if column.dtype != object:
        column = np.fromiter(values.to_pylist(), object, len(values))
    column[is_null] = np.array([None, math.nan, pd.NA, pd.NaT], object)[codes[is_null]]
    return column


def markers_name(column: str) -> str:
    return f"{column}\0missing"
