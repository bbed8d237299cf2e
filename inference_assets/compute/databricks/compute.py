"""Serve requests with Databricks jobs that have the libraries of their models."""

import json
import logging
from contextlib import nullcontext, suppress
from uuid import uuid4

import dagster as dg

from inference_assets.compute.clusters import (
    ClusterResource,
    cluster_key,
    cluster_resources,
    with_secrets,
)
from inference_assets.compute.databricks.job import Context
from inference_assets.compute.databricks.job_cluster import job_cluster
from inference_assets.compute.databricks.libraries import libraries
from inference_assets.compute.databricks.placement import (
    clusters_in_use,
    refuse_local_places,
    refuse_packages_on_serverless,
    refuse_variables_on_serverless,
    settings_of,
)
from inference_assets.compute.databricks.submission import Submitter
from inference_assets.compute.databricks.volume import Volume
from inference_assets.compute.databricks.workspace import connected
from inference_assets.compute.masking import with_secrets_masked
from inference_assets.compute.resource import ComputeResource
from inference_assets.config.schema import Config
from inference_assets.digest import digest
from inference_assets.errors import InferenceError
from inference_assets.models.registry.manifest import Manifest
from inference_assets.steps.early_outcomes import shown_as_running
from inference_assets.steps.messages import (
    ChallengersRequest,
    CompareRequest,
    DiagnoseRequest,
    EnsembleRequest,
    PlanRequest,
    PredictionsRequest,
    ProductRequest,
    Report,
    Request,
    RequirementsRequest,
)

# A model's URI -> the lines of its requirements.txt.
Needs = dict[str, list[str]]


class DatabricksCompute(ComputeResource):
    clusters: dg.ResourceDependency[dict[str, ClusterResource]]

    def run(self, request: Request, context: Context | None = None) -> Report:
        if context is None:
            return self._run_alone(request)
        # The job masks its own errors, but the workspace may quote the settings that it refuses.
        with shown_as_running([request]):
            return with_secrets_masked(request.config, lambda: self._run_as_jobs(request, context))

    def _run_as_jobs(self, request: Request, context: Context) -> Report:
        with connected() as workspace:
            volume = Volume(workspace.files, settings_of(request.config).volume)
            declared = request.config.clusters
            clusters = {
                name: with_secrets(own, declared[name]) for name, own in self.clusters.items()
            }
            jobs = Submitter(workspace, volume, clusters, context)
            if isinstance(request, EnsembleRequest):
                return _pin(jobs, request)
            return _run(jobs, request, _needs(jobs, request))

    def _run_alone(self, request: Request) -> Report:
        """Pipes needs an op's context."""

        @dg.op
        def job(context: dg.OpExecutionContext) -> Report:
            context.log.setLevel(logging.INFO)
            return self.run(request, context)

        with dg.build_op_context() as context:
            return job(context)


def databricks_compute(config: Config) -> dg.ResourceDefinition:
    """Mistakes in the config are raised here, before any job has been paid for."""
    names, declared = clusters_in_use(config), cluster_resources(config)
    refuse_local_places(config)
    refuse_packages_on_serverless(config)
    refuse_variables_on_serverless(config)
    libraries({}, settings_of(config).requirements)
    for name in names:
        if not (cluster := declared[cluster_key(name)]).existing_cluster_id:
            job_cluster(name, cluster, "aws", {})

    keys = {name: config.scoped(cluster_key(name)) for name in names}

    @dg.resource(
        required_resource_keys=set(keys.values()),
        description="Runs each step as a Databricks job, on the cluster resource that it names.",
    )
    def compute(context: dg.InitResourceContext) -> DatabricksCompute:
        clusters = {name: getattr(context.resources, key) for name, key in keys.items()}
        return DatabricksCompute(clusters=clusters)

    return compute


def _run(jobs: Submitter, request: Request, needs: Needs) -> Report:
    installed = libraries(needs, settings_of(request.config).requirements)
    pin = None
    if isinstance(request, PredictionsRequest):
        pin = jobs.volume.read(_note(request, request.product, "id")) or uuid4().hex
    report = jobs.run(request, installed.requirements, pin)
    report.warnings += installed.warnings
    for part in report.parts.values():
        part.metadata |= report.metadata
        part.warnings += report.warnings
    return report


def _pin(jobs: Submitter, request: EnsembleRequest) -> Report:
    """One job pins every product. A second packs those whose libraries the first one lacked."""
    for product in request.products:  # a job that fails may have changed the pin, or not
        for ending in ("json", "id"):
            jobs.volume.delete(_note(request, product, ending))
    report = _run(jobs, request, {})
    waiting = {p: part.result for p, part in report.parts.items() if "unpacked" in part.result}
    if waiting:
        manifests = {p: Manifest.model_validate(own["unpacked"]) for p, own in waiting.items()}
        second = request.model_copy(update={"products": list(waiting), "manifests": manifests})
        needs = {
            uri: lines for own in waiting.values() for uri, lines in own["requirements"].items()
        }
        report.parts = {p: part for p, part in report.parts.items() if p not in waiting}
        # If their libraries conflict or do not install, each is left out, and is asked for alone.
        with suppress(InferenceError) if len(request.products) > 1 else nullcontext():
            report.parts |= _run(jobs, second, needs).parts
    for product, part in report.parts.items():
        jobs.volume.write(_note(request, product), json.dumps(part.result["requirements"]).encode())
        jobs.volume.write(_note(request, product, "id"), part.data_version.encode())
    return report


def _needs(jobs: Submitter, request: Request) -> Needs:
    of_challengers = isinstance(request, ChallengersRequest)
    if isinstance(request, PredictionsRequest | ProductRequest) and (
        noted := not of_challengers and jobs.volume.read(_note(request, request.product))
    ):
        return json.loads(noted)
    if isinstance(request, PredictionsRequest | ProductRequest | DiagnoseRequest):
        products = [request.product]
    elif isinstance(request, PlanRequest | CompareRequest):
        products = list(request.config.products)
    else:
        return {}
    asking = RequirementsRequest(
        config=request.config, date=request.date, products=products, of_challengers=of_challengers
    )
    return _run(jobs, asking, {}).result["requirements"]


def _note(request: Request, product: str, ending: str = "json") -> str:
    """Where the needs of a date's pinned models are kept, or their id, to spare scoring a job."""
    ensemble = digest(request.config.storage, product, request.config.products[product].ensemble.id)
    return f"requirements/{request.date}-{ensemble}.{ending}"
