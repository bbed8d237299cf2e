"""Find some keys' rows in one table, and remove them with every trace that they left in it."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import DateCounts, Table
from inference_assets.errors import DataError
from inference_assets.lake.erasures import ErasedDate
from inference_assets.steps.attempts import RECORD
from inference_assets.steps.keys import Keys, TypedKeys, typed_keys

# These facts of a commit's note sum up rows, and so may hold a value of an erased one.
_FACTS_OF_ROWS = (RECORD, "profile", "warnings")


@dataclass(frozen=True)
class Matches:
    """What one table holds of the keys."""

    table: Table
    # The keys that it holds, in its own types, and their positions in what the user gave.
    keys: pa.Table
    positions: set[int]
    date_column: str
    matched_by_date: Counter[dt.date]
    all_by_date: Counter[dt.date]
    # For each date, the rows of the key that has the most.
    most_rows_a_key: Counter[dt.date]

    def delete(self) -> None:
        """Check the result too, while the version before it can still be restored."""
        if not self.matched_by_date:
            return
        table, version = self.table, self.table.version
        counts = {
            date: DateCounts(self.all_by_date[date], matched)
            for date, matched in sorted(self.matched_by_date.items())
        }
        table.erase(self.keys, self.date_column, counts)
        rows = table.read()
        expected = self.all_by_date - self.matched_by_date
        still_there = _rows_by_date(rows.where_key_in(self.keys), self.date_column)
        if still_there or _rows_by_date(rows, self.date_column) != expected:
            raise DataError(
                f"It does not have the {expected.total():,} rows that the erasure should leave, so "
                f"its old files were kept, and version {version} can be restored. Stop whatever "
                "else writes to it, and erase again."
            )


def find_matches(table: Table, keys: Keys, features: Features) -> Matches:
    types = table.types
    stored = ColumnNames(types)
    if lacking := [name for name in (*keys, features.date) if name not in stored]:
        raise DataError(
            f"It has no column {lacking[0]!r}, so the rows cannot be found. Erase them by the key "
            "that it was written with, or delete the table."
        )
    typed = typed_keys(keys, types, features.timezone)
    return find_typed_matches(table, typed, stored.resolve(features.date))


def find_typed_matches(table: Table, typed: TypedKeys, date: str) -> Matches:
    rows, names = table.read(), typed.values.column_names
    found = rows.where_key_in(typed.values).select(dict.fromkeys([*names, date])).group_counts()
    # The engine's idea of equality is checked against the exact values before anything is deleted.
    named = list(_exact(typed.values))
    matched = set(_exact(found.select(names).cast(typed.values.schema)))
    if not matched <= set(named):
        raise DataError(
            "Rows with other keys match too, as they do under a collation that ignores case, so "
            "none was erased here. Name those keys as well, or delete the rows by hand."
        )
    held = {key: at for at, key in enumerate(named) if key in matched}
    return Matches(
        table,
        typed.values.take(pa.array(held.values(), pa.int64())),
        {position for position, key in zip(typed.positions, named, strict=True) if key in matched},
        date,
        _summed_by_date(found, date),
        _rows_by_date(rows, date),
        _largest_by_date(found, date),
    )


def erased_dates(product: str | None, tables: Sequence[Matches]) -> Iterator[ErasedDate]:
    """For the tables that together hold a product's rows, or with None all rows."""
    matched = sum((each.matched_by_date for each in tables), Counter[dt.date]())
    for date, count in sorted(matched.items()):
        total = sum(each.all_by_date[date] for each in tables)
        yield ErasedDate(date, product, count, total - count)


def remove_traces(table: Table) -> bool:
    """Remove the old files, the change data and the old log. Returns whether the log is clean.

    This is done even where no row matched, since an old version may hold the key.
    """
    with table.lock():
        is_blank = table.is_blank
        table.purge()
        table.remove_drafts()
        table.vacuum(at_once=True)
        return is_blank or table.cut_log(without_facts=_FACTS_OF_ROWS)


def _exact(keys: pa.Table) -> Iterator[str]:
    return map(repr, keys.to_pylist())


def _rows_by_date(rows: Frame, date_column: str) -> Counter[dt.date]:
    return _summed_by_date(rows.select([date_column]).group_counts(), date_column)


def _summed_by_date(groups: pa.Table, date_column: str) -> Counter[dt.date]:
    counts = Counter[dt.date]()
    for date, size in _dates_and_sizes(groups, date_column):
        counts[date] += size
    return counts


def _largest_by_date(groups: pa.Table, date_column: str) -> Counter[dt.date]:
    largest = Counter[dt.date]()
    for date, size in _dates_and_sizes(groups, date_column):
        largest[date] = max(largest[date], size)
    return largest


def _dates_and_sizes(groups: pa.Table, date_column: str) -> Iterator[tuple[dt.date, int]]:
    return zip(groups[date_column].to_pylist(), groups.columns[-1].to_pylist(), strict=True)
