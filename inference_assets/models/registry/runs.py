"""Find the one model that a `runs:/` URI names now. A run can log another under the same name."""

from tempfile import TemporaryDirectory

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from inference_assets.digest import digest
from inference_assets.errors import ModelError, first_line
from inference_assets.models.registry.manifest import PinnedModel


def pin_run_model(client: mlflow.MlflowClient, uri: str) -> tuple[str, str]:
    """Returns the URI to pin and the model's content id."""
    try:
        if logged := _logged_models(client, uri):
            return logged[0], digest(logged[0])
        # MLflow 2 stored a model among the run's artifacts, where only its own id tells it apart.
        return uri, _artifact_id(uri)
    except (MlflowException, OSError) as error:
        if getattr(error, "error_code", "RESOURCE_DOES_NOT_EXIST") != "RESOURCE_DOES_NOT_EXIST":
            raise
        raise ModelError(
            f"{uri} names no model: {first_line(error)} Correct the run's id or the model's name, "
            "or check MLflow's tracking_uri."
        ) from error


def is_as_pinned(client: mlflow.MlflowClient, model: PinnedModel) -> bool:
    """Whether a pin that holds a `runs:/` URI can only mean the model that MLflow now gives."""
    if model.content_id == digest(model.uri):  # The pin does not say which model it was.
        return len(_logged_models(client, model.uri)) <= 1
    return model.content_id == _artifact_id(model.uri)


def _logged_models(client: mlflow.MlflowClient, uri: str) -> list[str]:
    """The URIs of the run's models of that name. The first is the newest, which MLflow loads."""
    run_id, _, name = uri.removeprefix("runs:/").strip("/").partition("/")
    experiments, token = [client.get_run(run_id).info.experiment_id], None
    found: list[str] = []
    # A logged model's name has neither, so such a path can only be an artifact's.
    while "/" not in name and "'" not in name:
        try:
            page = client.search_logged_models(experiments, f"name = '{name}'", page_token=token)
        except MlflowException as error:
            if error.error_code == "ENDPOINT_NOT_FOUND":  # The server is older than MLflow 3.
                break
            raise
        found += [f"models:/{each.model_id}" for each in page if each.source_run_id == run_id]
        if not (token := page.token):
            break
    return found


def _artifact_id(uri: str) -> str:
    with TemporaryDirectory() as folder:
        file = mlflow.artifacts.download_artifacts(f"{uri.rstrip('/')}/MLmodel", dst_path=folder)
        described = Model.load(file)
    return digest(uri, described.model_uuid, str(described.utc_time_created))
