"""Convert a column to the type that a model was trained on, once, and without changing a value."""

from contextlib import suppress
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.models.inputs.binding import ARROW_TYPES, Input
from inference_assets.models.inputs.from_text import NUMBER, from_text, whole_numbers
from inference_assets.models.inputs.readings import use_of
from inference_assets.models.inputs.to_text import Spellings, is_text, spelt_as_in_pandas
from inference_assets.models.pyfunc.output_types import nan_as_null

# The times that pandas' usual type holds, which are those of the years 1678 to 2261.
_NANOSECONDS_END = 2**63 // 1000
_NUMBER_OR_BOOLEAN = f"^({NUMBER}|(?i:true|false))$"


def converted(values: pa.Array, wanted: Input) -> pa.Array:
    """Returns the column in the model's type, and a category as its code."""
    if pa.types.is_dictionary(values.type):
        if wanted.labels is not None:
            return converted(values.dictionary, wanted).take(values.indices)
        # Where the model records no type, the caller's own categories are all there is.
        if wanted.dtype is None and wanted.use in ("any", use_of(values.type.value_type)):
            return values
        values = values.dictionary_decode()
    if pa.types.is_nested(values.type):
        return values
    if wanted.labels is not None:
        return _codes(values, wanted)
    if wanted.dtype is None:
        return _without_a_signature(values, wanted)
    if values.type == (target := ARROW_TYPES[wanted.dtype]) and wanted.encoded is None:
        return values
    if pa.types.is_string(target):
        return _as_text(values, wanted)
    values = from_text(values, target) if is_text(values.type) and wanted.use != "text" else values
    if pa.types.is_timestamp(target):
        return _as_times(values)
    if pa.types.is_floating(target):
        return _as_doubles(values).cast(target, safe=False)
    return nan_as_null(values).cast(target)


def is_in_microseconds(values: pa.Array, wanted: Input) -> bool:
    """Whether a model's timestamps have been left so. Times of day and durations have units too."""
    return wanted.use == "time" and pa.types.is_timestamp(values.type) and values.type.unit == "us"


def is_beyond_nanoseconds(times: pa.Array) -> pa.Array:
    """Finds the times, such as 9999-12-31, for which a column has been left in microseconds."""
    return pc.greater(pc.abs(times.cast(pa.int64())), _NANOSECONDS_END).fill_null(False)


def in_nanoseconds_if_possible(times: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return times.cast(pa.timestamp("ns", times.type.tz))
    return times


def _without_a_signature(values: pa.Array, wanted: Input) -> pa.Array:
    """What the fitted model or its example shows is no promise, so a fraction stays one."""
    trained = wanted.trained_type
    if trained is not None and wanted.use == "text":
        return _as_text(values, wanted) if pa.types.is_string(trained) else values
    if trained is not None and is_text(values.type):
        values = from_text(values, trained)
    if trained is not None and pa.types.is_temporal(trained):
        is_clock = not pa.types.is_timestamp(trained) and not pa.types.is_date(trained)
        times = values if is_clock else _as_times(values)
        return times.cast(trained) if pa.types.is_date(trained) else times
    if trained is not None and pa.types.is_decimal(trained):
        if pa.types.is_decimal(values.type):
            return values
        if trained.scale:  # To an encoder, the double 1.1 is not the decimal 1.1.
            with suppress(pa.ArrowInvalid):
                return from_text(spelt_as_in_pandas(values), trained)
    if pa.types.is_decimal(values.type):
        values = whole_numbers(values) if values.type.scale <= 0 else _as_doubles(values)
    if trained == pa.float32() and pa.types.is_floating(values.type):
        return values.cast(trained, safe=False)  # The double 0.1 is not an encoder's float 0.1.
    if wanted.example_type == "double" and use_of(values.type) == "number":
        return _as_doubles(values).cast(pa.float64(), safe=False)
    if wanted.example_type == "long" and pa.types.is_floating(values.type):
        with suppress(pa.ArrowInvalid):
            return nan_as_null(values).cast(pa.int64())
    # pandas reads whole numbers into 64 bits, and a model's arithmetic counts on them.
    return values.cast(pa.int64()) if values.type == pa.int32() and not wanted.tensor else values


def _codes(values: pa.Array, wanted: Input) -> pa.Array:
    labels = pa.array(wanted.labels)
    if wanted.use == "text":
        return pc.index_in(_as_text(values, wanted), labels.cast(pa.string()))
    if is_text(values.type):
        # Text that is no value of their type is a label that the model has not seen.
        fits = pc.match_substring_regex(text := values.cast(pa.string()), _NUMBER_OR_BOOLEAN)
        values = from_text(pc.if_else(fits, text, None), labels.type)
    if pa.types.is_decimal(values.type):
        values = whole_numbers(values) if values.type.scale <= 0 else values
    are_whole = pa.types.is_integer(values.type) and pa.types.is_integer(labels.type)
    common = pa.int64() if are_whole else pa.float64()
    return pc.index_in(
        _as_doubles(values).cast(common, safe=False), labels.cast(common, safe=False)
    )


def _as_text(values: pa.Array, wanted: Input) -> pa.Array:
    if (spellings := _spellings(wanted)) is not None:
        text, blank = spellings.of(values), _label_read_as_null(wanted)
        return text if blank is None else text.fill_null(blank)
    return values.cast(pa.string()) if is_text(values.type) else spelt_as_in_pandas(values)


@lru_cache(maxsize=4096)
def _spellings(wanted: Input) -> Spellings | None:
    labels = wanted.known_labels
    return Spellings(labels) if labels is not None and pa.types.is_string(labels.type) else None


@lru_cache(maxsize=4096)
def _label_read_as_null(wanted: Input) -> str | None:
    """An empty cell and a folder named NULL are nulls, though an encoder may know them as a label.

    That label is what a null stands for only if the encoder was trained on no missing value.
    """
    if wanted.encoded is None or wanted.encoded.markers:
        return None
    labels = wanted.encoded.array
    blanks = labels.filter(pc.match_substring_regex(labels, r"^(\s*|NULL)$")).to_pylist()
    return blanks[0] if len(blanks) == 1 else None


def _as_times(values: pa.Array) -> pa.Array:
    """A signature does not record the zone, so the column keeps its own."""
    if use_of(values.type) == "number":
        if nan_as_null(values).null_count < len(values):
            raise pa.ArrowInvalid("a number, such as a spreadsheet's serial number, is no date")
        values = pa.nulls(len(values))
    zone = getattr(values.type, "tz", None)
    try:
        return values.cast(pa.timestamp("ns", zone))
    except pa.ArrowInvalid:
        return values.cast(pa.timestamp("us", zone))


def _as_doubles(values: pa.Array) -> pa.Array:
    """Decimals go by way of text, which rounds correctly. Arrow's own cast can be one bit off."""
    is_decimal = pa.types.is_decimal(values.type)
    return values.cast(pa.string()).cast(pa.float64()) if is_decimal else values
