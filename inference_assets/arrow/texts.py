"""Values as text, spelt as Spark spells them, and text as values."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.types import conformed
from inference_assets.config.date_patterns import in_strptime
from inference_assets.engine.dialect import as_json
from inference_assets.engine.types import in_java
from inference_assets.sources.date_spellings import time_parser

WHOLE = r"^[-+]?\d+$"
NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
BOOLEAN = "(?i)^(true|false)$"
DATE = r"^\d{4}-\d\d?-\d\d?$"
LOCAL_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"
INSTANT = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)$"


def to_text(values: pa.Array) -> pa.Array:
    """Write values as Spark casts them to text. A product's name is compared with this."""
    dtype = values.type
    if pa.types.is_timestamp(dtype):
        local = pc.local_timestamp(values).cast(pa.string())
        return pc.replace_substring_regex(local, r"(\.\d*[1-9])0*$|\.0*$", r"\1")
    if pa.types.is_floating(dtype):
        return by_value(values, lambda value: in_java(dtype.to_pandas_dtype()(value)), pa.string())
    if pa.types.is_decimal(dtype):
        return by_value(values, lambda value: format(value, "f"), pa.string())
    if pa.types.is_binary(dtype):
        return by_value(values, lambda value: value.decode(errors="replace"), pa.string())
    if pa.types.is_nested(dtype):
        return pa.array([v if v is None else as_json(v) for v in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def by_value(values: pa.Array, convert: Callable[[Any], Any], dtype: pa.DataType) -> pa.Array:
    """Convert each distinct value once."""
    encoded = values.dictionary_encode()
    return pa.array(list(map(convert, encoded.dictionary.to_pylist())), dtype).take(encoded.indices)


def matching(text: pa.Array, pattern: str) -> pa.Array:
    """Make null the values that do not match."""
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def parsed(text: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Return the text as values, and null where it is no value of the type."""
    if pa.types.is_date(dtype):
        return by_pattern(matching(text, DATE), "yyyy-M-d", dtype)
    if pa.types.is_timestamp(dtype):
        text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
        local = conformed(_cast(matching(text, LOCAL_TIME), pa.timestamp("us")), dtype)
        return pc.coalesce(local, _cast(matching(text, INSTANT), dtype)) if dtype.tz else local
    if pa.types.is_boolean(dtype):
        return matching(text, BOOLEAN).cast(dtype)
    if pa.types.is_nested(dtype):
        return pa.nulls(len(text), dtype)
    if pa.types.is_integer(dtype):  # Arrow would read 0xFFFFFFFF as -1
        is_hex = pc.or_(pc.starts_with(text, "0x"), pc.starts_with(text, "0X"))
        text = pc.if_else(is_hex, None, text) if is_hex.true_count else text
    with suppress(pa.ArrowInvalid):
        return text.cast(dtype)
    numbers = matching(text, WHOLE if pa.types.is_integer(dtype) else NUMBER)
    return _cast(pc.utf8_ltrim(numbers, "+"), dtype)


def by_pattern(text: pa.Array, pattern: str, dtype: pa.DataType) -> pa.Array:
    """Read dates or times. Arrow's own `strptime` would take 31 February for a day in March."""
    zone = "UTC" if "%z" in in_strptime(pattern) else None
    if pa.types.is_date(dtype):
        parse = time_parser(pattern)
        return by_value(text, lambda value: (moment := parse(value)) and moment.date(), dtype)
    return conformed(by_value(text, time_parser(pattern), pa.timestamp("us", zone)), dtype)


def _cast(text: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Cast text of the right form, of which a few values may be out of range."""
    try:
        return text.cast(dtype)
    except pa.ArrowInvalid:
        if len(text) == 1:
            return pa.nulls(1, dtype)
        half = len(text) // 2
        return pa.concat_arrays([_cast(text[:half], dtype), _cast(text[half:], dtype)])
