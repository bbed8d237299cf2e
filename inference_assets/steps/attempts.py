"""The `attempts` table: one row for each outcome of a date and product.

The predictions' commit is the moment of publishing, and its row follows. That commit's note holds
the row too, so the next run writes one that a kill left out. The table then outlives Delta's log.
A withdrawal is committed and recorded in the same way.
"""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from threading import RLock
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, Field
from pydantic_core import from_json

from inference_assets.engine.notes import Note
from inference_assets.engine.table import Table
from inference_assets.lake.census import Census
from inference_assets.lake.pins import champions_over_time
from inference_assets.lake.small_table import Filter, SmallTable
from inference_assets.lake.storage import Storage
from inference_assets.steps.gate.profile import Profile, Published
from inference_assets.steps.messages import Check

# The key of the row among the facts of a commit's note.
RECORD = "record"
# Format 2 added withdrawals, which a release that knows only format 1 would publish again.
FORMAT_VERSION = 2
# The last of a date's rows with one of these states tells what readers have.
COMMITTED = ("published", "withdrawn")
_SCHEMA = pa.schema(
    {
        "run_date": pa.date32(),
        "product": pa.string(),
        "state": pa.string(),
        "recorded_at": pa.timestamp("us", "UTC"),
        "rows": pa.int64(),
        "rejected_rows": pa.int64(),
        "seconds": pa.float64(),
        "failed_checks": pa.list_(pa.string()),
        "accepted": pa.list_(pa.string()),
        "warnings": pa.list_(pa.string()),
        "ensemble_id": pa.string(),
        "attempt_id": pa.string(),
        "work_id": pa.string(),
        "fingerprint": pa.string(),
        "other_rows": pa.string(),
        "checks": pa.string(),
        "profile": pa.string(),
        "format_version": pa.int32(),
        # A table that holds only rows of format 1 lacks the columns below.
        **dict.fromkeys(("hashing", "step", "reason"), pa.string()),
        "resumed_rows": pa.int64(),
        "blocking_checks": pa.list_(pa.string()),
    }
)
_JSON_COLUMNS = ("other_rows", "checks", "profile")
_INDEX_COLUMNS = ["run_date", "product", "state", "recorded_at", "format_version"]
_INDEX_COLUMNS += ["attempt_id", "ensemble_id", "work_id", "step"]
_INDEX_COLUMNS += ["rows", "fingerprint", "hashing"]
_EVERY_ROW: Filter = "run_date", ">=", dt.date.min
_PROFILES_KEPT = 512
# Each run records the commits before its own, so a row that a kill left out is among the last few.
_NEWEST_COMMITS = 16
Row = dict[str, Any]


class AttemptRecord(BaseModel):
    run_date: dt.date
    product: str
    state: Literal["published", "stale", "blocked", "failed", "withdrawn"]
    recorded_at: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC))
    # The product's rows in the source, whether or not they were scored.
    rows: int | None = None
    rejected_rows: int | None = None
    # The rows that the config's other products had, which tell a holiday from a fault.
    other_rows: dict[str, int] = {}
    seconds: float | None = None
    # The rows that an earlier attempt had staged, and which `seconds` therefore leaves out.
    resumed_rows: int | None = None
    accepted: list[str] = []
    warnings: list[str] = []
    ensemble_id: str | None = None
    attempt_id: str | None = None
    # Identifies the rows, the ensemble and the output columns. Without it a date is scored again.
    work_id: str | None = None
    # Identifies the product's rows alone.
    fingerprint: str | None = None
    # The verdicts, before `quality.checks` and `--accept` were applied.
    checks: list[Check] = []
    # The checks that stopped the date, once those were applied.
    blocking_checks: list[str] | None = None
    profile: Profile | None = None
    # The engine whose hashes the fingerprint adds up.
    hashing: str | None = None
    # The step that had this outcome, if it came before the predictions'.
    step: str | None = None
    # Why a person withdrew the date.
    reason: str | None = None

    @property
    def failed_checks(self) -> list[str]:
        return [check.name for check in self.checks if not check.passed]

    def repeated(self) -> Self:
        """Make a later row which says that this outcome holds again."""
        return self.model_copy(update={"recorded_at": dt.datetime.now(dt.UTC)})

    def to_row(self) -> Row:
        row = self.model_dump()
        row |= {name: json.dumps(row[name]) if row[name] else None for name in _JSON_COLUMNS}
        return row | {"failed_checks": self.failed_checks, "format_version": FORMAT_VERSION}

    @classmethod
    def from_row(cls, row: Row) -> Self:
        parse = dict.fromkeys(_JSON_COLUMNS, from_json) | {"profile": _parsed_profile}
        parsed = {name: parse[name](row[name]) for name in _JSON_COLUMNS if row[name]}
        return cls(**{name: row[name] for name in row if name not in _JSON_COLUMNS}, **parsed)


class AttemptsTable:
    """The table as one step sees it. The step's products share its handle and its index."""

    def __init__(self, storage: Storage, more_columns: Sequence[str] = ()) -> None:
        self._columns = [*_INDEX_COLUMNS, *more_columns]
        self._table, self._turn = SmallTable(storage.attempts, FORMAT_VERSION), RLock()
        self._index: dict[str, list[Row]] | None = None

    def index(self, product: str) -> list[Row]:
        """Return the ids and states of a product's rows, as they were when this was first asked."""
        with self._turn:
            if self._index is None:
                self._table.check_is_ours()
                index = defaultdict(list)
                for row in self._read([_EVERY_ROW], self._columns):
                    index[row["product"]].append(row)
                self._index = index
            return self._index[product]

    def between(self, product: str, first: dt.date, last: dt.date) -> list[AttemptRecord]:
        filters: list[Filter] = [("product", "=", product)]
        filters += [("run_date", ">=", first), ("run_date", "<=", last)]
        return list(map(AttemptRecord.from_row, self._read(filters, _SCHEMA.names)))

    def add(self, records: Sequence[AttemptRecord]) -> None:
        with self._turn:
            self._table.append(_as_rows(records), partition_by=["product"])

    @contextmanager
    def repairing(self) -> Iterator[None]:
        """Hold the table's lock, and read the index anew, both inside and afterwards."""
        with self._turn, self._table.table.lock():
            self._table.refresh()
            self._index = None
            yield
            self._index = None

    def _read(self, filters: Sequence[Filter], columns: Sequence[str]) -> list[Row]:
        """The rows come oldest first."""
        with self._turn:
            rows = self._table.read(filters, columns)
        return sorted(rows, key=lambda row: row["recorded_at"])


class Attempts:
    """One product's rows of the table, with any that only the predictions' commits held."""

    def __init__(
        self,
        storage: Storage,
        product: str,
        table: AttemptsTable | None = None,
        predictions: Table | None = None,
    ) -> None:
        """A step passes the handles that it has open already."""
        self._storage, self._product = storage, product
        self._table = table or AttemptsTable(storage)
        self._predictions = predictions or storage.predictions(product)

    def add(self, *records: AttemptRecord) -> None:
        self._table.add(records)

    def catch_up(self) -> None:
        """Write what is only in commit notes, as anything that cleans Delta's log must first."""
        _ = self._index

    def published_ensembles(self) -> dict[dt.date, str | None]:
        """Give the ensemble that each published date has, in order of date."""
        rows = last_commits(self._index).items()
        return {date: row["ensemble_id"] for date, row in rows if row["state"] == "published"}

    def withdrawn_rows(self) -> dict[dt.date, int]:
        """Give the number of rows that each withdrawn date had."""
        rows = last_commits(self._index).items()
        return {date: row["rows"] for date, row in rows if row["state"] == "withdrawn"}

    def index_of(self, date: dt.date) -> list[Row]:
        return [row for row in self._index if row["run_date"] == date]

    def read_only_index(self) -> list[Row]:
        """Return the index with the rows that only commit notes hold, and write nothing."""
        stored = self._table.index(self._product)
        newest = self._predictions.newest_attempt_ids(_NEWEST_COMMITS)
        known = {row["attempt_id"] for row in stored}
        if newest and known.issuperset(newest):
            return stored
        rows = [*stored, *(record.to_row() for record in self._only_in_notes())]
        return sorted(rows, key=lambda row: row["recorded_at"])

    def between(self, first: dt.date, last: dt.date) -> list[AttemptRecord]:
        """Read the records of these dates, oldest first."""
        if not any(first <= row["run_date"] <= last for row in self._index):
            return []
        return self._table.between(self._product, first, last)

    @cached_property
    def _index(self) -> list[Row]:
        if list(self._unrecorded()):
            with self._table.repairing():  # Another run may have held the lock to write them.
                if records := list(self._unrecorded()):
                    self.add(*records)
        return self._table.index(self._product)

    @cached_property
    def _pins(self) -> list[tuple[dt.date, dt.datetime, str]]:
        return champions_over_time(self._storage.ensembles, self._product)

    def _unrecorded(self) -> Iterator[AttemptRecord]:
        yield from self._only_in_notes()
        # A RESTORE may have brought back other predictions than those that the rows describe.
        restored_at = _as_time(self._predictions.restored_at)
        noted = {note.date for note in self._predictions.notes}
        for date, row in last_commits(self._table.index(self._product)).items():
            if row["work_id"] and row["recorded_at"] < restored_at and date not in noted:
                last = last_published(self._table.between(self._product, date, date))[date]
                yield last.model_copy(update={"work_id": None, "recorded_at": restored_at})

    def _only_in_notes(self) -> Iterator[AttemptRecord]:
        rows = self._table.index(self._product)
        known = {row["attempt_id"] for row in rows if row["state"] in COMMITTED}
        notes = {note.date: note for note in reversed(self._predictions.notes)}
        # An erasure carries notes over without these facts, once it has had them recorded.
        unknown = (note for note in notes.values() if note.attempt_id not in known)
        return (self._from_note(n) for n in unknown if n.facts.keys() & {RECORD, "profile"})

    def _from_note(self, note: Note) -> AttemptRecord:
        if RECORD in (facts := note.facts):
            return AttemptRecord(**facts[RECORD])
        # Releases without this table kept these facts in the note, and no others.
        profile, members = Profile(**facts["profile"]).anonymous(), facts.get("row_dependent")
        time = _as_time(self._predictions.written_at(note.date))
        pinned = [id_ for date, at, id_ in self._pins if date == note.date and at <= time]
        return AttemptRecord(
            run_date=note.date,
            product=self._product,
            state="published",
            recorded_at=time,
            ensemble_id=pinned[-1] if pinned else None,
            rows=profile.rows,
            warnings=facts.get("warnings", []),
            attempt_id=note.attempt_id,
            work_id=None if members else facts["work_id"],  # So that the probe judges it again.
            fingerprint=facts.get("origin", {}).get("fingerprint"),
            profile=profile,
        )


def clear_for_an_erasure(table: Table, most_rows_a_key: Mapping[dt.date, int]) -> None:
    """A warning, a check, a profile or a reason may quote a value that only one person had.

    The mapping gives, for each date, the rows of the erased key that has the most.
    """
    with table.lock():
        stored = SmallTable(table, FORMAT_VERSION).read([_EVERY_ROW])
        records = list(map(AttemptRecord.from_row, stored))
        oldest_first = sorted(records, key=lambda record: record.recorded_at)
        in_force = {(r.run_date, r.product): r for r in oldest_first if r.state in COMMITTED}
        cleared = []
        for record in records:
            # Any other record is of rows that no table holds, so a key may have had all of them.
            is_in_force = in_force.get((record.run_date, record.product)) is record
            rows_a_key = most_rows_a_key.get(record.run_date, 0) if is_in_force else record.rows
            cleared.append(_cleared(record, rows_a_key or 0))
        if cleared != records:
            table.refresh()
            table.replace(table.rows_of(_as_rows(cleared)), "format_version >= 0")
        table.vacuum(at_once=True)


@lru_cache(_PROFILES_KEPT)
def _parsed_profile(text: str) -> Profile:
    """A backfill's dates share most of their baselines, whose profiles are long."""
    return Profile(**from_json(text))


def _as_rows(records: Sequence[AttemptRecord]) -> pa.Table:
    return pa.Table.from_pylist([record.to_row() for record in records], _SCHEMA)


def _cleared(record: AttemptRecord, rows_a_key: int) -> AttemptRecord:
    removed = {"description": "Its description was removed by an erasure.", "metadata": {}}
    checks = [check.model_copy(update=removed) for check in record.checks]
    profile = record.profile and record.profile.without_values_of(rows_a_key)
    reason = record.reason and "The reason was removed by an erasure."
    return record.model_copy(
        update={"warnings": [], "checks": checks, "profile": profile, "reason": reason}
    )


def last_commits(rows: Iterable[Row]) -> dict[dt.date, Row]:
    """Give each date's last publication or withdrawal, in order of date."""
    return dict(sorted({row["run_date"]: row for row in rows if row["state"] in COMMITTED}.items()))


def last_commit(storage: Storage, product: str, date: dt.date) -> Row | None:
    """Look one date up, and write nothing."""
    return last_commits(Attempts(storage, product).read_only_index()).get(date)


def last_published(records: Sequence[AttemptRecord]) -> dict[dt.date, AttemptRecord]:
    """Give each date's record of what readers have, in order of date."""
    last = {record.run_date: record for record in records if record.state in COMMITTED}
    return {date: last[date] for date in sorted(last) if last[date].state == "published"}


def is_of_the_rows(row: Row, census: Census, product_value: str | None) -> bool:
    """Tell whether the census counted the rows that an attempt had.

    Between engines, and for some dates of earlier releases, only the counts can be compared.
    """
    if row["fingerprint"] and row["hashing"] in (None, census.hashing):
        return row["fingerprint"] == census.fingerprint(product_value)
    return row["rows"] == census.keys(product_value).rows


def as_published(record: AttemptRecord) -> Published:
    about = record.rows or 0, record.profile, record.accepted, record.other_rows
    return Published(record.run_date, *about)


def _as_time(milliseconds: int) -> dt.datetime:
    return dt.datetime.fromtimestamp(milliseconds / 1000, dt.UTC)
