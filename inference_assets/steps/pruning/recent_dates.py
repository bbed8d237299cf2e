"""Decide which dates are too old to keep the answers that they used."""

import datetime as dt
import time
from collections import Counter

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.schema import Config
from inference_assets.engine.table import Table
from inference_assets.errors import DataError
from inference_assets.lake.answers import USED_AT
from inference_assets.lake.pins import pinned_dates
from inference_assets.lake.storage import Storage
from inference_assets.steps.messages import PruneRequest


def recent_days(config: Config) -> int:
    """A date may be run again for as long as it is watched, or waits for its labels."""
    return config.automation.watch_days + (config.labels.delay_days if config.labels else 0)


def old_uses_by_date(storage: Storage, uses: Table, request: PruneRequest) -> Counter[dt.date]:
    """Count the uses on each date that no product needs any more.

    Each product's days are counted back from its own newest published date. So a product that
    runs seldom keeps its answers, and so does one whose later dates were blocked or killed.
    """
    config, days, before = request.config, recent_days(request.config), request.before
    needed, recent, unpublished = set[dt.date](), set[dt.date](), set[dt.date]()
    for product in _pinned_products(storage.ensembles):
        pinned = set(pinned_dates(storage.ensembles, product=product))
        published = pinned  # A product that has left the config will finish no date.
        if product in config.products:
            table = storage.predictions(product)
            published = set(table.rows_by_date(config.features.date, min(pinned), request.date))
            needed |= {date for date in pinned if date >= max(published, default=date)}
        newest = max(published, default=dt.date.min)
        recent |= {date for date in pinned if (newest - date).days < days}
        unpublished |= pinned - published

    old = Counter[dt.date]()
    for date, count, used_at in _uses_by_date(uses, config.features.date):
        # An old date whose backfill was cut short in the last days will soon be run again.
        is_awaited = date in unpublished and time.time() - used_at / 1e6 < days * 24 * 3600
        is_kept = (date in recent or is_awaited) and not (before and date < before)
        if not (is_kept or date in needed):
            old[date] = count
    return old


def _pinned_products(pins: Table) -> list[str]:
    return [] if pins.is_blank else list(map(str, pins.read().distinct_texts("product", 10**6)))


def _uses_by_date(uses: Table, date_column: str) -> list[tuple[dt.date, int, int]]:
    """List each date with its number of uses, and the time of the last."""
    rows = uses.read()
    if date_column not in (stored := ColumnNames(rows.columns)):
        raise DataError(f"{uses.location} has no date column {date_column!r}. Delete that table.")
    date = stored.resolve(date_column)
    columns = [f"{rows.dialect.quote(date)} AS used_on", USED_AT]
    totals = ["count(*)", f"max({USED_AT})"]
    return rows.select([date, USED_AT]).aggregate(totals, ["used_on"], columns)
