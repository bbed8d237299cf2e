"""Tell the state of each date and product from the storage alone, and write nothing."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel, Field

from inference_assets.config.calendar import due_at
from inference_assets.config.features import ENSEMBLE_ID
from inference_assets.engine.sql import is_date
from inference_assets.lake.pins import pinned_versions
from inference_assets.lake.storage import Storage
from inference_assets.lake.unfinished import Unfinished, unfinished_elsewhere, unfinished_here
from inference_assets.steps.attempts import Attempts, AttemptsTable, Row, last_commits
from inference_assets.steps.messages import Report, StatusRequest

State = Literal["published", "stale", "blocked", "failed", "withdrawn", "running", "missing"]
# These are read besides the index. The long columns, such as the profile, are not.
_COLUMNS = ("rejected_rows", "failed_checks", "blocking_checks", "accepted", "reason")
_OF_THE_OUTCOME = ("failed_checks", "blocking_checks", "accepted", "recorded_at")
_DETAILS = {
    "stale": "Its features were counted again, with other rows.",
    "blocked": "A check stopped its {step} step.",
    "failed": "Its {step} step failed, and that run's log says why.",
    "withdrawn": "It was withdrawn.",
}


class DateStatus(BaseModel):
    date: dt.date
    product: str
    state: State
    # Whether the schedule's time for the date has come.
    is_due: bool
    # Readers may have an earlier run's predictions although the last run did not publish. The
    # fields down to `changed_models` describe what they have.
    has_predictions: bool = False
    rows: int | None = None
    rejected_rows: int | None = None
    ensemble_id: str | None = None
    attempt_id: str | None = None
    # The models whose versions differ from those of the last earlier date that is published.
    changed_models: list[str] = Field(default_factory=list)
    # These four describe the last outcome.
    failed_checks: list[str] = Field(default_factory=list)
    blocking_checks: list[str] = Field(default_factory=list)
    accepted: list[str] = Field(default_factory=list)
    recorded_at: dt.datetime | None = None
    # Why a person withdrew the date.
    reason: str | None = None
    # What a person should know of the state, in whole sentences.
    detail: str = ""

    @property
    def needs_attention(self) -> bool:
        return self.is_due and self.state != "published"

    @property
    def other_failed_checks(self) -> list[str]:
        """Those that only warned, or were accepted."""
        return [name for name in self.failed_checks if name not in self.blocking_checks]


def report_states(storage: Storage, request: StatusRequest) -> Report:
    states = read_states(storage, request.dates, request.unfinished)
    return Report(result={"states": states})


def read_states(
    storage: Storage, dates: Sequence[dt.date], unfinished: Sequence[Unfinished] | None = None
) -> list[DateStatus]:
    """Return the states by date, and then in the order of the config's products.

    A step on a cluster is given the `unfinished` steps that the command's own machine can see.
    """
    if not dates:
        return []
    config, attempts = storage.config, AttemptsTable(storage, _COLUMNS)
    here = unfinished_here(config) if unfinished is None else unfinished
    steps = [*here, *unfinished_elsewhere(storage)]
    now = dt.datetime.now(dt.UTC)
    due = {date for date in dates if due_at(config, date) <= now}

    def read(product: str) -> _Product:
        return _Product(storage, product, attempts, dates, steps)

    # Opening a table mostly waits for its files.
    with ThreadPoolExecutor(8 if storage.attempts.deltalake_reads_it else 1) as threads:
        products = list(threads.map(read, config.products))
    states = [product.status(date, date in due) for date in dates for product in products]
    changes = [change for product in products for change in product.ensemble_changes(set(dates))]
    _add_changed_models(storage, states, changes)
    return states


def latest_whole_date(storage: Storage) -> dt.date | None:
    """Find the newest date that every product has published and not withdrawn."""
    attempts = AttemptsTable(storage)

    def published(product: str) -> set[dt.date]:
        rows = last_commits(Attempts(storage, product, attempts).read_only_index())
        return {date for date, row in rows.items() if row["state"] == "published"}

    return max(set.intersection(*map(published, storage.config.products)), default=None)


class _Product:
    """What the storage says of one product's dates."""

    def __init__(
        self,
        storage: Storage,
        name: str,
        attempts: AttemptsTable,
        dates: Sequence[dt.date],
        steps: Sequence[Unfinished],
    ) -> None:
        self._name, self._column = name, storage.config.features.date
        self._table = storage.predictions(name)
        self._counts = self._table.rows_by_date(self._column, min(dates), max(dates))
        rows = Attempts(storage, name, attempts, self._table).read_only_index()
        self._commits, self._last = last_commits(rows), {row["run_date"]: row for row in rows}
        suffix = storage.config.suffix(name)
        self._steps = defaultdict[dt.date, list[Unfinished]](list)
        for step in (each for each in steps if each.suffix == suffix):
            self._steps[step.date].append(step)

    def status(self, date: dt.date, is_due: bool) -> DateStatus:
        last, commit = self._last.get(date), self._commits.get(date)
        readable = self._what_readers_have(date)
        state, details = self._state(date, has_predictions=bool(readable))
        is_withdrawn = commit is not None and commit["state"] == "withdrawn"
        if state == "missing" and not is_due:
            details.append("It is not due yet.")
        elif state != "published" and readable:
            details.append("Readers still have the earlier predictions.")
        elif state != "withdrawn" and is_withdrawn:
            details.append("The earlier predictions were withdrawn.")
        outcome = {name: last[name] for name in _OF_THE_OUTCOME if last and last[name]}
        return DateStatus(
            date=date,
            product=self._name,
            state=state,
            is_due=is_due,
            reason=commit and commit["reason"],
            detail=" ".join(details),
            **readable,
            **outcome,
        )

    def ensemble_changes(self, dates: Collection[dt.date]) -> Iterator[tuple[Row, Row]]:
        """Pair each of the dates with the published one before it, if their ensembles differ."""
        published = (row for row in self._commits.values() if row["state"] == "published")
        for before, row in pairwise(row for row in published if row[ENSEMBLE_ID]):
            if row["run_date"] in dates and row[ENSEMBLE_ID] != before[ENSEMBLE_ID]:
                yield before, row

    def _what_readers_have(self, date: dt.date) -> Row:
        """The table itself is asked, since `prune` or a person may have deleted the rows."""
        commit, count = self._commits.get(date), self._counts[date]
        if commit and commit["state"] == "published":
            if not count and commit["rows"]:
                return {}
            known = {name: commit[name] for name in ("rejected_rows", ENSEMBLE_ID, "attempt_id")}
        elif count:  # An earlier release published it, or a RESTORE brought it back.
            first = self._table.where(is_date(self._column, date)).select([ENSEMBLE_ID]).head(1)
            (known,) = first.to_pylist()
        else:
            return {}
        return {"has_predictions": True, "rows": count, **known}

    def _state(self, date: dt.date, has_predictions: bool) -> tuple[State, list[str]]:
        last = self._last.get(date)
        state: State = last["state"] if last else "published" if has_predictions else "missing"
        # A step ends for a product with its row, and may go on for the others.
        ended_at = last["recorded_at"].timestamp() if last and state != "stale" else 0
        steps = [step for step in self._steps.get(date, ()) if step.seen_at > ended_at]
        if any(step.is_running for step in steps):
            return "running", []
        if steps and state != "withdrawn":  # A run that is refused ends in an error too.
            return "failed", ["Its last run was stopped or killed, or could not start."]
        if state in ("published", "stale") and not has_predictions:
            return "missing", ["It was published, but its predictions have been deleted."]
        step = (last and last["step"]) or "predictions"
        return state, [_DETAILS[state].format(step=step)] if state in _DETAILS else []


def _add_changed_models(
    storage: Storage, states: Sequence[DateStatus], changes: Sequence[tuple[Row, Row]]
) -> None:
    if not changes:
        return
    dates = {row[ENSEMBLE_ID]: row["run_date"] for change in changes for row in change}
    versions = pinned_versions(storage.ensembles, dates)
    by_owner = {(status.date, status.product): status for status in states}
    for before, row in changes:
        old, new = versions.get(before[ENSEMBLE_ID]), versions.get(row[ENSEMBLE_ID])
        if old and new:  # `prune` may have deleted the pins.
            by_owner[row["run_date"], row["product"]].changed_models = [
                f"{name}: {old.get(name, 'none')} to {new.get(name, 'none')}"
                for name in sorted(old.keys() | new.keys())
                if old.get(name) != new.get(name)
            ]
