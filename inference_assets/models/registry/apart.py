"""Resolve members in a worker, which imports MLflow while this process imports Dagster.

Each takes seconds, and a run whose bundles are cached needs MLflow for nothing else.
"""

import math
import sys
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

from inference_assets.config.ensemble import EnsembleConfig
from inference_assets.config.schema import Mlflow
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.workers.pool import in_a_worker
from inference_assets.stopping import in_background, raise_if_stopping, result_of

if TYPE_CHECKING:
    from inference_assets.models.registry.resolving import Registry

# For a config's stores, this gives their full addresses once the worker has connected, or None.
_connections: dict[Mlflow, Future[Mlflow | None]] = {}
# The worker keeps the registry's answers under this id, so that a command's dates share them.
_command_ids: dict[Mlflow, UUID] = {}


def connect_early(stores: Mlflow) -> None:
    """Have a worker connect to the registry, and resolve the members of the steps to come."""

    def connect() -> Mlflow | None:
        with suppress(Exception, KeyboardInterrupt):  # Resolving here will meet the same error.
            return in_a_worker(partial(_connect, stores), __name__, math.inf)
        return None

    if "mlflow" not in sys.modules:
        _connections[stores], _command_ids[stores] = Future(), uuid4()
        in_background(connect, _connections[stores])


class Resolver:
    """Resolves the ensembles of one step, which ask the registry each question once."""

    def __init__(self, stores: Mlflow) -> None:
        self._stores, self._id = stores, uuid4()

    def pin(self, ensemble: EnsembleConfig) -> Manifest:
        connection = _connections.get(self._stores)
        if connection and "mlflow" not in sys.modules and (stores := result_of(connection)):
            work = partial(_pin, _command_ids[self._stores], stores, ensemble)
            return in_a_worker(work, __name__, math.inf)
        raise_if_stopping()
        return _pin(self._id, self._stores, ensemble)


def _connect(stores: Mlflow) -> Mlflow:
    """Return the addresses in full, since a model may later point the worker's MLflow elsewhere."""
    import mlflow

    from inference_assets.models.registry.resolving import Registry
    from inference_assets.models.registry.stores import using

    with using(stores):
        Registry().models_of([])
        tracking, registry = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    return stores.model_copy(update={"tracking_uri": tracking, "registry_uri": registry})


def _pin(resolver: UUID, stores: Mlflow, ensemble: EnsembleConfig) -> Manifest:
    from inference_assets.models.registry.stores import using

    with using(stores):
        return _registry_of(resolver).pin(ensemble)


@lru_cache(maxsize=1)
def _registry_of(resolver: UUID) -> "Registry":
    from inference_assets.models.registry.resolving import Registry

    return Registry()
