"""Reach the workspace, with retries and with errors that hold no credential."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.config import Config
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random_exponential

from inference_assets.compute.databricks.failures import JobError
from inference_assets.errors import SetupError

PATIENCE_SECONDS = 300
# The SDK retries a 429 or a 503 only if it can parse the reply, and no other 5xx.
_PASSING = (
    errors.InternalError,
    errors.DeadlineExceeded,
    errors.TemporarilyUnavailable,
    errors.TooManyRequests,
)
_AUTHORIZATION = re.compile(r"(?i)(authorization: |-token: )[^\n\\\"]+")


@contextmanager
def connected(patience: int | None = None) -> Iterator[WorkspaceClient]:
    try:
        workspace = WorkspaceClient(
            config=Config(product="inference-assets", retry_timeout_seconds=patience)
        )
    except ValueError as error:  # the SDK has masked the secrets in this one
        raise SetupError(
            f"There are no usable Databricks credentials: {error} Set DATABRICKS_HOST with "
            "DATABRICKS_TOKEN, or with DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET."
        ) from None
    patient = _patient(workspace.api_client.do, patience or PATIENCE_SECONDS)
    workspace.api_client.do = patient  # type: ignore[method-assign]
    try:
        yield workspace
    except OSError as error:  # the base of the SDK's errors, and of its timeouts
        cause = redacted(workspace, str(error.__cause__ or error))
        if isinstance(error, errors.DatabricksError) and not _is_passing(error):
            raise SetupError(
                f"Databricks refused a request: {cause}\nCheck `compute` and `clusters`, that the "
                "Volume exists, and that the credentials may use them."
            ) from None
        raise JobError(f"{workspace.config.host} keeps failing: {cause}\nRun it again.") from None


def redacted(workspace: WorkspaceClient, text: str) -> str:
    """The SDK quotes a request's headers in its error when it cannot parse the reply."""
    config = workspace.config
    for attribute in config.attributes():
        if attribute.sensitive and (secret := getattr(config, attribute.name)):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
    return _AUTHORIZATION.sub(r"\1***", text)


def _is_passing(error: BaseException) -> bool:
    # A status that the SDK has no class for, such as a gateway's 502, gets the base class.
    return isinstance(error, _PASSING) or type(error) is errors.DatabricksError


def _patient(call: Callable[..., Any], seconds: float) -> Callable[..., Any]:
    """Every request is safe to repeat: a submission carries its idempotency token."""

    @retry(
        retry=retry_if_exception(_is_passing),
        wait=wait_random_exponential(max=30),
        stop=stop_after_delay(seconds),
        reraise=True,
    )
    def do(*arguments: Any, **options: Any) -> Any:
        if upload := options.get("data"):
            upload.seek(0)
        return call(*arguments, **options)

    return do
