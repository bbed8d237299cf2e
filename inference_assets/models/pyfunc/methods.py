"""How a model gives the probabilities or the label that a member's `predict` asks for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from inference_assets.config.ensemble import Predict
from inference_assets.errors import ModelError
from inference_assets.models.pyfunc.classes import (
    booster_classes,
    gives_margins,
    margin_objective,
    objective_of,
    target_of,
)
from inference_assets.models.pyfunc.parts import library_of
from inference_assets.trees.links import Link, to_response

Function = Callable[[Any], Any]
Keywords = dict[str, object]


def can_classify(native: Any) -> bool:
    return bool(booster_classes(native) or target_of(native, "predict").classes)


def method_for(
    uri: str, native: Any, logged: Callable[..., Any], wanted: Predict, tree_range: Keywords
) -> tuple[str, Function]:
    """Its name, as `trees.read` knows it, and the function. `logged` is what MLflow would call.

    `tree_range` has the keyword that limits an XGBoost model to some of its trees, or is empty.
    """
    if native is None:
        raise ModelError(
            f"{uri} is not a model of scikit-learn, LightGBM, XGBoost or CatBoost, nor a "
            "classifier of ONNX or Spark ML, so only its own code decides what it gives. Remove "
            f"`predict: {wanted}`, or log it with its library's flavor."
        )
    if (objective := margin_objective(native)) and not (wanted == "label" and can_classify(native)):
        raise gives_margins(uri, objective, "labels" if wanted == "label" else "probabilities")
    if not can_classify(native):
        raise ModelError(f"{uri} is not a classifier, so it has no {wanted}. Remove `predict`.")
    name = "predict_proba" if wanted == "probability" else "predict"
    if booster_classes(native):
        return _of_a_booster(native, partial(logged, params=tree_range), wanted, tree_range)
    if library_of(native) == "catboost":
        kind = "Probability" if wanted == "probability" else "Class"
        return name, partial(native.predict, prediction_type=kind)
    if getattr(native, name, None) is None:
        raise ModelError(
            f"{uri} has no {name}. Remove `predict: {wanted}`, or train it inside a "
            "CalibratedClassifierCV."
        )
    return name, partial(getattr(native, name), **tree_range)


def _of_a_booster(
    booster: Any, logged: Function, wanted: Predict, tree_range: Keywords
) -> tuple[str, Function]:
    objective = objective_of(booster)

    def probabilities(rows: Any) -> np.ndarray:
        if objective.name == "multi:softmax":
            import xgboost

            margins = booster.predict(xgboost.DMatrix(rows), output_margin=True, **tree_range)
            return to_response(Link.SOFTMAX, margins.T).T
        given = logged(rows)
        return np.column_stack([1 - given, given]) if given.ndim == 1 else given

    def label(rows: Any) -> np.ndarray:
        given = logged(rows)
        if objective.name != "multi:softmax":
            given = (
                given > 0.5 if given.ndim == 1 or objective.targets > 1 else given.argmax(axis=1)
            )
        return np.asarray(given, np.int64)

    return ("predict_proba", probabilities) if wanted == "probability" else ("label", label)
