"""Replace a date's predictions with audited rows, in one commit."""

import datetime as dt
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from inference_assets.config.features import ATTEMPT_ID, ENSEMBLE_ID, PREDICTION, REASON
from inference_assets.engine.files import data_files, replace_with_files
from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.steps.predictions.audit import Audit
from inference_assets.steps.predictions.labels import LABEL
from inference_assets.steps.predictions.staging import SCORED, Staging


@dataclass(frozen=True)
class Attempt:
    """One product and date, scored from certain rows by a certain ensemble."""

    predictions: Table
    rejects: Table
    date_column: str
    date: dt.date
    ensemble_id: str
    # Identifies the rows, the ensemble and the output columns.
    work_id: str
    # Differs from the published attempt's id, so its rejected rows survive until we commit.
    id: str
    # The columns that only a scored row has, besides the prediction.
    details: tuple[str, ...] = ()

    def publish(self, staging: Staging, audited: Audit, **facts: object) -> None:
        """The rejected rows are written first. They count once the predictions' commit names us."""
        rows = staging.read().where_null(TASK_RECORD).drop(TASK_RECORD, LABEL)
        rows = rows.with_columns({ENSEMBLE_ID: pa.scalar(self.ensemble_id)})
        as_staged = rows.where_null(REASON).drop(REASON)
        scored = self.predictions.prepare(as_staged, [self.date_column], on_conflict="text")
        if audited.rejected or not self.rejects.exists:
            rejected = rows.where_null(REASON, False).drop(PREDICTION, *self.details)
            rejected = rejected.with_columns({ATTEMPT_ID: pa.scalar(self.id)})
            rejected = self.rejects.prepare(rejected, [self.date_column], on_conflict="text")
            if audited.rejected:
                self.rejects.replace(rejected, f"{self._on_date} AND {ATTEMPT_ID} = '{self.id}'")
        note = Note(date=self.date, attempt_id=self.id, facts=facts)
        files = _publishable_files(staging.table, as_staged.columns, audited.scored)
        about = files, as_staged.types, self.date_column, note
        if not (files and replace_with_files(self.predictions, *about)):
            self.predictions.replace(scored, self._on_date, note)

    def is_published(self) -> bool:
        """Ask the table, since a write that raised or was cancelled may have committed first."""

        def last_attempt() -> str | None:
            self.predictions.refresh()
            note = self.predictions.last_note(self.date)
            return note.attempt_id if note else None

        # A stop cancels every Spark job of the step's own thread, and would cancel this one too.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(last_attempt).result() == self.id

    def delete_other_rejects(self) -> None:
        """Safe to repeat, so the next run finishes it after a crash."""
        if self.rejects.has_rows(others := f"{self._on_date} AND {ATTEMPT_ID} != '{self.id}'"):
            self.rejects.delete(others)

    def published_rows(self) -> Frame | None:
        """What the attempt published, shaped as it was staged, or None if a table is gone."""
        if not (self.predictions.exists and self.rejects.exists):
            return None
        own = f"{self._on_date} AND {ENSEMBLE_ID} = '{self.ensemble_id}'"
        nothing = pa.scalar(None, pa.string())
        rows = self.predictions.where(own).with_columns({REASON: nothing})
        if not self.rejects.is_blank:
            rows = rows.union(self.rejects.where(f"{own} AND {ATTEMPT_ID} = '{self.id}'"))
        return rows.with_columns({TASK_RECORD: nothing})

    @property
    def _on_date(self) -> str:
        return is_date(self.date_column, self.date)


def _publishable_files(
    staged: Table, columns: Sequence[str], row_count: int
) -> dict[str, pq.FileMetaData]:
    """Find the staged files that are the predictions as they stand, if there are such.

    A label or a challenger's column must not reach the predictions' files, even unlisted.
    """
    files = data_files(staged, SCORED) if staged.deltalake_reads_it else {}
    for footer in files.values():
        held = {*footer.schema.to_arrow_schema().names} - {REASON, TASK_RECORD}
        if ENSEMBLE_ID not in held or not held <= {*columns}:
            return {}
    return files if sum(footer.num_rows for footer in files.values()) == row_count else {}
