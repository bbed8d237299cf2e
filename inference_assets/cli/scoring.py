"""The `score` command."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError
from rich.console import Console
from rich.progress import Progress

from inference_assets.advice.guessing.source import guess_source
from inference_assets.arrow.scoring.files import score_to_file
from inference_assets.arrow.sources.format import ArrowFormat, Files
from inference_assets.arrow.sources.formats import format_of
from inference_assets.cache import user_cache
from inference_assets.cli.arguments import parse_options, with_options
from inference_assets.cli.printing import console, error_console, print_warning
from inference_assets.config.arrow import beyond_arrow
from inference_assets.config.ensemble import Combine
from inference_assets.config.features import KeylessFeatures, Source
from inference_assets.config.scoring import Scoring
from inference_assets.config.what_if import WhatIf
from inference_assets.errors import ConfigError, InferenceError, without_config
from inference_assets.models.bundle.store import BundleStore
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.probe import describe_batch_dependence
from inference_assets.models.workers.pool import start_a_worker_early
from inference_assets.scoring.details import Details
from inference_assets.sources.files import format_by_name
from inference_assets.without_spark import keep_pyspark_out_of_mlflow

_SECONDS_BETWEEN_LINES = 10
# A remedy may name these, and this command has no argument for them.
_ONLY_IN_A_CONFIG = (
    *("`when`", "`inputs`", "`schema`", "`output`", "`predict`", "`predict: probability`"),
    *("--refresh-models", *(f"scoring.{key}" for key in Scoring.model_fields)),
)


def score_input(
    name: str,
    models: Sequence[str],
    output: Path,
    combine: Combine,
    keep: Sequence[str],
    options: Sequence[str],
    accept: Sequence[str],
    timezone: str | None,
    what_if: WhatIf | None,
    std: bool,
) -> bool:
    """Whether every row was scored."""
    with without_config(), _hints_on_errors():
        reader = format_of(_features(_source(name, options), timezone), timezone)
        _check_output(output, reader)
        ensemble = _load(models, combine, accept)
        details = Details(what_if=what_if, std=std)
        with _progress(error_console) as on_progress:
            outcome = score_to_file(reader, ensemble, output, keep, details, on_progress)
    warnings = [
        *reader.notes,
        *outcome.guarded.warnings,
        *outcome.absent_inputs,
        *outcome.unseen.warnings(),
    ]
    if outcome.row_dependent:
        warnings.append(describe_batch_dependence(sorted(outcome.row_dependent)))
    for warning in warnings:
        print_warning(_with_hints(warning), error_console)
    console.print(f"Scored {outcome.rows - outcome.rejected:,} of {outcome.rows:,} rows: {output}")
    if outcome.rejected:
        error_console.print(
            f"{outcome.rejected:,} could not be scored, and have no prediction:", style="red"
        )
    for reason in outcome.commonest_reasons:
        error_console.print(f"  {_with_hints(reason)}")
    return not outcome.rejected


def _features(source: Source, timezone: str | None) -> KeylessFeatures:
    try:
        return KeylessFeatures(source=source, timezone=timezone)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError(f"--timezone: {cause}") from error


def _source(name: str, options: Sequence[str]) -> Source:
    if re.search(r"[*?]", name) and not os.path.lexists(name) and ":/" not in name:
        if not (kind := format_by_name(name)):
            raise ConfigError(f"End {name!r} in .parquet, .csv or .jsonl, or name a folder.")
        source = Source(format=kind, path=name)
    elif ":/" in name:
        source = Source(format=format_by_name(name) or "delta", path=name)
    elif (source := guess_source(name)).table:
        raise ConfigError(f"There is no file or folder {name!r}. Correct the name.")
    if source.format not in ("delta", "parquet", "csv", "json"):
        raise ConfigError(
            f"score reads Parquet, CSV, JSON or Delta. For {source.format}, use `init` and `run`."
        )
    if line := next(beyond_arrow(source := with_options(source, parse_options(options))), None):
        raise ConfigError(f"Only Spark can follow {line}. Leave it out, or use `init` and `run`.")
    return source


def _check_output(output: Path, reader: ArrowFormat) -> None:
    if output.suffix.lower() not in (".parquet", ".pq", ".csv") or ":/" in str(output):
        raise ConfigError("--output is a file of this machine. End its name in .parquet or .csv.")
    if not output.parent.is_dir():
        raise ConfigError(f"There is no folder {output.parent}. Make it, or use another --output.")
    inputs = [Path(file.path) for file in reader.listing.files] if isinstance(reader, Files) else []
    is_an_input = output.exists() and any(
        each.exists() and output.samefile(each) for each in inputs
    )
    if is_an_input or output.resolve().is_relative_to(Path(str(reader.source.path)).resolve()):
        raise ConfigError(f"{output} is the input, or inside it. Use another --output.")


def _load(models: Sequence[str], combine: Combine, accept: Sequence[str]) -> Ensemble:
    keep_pyspark_out_of_mlflow()
    if not (user_cache() / "bundles").exists():  # Nothing is packed yet, so a worker will pack.
        start_a_worker_early()
    from inference_assets.models.bundle.loading import load_ensemble_with

    return load_ensemble_with(BundleStore.folder, models, combine, None, accept)


@contextmanager
def _progress(console: Console) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    printed_at = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal printed_at
        bars.update(bar, description="Scoring", completed=done, total=total)
        if not console.is_terminal and time.monotonic() - printed_at > _SECONDS_BETWEEN_LINES:
            printed_at = time.monotonic()
            console.print(f"Scored {done:,} of {total:,} rows so far")

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task("Reading", total=None)
        yield show


@contextmanager
def _hints_on_errors() -> Iterator[None]:
    try:
        yield
    except InferenceError as error:
        raise type(error)(_with_hints(str(error))) from error


def _with_hints(message: str) -> str:
    """Say how to give the settings that the message names."""
    if "--option" in message and "NAME=VALUE" not in message:
        message += " Write an option as --option NAME=VALUE."
    if key := next((key for key in _ONLY_IN_A_CONFIG if key in message), None):
        message += f" For {key}, use `init` and `run`."
    return message
