"""The resources and the executor that go with the config's `compute`."""

from pathlib import Path

import dagster as dg

from inference_assets.compute.clusters import cluster_resources, without_secrets
from inference_assets.config.arrow import Arrow
from inference_assets.config.databricks import Databricks
from inference_assets.config.schema import Config
from inference_assets.steps.messages import Report, Request

COMPUTE = "compute"


def resources_for(config: Config) -> dict[str, object]:
    return {config.scoped(key): resource for key, resource in _resources(config).items()}


def serve_alone(request: Request) -> Report:
    """Outside a run."""
    with dg.build_resources(resources_for(request.config)) as resources:
        return getattr(resources, request.config.scoped(COMPUTE)).run(request)


def _resources(config: Config) -> dict[str, object]:
    """Each engine is slow to import, and so is the Databricks SDK."""
    compute = config.compute
    clusters = {key: without_secrets(each) for key, each in cluster_resources(config).items()}
    if isinstance(compute, Arrow):
        from inference_assets.compute.arrow import ArrowCompute

        return {"compute": ArrowCompute(cores=compute.cores), **clusters}
    if isinstance(compute, Databricks):
        from inference_assets.compute.databricks.compute import databricks_compute

        return {"compute": databricks_compute(config), **clusters}
    from inference_assets.compute.spark import spark_resources

    return spark_resources(compute, Path(config.state_dir)) | clusters


def runs_side_by_side(config: Config) -> bool:
    """Elsewhere the steps share one Spark session, and a process each would mean a JVM each."""
    return isinstance(config.compute, Databricks)


def executor_for(config: Config) -> dg.ExecutorDefinition:
    if not runs_side_by_side(config):
        return dg.in_process_executor
    # A step only waits for its job, so this machine's cores are not the limit.
    return dg.multiprocess_executor.configured({"max_concurrent": len(config.products) + 1})
