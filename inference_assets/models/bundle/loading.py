"""From model URIs to an ensemble that is ready to score."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from inference_assets.cache import user_cache
from inference_assets.config.ensemble import Combine, EnsembleConfig
from inference_assets.config.mistakes import describe_mistakes
from inference_assets.config.scoring import Scoring
from inference_assets.config.section import as_list
from inference_assets.errors import ConfigError, some_of
from inference_assets.models.bundle.environment import mismatch
from inference_assets.models.bundle.store import BundleStore
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.probe import ROWS_SCORED_ALIKE
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.registry.resolving import Registry
from inference_assets.models.unseen import INPUTS_STABLE

_ACCEPTABLE = {ROWS_SCORED_ALIKE, INPUTS_STABLE}


def load_ensemble(
    members: Sequence[str | Mapping[str, Any]],
    combine: Combine = "mean",
    scoring: Mapping[str, Any] | None = None,
    accept: Sequence[str] = (),
) -> Ensemble:
    """Pin, download and pack models from MLflow's current registry.

    A member is a URI such as `models:/demand_*@champion`, or a mapping with the keys that a
    member has in `inference.yaml`. `scoring` has the keys of a product's section of that name.
    `accept` names the checks whose failure is not to stop `predict` or `score`.
    """
    return load_ensemble_with(BundleStore.folder_packed_here, members, combine, scoring, accept)


def load_ensemble_with(
    pack: Callable[[BundleStore, Manifest], Path],
    members: Sequence[str | Mapping[str, Any]],
    combine: Combine,
    scoring: Mapping[str, Any] | None,
    accept: Sequence[str],
) -> Ensemble:
    """`pack` decides in which process the models are first loaded."""
    for name in (accepted := frozenset(as_list(accept))) - _ACCEPTABLE:
        raise ConfigError(f"{name!r} cannot be accepted here. Use {some_of(sorted(_ACCEPTABLE))}.")
    try:
        config = EnsembleConfig.model_validate({"members": as_list(members), "combine": combine})
        settings = Scoring.model_validate(dict(scoring or {}))
    except ValidationError as error:
        raise ConfigError(f"The ensemble needs mending:\n{describe_mistakes(error)}") from error
    ensemble = Ensemble(pack(BundleStore(user_cache()), Registry().pin(config)), scoring=settings)
    ensemble.accepted = accepted
    bundle = ensemble.bundle
    for warning in filter(None, [mismatch(bundle.requirements()), *bundle.warnings]):
        logging.getLogger(__name__).warning(warning)
    return ensemble
