"""Spell values for a model that takes them as text."""

import datetime as dt
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

# What a label means, so that two spellings of it can be told to be one.
Meaning = Callable[[str], Hashable]


def is_text(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def spelt_as_in_pandas(values: pa.Array) -> pa.Array:
    """Spells them as `astype(str)` does, except that a whole number never gains a point."""
    dtype = values.type
    if pa.types.is_boolean(dtype):
        return pc.if_else(values, "True", "False")
    if pa.types.is_timestamp(dtype):
        local = pc.local_timestamp(values).cast(pa.string())
        return pc.replace_substring_regex(local, r"\.0+$", "")
    text = values.cast(pa.string())
    if pa.types.is_floating(dtype):
        # Arrow would write a large one with an exponent.
        is_whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
        wholes = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False)
        return pc.if_else(pc.is_nan(values), None, pc.coalesce(wholes.cast(pa.string()), text))
    return text


class Spellings:
    """A model's labels of text, by what each means where the source has lost its spelling."""

    def __init__(self, labels: pa.Array) -> None:
        self._labels, self._by_meaning = labels, dict[Meaning, dict[Hashable, str]]()
        # Only such labels are known to be written otherwise in a column of text.
        self._are_irregular = bool(
            pc.match_substring_regex(labels, r"^\s|\s$|[^\x00-\x7f]|(?i:^(true|false)$)").true_count
        )

    def of(self, values: pa.Array) -> pa.Array:
        """Returns the values as text, each as the one label that means it, if there is just one."""
        was_text = is_text(values.type)
        text = values.cast(pa.string()) if was_text else spelt_as_in_pandas(values)
        if was_text and not self._are_irregular:
            return text
        unknown = text.filter(pc.invert(pc.is_in(text, self._labels))).drop_null().unique()
        if not len(unknown):
            return text
        meaning = _meaning_of(values.type)
        labels = self._labels_by(meaning)
        found = [labels.get(_or_none(meaning, each)) for each in unknown.to_pylist()]
        return pc.coalesce(pa.array(found, pa.string()).take(pc.index_in(text, unknown)), text)

    def _labels_by(self, meaning: Meaning) -> dict[Hashable, str]:
        if meaning not in self._by_meaning:
            # A CSV file's values lose the spaces around them, which pandas would have kept.
            pairs = [(_or_none(meaning, each.strip()), each) for each in self._labels.to_pylist()]
            counts = Counter(meant for meant, _ in pairs)
            self._by_meaning[meaning] = {
                meant: label for meant, label in pairs if meant is not None and counts[meant] == 1
            }
        return self._by_meaning[meaning]


def _meaning_of(dtype: pa.DataType) -> Meaning:
    if pa.types.is_temporal(dtype):
        return dt.datetime.fromisoformat
    is_number = pa.types.is_integer(dtype) or pa.types.is_floating(dtype)
    return Decimal if is_number or pa.types.is_decimal(dtype) else _as_read


def _as_read(text: str) -> str:
    """An accent can be stored in two ways, and a spreadsheet saves True as TRUE."""
    lower = text.lower()
    return lower if lower in ("true", "false") else unicodedata.normalize("NFC", text)


def _or_none(meaning: Meaning, text: str) -> Hashable:
    with suppress(ValueError, ArithmeticError, TypeError):
        hash(meant := meaning(text))
        return meant
    return None
