"""The `plan` and `compare` commands."""

import datetime as dt
from pathlib import Path

from rich.console import Console

from inference_assets import cli
from inference_assets.advice.forecast.forecaster import MOST_WORKERS
from inference_assets.advice.forecast.limits import size
from inference_assets.advice.forecast.plan import CommandForecast, Plan
from inference_assets.advice.reports.units import duration, money
from inference_assets.cli.printing import console, number_table
from inference_assets.cli.rehearsing import can_rehearse, plan_with_rehearsals
from inference_assets.cli.running import Runner
from inference_assets.cli.summary import materialized, print_problems
from inference_assets.compute.deployment import serve_alone
from inference_assets.config.schema import Config
from inference_assets.errors import DataError
from inference_assets.orchestration.comparison import COMPARE
from inference_assets.orchestration.sample import SAMPLE_MODELS, SAMPLE_ROWS
from inference_assets.steps.messages import PlanRequest, Request

_PARTS = {
    "start": "starting, loading models and Dagster",
    "features": "landing and the census",
    "layout": "the layout",
    "scoring": "scoring, the audit and publishing",
}


def make_plan(request: PlanRequest) -> Plan:
    """Forecast the layouts, and the whole command too where this machine would run it."""
    if can_rehearse(request.config):
        return plan_with_rehearsals(request, ask, cli.began)
    return Plan.model_validate(ask(request))


def ask(request: Request) -> dict:
    """The result of a step that is no asset."""
    _make_sample(request.config, request.date)
    return serve_alone(request).result


def print_plan(plan: Plan, config: Config) -> None:
    console.print(
        f"Forecast for {plan.rows:,} rows of {plan.bytes_per_row:.1f} bytes. Nothing was stored.",
        style="bold",
    )
    has_clusters = any(map(config.cluster_of, config.products))
    if config.engine == "spark" or has_clusters:
        _print_layouts(plan, is_whole=bool(plan.command) and not has_clusters)
    if plan.command:
        _print_command(plan.command)


def _print_command(command: CommandForecast) -> None:
    engine = "Arrow" if command.engine == "arrow" else "local Spark"
    table = number_table(f"`run` on {engine}, with {command.cores} cores", "forecast")
    for part, seconds in command.parts:
        if seconds:
            table.add_row(_PARTS[part], duration(seconds))
    table.add_row("the whole command", duration(command.seconds), style="bold")
    table.add_row("disk", size(command.disk_bytes))
    if command.memory_bytes:
        table.add_row("memory", size(command.memory_bytes))
    console.print(table)
    count = command.earlier_dates
    earlier = f", and the scoring of {count} earlier date{'s' * (count > 1)}" if count else ""
    console.print(f"This rests on a rehearsal with {command.sample_rows:,} rows{earlier}.")
    if command.packing_seconds >= 1:
        packing = duration(command.packing_seconds)
        console.print(f"The models are now cached. A run without this cache takes {packing} more.")
    if not command.shortfalls:
        console.print("This machine should be enough.", style="bold")
        return
    console.print("This machine is not enough.", style="bold")
    for each in command.shortfalls:
        console.print(f"  {each.advice}")
    console.print(
        "If no larger machine will do, you need a cluster. To size one, declare it under "
        "`clusters`, name it as each product's `cluster`, and run `plan --deadline`. To run on "
        "it, set `compute.kind` to spark or databricks."
    )


def _print_layouts(plan: Plan, is_whole: bool) -> None:
    """`is_whole` says that the totals are whole commands."""
    console.print("On Spark, each layout is shown as it is. Only `none` counts on spreading.")
    for product in dict.fromkeys(each.product for each in plan.forecasts):
        own = [each for each in plan.forecasts if each.product == product]
        table = number_table(
            f"{product} on {own[0].slots} slots", "tasks", "core use", "scoring", "cost"
        )
        for each in own:
            cells = f"{each.tasks:,}", f"{each.core_use:.0%}", duration(each.seconds)
            table.add_row(each.label, *cells, money(each.cost))
        console.print(table)
    total_name = "whole command" if is_whole else "with scoring"
    table = number_table("All products", "files", "writing", total_name, "cost")
    for layout, total in zip(plan.layouts, plan.totals, strict=True):
        times = duration(layout.seconds), duration(total.seconds)
        table.add_row(layout.label, f"{layout.files:,}", *times, money(total.cost))
    console.print(table)
    best = plan.recommendation
    salt = f", salt: {best.salt}" if best.salt else ""
    console.print(f"Recommended:  layout: {{scenario: {best.scenario}{salt}}}", style="bold")
    if best.deadline_seconds is not None:
        limit = duration(best.deadline_seconds)
        console.print(f"Workers needed for the layout and scoring to finish in {limit}:")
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
