"""Each product's challengers."""

from collections.abc import Collection

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.orchestration.daily import Results, graded_results
from inference_assets.orchestration.features import Redo
from inference_assets.orchestration.following import after_our_assets
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.project import ProductAsset, Project
from inference_assets.steps import checks
from inference_assets.steps.messages import Report


def challengers_name(config: Config, product: str) -> str:
    return f"challengers_{config.suffix(product)}"


def challengers_asset(project: Project, product: str) -> ProductAsset:
    spec = project.spec(
        name := challengers_name(project.config, product),
        "predictions",
        after=[predictions_name(project.config, product)],
        kinds={project.config.engine, "deltalake"},
        description=f"Product {product}'s challengers, one row per key that each one scored.",
        metadata=project.location(name),
        automation_condition=after_our_assets(project),
        skippable=True,
    )
    scored = project.check_specs(name, {checks.CHALLENGERS_SCORED: "Every challenger was scored."})
    return ProductAsset(spec, Redo, scored, {"dagster/priority": "-1"})  # after every champion


def challengers_results(
    context: dg.AssetExecutionContext,
    project: Project,
    product: str,
    accept: Collection[str],
    outcome: Report | Exception,
) -> Results:
    """A date on which every challenger failed is not materialized, yet the run succeeds."""
    if isinstance(outcome, InferenceError):  # such as a job whose libraries do not install
        failed = checks.challengers_scored([f"No challenger was scored: {outcome}"])
        names = list(project.config.products[product].challengers)
        outcome = Report(data_version="none", checks=[failed], metadata={"not_scored": names})
    elif isinstance(outcome, Exception):
        raise outcome
    key = project.key(challengers_name(project.config, product))
    has_failed = outcome.rows is None and "not_scored" in outcome.metadata
    levels = project.config.check_levels(product)
    for event in graded_results(context, outcome, levels, accept, key):
        if has_failed and isinstance(event, dg.MaterializeResult):
            date = context.partition_key
            context.log_event(dg.AssetObservation(key, partition=date, metadata=event.metadata))
        else:
            yield event
