"""Follow a fitted model's columns to its encoders, to learn which labels it knows for each.

A column is followed only through steps that are known to keep its labels. After any other step
the encoder's labels say nothing about what the table should hold, so `watched_encoders` looks at
what arrives.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.labels import KnownLabels, marker_names
from inference_assets.models.inputs.names import position_of
from inference_assets.models.pyfunc.parts import library_of, parts_of

# For each wrapper that hands its columns on as they are, the attribute with what it has fitted.
_WRAPPERS = {
    "BaseSearchCV": "best_estimator_",
    "TransformedTargetRegressor": "regressor_",
    "CalibratedClassifierCV": "calibrated_classifiers_",
    "_CalibratedClassifier": "estimator",
    "FrozenEstimator": "estimator",
    "BaseThresholdClassifier": "estimator_",
    "SelfTrainingClassifier": "estimator_",
    "_BaseHeterogeneousEnsemble": "estimators_",
    "_MultiOutputEstimator": "estimators_",
    "OneVsRestClassifier": "estimators_",
    "OneVsOneClassifier": "estimators_",
    "BaseHistGradientBoosting": "_preprocessor",
}


@dataclass(frozen=True)
class _Origin:
    """The model's input whose labels a step's column still holds."""

    position: int
    # Values that an imputer has replaced on the way, which the model therefore knows too.
    imputed: tuple[Any, ...] = ()


_Columns = list[_Origin | None]


def with_known_labels(model: Any, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """Give each input the labels that the model's encoders know for it."""
    names = [each.known_as or each.name for each in inputs]
    places = [position_of(str(name), names) for name in getattr(model, "feature_names_in_", ())]
    if not places or None in places:
        places = list(range(len(inputs)))
    tracer = _Tracer(names)
    tracer.follow(model, [None if at is None else _Origin(at) for at in places])
    return tuple(
        replace(wanted, encoded=tracer.labels_of(at)) if wanted.labels is None else wanted
        for at, wanted in enumerate(inputs)
    )


def encoders_behind_own_code(
    model: object, inputs: Sequence[Input]
) -> Iterator[tuple[Any, int, int, KnownLabels]]:
    """Find the encoders of columns that have an input's name, but perhaps not its labels.

    Each comes with the position of that column, the position of the input, and the labels.
    """
    names = [each.known_as or each.name for each in inputs]
    unreached = {at for at, each in enumerate(inputs) if each.known_labels is None}
    tracer = _Tracer(names)
    for part in parts_of(model):
        places = (position_of(str(name), names) for name in getattr(part, "feature_names_in_", ()))
        tracer.follow(part, [_Origin(at) if at in unreached else None for at in places])
    for position, (encoder, at) in tracer.encoders.items():
        if known := tracer.labels_of(position):
            yield encoder, at, position, known


def category_encoder_labels(encoder: Any) -> dict[Any, np.ndarray]:
    """By column. Most of the library's encoders hold an ordinal one, and the rest a `mapping`."""
    tables = getattr(getattr(encoder, "ordinal_encoder", None) or encoder, "mapping", None) or {}
    if isinstance(tables, list):
        tables = {each["col"]: each["mapping"] for each in tables}
    return {
        name: np.fromiter(table if isinstance(table, dict) else table.index, object)
        for name, table in tables.items()
    }


class _Tracer:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._found: dict[int, list[np.ndarray]] = {}
        self._markers: dict[int, set[str]] = {}
        self._as_objects: set[int] = set()
        # For each input, the first encoder that it reaches, and its place among that one's columns.
        self.encoders: dict[int, tuple[Any, int]] = {}

    def labels_of(self, position: int) -> KnownLabels | None:
        """A label counts as known if any encoder has it, since each fold sees only some."""
        found = self._found.get(position, [])
        if len({each.dtype for each in found}) > 1:
            found = [each.astype(object) for each in found]
        if not found:
            return None
        are_objects = position in self._as_objects
        return KnownLabels.of(np.concatenate(found), self._markers[position], are_objects)

    def follow(self, step: Any, columns: _Columns) -> _Columns:
        """Note the labels of the step's encoders, and return its output's columns, if known."""
        if step is None or isinstance(step, str):
            return [] if step == "drop" else columns
        if not any(columns) or getattr(step, "n_features_in_", len(columns)) != len(columns):
            return []
        if library_of(step) == "category_encoders":
            return self._category_encoder(step, columns)
        if library_of(step) not in ("sklearn", "imblearn"):
            return []
        kinds = {ancestor.__name__ for ancestor in type(step).__mro__}
        if "Pipeline" in kinds:
            for _, each in step.steps:
                # A sampler is left out when the pipeline predicts.
                columns = columns if hasattr(each, "fit_resample") else self.follow(each, columns)
            return columns
        if "ColumnTransformer" in kinds:
            return self._column_transformer(step, columns)
        if "FunctionTransformer" in kinds and step.func is None:
            return columns
        if "SelectorMixin" in kinds:
            return [columns[at] for at in step.get_support(indices=True)]
        if "SimpleImputer" in kinds:
            imputed = [c and replace(c, imputed=(*c.imputed, step.missing_values)) for c in columns]
            return _by_name(step, imputed)
        if "_BaseEncoder" in kinds:
            for at, labels in enumerate(getattr(step, "categories_", ())):
                self._note_encoder(step, columns, at, labels)
                # An imputer makes objects of its columns by itself.
                if (origin := columns[at]) and not origin.imputed and labels.dtype == object:
                    self._as_objects.add(origin.position)
        elif "DictVectorizer" in kinds:
            self._dict_vectorizer(step, columns)
        for inner in _wrapped_by(step, kinds):
            self.follow(inner, columns)
        return []

    def _column_transformer(self, step: Any, columns: _Columns) -> _Columns:
        output: _Columns = [None] * max(each.stop for each in step.output_indices_.values())
        for name, inner, _ in step.transformers_:
            if positions := step._transformer_to_input_indices.get(name):
                given = self.follow(inner, [columns[at] for at in positions])
                place = step.output_indices_[name]
                if len(given) == place.stop - place.start:
                    output[place] = given
        return output

    def _category_encoder(self, step: Any, columns: _Columns) -> _Columns:
        origins = dict(zip(getattr(step, "feature_names_in_", ()), columns, strict=False))
        for name, labels in category_encoder_labels(step).items():
            if name in origins:
                self._note_encoder(step, columns, list(origins).index(name), labels)
        untouched = {name: origin for name, origin in origins.items() if name not in step.cols}
        return list(map(untouched.get, getattr(step, "feature_names_out_", ())))

    def _dict_vectorizer(self, step: Any, columns: _Columns) -> None:
        """It names a feature `column=label` for text, and just `column` for a number."""
        for origin in filter(None, columns):
            if (name := self._names[origin.position]) not in step.vocabulary_:
                prefix = name + step.separator
                own = [each for each in map(str, step.vocabulary_) if each.startswith(prefix)]
                self._note(origin, np.array([each.removeprefix(prefix) for each in own], object))

    def _note_encoder(self, step: Any, columns: _Columns, at: int, labels: np.ndarray) -> None:
        if origin := columns[at]:
            self.encoders.setdefault(origin.position, (step, at))
            self._note(origin, labels)

    def _note(self, origin: _Origin | None, labels: np.ndarray) -> None:
        if origin is not None:
            found = self._found.setdefault(origin.position, [])
            found.append(labels)
            known = self._markers.setdefault(origin.position, set())
            known |= marker_names(origin.imputed) | marker_names(labels)
            # NaN and pandas' NA are no labels, and must not change the labels' type.
            if replaced := [each for each in origin.imputed if isinstance(each, str | int)]:
                found.append(np.array(replaced, object))


def _wrapped_by(step: Any, kinds: set[str]) -> Iterator[Any]:
    if "FeatureUnion" in kinds:
        yield from (inner for _, inner in step.transformer_list)
    for kind in kinds & _WRAPPERS.keys():
        inner = getattr(step, _WRAPPERS[kind], None)
        yield from inner if isinstance(inner, list) else [inner]


def _by_name(step: Any, columns: _Columns) -> _Columns:
    """The output of a step that drops or adds some columns, and keeps the others' names."""
    names = getattr(step, "feature_names_in_", [f"x{at}" for at in range(len(columns))])
    return list(map(dict(zip(names, columns, strict=True)).get, step.get_feature_names_out()))
