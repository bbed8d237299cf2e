"""Rows that are read anew for each pass, a batch at a time, and only in the columns asked for.

A frame hands its batches to DuckDB to aggregate. It is not a DuckDB relation, because its filters
must reach our readers, which skip files by them.
"""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow import database, joins
from inference_assets.arrow.dates import between, dates_of, has_time, within_or_undated
from inference_assets.arrow.keys import key_matcher
from inference_assets.arrow.parsing import is_unparsed, parsed_as, unusual_spellings
from inference_assets.arrow.stream import (
    BATCH_BYTES,
    BATCH_ROWS,
    Batches,
    Derived,
    Filter,
    Scan,
    batch_of,
    reader_of,
)
from inference_assets.arrow.texts import parsed, to_text
from inference_assets.arrow.types import conformed, merged
from inference_assets.config.column_names import ColumnNames
from inference_assets.cores import on_threads
from inference_assets.engine.changes import Change, Copy, Parse, Spelling, Widen
from inference_assets.engine.dialect import DUCKDB, NAMELESS
from inference_assets.engine.frame import BatchFunction, Frame
from inference_assets.engine.types import Types, rounding
from inference_assets.errors import DataError, first_line
from inference_assets.sources.dates import BAD_DATE, NOT_BLANK
from inference_assets.sources.text_kinds import Survey, joined, survey_of


class ArrowFrame(Frame):
    dialect = DUCKDB

    def __init__(self, types: Types, read: Callable[[Scan], Batches]) -> None:
        self._types, self.read = dict(types), read

    @property
    def types(self) -> dict[str, pa.DataType]:
        return self._types

    @classmethod
    def of(cls, table: pa.Table) -> "ArrowFrame":
        types = dict(zip(table.column_names, table.schema.types, strict=True))
        return cls(types, lambda scan: iter(table.select(scan.names).to_batches(BATCH_ROWS)))

    def batches(self, names: Iterable[str] | None = None, is_ordered: bool = False) -> Batches:
        """Yield the batches that have rows."""
        scan = Scan(list(self.types if names is None else names), (), is_ordered)
        return filter(len, self.read(scan))

    def select(self, names: Iterable[str]) -> "ArrowFrame":
        return ArrowFrame({name: self.types[name] for name in names}, self.read)

    def rename(self, names: Mapping[str, str]) -> "ArrowFrame":
        sources = {names.get(name, name): name for name in self.types}

        def read(scan: Scan) -> Batches:
            return (batch_of(scan, b.columns, b) for b in self.read(scan.through(sources)))

        types = {name: self.types[source] for name, source in sources.items()}
        return ArrowFrame(types, read) if names else self

    def derive(self, columns: Mapping[str, Derived], on_every_core: bool = False) -> "ArrowFrame":
        def read(scan: Scan) -> Batches:
            def finish(batch: pa.RecordBatch) -> pa.RecordBatch:
                def values(name: str) -> pa.Array:
                    if (how := columns.get(name)) is None:
                        return batch[name]
                    return how.make(batch[how.source] if how.source else pa.nulls(len(batch)))

                return batch_of(scan, list(map(values, scan.names)), batch)

            sources = filter(None, (columns[n].source for n in scan.names if n in columns))
            kept = {name: name for name in self.types if name not in columns}
            given = self.read(scan.through(kept).with_names(sources))
            return (
                on_threads(finish, given, pa.cpu_count()) if on_every_core else map(finish, given)
            )

        types = {**self.types, **{name: how.dtype for name, how in columns.items()}}
        return ArrowFrame(types, read) if columns else self

    def filter(self, condition: Filter) -> "ArrowFrame":
        def read(scan: Scan) -> Batches:
            return self.read(scan._replace(hints=[*scan.hints, condition]))

        name, hinted = condition.name, ArrowFrame(self.types, read)
        return hinted.masked([name], lambda batch: condition.keeps(batch[name]))

    def masked(
        self, names: Sequence[str], keeps: Callable[[pa.RecordBatch], pa.Array]
    ) -> "ArrowFrame":
        def read(scan: Scan) -> Batches:
            for batch in self.read(scan.with_names(names)):
                mask = keeps(batch)
                yield (batch if mask.true_count == len(mask) else batch.filter(mask)).select(
                    scan.names
                )

        return ArrowFrame(self.types, read)

    def map_batches(self, function: BatchFunction, types: Types) -> "ArrowFrame":
        def read(scan: Scan) -> Batches:
            for batch in filter(len, self.read(scan._replace(names=self.columns, hints=()))):
                mapped = function(batch)
                yield batch_of(scan, [mapped[name] for name in scan.names], mapped)

        return ArrowFrame(types, read)

    def unmatched(self, other: Frame | None, on: Sequence[str]) -> "ArrowFrame":
        known = joins.Side(self.types, lambda _: iter(())) if other is None else _side(other)
        return ArrowFrame(self.types, partial(joins.unmatched, _side(self), known, on))

    def newest_matches(self, other: Frame, on: Sequence[str], by: str) -> "ArrowFrame":
        read = partial(joins.newest_matches, _side(self), _side(other), on, by)
        return ArrowFrame(self.types, read)

    def with_matches(self, other: Frame, on: str, name: str) -> "ArrowFrame":
        types = self.types | {name: joins.matches_type(other.types, on)}
        return ArrowFrame(types, partial(joins.with_matches, _side(self), _side(other), on, name))

    def reader(self) -> AbstractContextManager[pa.RecordBatchReader]:
        rows = self.rename({"": NAMELESS}) if "" in self.types else self
        return reader_of(rows.batches(), pa.schema(rows.types))

    def to_native(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), pa.schema(self.types))

    def is_empty(self) -> bool:
        return next(self.batches([]), None) is None

    def with_columns(
        self, changes: Mapping[str, Change], on_every_core: bool = False
    ) -> "ArrowFrame":
        rows = ColumnNames(changes).rename(self)
        columns = {name: _derived(rows, name, changes[name]) for name in changes}
        return rows.derive(columns, on_every_core)

    def union(self, *others: Frame) -> "ArrowFrame":
        def read(scan: Scan) -> Batches:
            return (batch for part in alike for batch in part.read(scan))

        parts = [self, *map(arrow_frame, others)]
        names = ColumnNames(*(part.types for part in parts))
        types: dict[str, pa.DataType] = {}
        for name, dtype in (column for part in parts for column in part.types.items()):
            name = names.resolve(name)
            try:
                types[name] = (
                    dtype if types.get(name, dtype) == dtype else merged(types[name], dtype)
                )
            except pa.ArrowException as error:
                raise DataError(
                    f"The column {name!r} has types that cannot be joined: {first_line(error)}. "
                    "Save it with one type in every file."
                ) from error
        alike = [in_types(part, types) for part in parts]
        return ArrowFrame(types, read)

    def head(self, count: int) -> pa.RecordBatch:
        found, size = [pa.RecordBatch.from_pylist([], pa.schema(self.types))], 0
        for batch in self.batches(is_ordered=True):
            found.append(batch[:count].cast(found[0].schema))
            count, size = count - len(batch), size + batch.nbytes
            if count <= 0 or size > BATCH_BYTES:
                break
        return pa.concat_batches(found)

    def aggregate(
        self,
        totals: Sequence[str],
        by: Sequence[str] = (),
        columns: Sequence[str] = ("*",),
        has_user_sql: bool = False,
    ) -> list[tuple[Any, ...]]:
        sql = _aggregation(totals, by, f"(SELECT {', '.join(columns)} FROM rows)")
        with self.reader() as reader:
            return _tuples(database.run(reader, sql, has_user_sql))

    def aggregate_by_key(
        self,
        keys: Sequence[str],
        per_key: Mapping[str, str],
        totals: Sequence[str],
        by: Sequence[str] = (),
    ) -> list[tuple[Any, ...]]:
        quoted = ", ".join(map(DUCKDB.quote, keys))
        columns = ", ".join(f"{sql} AS {name}" for name, sql in per_key.items())
        then = _aggregation(totals, by, "results")
        with self.reader() as reader:
            return _tuples(database.run_in_rounds(reader, quoted, columns, then))

    def result_type(self, sql: str, is_aggregate: bool) -> str:
        return database.result_type(sql, self.types, is_aggregate)

    def has_equal_hashes(self, count: int) -> bool:
        with self.reader() as reader:
            return database.has_equal_hashes(reader, self.row_hash(), count)

    def where_null(self, name: str, is_null: bool = True) -> "ArrowFrame":
        return self.filter(Filter(name, pc.is_null if is_null else pc.is_valid))

    def where_text_equals(self, name: str, text: str) -> "ArrowFrame":
        dtype, bounds = self.types[name], None
        if dtype == pa.string() or pa.types.is_integer(dtype):
            value = parsed(pa.array([text]), dtype)[0]
            bounds = (value, value) if value.is_valid else None
        return self.filter(Filter(name, lambda values: pc.equal(to_text(values), text), bounds))

    def where_any(self, conditions: Sequence[Mapping[str, Collection[str | None]]]) -> "ArrowFrame":
        names = [name for when in conditions for name in when]
        return self.masked(names, partial(_meets_any, conditions))

    def _semi_join(self, keys: pa.Table) -> "ArrowFrame":
        if not len(keys):
            return ArrowFrame(self.types, lambda _: iter(()))
        return self.masked(keys.column_names, key_matcher(keys))

    def where_unparsed(self, name: str, parse: Parse) -> "ArrowFrame":
        return self.filter(Filter(name, partial(is_unparsed, parse=parse)))

    def without_rows(self, unwanted: Sequence[Mapping[str, str | None]]) -> "ArrowFrame":
        conditions = [{name: [text] for name, text in row.items()} for row in unwanted]
        names = [name for row in unwanted for name in row]
        return self.masked(names, lambda batch: pc.invert(_meets_any(conditions, batch)))

    def group_counts(self) -> pa.Table:
        schema = pa.schema(self.types)

        def counted(part: pa.Table) -> pa.Table:
            if any(map(pa.types.is_nested, schema.types)):  # Arrow cannot group by these.
                return part.append_column("count_all", pa.repeat(1, len(part)))
            return part.group_by(schema.names, use_threads=False).aggregate([([], "count_all")])

        parts = (pa.table(batch).cast(schema) for batch in self.batches())
        return pa.concat_tables([counted(schema.empty_table()), *map(counted, parts)])

    def distinct_texts(self, name: str, most: int) -> list[str | None]:
        found: dict[str | None, None] = {}
        for batch in self.batches([name]):
            found |= dict.fromkeys(to_text(batch[name]).unique()[:most].to_pylist())
            if len(found) >= most:
                break
        return list(found)[:most]

    def survey(self, names: Sequence[str]) -> dict[str, Survey]:
        def look(batch: pa.RecordBatch) -> dict[str, Survey]:
            return {name: survey_of(batch[name]) for name in names}

        surveys = {name: Survey() for name in names}
        for found in on_threads(look, self.batches(names), pa.cpu_count()):
            surveys = {name: joined(surveys[name], found[name]) for name in names}
        return surveys

    def where_date_between(self, name: str, first: dt.date, last: dt.date) -> "ArrowFrame":
        return self.filter(between(name, self.types[name], first, last))

    def watch_date(
        self, name: str, date: dt.date, refuses_times: bool
    ) -> tuple["ArrowFrame", Callable[[], Mapping[str, int]]]:
        def keeps(batch: pa.RecordBatch) -> pa.Array:
            values = batch[name]
            is_dated, times = dates_of(values).is_valid(), has_time(values).true_count
            others = values.filter(pc.invert(is_dated)).cast(pa.string())
            if pc.match_substring_regex(others, NOT_BLANK).true_count or (times and refuses_times):
                raise DataError(BAD_DATE)
            seen.update(undated=is_dated.false_count, timed=times)
            return is_dated

        def read(scan: Scan) -> Batches:
            seen.clear()
            return checked.read(scan)

        seen = Counter[str]()
        checked = self.filter(within_or_undated(name, self.types[name], date)).masked([name], keeps)
        return ArrowFrame(checked.types, read), lambda: seen


def arrow_frame(rows: Frame) -> ArrowFrame:
    """Narrow the type of a frame that a step has handed back to Arrow."""
    return cast(ArrowFrame, rows)


def in_types(rows: ArrowFrame, types: Mapping[str, pa.DataType]) -> ArrowFrame:
    """Return just these columns, with nulls in those that the rows lack."""
    rows = ColumnNames(types).rename(rows)
    columns = {
        name: Derived(dtype, name if name in rows.types else None, partial(conformed, dtype=dtype))
        for name, dtype in types.items()
        if rows.types.get(name) != dtype
    }
    return rows.derive(columns).select(types)


def _side(rows: Frame) -> joins.Side:
    return joins.Side(rows.types, arrow_frame(rows).read)


def _meets_any(
    conditions: Sequence[Mapping[str, Collection[str | None]]], batch: pa.RecordBatch
) -> pa.Array:
    def holds(name: str, texts: Collection[str | None]) -> pa.Array:
        return pc.is_in(to_text(batch[name]), pa.array(list(texts), pa.string()))

    return reduce(pc.or_, (reduce(pc.and_, map(holds, when, when.values())) for when in conditions))


def _aggregation(totals: Sequence[str], by: Sequence[str], source: str) -> str:
    return f"SELECT {', '.join([*by, *totals])} FROM {source} GROUP BY ({', '.join(by)})"


def _tuples(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(values.to_pylist() for values in table.columns), strict=True))


def _derived(rows: ArrowFrame, name: str, change: Change) -> Derived:
    if isinstance(change, Copy):
        return Derived(change.dtype, change.name, partial(_copied, dtype=change.dtype))
    if isinstance(change, Parse):
        return Derived(change.dtype, change.source or name, partial(parsed_as, parse=change))
    if isinstance(change, Spelling):
        return Derived(pa.string(), change.name, unusual_spellings)
    if not isinstance(change, Widen):
        return Derived(change.type, None, lambda nulls: pa.repeat(change, len(nulls)))

    def widened(values: pa.Array) -> pa.Array:
        try:
            return conformed(values, change.dtype)
        except pa.ArrowInvalid as error:
            raise DataError(rounding(name, values.type, change.dtype) or str(error)) from error

    return Derived(change.dtype, name, widened)


def _copied(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    return to_text(values) if dtype == pa.string() else values.cast(dtype, safe=False)
