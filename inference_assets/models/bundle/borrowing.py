"""Take a challenger's kernel members from the champion's bundle, where they are packed already."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inference_assets.errors import ModelError
from inference_assets.models.bundle.contents import TARGETS, TREES, Bundle, Runner
from inference_assets.models.inputs.binding import Input
from inference_assets.models.pyfunc.probabilities import SECOND_OF_TWO
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.trees.packed import PackedForests

if TYPE_CHECKING:
    from inference_assets.models.pyfunc.classes import Target

# These say where a model's values go, and have no part in how it is packed.
_PLACING_FIELDS = {"weight", "when", "otherwise", "output", "reuse"}


class CannotBorrow(ModelError):
    """The new members' classes need a borrowed model to be packed in another form."""


class Borrowed:
    """The members of a manifest that the bundle in `folder` runs wholly on the kernel."""

    def __init__(self, manifest: Manifest, folder: Path) -> None:
        self._folder, self._bundle = folder, Bundle.load(folder)
        theirs = self._bundle.manifest
        packed = {
            _packing_of(model, theirs): position
            for position, model in enumerate(theirs.models)
            if not self._bundle.runners[position].needs_original
        }
        packings = (_packing_of(model, manifest) for model in manifest.models)
        # From a position in `manifest` to one in the bundle.
        self.positions = {at: packed[own] for at, own in enumerate(packings) if own in packed}

    def members(self) -> dict[int, tuple[Runner, tuple[Input, ...], "Target"]]:
        """Return what reading each model would find. Contributions are left, as none are asked."""
        targets, found = pickle.loads((self._folder / TARGETS).read_bytes()), {}
        for position, theirs in self.positions.items():
            runner = self._bundle.runners[theirs].model_copy(update={"raw_forests": None})
            inputs = tuple(self._bundle.inputs[at] for at in runner.inputs)
            found[position] = runner, inputs, targets[theirs]
        return found

    def check_forms(self, runners: Sequence[Runner]) -> None:
        """Call this once the runners have their `class_columns`."""
        for own, theirs in self.positions.items():
            if _may_be_one_forest(runners[own]) != _may_be_one_forest(self._bundle.runners[theirs]):
                raise CannotBorrow("The challenger has other classes than the champion.")

    def add_forests(self, runners: Sequence[Runner], own: PackedForests) -> PackedForests:
        """Return `own` with the bundle's forests after it, and tell the runners their positions."""
        columns: dict[int, int] = {}
        for position, theirs in self.positions.items():
            runner = runners[position]
            runner.forests = tuple(len(own) + forest for forest in runner.forests)
            columns |= zip(self._bundle.runners[theirs].inputs, runner.inputs, strict=True)
        return own.followed_by(PackedForests.load(self._folder / TREES), columns)


def _packing_of(model: PinnedModel, manifest: Manifest) -> tuple[str, bool]:
    """A vote makes a classifier give its labels."""
    return model.model_dump_json(exclude=_PLACING_FIELDS), manifest.combine == "vote"


def _may_be_one_forest(runner: Runner) -> bool:
    return runner.class_columns in (None, SECOND_OF_TWO)
