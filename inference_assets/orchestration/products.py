"""The products' assets: each one's ensemble, predictions and challengers.

Where the products share a process, these are one subsettable multi-asset. Its step works on
several products at once, and records each the moment that it is published. The ensembles are part
of it, since Dagster would not start the step at all after one product's pin had failed. On
Databricks each asset is a step of its own, which waits for its job.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cached_property
from typing import Any

import dagster as dg

from inference_assets.compute.databricks.failures import JobError
from inference_assets.compute.deployment import runs_side_by_side
from inference_assets.compute.resource import INTERRUPTS
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError, WithdrawnError, first_line
from inference_assets.lake.census import Census
from inference_assets.orchestration.calendar import last_materialization
from inference_assets.orchestration.challengers import (
    challengers_asset,
    challengers_name,
    challengers_results,
)
from inference_assets.orchestration.daily import Results, last_metadata, materialization_of, results
from inference_assets.orchestration.ensembles import ensemble_asset, ensemble_name, pin
from inference_assets.orchestration.features import source_provenance, upstream_metadata
from inference_assets.orchestration.metadata import with_details_folded
from inference_assets.orchestration.predictions import predictions_asset, predictions_name
from inference_assets.orchestration.project import ProductAsset, Project
from inference_assets.steps.messages import ChallengersRequest, PredictionsRequest, Report
from inference_assets.stopping import POLL_SECONDS

# The name of the multi-asset's step.
PRODUCTS = "products"
# A failure's metadata has each asset's message, and under this key the assets that were withdrawn.
WITHDRAWN = "withdrawn"

_Naming = Callable[[Config, str], str]
_Settings = Mapping[str, dict[str, Any]]


def product_assets(project: Project, after: list[str]) -> list[dg.AssetsDefinition]:
    """`after` names the assets that the ensembles wait for, besides the features."""
    products = project.config.products
    assets = [
        *(ensemble_asset(project, product, after) for product in products),
        *(predictions_asset(project, product) for product in products),
        *(challengers_asset(project, name) for name in products if products[name].challengers),
    ]
    if runs_side_by_side(project.config):
        return [_step_for(project, each.name, [each]) for each in assets]
    return [_step_for(project, PRODUCTS, assets)]


def ops_config(config: Config, settings: _Settings) -> dict[str, Any]:
    """Make the `ops` section of a run's config, from each asset's settings by its name."""
    namings = (
        () if runs_side_by_side(config) else (ensemble_name, predictions_name, challengers_name)
    )
    shared = {name_of(config, product) for name_of in namings for product in config.products}
    steps = {name: own for name, own in settings.items() if name not in shared}
    if inner := {name: own for name, own in settings.items() if name in shared}:
        steps[PRODUCTS] = inner
    return {config.scoped(name): {"config": own} for name, own in steps.items()}


def _step_for(project: Project, name: str, assets: Sequence[ProductAsset]) -> dg.AssetsDefinition:
    fields = {each.name: each.settings.to_fields_dict() for each in assets}
    is_shared = name == PRODUCTS

    @dg.multi_asset(
        name=project.config.scoped(name),
        specs=[each.spec for each in assets],
        check_specs=[check for each in assets for check in each.checks],
        config_schema=fields if is_shared else fields[name],
        can_subset=is_shared,
        op_tags={} if is_shared else assets[0].op_tags,
        **project.step_options,
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[Any]:
        given = context.op_execution_context.op_config
        yield from _ProductsStep(context, project, given if is_shared else {name: given}).run()

    return step


class _ProductsStep:
    """One execution of the step, for the assets that the run has selected."""

    def __init__(
        self, context: dg.AssetExecutionContext, project: Project, settings: _Settings
    ) -> None:
        self._context, self._project, self._config = context, project, project.config
        self._settings, self._compute = settings, project.compute(context)
        self._pinned: dict[str, dict[str, Any]] = {}
        self._publishing: dict[str, Future[Report]] = {}
        self._errors: dict[str, Exception] = {}

    def run(self) -> Iterator[Any]:
        self._reject_checks_without_their_asset()
        self._compute.call_at_the_end(self._record_without_a_step)
        try:
            yield from self._pin()
            yield from self._predict()
            yield from self._challenge()
        except INTERRUPTS:
            self._compute.stop()
            yield from self._unrecorded()
            raise
        if self._errors:
            self._fail()

    def _pin(self) -> Results:
        if not (names := self._begin(ensemble_name)):
            return
        settings = {product: self._settings[name] for product, name in names.items()}
        events = {}
        for product, outcome in pin(self._context, self._project, settings).items():
            if isinstance(outcome, Report):
                self._pinned[product] = outcome.metadata
            events[names[product]] = self._results(names[product], outcome)
        yield from self._record(events)

    def _predict(self) -> Results:
        names = self._begin(predictions_name, unless_failed=[ensemble_name])
        for products in self._passes(list(names)):
            requests = [PredictionsRequest(**self._about(each, names[each])) for each in products]
            futures = self._compute.submit_together(requests, self._context)
            self._publishing |= zip(map(names.__getitem__, products), futures, strict=True)
        for ended in _as_they_end(self._publishing):
            yield from self._record({n: self._predictions_results(n, ended[n]) for n in ended})

    def _challenge(self) -> Results:
        """These wait for every product's champion, so that they delay none."""
        names = self._begin(challengers_name, unless_failed=[ensemble_name, predictions_name])
        futures = {}
        for product, name in names.items():
            request = ChallengersRequest(**self._about(product, name))
            futures[product] = self._compute.submit(request, self._context)
        for ended in _as_they_end(futures):
            events = {}
            for product, outcome in ended.items():
                name = names[product]
                about = self._context, self._project, product, self._settings[name]["accept"]
                events[name] = challengers_results(*about, outcome)
            yield from self._record(events)

    def _about(self, product: str, name: str) -> dict[str, Any]:
        """Return the fields of the request for that asset."""
        settings = self._settings[name]
        forced_run = self._context.run.run_id if settings["force"] else None
        return {"product": product, "forced_run": forced_run, **self._upstream_metadata, **settings}

    def _begin(self, name_of: _Naming, unless_failed: Sequence[_Naming] = ()) -> dict[str, str]:
        """Find the selected assets of one kind that can run, and return their names by product."""
        config, names = self._config, {}
        for product in config.products:
            is_ready = not any(above(config, product) in self._errors for above in unless_failed)
            name = name_of(config, product)
            if is_ready and self._project.key(name) in self._context.selected_asset_keys:
                names[product] = name
        self._announce(list(names.values()), "started")
        return names

    def _results(
        self, name: str, outcome: Report | Exception, tags: Mapping[str, str] | None = None
    ) -> Results:
        if isinstance(outcome, Exception):
            raise outcome
        yield from results(self._context, outcome, self._project.key(name), tags)

    def _predictions_results(self, name: str, outcome: Report | Exception) -> Results:
        shown = with_details_folded(outcome) if isinstance(outcome, Report) else outcome
        return self._results(name, shown, self._source_provenance)

    def _record(self, events: Mapping[str, Results]) -> Results:
        """Yield each asset's events. A failure is kept for the end, so that the others go on."""
        for name, own in events.items():
            try:
                yield from own
            except Exception as error:
                self._errors[name] = error
                is_expected = isinstance(error, InferenceError | dg.Failure)
                self._context.log.error(f"{name}: {_describe(error)}", exc_info=not is_expected)
            else:  # Dagster has stored it, so `_unrecorded` need not ask.
                self._publishing.pop(name, None)
        self._announce([name for name in events if name not in self._errors], "done")
        self._announce([name for name in events if name in self._errors], "failed")

    def _announce(self, names: Sequence[str], state: str) -> None:
        """Dagster has no event for the start of one asset among a step's.

        Several assets share a line, since each line is a transaction in Dagster's history.
        """
        if names and len(self._settings) > 1:
            self._context.log.info(f"{', '.join(map(self._config.scoped, names))}: {state}")

    def _fail(self) -> None:
        errors = list(self._errors.values())
        messages = {self._config.scoped(name): _describe(e) for name, e in self._errors.items()}
        lines = [f"{name}: {message}" for name, message in messages.items()]
        refused = (name for name, e in self._errors.items() if isinstance(e, WithdrawnError))
        withdrawn = list(map(self._config.scoped, refused))
        raise dg.Failure(
            "\n".join(lines if len(self._settings) > 1 else messages.values()),
            metadata={**messages, WITHDRAWN: withdrawn} if withdrawn else messages,
            allow_retries=any(
                isinstance(each, JobError) or not isinstance(each, InferenceError | dg.Failure)
                for each in errors
            ),
        ) from errors[0]

    def _unrecorded(self) -> Iterator[dg.AssetMaterialization]:
        """Yield the predictions that were published just as the run was stopped."""
        context = self._context
        for name, future in self._publishing.items():
            if future.done() and not future.exception() and not future.result().blockers:
                key = self._project.key(name)
                last = last_materialization(context.instance, key, context.partition_key)
                if last is None or last.run_id != context.run.run_id:
                    report = with_details_folded(future.result())
                    yield materialization_of(report, key, context.partition_key)

    def _record_without_a_step(self) -> None:
        """An interrupt that comes while Dagster stores an event never reaches the step's code."""
        for materialization in self._unrecorded():
            self._context.instance.report_runless_asset_event(materialization)

    def _passes(self, products: list[str]) -> list[list[str]]:
        """Group the products into passes, the quickest first, since only a few run at once.

        Those that are wholly on the kernel share one. Any other may be slow, or hang, and would
        hold the rest back, so it has its own.
        """
        census = self._upstream_metadata["census"] if len(products) > 1 else None
        if census is None:
            return [[product] for product in products]
        counted, costs, on_kernel = Census.model_validate(census), {}, set()
        for product in products:
            key = self._project.key(ensemble_name(self._config, product))
            pinned = self._pinned.get(product) or last_metadata(self._context, key)
            models = pinned.get("models", 1)
            costs[product] = models * counted.keys(self._config.product_value(product)).rows
            is_limited = self._config.products[product].scoring.max_tasks
            if pinned.get("models_on_kernel") == models and not is_limited:
                on_kernel.add(product)
        in_order = sorted(products, key=costs.__getitem__)
        shared = [product for product in in_order if product in on_kernel]
        return [shared, *([product] for product in in_order if product not in on_kernel)]

    @cached_property
    def _upstream_metadata(self) -> dict[str, Any]:
        return upstream_metadata(self._context, self._project, self._config.layout.scenario)

    @cached_property
    def _source_provenance(self) -> dict[str, str]:
        return source_provenance(self._context, self._project)

    def _reject_checks_without_their_asset(self) -> None:
        for check in self._context.selected_asset_check_keys:
            if check.asset_key not in self._context.selected_asset_keys:
                raise dg.Failure(
                    f"{check.name} runs as its asset is made. Materialize "
                    f"{check.asset_key.to_user_string()}, which scores nothing again if nothing "
                    "has changed.",
                    allow_retries=False,
                )


def _as_they_end(futures: Mapping[str, Future[Report]]) -> Iterator[dict[str, Report | Exception]]:
    """Yield, by name, the outcomes of the futures that have ended since the last look."""
    pending = {future: name for name, future in futures.items()}
    while pending:
        if done := wait(pending, POLL_SECONDS, FIRST_COMPLETED).done:
            yield {pending.pop(future): _outcome_of(future) for future in done}


def _outcome_of(future: Future[Report]) -> Report | Exception:
    error = future.exception()
    return error if isinstance(error, Exception) else future.result()


def _describe(error: Exception) -> str:
    if isinstance(error, dg.Failure):
        return str(error.description)
    if isinstance(error, InferenceError):
        return str(error)
    return (
        f"{type(error).__name__}: {first_line(error)}\n`inference-assets dev` shows the whole log."
    )
