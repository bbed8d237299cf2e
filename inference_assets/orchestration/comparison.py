"""The report that compares the layouts."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from inference_assets.advice.reports.comparison import Comparison
from inference_assets.orchestration.daily import (
    Results,
    graded_results,
    last_metadata,
    run_date,
    run_step,
)
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.features import FEATURES
from inference_assets.orchestration.project import Project
from inference_assets.steps import checks
from inference_assets.steps.messages import CompareRequest

COMPARE = "compare"


class Comparing(dg.Config):
    rows: int = Field(1_000_000, ge=1000, description="A larger date is sampled down to this.")
    output: str | None = Field(None, description="Where to write the HTML page.")


def comparison_asset(project: Project) -> dg.AssetsDefinition:
    declared = project.config

    @project.asset(
        COMPARE,
        "reports",
        after=[FEATURES, *(ensemble_name(declared, product) for product in declared.products)],
        kinds={"spark", "matplotlib"},
        description="One page a date: every layout written and scored in scratch tables.",
        checks={checks.PREDICTIONS_IDENTICAL: "Every scenario gives the same predictions."},
    )
    def compare(context: dg.AssetExecutionContext, config: Comparing) -> Results:
        # Here, because matplotlib would add a second to every load of the definitions.
        from inference_assets.advice.reports.charts import time_chart, timeline_chart
        from inference_assets.advice.reports.page import render_page

        date = run_date(context)
        version = last_metadata(context, project.key(FEATURES)).get("delta_version")
        request = CompareRequest(
            config=declared, date=date, features_version=version, most_rows=config.rows
        )
        name = f"{declared.scoped(COMPARE)}-{date}.html"
        page = Path(config.output or Path(declared.state_dir, "reports", name))
        page.parent.mkdir(parents=True, exist_ok=True)
        report = run_step(context, project, request)
        comparison = Comparison.model_validate(report.result)
        page.write_text(render_page(comparison), encoding="utf-8")
        timeline = timeline_chart(comparison, comparison.products[0])
        report.metadata |= {
            "measured": comparison.measured_verdict,
            "forecast": comparison.forecast_verdict,
            "page": dg.MetadataValue.path(page),
            "time": dg.MetadataValue.md(f"![Time for each layout]({time_chart(comparison)})"),
            "cores": dg.MetadataValue.md(f"![The largest product's task slots]({timeline})"),
        }
        yield from graded_results(context, report, declared.check_levels(), accept=())

    return compare
