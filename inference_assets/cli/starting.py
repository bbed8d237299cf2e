"""The `init` command."""

import datetime as dt
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from inference_assets.advice.guessing.features import NO_KEY, Guesses, guess_features
from inference_assets.advice.guessing.source import guess_source
from inference_assets.cli.arguments import parse_options, with_options
from inference_assets.cli.printing import console, print_warning
from inference_assets.cli.starter_config import starter_config
from inference_assets.config.arrow import beyond_arrow
from inference_assets.config.compute import Local
from inference_assets.config.features import Features, Source
from inference_assets.config.loading import CONFIG_NAME, CONFIG_VARIABLE, load_config
from inference_assets.config.member_uri import check_uri
from inference_assets.config.schema import slug
from inference_assets.errors import ConfigError, DataError, InferenceError
from inference_assets.models.bundle.contents import Bundle
from inference_assets.steps.engine import Engine


def start_project(name: str, models: Sequence[str], options: Sequence[str], path: Path) -> None:
    if os.path.lexists(path):
        raise ConfigError(
            f"{path} exists, and init never overwrites. Name a new file with --config."
        )
    members = _by_product(models)
    given = parse_options(options)
    source, folder = with_options(guess_source(name), given), path.absolute().parent
    if source.format not in (None, "images") and folder.is_relative_to(str(source.path)):
        raise ConfigError(
            f"{path} and the results would be inside {name}, and be read as data. Run init from "
            "the folder above, or name another place with --config."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        guesses = _guess(source, folder / ".inference", by_product=None in members)
        text = starter_config(guesses, members, given, folder)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error}. Use another --config.") from error

    console.print(f"Wrote {path}:\n\n{text}")
    if not guesses.columns:
        console.print(
            f"Local Spark does not see {name}, so nothing was read. Add the `compute` that does."
        )
    for warning in _warnings_about_members(path) if max(map(len, members.values())) > 1 else ():
        print_warning(warning)
    is_found = path == Path(CONFIG_NAME) and not os.environ.get(CONFIG_VARIABLE)
    command = ["inference-assets", "run", "--date", str(guesses.last_date)]
    command += [] if is_found else ["--config", str(path)]
    is_whole = models and guesses.features.key != (NO_KEY,) and not guesses.unread_date
    first = "check the guesses" if is_whole else "complete the lines marked FILL IN"
    console.print(f"Next, {first} and run:  {shlex.join(command)}")


def _by_product(models: Sequence[str]) -> dict[str | None, list[str]]:
    """Under None, the models that have no product's name."""
    members: dict[str | None, list[str]] = {}
    for model in dict.fromkeys(models):
        named = re.fullmatch(r"([^:/=]+)=(.*)", model)
        name, uri = named.groups() if named else (None, model)
        try:
            members.setdefault(name, []).append(check_uri(uri))
        except ValueError as error:
            raise ConfigError(f"--model: {error}") from error
    if None in members and len(members) > 1:
        raise ConfigError(f"--model {members[None][0]} has no NAME=, and others do. Give it one.")
    if len({slug(name or "") for name in members}) < len(members):
        raise ConfigError("--model: two names would share one table. Spell them alike, or apart.")
    return members or {None: []}


def _warnings_about_members(path: Path) -> list[str]:
    """Nothing where the models cannot be had yet, which the first run will explain."""
    from inference_assets.models.bundle.store import BundleStore
    from inference_assets.models.registry.resolving import Registry
    from inference_assets.models.registry.stores import lacking_store, using

    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with suppress(InferenceError):
        config = load_config(path)
        with using(config.mlflow):
            if lacking_store():
                return []
            declared = {each.ensemble.id: each.ensemble for each in config.products.values()}
            manifests = list(map(Registry().pin, declared.values()))
        store = BundleStore(Path(config.state_dir), config.mlflow)
        return [line for each in manifests for line in Bundle.load(store.folder(each)).warnings]
    return []


def _engine_for(source: Source, state: Path) -> Engine | None:
    """Arrow where it can read the source. None for a table that only a cluster sees."""
    if not any(beyond_arrow(source)):
        from inference_assets.arrow.engine import ArrowEngine

        return ArrowEngine(state)
    from inference_assets.spark.engine import SparkEngine
    from inference_assets.spark.starting import local_session
    from inference_assets.spark.table import SparkTable

    spark = local_session(Local(), state)
    if not source.table or SparkTable(spark, source.table, in_catalog=True).is_in_catalog:
        return SparkEngine(spark)
    if source.table.count(".") < 2:
        raise ConfigError(
            f"There is no file, folder or table {source.table!r}. Correct the name. For a "
            "table of another cluster, write catalog.schema.table."
        )
    return None


def _guess(source: Source, state: Path, by_product: bool) -> Guesses:
    today = dt.datetime.now(dt.UTC).date()
    features, engine = Features(source=source, key=(NO_KEY,)), _engine_for(source, state)
    if engine is None:
        return Guesses(features, today, today)
    try:
        with engine.serving(features, {}):
            return guess_features(engine, source, today, by_product)
    except DataError as error:
        if "features.source.options" not in str(error):
            raise
        raise DataError(f"{error} Give init an option as --option NAME=VALUE.") from error
