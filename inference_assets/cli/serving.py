"""Serve a request that only reads the storage, without Dagster or a JVM wherever that can be."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from inference_assets.arrow.table import ArrowTable
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.lake.storage import Storage
from inference_assets.steps.messages import Report, Request

R = TypeVar("R", bound=Request)


def serve_from_storage(request: R, step: Callable[[Storage, R], Report]) -> Report:
    """`compute.dispatch` must call the same step for the request."""
    config = request.config
    storage = Storage(config, partial(ArrowTable, zone=config.features.timezone or "UTC"))
    if config.engine == "arrow":
        return step(storage, request)
    if _deltalake_reaches(config):
        with suppress(InferenceError):  # A table may use a feature that only Spark reads.
            return step(storage, request)
    from inference_assets.compute.deployment import serve_alone

    return serve_alone(request)


def _deltalake_reaches(config: Config) -> bool:
    """A cluster has its own disks and credentials, and so does a Spark that is given some."""
    root, compute = config.storage, config.compute
    if not isinstance(root, str) or compute.kind == "databricks":
        return False
    if ":/" not in root:
        return compute.kind == "local" or Path(root, "ensembles").is_dir()
    is_known = re.match(r"(file|s3a?|gs|abfss?):/", root) is not None
    has_own_login = any(".fs." in setting for setting in compute.spark_config)
    return compute.kind == "local" and is_known and not has_own_login
