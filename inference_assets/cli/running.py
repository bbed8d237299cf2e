"""Materialize assets through Dagster, in the history that the UI shows."""

import argparse
import datetime as dt
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self
from uuid import uuid4

import dagster as dg
from rich.console import Console

from inference_assets.cli.executing import execute_side_by_side
from inference_assets.cli.outcomes import Outcome
from inference_assets.cli.printing import console
from inference_assets.cli.progress import AssetProgress
from inference_assets.cli.signals import ctrl_c_blocked
from inference_assets.cli.summary import RunResult, outcomes_of, print_range_summary, print_summary
from inference_assets.compute.deployment import runs_side_by_side
from inference_assets.config.compute import Local
from inference_assets.config.loading import CONFIG_VARIABLE
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError, first_line
from inference_assets.orchestration.challengers import challengers_name
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.examples import collected_examples
from inference_assets.orchestration.features import FEATURES, layout_name
from inference_assets.orchestration.graph import DAILY_JOB, command_definitions, needed_for
from inference_assets.orchestration.history import dagster_home, open_history
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.products import PRODUCTS, ops_config
from inference_assets.orchestration.project import Project


def run_dates(
    config: Config,
    dates: Sequence[dt.date],
    products: Sequence[str],
    force: bool = False,
    refresh_models: bool = False,
    land_again: bool = False,
    accept: Sequence[str] = (),
) -> Iterator[Outcome]:
    """Start one run for each date, and yield its outcomes. A failure does not stop the next."""
    settings = run_settings(config, products, force, refresh_models, land_again, accept)
    outcomes: list[Outcome] = []
    with Runner(config) as runner:
        for date in dates:
            with collected_examples() as examples:
                result = runner.materialize(needed_for(config, products), date, settings)
            print_summary(config, date, products, result, examples)
            outcomes += (own := outcomes_of(config, date, products, result))
            yield from own
    if len(dates) > 1:
        print_range_summary(outcomes)


def run_settings(
    config: Config,
    products: Sequence[str],
    force: bool = False,
    refresh_models: bool = False,
    land_again: bool = False,
    accept: Sequence[str] = (),
) -> dict[str, dict]:
    """Turn the options of `run` into each asset's config, by its name."""
    redo = {"force": force, "accept": list(accept)}
    settings: dict[str, dict] = dict.fromkeys((FEATURES, layout_name(config.layout.scenario)), redo)
    settings[FEATURES] = redo | {"land_again": land_again}
    for product in products:
        settings[ensemble_name(config, product)] = {"refresh_models": refresh_models}
        settings[predictions_name(config, product)] = redo
        if config.products[product].challengers:
            settings[challengers_name(config, product)] = redo
    return settings


class Runner:
    """Starts a command's runs, which share its definitions and its open history."""

    def __init__(
        self, config: Config, console: Console = console, home: Path | None = None
    ) -> None:
        """`home` is a folder for the history, in place of the project's."""
        self._console, self._config, self._home = console, config, home
        self._definitions = command_definitions(config)
        self._daily_job = self._definitions.resolve_job_def(config.scoped(DAILY_JOB))

    def __enter__(self) -> Self:
        self._instance = open_history(self._config, self._home)
        return self

    def __exit__(self, *_: object) -> None:
        self._instance.dispose()

    def materialize(
        self,
        names: Iterable[str],
        date: dt.date,
        settings: Mapping[str, dict] = {},
        tags: Mapping[str, str] = {},
    ) -> RunResult:
        """Run the named assets for the date. `settings` has their config, by their names."""
        config, job = self._config, self._daily_job
        assets = set(map(Project(config).key, names))
        if not assets.issubset(job.asset_layer.executable_asset_keys):
            job = self._definitions.resolve_implicit_global_asset_job_def()
        # Dagster would build and snapshot a second job, even for a selection of everything.
        is_whole_job = assets == set(job.asset_layer.executable_asset_keys)
        options: dict[str, Any] = {
            "instance": self._instance,
            "asset_selection": None if is_whole_job else list(assets),
            "run_config": {
                "ops": ops_config(config, settings),
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            "tags": tags,
        }
        self._console.print(f"Running {date}", style="bold")
        progress = AssetProgress(self._console, config.scoped(PRODUCTS))
        result: RunResult
        with progress.shown():
            if runs_side_by_side(config) and job is self._daily_job:
                result = execute_side_by_side(config, date, progress.on_event, **options)
            else:
                result = _execute_in_process(job, date, progress.on_event, **options)
        if _was_interrupted(result):  # Dagster has swallowed it, and the next date would start.
            raise KeyboardInterrupt
        return result


def _execute_in_process(
    job: dg.JobDefinition,
    date: dt.date,
    on_event: Callable[[dg.EventLogEntry], None],
    instance: dg.DagsterInstance,
    **options: Any,
) -> dg.ExecuteInProcessResult:
    instance.add_event_listener(run_id := str(uuid4()), on_event)
    # Before the first step, Dagster starts helpers that print a traceback on Ctrl-C.
    with ctrl_c_blocked() as unblock:
        instance.add_event_listener(run_id, lambda entry: _starts_a_step(entry) and unblock())
        return job.execute_in_process(
            instance=instance,
            run_id=run_id,
            partition_key=date.isoformat(),
            raise_on_error=False,
            **options,
        )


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
    # During a run, the daemon would say each second that it is in progress. This level also hides
    # Dagster's line with the address, so we print that. A level among the arguments wins.
    command += ["--log-level", "warning"]
    print(f"Starting Dagster's UI at {_address_in(arguments)}. Ctrl-C stops it.", flush=True)
    os.execve(sys.executable, [*command, *arguments], os.environ | environment)


def _address_in(arguments: Sequence[str]) -> str:
    """If the default port is taken, Dagster warns of that, and names the one that it uses."""
    parser = argparse.ArgumentParser("inference-assets dev", add_help=False, allow_abbrev=False)
    parser.add_argument("--host", "-h", default="127.0.0.1")
    parser.add_argument("--port", "-p", default="3000")
    given, _ = parser.parse_known_args(arguments)
    return f"http://{given.host}:{given.port}"
