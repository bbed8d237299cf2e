"""What the steps do to rows, whichever engine holds them.

Rows are lazy: a Spark DataFrame or an Arrow `Stream`. Each engine's `operations` module registers
its own way of doing these.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, ClassVar, NamedTuple, TypeAlias

import pyarrow as pa

Rows = Any
Types = Mapping[str, pa.DataType]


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

    # Beyond these sizes, the engines write an exponent.
    PLAIN: ClassVar[str] = r"^(0|-?[1-9]\d{0,6}(\.\d*[1-9])?|-?0\.0{0,2}[1-9](\d*[1-9])?)$"


# A scalar fills the column.
Change: TypeAlias = Widen | Copy | Parse | Spelling | pa.Scalar


class Search(NamedTuple):
    """For text in a column that matches one pattern and not another, in Java and RE2 alike."""

    name: str
    pattern: str = ""
    unless: str | None = None


@singledispatch
def types_of(rows: Rows) -> dict[str, pa.DataType]:
    raise NotImplementedError


@singledispatch
def names_of(rows: Rows) -> list[str]:
    """A name may repeat."""
    raise NotImplementedError


@singledispatch
def selected(rows: Rows, names: Iterable[str]) -> Rows:
    raise NotImplementedError


@singledispatch
def renamed(rows: Rows, names: Mapping[str, str]) -> Rows:
    raise NotImplementedError


@singledispatch
def changed(rows: Rows, changes: Mapping[str, Change]) -> Rows:
    """A name that the rows lack is a new column."""
    raise NotImplementedError


@singledispatch
def concatenated(rows: Rows, *others: Rows) -> Rows:
    """By name, with nulls in a column or a field that some lack."""
    raise NotImplementedError


@singledispatch
def where_null(rows: Rows, name: str, is_null: bool = True) -> Rows:
    raise NotImplementedError


@singledispatch
def where_spelt(rows: Rows, name: str, text: str) -> Rows:
    """Files that cannot hold the value are skipped."""
    raise NotImplementedError


@singledispatch
def where_any(rows: Rows, conditions: Sequence[Mapping[str, Collection[str | None]]]) -> Rows:
    """A condition holds where each of its columns is spelt as one of its texts."""
    raise NotImplementedError


@singledispatch
def where_in(rows: Rows, keys: pa.Table) -> Rows:
    """Keep the rows that equal one of the keys, which have the rows' own names and types."""
    raise NotImplementedError


@singledispatch
def group_counts(rows: Rows) -> pa.Table:
    """Collect the distinct rows, with their counts as a last column. A row may come in parts."""
    raise NotImplementedError


@singledispatch
def without_rows(rows: Rows, unwanted: Sequence[Mapping[str, str | None]]) -> Rows:
    """Leave out the rows whose columns of text hold just what one of these does."""
    raise NotImplementedError


@singledispatch
def where_unparsed(rows: Rows, name: str, parse: Parse) -> Rows:
    raise NotImplementedError


@singledispatch
def is_empty(rows: Rows) -> bool:
    raise NotImplementedError


@singledispatch
def first_rows(rows: Rows, count: int) -> pa.RecordBatch:
    """Fewer where they are images or documents."""
    raise NotImplementedError


@singledispatch
def first_texts(rows: Rows, names: Sequence[str], count: int, longest: int) -> pa.Table:
    raise NotImplementedError


@singledispatch
def distinct_texts(rows: Rows, name: str, most: int) -> list[str | None]:
    raise NotImplementedError


@singledispatch
def examples(rows: Rows, searches: Sequence[Search]) -> list[str | None]:
    """The greatest text that each search finds, in one pass."""
    raise NotImplementedError


def without(rows: Rows, *names: str) -> Rows:
    return selected(rows, [name for name in names_of(rows) if name not in names])
