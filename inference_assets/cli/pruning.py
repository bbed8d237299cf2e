"""The `prune` command."""

import datetime as dt
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from inference_assets.cli.printing import console
from inference_assets.compute.deployment import serve_alone
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError, InferenceError, some_of
from inference_assets.orchestration.calendar import running_dates, today
from inference_assets.orchestration.graph import needed_for
from inference_assets.orchestration.history import dagster_home, open_history
from inference_assets.orchestration.project import Project
from inference_assets.orchestration.redaction import redact_history, runs_that_quote
from inference_assets.steps.keys import Keys
from inference_assets.steps.messages import PruneRequest
from inference_assets.steps.pruning.report import Pruned


def run_prune(
    config: Config,
    before: dt.date | None,
    also: Sequence[str],
    keys: dict[str, list[str]],
    deletes: bool,
) -> bool:
    if also and not before:
        raise ConfigError("--also says which tables lose the old dates. Add --before.")
    if "pins" in also and "predictions" not in also:
        raise ConfigError("Predictions name their pins. Add --also predictions, or keep the pins.")
    with open_history(config) as instance:
        assets = set(map(Project(config).key, needed_for(config, config.products)))
        running = sorted(running_dates(instance, assets))
        quoting = []
        if keys and not _is_our_own_history(config):
            quoting = runs_that_quote(instance, assets, _identifying(config, keys))
    about = {"before": before, "also": also, "keys": keys, "running": running, "deletes": deletes}
    request = PruneRequest(config=config, date=today(), **about)
    pruned = Pruned.model_validate(serve_alone(request).result)
    for line in _lines(request, pruned):
        console.print(line)
    if keys:
        try:
            _clear_state_dir(config, deletes)
        except (InferenceError, OSError) as error:
            pruned.problems.append(str(error))
        for line in _erasure_lines(config, keys, pruned, quoting):
            console.print(line)
    if not deletes:
        console.print("Nothing was changed. Add --yes to do it.")
    for problem in pruned.problems:
        print(f"Error: {problem}", file=sys.stderr)
    if deletes and pruned.problems:
        print("It is not finished. Mend that, and run this command again.", file=sys.stderr)
    return not pruned.problems


def _is_our_own_history(config: Config) -> bool:
    home = Path(config.state_dir, "dagster").resolve()
    return dagster_home(config).resolve() == home and (home / "history" / "runs.db").exists()


def _identifying(config: Config, keys: Keys) -> Keys:
    """Leave out the product, the split and the date, which many runs mention."""
    shared = {*config.features.slice_columns, config.features.date}
    return {column: texts for column, texts in keys.items() if column not in shared}


def _clear_state_dir(config: Config, deletes: bool) -> None:
    """This is done here, since the step may run on another machine."""
    state = Path(config.state_dir)
    if deletes:
        redact_history(state / "dagster")
        if (log := state / "spark.log").exists():
            log.write_bytes(b"")  # A Spark that is running keeps it open, so it is only emptied.
    console.print(
        f"{'Cleared' if deletes else 'Would clear'} the text of past errors, warnings and checks "
        f"from the history and logs in {state}."
    )


def _lines(request: PruneRequest, pruned: Pruned) -> Iterator[str]:
    if gone := list(_gone(request, pruned)):
        yield from ["Removed:" if request.deletes else "Would remove:", *gone]
    elif not request.deletes and not pruned.problems:
        yield "There is nothing to remove."
    if vacuumed := sum(each.is_vacuumed for each in pruned.tables):
        yield f"Vacuumed {vacuumed:,} tables."
    if not pruned.is_idle:
        yield "A date is running. Its rows, the caches and recent scratch tables are left alone."
    if departed := [each.name for each in pruned.tables if each.is_departed]:
        yield (
            f"These tables are of products that have left the config: {', '.join(departed)}. "
            "They stay until you delete them."
        )


def _erasure_lines(
    config: Config, keys: Keys, pruned: Pruned, quoting: Sequence[str]
) -> Iterator[str]:
    count, missing = len(next(iter(keys.values()))), pruned.keys_not_found
    if missing and count == 1:
        yield "No row has that key. Unless it was erased before, check its spelling."
    elif missing:
        yield (
            f"No row has {len(missing):,} of the {count:,} keys. Counted from the first, they are "
            f"{some_of(at + 1 for at in missing)}. Unless they were erased before, check them."
        )
    if pruned.uncut_logs:
        yield (
            "Only Databricks can clean the logs of these tables, which keep each old file's least "
            f"and greatest values for 30 days: {', '.join(pruned.uncut_logs)}."
        )
    if quoting:
        yield f"These runs quote a key, in your own history at {dagster_home(config)}:"
        yield from (f"  {run_id}" for run_id in quoting)
        yield "Remove each with `dagster run delete ID`."
    yield "The source is not changed. Remove the rows there too, before the next run reads it."


def _gone(request: PruneRequest, pruned: Pruned) -> Iterator[str]:
    for each in pruned.tables:
        counts = {
            f"rows before {request.before}": each.old_rows,
            "rows with the key": each.erased_rows,
            "rows that no recent date needs": each.unused_rows,
            "old files": each.old_files,
        }
        if parts := [f"{count:,} {what}" for what, count in counts.items() if count]:
            yield f"  {each.name}: {', '.join(parts)}"
    yield from (f"  {name}: the whole table" for name in pruned.dropped)
    if pruned.cache_bytes:
        yield f"  unused caches: {pruned.cache_bytes / 1e6:,.1f} MB"
