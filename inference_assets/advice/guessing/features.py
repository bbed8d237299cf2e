"""Look at a source that has no config yet, and guess its `features` section."""

import datetime as dt
from dataclasses import dataclass

from inference_assets.advice.guessing import columns as column_guess
from inference_assets.config.features import Features, Source
from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError
from inference_assets.sources.date_spellings import with_date_pattern
from inference_assets.sources.dates import dates_in, reject_bad_dates, rows_on
from inference_assets.steps.engine import Engine

# Stands for the key until there is one.
NO_KEY = "YOUR_KEY_COLUMN"


@dataclass(frozen=True)
class Guesses:
    features: Features
    first_date: dt.date
    last_date: dt.date
    products: tuple[str, ...] = ()
    # What the source has, and how many rows the key was tried on.
    columns: tuple[str, ...] = ()
    rows_seen: int = 0
    # A column that is named like the date, and holds none.
    unread_date: str | None = None


def guess_features(engine: Engine, source: Source, today: dt.date, by_product: bool) -> Guesses:
    """Without `by_product`, every product scores every row, and no column names them."""
    reader = engine.reader(Features(source=source, key=(NO_KEY,)))
    with reader.opening():
        features = reader.guess(today)
    rows = engine.reader(features).open(today)
    if features.key != (NO_KEY,):  # the format has its own
        return Guesses(features, today, today, columns=tuple(rows.columns))
    if rows.is_empty():
        raise DataError(f"{source.path or source.table} has no rows. Name a source that has some.")
    columns, first, last = tuple(rows.columns), today, today

    sample = column_guess.sample_as_text(rows)
    if date := column_guess.guess_date(rows, sample, reader.takes_date_patterns):
        features = features.model_copy(update={"date_column": date})
        if reader.takes_date_patterns and (dated := with_date_pattern(rows, features)) != features:
            features, rows = dated, engine.reader(dated).open(today)
        only_dated = features.model_copy(update={"key": ()})
        first, last = _date_range(rows, only_dated, today)
        sample = column_guess.sample_as_text(rows_on(rows, only_dated, last)).drop(columns=date)

    product, split = column_guess.guess_slices(rows, sample) if by_product else (None, None)
    products = column_guess.product_values(rows, product) if product else []
    slices = {"product_column": product, "split_column": split} if products else {}
    key = column_guess.guess_key(sample, [name for name in slices.values() if name])
    features = features.model_copy(update={**slices, "key": tuple(key or [NO_KEY])})
    unread = None if date else next(filter(column_guess.is_run_date, columns), None)
    return Guesses(features, first, last, tuple(products), columns, len(sample), unread)


def _date_range(rows: Frame, features: Features, today: dt.date) -> tuple[dt.date, dt.date]:
    reject_bad_dates(rows, features)
    dates = dates_in(rows, features.date, dt.date(1970, 1, 1), today)
    if not dates:
        raise DataError(
            f"{features.date!r} seems to be the date column, but has no date from 1970 to today, "
            "and a run cannot score the future. Rename it if it is only a feature."
        )
    return dates[0], dates[-1]
