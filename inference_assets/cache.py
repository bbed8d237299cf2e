"""Cached folders that several processes may ask for at once."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from inference_assets.locks import SignedLock


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Have `build` fill a folder unless it exists. It appears whole or not at all."""
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with SignedLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.exists():
            partial = folder.with_name(f".{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def user_cache() -> Path:
    """For what no one project owns: Delta's jars, and the models of `load_ensemble`."""
    default = platformdirs.user_cache_dir("inference-assets")
    return Path(os.environ.get("INFERENCE_CACHE") or default).absolute()
