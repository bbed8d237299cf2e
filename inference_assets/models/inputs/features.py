"""What to call the features that the kernel's columns hold."""

from dataclasses import dataclass

from inference_assets.models.bundle.contents import Bundle, Reading
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.names import spelling
from inference_assets.models.pyfunc.native import NativeMembers
from inference_assets.models.workers.watchdog import running

# Of more features than this, as from a vectorizer, only those that are split on are listed.
_MOST_LISTED = 1000


@dataclass(frozen=True)
class FeatureNames:
    listed: list[str]
    # By a position in Bundle.readings, or None for bare models, and then by the kernel's column.
    of_columns: dict[int | None, dict[int, str]]


class FeatureNamer:
    def __init__(self, bundle: Bundle, native: NativeMembers) -> None:
        self._bundle, self._native = bundle, native
        self._bare = {at: None for r in bundle.runners if r.reading is None for at in r.inputs}
        # An Input stands for the column that it is bound to.
        self._seen: dict[int, dict[int, str | Input]] = {}

    def names(self, binding: dict[Input, str]) -> FeatureNames:
        """A bare model's are the table's columns, and a pipeline's are what its estimator sees."""
        bundle = self._bundle
        own = {at: binding[bundle.inputs[at]] for at in self._bare}
        listed, of_columns = list(own.values()), dict[int | None, dict[int, str]]({None: own})
        for member, runner in enumerate(bundle.runners):
            if (at := runner.reading) is not None and at not in of_columns:
                if at not in self._seen:
                    with running(bundle.manifest.models[member].uri, "predicting"):
                        self._seen[at] = self._seen_by(member, bundle.readings[at])
                seen = {
                    feature: name if isinstance(name, str) else binding.get(name, name.name)
                    for feature, name in self._seen[at].items()
                }
                listed += seen.values()
                of_columns[at] = dict(enumerate(map(seen.__getitem__, bundle.readings[at].used)))
        return FeatureNames(list(dict.fromkeys(listed)), of_columns)

    def _seen_by(self, member: int, reading: Reading) -> dict[int, str | Input]:
        bundle, parts = self._bundle, self._native.loaded(member).parts
        inputs = [bundle.inputs[at] for at in bundle.runners[member].inputs]
        if not parts.transformers and len(inputs) == reading.count:
            return dict(enumerate(inputs))
        names = parts.names_out([each.known_as or each.name for each in inputs]) or []
        # The estimator's own names are the truth, but LightGBM's have lost their spaces.
        if reading.names and list(map(spelling, names)) != list(map(spelling, reading.names)):
            names = list(reading.names)
        features = range(reading.count) if reading.count <= _MOST_LISTED else reading.used
        if len(names) == reading.count:
            return {at: names[at] for at in features}
        # Nameless features of different transforms must not be added up.
        owner = f"{bundle.manifest.models[member].uri} " if len(bundle.readings) > 1 else ""
        return {at: f"{owner}feature_{at}" for at in features}
