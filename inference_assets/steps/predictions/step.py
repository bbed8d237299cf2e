"""Score one product for one date. `steps.passes` calls these methods in order."""

import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from inference_assets.config.features import PREDICTION
from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.engine.types import type_names
from inference_assets.errors import ConfigError, DataError, ModelError, WithdrawnError, first_line
from inference_assets.lake.census import Census
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.output_types import extends, storable
from inference_assets.models.pyfunc.probe import ROWS_SCORED_ALIKE
from inference_assets.models.routes import refuse_other_cases
from inference_assets.scoring.coverage import coverage_warnings
from inference_assets.scoring.details import Details
from inference_assets.scoring.probing import output_type
from inference_assets.steps import checks
from inference_assets.steps.attempts import RECORD, AttemptRecord, Attempts
from inference_assets.steps.challengers import inline
from inference_assets.steps.challengers.sharing import to_share
from inference_assets.steps.features import census_for
from inference_assets.steps.gate.drift import nothing_to_compare
from inference_assets.steps.gate.gate import Gate
from inference_assets.steps.gate.profile import profile_of
from inference_assets.steps.messages import Check, PredictionsRequest, Report
from inference_assets.steps.predictions.audit import Audit, Profiling, audit, validate_checks
from inference_assets.steps.predictions.job import ScoringJob, ScoringModels, Staged
from inference_assets.steps.predictions.labels import LABEL, refuse_an_unfit_label
from inference_assets.steps.predictions.origin import ORIGIN, Origin
from inference_assets.steps.predictions.publishing import Attempt
from inference_assets.steps.predictions.reporting import Reporter
from inference_assets.steps.predictions.rows import (
    all_null_inputs,
    as_checked,
    lacking_inputs,
    lay_out_again,
    text_columns,
    validate_curves,
)
from inference_assets.steps.predictions.scoring import DateInputs, JobBuilder
from inference_assets.steps.predictions.staging import Staging
from inference_assets.steps.predictions.summary import add_label_errors, row_warnings
from inference_assets.steps.predictions.work_id import (
    challenger_work_id,
    champion_work_id,
    staging_id,
)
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
    """Within `with`, or from `lock` to `close`, it holds the lock on the product's date."""

    def __init__(self, inputs: DateInputs, request: PredictionsRequest) -> None:
        request = request.model_copy(update={"config": request.config.for_product(request.product)})
        self.engine, self.request, self._inputs = inputs.engine, request, inputs
        self.config, self.date, self.product = request.config, request.date, request.product
        self.features, self.value = self.config.features, self.config.product_value(self.product)
        self.declared = self.config.products[self.product]
        self.storage = self.engine.storage(self.config)
        self.predictions = self.storage.predictions(self.product)
        self._rejects = self.storage.rejected(self.product)
        self.scratch = self.storage.staging(self.product, self.date)
        self._held, self._resumed_rows = ExitStack(), 0

    def __enter__(self) -> Self:
        self.lock()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close(error)

    def lock(self) -> None:
        self._held.enter_context(self.scratch.lock())
        self._started = time.perf_counter()

    def close(self, error: BaseException | None) -> None:
        with self._held:
            has_outcome = "_reporter" in vars(self) and self._reporter.has_outcome
            if isinstance(error, Exception) and not (is_stopping() or has_outcome):
                # The error's own words may quote a row, so they are left to Dagster's log.
                failed = AttemptRecord(run_date=self.date, product=self.product, state="failed")
                with suppress(Exception):  # The storage may be what failed.
                    self._attempts.add(failed)

    def screen(self) -> Report | None:
        """Stop before anything is scored, if the census shows a fault or no rows."""
        census, gate = self._census, self._gate
        self._refuse_withdrawn_rows()
        columns = [name for name, _ in census.columns if name not in census.absent_columns]
        gate.judge_census(gone=lacking_inputs(self._ensemble, columns))
        gate.judge_nulls(lacking_inputs(self._ensemble, columns, required=False))
        if gate.is_blocked:
            return self._reporter.blocked()
        return None if census.keys(self.value).rows else self._without_rows()

    def unchanged(self) -> Report | None:
        """Report on what an earlier run published of the same work, if that is still whole."""
        gate, last = self._gate, self._gate.published
        if last is None or last.work_id != self._attempt.work_id or self.request.force:
            return None
        earlier = replace(self._attempt, id=str(last.attempt_id))
        if last.profile is None or (rows := earlier.published_rows()) is None:
            return None
        audited = self._audit(rows)
        if audited.keys != self._census.keys(self.value):
            return None
        gate.add(*self._verdicts(audited))
        gate.judge_profile(last.profile)
        gate.recall(_RECALLED)
        self._reporter.report.metadata["outcome"] = "unchanged"
        record = self._reporter.record(earlier, audited, last.profile, last.warnings)
        if gate.is_news(record):
            self._attempts.add(record)
        if gate.is_blocked:
            return self._reporter.report_on(record)
        self.scratch.drop()
        return self._finish(earlier, audited, record)

    def job(self) -> ScoringJob | Report:
        """Say what the engine is to score, after refusing whatever would stop the audit."""
        rows, models = self._builder.input.rows, self._builder.models
        try:
            output = self._output_type(rows)
        except ModelError as error:
            return self.blame_nulls(error)
        if label := self.features.label:
            refuse_an_unfit_label(rows.types[LABEL], output, self._ensemble.bundle.outputs, label)
        if models.details.std:
            self._ensemble.check_std(output)
        if what_if := models.details.what_if:
            columns = list(dict(self._census.columns))
            validate_curves(self._ensemble, what_if, columns, output, self.predictions)
        if self.declared.checks:
            checked = as_checked(rows, self.features, output, models.details)
            validate_checks(checked, self.declared.checks)
        challengers = inline.inline_challengers(self._candidates, rows, output)
        fitting = (each for each in self._candidates if each.id in challengers)
        work_ids = [challenger_work_id(self.request, self._census, each) for each in fitting]
        shared = to_share(self._inputs.models, self.request, self._ensemble, rows.columns)
        work_id = staging_id(
            self._attempt.work_id, self._builder.input.arrangement, output, work_ids, shared
        )
        forced_run = self.request.forced_run
        staging = Staging(self.scratch, self.date, work_id, work_ids, shared, forced_run)
        return self._builder.job(staging, output, list(challengers.values()))

    def blame_nulls(self, error: Exception) -> Report:
        """Raise the error, unless the models failed because an input has lost its values."""
        if isinstance(error, ModelError):
            self._gate.judge_nulls(all_null_inputs(self._builder.input.rows, self._ensemble))
        if not self._gate.is_blocked:
            raise error
        return self._reporter.blocked()

    def audit(self, job: ScoringJob, staged: Staged) -> Audit:
        self._reporter.add_staging(job, staged)
        self._resumed_rows = job.kept.audit.keys.rows
        profiling = Profiling(job.row_count, self._ensemble.bundle.outputs)
        return self._audit(job.staging.read(), profiling)

    def publish(self, staging: Staging, audited: Audit) -> Report:
        gate, attempt, bundle = self._gate, self._attempt, self._ensemble.bundle
        gate.add(*self._verdicts(audited, self.scratch.location))
        if audited.keys != self._census.keys(self.value) or audited.non_finite:
            self.scratch.drop()  # Anything else that blocks leaves it, for --accept.
            return self._reporter.blocked()
        if not audited.scored:
            gate.judge_nulls(all_null_inputs(self._builder.input.rows, self._ensemble))
            return self._reporter.blocked()
        for name in bundle.manifest.caseless:  # each task saw only some of the rows
            refuse_other_cases(name, (v for t in audited.tasks for v in t.spellings.get(name, ())))
        binding = self._ensemble.bind(self._builder.input.rows.columns)
        key = [name for name in self.features.key if name != self.features.date]
        gate.judge_profile(profile := profile_of(audited, key, text_columns(binding)))
        warnings = row_warnings(audited.tasks) + self._ensemble.absent_inputs(binding)
        warnings += coverage_warnings(self._builder.models.members, [t.gaps for t in audited.tasks])
        if gate.is_blocked:
            return self._reporter.blocked(
                profile=profile.anonymous(), rejected_rows=audited.rejected
            )
        gate.add(*self._verdicts(audited))
        record = self._reporter.record(attempt, audited, profile.anonymous(), warnings)
        record.resumed_rows = self._resumed_rows
        origin = Origin(fingerprint=self._census.fingerprint(self.value), outputs=bundle.outputs)
        facts = {RECORD: record, ORIGIN: origin, "features_version": self._census.version}
        try:
            attempt.publish(staging, audited, **facts)
            self._attempts.add(record)
            if not staging.serves_challengers:  # Otherwise their step reads it next.
                self.scratch.drop()
            return self._finish(attempt, audited, record)
        except (Exception, KeyboardInterrupt) as error:
            if not attempt.is_published():
                raise
            # Readers see the rows, so Dagster has to record them whatever happened since.
            cause = "The run was stopped" if is_stopping() else first_line(error).rstrip(".")
            report = self._reporter.published(attempt, audited, record)
            report.warnings.append(f"{cause}, just after publishing. Run it again to tidy up.")
            return report

    @cached_property
    def _attempts(self) -> Attempts:
        return Attempts(self.storage, self.product, self._inputs.attempts, self.predictions)

    @cached_property
    def _gate(self) -> Gate:
        about = self._census, self._ensemble.id, self._attempts, self.predictions
        return Gate(self.request, *about)

    @cached_property
    def _census(self) -> Census:
        return census_for(self.engine, self.request, self.predictions)

    @cached_property
    def _ensemble(self) -> Ensemble:
        if (manifest := self._inputs.models.pinned(self.product)) is None:
            raise ConfigError(
                f"The models now configured for {self.product!r} are not pinned for {self.date}. "
                f"Materialize ensemble_{self.config.suffix(self.product)} for that date first."
            )
        return self._inputs.models.packed(self.product, manifest)

    @cached_property
    def _reporter(self) -> Reporter:
        return Reporter(self._gate, self._attempts, self._ensemble, self._started)

    @cached_property
    def _candidates(self) -> list[Ensemble]:
        return inline.inline_candidates(self._inputs.models, self.product, self._census)

    @cached_property
    def _builder(self) -> JobBuilder:
        ensemble, pin = self._ensemble, self._inputs.models.last_pin(self.product)
        top = self._inputs.models.top_reason_count(self.product, ensemble, pin)
        models = ScoringModels(
            ensemble,
            members=() if pin and pin.rolled_back_from else self.declared.ensemble.members,
            details=Details(top, self.declared.what_if, self.declared.ensemble.std),
            extra_columns=inline.extra_columns(
                self._candidates, ensemble, self._census, self.features
            ),
        )
        return JobBuilder(self._inputs, self.request, self._census, models)

    @cached_property
    def _attempt(self) -> Attempt:
        models, last = self._builder.models, self._gate.last_commit
        work_id = champion_work_id(self.request, self._census, models, self._builder.input.rows)
        ids = self._ensemble.id, work_id, digest(work_id, last and last.attempt_id)
        tables = self.predictions, self._rejects
        return Attempt(*tables, self.features.date, self.date, *ids, tuple(models.details.names))

    def _audit(self, rows: Frame, profiling: Profiling | None = None) -> Audit:
        key, details = self.features.identity, self._builder.models.details
        return audit(rows, key, profiling, self.declared.checks, details.curve_length, details.std)

    def _refuse_withdrawn_rows(self) -> None:
        if self.request.force:
            return
        if self._gate.is_withdrawn:
            cause = "these rows and models"
            remedy = "Mend the source or the models, or publish the same predictions again"
        elif self._gate.may_be_withdrawn:
            cause = "these models, and none of its rows is known to have changed or been added"
            remedy = "If the source is right now, as after removing wrong rows, publish the date"
        else:
            return
        if (last := self._gate.last_commit) and last.state == "withdrawn":
            if self._gate.is_news(last):
                self._attempts.add(last.repeated())
            self._reporter.has_outcome = True
        # The reason may name a person, and Dagster's log cannot be erased.
        raise WithdrawnError(
            f"{self.product!r} was withdrawn for {self.date} with {cause}, so nothing was "
            f"published. `inference-assets status` says why. {remedy} with --force."
        )

    def _output_type(self, rows: Frame) -> pa.DataType:
        count = self._census.keys(self.value).rows
        if not (types := self.predictions.types):
            return output_type(rows, self._ensemble, None, count)
        stored = storable(types[PREDICTION])
        if not extends(output := output_type(rows, self._ensemble, stored, count), stored):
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
                "which stay. Restore its rows, or take them away with `inference-assets withdraw`."
            )
        compared = checks.INPUTS_STABLE, checks.PREDICTIONS_STABLE, checks.NULL_RATES_STABLE
        self._gate.add(*self._verdicts(Audit()), *map(nothing_to_compare, compared))
        warning = f"{self.product!r} has no rows for {self.date}, so nothing was written."
        return self._reporter.without_rows(warning)

    def _finish(self, attempt: Attempt, audited: Audit, record: AttemptRecord) -> Report:
        attempt.delete_other_rejects()
        report, errors = self._reporter.report, record.profile.errors if record.profile else {}
        add_label_errors(report, self.request, attempt, errors)
        report.columns = dict(type_names(self.predictions.read()))
        return self._reporter.published(attempt, audited, record)
