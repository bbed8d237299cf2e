"""Arrow's values as pandas holds them, with each row's form decided by that row alone."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.models.inputs.binding import Input

# A run marks its timestamps so, unless `features.timezone` names another zone.
_NO_ZONE = (None, "UTC", "Etc/UTC")


def is_whole(dtype: pa.DataType) -> bool:
    """NumPy has no null for these."""
    return bool(pa.types.is_integer(dtype) or pa.types.is_boolean(dtype))


def for_pandas(values: pa.Array, wanted: Input, missing_text: float | None) -> Any:
    import pandas as pd

    if wanted.labels is not None:
        labels = pd.Index(wanted.labels, dtype=wanted.label_type)
        return pd.Categorical.from_codes(values.fill_null(-1).to_numpy(), labels)
    if pa.types.is_dictionary(values.type) and isinstance(values.type.value_type, pa.ExtensionType):
        # Arrow cannot hand back categories such as the intervals of `pd.cut` by itself.
        codes, labels = values.indices.fill_null(-1).to_numpy(), values.dictionary.to_pandas()
        return pd.Categorical.from_codes(codes, labels, ordered=values.type.ordered)
    trained_zone = getattr(wanted.encoded.array.type, "tz", None) if wanted.encoded else None
    if trained_zone and pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp(values.type.unit, trained_zone)).to_pandas()
    # NumPy would lose the categories, or the local hour.
    if getattr(values.type, "tz", None) not in _NO_ZONE or pa.types.is_dictionary(values.type):
        return values.to_pandas()
    if pa.types.is_nested(values.type):
        return _objects(values)
    if pa.types.is_decimal(values.type) and not values.type.scale:
        # They are too large for 64 bits, and Python's integers hold any size.
        return np.array([np.nan if n is None else int(n) for n in values.to_pylist()], object)
    if pa.types.is_date(values.type) and wanted.encoded and wanted.trained_type == values.type:
        return np.array(values.to_pylist(), object)  # An encoder tells a date from its midnight.
    is_number = is_whole(values.type) or pa.types.is_floating(values.type)
    if is_number and wanted.encoded and wanted.encoded.are_objects:
        return np.array([missing_text if v is None else v for v in values.to_pylist()], object)
    if values.null_count and is_whole(values.type):
        values = values.cast(pa.float64(), safe=False)
    # Equal texts become one object, which is quicker to make and to look up.
    is_text = pa.types.is_string(values.type)
    column = np.array(values.to_pandas()) if is_text else values.to_numpy(zero_copy_only=False)
    if column.dtype == object and values.null_count:
        column[values.is_null().to_numpy(zero_copy_only=False)] = missing_text
    return column


def _objects(values: pa.Array) -> np.ndarray:
    """A dict for a struct or a map, and an array for a list.

    Arrow's own conversion turns every row's integers into doubles if one row has a null.
    """
    if not pa.types.is_nested(values.type):
        return np.fromiter(values.to_pylist(), object, len(values))
    if pa.types.is_struct(values.type):
        names, fields = [field.name for field in values.type], map(_objects, values.flatten())
        rows: list[Any] = [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
        rows = rows if names else [{} for _ in values]
    elif pa.types.is_map(values.type):
        pairs = values.cast(pa.list_(pa.struct([values.type.key_field, values.type.item_field])))
        keys, items = map(_objects, pairs.flatten().flatten())
        rows = [dict(zip(keys[span], items[span], strict=True)) for span in _spans(pairs)]
    else:
        rows = _arrays(values)
    objects = np.fromiter(rows, object, len(values))
    objects[values.is_null().to_numpy(zero_copy_only=False)] = None
    return objects


def _arrays(lists: pa.Array) -> list[np.ndarray]:
    items = lists.flatten()
    if items.null_count and is_whole(items.type):
        return [items[span].to_numpy(zero_copy_only=False, writable=True) for span in _spans(lists)]
    if pa.types.is_nested(items.type) or getattr(items.type, "tz", None) not in _NO_ZONE:
        flat = _objects(items)
    else:
        flat = items.to_numpy(zero_copy_only=False, writable=True)
    return [flat[span] for span in _spans(lists)]


def _spans(lists: pa.Array) -> list[slice]:
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())
    return [slice(*each) for each in pairwise([0, *ends.tolist()])]
