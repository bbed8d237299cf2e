"""Take scikit-learn's pipelines and wrappers apart, into estimators and what runs around them."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

_IMBALANCED_PIPELINE = "imblearn.pipeline.Pipeline"
_PIPELINES = ("sklearn.pipeline.Pipeline", _IMBALANCED_PIPELINE)
_TARGET = "sklearn.compose._target.TransformedTargetRegressor"
_SEARCHES = (
    "sklearn.model_selection._search.GridSearchCV",
    "sklearn.model_selection._search.RandomizedSearchCV",
    "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
    "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
)
_VOTE = "sklearn.ensemble._voting.VotingClassifier"
_THRESHOLDS = "sklearn.model_selection._classification_threshold"
# For each wrapper that gives its rows to other estimators as they are, where it may hold those.
_HOLDERS = {
    **dict.fromkeys(_SEARCHES, ("best_estimator_",)),
    _TARGET: ("regressor_",),
    "sklearn.calibration.CalibratedClassifierCV": ("calibrated_classifiers_",),
    "sklearn.calibration._CalibratedClassifier": ("estimator",),
    "sklearn.frozen._frozen.FrozenEstimator": ("estimator",),
    # Around a fitted estimator, this one need not be fitted itself.
    f"{_THRESHOLDS}.FixedThresholdClassifier": ("estimator_", "estimator"),
    f"{_THRESHOLDS}.TunedThresholdClassifierCV": ("estimator_",),
    _VOTE: ("estimators_",),
    "sklearn.ensemble._voting.VotingRegressor": ("estimators_",),
    "sklearn.ensemble._stacking.StackingClassifier": ("estimators_",),
    "sklearn.ensemble._stacking.StackingRegressor": ("estimators_",),
}


@dataclass(frozen=True, eq=False)
class Source:
    """Where an estimator's features come from. Estimators with one source get the same object."""

    # Whether they are made of the predictions of a stack's other estimators.
    is_final: bool = False


@dataclass(frozen=True)
class Transformed:
    """Keeps a transform's result from being read as a model's output."""

    features: Any

    def __len__(self) -> int:
        return int(
            self.features.shape[0] if hasattr(self.features, "shape") else len(self.features)
        )


@dataclass(frozen=True)
class Unwrapped:
    estimator: Any
    # The whole model without its transformers, which takes what they give.
    rest: Any
    transformers: tuple[Any, ...] = ()
    # Each turns a prediction back to its target's scale. The innermost comes first.
    inverses: tuple[Any, ...] = ()

    def transform(self, rows: Any) -> Transformed:
        for each in self.transformers:
            rows = each.transform(rows)
        return Transformed(rows)

    def names_out(self, names: list[str] | None) -> list[str] | None:
        """What the transformers call the features that they make of these columns, if they say."""
        for each in self.transformers:
            names = _names_out(each, names) or _names_out(each, None)
        return names

    def invert(self, predictions: Any) -> Any:
        for each in self.inverses:
            predictions = each.predict(predictions)
        return predictions

    def transformers_id(self) -> str | None:
        """The same only for equal fitted transformers. None if they cannot be compared."""
        # A pickle's memo records which equal values are one object, but only it can hold a cycle.
        for without_memo in (True, False):
            with suppress(Exception):
                pickler = cloudpickle.Pickler(pickled := io.BytesIO())
                pickler.fast = without_memo
                pickler.dump(self.transformers)
                return hashlib.sha256(pickled.getbuffer()).hexdigest()
        return None


def unwrap(model: Any) -> Unwrapped:
    """Only the exact types, since a subclass may predict anything."""
    kind = _type_name(model)
    if kind in _PIPELINES:
        *firsts, (name, last) = model.steps
        own = [step for _, step in firsts if step is not None and not isinstance(step, str)]
        if kind == _IMBALANCED_PIPELINE:  # Its samplers take part only in training.
            own = [step for step in own if not hasattr(step, "fit_resample")]
        inner = unwrap(last)
        rest = copy_with(model, steps=[(name, inner.rest)])
        return replace(inner, rest=rest, transformers=(*own, *inner.transformers))
    if kind in _SEARCHES and hasattr(model, "best_estimator_"):
        inner = unwrap(model.best_estimator_)
        return replace(inner, rest=copy_with(model, best_estimator_=inner.rest))
    if kind == _TARGET and hasattr(model, "regressor_"):
        inner = unwrap(model.regressor_)
        inverses = (*inner.inverses, copy_with(model, regressor_=_AlreadyPredicted()))
        return replace(inner, rest=copy_with(model, regressor_=inner.rest), inverses=inverses)
    return Unwrapped(model, model)


def is_wrapper(model: Any) -> bool:
    """Whether `replace_estimators` would look inside it."""
    return _holder_in(model) is not None


def replace_estimators(
    model: Any, replacement: Callable[[Any, Source], Any], source: Source | None = None
) -> Any:
    """Return a shallow copy with its innermost estimators replaced, in the order of their calls."""
    kind, source = _type_name(model), source or Source()
    if kind in _PIPELINES:
        *firsts, (name, last) = model.steps
        last = replace_estimators(last, replacement, Source(source.is_final))
        return copy_with(model, steps=[*firsts, (name, last)])
    if (holder := _holder_in(model)) is None:
        return replacement(model, source)
    inner, held = partial(replace_estimators, replacement=replacement), vars(model)[holder]
    if isinstance(held, list):
        changed = copy_with(model, **{holder: [inner(each, source=source) for each in held]})
    else:
        changed = copy_with(model, **{holder: inner(held, source=source)})
    if "final_estimator_" in vars(model):
        changed.final_estimator_ = inner(model.final_estimator_, source=Source(is_final=True))
    if kind == _VOTE and model.voting == "hard":
        return copy_with(changed, predict=partial(_count_distinct_votes, changed))
    return changed


def estimators_in(model: Any) -> list[tuple[Any, Source]]:
    """List the estimators that `replace_estimators` would replace."""
    found: list[tuple[Any, Source]] = []

    def note(estimator: Any, source: Source) -> Any:
        found.append((estimator, source))
        return estimator

    replace_estimators(model, note)
    return found


def copy_with(model: Any, **attributes: Any) -> Any:
    vars(changed := copy(model)).update(attributes)
    return changed


def _type_name(model: Any) -> str:
    return f"{type(model).__module__}.{type(model).__name__}"


def _holder_in(model: Any) -> str | None:
    return next((name for name in _HOLDERS.get(_type_name(model), ()) if name in vars(model)), None)


def _count_distinct_votes(vote: Any, rows: Any) -> Any:
    """scikit-learn counts each row's votes in Python, so it is given each distinct row once."""
    import pandas as pd

    votes = vote._predict(rows)
    codes = np.zeros(len(votes), np.int64)
    for column in votes.reshape(len(votes), -1).T:
        own, labels = pd.factorize(column, use_na_sentinel=False)
        codes, distinct = pd.factorize(codes * len(labels) + own)
    examples = np.empty(len(distinct), np.int64)
    examples[codes] = np.arange(len(codes))
    return copy_with(vote, _predict=lambda _: votes[examples]).predict(rows)[codes]


def _names_out(transformer: Any, names: list[str] | None) -> list[str] | None:
    with suppress(Exception):  # a home-made step need not name its features
        return list(map(str, transformer.get_feature_names_out(names)))
    return None


class _AlreadyPredicted:
    def predict(self, predictions: Any) -> Any:
        return predictions
