"""Pin the products' models for a date, and pack them."""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from inference_assets.config.features import ENSEMBLE_ID
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.errors import DataError, InferenceError, first_line
from inference_assets.lake.pins import Owner, Pin, add_pins, pins_on
from inference_assets.models.bundle.environment import mismatch
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.registry.manifest import Manifest
from inference_assets.sources.dates import has_times, rows_on, time_of_day_error
from inference_assets.steps.attempts import Attempts, AttemptsTable
from inference_assets.steps.challengers import inline
from inference_assets.steps.early_outcomes import record_failures
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import EnsembleRequest, Report, RequirementsRequest
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.rows import lacking_inputs
from inference_assets.steps.repinning import version_changes


def pin_ensembles(engine: Engine, request: EnsembleRequest) -> Report:
    """In one commit. Of several products, one that fails is left out, with its problem."""
    step, report = _Pinning(engine, request), Report()
    with engine.storage(request.config).pinning(request.date):
        for product in request.products:
            try:
                report.parts[product] = step.prepare(product)
            except Exception as error:
                if len(request.products) == 1:
                    raise
                is_ours = isinstance(error, InferenceError)
                problem = str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}"
                report.result.setdefault("problems", {})[product] = problem
        if step.new_pins:
            add_pins(step.models.table, request.date, step.new_pins)
    record_failures(engine, request, report.result.get("problems", {}))
    if not step.models.store.shared:  # a job has only the champions' libraries
        inline.pack_early(Ensembles(engine, request.config, request.date), list(report.parts))
    return report


def find_requirements(engine: Engine, request: RequirementsRequest) -> Report:
    """The packages that the models need, by model. None is loaded or pinned."""
    models = Ensembles(engine, request.config, request.date)
    found = []
    for product in request.products:
        if not request.of_challengers:
            found.append(models.store.requirements(models.in_force(product)))
        for name in request.config.products[product].challengers if request.of_challengers else ():
            with suppress(InferenceError):  # its own step says so
                store = models.store_for(product, name)
                found.append(store.requirements(models.in_force(product, name)))
    return Report(result={"requirements": {uri: each[uri] for each in found for uri in each}})


class _Pinning:
    def __init__(self, engine: Engine, request: EnsembleRequest) -> None:
        self.engine, self.request, self.features = engine, request, request.config.features
        self.models = Ensembles(engine, request.config, request.date)
        self.storage = engine.storage(request.config)
        self._attempts = AttemptsTable(self.storage)
        self.new_pins: dict[Owner, Pin] = {}

    def prepare(self, product: str) -> Report:
        request, models, store = self.request, self.models, self.models.store
        held, given = models.pinned(product), request.manifests.get(product)
        kept = None if product in request.refreshed else held
        if restored := request.restored.get(product):
            kept = models.with_id(product, restored)
        resolve = models.resolved if product in request.refreshed else models.to_pin
        manifest, result = kept or given or resolve(product), dict[str, object]()
        published = Attempts(self.storage, product, self._attempts).published_ensembles()
        if not (models.last_pin(product) or restored or product in request.refreshed):
            self._refuse_to_replace_lost_pins(product, manifest, published)
        if store.shared:  # a job has only the libraries that it was started with
            result["requirements"] = needs = store.requirements(manifest)
            has_extras = any("[" in line for lines in needs.values() for line in lines)
            if not (given or store.is_shared(manifest)) and (has_extras or mismatch(needs)):
                return Report(result=result | {"unpacked": manifest.model_dump(mode="json")})
        ensemble = models.packed(product, manifest)
        ensemble.reject_lost_labels()
        self._refuse_unfit_columns(ensemble, ensemble.id in published.values())
        report = Report(
            data_version=ensemble.id,
            metadata={
                "table": models.table.location,
                "newly_pinned": manifest != held,
                **describe(ensemble),
            },
            warnings=ensemble.bundle.warnings
            + ([] if store.shared else self.engine.environment_warnings(ensemble.bundle)),
            result=result,
        )
        if changes := self._version_changes(product, manifest, published):
            report.metadata["version_changes"] = changes
        pin = models.last_pin(product)
        if manifest != held:
            pin = models.next_pin(Owner(product), manifest, is_rollback=bool(restored))
        explain = request.config.products[product].explain
        if explain and not models.top_reason_count(product, ensemble, pin):
            report.warnings.append("This ensemble cannot be explained, so `reasons` is null.")
        if pin and manifest != held:
            self.new_pins[Owner(product)] = pin
            models.put_in_force(Owner(product), pin)
        if pin and pin.rolled_back_from:
            report.metadata["rolled_back_from"] = pin.rolled_back_from
        self.new_pins |= inline.new_pins(models, product, product in request.refreshed)
        return report

    def _refuse_to_replace_lost_pins(
        self, product: str, manifest: Manifest, published: Mapping[dt.date, str | None]
    ) -> None:
        """A published date without a pin would be scored again with today's versions."""
        date = self.request.date
        # A date that is older than every record may have been published all the same.
        if date not in published and date > min(published, default=dt.date.max):
            return
        if (table := self.storage.predictions(product)).is_blank:
            return
        ids = table.where(is_date(self.features.date, date)).distinct_texts(ENSEMBLE_ID, 1)
        if ids and ids != [manifest.id]:
            raise DataError(
                f"{product!r} was published for {date} with the ensemble {ids[0]}, but "
                f"{self.models.table.location} no longer has that pin. Restore its rows, or score "
                "the date with the versions that the members name now, with --refresh-models."
            )

    def _version_changes(
        self, product: str, manifest: Manifest, published: Mapping[dt.date, str | None]
    ) -> list[str]:
        """Compare with what is published, else the pin that this replaces, or the last date."""
        date, pin = self.request.date, self.models.last_pin(product)
        day = max((day for day in published if day < date), default=None)
        day = date if published.get(date, manifest.id) != manifest.id else day
        since = "in the date's last pin"
        if day == date or pin is None or pin.manifest == manifest:
            if day is None or published[day] == manifest.id:
                return []
            pins = pins_on(self.models.table, day).get(Owner(product), [])
            used = [each for each in pins if published[day] in (None, each.manifest.id)]
            pin, since = used[-1] if used else None, f"on {day}"
        changes = version_changes(pin.manifest, manifest) if pin else ()
        return [f"{name} is now version {now}, and was {was} {since}" for name, was, now in changes]

    def _refuse_unfit_columns(self, ensemble: Ensemble, has_scored: bool) -> None:
        census, features, date = self.request.census, self.features, self.request.date
        columns = (
            list(dict(census.columns)) if census else rows_on(self._source, features, date).columns
        )
        # Models that have scored before fit the config, so `inputs_present` blames the source.
        if has_scored and lacking_inputs(ensemble, columns):
            return
        if features.date in ensemble.bind(columns).values():
            known = census.has_times if census else None
            if has_times(self._source, features, date) if known is None else known:
                raise time_of_day_error(features, "a member")

    @cached_property
    def _source(self) -> Frame:
        """Opened only where `features` has not run for the date."""
        return self.engine.reader(self.features).open(self.request.date)


def describe(ensemble: Ensemble) -> dict[str, object]:
    runs_on = [runner.runs_on for runner in ensemble.bundle.runners]
    classes = {plan.name: list(plan.classes) for plan in ensemble.bundle.outputs if plan.classes}
    return {
        "ensemble_id": ensemble.id,
        "combine": ensemble.bundle.manifest.combine,
        "models": len(runs_on),
        "models_on_kernel": runs_on.count("kernel"),
        "members": ensemble.members,
    } | ({"classes": classes.get(None, classes)} if classes else {})
