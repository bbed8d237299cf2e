"""The other readings of a column that was text in its source, and which of them a model gets.

A CSV file or a folder's name is stored in the type that its values suggest. Columns beside it, all
of text, keep what that type would lose, so that each model can be given what it was trained on.
"""

from collections.abc import Mapping
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.models.inputs.from_text import as_pandas_reads
from inference_assets.models.inputs.to_text import spelt_as_in_pandas

# How a model takes a column. With "any", nothing says, and pandas' own reading counts.
Use = Literal["text", "number", "boolean", "time", "any"]

# In a reading, this stands for a word such as n/a.
NOT_A_NUMBER = "NaN"
# Among words, only pandas' own spellings and the one that databases export mean a missing value.
# Another, such as "none", is a label there.
_MISSING_AMONG_WORDS = r"^(NA|#?N/A|n/a|NULL|null|None|-?(NaN|nan)|#N/A N/A|#NA|<NA>|-?1\.#.+|\\N)$"
_TEXT_OF, _VALUE_OF, _NUMBERS_IN = "__text_of_", "__value_of_", "__numbers_in_"
_UNTRIMMED, _OFFSET_OF = "__untrimmed_", "__offset_of_"
_PREFIXES = (_TEXT_OF, _VALUE_OF, _NUMBERS_IN, _UNTRIMMED, _OFFSET_OF)


def text_of(name: str) -> str:
    """Beside a typed column, the source's spelling. It is null where the value spells itself."""
    return _TEXT_OF + name


def value_of(name: str) -> str:
    """Beside text that is all numbers or all booleans, such as 007, each in a form that casts."""
    return _VALUE_OF + name


def numbers_in(name: str) -> str:
    """Beside other text, the same for those values that need it, such as 1,5 and n/a."""
    return _NUMBERS_IN + name


def untrimmed(name: str) -> str:
    """Beside a CSV file's column, the cells that were empty or had spaces around their value."""
    return _UNTRIMMED + name


def offset_of(name: str) -> str:
    """Beside a CSV file's times, those such as 08:00+01:00, if nothing says their zone."""
    return _OFFSET_OF + name


def is_reading(name: str) -> bool:
    return name.startswith(_PREFIXES)


def use_of(dtype: pa.DataType | None) -> Use:
    if dtype is None:
        return "any"
    if pa.types.is_boolean(dtype):
        return "boolean"
    if pa.types.is_temporal(dtype):
        return "time"
    is_number = pa.types.is_integer(dtype) or pa.types.is_floating(dtype)
    return "number" if is_number or pa.types.is_decimal(dtype) else "text"


def readings_for(name: str, use: Use) -> list[str]:
    """Returns the names of those readings of the column that such an input may need."""
    spelling = [text_of(name), untrimmed(name)] if use in ("text", "any") else []
    offsets = [offset_of(name)] if use == "time" else []
    return [*spelling, *offsets, value_of(name), numbers_in(name)]


def chosen(
    stored: pa.Array, name: str, beside: Mapping[str, pa.Array], use: Use, labels: pa.Array | None
) -> pa.Array:
    """Returns the column as such an input reads it. `beside` has its readings, by their names.

    A reading is null on a date that did not need it, where the stored values are right.
    """
    spelling, values, numbers = (beside.get(f(name)) for f in (text_of, value_of, numbers_in))
    if stored.type != pa.string():
        if spelling is None or use not in ("text", "any"):
            return stored
        if use == "any":  # pandas leaves dates as text
            is_written = pa.types.is_temporal(stored.type) and spelling.null_count < len(spelling)
            return spelling if is_written else stored
        text = pc.coalesce(spelling, spelt_as_in_pandas(stored))
        return text if labels is None else _missing_unless_known(text, stored.is_null(), labels)
    if not (readings := [each for each in (values, numbers) if each is not None]):
        return stored
    reading = pc.coalesce(*readings, stored)
    is_missing = pc.equal(pc.coalesce(*readings, ""), NOT_A_NUMBER)
    if use == "text":
        return stored if labels is None else _missing_unless_known(stored, is_missing, labels)
    if use != "any":
        return pc.if_else(is_missing, None, reading)
    if values is not None and values.null_count < len(values):
        return as_pandas_reads(pc.if_else(is_missing, None, values))
    return _missing_unless_known(stored, is_missing, pa.array([], pa.string()))


def _missing_unless_known(text: pa.Array, is_missing: pa.Array, labels: pa.Array) -> pa.Array:
    """NA is a missing value, unless the model knows it as a label, such as North America."""
    if not (is_missing.true_count and pa.types.is_string(labels.type)):
        return text
    is_missing = pc.and_(is_missing, pc.match_substring_regex(text, _MISSING_AMONG_WORDS))
    return pc.if_else(pc.and_not(is_missing, pc.is_in(text, labels)), None, text)
