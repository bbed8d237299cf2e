"""A cluster that the config declares."""

from typing import Any

import dagster as dg

from inference_assets.config.clusters import Cluster
from inference_assets.config.schema import Config, slug
from inference_assets.config.secrets import public_settings, secret_settings

_MAY_HOLD_SECRETS = ("spark_config", "new_cluster")


class ClusterResource(dg.ConfigurableResource):
    """What a Databricks job's cluster is built from. `cores` counts its task slots."""

    workers: int
    cores: int
    node_type: str | None = None
    min_workers: int | None = None
    runtime: str | None = None
    spot: str | None = None
    speculation: bool = False
    tags: dict[str, str] = {}
    spark_config: dict[str, str] = {}
    new_cluster: dict[str, Any] = {}
    existing_cluster_id: str | None = None


def cluster_key(name: str) -> str:
    return f"cluster_{slug(name)}"


def cluster_resources(config: Config) -> dict[str, ClusterResource]:
    return {
        cluster_key(name): ClusterResource(**cluster.model_dump(exclude={"price_per_node_hour"}))
        for name, cluster in config.clusters.items()
    }


def without_secrets(cluster: ClusterResource) -> ClusterResource:
    """Dagster stores a resource's settings with each run, and shows them in the Launchpad."""
    public: dict[str, Any] = {
        name: public_settings(getattr(cluster, name)) for name in _MAY_HOLD_SECRETS
    }
    return ClusterResource(**cluster.model_dump() | public)


def with_secrets(cluster: ClusterResource, declared: Cluster) -> ClusterResource:
    """Put back what `without_secrets` left out."""
    whole = {
        name: secret_settings(getattr(declared, name)) | getattr(cluster, name)
        for name in _MAY_HOLD_SECRETS
    }
    return ClusterResource(**cluster.model_dump() | whole)
