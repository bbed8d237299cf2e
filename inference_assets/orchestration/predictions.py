"""Each product's predictions."""

from functools import partial

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError
from inference_assets.orchestration.daily import Results, results, run_step
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.features import Redo, handed_on, layout_name
from inference_assets.orchestration.following import after_our_assets
from inference_assets.orchestration.project import Project
from inference_assets.orchestration.together import begin_together
from inference_assets.steps import checks
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions import quality

_CHECKS = {
    checks.KEYS_ACCOUNTED_FOR: "Each input key is scored or rejected, once.",
    checks.PREDICTIONS_FINITE: "No prediction is NaN or infinite.",
    checks.FEW_ROWS_REJECTED: "No more rows are rejected than quality allows.",
    checks.ROWS_SCORED_ALIKE: "A row's prediction does not change with the other rows.",
    quality.PREDICTIONS_STABLE: "The predictions are spread as on the previous date.",
    quality.NULL_RATES_STABLE: "Each input is null about as often as on the previous date.",
}
_BLOCKING = checks.KEYS_ACCOUNTED_FOR, checks.PREDICTIONS_FINITE, checks.FEW_ROWS_REJECTED


def predictions_name(config: Config, product: str) -> str:
    return f"predictions_{config.suffix(product)}"


def predictions_asset(project: Project, product: str) -> dg.AssetsDefinition:
    declared, scenario = project.config.products[product], project.config.layout.scenario
    for taken in declared.checks.keys() & _CHECKS.keys():
        raise ConfigError(f"products.{product}.checks.{taken} is a built-in check. Rename yours.")

    @project.asset(
        name := predictions_name(project.config, product),
        "predictions",
        after=[layout_name(scenario), ensemble_name(project.config, product)],
        automation_condition=after_our_assets(project),
        kinds={project.config.engine, "deltalake"},
        description=f"One row a key of product {product}, with its prediction and ensemble_id.",
        metadata=project.location(name)
        | ({"cluster": declared.cluster} if declared.cluster else {}),
        checks=_CHECKS | {check: own.condition for check, own in declared.checks.items()},
        blocking=[*_BLOCKING, *(check for check, own in declared.checks.items() if own.blocking)],
    )
    def predictions(context: dg.AssetExecutionContext, config: Redo) -> Results:
        request_for = partial(PredictionsRequest, **handed_on(context, project, scenario))
        begin_together(context, project, predictions_name, ensemble_name, request_for)
        request = request_for(product=product, force=config.force)
        yield from results(context, run_step(context, project, request))

    return predictions
