"""Get challengers into the champion's pass. One that fails here is left to its own step."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.errors import ModelError, first_line
from inference_assets.lake.census import Census
from inference_assets.lake.pins import Owner, Pin
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.packed import forest_ids
from inference_assets.models.pyfunc.output_types import extends
from inference_assets.scoring.challengers import InlineChallenger
from inference_assets.scoring.probing import output_type
from inference_assets.steps.pinned import Ensembles

# The longest that a champion waits for its challengers' new trees to be packed.
_PACKING_SECONDS = 30


def new_pins(models: Ensembles, product: str, refreshes: bool) -> dict[Owner, Pin]:
    pins = {}
    for name in models.config.products[product].challengers:
        held = models.pinned(product, name)
        with _left_behind(name):
            resolve = models.resolved if refreshes else models.to_pin
            if (refreshes or not held) and (now := resolve(product, name)) != held:
                pins[Owner(product, name)] = models.next_pin(Owner(product, name), now)
    return pins


def pack_early(models: Ensembles, products: Sequence[str]) -> None:
    deadline = time.monotonic() + _PACKING_SECONDS
    for product in products:
        declared = models.config.products[product]
        for name in declared.challengers:
            seconds = min(
                int(deadline - time.monotonic()), declared.scoring.challenger_load_seconds
            )
            with _left_behind(name):
                if seconds > 0 and (manifest := models.pinned(product, name)):
                    store = models.store_for(product, name)
                    store.folder(manifest, declared.scoring, seconds, only_trees=True)


def inline_candidates(models: Ensembles, product: str, census: Census) -> list[Ensemble]:
    """Find the challengers that are packed, and run none of their own code."""
    found = {}
    for name in models.config.products[product].challengers:
        with _left_behind(name):
            manifest = models.pinned(product, name)
            if manifest and models.store_for(product, name).holds(manifest):
                ensemble = models.packed(product, manifest, name)
                if ensemble.is_on_kernel and ensemble.bind(list(dict(census.columns))):
                    found[ensemble.id] = ensemble
    return list(found.values())


def inline_challengers(
    ensembles: Sequence[Ensemble], rows: Frame, champion: pa.DataType
) -> dict[str, InlineChallenger]:
    """Bind each candidate that fits the rows, and return them by ensemble id."""
    challengers = {}
    for each in ensembles:
        with _left_behind(each.id):
            binding, output = each.bind(rows.columns), output_like(champion, rows, each)
            ids = frozenset(forest_ids(each.bundle).values())
            challengers[each.id] = InlineChallenger(
                each.folder, each.archive, binding, output, forest_ids=ids
            )
    return challengers


def output_like(champion: pa.DataType, rows: Frame, ensemble: Ensemble) -> pa.DataType:
    if not extends(output := output_type(rows, ensemble, champion), champion):
        raise ModelError(
            f"It returns {type_name(output)}, and the champion {type_name(champion)}. Give their "
            "members the same `predict` and `output`, or make it a product of its own."
        )
    return output


def extra_columns(
    candidates: Sequence[Ensemble], champion: Ensemble, census: Census, features: Features
) -> list[str]:
    """Name the columns that the pass reads only for the challengers."""
    columns = list(dict(census.columns))
    if not (wanted := {name for each in candidates for name in each.bind(columns).values()}):
        return []
    return sorted(wanted - {*features.output_columns, *champion.bind(columns).values()})


@contextmanager
def _left_behind(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger(__name__).info(
            f"{name} is not in the champion's pass: {first_line(error)}"
        )
