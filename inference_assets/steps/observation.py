"""Look at the source and the registry, and change nothing."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.digest import digest
from inference_assets.engine.types import in_common_types
from inference_assets.errors import DataError, InferenceError
from inference_assets.lake.tally import tally
from inference_assets.sources.dates import dates_in, rows_on
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.messages import (
    DatesRequest,
    RegistryRequest,
    Report,
    Request,
    SourceLook,
    SourceRequest,
    WatchRequest,
)
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.repinning import version_changes


def list_dates(engine: Engine, request: DatesRequest) -> Report:
    rows, name = engine.reader(request.config.features).open_dates(request.date)
    dates = [date.isoformat() for date in dates_in(rows, name, request.since, request.date)]
    return Report(result={"dates": dates})


def fingerprint_source(engine: Engine, request: SourceRequest) -> Report:
    """The data version that `features` would have for each date, were it to run now."""
    found = _fingerprints(engine, request, request.dates)
    return Report(result={date.isoformat(): each for date, each in found.items()})


def watch_source(engine: Engine, request: WatchRequest) -> Report:
    """Look at each date again, and read the rows only of those whose files have changed."""
    reader, looks = engine.reader(request.config.features), {}
    with reader.opening():
        table = reader.delta_table
        versions = {d: table.stamp(d) if table else reader.version(d) for d in request.earlier}
    stamps = {date: None if each is None else digest(each) for date, each in versions.items()}
    for date, look in request.earlier.items():
        if look and look.stamp and look.stamp == stamps[date]:
            looks[date] = look
    moved = [date for date in request.earlier if date not in looks]
    for date, fingerprint in _fingerprints(engine, request, moved).items():
        looks[date] = SourceLook(stamp=stamps[date], fingerprint=fingerprint)
    return Report(result={date.isoformat(): look.model_dump() for date, look in looks.items()})


def _fingerprints(engine: Engine, request: Request, dates: Sequence[dt.date]) -> dict[dt.date, str]:
    if not dates:
        return {}
    features, stored = request.config.features, FeatureTable(engine, request.config, request.date)
    landed = stored.table.types if stored.is_landed else {}
    texts = ColumnNames(name for name, dtype in landed.items() if dtype == pa.string())
    reader = replace(engine.reader(features), as_text=texts)
    shared = None if features.source.sql else reader.open_for_models(request.date)

    def fingerprint(date: dt.date) -> str:
        source = reader.open_for_models(date) if shared is None else shared
        rows = rows_on(source, features, date)
        if stored.is_landed:  # A hash depends on the columns' types and names.
            types = ColumnNames(rows.columns).rekey(landed)
            with suppress(DataError):  # Landing the date will say why it cannot land.
                rows = rows.with_columns(reader.casts(rows, types))
            rows = ColumnNames(features.output_columns, landed).rename(in_common_types(rows, types))
        return tally(rows).id

    return {date: fingerprint(date) for date in dates}


def find_moved_aliases(engine: Engine, request: RegistryRequest) -> Report:
    """Compare what the members name now with what was last pinned."""
    config, models = request.config, Ensembles(engine, request.config, request.date)
    ids, moved, problems = {}, [], []
    for product in config.products:
        try:
            now = models.resolved(product)
        except InferenceError as error:  # it would fail this product's next new date, and no other
            problems.append(f"Product {product}: {error}")
            continue
        ids[product], date = now.id, request.pinned_dates.get(product)
        if pinned := date and Ensembles(engine, config, date).pinned(product):
            moved += [
                f"{product} on {date}: {name} is pinned at version {was}, and is now {named}"
                for name, was, named in version_changes(pinned, now)
            ]
    result = {"moved": moved, "problems": problems, "ensemble_ids": ids}
    return Report(data_version=digest(ids), result=result)
