"""Where bundles are kept. MLflow, which is slow to import, is needed only to make a new one."""

import json
import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from inference_assets.config.schema import Mlflow
from inference_assets.config.scoring import Scoring
from inference_assets.models.bundle.apart import build_apart, build_here
from inference_assets.models.bundle.archives import fetched_or_built, is_whole
from inference_assets.models.bundle.contents import BUNDLE_FORMAT, MODELS
from inference_assets.models.bundle.environment import requirement_lines
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.workers.pool import start_a_worker_early
from inference_assets.trees.packed import PACK_FORMAT

# A bundle with borrowed models has no contributions for them, and adds them up in another order.
# So it has a name of its own, and a challenger that is promoted is packed like any champion.
_BORROWING = "-borrowing"
_CACHED = re.compile(
    r"\.?(?:model-)?([0-9a-f]{16}(?:-[\w-]+)?)(?:\.(?:zip|json|lock|lock\.holder|partial))?"
)


@dataclass(frozen=True)
class BundleStore:
    cache: Path
    mlflow: Mlflow = field(default_factory=Mlflow)
    # Where each job starts with an empty cache, a folder that they all see.
    shared: Path | None = None
    # For challengers, the ensemble whose packed models they need not pack again.
    champion: Manifest | None = None

    def folder(
        self,
        manifest: Manifest,
        scoring: Scoring | None = None,
        seconds: float = math.inf,
        only_trees: bool = False,
    ) -> Path:
        """If the bundle has to be packed, a worker does that. `seconds` includes the downloads."""
        build = partial(build_apart, self.mlflow, self._download)
        limits = (scoring or Scoring()).timeout_seconds, seconds, only_trees
        return self._folder(
            manifest, lambda to: build(manifest, to, self._lender(manifest), *limits)
        )

    def folder_packed_here(self, manifest: Manifest) -> Path:
        """For the Python API, whose models may need classes that only its caller's process has."""
        return self._folder(manifest, partial(build_here, self.mlflow, self._download, manifest))

    def expect_models(self) -> None:
        """Start a worker now, if the cache suggests that the models will need one."""
        bundles = list((self.cache / "bundles").glob("[!.]*"))
        if not self.shared and (not bundles or any((each / MODELS).exists() for each in bundles)):
            start_a_worker_early()

    def holds(self, manifest: Manifest) -> bool:
        return (self.cache / "bundles" / self._name(manifest)).exists() or self.is_shared(manifest)

    def unused(self, used: Collection[Manifest]) -> list[Path]:
        """The cached files and folders of other ensembles and models, or of other releases."""
        kept = {_whole_name(each) + ending for each in used for ending in ("", _BORROWING)}
        kept |= {f"{each.id}-requirements" for each in used}
        kept |= {model.content_id for each in used for model in each.models}
        folders = [self.cache, self.cache / "bundles", self.cache / "models", self.shared]
        paths = (path for folder in filter(None, folders) for path in folder.glob("*"))
        return [p for p in paths if (found := _CACHED.fullmatch(p.name)) and found[1] not in kept]

    def archive(self, manifest: Manifest) -> Path | None:
        return self.shared and self.shared / f"{self._name(manifest)}.zip"

    def is_shared(self, manifest: Manifest) -> bool:
        return is_whole(self.archive(manifest))

    def requirements(self, manifest: Manifest) -> dict[str, list[str]]:
        """By model URI. They are kept, so that a later date downloads no model for them."""
        kept = (self.shared or self.cache) / f"{manifest.id}-requirements.json"
        with suppress(FileNotFoundError, json.JSONDecodeError):
            return json.loads(kept.read_bytes())
        from inference_assets.models.registry.stores import using

        known: dict[str, list[str]] = {}
        if self.champion and self._borrows(manifest):
            theirs = self._plain.requirements(self.champion)
            known = {model.content_id: theirs[model.uri] for model in self.champion.models}
        with using(self.mlflow):
            for model in manifest.models:
                if model.content_id not in known:
                    known[model.content_id] = requirement_lines(self._download(model))
        found = {model.uri: known[model.content_id] for model in manifest.models}
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(found), encoding="utf-8")
        return found

    def _folder(self, manifest: Manifest, build: Callable[[Path], None]) -> Path:
        folder = self.cache / "bundles" / self._name(manifest)
        return fetched_or_built(self.archive(manifest), folder, build)

    def _name(self, manifest: Manifest) -> str:
        return _whole_name(manifest) + (_BORROWING if self._borrows(manifest) else "")

    def _borrows(self, manifest: Manifest) -> bool:
        if self.champion is None or self.champion == manifest:
            return False
        theirs = {model.content_id for model in self.champion.models}
        return any(model.content_id in theirs for model in manifest.models)

    def _lender(self, manifest: Manifest) -> Path | None:
        """Return the champion's folder, if it is packed and has some of the same models."""
        if self.champion and self._borrows(manifest) and self._plain.holds(self.champion):
            return self._plain.folder(self.champion)
        return None

    @property
    def _plain(self) -> "BundleStore":
        return replace(self, champion=None)

    def _download(self, model: PinnedModel) -> Path:
        from inference_assets.models.registry.stores import download

        return download(model, self.cache, self.shared)


def _whole_name(manifest: Manifest) -> str:
    return f"{manifest.id}-{BUNDLE_FORMAT}-{PACK_FORMAT}"
