"""Pack a bundle in a worker, so that a model that hangs or crashes takes nothing with it."""

import time
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

import yaml

from inference_assets.config.schema import Mlflow
from inference_assets.errors import ModelError
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.workers.pool import in_a_worker, start_a_worker_early
from inference_assets.stopping import POLL_SECONDS, raise_if_stopping

if TYPE_CHECKING:
    from inference_assets.models.bundle.store import BundleStore

_TREE_FLAVORS = {"lightgbm", "xgboost", "sklearn"}
# Each model's folder, by its content id.
_Files = dict[str, Path]


def build_apart(
    store: "BundleStore",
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

    with using(store.mlflow):
        downloads = _start_downloads(store, manifest)
        while not wait([downloads], POLL_SECONDS).done:
            raise_if_stopping()
            check_deadline()
    files = downloads.result()
    if only_trees and not all(map(_may_hold_trees, files.values())):
        raise ModelError("Not every member is a tree model.")
    job = partial(_build, manifest, files, store.mlflow, folder)
    in_a_worker(job, folder, timeout_seconds, check_wanted=check_deadline)


def _start_downloads(store: "BundleStore", manifest: Manifest) -> Future[_Files]:
    """In this process, which has the credentials. Unlike a pool's, its thread delays no exit."""
    from inference_assets.models.registry.stores import download

    def fetch() -> None:
        try:
            models = manifest.models
            files.set_result({m.content_id: download(m, store.cache, store.shared) for m in models})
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
