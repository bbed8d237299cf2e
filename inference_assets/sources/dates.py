"""The rules for a date column, which may hold dates, timestamps or text."""

import datetime as dt

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.engine.changes import Copy, Parse, Replace
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.errors import DataError
from inference_assets.sources.columns import with_configured_columns
from inference_assets.sources.date_spellings import fitting_patterns, how_to_read

# Text holds a date if it starts with an ISO one. Other text is emptied, and so reads as null.
_LEADING_DATE = r"(?s)^(?:\s*(\d{4}-\d\d?-\d\d?)(?:$|[T\s]))?.*"
TEXT_AS_DATE = Parse(pa.date32(), steps=(Replace("", r"\1", _LEADING_DATE),))
AFTER_MIDNIGHT = r"^\s*[\d-]+[T\s]+[0:.]*[1-9]"
NOT_BLANK = r"\S"
BAD_DATE = "a bad date stopped the read"


def rows_on(rows: Frame, features: Features, date: dt.date) -> Frame:
    """Return the date's rows, with the date column as a date."""
    rows = with_configured_columns(rows, features)
    if features.date_column is not None:
        rows = _within(rows, features.date, date, date)
    return with_run_date(rows, features, date)


def with_run_date(rows: Frame, features: Features, date: dt.date) -> Frame:
    """A column of dates stays. With a literal, Spark would compile each date's queries anew."""
    if features.date_column and rows.types[features.date] == pa.date32():
        return rows
    return rows.with_columns({features.date: pa.scalar(date)})


def dates_in(rows: Frame, name: str, first: dt.date, last: dt.date) -> list[dt.date]:
    """Return the dates from `first` to `last` that have rows, oldest first."""
    found = _only_dates(_within(rows, name, first, last), name).group_counts()
    return sorted(set(found.column(0).to_pylist()))


def count_undated(rows: Frame, features: Features) -> int:
    """Count the rows with a null or blank date, which no run scores."""
    if features.date_column is None:
        return 0
    reject_bad_dates(rows, features)
    dates = _only_dates(with_configured_columns(rows, features), features.date)
    return sum(dates.where_null(features.date).group_counts().column(1).to_pylist())


def has_times(rows: Frame, features: Features, date: dt.date) -> bool:
    """Return whether any of the date's rows has a time of day other than midnight."""
    name = features.date
    rows = with_configured_columns(rows, features)
    if features.date_column is None or rows.types[name] == pa.date32():
        return False
    return bool(_within(rows, name, date, date).greatest_text(name, AFTER_MIDNIGHT))


def time_of_day_error(features: Features, user: str) -> DataError:
    """Only the date is kept, which would merge keys and mislead a model."""
    return DataError(
        f"{features.date!r} has a time of day, which {user} needs, but the date column is cut "
        "to its date. Add a column with only the date, in a SQL source for instance, and make "
        "that features.date_column."
    )


def check_date_type(rows: Frame, name: str) -> None:
    kind = type_name(rows.types[name])
    if kind.split()[0] not in ("date", "timestamp", "timestamp_ntz", "string"):  # or a collation
        raise DataError(
            f"The date column {name!r} is {kind}. It must be a date, a timestamp or "
            f"text like 2026-01-31. {how_to_read(fitting_patterns(rows, name))}"
        )


def reject_bad_dates(rows: Frame, features: Features) -> None:
    """Text in the date column must be blank or a date. Only such a column takes a pass."""
    if (name := features.date_column) is None:
        return
    check_date_type(rows := with_configured_columns(rows, features), name)
    if pa.types.is_temporal(rows.types[name]):
        return
    if example := rows.where_unparsed(name, TEXT_AS_DATE).greatest_text(name, NOT_BLANK):
        raise DataError(
            f"The date column {name!r} holds {example!r}, which is not a date like "
            f"2026-01-31. {how_to_read(fitting_patterns(rows, name))}"
        )


def reject_several_run_dates(rows: Frame, features: Features) -> None:
    """A source with several dates in RunDate is not one date's rows, whatever the config says."""
    name = ColumnNames(rows.columns).resolve(features.date)
    if not features.date_column and name in rows.columns and len(rows.distinct_texts(name, 2)) > 1:
        raise DataError(
            f"The source has several dates in {features.date}, and all would be scored as "
            f"one. Set features.date_column to {features.date}, or drop that column."
        )


def _within(rows: Frame, name: str, first: dt.date, last: dt.date) -> Frame:
    check_date_type(rows, name)
    return rows.where_date_between(name, first, last)


def _only_dates(rows: Frame, name: str) -> Frame:
    """Return just that column, as dates."""
    change = Copy(name, pa.date32()) if pa.types.is_temporal(rows.types[name]) else TEXT_AS_DATE
    return rows.select([name]).with_columns({name: change})
