"""Find rows by keys that a user typed, as values of the key columns' own types.

No value is ever rounded to fit a column, since the rounded value would be another person's key.
"""

import datetime as dt
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types
from inference_assets.errors import DataError

# Maps each column to its values, as text. The lists are equally long, and each position is a key.
Keys = Mapping[str, Sequence[str]]

_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_WITH_EXPONENT = re.compile(r"[-+]?[0-9]+\.[0-9]+[eE][-+]?[0-9]+|[-+]?[0-9]+[eE][-+][0-9]+")
_HEXADECIMAL = re.compile(r"0x((?:[0-9a-fA-F]{2})*)")


class TypedKeys(NamedTuple):
    # Has the table's names and types, and only the keys that those types can hold.
    values: pa.Table
    # For each of its rows, the key's position in what the user gave.
    positions: list[int]


def typed_keys(keys: Keys, types: Types, zone: str | None) -> TypedKeys:
    """Key columns that the table lacks are left out. A time without an offset is in `zone`."""
    given = ColumnNames(types).rekey(keys)
    columns = {}
    for name, dtype in types.items():
        if name in given:
            # Spark's text with a collation or a length has no Arrow type of its own.
            dtype = pa.string() if isinstance(dtype, pa.OpaqueType) else dtype
            values = [_value(text, dtype, zone or "UTC") for text in given[name]]
            columns[name] = pa.array(values, dtype)
    table = pa.table(columns)
    positions = [at for at, key in enumerate(table.to_pylist()) if None not in key.values()]
    return TypedKeys(table.take(pa.array(positions, pa.int64())), positions)


def with_keys(rows: Frame, keys: Keys, zone: str | None = None) -> Frame:
    typed = typed_keys(keys, rows.types, zone).values
    return rows.where_key_in(typed) if typed.num_columns else rows


def _value(text: str, dtype: pa.DataType, zone: str) -> Any:
    """None if the type cannot hold it. One table may have text where another has numbers."""
    with suppress(ValueError, TypeError, OverflowError, InvalidOperation):
        if pa.types.is_nested(dtype):
            value = _nested(json.loads(text, parse_float=str, parse_int=str), dtype, zone)
        else:
            value = _plain(text, dtype, zone)
        return pa.scalar(value, dtype).as_py()
    return None


def _nested(value: Any, dtype: pa.DataType, zone: str) -> Any:
    if value is None:
        return None
    if pa.types.is_struct(dtype) and isinstance(value, dict) and set(value) <= set(dtype.names):
        return {field.name: _nested(value.get(field.name), field.type, zone) for field in dtype}
    if pa.types.is_list(dtype) and isinstance(value, list):
        return [_nested(item, dtype.value_type, zone) for item in value]
    if pa.types.is_nested(dtype) or isinstance(value, dict | list):
        raise ValueError("The JSON has another shape than the column.")
    return _plain(str(value), dtype, zone)


def _plain(text: str, dtype: pa.DataType, zone: str) -> Any:
    if pa.types.is_string(dtype):
        return text
    if pa.types.is_binary(dtype):
        is_hexadecimal = _HEXADECIMAL.fullmatch(text)
        return bytes.fromhex(is_hexadecimal[1]) if is_hexadecimal else text.encode()
    text = text.strip()
    if pa.types.is_boolean(dtype):
        return bool(["false", "true"].index(text.lower()))
    if pa.types.is_floating(dtype):
        return _float(text, dtype)
    if pa.types.is_temporal(dtype):
        return _moment(text, dtype, zone)
    return _exact_number(text, dtype)


def _exact_number(text: str, dtype: pa.DataType) -> int | Decimal:
    if _WITH_EXPONENT.fullmatch(text):
        raise DataError(
            f"The key {text} has an exponent, so it may have lost digits, as long numbers do in a "
            "spreadsheet or a double. Give all of its digits, or save the column as text."
        )
    if not _PLAIN_NUMBER.fullmatch(text):
        raise ValueError("It is no number.")
    number = Decimal(text)
    if pa.types.is_decimal(dtype):
        return number  # Arrow refuses one that it would have to round.
    if number != int(number):
        raise ValueError("It is no whole number.")
    return int(number)


def _float(text: str, dtype: pa.DataType) -> float:
    value = dtype.to_pandas_dtype()(text)
    # A float may be written in its shortest digits, in those of a double, or exactly.
    spellings = Decimal(str(value)), Decimal(repr(float(value))), Decimal(float(value))
    if Decimal(text) not in spellings:
        raise ValueError("The column would round it.")
    return float(value)


def _moment(text: str, dtype: pa.DataType, zone: str) -> dt.date:
    if re.search(r"[.,]\d{6}0*[1-9]", text):
        raise ValueError("A table keeps only microseconds.")
    moment = dt.datetime.fromisoformat(text)
    if pa.types.is_timestamp(dtype) and dtype.tz:
        # Arrow refuses a local time that the clocks showed twice.
        return moment if moment.tzinfo else pc.assume_timezone(moment, zone).as_py()
    if moment.tzinfo or (pa.types.is_date(dtype) and moment.time() != dt.time()):
        raise ValueError("It says more than the column holds.")
    return moment.date() if pa.types.is_date(dtype) else moment
