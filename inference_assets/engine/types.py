"""Fit rows to the types of the table that they go to, widening a type where nothing is lost."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal

import numpy as np
import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Change, Widen
from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError

Types = Mapping[str, pa.DataType]

# Spark's names, which a census and the ids made from it hold.
PLAIN_TYPES = {
    "void": pa.null(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}
_NAMES = {dtype: name for name, dtype in PLAIN_TYPES.items()}
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}
_FITS_A_DOUBLE = (*_DIGITS, "float", "double")
MOST_DIGITS = 38


def type_name(dtype: pa.DataType, quote: Callable[[str], str] = str) -> str:
    if isinstance(dtype, pa.OpaqueType):  # one that only Spark has
        return dtype.type_name
    if pa.types.is_struct(dtype):
        return f"struct<{','.join(f'{quote(f.name)}:{type_name(f.type, quote)}' for f in dtype)}>"
    if pa.types.is_map(dtype):
        return f"map<{type_name(dtype.key_type, quote)},{type_name(dtype.item_type, quote)}>"
    if pa.types.is_list(dtype):
        return f"array<{type_name(dtype.value_type, quote)}>"
    if pa.types.is_decimal(dtype):
        return f"decimal({dtype.precision},{dtype.scale})"
    if pa.types.is_timestamp(dtype):
        return "timestamp" if dtype.tz else "timestamp_ntz"
    return _NAMES.get(dtype) or str(dtype)


def in_java(number: np.floating) -> str:
    if not math.isfinite(number):
        return str(Decimal(float(number)))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return np.format_float_positional(number, trim="0")
    digits, exponent = np.format_float_scientific(number, trim="0").split("e")
    return f"{digits}E{int(exponent)}"


def type_names(rows: Frame) -> list[tuple[str, str]]:
    return [(name, type_name(dtype)) for name, dtype in rows.types.items()]


def is_numeric(dtype: pa.DataType) -> bool:
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return the type that holds both, or None. Only the largest bigints can miss it."""
    names = type_name(one), type_name(other)
    if names[0] == names[1] or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if pa.types.is_list(one) and pa.types.is_list(other):
        return None if (item := wider(one.value_type, other.value_type)) is None else pa.list_(item)
    if pa.types.is_struct(one) and pa.types.is_struct(other) and one.names == other.names:
        types = {a.name: wider(a.type, b.type) for a, b in zip(one, other, strict=True)}
        return None if any(each is None for each in types.values()) else pa.struct(types)
    if set(names) <= _DIGITS.keys():
        return max(one, other, key=lambda each: each.bit_width)
    if set(names) <= set(_FITS_A_DOUBLE):
        return pa.float64()
    if set(names) in ({"date", "timestamp"}, {"date", "timestamp_ntz"}):
        return other if names[0] == "date" else one
    return _wider_decimal(one, other)


def rounding(name: str, was: pa.DataType, dtype: pa.DataType) -> str | None:
    """Return what to say if widening rounds a value, or None where it cannot."""
    if "bigint" not in type_name(was) or "double" not in type_name(dtype):
        return None
    return (
        f"The column {name!r} is {type_name(was)} in some rows and {type_name(dtype)} in "
        "others, and holds a whole number that a double would round. Give it one type."
    )


def changed_types(rows: Types, stored: Types) -> dict[str, tuple[pa.DataType, pa.DataType]]:
    """Give the table's type and the rows' own, for each column in which they differ."""
    held = ColumnNames(rows).rekey(stored)
    pairs = {name: (held.get(name, dtype), dtype) for name, dtype in rows.items()}
    return {n: (was, now) for n, (was, now) in pairs.items() if type_name(was) != type_name(now)}


def in_common_types(rows: Frame, stored: Types) -> Frame:
    """Columns that have no common type with the table's stay as they are."""
    pairs = changed_types(rows.types, stored).items()
    return rows.with_columns(widenings({name: (now, was) for name, (was, now) in pairs}))


def widenings(pairs: dict[str, tuple[pa.DataType, pa.DataType]]) -> dict[str, Change]:
    """Return what each column of the first type must become to hold values of the second too."""
    return {
        name: Widen(common)
        for name, (own, other) in pairs.items()
        if (common := wider(own, other)) is not None and type_name(common) != type_name(own)
    }


def is_conflict(was: pa.DataType, now: pa.DataType) -> bool:
    """Tell whether no type holds both. Delta and a union merge structs' fields themselves."""
    return wider(was, now) is None and "struct<" not in type_name(was)


def type_changed(name: str, was: pa.DataType, now: pa.DataType, location: str) -> DataError:
    return DataError(
        f"The column {name!r} is now {type_name(now)}, but {location} holds it as "
        f"{type_name(was)}. Make it {type_name(was)} in the source (a `schema` or a cast), "
        "or use a new `storage`."
    )


def _wider_decimal(*types: pa.DataType) -> pa.DataType | None:
    whole, scale = 0, 0
    for each in types:
        if pa.types.is_decimal(each):
            whole, scale = max(whole, each.precision - each.scale), max(scale, each.scale)
        elif type_name(each) in _DIGITS:
            whole = max(whole, _DIGITS[type_name(each)])
        else:
            return None
    return pa.decimal128(whole + scale, scale) if whole + scale <= MOST_DIGITS else None
