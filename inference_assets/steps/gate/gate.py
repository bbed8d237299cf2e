"""One product's checks on one date: their verdicts, what a person made of them, and the record."""

import datetime as dt
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import takewhile

from inference_assets.config.schema import Config
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.lake.census import Census
from inference_assets.lake.tally import tally
from inference_assets.steps import checks
from inference_assets.steps.attempts import (
    COMMITTED,
    AttemptRecord,
    Attempts,
    as_published,
    is_of_the_rows,
    last_published,
)
from inference_assets.steps.gate.baseline import baseline_dates
from inference_assets.steps.gate.drift import null_rates_stable, predictions_stable
from inference_assets.steps.gate.inputs import (
    UNSEEN_LABELS,
    Earlier,
    input_moves,
    inputs_present,
    inputs_stable,
    rare_unseen_labels,
)
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.gate.rows import rows_as_expected
from inference_assets.steps.levels import graded, would_block
from inference_assets.steps.messages import Check, PredictionsRequest

# These judge the rows alone, so accepting one holds for any models. The others hold for the same.
_OF_THE_ROWS = {
    checks.ROWS_AS_EXPECTED,
    checks.KEYS_UNIQUE,
    checks.INPUTS_PRESENT,
    checks.INPUTS_STABLE,
}


class Gate:
    """Collects the verdicts as the step goes on. A later verdict replaces one of the same name."""

    def __init__(
        self,
        request: PredictionsRequest,
        census: Census,
        ensemble_id: str,
        attempts: Attempts,
        predictions: Table,
    ) -> None:
        self._request, self._census = request, census
        self._ensemble_id, self._attempts, self._predictions = ensemble_id, attempts, predictions
        self._config: Config = request.config
        self._product, self._date = request.product, request.date
        value = self._config.product_value(self._product)
        self._rows, self._fingerprint = census.keys(value).rows, census.fingerprint(value)
        self._repeats = census.repeated_rows(value)
        self._verdicts: dict[str, Check] = {}
        published, count = list(attempts.published_ensembles()), self._config.quality.baseline_dates
        dates = [self._date, *baseline_dates(self._date, published, count)]
        records = attempts.between(min(dates), max(dates))
        # The date's own records, newest first.
        self._history = [record for record in reversed(records) if record.run_date == self._date]
        self._commits = [record for record in self._history if record.state in COMMITTED]
        self._baseline = last_published(records)
        # What readers have for the date now.
        self.published = self._baseline.pop(self._date, None)
        if self._has_published_these_rows:  # What came later is no reason to stop a rollback.
            self._baseline = {day: r for day, r in self._baseline.items() if day < self._date}

    @property
    def checks(self) -> list[Check]:
        found = graded(self._verdicts.values(), self._config.quality.checks, self._accepted)
        for check in [each for each in found if each.blocking and not each.passed][-1:]:
            description = f"{check.description} {self._consequence}"
            found[found.index(check)] = check.model_copy(update={"description": description})
        return found

    @property
    def is_blocked(self) -> bool:
        return bool(self._would_block - self._accepted)

    @property
    def last_commit(self) -> AttemptRecord | None:
        """Return the date's last publication or withdrawal."""
        return next(iter(self._commits), None)

    @property
    def is_withdrawn(self) -> bool:
        """Tell whether these models' predictions of these rows were withdrawn, and still are."""
        value = self._config.product_value(self._product)
        for record in self._commits:
            has_these_models = record.ensemble_id in (None, self._ensemble_id)
            if has_these_models and is_of_the_rows(dict(record), self._census, value):
                return record.state == "withdrawn"
        return False

    @property
    def may_be_withdrawn(self) -> bool:
        """Tell whether these rows may all be among those withdrawn from the same models.

        Deleting a person changes the fingerprint without mending anything. So may a change of
        engine, where an earlier release did not record which one took the fingerprint.
        """
        for record in self._commits:
            if record.rows and record.ensemble_id in (None, self._ensemble_id):
                has_fewer = 0 < self._rows < record.rows
                may_be_the_same = self._rows == record.rows and record.hashing is None
                return record.state == "withdrawn" and (has_fewer or may_be_the_same)
        return False

    def add(self, *verdicts: Check) -> None:
        self._verdicts |= {check.name: check for check in verdicts}

    def judge_census(self, gone: Sequence[str]) -> None:
        """Judge what is known before any scoring. `gone` are inputs that the source lacks."""
        baseline = list(map(as_published, self._baseline.values()))
        about = self._product, as_published(self._counted()), baseline, self._published_rows()
        self.add(rows_as_expected(*about), checks.keys_unique(self._repeats, self._product))
        self.add(inputs_present(self._product, gone, [], self._rows, self._witnesses))
        if self._has_published_these_rows:
            self.recall([checks.ROWS_AS_EXPECTED])

    def judge_nulls(self, all_null: Sequence[str]) -> None:
        if self._verdicts[checks.INPUTS_PRESENT].passed:
            self.add(inputs_present(self._product, [], all_null, self._rows, self._witnesses))

    def judge_profile(self, profile: Profile) -> None:
        quality, stored = self._config.quality, profile.anonymous()
        earlier = _profiles(self._baseline.values())
        moves = input_moves(self._date, profile, self._witnesses)
        self.judge_nulls([name for name, rate in profile.null_rates.items() if rate == 1])
        self.add(
            inputs_stable(self._product, moves, rare_unseen_labels(profile, moves)),
            predictions_stable(stored, earlier, quality.max_prediction_shift, moves),
            null_rates_stable(stored, earlier, quality.max_null_rate_shift),
        )

    def recall(self, names: Collection[str]) -> None:
        """Keep the verdicts that the published date had, whatever its baseline has become."""
        self.add(*(c for c in (self.published.checks if self.published else ()) if c.name in names))

    def record(self, **outcome: object) -> AttemptRecord:
        levels = self._config.quality.checks
        verdicts = [check for check in self._verdicts.values() if levels.get(check.name) != "off"]
        outcome["state"] = "blocked" if self.is_blocked else "published"
        outcome["blocking_checks"] = sorted(self._would_block - self._accepted)
        outcome["checks"] = [check.model_copy(update={"examples": []}) for check in verdicts]
        return self._counted().model_copy(update=outcome | {"accepted": sorted(self._accepted)})

    def is_news(self, record: AttemptRecord) -> bool:
        """Tell whether an unchanged rerun has another outcome than the date's last record."""
        return not self._history or _outcome(self._history[0]) != _outcome(record)

    @property
    def _would_block(self) -> set[str]:
        return would_block(self._verdicts.values(), self._config.quality.checks)

    @property
    def _accepted(self) -> set[str]:
        """A check is accepted only where it blocks, so a flag left in a script hides nothing.

        A withdrawal takes back what was accepted before it.
        """
        held = {
            name
            for record in takewhile(lambda each: each.state != "withdrawn", self._history)
            if record.fingerprint == self._fingerprint
            for name in record.accepted
            if self._judges_only_the_rows(name) or record.ensemble_id == self._ensemble_id
        }
        return held | (self._would_block & {*self._request.accept})

    def _judges_only_the_rows(self, name: str) -> bool:
        """Which labels are unseen depends on the models."""
        verdict = self._verdicts.get(name)
        return name in _OF_THE_ROWS and not (verdict and UNSEEN_LABELS in verdict.metadata)

    @property
    def _has_published_these_rows(self) -> bool:
        return bool(self.published and self.published.fingerprint == self._fingerprint)

    @cached_property
    def _witnesses(self) -> Earlier:
        """Other rows that are published for the same date show what is normal too."""
        same_date = [] if self._has_published_these_rows else [self.published]
        return _profiles([*self._baseline.values(), *filter(None, same_date)])

    @property
    def _consequence(self) -> str:
        subject, published = f"{self._product!r} on {self._date}", self.published
        if not (published and published.rows):
            return f"Nothing was published for {subject}."
        if self._has_published_these_rows and published.ensemble_id == self._ensemble_id:
            return f"An earlier run published these rows for {subject}, and they stay."
        return f"Nothing was published for {subject}, and its earlier predictions stay."

    def _counted(self) -> AttemptRecord:
        """Give the part of the record that the census and the pin settle."""
        others = [name for name in self._config.products if name != self._product]
        others = others if self._config.features.product_column else []
        return AttemptRecord(
            run_date=self._date,
            product=self._product,
            state="blocked",
            rows=self._rows,
            other_rows={name: self._census.keys(name).rows for name in others},
            ensemble_id=self._ensemble_id,
            fingerprint=self._fingerprint,
            hashing=self._census.hashing,
        )

    def _published_rows(self) -> int:
        """Count what readers have, if these rows may be fewer. Someone may have deleted them."""
        if self.published:
            may_be_fewer = self._rows < (self.published.rows or 0)
        else:  # A date whose note Delta had cleaned before this table was made has no record.
            may_be_fewer = self._date < min(
                self._attempts.published_ensembles(), default=dt.date.max
            )
        if self._predictions.is_blank or not may_be_fewer:
            return 0
        name = self._config.features.date
        rows = self._predictions.where(is_date(name, self._date))
        return tally(rows.select(["ensemble_id"])).rows


def _profiles(records: Collection[AttemptRecord]) -> Earlier:
    return {record.run_date: record.profile for record in records if record.profile}


def _outcome(record: AttemptRecord) -> tuple[object, ...]:
    return record.state, record.attempt_id, sorted(record.failed_checks), record.accepted
