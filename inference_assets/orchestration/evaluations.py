"""Each product's evaluation against late labels."""

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.orchestration.challengers import challengers_name
from inference_assets.orchestration.daily import Results, results, run_date, run_step
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.project import Project
from inference_assets.steps.messages import EvaluationRequest


def evaluation_name(config: Config, product: str) -> str:
    return f"evaluation_{config.suffix(product)}"


def evaluation_asset(project: Project, product: str) -> dg.AssetsDefinition:
    config = project.config
    challengers = [challengers_name(config, product)] * bool(config.products[product].challengers)

    @project.asset(
        evaluation_name(config, product),
        "evaluations",
        after=[predictions_name(config, product), *challengers],
        kinds={config.engine, "deltalake", "mlflow"},
        description=f"Product {product} against its late labels, one row per ensemble and metric. "
        "The metadata gives each challenger's verdict, and the versions to promote.",
        metadata=project.location("evaluations"),
    )
    def evaluation(context: dg.AssetExecutionContext) -> Results:
        request = EvaluationRequest(config=config, date=run_date(context), product=product)
        yield from results(context, run_step(context, project, request))

    return evaluation
