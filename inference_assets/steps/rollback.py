"""Choose the ensemble that each date of a rollback goes back to. The pinning step pins it."""

import datetime as dt
from collections.abc import Iterator
from itertools import chain

from inference_assets.engine.sql import is_date
from inference_assets.errors import DataError
from inference_assets.lake.pins import Owner, Pin, pinned_dates, pins_on
from inference_assets.models.registry.manifest import Manifest
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.messages import Report, RollbackRequest
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.repinning import version_changes


def choose_ensembles(engine: Engine, request: RollbackRequest) -> Report:
    """For each date that has a pin: the ids before and after, and the versions that differ."""
    history, chosen = _History(engine, request), {}
    if not (dates := [date for date in request.dates if history.of(date)]):
        raise DataError(
            f"Nothing was pinned for {request.product!r} on those dates, so there is nothing to "
            "roll back. Check --date."
        )
    models = Ensembles(engine, request.config, dates[-1])
    given = request.ensemble and models.with_id(request.product, request.ensemble)
    for date in dates:
        present = history.of(date)[-1]
        # A date that was rolled back stays there, so the command is safe to repeat after a kill.
        earlier = None if given or present.rolled_back_from else next(history.earlier(date), None)
        target = given or earlier
        if not (target or present.rolled_back_from):
            raise DataError(
                f"{request.product!r} had no other ensemble than {present.manifest.id} up to "
                f"{date}, so nothing was changed. Name one with --ensemble, or point the members "
                "at other versions and run the date with --refresh-models."
            )
        target = history.chosen[date] = target or present.manifest
        changes = list(version_changes(present.manifest, target))
        ids = {"from": present.manifest.id, "to": target.id}
        chosen[str(date)] = {**ids, "changes": changes, "is_landed": history.is_landed(date)}
    return Report(result=chosen)


class _History:
    def __init__(self, engine: Engine, request: RollbackRequest) -> None:
        storage, self._product = engine.storage(request.config), request.product
        self._table = storage.ensembles
        self._date_column = request.config.features.date
        self._features = FeatureTable(engine, request.config, request.date)
        self._dates = pinned_dates(self._table, product=request.product)
        self._pins: dict[dt.date, list[Pin]] = {}
        self.chosen: dict[dt.date, Manifest] = {}

    def of(self, date: dt.date) -> list[Pin]:
        if date in self._dates and date not in self._pins:
            self._pins[date] = pins_on(self._table, date).get(Owner(self._product), [])
        return self._pins.get(date, [])

    def is_landed(self, date: dt.date) -> bool:
        on_date = is_date(self._date_column, date)
        return self._features.is_landed and self._features.table.has_rows(on_date)

    def earlier(self, date: dt.date) -> Iterator[Manifest]:
        """Yield the other ensembles, newest first, but none that the date was rolled back from.

        An earlier date of the range counts with what was chosen for it, as it would if the command
        had been killed after that date and repeated.
        """
        own = self.of(date)
        left = {own[-1].manifest.id, *(pin.rolled_back_from for pin in own)}
        days = (day for day in reversed(self._dates) if day < date and self.of(day))
        before = (self.chosen.get(day) or self.of(day)[-1].manifest for day in days)
        candidates = chain((pin.manifest for pin in reversed(own)), before)
        return (manifest for manifest in candidates if manifest.id not in left)
