"""Forecast the whole of `run`, by running it on samples in a scratch folder."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from rich.console import Console

from inference_assets.advice.forecast.command import (
    Rehearsed,
    forecast_parts,
    sample_sizes,
    telling_dates,
)
from inference_assets.advice.forecast.earlier import scored_dates
from inference_assets.advice.forecast.limits import is_on_this_disk, shortfalls
from inference_assets.advice.forecast.plan import CommandForecast, Parts, Plan
from inference_assets.advice.forecast.rehearsal import (
    Preparation,
    Stopwatch,
    in_scratch,
    rehearsal_config,
)
from inference_assets.advice.forecast.sample import Sample
from inference_assets.arrow.table import ArrowTable
from inference_assets.cli.printing import error_console
from inference_assets.cli.running import Runner, run_settings
from inference_assets.cli.summary import RunResult, materialized, print_problems
from inference_assets.config.features import PREDICTION_STD, WHAT_IF
from inference_assets.config.schema import Config
from inference_assets.errors import DataError
from inference_assets.lake.in_use import in_use
from inference_assets.lake.storage import Storage, location_of
from inference_assets.orchestration.calendar import partitions_of
from inference_assets.orchestration.features import FEATURES, layout_name
from inference_assets.orchestration.graph import needed_for
from inference_assets.orchestration.history import open_history
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.products import PRODUCTS
from inference_assets.scoring.worker import peak_mb
from inference_assets.sources import settling
from inference_assets.steps.messages import PlanRequest, Request

# The census keeps a hash of each key on disk.
_HASH_BYTES = 8


def can_rehearse(config: Config) -> bool:
    """A cluster's time cannot be measured here, and `deltalake` misreads some folders' names."""
    is_here = config.compute.kind in ("arrow", "local")
    return is_here and not re.search(r"[][{}%]", config.state_dir)


def plan_with_rehearsals(
    request: PlanRequest, ask: Callable[[Request], dict], began: float
) -> Plan:
    """`began` is when this command started, by `time.perf_counter`. `ask` serves the step."""
    config, date = request.config, request.date
    # An erasure waits for this lock, and empties this folder of whatever a kill has left.
    (spill := Path(config.state_dir, "spill")).mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(prefix="plan-", dir=spill) as folder,
        in_use(in_scratch(config, Path(folder)), date),
    ):
        found = ask(request.model_copy(update={"rehearsal_folder": folder}))
        plan, prepared = Plan.model_validate(found), Preparation(**found["preparation"])
        command = _Rehearsals(request, Path(folder), prepared, began).forecast(plan)
    window = partitions_of(config).time_window_for_partition_key(date.isoformat())
    between_dates = (window.end - window.start).total_seconds()
    command.shortfalls = shortfalls(config, command, request.deadline_seconds, between_dates)
    return plan.with_command(command, config)


class _Rehearsals:
    def __init__(
        self, request: PlanRequest, folder: Path, prepared: Preparation, began: float
    ) -> None:
        self._real, self._date = request.config, request.date
        self._prepared, self._home = prepared, folder / "dagster"
        self._sample = Sample(folder, self._real, prepared.is_landed)
        self._config = rehearsal_config(self._real, folder, self._sample, prepared)
        self._began, self._extra = began + prepared.extra_seconds, Stopwatch()

    def forecast(self, plan: Plan) -> CommandForecast:
        config, prepared = self._config, self._prepared
        first, *later = sample_sizes(config, prepared, self._sample.bytes_in_memory_per_row)
        earlier = telling_dates(prepared, first)
        # Earlier dates tell what scoring costs, so then only the passes before it are repeated.
        repeated = [e.product for e in prepared.champions if e.is_rehearsed and not earlier]
        with self._extra.running():  # Only a project's first run has to make Dagster's databases.
            open_history(config, self._home).dispose()
        with Runner(config, Console(quiet=True), self._home) as runner:
            rehearsal, result = self._run(runner, first, list(first))
            ids = {each.product: each.id for each in prepared.champions}
            (first_scoring,) = scored_dates(Storage(config, ArrowTable), ids)
            disk_bytes = self._disk_bytes(plan, first)
            others = [self._run(runner, rows, repeated)[0] for rows in later]
        parts = forecast_parts(prepared, plan.rows, [rehearsal, *others], first_scoring)
        return CommandForecast(
            engine=config.engine,
            cores=prepared.cores,
            seconds=sum(parts.model_dump().values()),
            parts=parts,
            sample_rows=self._sample.row_count,
            earlier_dates=len(earlier),
            packing_seconds=prepared.packing_seconds,
            disk_bytes=disk_bytes,
            memory_bytes=self._memory_bytes(result) if config.engine == "arrow" else None,
        )

    def _run(
        self, runner: Runner, rows: dict[str, int], products: list[str]
    ) -> tuple[Rehearsed, RunResult]:
        config = self._config
        with self._extra.running():
            self._sample.grow_to(rows, self._prepared.cores)
            if self._prepared.is_landed:  # The run would wait for files that are so new.
                time.sleep(settling.QUIET_SECONDS)
        error_console.print(f"Rehearsing on {self._sample.row_count:,} rows")
        settings = run_settings(config, products, force=True)
        result = runner.materialize(needed_for(config, products), self._date, settings)
        so_far = time.perf_counter() - self._began - self._extra.seconds
        if not result.success:
            print_problems(result)
            raise DataError("The rehearsal on a sample failed, so a run would fail as shown above.")
        ended = result.get_step_success_events()
        steps = {each.step_key: each.step_success_data.duration_ms / 1000 for each in ended}
        features = steps.pop(config.scoped(FEATURES))
        layout = steps.get(config.scoped(layout_name(config.layout.scenario)), 0.0)
        scoring = steps.get(config.scoped(PRODUCTS), 0.0)
        start = so_far - features - layout - scoring
        seconds = Parts(start=start, features=features, layout=layout, scoring=scoring)
        return Rehearsed(self._sample.row_count, {p: rows[p] for p in products}, seconds), result

    def _disk_bytes(self, plan: Plan, scored: dict[str, int]) -> int:
        """Count the new tables' files, and what a run keeps on disk only while it works."""
        config, prepared = self._config, self._prepared
        copies = prepared.is_landed + (config.layout.scenario != "none")
        tables = copies * plan.rows * plan.bytes_per_row
        for each in prepared.ensembles:
            folder = Path(location_of(config, f"predictions_{config.suffix(each.product)}"))
            footers = map(pq.read_metadata, folder.glob("[!_]*/*.parquet"))
            groups = (f.row_group(n) for f in footers for n in range(f.num_row_groups))
            size = sum(
                column.total_uncompressed_size
                for group in groups
                for column in map(group.column, range(group.num_columns))
                # A challenger's rows are like the champion's, without these columns.
                if not each.challenger
                or column.path_in_schema.split(".")[0] not in (WHAT_IF, PREDICTION_STD)
            )
            tables += size / scored[each.product] * prepared.rows[each.product]
        # Landing and laying out both pass the date's rows through the disk uncompressed.
        passing = _HASH_BYTES + (self._sample.bytes_in_memory_per_row if copies else 0)
        return round(plan.rows * passing + (tables if is_on_this_disk(self._real) else 0))

    def _memory_bytes(self, first: RunResult) -> int:
        """A run's memory hardly grows with its rows, but it starts a worker for each core."""
        config, assets, workers = self._config, materialized(first), [0]
        for each in self._prepared.champions:
            if not each.is_rehearsed:
                count = config.products[each.product].scoring.usable(self._prepared.cores)
                workers.append(
                    count * assets[predictions_name(config, each.product)]["worker_peak_mb"]
                )
        return (peak_mb() + max(workers)) * 10**6
