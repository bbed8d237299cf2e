"""Where each of a project's tables lives."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar
from uuid import uuid4

from filelock import BaseFileLock

from inference_assets.config.schema import Config
from inference_assets.engine.table import Table
from inference_assets.lake.erasures import Erasures

T = TypeVar("T", bound=Table)


@dataclass(frozen=True)
class Storage(Generic[T]):
    config: Config
    # From a location, its lock file, and whether it is in a folder of this machine.
    open_table: Callable[[str, Path, bool], T]

    @property
    def landed_features(self) -> T:
        return self.table("features")

    @property
    def ensembles(self) -> T:
        return self.table("ensembles")

    @property
    def attempts(self) -> T:
        return self.table("attempts")

    @property
    def evaluations(self) -> T:
        return self.table("evaluations")

    @property
    def segment_evaluations(self) -> T:
        return self.table("segment_evaluations")

    @property
    def answers(self) -> T:
        return self.table("answers")

    @property
    def answer_uses(self) -> T:
        return self.table("answer_uses")

    @property
    def erasures(self) -> Erasures:
        return Erasures(self.table("erasures"))

    def layout(self, scenario: str) -> T:
        return self.table(f"features_{scenario}")

    def predictions(self, product: str) -> T:
        return self.table(f"predictions_{self.config.suffix(product)}")

    def rejected(self, product: str) -> T:
        return self.table(f"rejected_{self.config.suffix(product)}")

    def challengers(self, product: str) -> T:
        return self.table(f"challengers_{self.config.suffix(product)}")

    def staging(self, product: str, date: dt.date, challenger: str | None = None) -> T:
        purpose = f"challenger_{challenger.lower()}" if challenger else "staging"
        return self.scratch(f"{purpose}_{self.config.suffix(product)}_{date:%Y%m%d}")

    def pinning(self, date: dt.date) -> BaseFileLock:
        """Two first runs of a date must agree on one pin."""
        return self.scratch(f"pins_{date:%Y%m%d}").lock()

    def withdrawing(self, product: str, date: dt.date) -> BaseFileLock:
        """Keeps a withdrawal apart from a write that holds only while the date is published.

        Take it after any lock of staging, and before any of a table that is to be written.
        """
        return self.scratch(f"withdrawal_{self.config.suffix(product)}_{date:%Y%m%d}").lock()

    def scratch(self, name: str) -> T:
        return self.table(f"scratch_{name}")

    @contextmanager
    def temporary(self, purpose: str) -> Iterator[T]:
        table = self.scratch(f"{purpose}_{uuid4().hex}")
        try:
            yield table
        finally:
            table.drop()

    def table(self, name: str) -> T:
        is_local = _is_folder(self.config) and self.config.compute.kind in ("local", "arrow")
        lock_file = lock_folder(self.config) / name
        return self.open_table(location_of(self.config, name), lock_file, is_local)


def location_of(config: Config, name: str) -> str:
    root = config.storage
    return f"{root.rstrip('/')}/{name}" if isinstance(root, str) else f"{root.name}.{name}"


def lock_folder(config: Config) -> Path:
    """Beside the tables, so that projects which share them take turns. A Volume has no locks."""
    if _is_folder(config):
        return Path(str(config.storage), "_locks")
    return Path(config.state_dir, "locks")


def _is_folder(config: Config) -> bool:
    root = config.storage
    return isinstance(root, str) and ":/" not in root and not root.startswith("/Volumes/")
