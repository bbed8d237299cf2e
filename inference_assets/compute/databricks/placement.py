"""Which cluster serves a request, and what it can reach."""

import re
from typing import Any

from databricks.sdk.service.jobs import JobAccessControlRequest

from inference_assets.config.databricks import Databricks
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError, did_you_mean
from inference_assets.steps.messages import (
    CompareRequest,
    DiagnoseRequest,
    DoctorRequest,
    LayoutRequest,
    PredictionsRequest,
    PruneRequest,
    Request,
)

_ON_THIS_MACHINE = re.compile(r"(sqlite:/*|file:/*)?/(?!/|Volumes/|Workspace/|dbfs/|mnt/)")


def settings_of(config: Config) -> Databricks:
    if not isinstance(config.compute, Databricks):
        raise ConfigError("This resource runs Databricks jobs. Set compute.kind to databricks.")
    return config.compute


def cluster_for(request: Request) -> str | None:
    """A name under `clusters`, or None for serverless compute."""
    config, own = request.config, None
    if isinstance(request, DoctorRequest):
        return request.cluster
    if isinstance(request, PredictionsRequest | DiagnoseRequest):
        own = config.products[request.product].cluster
    elif isinstance(request, LayoutRequest | CompareRequest):
        # Serverless is the last resort, since it refuses the settings that protect the salt.
        largest = max(_scoring(config), key=lambda name: config.clusters[name].cores, default=None)
        own = settings_of(config).layout_cluster or largest
    elif isinstance(request, PruneRequest) and request.keys and not settings_of(config).cluster:
        # Serverless refuses the setting that lets young files be vacuumed.
        own = min(clusters_in_use(config), key=lambda n: config.clusters[n].cores, default=None)
    return own or settings_of(config).cluster


def job_options(config: Config) -> dict[str, Any]:
    """The arguments of `jobs.submit` that the config sets."""
    settings = settings_of(config)
    grants = [
        JobAccessControlRequest.from_dict(g.model_dump()) for g in settings.access_control_list
    ]
    return {"timeout_seconds": settings.timeout_seconds, "access_control_list": grants or None}


def clusters_in_use(config: Config) -> list[str]:
    named = settings_of(config).model_dump(include={"cluster", "layout_cluster"}, exclude_none=True)
    for key, name in named.items():
        if name not in config.clusters:
            remedy = did_you_mean(name, config.clusters) or " Declare it there."
            raise ConfigError(f"compute.{key}: {name!r} is not under clusters.{remedy}")
    return list(dict.fromkeys([*named.values(), *_scoring(config)]))


def refuse_local_places(config: Config) -> None:
    """A job would look for them on its own machines, which vanish with it."""
    if not settings_of(config).volume.startswith("/Volumes/"):
        return  # the Files API refuses it before any job starts
    places = {
        "storage": config.storage,
        **{f"{key}.path": source.path for key, source in config.inputs.items()},
        "mlflow.tracking_uri": config.mlflow.tracking_uri,
        "mlflow.registry_uri": config.mlflow.registry_uri,
    }
    for key, place in places.items():
        if isinstance(place, str) and _ON_THIS_MACHINE.match(place):
            raise ConfigError(
                f"{key}: {place} is on this machine, where a Databricks job cannot reach it. Use "
                "a catalog, a Volume or a cloud URI, and `databricks` for MLflow."
            )


def refuse_packages_on_serverless(config: Config) -> None:
    if config.features.source.packages and settings_of(config).cluster is None:
        raise ConfigError(
            "features.source.packages needs a cluster, since serverless compute takes no Maven "
            "libraries. Set compute.cluster to a name under clusters."
        )


def refuse_variables_on_serverless(config: Config) -> None:
    settings = settings_of(config)
    named = (
        (key, n) for key, each in config.inputs.items() for n in each.options_from_env.values()
    )
    for key, name in named:
        if settings.cluster is None and name not in settings.secrets:
            raise ConfigError(
                f"{key}.options_from_env names {name}, but a serverless job gets none "
                f"of your variables. Put it in a secret scope, and set compute.secrets to "
                f"{{{name}: SCOPE/KEY}}."
            )


def _scoring(config: Config) -> list[str]:
    return [product.cluster for product in config.products.values() if product.cluster]
