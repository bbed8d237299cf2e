"""Pack a bundle in a worker, so that a model that hangs or crashes takes nothing with it."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from threading import Thread

import yaml

from inference_assets.config.schema import Mlflow
from inference_assets.errors import ModelError
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.workers.pool import in_a_worker, start_a_worker_early
from inference_assets.stopping import POLL_SECONDS, raise_if_stopping

_TREE_FLAVORS = {"lightgbm", "xgboost", "sklearn"}
# Each model's folder, by its content id.
_Files = dict[str, Path]


def build_apart(
    stores: Mlflow,
    download: Callable[[PinnedModel], Path],
    manifest: Manifest,
    folder: Path,
    timeout_seconds: float,
    total_seconds: float,
    only_trees: bool,
) -> None:
    """`timeout_seconds` limits the loading of one model, and `total_seconds` the whole work."""
    deadline = time.monotonic() + total_seconds

    def check_deadline() -> None:
        if time.monotonic() > deadline:
            raise ModelError(
                f"Its models did not load within {total_seconds:,} s. Raise the product's "
                "scoring.challenger_load_seconds, or look at what they do as they load."
            )

    start_a_worker_early()
    from inference_assets.models.registry.stores import using

    with using(stores):
        downloads = _start_downloads(download, manifest)
        while not wait([downloads], POLL_SECONDS).done:
            raise_if_stopping()
            check_deadline()
    files = downloads.result()
    if only_trees and not all(map(_may_hold_trees, files.values())):
        raise ModelError("Not every member is a tree model.")
    job = partial(_build, manifest, files, stores, folder)
    in_a_worker(job, folder, timeout_seconds, check_wanted=check_deadline)


def _start_downloads(download: Callable[[PinnedModel], Path], manifest: Manifest) -> Future[_Files]:
    """In this process, which has the credentials. Unlike a pool's, its thread delays no exit."""

    def fetch() -> None:
        try:
            files.set_result({model.content_id: download(model) for model in manifest.models})
        except BaseException as error:
            files.set_exception(error)

    files = Future[_Files]()
    Thread(target=fetch, daemon=True).start()
    return files


def _may_hold_trees(files: Path) -> bool:
    return bool(_TREE_FLAVORS & yaml.safe_load((files / "MLmodel").read_bytes())["flavors"].keys())


def _build(manifest: Manifest, files: _Files, stores: Mlflow, folder: Path) -> None:
    from inference_assets.models.bundle.packing import build_bundle
    from inference_assets.models.registry.stores import using

    with using(stores):  # A model may load others from the registry as it starts.
        build_bundle(manifest, lambda model: files[model.content_id], folder)
