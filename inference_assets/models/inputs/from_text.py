"""Read text as the numbers, booleans or times that a model takes."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_WHOLE_AT_ANY_SIZE = pa.decimal256(76, 0)


def from_text(text: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Returns values of the type's kind, for a cast to finish. Other text raises ArrowInvalid."""
    if pa.types.is_boolean(dtype):
        with suppress(pa.ArrowInvalid):
            return text.cast(dtype)
    if pa.types.is_time(dtype):  # Arrow reads a time of day only after a date.
        dated = pc.binary_join_element_wise("1970-01-01", text.cast(pa.string()), " ")
        return dated.cast(pa.timestamp("us")).cast(dtype)
    if pa.types.is_temporal(dtype):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("us"))
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("ns"))
        return text.cast(pa.timestamp("us", "UTC"))
    if pa.types.is_decimal(dtype):
        return text.cast(dtype)
    if pa.types.is_floating(dtype):
        return _as_doubles(text)
    return as_pandas_reads(pc.replace_substring_regex(text, r"^([-+]?\d+)\.0*$", r"\1"))


def as_pandas_reads(text: pa.Array) -> pa.Array:
    """Returns whole numbers if all are written as such, and otherwise doubles or booleans."""
    if not pc.match_substring_regex(text, r"^[-+]?\d{1,76}$").false_count:
        return whole_numbers(pc.ascii_ltrim(text, "+").cast(_WHOLE_AT_ANY_SIZE))
    return text.cast(pa.bool_()) if _are_booleans(text) else text.cast(pa.float64())


def numbers_among(text: pa.Array) -> pa.Array:
    """Returns doubles, which are null where the text is no number."""
    is_number = pc.match_substring_regex(text, f"^{NUMBER}$")
    return pc.if_else(is_number, text, None).cast(pa.float64())


def without_thousands_commas(text: pa.Array) -> pa.Array:
    """For an input of whole numbers, where the comma in 1,234 cannot mark decimals."""
    return pc.replace_substring_regex(text, r"^([-+]?[1-9]\d{0,2}),(\d{3})$", r"\1\2")


def whole_numbers(decimals: pa.Array) -> pa.Array:
    """Those that are too large for 64 bits stay decimals, and reach a model as Python's own."""
    try:
        return decimals.cast(pa.int64())
    except pa.ArrowInvalid:
        return decimals


def _as_doubles(text: pa.Array) -> pa.Array:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        if not _are_booleans(text):
            raise
        return text.cast(pa.bool_())


def _are_booleans(text: pa.Array) -> bool:
    return not pc.match_substring_regex(text, "(?i)^(true|false)$").false_count
