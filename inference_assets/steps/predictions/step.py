"""Score one product for one date. `steps.passes` calls these methods in order."""

import time
from dataclasses import replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from inference_assets.config.features import PREDICTION, REASONS
from inference_assets.digest import digest
from inference_assets.errors import ConfigError, DataError
from inference_assets.lake.census import Census
from inference_assets.lake.rows import Rows, types_of, without
from inference_assets.lake.slices import BUCKET
from inference_assets.lake.sql import is_date
from inference_assets.lake.types import type_names
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.output_types import NUMBER, extends, storable
from inference_assets.models.routes import refuse_other_cases
from inference_assets.scoring.coverage import coverage_warnings
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.riders import rider_columns
from inference_assets.steps import checks
from inference_assets.steps.challengers import riding
from inference_assets.steps.engine import CALLING_MODELS, Engine, Lineup
from inference_assets.steps.ensemble import describe
from inference_assets.steps.features import census_for
from inference_assets.steps.messages import Check, PredictionsRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.audit import Audit, Profiling
from inference_assets.steps.predictions.labels import LABEL, refuse_an_unfit_label
from inference_assets.steps.predictions.origin import ORIGIN, Origin
from inference_assets.steps.predictions.publishing import Attempt
from inference_assets.steps.predictions.quality import (
    Profile,
    drift_checks,
    previous_of,
    profile_of,
)
from inference_assets.steps.predictions.rows import lay_out_again
from inference_assets.steps.predictions.scoring import Pass
from inference_assets.steps.predictions.staging import Kept, Staging
from inference_assets.steps.predictions.summary import add_label_errors, add_task_summary

_STILL_THERE = "An earlier run published them, and they stay."


class PredictionsStep:
    """Within `with`, it holds the lock on the product's date."""

    def __init__(self, engine: Engine, request: PredictionsRequest) -> None:
        request = request.model_copy(update={"config": request.config.for_product(request.product)})
        self.engine, self.request, self.storage = engine, request, engine.storage(request.config)
        self.config, self.date, self.product = request.config, request.date, request.product
        self.features, self.value = self.config.features, self.config.product_value(self.product)
        self.predictions = self.storage.predictions(self.product)
        self.scratch = self.storage.staging(self.product, self.date)
        self.report, self.kept, self._lock = Report(), Kept(), self.scratch.lock()
        self.declared = self.config.products[self.product]
        # Whether the staged rows hold challengers' predictions, for their step to publish.
        self._has_riders = False

    def __enter__(self) -> Self:
        self._lock.acquire()
        self.started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def without_rows(self) -> Report | None:
        if self._ensemble and self._census.keys(self.value).rows:
            return None
        if self.predictions.has_rows(is_date(self.features.date, self.date)):
            raise DataError(
                f"{self.product!r} has no rows for {self.date} now, but has published predictions, "
                f"which stay. Restore its rows, or delete them from {self.predictions.location}."
            )
        return Report(
            data_version=digest("no rows"),
            rows=0,
            checks=self._verdicts(Audit()) + drift_checks(None, None, self.config.quality),
            metadata={"outcome": "no rows"},
            warnings=[f"{self.product!r} has no rows for {self.date}, so nothing was written."],
        )

    def unchanged(self) -> Report | None:
        """The report on what an earlier run published of the same work, if that is still whole."""
        last = self.predictions.last_note(self.date)
        if last is None or last.facts["work_id"] != self._attempt.work_id or self.request.force:
            return None
        earlier = replace(self._attempt, id=last.attempt_id)
        if (rows := earlier.published_rows()) is None:
            return None
        audited = self.engine.audit(rows, self.features.identity, None, self.declared.checks)
        if audited.keys != self._census.keys(self.value):
            return None
        facts = last.facts
        audited.row_dependent = facts.get("row_dependent", [])
        self.report.metadata["outcome"] = "unchanged"
        if self._is_blocked(audited):
            for check in self.report.blockers:
                check.description = check.description.replace(checks.UNPUBLISHED, _STILL_THERE)
            return self.report
        return self._finish(
            earlier, audited, Profile(**facts["profile"]), facts.get("warnings", [])
        )

    def stage(self) -> Rows:
        scorer, request = self._pass.scorer, self.request
        with CALLING_MODELS:
            output = self._output_type(scorer.rows)
            riders = riding.riders_of(self._challengers, scorer.rows, output)
        if label := self.features.label:
            plans = self._ensemble.bundle.outputs
            refuse_an_unfit_label(types_of(scorer.rows)[LABEL], output, plans, label)
        typed = [] if output == NUMBER else [str(output)]
        works = [riding.work_id_of(request, self._census, each) for each in riders]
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
        return without(staging.read(), *(n for at in range(len(works)) for n in rider_columns(at)))

    def audit(self, staged: Rows) -> Audit:
        profiling = Profiling(self._census.keys(self.value).rows, self._ensemble.bundle.outputs)
        return self.engine.audit(staged, self.features.identity, profiling, self.declared.checks)

    def publish(self, staged: Rows, audited: Audit) -> Report:
        if self._is_blocked(audited):
            return self.report
        for name in self._ensemble.bundle.manifest.caseless:  # each task saw only some of the rows
            refuse_other_cases(name, (v for t in audited.tasks for v in t.spellings.get(name, ())))
        members, profile = self._pass.lineup.members, profile_of(audited)
        warnings = list(coverage_warnings(members, [task.gaps for task in audited.tasks]))
        facts = {"profile": profile, "warnings": warnings, "row_dependent": audited.row_dependent}
        facts["features_version"] = self._census.version
        plans = self._ensemble.bundle.outputs
        facts[ORIGIN] = Origin(fingerprint=self._census.fingerprint(self.value), outputs=plans)
        self._attempt.publish(staged, audited.rejected > 0, **facts)
        return self._finish(self._attempt, audited, profile, warnings)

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
        with CALLING_MODELS:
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
        features, ensemble_id = self.features, self._ensemble.id
        last = self.predictions.last_note(self.date)
        others, top = {BUCKET, *self._pass.lineup.extra_columns}, self._pass.lineup.top
        types = [each for each in type_names(self._pass.scorer.rows) if each[0] not in others]
        columns = (types, features.output_columns, features.label)
        # Only where it is set and a member sees it, so that other work keeps its id.
        has_times = any("timestamp" in dtype for _, dtype in types)
        zone = [features.timezone] if has_times and features.timezone not in (None, "UTC") else []
        fingerprint = self._census.fingerprint(self.value)
        settings = [*zone, *([top] if top else [])]
        work_id = digest(self.product, self.date, fingerprint, columns, ensemble_id, *settings)
        tables = (self.predictions, self.storage.rejected(self.product))
        attempt_id = digest(work_id, last and last.attempt_id)
        ids = ensemble_id, work_id, attempt_id
        return Attempt(*tables, features.date, self.date, *ids, (REASONS,) if top else ())

    def _output_type(self, rows: Rows) -> pa.DataType:
        if not (types := self.predictions.types):
            return output_type(rows, self._ensemble)
        stored = storable(types[PREDICTION])
        if not extends(output := output_type(rows, self._ensemble, stored), stored):
            raise DataError(
                f"The members now return {output}, but {self.predictions.location} holds {stored}. "
                "Give the product another `name`, and so a new table, or change the members."
            )
        return output

    def _verdicts(self, audited: Audit) -> list[Check]:
        expected, remedy = self._census.keys(self.value), lay_out_again(self.request)
        return [
            checks.keys_accounted_for(expected, audited.keys, f"Nothing was published. {remedy}"),
            checks.predictions_finite(audited.non_finite),
            checks.few_rows_rejected(
                audited.rejected, expected.rows, audited.reasons, self.config.quality
            ),
            checks.rows_scored_alike(audited.row_dependent),
            *(
                checks.own_check(name, condition, *audited.breaches.get(name, (0, None)))
                for name, condition in self.declared.checks.items()
            ),
        ]

    def _is_blocked(self, audited: Audit) -> bool:
        self.report.data_version = self._attempt.work_id
        self.report.checks = self._verdicts(audited)
        if self.report.blockers:
            self.scratch.drop()
        return bool(self.report.blockers)

    def _finish(
        self, attempt: Attempt, audited: Audit, profile: Profile, warnings: list[str]
    ) -> Report:
        attempt.delete_other_rejects()
        if not self._has_riders:
            self.scratch.drop()
        report, table = self.report, self.predictions
        report.checks += drift_checks(
            profile, previous_of(table.notes, self.date), self.config.quality
        )
        add_label_errors(report, self.request, attempt, profile.errors)
        report.rows, report.columns = audited.scored, dict(type_names(table.read()))
        report.metadata |= {
            "table": table.location,
            "delta_version": table.version,
            "attempt_id": attempt.id,
            "rejected_rows": audited.rejected,
        }
        if new_tasks := [task for task in audited.tasks if task not in self.kept.audit.tasks]:
            add_task_summary(report, audited.tasks, new_tasks, time.perf_counter() - self.started)
        report.metadata |= describe(self._ensemble)
        if audited.rejected:
            report.warnings.append(
                f"Rejected rows: {audited.rejected:,}. {attempt.rejects.location} says why."
            )
        report.warnings += warnings + table.retyped
        return report
