"""One date's rows of a table, whichever type its date column has."""

import datetime as dt
from collections.abc import Sequence

import pyarrow as pa

from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.errors import DataError, did_you_mean, some_of
from inference_assets.sources.date_spellings import fitting_patterns, how_to_read

ISO_DATE = r"^\s*(\d{4}-\d\d?-\d\d?)(?:$|[T\s])"
AFTER_MIDNIGHT = r"^\s*[\d-]+[T\s]+[0:.]*[1-9]"
BAD_DATE = "a bad date stopped the read"


def refuse_twins(names: Sequence[str]) -> None:
    if len(set(folded := [name.casefold() for name in names])) < len(names):
        twins = [name for name in names if folded.count(name.casefold()) > 1]
        raise DataError(f"The source's columns {some_of(twins)} share a name. Rename one.")


def with_configured_columns(rows: Frame, features: Features) -> Frame:
    """A table ignores case, so spell the configured columns as the config does."""
    refuse_twins(names := rows.columns)
    by_folded = {name.casefold(): name for name in names}
    added = features.date if features.date_column is None else None
    wanted = [name for name in features.output_columns if name != added]
    for name in wanted:
        if name.casefold() not in by_folded:
            raise _no_such_column(name, names)
    renames = {by_folded[name.casefold()]: name for name in wanted}
    return rows.rename({old: new for old, new in renames.items() if old != new})


def require_dates(rows: Frame, name: str) -> None:
    kind = type_name(rows.types[name])
    if kind.split()[0] not in ("date", "timestamp", "timestamp_ntz", "string"):  # or a collation
        raise DataError(
            f"The date column {name!r} is {kind}. It must be a date, a timestamp or "
            f"text like 2026-01-31. {how_to_read(fitting_patterns(rows, name))}"
        )


def rows_on(rows: Frame, features: Features, date: dt.date) -> Frame:
    """The date's rows, with the date column as a date."""
    rows = with_configured_columns(rows, features)
    if features.date_column is not None:
        rows = _within(rows, features.date, date, date)
    return stamped(rows, features, date)


def stamped(rows: Frame, features: Features, date: dt.date) -> Frame:
    """A column of dates stays. With a literal, Spark would compile each date's queries anew."""
    if features.date_column and rows.types[features.date] == pa.date32():
        return rows
    return rows.with_columns({features.date: pa.scalar(date)})


def dates_in(rows: Frame, name: str, first: dt.date, last: dt.date) -> list[dt.date]:
    """The dates from `first` to `last` that have rows, oldest first."""
    return sorted(_within(rows, name, first, last).distinct_dates(name))


def refuse_to_restamp(rows: Frame, features: Features) -> None:
    """A source with several dates in RunDate is not one date's rows, whatever the config says."""
    for name in () if features.date_column else rows.columns:
        if name.casefold() == features.date.casefold() and len(rows.distinct_texts(name, 2)) > 1:
            raise DataError(
                f"The source has several dates in {features.date}, and all would be scored as "
                f"one. Set features.date_column to {features.date}, or drop that column."
            )


def has_times(rows: Frame, features: Features, date: dt.date) -> bool:
    if features.date_column is None:
        return False
    own = _within(with_configured_columns(rows, features), features.date, date, date)
    return not own.where_has_time(features.date).is_empty()


def times_are_cut(features: Features, user: str) -> DataError:
    """Only the date is kept, which would merge keys and mislead a model."""
    return DataError(
        f"{features.date!r} has a time of day, which {user} needs, but the date column is cut "
        "to its date. Add a column with only the date, in a SQL source for instance, and make "
        "that features.date_column."
    )


def count_undated(rows: Frame, features: Features) -> int:
    """Rows with a null or blank date, which no run scores. Other text must be an ISO date."""
    if features.date_column is None:
        return 0
    require_dates(rows := with_configured_columns(rows, features), features.date)
    count, example = rows.count_undated(features.date)
    if example is not None and example.strip():
        raise DataError(
            f"The date column {features.date!r} holds {example!r}, which is not a date like "
            f"2026-01-31. {how_to_read(fitting_patterns(rows, features.date))}"
        )
    return count


def _within(rows: Frame, name: str, first: dt.date, last: dt.date) -> Frame:
    require_dates(rows, name)
    return rows.where_date_between(name, first, last)


def _no_such_column(name: str, columns: Sequence[str]) -> DataError:
    remedy = did_you_mean(name, columns) or f" Its columns are {some_of(columns, 20)}."
    return DataError(f"The source has no column {name!r}, which `features` names.{remedy}")
