"""Keep a later run from reading an erased person again, without knowing who that was."""

import datetime as dt

from inference_assets.config.schema import Config
from inference_assets.engine.table import Table
from inference_assets.errors import DataError
from inference_assets.lake.census import Census
from inference_assets.lake.erasures import Erasures
from inference_assets.lake.storage import Storage


def check_no_rows_return(erasures: Erasures, census: Census, config: Config, date: dt.date) -> None:
    """A date that lost rows to an erasure may not have more than it was left with."""
    for product, left in erasures.rows_left(date).items():
        if product is not None and product not in config.products:
            continue
        rows = census.keys(product and config.product_value(product)).rows
        if rows > left:
            whose = f" of {product!r}" if product and len(config.products) > 1 else ""
            raise DataError(
                f"An erasure left {date} with {left:,} rows{whose}, but the source has {rows:,}, "
                "so it may still hold those who were erased. Remove them from the source. If the "
                "added rows are other people's, use --land-again (land_again in the Launchpad)."
            )


def adopt_earlier_erasures(storage: Storage, source: Table) -> None:
    """Earlier releases recorded an erasure only in a table's log, which Delta cleans."""
    if (erasures := storage.erasures).source_versions():
        return
    products = storage.config.products
    tables = [*map(storage.predictions, products), *map(storage.rejected, products)]
    if any(table.was_erased_by_an_earlier_release for table in tables):
        erasures.record([], source.version)
