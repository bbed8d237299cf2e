"""Each product's ensemble."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from inference_assets.compute.deployment import runs_side_by_side
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.locks import SignedLock
from inference_assets.orchestration.daily import last_metadata, run_date
from inference_assets.orchestration.features import FEATURES
from inference_assets.orchestration.following import after_our_assets
from inference_assets.orchestration.project import ProductAsset, Project
from inference_assets.steps.messages import EnsembleRequest, Report

_SettingsByProduct = Mapping[str, dict[str, Any]]


class Pinning(dg.Config):
    refresh_models: bool = Field(
        False, description="Resolve the members again, even though the date has pinned versions."
    )
    roll_back_to: str | None = Field(
        None, description="The id of an ensemble that the product once had, to pin for the date."
    )


def ensemble_name(config: Config, product: str) -> str:
    return f"ensemble_{config.suffix(product)}"


def ensemble_asset(project: Project, product: str, after: list[str]) -> ProductAsset:
    spec = project.spec(
        ensemble_name(project.config, product),
        "ensembles",
        after=[FEATURES, *after],
        automation_condition=after_our_assets(project),
        kinds={"mlflow"},
        description=f"Product {product}'s pinned models for the date, one row per model version.",
        metadata=project.location("ensembles"),
    )
    return ProductAsset(spec, Pinning)


def pin(
    context: dg.AssetExecutionContext, project: Project, settings: _SettingsByProduct
) -> dict[str, Report | Exception]:
    """Pin all of the run's products in one commit, and return the outcome of this step's."""
    config, asked = project.config, dict(settings)

    def pin_together(products: list[str]) -> Report:
        request = EnsembleRequest(
            config=config,
            date=run_date(context),
            products=products,
            refreshed=[p for p in products if asked[p].get("refresh_models")],
            restored={p: to for p in products if (to := asked[p].get("roll_back_to"))},
            census=last_metadata(context, project.key(FEATURES)).get("census"),
        )
        return project.compute(context).run(request, context)

    try:
        if not runs_side_by_side(config):
            report = pin_together(list(asked))
            problems = report.result.get("problems", {})
            return {p: report.parts.get(p) or InferenceError(problems[p]) for p in asked}
        (product,) = settings
        asked = _settings_of_the_run(context, config) | asked
        shared = config.scoped("ensembles.json")
        own = _take_own(context, shared, product, lambda: pin_together(list(asked)).parts)
        # A product may fail beside the others only because their libraries conflict with its own.
        return {product: own or pin_together([product]).parts[product]}
    except InferenceError as error:
        return dict.fromkeys(settings, error)


def _settings_of_the_run(
    context: dg.AssetExecutionContext, config: Config
) -> dict[str, dict[str, Any]]:
    """For each product whose ensemble is a step of the run, the config that the run gives it."""
    ops: Any = context.run.run_config.get("ops") or {}
    steps = context.run.step_keys_to_execute or context.job_def.graph.node_names()
    names = {product: config.scoped(ensemble_name(config, product)) for product in config.products}
    return {p: (ops.get(n) or {}).get("config") or {} for p, n in names.items() if n in steps}


def _take_own(
    context: dg.AssetExecutionContext,
    name: str,
    product: str,
    pin_all: Callable[[], dict[str, Report]],
) -> Report | None:
    """The run's first step pins for all, and leaves their reports in a file, as they are in
    other processes. None for a product that failed there, or whose step is being retried."""
    file = Path(context.instance.storage_directory(), context.run.run_id, name)
    file.parent.mkdir(parents=True, exist_ok=True)
    with SignedLock(file.with_suffix(".lock")):
        if file.exists():
            left = Report.model_validate_json(file.read_bytes())
        else:
            file.write_text(Report().model_dump_json())  # if it raises, the others go alone
            left = Report(parts=pin_all())
        own = left.parts.pop(product, None)
        file.write_text(left.model_dump_json(), encoding="utf-8")
    return own
