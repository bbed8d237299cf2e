"""Materialize assets through Dagster, in the history that the UI shows."""

import datetime as dt
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn
from uuid import uuid4

import dagster as dg
from rich.console import Console

from inference_assets.cli.executing import execute_side_by_side
from inference_assets.cli.progress import AssetProgress
from inference_assets.cli.signals import ctrl_c_blocked
from inference_assets.cli.summary import RunResult, print_summary
from inference_assets.compute.deployment import runs_side_by_side
from inference_assets.config.compute import Local
from inference_assets.config.loading import CONFIG_VARIABLE
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError, first_line
from inference_assets.orchestration.challengers import challengers_name
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.examples import collected_examples
from inference_assets.orchestration.features import FEATURES, layout_name
from inference_assets.orchestration.graph import DAILY_JOB, build_definitions, needed_for
from inference_assets.orchestration.history import dagster_home, databases_kept_open, open_history
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.products import PRODUCTS, ops_config
from inference_assets.orchestration.project import Project


def run_dates(
    console: Console,
    config: Config,
    dates: Sequence[dt.date],
    products: Sequence[str],
    force: bool = False,
    refresh_models: bool = False,
    land_again: bool = False,
    accept: Sequence[str] = (),
) -> bool:
    """One run a date. A date that fails does not stop the next."""
    redo = {"force": force, "accept": list(accept)}
    settings: dict[str, dict] = dict.fromkeys((FEATURES, layout_name(config.layout.scenario)), redo)
    settings[FEATURES] = redo | {"land_again": land_again}
    for product in products:
        settings[ensemble_name(config, product)] = {"refresh_models": refresh_models}
        settings[predictions_name(config, product)] = redo
        if config.products[product].challengers:
            settings[challengers_name(config, product)] = redo
    succeeded = True
    for date in dates:
        with collected_examples() as examples:
            result = materialize(console, config, needed_for(config, products), date, settings)
        print_summary(console, config, date, products, result, examples)
        succeeded &= result.success
    return succeeded


def materialize(
    console: Console,
    config: Config,
    names: Iterable[str],
    date: dt.date,
    settings: dict[str, dict],
    tags: dict[str, str] | None = None,
) -> RunResult:
    definitions = build_definitions(config)
    assets = set(map(Project(config).key, names))
    job = definitions.resolve_job_def(daily := config.scoped(DAILY_JOB))
    if not assets <= set(job.asset_layer.executable_asset_keys):
        job = definitions.resolve_implicit_global_asset_job_def()
    console.print(f"Running {date}", style="bold")
    progress, run_id = AssetProgress(console, config.scoped(PRODUCTS)), str(uuid4())
    run_config = {
        "ops": ops_config(config, settings),
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    result: RunResult
    with open_history(config) as instance, progress.shown():
        if runs_side_by_side(config) and job.name == daily:
            result = execute_side_by_side(
                config,
                instance,
                date.isoformat(),
                list(assets),
                run_config,
                tags or {},
                progress.on_event,
            )
        else:
            instance.add_event_listener(run_id, progress.on_event)
            # Before the first step, Dagster starts helpers that print a traceback on Ctrl-C.
            with databases_kept_open(config, instance, run_id), ctrl_c_blocked() as unblock:
                instance.add_event_listener(
                    run_id, lambda entry: _starts_a_step(entry) and unblock()
                )
                result = job.execute_in_process(
                    instance=instance,
                    run_id=run_id,
                    partition_key=date.isoformat(),
                    asset_selection=list(assets),
                    raise_on_error=False,
                    run_config=run_config,
                    tags=tags,
                )
    if _was_interrupted(result):  # Dagster has swallowed it, and the next date would start
        raise KeyboardInterrupt
    return result


def _starts_a_step(entry: dg.EventLogEntry) -> bool:
    return entry.dagster_event_type == dg.DagsterEventType.STEP_START


def _was_interrupted(result: RunResult) -> bool:
    errors = [getattr(event.event_specific_data, "error", None) for event in result.all_events]
    return any(error.cls_name == "DagsterExecutionInterruptedError" for error in errors if error)


def open_ui(config: Config, config_path: Path, arguments: Sequence[str]) -> NoReturn:
    open_history(config).dispose()
    environment = {CONFIG_VARIABLE: str(config_path), "DAGSTER_HOME": str(dagster_home(config))}
    if isinstance(config.compute, Local):
        from py4j.protocol import Py4JJavaError

        from inference_assets.spark.warm import start_warm_spark

        try:
            environment |= start_warm_spark(config, config.compute)
        except (InferenceError, Py4JJavaError) as error:  # the UI is still of use
            print(
                f"Warning: runs will each start their own Spark. {first_line(error)}",
                file=sys.stderr,
            )
    command = [sys.executable, "-m", "dagster", "dev", "-m", "inference_assets.definitions"]
    os.execve(sys.executable, [*command, *arguments], os.environ | environment)
