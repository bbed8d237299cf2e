"""A lazy table of rows, whichever engine holds it."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa

from inference_assets.engine.changes import Change, Copy, Parse, Replace
from inference_assets.errors import ConfigError

if TYPE_CHECKING:
    from inference_assets.engine.dialect import Dialect
    from inference_assets.sources.text_kinds import Survey

BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch]


class ExpressionError(ConfigError):
    """A user's SQL cannot be run. The message is the engine's own."""


class Frame(ABC):
    """Nothing is read until a method returns something other than a frame."""

    dialect: ClassVar["Dialect"]

    @property
    @abstractmethod
    def types(self) -> dict[str, pa.DataType]:
        """Each column's type. Do not change the dictionary, which the frame may keep."""

    @property
    def columns(self) -> list[str]:
        """The columns' names. On Spark, a name may repeat."""
        return list(self.types)

    @property
    def is_streaming(self) -> bool:
        """Whether it is one of Spark's streams, from which no rows can be collected."""
        return False

    @abstractmethod
    def select(self, names: Iterable[str]) -> Self: ...

    def drop(self, *names: str) -> Self:
        return self.select([name for name in self.columns if name not in names])

    @abstractmethod
    def rename(self, names: Mapping[str, str]) -> Self: ...

    @abstractmethod
    def with_columns(self, changes: Mapping[str, Change]) -> Self:
        """Replace these columns, and add those that the frame lacks."""

    @abstractmethod
    def union(self, *others: "Frame") -> Self:
        """Match columns by name, with nulls in a column or a field that some frames lack."""

    @abstractmethod
    def map_batches(self, function: BatchFunction, types: Mapping[str, pa.DataType]) -> Self:
        """Replace each batch with any number of rows, whose columns have just these types.

        The function must be picklable, and is called again whenever the frame is read.
        """

    @abstractmethod
    def unmatched(self, other: "Frame | None", on: Sequence[str]) -> Self:
        """Keep one row for each distinct value of `on` that `other` lacks."""

    @abstractmethod
    def newest_matches(self, other: "Frame", on: Sequence[str], by: str) -> Self:
        """Keep one row, with the greatest `by`, for each value of `on` that `other` has too."""

    @abstractmethod
    def with_matches(self, other: "Frame", on: str, name: str) -> Self:
        """Add a list of the rows of `other` with the same `on`, as structs of its other columns.

        The list is in no order, and null if there are none. On Arrow, the rows keep their order.
        """

    @abstractmethod
    def head(self, count: int) -> pa.RecordBatch:
        """Collect the first rows, and fewer of them where they are images or documents."""

    @abstractmethod
    def to_native(self) -> object:
        """Return what a user gets: a Spark DataFrame, or all the rows as an Arrow table."""

    @abstractmethod
    def is_empty(self) -> bool: ...

    @abstractmethod
    def aggregate(
        self,
        totals: Sequence[str],
        by: Sequence[str] = (),
        columns: Sequence[str] = ("*",),
        has_user_sql: bool = False,
    ) -> list[tuple[Any, ...]]:
        """Run `SELECT by, totals FROM (SELECT columns FROM rows) GROUP BY by`.

        Arrow reads every column of the frame, so select first. With `has_user_sql`, times are in
        the project's zone, and a value that the SQL fails on raises `ExpressionError`.
        """

    @abstractmethod
    def aggregate_by_key(
        self,
        keys: Sequence[str],
        per_key: Mapping[str, str],
        totals: Sequence[str],
        by: Sequence[str] = (),
    ) -> list[tuple[Any, ...]]:
        """Group the rows into the `per_key` columns, in bounded memory, and `aggregate` those."""

    @abstractmethod
    def result_type(self, sql: str, is_aggregate: bool) -> str:
        """Name the type of an expression without reading a row, or raise `ExpressionError`."""

    def row_hash(self, names: Iterable[str] | None = None) -> str:
        """Return the SQL for a hash of these columns, or of all."""
        types = self.types
        return self.dialect.row_hash(types if names is None else {n: types[n] for n in names})

    def has_equal_hashes(self, count: int) -> bool:
        """Tell whether two of the frame's `count` rows hash alike. If none do, none are equal."""
        found = self.aggregate(["count(DISTINCT of_row)"], columns=[f"{self.row_hash()} AS of_row"])
        return found[0][0] < count

    @abstractmethod
    def where_null(self, name: str, is_null: bool = True) -> Self: ...

    @abstractmethod
    def where_text_equals(self, name: str, text: str) -> Self:
        """Compare the column as text. Files that cannot hold the value are skipped."""

    @abstractmethod
    def where_any(self, conditions: Sequence[Mapping[str, Collection[str | None]]]) -> Self:
        """Keep the rows where, for some condition, each column's text is among its texts."""

    def where_key_in(self, keys: pa.Table) -> Self:
        """Keep the rows that equal one of the keys, which have the rows' own names and types."""
        rows = self
        for name, values in zip(keys.column_names, keys.columns, strict=True):
            can_skip_files = values.type == pa.string() or pa.types.is_integer(values.type)
            if can_skip_files and len(keys) == 1:
                rows = rows.where_text_equals(name, str(values[0].as_py()))
        return rows._semi_join(keys)

    @abstractmethod
    def _semi_join(self, keys: pa.Table) -> Self: ...

    @abstractmethod
    def where_unparsed(self, name: str, parse: Parse) -> Self:
        """Keep the rows whose text is not of the type that `parse` asks for."""

    @abstractmethod
    def without_rows(self, unwanted: Sequence[Mapping[str, str | None]]) -> Self:
        """Leave out the rows whose columns of text hold just what one of these does."""

    @abstractmethod
    def group_counts(self) -> pa.Table:
        """Collect the distinct rows, with their counts as a last column. A row may repeat."""

    def first_texts(self, names: Sequence[str], count: int, longest: int) -> pa.Table:
        """Collect the first rows as text, with each value cut to `longest` characters."""
        cut = Parse(pa.string(), steps=(Replace("", r"\1", f"(?s)^(.{{{longest}}}).*"),))
        return pa.table(self._as_text(names, cut).head(count))

    @abstractmethod
    def distinct_texts(self, name: str, most: int) -> list[str | None]: ...

    def greatest_text(self, name: str, pattern: str = "") -> str | None:
        """Return the greatest of the column's values, as text, among those that match."""
        matching = self._as_text([name], Parse(pa.string(), only=pattern))
        return matching.aggregate([f"max({self.dialect.quote(name)})"])[0][0]

    def _as_text(self, names: Sequence[str], then: Parse) -> Self:
        text = self.select(names).with_columns({name: Copy(name, pa.string()) for name in names})
        return text.with_columns(dict.fromkeys(names, then))

    @abstractmethod
    def survey(self, names: Sequence[str]) -> "dict[str, Survey]":
        """Find the kinds of value that these columns of text hold, in one pass."""

    @abstractmethod
    def where_date_between(self, name: str, first: dt.date, last: dt.date) -> Self:
        """The column may hold dates, timestamps or text, here and in `watch_date`."""

    @abstractmethod
    def watch_date(
        self, name: str, date: dt.date, refuses_times: bool
    ) -> tuple[Self, Callable[[], Mapping[str, int]]]:
        """Return the date's rows, and what counts `undated` and `timed` ones once they are read.

        Text that is no date, or a refused time, stops the read with `BAD_DATE`.
        """
