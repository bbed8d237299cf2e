"""The `plan` and `compare` commands."""

import datetime as dt
from pathlib import Path

from rich.console import Console

from inference_assets.advice.forecast.forecaster import MOST_WORKERS
from inference_assets.advice.forecast.plan import Plan
from inference_assets.advice.reports.units import duration, money
from inference_assets.cli.printing import console, number_table
from inference_assets.cli.running import Runner
from inference_assets.cli.summary import materialized, print_problems
from inference_assets.compute.deployment import serve_alone
from inference_assets.config.schema import Config
from inference_assets.errors import DataError
from inference_assets.orchestration.comparison import COMPARE
from inference_assets.orchestration.sample import SAMPLE_MODELS, SAMPLE_ROWS
from inference_assets.steps.messages import PlanRequest, Request


def make_plan(request: PlanRequest) -> Plan:
    return Plan.model_validate(ask(request))


def ask(request: Request) -> dict:
    """The result of a step that is no asset."""
    _make_sample(request.config, request.date)
    return serve_alone(request).result


def print_plan(plan: Plan) -> None:
    console.print(
        f"Forecast for {plan.rows:,} rows of {plan.bytes_per_row:.1f} bytes. Nothing was scored.",
        style="bold",
    )
    console.print("Each layout is shown as it is. Only `none` counts on spreading its rows.")
    for product in dict.fromkeys(each.product for each in plan.forecasts):
        own = [each for each in plan.forecasts if each.product == product]
        table = number_table(
            f"{product} on {own[0].slots} slots", "tasks", "core use", "scoring", "cost"
        )
        for each in own:
            cells = f"{each.tasks:,}", f"{each.core_use:.0%}", duration(each.seconds)
            table.add_row(each.label, *cells, money(each.cost))
        console.print(table)
    table = number_table("All products", "files", "writing", "in all", "cost")
    for layout, total in zip(plan.layouts, plan.totals, strict=True):
        times = duration(layout.seconds), duration(total.seconds)
        table.add_row(layout.label, f"{layout.files:,}", *times, money(total.cost))
    console.print(table)
    best = plan.recommendation
    salt = f", salt: {best.salt}" if best.salt else ""
    console.print(f"Recommended:  layout: {{scenario: {best.scenario}{salt}}}", style="bold")
    if best.deadline_seconds is not None:
        console.print(f"Workers needed to finish in {duration(best.deadline_seconds)}:")
        for product, workers in best.workers.items():
            console.print(f"  {product}: {workers or f'no number up to {MOST_WORKERS:,} does it'}")


def run_comparison(config: Config, date: dt.date, rows: int | None, output: Path) -> bool:
    _make_sample(config, date)
    # Not what lies upstream, so that looking at a date neither lands its rows nor pins its models.
    settings = {"output": str(output.absolute())} | ({"rows": rows} if rows else {})
    with Runner(config) as runner:
        result = runner.materialize([COMPARE], date, {COMPARE: settings})
    print_problems(result)
    if report := materialized(result).get(COMPARE):
        console.print(f"\nMeasured: {report['measured']}\nForecast: {report['forecast']}")
        console.print(f"\nThe report is {report['page']}")
    return result.success


def _make_sample(config: Config, date: dt.date) -> None:
    """The sample's rows and models exist only once they are asked for."""
    if config.sample:
        with Runner(config, Console(quiet=True)) as runner:
            made = runner.materialize([SAMPLE_ROWS, SAMPLE_MODELS], date)
        if not made.success:
            print_problems(made)
            raise DataError("The sample could not be made. Run `inference-assets demo` first.")
