"""Pack a bundle in a worker, so that a model that hangs or crashes takes nothing with it."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

import yaml

from inference_assets.config.schema import Mlflow
from inference_assets.errors import ModelError
from inference_assets.models.bundle.borrowing import Borrowed, CannotBorrow
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.workers.pool import in_a_worker, start_a_worker_early
from inference_assets.stopping import POLL_SECONDS, in_background, raise_if_stopping

_TREE_FLAVORS = {"lightgbm", "xgboost", "sklearn"}
# Each model's folder, by its content id.
_Files = dict[str, Path]
_Download = Callable[[PinnedModel], Path]


def build_apart(
    stores: Mlflow,
    download: _Download,
    manifest: Manifest,
    folder: Path,
    lender: Path | None,
    timeout_seconds: float,
    total_seconds: float,
    only_trees: bool,
) -> None:
    """`timeout_seconds` limits the loading of one model, and `total_seconds` the whole work.

    The models that are packed in the bundle `lender` are neither downloaded nor loaded.
    """
    deadline = time.monotonic() + total_seconds

    def check_deadline() -> None:
        if time.monotonic() > deadline:
            raise ModelError(
                f"Its models did not load within {total_seconds:,} s. Raise the product's "
                "scoring.challenger_load_seconds, or look at what they do as they load."
            )

    start_a_worker_early()
    from inference_assets.models.registry.stores import using

    def build(lender: Path | None) -> None:
        borrowed = Borrowed(manifest, lender).positions if lender else {}
        models = [model for at, model in enumerate(manifest.models) if at not in borrowed]
        with using(stores):  # This process downloads the models, since it has the credentials.
            downloads = Future[_Files]()
            in_background(lambda: {m.content_id: download(m) for m in models}, downloads)
            while not wait([downloads], POLL_SECONDS).done:
                raise_if_stopping()
                check_deadline()
        files = downloads.result()
        if only_trees and not all(map(_may_hold_trees, files.values())):
            raise ModelError("Not every member is a tree model.")
        about = stores, partial(_downloaded, files), manifest, folder, lender if borrowed else None
        job = partial(build_here, *about)
        in_a_worker(job, folder, timeout_seconds, check_wanted=check_deadline)

    try:
        build(lender)
    except CannotBorrow:
        build(None)


def _may_hold_trees(files: Path) -> bool:
    return bool(_TREE_FLAVORS & yaml.safe_load((files / "MLmodel").read_bytes())["flavors"].keys())


def build_here(
    stores: Mlflow,
    download: _Download,
    manifest: Manifest,
    folder: Path,
    lender: Path | None = None,
) -> None:
    from inference_assets.models.bundle.packing import build_bundle
    from inference_assets.models.registry.stores import using

    with using(stores):  # A model may load others from the registry as it starts.
        build_bundle(manifest, download, folder, lender)


def _downloaded(files: _Files, model: PinnedModel) -> Path:
    return files[model.content_id]
