"""The tables in the storage that this project made."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inference_assets.config.schema import SCENARIOS, Config
from inference_assets.engine.table import Table
from inference_assets.steps.engine import Engine

# In the order that a row passes through them.
_KINDS = {
    # The second form is that of `Storage.temporary`, whatever the purpose.
    "scratch": r"scratch_((staging|challenger)_\w+_\d{8}|\w+_[0-9a-f]{32})",
    "features": "features",
    "layouts": f"features_({'|'.join(SCENARIOS)})",
    "pins": "ensembles",
    "answers": "answers|answer_uses",
    "predictions": r"(?:predictions|rejected|challengers)_(?P<product>[a-z0-9_]+)",
    "evaluations": "(segment_)?evaluations",
    "attempts": "attempts",
}


class Stored(NamedTuple):
    name: str
    kind: str
    table: Table
    # Whether its product has left the config.
    is_departed: bool


def our_tables(engine: Engine, config: Config) -> Iterator[Stored]:
    storage, names = engine.storage(config), sorted(engine.table_names(config))
    sources = {_same(each.path or each.table or "") for each in config.inputs.values()}
    suffixes = {None, *map(config.suffix, config.products)}
    for kind, pattern in _KINDS.items():
        for found in filter(None, (re.fullmatch(pattern, name) for name in names)):
            table = storage.table(found[0])
            # The source may be a table that another project made.
            if _same(table.location) not in sources and (
                _is_our_scratch(engine, table) if kind == "scratch" else table.is_ours
            ):
                yield Stored(
                    found[0], kind, table, found.groupdict().get("product") not in suffixes
                )


def _is_our_scratch(engine: Engine, table: Table) -> bool:
    """A run that was killed while it dropped one leaves what is no longer a table."""
    with suppress(*engine.errors):
        return not table.exists or table.is_scratch or table.is_ours
    return True


def _same(location: str) -> str:
    """Equal for two spellings of one place."""
    location = re.sub("^file:/+", "/", location)
    resolved = str(Path(location).resolve()) if location.startswith("/") else location
    return resolved.replace("`", "").rstrip("/").casefold()
