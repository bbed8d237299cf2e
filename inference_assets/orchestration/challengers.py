"""Each product's challengers."""

from functools import partial

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.orchestration.daily import Results, graded_results
from inference_assets.orchestration.features import Redo, handed_on
from inference_assets.orchestration.following import after_our_assets
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.project import Project
from inference_assets.orchestration.together import begin_together
from inference_assets.steps import checks
from inference_assets.steps.messages import ChallengersRequest, Report


def challengers_name(config: Config, product: str) -> str:
    return f"challengers_{config.suffix(product)}"


def challengers_asset(project: Project, product: str) -> dg.AssetsDefinition:
    @project.asset(
        name := challengers_name(project.config, product),
        "predictions",
        after=[predictions_name(project.config, product)],
        kinds={project.config.engine, "deltalake"},
        description=f"One row a key of product {product} and a challenger that scored it.",
        metadata=project.location(name),
        checks={checks.CHALLENGERS_SCORED: "Every challenger was scored."},
        automation_condition=after_our_assets(project),
        op_tags={"dagster/priority": "-1"},  # after every product's champion
    )
    def challengers(context: dg.AssetExecutionContext, config: Redo) -> Results:
        given = handed_on(context, project, project.config.layout.scenario)
        request_for = partial(ChallengersRequest, **given)
        begin_together(context, project, challengers_name, predictions_name, request_for)
        request = request_for(product=product, **config.model_dump())
        try:
            report = project.compute(context).run(request, context)
        except InferenceError as error:  # such as a job whose libraries do not install
            failed = checks.challengers_scored([f"No challenger was scored: {error}"])
            report = Report(data_version="none", checks=[failed])
        levels = project.config.check_levels(product)
        yield from graded_results(context, report, levels, config.accept)

    return challengers
