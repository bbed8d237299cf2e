"""Resolve members in a worker, which imports MLflow while this process imports Dagster.

Each takes seconds, and a run whose bundles are cached needs MLflow for nothing else.
"""

import math
import sys
from contextlib import suppress
from functools import lru_cache, partial
from threading import Event, Thread
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

from inference_assets.config.ensemble import EnsembleConfig
from inference_assets.config.schema import Mlflow
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.workers.pool import in_a_worker

if TYPE_CHECKING:
    from inference_assets.models.registry.resolving import Registry

_has_a_worker = Event()


def connect_early(stores: Mlflow) -> None:
    """Have a worker connect to the registry, and resolve this process's members from now on."""

    def connect() -> None:
        with suppress(Exception, KeyboardInterrupt):  # Resolving will meet the same error.
            in_a_worker(partial(_connect, stores), __name__, math.inf)

    if "mlflow" not in sys.modules:
        _has_a_worker.set()
        Thread(target=connect, daemon=True).start()


class Resolver:
    """Resolves the ensembles of one step, which all see the registry as it was first seen."""

    def __init__(self, stores: Mlflow) -> None:
        self._stores, self._id = stores, uuid4()

    def pin(self, ensemble: EnsembleConfig) -> Manifest:
        job = partial(_pin, self._id, self._stores, ensemble)
        return in_a_worker(job, __name__, math.inf) if _has_a_worker.is_set() else job()


def _connect(stores: Mlflow) -> None:
    from inference_assets.models.registry.resolving import Registry
    from inference_assets.models.registry.stores import using

    with using(stores):
        Registry().models_of([])


def _pin(resolver: UUID, stores: Mlflow, ensemble: EnsembleConfig) -> Manifest:
    from inference_assets.models.registry.stores import using

    with using(stores):
        return _registry_of(resolver).pin(ensemble)


@lru_cache(maxsize=1)
def _registry_of(resolver: UUID) -> "Registry":
    from inference_assets.models.registry.resolving import Registry

    return Registry()
