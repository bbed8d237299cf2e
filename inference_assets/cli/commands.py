"""The `inference-assets` command. Imports wait until a command runs, so that help is quick."""

import atexit
import datetime as dt
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inference_assets.cli import upkeep
from inference_assets.cli.arguments import (
    chosen_products,
    dates_between,
    parse_seconds,
    parse_what_if,
)
from inference_assets.cli.options import (
    ConfigOption,
    DateOption,
    JsonOption,
    ProductOption,
    ProductsOption,
    ToOption,
)
from inference_assets.cli.outcomes import ExitCode, Outcome, exit_code_of, printed_as_json
from inference_assets.cli.printing import console, stdout_sent_to_stderr
from inference_assets.config.ensemble import Combine
from inference_assets.config.java import INSTALL_JAVA, has_java
from inference_assets.config.loading import CONFIG_NAME, find_config, load_config
from inference_assets.config.quality import why_not_adjustable
from inference_assets.config.schema import Config
from inference_assets.config.secrets import Secrets
from inference_assets.errors import ConfigError, InferenceError

if TYPE_CHECKING:
    from inference_assets.spark.class_archive import ClassArchive

app = typer.Typer(
    help="Score a table or files with MLflow models, one date at a time.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(upkeep.app)
NewConfigOption = Annotated[Path, typer.Option(help="Where to put the config.")]
ReaderOptions = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="An option of the source's reader; repeatable."),
]
AcceptOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CHECK", help="Go on although this check fails; repeatable."),
]


@app.command()
def demo(
    rows: Annotated[int | None, typer.Option(min=1000, help="Rows a date.")] = None,
    models: Annotated[int | None, typer.Option(min=1, help="Models in all; at least 12.")] = None,
    config: NewConfigOption = Path(CONFIG_NAME),
) -> None:
    """Make the sample project in the current folder, and run it."""
    from inference_assets.sample.project import write_sample_config

    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    write_sample_config(config, rows, models)
    project = load_config(config)
    outcomes = _run(project, [project.start_date], list(project.products), refresh_models=True)
    if code := exit_code_of(list(outcomes)):
        raise typer.Exit(code)
    if project.engine == "arrow" and not has_java():
        console.print(
            "\nThere is no Java 17 here, so this ran on Arrow. With Java, the same demo runs on "
            "local Spark, and also lays the skewed rows out in balanced files, as a cluster needs. "
            f"`compare` and `diagnose` need Java too. {INSTALL_JAVA}"
        )
    command = "inference-assets dev" + (
        "" if config == Path(CONFIG_NAME) else f" --config {config}"
    )
    if "MAKELEVEL" in os.environ and config.parent == Path():
        command = "make dev"
    console.print(f"\nNext, see the assets and their checks in Dagster:  {command}")


@app.command()
def init(
    source: Annotated[str, typer.Argument(help="A file, a folder or a catalog table's name.")],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]URI",
            help="A model to score with; repeatable. Each NAME is a prediction for every row.",
        ),
    ] = None,
    option: ReaderOptions = None,
    config: NewConfigOption = Path(CONFIG_NAME),
) -> None:
    """Write a config for your own data, with its guesses marked."""
    from inference_assets.cli.starting import start_project

    start_project(source, model or [], option or [], config)


@app.command()
def run(
    date: DateOption,
    to: ToOption = None,
    product: ProductsOption = None,
    force: Annotated[bool, typer.Option("--force", help="Score even if nothing changed.")] = False,
    refresh_models: Annotated[
        bool, typer.Option("--refresh-models", help="Pin the versions that the members name now.")
    ] = False,
    land_again: Annotated[
        bool,
        typer.Option("--land-again", help="Give an older date the rows of a source without dates."),
    ] = False,
    accept: AcceptOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score a date, or a range of dates. Exits with 4 if a check blocked one, and none failed."""
    outcomes: list[Outcome] = []
    with printed_as_json(outcomes) if as_json else nullcontext():
        project = load_config(config)
        dates = dates_between(project, date, to or date)
        products = chosen_products(project, product)
        if reason := why_not_adjustable(accept or (), project.own_checks):
            raise ConfigError(f"--accept: {reason}")
        flags = {"force": force, "refresh_models": refresh_models, "land_again": land_again}
        # One at a time, so that the JSON of a stopped backfill has the dates that it finished.
        for outcome in _run(project, dates, products, accept=accept or (), **flags):
            outcomes.append(outcome)
    raise typer.Exit(exit_code_of(outcomes))


@app.command()
def score(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="Parquet, CSV or JSON files, or a Delta table.")
    ],
    model: Annotated[list[str], typer.Option(metavar="URI", help="A model; repeatable.")],
    output: Annotated[Path, typer.Option(dir_okay=False, help="A .parquet or .csv file.")],
    combine: Annotated[Combine, typer.Option(help="How to combine several models.")] = "mean",
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Carry only this one; repeatable.")
    ] = None,
    option: ReaderOptions = None,
    accept: AcceptOption = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone that the models see times in.")
    ] = None,
    what_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUES", help="Add a curve: Price=9,10,11 or 'Price,Ratio*=0.9,1,1.1'."
        ),
    ] = None,
    std: Annotated[
        bool, typer.Option("--std", help="Add the models' standard deviation, as prediction_std.")
    ] = False,
) -> None:
    """Score files once, without a config. Exits with 3 if some rows could not be scored."""
    from inference_assets.cli.scoring import score_input

    lists = keep or [], option or [], accept or []
    grid = parse_what_if(what_if)
    if not score_input(source, model, output, combine, *lists, timezone, grid, std):
        raise typer.Exit(ExitCode.SOME_ROWS_REJECTED)


@app.command()
def plan(
    date: DateOption,
    rows: Annotated[int | None, typer.Option(min=1, help="Forecast for this many rows.")] = None,
    bytes_per_row: Annotated[
        float | None, typer.Option(min=0.01, help="Forecast for rows of this size on disk.")
    ] = None,
    deadline: Annotated[
        float | None,
        typer.Option(
            parser=parse_seconds, metavar="TIME", help="The time a run may take: 2h, 45m or 90s."
        ),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Forecast a run's time on this machine, and every layout's on a cluster."""
    project = load_config(config)
    dates_between(project, date, date)
    with stdout_sent_to_stderr() if as_json else nullcontext():
        archives = _start_early(project, [date])
        from inference_assets.cli.planning import make_plan, print_plan
        from inference_assets.steps.messages import PlanRequest

        request = PlanRequest(
            config=project,
            date=date,
            rows=rows,
            bytes_per_row=bytes_per_row,
            deadline_seconds=deadline,
        )
        forecast = make_plan(request)
    if as_json:
        print(forecast.model_dump_json(indent=2))
    else:
        print_plan(forecast, project)
    for archive in archives if forecast.command else ():  # A rehearsal loads a run's classes.
        archive.keep()


@app.command()
def compare(
    date: DateOption,
    rows: Annotated[
        int | None, typer.Option(min=1000, help="Sample a larger date down to this; 1,000,000.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Defaults to ./compare-DATE.html.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write and score every layout in scratch tables, and report on one HTML page."""
    project = load_config(config)
    from inference_assets.cli.planning import run_comparison

    dates_between(project, date, date)
    if not run_comparison(project, date, rows, output or Path(f"compare-{date}.html")):
        raise typer.Exit(1)


@app.command()
def diagnose(
    date: DateOption,
    product: ProductOption = None,
    rows: Annotated[
        int | None, typer.Option(min=100, help="The sample's size; about 2 s of scoring.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Time a sample, name the bottleneck, and print the config lines that mend known faults."""
    project = load_config(config)
    from inference_assets.cli.diagnosing import make_diagnosis, print_diagnosis
    from inference_assets.steps.messages import DiagnoseRequest

    dates_between(project, date, date)
    chosen = project.one_product(product)
    request = DiagnoseRequest(config=project, date=date, product=chosen, rows=rows)
    with stdout_sent_to_stderr() if as_json else nullcontext():
        found = make_diagnosis(request)
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        print_diagnosis(found)


@app.command()
def doctor(
    live: Annotated[
        bool,
        typer.Option("--live", help="Also run one tiny job on each kind of Databricks compute."),
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Check what a run will need, and print the remedy for whatever is missing."""
    project = load_config(config)
    from inference_assets.cli.doctoring import run_doctor

    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    if not run_doctor(project, live):
        raise typer.Exit(1)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def dev(context: typer.Context, config: ConfigOption = None) -> None:
    """Open Dagster's UI on this project's history. Other options go to `dagster dev`."""
    from inference_assets.cli.running import open_ui

    open_ui(load_config(config), find_config(config), context.args)


def _run(
    project: Config, dates: list[dt.date], products: list[str], **flags: Any
) -> Iterator[Outcome]:
    archives = _start_early(project, dates)
    from inference_assets.cli.running import run_dates

    succeeded = True
    for outcome in run_dates(project, dates, products, **flags):
        succeeded &= outcome.exit_code == ExitCode.DONE
        yield outcome
    for archive in archives if succeeded else ():
        archive.keep()


def _start_early(project: Config, dates: list[dt.date]) -> list["ClassArchive"]:
    """Connect to the registry and start local Spark, while this thread imports Dagster."""
    # The sample's own step creates its registry, and on Databricks a job resolves the members.
    if not (project.sample or project.compute.kind == "databricks" or _look_pinned(project, dates)):
        from inference_assets.models.registry.apart import connect_early

        connect_early(project.mlflow)
    if project.engine != "spark":
        return []
    from inference_assets.spark.starting import start_early

    return start_early(project)


def _look_pinned(project: Config, dates: list[dt.date]) -> bool:
    """Guess from the folders alone, since importing a reader of the table takes too long."""
    pins = Path(str(project.storage), "ensembles")
    return all((pins / f"run_date={date}").exists() for date in dates)


def main() -> None:
    # Dagster's and MLflow's imports make a million objects that stay. Walking through them again
    # and again, and once more at the exit, would take a fifth of a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    try:
        app()
    except InferenceError as error:
        print(Secrets.of().mask(f"Error: {error}"), file=sys.stderr)
        sys.exit(1)
