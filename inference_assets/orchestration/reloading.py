"""Stop a run whose config has other assets or checks than Dagster had loaded.

A run reads the config again in its own process, so most edits simply take effect. But Dagster plans
the run from the graph that it loaded earlier. It would leave a new asset out without a word, and
report a new check or a removed asset as an error of its own.
"""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

# Dagster's integrations hand state from a code server to its runs through this, but `dagster` does
# not export it. orchestration/test_reloading.py fails if an upgrade changes it.
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)

from inference_assets.config.schema import Config
from inference_assets.digest import digest
from inference_assets.errors import ConfigError


def check_is_as_loaded(
    definitions: dg.Definitions,
    config: Config,
    path: Path,
    key_prefix: str | Sequence[str] | None = None,
) -> None:
    """Note the graph as a code location loads, and compare with that note as a run loads.

    `key_prefix` is the caller's, which tells two loads of one file apart.
    """
    assets = [each for each in definitions.assets or () if isinstance(each, dg.AssetsDefinition)]
    keys = sorted(key.to_user_string() for each in assets for key in each.asset_and_check_keys)
    graph = digest(keys, config.start_date, config.dates, config.compute.kind)
    context, name = DefinitionsLoadContext.get(), f"inference_assets/{digest(path, key_prefix)}"
    is_for_a_run = context.load_type == DefinitionsLoadType.RECONSTRUCTION
    if is_for_a_run and context.reconstruction_metadata.get(name, graph) != graph:
        raise ConfigError(
            f"{path} has changed since Dagster loaded it: its assets, checks, dates or kind of "
            "compute differ. Choose Reload definitions in the UI, and then launch the run again."
        )
    context.add_to_pending_reconstruction_metadata(name, graph)
