"""Score one product for one date. `steps.passes` calls these methods in order."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from inference_assets.config.features import PREDICTION, REASONS
from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.engine.types import type_names
from inference_assets.errors import ConfigError, DataError, ModelError, first_line
from inference_assets.lake.census import Census
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.output_types import NUMBER, extends, storable
from inference_assets.models.pyfunc.probe import ROWS_SCORED_ALIKE
from inference_assets.models.routes import refuse_other_cases
from inference_assets.scoring.coverage import coverage_warnings
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.riders import rider_columns
from inference_assets.steps import checks
from inference_assets.steps.attempts import RECORD, AttemptRecord, Attempts
from inference_assets.steps.challengers import riding
from inference_assets.steps.engine import Engine, Lineup
from inference_assets.steps.ensemble import describe
from inference_assets.steps.features import census_for
from inference_assets.steps.gate.drift import nothing_to_compare
from inference_assets.steps.gate.gate import Gate
from inference_assets.steps.gate.profile import Profile, profile_of
from inference_assets.steps.messages import Check, PredictionsRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.audit import Audit, Profiling
from inference_assets.steps.predictions.labels import LABEL, refuse_an_unfit_label
from inference_assets.steps.predictions.origin import ORIGIN, Origin
from inference_assets.steps.predictions.publishing import Attempt
from inference_assets.steps.predictions.rows import (
    all_null_inputs,
    as_checked,
    lacking_inputs,
    lay_out_again,
    text_columns,
)
from inference_assets.steps.predictions.scoring import Pass
from inference_assets.steps.predictions.staging import Kept, Staging
from inference_assets.steps.predictions.summary import (
    add_label_errors,
    add_task_summary,
    row_warnings,
)
from inference_assets.steps.predictions.work_id import work_id_of
from inference_assets.stopping import is_stopping

# A published date keeps these verdicts, since its rows are not scored or profiled again.
_RECALLED = (
    checks.INPUTS_PRESENT,
    checks.INPUTS_STABLE,
    checks.NULL_RATES_STABLE,
    checks.PREDICTIONS_STABLE,
    ROWS_SCORED_ALIKE,
)


class PredictionsStep:
    """Within `with`, it holds the lock on the product's date."""

    def __init__(self, engine: Engine, request: PredictionsRequest) -> None:
        request = request.model_copy(update={"config": request.config.for_product(request.product)})
        self.engine, self.request, self.storage = engine, request, engine.storage(request.config)
        self.config, self.date, self.product = request.config, request.date, request.product
        self.features, self.value = self.config.features, self.config.product_value(self.product)
        self.predictions = self.storage.predictions(self.product)
        self._rejects = self.storage.rejected(self.product)
        self.scratch = self.storage.staging(self.product, self.date)
        self.report, self.kept, self._lock = Report(), Kept(), self.scratch.lock()
        self.declared = self.config.products[self.product]
        # Whether the staged rows hold challengers' predictions, for their step to publish.
        self._has_riders = False
        self._has_outcome = False

    def __enter__(self) -> Self:
        self._lock.acquire()
        self.started = time.perf_counter()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            is_failure = isinstance(error, Exception) and not is_stopping()
            if is_failure and not self._has_outcome:
                # The error's own words may quote a row, so they are left to Dagster's log.
                failed = AttemptRecord(run_date=self.date, product=self.product, state="failed")
                with suppress(Exception):  # The storage may be what failed.
                    self._attempts.add(failed)
        finally:
            self._lock.release()

    def screen(self) -> Report | None:
        """Stop before anything is scored, if the census shows a fault or no rows."""
        census, gate = self._census, self._gate
        columns = [name for name, _ in census.columns if name not in census.absent_columns]
        gate.judge_census(gone=lacking_inputs(self._ensemble, columns))
        gate.judge_nulls(lacking_inputs(self._ensemble, columns, required=False))
        if gate.is_blocked:
            return self._blocked()
        return None if census.keys(self.value).rows else self._without_rows()

    def unchanged(self) -> Report | None:
        """The report on what an earlier run published of the same work, if that is still whole."""
        gate, last = self._gate, self._gate.published
        if last is None or last.work_id != self._attempt.work_id or self.request.force:
            return None
        earlier = replace(self._attempt, id=str(last.attempt_id))
        if last.profile is None or (rows := earlier.published_rows()) is None:
            return None
        audited = self.engine.audit(rows, self.features.identity, None, self.declared.checks)
        if audited.keys != self._census.keys(self.value):
            return None
        gate.add(*self._verdicts(audited))
        gate.judge_profile(last.profile)
        gate.recall(_RECALLED)
        self.report.metadata["outcome"] = "unchanged"
        record = self._record(earlier, audited, last.profile, last.warnings)
        if gate.is_news(record):
            self._attempts.add(record)
        return (
            self._report_on(record) if gate.is_blocked else self._finish(earlier, audited, record)
        )

    def stage(self) -> Frame | None:
        """The result is None if the models failed because an input has lost its values."""
        try:
            return self._stage()
        except ModelError:
            self._gate.judge_nulls(all_null_inputs(self._pass.scorer.rows, self._ensemble))
            if not self._gate.is_blocked:
                raise
        self._blocked()
        return None

    def _stage(self) -> Frame:
        scorer, request = self._pass.scorer, self.request
        output = self._output_type(scorer.rows)
        riders = riding.riders_of(self._challengers, scorer.rows, output)
        if label := self.features.label:
            plans = self._ensemble.bundle.outputs
            refuse_an_unfit_label(scorer.rows.types[LABEL], output, plans, label)
        if self.declared.checks:
            about = scorer.rows, self.features, output, bool(self._pass.lineup.top)
            self.engine.validate_checks(as_checked(*about), self.declared.checks)
        typed = [] if output == NUMBER else [str(output)]
        riding_now = (each for each in self._challengers if each.id in riders)
        works = [riding.work_id_of(request, self._census, each) for each in riding_now]
        work_id = digest(self._attempt.work_id, scorer.arrangement, *typed, *works)
        staging, self._has_riders = Staging(self.scratch, self.date, work_id, works), bool(works)
        staged, self.kept = self._pass.stage(staging, output, list(riders.values()))
        outcome = "spread and scored" if staged.is_spread else "scored"
        if kept := len(self.kept.chunks):
            outcome = "resumed" if kept < staged.chunks else "published from staging"
        self.report.warnings += staged.warnings
        self.report.metadata |= {
            "outcome": outcome,
            "chunks": staged.chunks,
            "rows_kept_from_staging": self.kept.audit.keys.rows,
        }
        return staging.read().drop(*(n for at in range(len(works)) for n in rider_columns(at)))

    def audit(self, staged: Frame) -> Audit:
        profiling = Profiling(self._census.keys(self.value).rows, self._ensemble.bundle.outputs)
        return self.engine.audit(staged, self.features.identity, profiling, self.declared.checks)

    def publish(self, staged: Frame, audited: Audit) -> Report:
        gate, attempt, bundle = self._gate, self._attempt, self._ensemble.bundle
        gate.add(*self._verdicts(audited, self.scratch.location))
        if audited.keys != self._census.keys(self.value) or audited.non_finite:
            self.scratch.drop()  # Anything else that blocks leaves it, for --accept.
            return self._blocked()
        if not audited.scored:
            gate.judge_nulls(all_null_inputs(self._pass.scorer.rows, self._ensemble))
            return self._blocked()
        for name in bundle.manifest.caseless:  # each task saw only some of the rows
            refuse_other_cases(name, (v for t in audited.tasks for v in t.spellings.get(name, ())))
        binding = self._ensemble.bind(self._pass.scorer.rows.columns)
        key = [name for name in self.features.key if name != self.features.date]
        gate.judge_profile(profile := profile_of(audited, key, text_columns(binding)))
        warnings = row_warnings(audited.tasks) + self._ensemble.absent_inputs(binding)
        warnings += coverage_warnings(self._pass.lineup.members, [t.gaps for t in audited.tasks])
        if gate.is_blocked:
            return self._blocked(profile=profile.anonymous(), rejected_rows=audited.rejected)
        gate.add(*self._verdicts(audited))
        record = self._record(attempt, audited, profile.anonymous(), warnings)
        origin = Origin(fingerprint=self._census.fingerprint(self.value), outputs=bundle.outputs)
        facts = {RECORD: record, ORIGIN: origin, "features_version": self._census.version}
        try:
            attempt.publish(staged, audited.rejected > 0, **facts)
            self._attempts.add(record)
            return self._finish(attempt, audited, record)
        except (Exception, KeyboardInterrupt) as error:
            if not attempt.is_published():
                raise
            # Readers see the rows, so Dagster has to record them whatever happened since.
            cause = "The run was stopped" if is_stopping() else first_line(error).rstrip(".")
            report = self._report_published(attempt, audited, record)
            report.warnings.append(f"{cause}, just after publishing. Run it again to tidy up.")
            return report

    @cached_property
    def _attempts(self) -> Attempts:
        return Attempts(self.storage, self.product, self.predictions)

    @cached_property
    def _gate(self) -> Gate:
        about = self._census, self._ensemble.id, self._attempts, self.predictions
        return Gate(self.engine, self.request, *about)

    @cached_property
    def _census(self) -> Census:
        return census_for(self.engine, self.request, self.predictions)

    @cached_property
    def _models(self) -> Ensembles:
        return Ensembles(self.engine, self.config, self.date)

    @cached_property
    def _ensemble(self) -> Ensemble:
        if (manifest := self._models.pinned(self.product)) is None:
            raise ConfigError(
                f"The models now configured for {self.product!r} are not pinned for {self.date}. "
                f"Materialize ensemble_{self.config.suffix(self.product)} for that date first."
            )
        return self._models.packed(self.product, manifest)

    @cached_property
    def _challengers(self) -> list[Ensemble]:
        return riding.able_to_ride(self._models, self.product, self._census)

    @cached_property
    def _pass(self) -> Pass:
        pin, columns = self._models.last_pin(self.product), list(dict(self._census.columns))
        members = () if pin and pin.rolled_back_from else self.declared.ensemble.members
        extras = {name for each in self._challengers for name in each.bind(columns).values()}
        if extras:
            extras -= {*self.features.output_columns, *self._ensemble.bind(columns).values()}
        top = self._models.reasons_a_row(self.product, self._ensemble, pin)
        lineup = Lineup(self._ensemble, members, top, sorted(extras))
        return Pass(self.engine, self.request, self._census, lineup)

    @cached_property
    def _attempt(self) -> Attempt:
        lineup, last = self._pass.lineup, self._gate.published
        work_id = work_id_of(self.request, self._census, lineup, self._pass.scorer.rows)
        ids = self._ensemble.id, work_id, digest(work_id, last and last.attempt_id)
        tables, explaining = (self.predictions, self._rejects), (REASONS,) if lineup.top else ()
        return Attempt(*tables, self.features.date, self.date, *ids, explaining)

    def _output_type(self, rows: Frame) -> pa.DataType:
        if not (types := self.predictions.types):
            return output_type(rows, self._ensemble)
        stored = storable(types[PREDICTION])
        if not extends(output := output_type(rows, self._ensemble, stored), stored):
            raise DataError(
                f"The members now return {output}, but {self.predictions.location} holds {stored}. "
                "Give the product another `name`, and so a new table, or change the members."
            )
        return output

    def _verdicts(self, audited: Audit, staged_at: str | None = None) -> list[Check]:
        """A failed check points to the table that has its rows, which is staging if it blocks."""
        expected, remedy = self._census.keys(self.value), lay_out_again(self.request)
        rejects = audited.rejected, expected.rows, audited.reasons, self.config.quality
        location = staged_at or self.predictions.location
        return [
            checks.keys_accounted_for(expected, audited.keys, remedy),
            checks.predictions_finite(audited.non_finite),
            checks.few_rows_rejected(*rejects, staged_at or self._rejects.location),
            checks.rows_scored_alike(audited.row_dependent),
            *(
                checks.own_check(name, condition, *audited.breaches.get(name, (0, None)), location)
                for name, condition in self.declared.checks.items()
            ),
        ]

    def _without_rows(self) -> Report:
        if self.predictions.has_rows(is_date(self.features.date, self.date)):
            raise DataError(
                f"{self.product!r} has no rows for {self.date} now, but has published predictions, "
                f"which stay. Restore its rows, or delete them from {self.predictions.location}."
            )
        compared = checks.INPUTS_STABLE, checks.PREDICTIONS_STABLE, checks.NULL_RATES_STABLE
        self._gate.add(*self._verdicts(Audit()), *map(nothing_to_compare, compared))
        warning = f"{self.product!r} has no rows for {self.date}, so nothing was written."
        if self._gate.is_news(record := self._gate.record(warnings=[warning])):
            self._attempts.add(record)
        self.report.data_version, self.report.rows = digest("no rows"), 0
        self.report.metadata["outcome"] = "no rows"
        return self._report_on(record)

    def _record(
        self, attempt: Attempt, audited: Audit, profile: Profile, warnings: list[str]
    ) -> AttemptRecord:
        ids = {"attempt_id": attempt.id, "work_id": attempt.work_id}
        found = {"rejected_rows": audited.rejected, "profile": profile, "warnings": warnings}
        return self._gate.record(seconds=self._seconds, **ids, **found)

    def _blocked(self, **found: object) -> Report:
        self._attempts.add(record := self._gate.record(seconds=self._seconds, **found))
        return self._report_on(record)

    def _report_on(self, record: AttemptRecord) -> Report:
        self._has_outcome, self.report.checks = True, self._gate.checks
        self.report.warnings += record.warnings
        self.report.metadata |= {"accepted": record.accepted} if record.accepted else {}
        return self.report

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self.started

    def _finish(self, attempt: Attempt, audited: Audit, record: AttemptRecord) -> Report:
        attempt.delete_other_rejects()
        if not self._has_riders:
            self.scratch.drop()
        errors = record.profile.errors if record.profile else {}
        add_label_errors(self.report, self.request, attempt, errors)
        self.report.columns = dict(type_names(self.predictions.read()))
        return self._report_published(attempt, audited, record)

    def _report_published(self, attempt: Attempt, audited: Audit, record: AttemptRecord) -> Report:
        """This reads no rows and writes nothing, so it works while the run is stopping."""
        report, table = self._report_on(record), self.predictions
        report.data_version, report.rows = attempt.work_id, audited.scored
        report.metadata |= {
            "table": table.location,
            "delta_version": table.version,
            "attempt_id": attempt.id,
            "rejected_rows": audited.rejected,
        }
        if new_tasks := [task for task in audited.tasks if task not in self.kept.audit.tasks]:
            add_task_summary(report, audited.tasks, new_tasks, self._seconds)
        report.metadata |= describe(self._ensemble)
        if audited.rejected:
            report.warnings.append(
                f"Rejected rows: {audited.rejected:,}. {attempt.rejects.location} says why."
            )
        report.warnings += table.retyped
        return report
