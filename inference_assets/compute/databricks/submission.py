"""Describe the job that serves a request, and run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from databricks.sdk import WorkspaceClient
from databricks.sdk.service import compute, jobs

from inference_assets.compute.clusters import ClusterResource
from inference_assets.compute.databricks.job import Context, Job, Order
from inference_assets.compute.databricks.job_cluster import job_cluster, refuse_an_old_runtime
from inference_assets.compute.databricks.machines import has_no_disks, runtime_of
from inference_assets.compute.databricks.placement import cluster_for, job_options, settings_of
from inference_assets.compute.databricks.uploads import upload_code, upload_launcher
from inference_assets.compute.databricks.volume import Volume
from inference_assets.digest import digest
from inference_assets.sources.options import read_query
from inference_assets.spark.settings import SESSION_SETTINGS
from inference_assets.steps import messages
from inference_assets.steps.messages import Report, Request

# Python 3.12 and Spark 4.0's client, like the default runtime.
SERVERLESS_VERSION = "4"
_COSTLY = (messages.LayoutRequest, messages.PredictionsRequest)
_WRITERS = (messages.FeaturesRequest, messages.EnsembleRequest, *_COSTLY)


@dataclass(frozen=True)
class Submitter:
    workspace: WorkspaceClient
    volume: Volume
    clusters: Mapping[str, ClusterResource]
    context: Context

    def run(self, request: Request, requirements: Sequence[str], pin: str | None = None) -> Report:
        """`pin` stands for the models in force, so that a job of other ones is not followed."""
        name, queries = cluster_for(request), _queries(request)
        cluster = self.clusters[name] if name else None
        settings = SESSION_SETTINGS | settings_of(request.config).spark_config
        settings |= cluster.spark_config if cluster else {}
        code, title = upload_code(self.volume), _title(request)
        script = jobs.SparkPythonTask(upload_launcher(self.workspace, self.volume))
        task = jobs.SubmitTask("step", spark_python_task=script)
        options = {"run_name": f"inference-assets {title}", **job_options(request.config)}
        if name is None or cluster is None:
            task.environment_key = "default"
            environment = compute.Environment(
                environment_version=SERVERLESS_VERSION, dependencies=list(requirements)
            )
            options["environments"] = [jobs.JobEnvironment(task.environment_key, environment)]
        else:
            packages = request.config.features.source.packages
            task.libraries = [
                *map(_library, requirements),
                *(compute.Library(maven=compute.MavenLibrary(each)) for each in packages),
            ]
            task.existing_cluster_id = cluster.existing_cluster_id
            if cluster.existing_cluster_id:
                refuse_an_old_runtime(name, runtime_of(self.workspace, cluster))
            else:
                cloud = self.workspace.config.environment.cloud.value.lower()
                needs_disks = cloud == "aws" and has_no_disks(self.workspace, cluster)
                task.new_cluster = job_cluster(name, cluster, cloud, settings, needs_disks)
        # In a file that goes when the job ends. Parameters would stay in the run's history.
        extras = {
            "code": code,
            "class": f"{type(request).__module__}:{type(request).__qualname__}",
            "request": request.model_dump(mode="json"),
            "queries": queries,
            "settings": settings,
            "pin": pin,
        }
        work = digest(request.config.storage, title) if isinstance(request, _WRITERS) else None
        self.context.log.info(f"Starting {title} on {name or 'serverless compute'}.")
        order = Order(task, extras, options, work, is_costly=isinstance(request, _COSTLY))
        return Job(self.workspace, self.volume, self.context, order).report()


def _title(request: Request) -> str:
    about = request.model_dump(mode="json", include={"date", "product", "scenario"})
    return " ".join([request.title, *map(str, filter(None, about.values()))])


def _queries(request: Request) -> dict[str, str]:
    """The sources' SQL files are on this machine, so their text travels with the request."""
    return {
        f"{section}.{key}": read_query(Path(path), key)
        for section, source in request.config.sources.items()
        for key, path in source.model_dump(include={"sql", "dates_sql"}).items()
        if path and (section == "features" or isinstance(request, messages.EvaluationRequest))
    }


def _library(requirement: str) -> compute.Library:
    if requirement.startswith("/"):
        return compute.Library(whl=requirement)
    return compute.Library(pypi=compute.PythonPyPiLibrary(requirement))
