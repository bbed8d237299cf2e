"""The ways in which `Frame.with_columns` can compute a column."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import pyarrow as pa


@dataclass(frozen=True)
class Widen:
    """Reading stops at a value that the type would round."""

    dtype: pa.DataType


@dataclass(frozen=True)
class Copy:
    """A column's values in another type. As text, they are spelt as Spark spells them."""

    name: str
    dtype: pa.DataType


class Replace(NamedTuple):
    """One step in respelling text. Its patterns mean the same in Java and in RE2."""

    # Which values it applies to. An empty pattern matches all.
    when: str
    new: str | None
    # The part that `new` replaces, or None for the whole value. In `new`, \1 is its first group.
    old: str | None = None


@dataclass(frozen=True)
class Parse:
    """Text as another type, and null where it is not one."""

    dtype: pa.DataType
    # The column of text, unless it is the one that is changed.
    source: str | None = None
    steps: tuple[Replace, ...] = ()
    # Spark's pattern for dates or times. ISO text is read too.
    pattern: str | None = None
    # Values that do not match this become null before the steps.
    only: str | None = None
    # If set, text that is not of the type stops the read with this message, and then that text.
    refusal: str | None = None


@dataclass(frozen=True)
class Spelling:
    """The text of a column of numbers, and null where a double is spelt the same way again."""

    name: str

    # Only zero and sizes in this range count, since beyond it the engines write an exponent.
    LEAST: ClassVar[float] = 1e-3
    LIMIT: ClassVar[float] = 1e7


# A scalar fills the column.
Change: TypeAlias = Widen | Copy | Parse | Spelling | pa.Scalar
