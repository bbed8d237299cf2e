"""Get challengers into the champion's pass. One that fails here is left to its own step."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.errors import ModelError, first_line
from inference_assets.lake.census import Census
from inference_assets.lake.pins import Owner, Pin
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.output_types import extends
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.riders import Rider
from inference_assets.steps.messages import PredictionsRequest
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
                    models.store.folder_within(manifest, declared.scoring, seconds, only_trees=True)


def able_to_ride(models: Ensembles, product: str, census: Census) -> list[Ensemble]:
    """Those that are packed, and run none of their own code."""
    found = {}
    for name in models.config.products[product].challengers:
        with _left_behind(name):
            if (manifest := models.pinned(product, name)) and models.store.holds(manifest):
                ensemble = models.packed(product, manifest)
                if ensemble.is_on_kernel and ensemble.bind(list(dict(census.columns))):
                    found[ensemble.id] = ensemble
    return list(found.values())


def riders_of(
    ensembles: Sequence[Ensemble], rows: Frame, champion: pa.DataType
) -> dict[str, Rider]:
    """By ensemble id."""
    riders = {}
    for each in ensembles:
        with _left_behind(each.id):
            binding, output = each.bind(rows.columns), output_like(champion, rows, each)
            riders[each.id] = Rider(each.folder, each.archive, binding, output)
    return riders


def output_like(champion: pa.DataType, rows: Frame, ensemble: Ensemble) -> pa.DataType:
    if not extends(output := output_type(rows, ensemble, champion), champion):
        raise ModelError(
            f"It returns {type_name(output)}, and the champion {type_name(champion)}. Give their "
            "members the same `predict` and `output`, or make it a product of its own."
        )
    return output


def work_id_of(request: PredictionsRequest, census: Census, ensemble: Ensemble) -> str:
    """Identifies the rows, the challenger's models and the output columns."""
    features, value = request.config.features, request.config.product_value(request.product)
    columns = census.columns, features.output_columns, features.timezone
    models = ensemble.id, *ensemble.bundle.revision
    return digest(request.product, request.date, census.fingerprint(value), columns, *models)


@contextmanager
def _left_behind(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger(__name__).info(
            f"{name} is not in the champion's pass: {first_line(error)}"
        )
