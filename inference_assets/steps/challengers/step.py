"""Publish a product's challengers, after its champion. Each that fails is only reported."""

import datetime as dt
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa

from inference_assets.config.features import CHALLENGER, ENSEMBLE_ID, PREDICTION, REASON
from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.engine.types import type_names
from inference_assets.errors import DataError, InferenceError, ModelError, first_line
from inference_assets.lake.census import Census
from inference_assets.lake.pins import Owner, add_pins
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.output_types import storable
from inference_assets.scoring.challengers import challenger_columns
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.steps import checks
from inference_assets.steps.challengers.disagreement import BesideTheChampion, disagreement
from inference_assets.steps.challengers.inline import output_like
from inference_assets.steps.challengers.sharing import staged_sharing, with_shared_answers
from inference_assets.steps.engine import Engine
from inference_assets.steps.features import census_for
from inference_assets.steps.levels import would_block
from inference_assets.steps.messages import ChallengersRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.audit import Audit, audit
from inference_assets.steps.predictions.job import ScoringModels
from inference_assets.steps.predictions.labels import LABEL
from inference_assets.steps.predictions.origin import ORIGIN, Origin
from inference_assets.steps.predictions.rows import lay_out_again
from inference_assets.steps.predictions.scoring import DateInputs, JobBuilder, stage
from inference_assets.steps.predictions.staging import CHALLENGER_WORK_IDS, Staging
from inference_assets.steps.predictions.work_id import challenger_work_id
from inference_assets.steps.repinning import version_changes
from inference_assets.steps.withdrawal import while_published

_RUN_SAYS_WHY = "`inference-assets run` prints examples when it scores them."


def score_challengers(engine: Engine, request: ChallengersRequest) -> Report:
    config, product = request.config, request.product
    storage, report, problems = engine.storage(config), Report(), []
    predictions, table = storage.predictions(product), storage.challengers(product)
    census = census_for(engine, request, predictions)
    has_rows = census.keys(config.product_value(product)).rows > 0
    reasons: list[str] = []
    for name in config.products[product].challengers if has_rows else ():
        try:
            challenger = _Challenger(engine, request, census, name, reasons)
            with engine.serving(config.features, config.compute.spark_config):  # words its errors
                found = challenger.publish(report.warnings)
        except Exception as error:  # whatever a model raises
            message = str(error) if isinstance(error, InferenceError) else first_line(error)
            problems.append(f"The challenger {name} was not scored: {message}")
            report.metadata.setdefault("not_scored", []).append(name)
        else:
            report.metadata |= {f"{name}/{key}": value for key, value in found.items()}
            report.rows = (report.rows or 0) + found["rows"]
    with (staged := storage.staging(product, request.date)).lock():
        predictions.refresh()
        if _was_published(staged, predictions, request.date):
            staged.drop()  # which the champion left for us
    if table.exists:
        report.metadata["table"], report.columns = table.location, dict(type_names(table.read()))
    ids = [value for key, value in report.metadata.items() if key.endswith(ENSEMBLE_ID)]
    report.data_version = digest(census.fingerprint(config.product_value(product)), ids)
    report.checks = [checks.challengers_scored(problems, reasons)]
    return report


def _was_published(staged: Table, predictions: Table, date: dt.date) -> bool:
    return staged.exists and staged.written_at() <= predictions.written_at(date)


class _Challenger:
    def __init__(
        self,
        engine: Engine,
        request: ChallengersRequest,
        census: Census,
        name: str,
        reasons: list[str],
    ) -> None:
        """`reasons` gets why rows were rejected. They quote keys, so they are only printed."""
        self.engine, self.request, self.census, self.name = engine, request, census, name
        self.config, self.product, self.date = request.config, request.product, request.date
        self.features, self.storage = self.config.features, engine.storage(self.config)
        self.champion = self.storage.predictions(self.product)
        self.table = self.storage.challengers(self.product)
        self.expected = self.census.keys(self.config.product_value(self.product))
        self._reasons, self._models = reasons, Ensembles(engine, self.config, self.date)
        self._on_date = is_date(self.features.date, self.date)
        self._own = f"{self._on_date} AND {CHALLENGER} = '{name}'"

    def publish(self, warnings: list[str]) -> dict[str, Any]:
        scratch = self.storage.staging(self.product, self.date, self.name)
        staged = self.storage.staging(self.product, self.date)
        if not (
            _was_published(staged, self.champion, self.date)
            or self.champion.has_rows(self._on_date)
        ):
            raise DataError(f"Nothing is published for {self.date}. Score the champion first.")
        self._refuse_another_kind(ensemble := self._ensemble)
        with scratch.lock():
            if found := self._unchanged():
                outcome = "unchanged"
            elif found := self._from_the_champions_pass(staged):
                outcome = "scored with the champion"
            else:
                found, outcome = self._in_its_own_pass(scratch, staged), "scored"
            scratch.drop()
        if unscored := self.expected.rows - found["rows"]:
            warnings.append(f"{self.name} has no prediction for {unscored:,} rows. {_RUN_SAYS_WHY}")
        warnings += self.table.retyped
        return {"outcome": outcome, "versions": self._versions(), ENSEMBLE_ID: ensemble.id, **found}

    def _versions(self) -> str:
        """Name the models in which it differs from the champion."""
        own, pin = self._ensemble.bundle.manifest, self._models.last_pin(self.product)
        champion = pin.manifest if pin else own.model_copy(update={"models": ()})
        changes = [
            f"{model}: {version} (the champion has {theirs})"
            for model, theirs, version in version_changes(champion, own)
        ]
        return "; ".join(changes) or "the same as the champion's"

    @cached_property
    def _ensemble(self) -> Ensemble:
        with self.storage.pinning(self.date):
            models = self._models  # Its pins are first read here, under the lock.
            if (manifest := models.pinned(self.product, self.name)) is None:
                owner = Owner(self.product, self.name)
                manifest = models.to_pin(*owner)
                add_pins(models.table, self.date, {owner: models.next_pin(owner, manifest)})
        scoring = self.config.products[self.product].scoring
        store = models.store_for(self.product, self.name)
        store.folder(manifest, scoring, scoring.challenger_load_seconds)
        ensemble = models.packed(self.product, manifest, self.name)
        ensemble.reject_lost_labels()
        return ensemble

    @cached_property
    def _work_id(self) -> str:
        return challenger_work_id(self.request, self.census, self._ensemble)

    def _refuse_another_kind(self, ensemble: Ensemble) -> None:
        champion = Origin.of(self.champion.last_note(self.date))
        theirs = {plan.name: plan.gives for plan in champion.outputs} if champion else {}
        for plan in ensemble.bundle.outputs:
            if {plan.gives, theirs.get(plan.name)} == {"probability", "label"}:
                raise ModelError(
                    f"It gives a {plan.gives}, and the champion a {theirs[plan.name]}. Give their "
                    "members the same `predict`."
                )

    def _unchanged(self) -> dict[str, float] | None:
        note = self.table.last_note(self.date, **{CHALLENGER: self.name})
        if self.request.force or note is None or note.attempt_id != self._work_id:
            return None
        return found if (found := self._compared())["rows"] == note.facts["rows"] else None

    def _from_the_champions_pass(self, staged: Table) -> dict[str, float] | None:
        # A run that was killed while it dropped the table leaves only some of the files.
        with staged.lock(), suppress(*self.engine.errors):
            staged.refresh()
            inline = {tuple(note.facts.get(CHALLENGER_WORK_IDS, ())) for note in staged.notes}
            if len(inline) != 1 or self._work_id not in (works := inline.pop()):
                return None
            own = challenger_columns(works.index(self._work_id))
            copied = self.features.output_columns
            rows = staged.read().select([*copied, PREDICTION, *own, TASK_RECORD])
            rows = rows.rename({PREDICTION: LABEL})
            rows = rows.rename(dict(zip(own, (PREDICTION, REASON), strict=True)))
            beside = BesideTheChampion(self.expected.rows, self._ensemble.bundle.outputs)
            audited = audit(rows, self.features.identity, beside)
            if audited.keys == self.expected and _was_published(staged, self.champion, self.date):
                self._replace(rows, audited)
                return {"rows": audited.scored, **audited.errors}
        return None

    def _in_its_own_pass(self, scratch: Table, champions: Table) -> dict[str, float]:
        sharing = None
        with suppress(*self.engine.errors):  # The table may be half dropped.
            if _was_published(champions, self.champion, self.date):
                sharing = staged_sharing(champions, self.request)
        models = ScoringModels(self._ensemble, extra_columns=sharing.hashed if sharing else ())
        own = JobBuilder(DateInputs(self.engine, self.request), self.request, self.census, models)
        champion = storable(self.champion.types[PREDICTION])
        output = output_like(champion, own.input.rows, self._ensemble)
        staging = Staging(scratch, self.date, digest(self._work_id, own.input.arrangement, output))
        with with_shared_answers(self.engine, own.job(staging, output), champions, sharing) as job:
            [(job, staged)] = stage(self.engine, [job])
        if isinstance(staged, Exception):
            raise staged
        audited = audit(rows := staging.read(), self.features.identity)
        whole = checks.keys_accounted_for(self.expected, audited.keys, lay_out_again(self.request))
        if not whole.passed:
            scratch.drop()
            raise DataError(whole.description)
        levels = self.config.check_levels(self.product)
        alike = checks.rows_scored_alike(audited.row_dependent)
        if would_block([alike], levels) - {*self.request.accept}:
            raise ModelError(alike.description)
        with while_published(self.storage, self.product, self.date):
            self._replace(rows, audited)
        return self._compared() | (job.reused.metadata if job.reused else {})

    def _replace(self, staged: Frame, audited: Audit) -> None:
        self._reasons += [f"{self.name}: {reason}" for reason in audited.reasons]
        if audited.non_finite or not audited.scored:
            raise DataError(f"It has no sound prediction. {_RUN_SAYS_WHY}")
        rows = staged.where_null(TASK_RECORD).where_null(REASON)
        rows = rows.select([*self.features.output_columns, PREDICTION])
        names = {ENSEMBLE_ID: pa.scalar(self._ensemble.id), CHALLENGER: pa.scalar(self.name)}
        rows = self.table.prepare(
            rows.with_columns(names), [self.features.date, CHALLENGER], on_conflict="text"
        )
        fingerprint = self.census.fingerprint(self.config.product_value(self.product))
        origin = Origin(fingerprint=fingerprint, outputs=self._ensemble.bundle.outputs)
        facts = {CHALLENGER: self.name, "rows": audited.scored, ORIGIN: origin}
        note = Note(date=self.date, attempt_id=self._work_id, facts=facts)
        self.table.replace(rows, self._own, note)

    def _compared(self) -> dict[str, float]:
        rows = self.champion.where(self._on_date), self.table.where(self._own)
        return disagreement(*rows, self.features.identity, self._ensemble.bundle.outputs)
