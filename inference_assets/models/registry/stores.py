"""Use MLflow's stores: download a pinned model, and record a date's errors."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

import mlflow
from mlflow.entities import Metric
from mlflow.environment_variables import MLFLOW_REGISTRY_URI
from mlflow.exceptions import MlflowException
from mlflow.utils.time import get_current_time_millis

from inference_assets.config.schema import Mlflow
from inference_assets.errors import ModelError, first_line, overwriting
from inference_assets.models.bundle.archives import fetched_or_built
from inference_assets.models.registry.manifest import PinnedModel
from inference_assets.models.registry.resolving import content_id_of
from inference_assets.models.registry.runs import is_as_pinned

_GLOBAL_STATE = RLock()


@contextmanager
def using(settings: Mlflow) -> Iterator[None]:
    """Point MLflow at the config's stores. Downloads take them from its global state."""
    with _GLOBAL_STATE:
        tracking, registry = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
        if settings.tracking_uri:
            mlflow.set_tracking_uri(settings.tracking_uri)
        if settings.registry_uri:
            mlflow.set_registry_uri(settings.registry_uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(tracking)
            # MLflow exports a registry for child processes, and an empty one does not unset that.
            MLFLOW_REGISTRY_URI.unset()
            mlflow.set_registry_uri(registry if registry != tracking else "")


def lacking_store() -> Path | None:
    """A SQLite file of MLflow's current stores that asking would create."""
    uris = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    files = (Path(found[1]) for uri in uris if (found := re.match(r"sqlite:///([^?]+)", uri)))
    return next((file for file in files if not file.exists()), None)


def download(model: PinnedModel, cache: Path, shared: Path | None = None) -> Path:
    """`shared` keeps a copy for jobs that start with an empty cache."""

    def fetch(folder: Path) -> None:
        try:
            if model.version is not None:
                now = mlflow.MlflowClient().get_model_version(model.name, model.version)
                if content_id_of(now) != model.content_id:
                    raise ModelError(
                        f"{model.uri} is no longer the model that was pinned under that name. "
                        "Point MLflow at the original registry"
                        f"{overwriting(', or use --refresh-models')}."
                    )
            elif model.uri.startswith("runs:/") and not is_as_pinned(mlflow.MlflowClient(), model):
                raise ModelError(
                    f"{model.uri} may no longer be the model that was pinned, since its run has "
                    "logged another of that name."
                    + overwriting(
                        " Name the one that you want as models:/m-…, or take the newest with "
                        "--refresh-models."
                    )
                )
            fetched = Path(mlflow.artifacts.download_artifacts(model.uri, dst_path=str(folder)))
        except (MlflowException, OSError) as error:
            raise ModelError(
                f"{model.uri} could not be downloaded: {first_line(error)} Restore its files"
                f"{overwriting(', or pin another version with --refresh-models')}."
            ) from error
        if fetched.resolve() != folder.resolve():  # a run's artifact lands in a subfolder
            inner = fetched.rename(folder / ".fetched")
            for entry in inner.iterdir():
                entry.rename(folder / entry.name)

    archive = shared and shared / f"model-{model.content_id}.zip"
    folder = fetched_or_built(archive, cache / "models" / model.content_id, fetch)
    # Feature Store wraps a model in one that looks its features up, which our source supplies.
    wrapped = folder / "data" / "feature_store" / "raw_model"
    return wrapped if (wrapped / "MLmodel").exists() else folder


def log_once(
    experiment: str, name: str, attempt_id: str, metrics: Mapping[str, float], **tags: str
) -> str:
    """The id of the attempt's run, which is made only if there is none yet."""
    client = mlflow.MlflowClient()
    found = client.get_experiment_by_name(experiment)
    experiment_id = found.experiment_id if found else client.create_experiment(experiment)
    finished = f"tags.attempt_id = '{attempt_id}' and attributes.status = 'FINISHED'"
    for run in client.search_runs([experiment_id], finished, max_results=1):
        return run.info.run_id
    run_id = client.create_run(
        experiment_id, None, {"attempt_id": attempt_id, **tags}, name
    ).info.run_id
    now = get_current_time_millis()
    client.log_batch(run_id, [Metric(key, value, now, 0) for key, value in metrics.items()])
    client.set_terminated(run_id)
    return run_id
