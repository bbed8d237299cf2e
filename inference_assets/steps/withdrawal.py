"""Take a date's predictions away from readers, and record why."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from inference_assets.config.features import ENSEMBLE_ID
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.errors import DataError
from inference_assets.lake.evaluations import delete_evaluation
from inference_assets.lake.storage import Storage
from inference_assets.steps.attempts import (
    RECORD,
    AttemptRecord,
    Attempts,
    last_commit,
    last_published,
)
from inference_assets.steps.messages import Report, WithdrawRequest


def withdraw(storage: Storage, request: WithdrawRequest) -> Report:
    """Return the rows that each product had. One that was withdrawn before has 0."""
    found, date = {}, request.date
    for product in request.products:
        # A run that scores the date holds the first lock, and so ends first.
        with storage.staging(product, date).lock(), storage.withdrawing(product, date):
            own = _Withdrawal(storage, product, date)
            if own.rows or was_withdrawn(storage, product, date):
                found[product] = own.rows
                if request.deletes:
                    own.carry_out(request.reason)
    return Report(result=found)


@contextmanager
def while_published(storage: Storage, product: str, date: dt.date) -> Iterator[None]:
    """Guard a write of what a withdrawal deletes, which may have come since the step began."""
    with storage.withdrawing(product, date):
        if not storage.predictions(product).has_rows(is_date(storage.config.features.date, date)):
            raise DataError(why_no_predictions(storage, product, date))
        yield


def was_withdrawn(storage: Storage, product: str, date: dt.date) -> bool:
    last = last_commit(storage, product, date)
    return last is not None and last["state"] == "withdrawn"


def why_no_predictions(storage: Storage, product: str, date: dt.date) -> str:
    """Explain a date that has no rows in the product's table."""
    if was_withdrawn(storage, product, date):
        return f"{product!r} was withdrawn for {date}. `inference-assets status` says why."
    return (
        f"{product!r} has no predictions for {date}. Run that date first. If it has run, "
        f"`inference-assets status --date {date}` says what stopped it."
    )


class _Withdrawal:
    def __init__(self, storage: Storage, product: str, date: dt.date) -> None:
        self._storage, self._product, self._date = storage, product, date
        self._column = storage.config.features.date
        self._on_date = is_date(self._column, date)
        self._predictions = storage.predictions(product)
        self._attempts = Attempts(storage, product, predictions=self._predictions)
        self.rows = self._predictions.rows_by_date(self._column, date, date)[date]

    def carry_out(self, reason: str | None) -> None:
        """Each part is safe to repeat, so the same command finishes what a kill interrupted.

        What a run can make again goes first. The rejected rows go last, since a date that is still
        published is not whole without them.
        """
        storage, product, date = self._storage, self._product, self._date
        self._attempts.catch_up()
        storage.staging(product, date).drop()  # Its challengers would pass for published.
        delete_evaluation(storage, product, date)
        self._delete_from(storage.challengers(product))
        if self.rows:
            # The reason may name a person, and an erasure cannot clean a catalog's commit log.
            record = self._record()
            note = Note(date=date, attempt_id=str(record.attempt_id), facts={RECORD: record})
            no_rows = self._predictions.where(is_date(self._column, dt.date.min))
            self._predictions.replace(no_rows, self._on_date, note)
            self._attempts.add(record.model_copy(update={"reason": reason}))
        elif reason:
            self._add_reason(reason)
        self._delete_from(storage.rejected(product))

    def _add_reason(self, reason: str) -> None:
        """A kill just after the commit leaves a withdrawal that has none."""
        records = self._attempts.between(self._date, self._date)
        last = [record for record in records if record.state == "withdrawn"][-1]
        if last.reason != reason:
            self._attempts.add(last.repeated().model_copy(update={"reason": reason}))

    def _record(self) -> AttemptRecord:
        """Identify the rows and the models, which a run is not to publish again."""
        date = self._date
        if published := last_published(self._attempts.between(date, date)).get(date):
            known = published.model_dump(include={"rows", "fingerprint", "hashing"})
        else:  # An earlier release published it, and Delta has cleaned that commit since.
            rejects = self._storage.rejected(self._product).rows_by_date(self._column, date, date)
            known = {"rows": self.rows + rejects[date]}
        return AttemptRecord(
            run_date=date,
            product=self._product,
            state="withdrawn",
            ensemble_id=self._predictions.where(self._on_date).distinct_texts(ENSEMBLE_ID, 1)[0],
            attempt_id=uuid4().hex,
            **known,
        )

    def _delete_from(self, table: Table) -> None:
        if table.has_rows(self._on_date):
            table.delete(self._on_date)
