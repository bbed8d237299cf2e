"""What a classifier's outputs stand for, found from its classes and never from their shape."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from inference_assets.config.ensemble import Predict
from inference_assets.errors import ModelError, some_of
from inference_assets.models.inputs.binding import Label
from inference_assets.models.pyfunc.parts import library_of, parts_of
from inference_assets.models.pyfunc.probabilities import ABSENT, MEANS_YES, Columns
from inference_assets.models.pyfunc.wrappers import unwrap

Kind = Literal["classifier", "regressor"]
Classes = tuple[Label, ...]

_CLASSIFYING_OBJECTIVES = ("binary", "multi", "cross_entropy")
_GIVES: dict[str, Predict] = {"predict": "label", "label": "label", "predict_proba": "probability"}
_MULTILABEL = ("MultiLogloss", "MultiCrossEntropy")
_OF_TWO_CLASSES = ("binary", "cross_entropy", "binary:logistic", "reg:logistic")
_OF_PROBABILITIES = (
    *_OF_TWO_CLASSES,
    "multiclass",
    "multiclassova",
    "multi:softprob",
    "multi:softmax",
)


class Objective(NamedTuple):
    """What a LightGBM or XGBoost booster was trained for."""

    name: str = ""
    classes: int = 0
    targets: int = 1
    quantiles: tuple[float, ...] = ()


@dataclass(frozen=True)
class Target:
    """What a model was trained to predict, as far as it says."""

    method: str
    kind: Kind | None
    # The classes of each thing that it predicts.
    classes: tuple[Classes, ...]
    # Whether it gives one probability for each of several independent labels.
    is_multilabel: bool
    gives: Predict | None
    # How many numbers it gives a row.
    width: int | None
    quantiles: tuple[float, ...]
    # Set if it was trained for an objective that gives no probabilities.
    margin_objective: str | None = None


def target_of(model: Any, method: str, width: int | None = None) -> Target:
    estimator = unwrap(model).estimator
    objective, known = objective_of(estimator), getattr(model, "classes_", None)
    numbered, gives = booster_classes(model), _GIVES.get(method)
    if method == "predict" and _predicts_margins(estimator):
        known = None
    if numbered and method == "predict" and objective.name != "multi:softmax":
        # A booster's own `predict` gives probabilities. One of two classes keeps their shape.
        is_one_number = objective.name in _OF_TWO_CLASSES and _kind(model) == "classifier"
        method, numbered = ("predict_proba", numbered) if len(numbered) > 2 else (method, ())
        gives = "probability" if numbered or is_one_number else None
    elif not numbered and (known is None or not len(known)):
        gives = None
    classes: tuple[Classes, ...] = (numbered,) if numbered else ()
    if known is not None and len(known):
        each_target = known if np.ndim(known[0]) else [known]
        classes = tuple(tuple(np.asarray(each).tolist()) for each in each_target)
    is_multilabel = objective.targets > 1 or any(
        str(getattr(part, "y_type_", "")).startswith("multilabel") for part in parts_of(model)
    )
    kind = "classifier" if classes else _kind(model)
    margins, quantiles = margin_objective(model), objective.quantiles or _quantile_of(estimator)
    return Target(method, kind, classes, is_multilabel, gives, width, quantiles, margins)


def _quantile_of(estimator: Any) -> tuple[float, ...]:
    """Give the level that a LightGBM, scikit-learn or CatBoost model was trained for, if any."""
    library, level = library_of(estimator), None
    if library == "lightgbm":
        params = getattr(estimator, "booster_", estimator).params
        level = params.get("alpha", 0.9) if params.get("objective") == "quantile" else None
    elif library == "sklearn":
        loss = getattr(estimator, "loss", None)
        if loss == "quantile" or type(estimator).__name__ == "QuantileRegressor":
            level = getattr(estimator, "quantile", None) or estimator.alpha
    elif library == "catboost":
        loss = estimator.get_all_params().get("loss_function", "")
        level = (found := re.match(r"Quantile:.*?alpha=([\d.]+)", loss)) and found[1]
    return (round(float(level), 6),) if level else ()


def margin_objective(model: Any) -> str | None:
    """The objective, if it makes a classifier's `predict_proba` give something else than that."""
    estimator = unwrap(model).estimator
    if library_of(estimator) == "lightgbm" and hasattr(estimator, "predict_proba"):
        # The saved model has the objective's own name, where the estimator may have an alias.
        header = estimator.booster_.model_to_string(num_iteration=1).partition("\nTree=")[0]
        name = found[1] if (found := re.search(r"^objective=(\S+)", header, re.M)) else "custom"
    elif library_of(estimator) == "xgboost" and (
        hasattr(estimator, "predict_proba") or _kind(estimator) == "classifier"
    ):
        name = objective_of(estimator).name
    else:
        return None
    return None if name in _OF_PROBABILITIES else name


def gives_margins(uri: str, objective: str, wanted: str) -> ModelError:
    return ModelError(
        f"{uri} was trained with the objective {objective!r}, so it gives raw scores and not "
        f"{wanted}. Wrap it in a PythonModel that turns the scores into {wanted}, or train it with "
        "a logistic or softmax objective."
    )


def _predicts_margins(estimator: Any) -> bool:
    """With an objective function, even the `predict` of LightGBM's classifier gives no labels."""
    return library_of(estimator) == "lightgbm" and callable(getattr(estimator, "objective", None))


def booster_classes(model: Any) -> Classes:
    """A booster knows its classes only by number. Empty for any other model."""
    name, count, *_ = Objective() if hasattr(model, "fit") else objective_of(model)
    return tuple(range(2 if name in _OF_TWO_CLASSES else count if name.startswith("multi") else 0))


def objective_of(model: Any) -> Objective:
    if library_of(model) == "xgboost":
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        learner = json.loads(booster.save_config())["learner"]
        objective, counts = learner["objective"], learner["learner_model_param"]
        alphas = objective.get("quantile_loss_param", {}).get("quantile_alpha", "")
        quantiles = tuple(round(float(each), 6) for each in alphas.strip("[]()").split(",") if each)
        targets = int(counts.get("num_target", 1))
        return Objective(objective["name"], int(counts["num_class"]), targets, quantiles)
    if library_of(model) == "lightgbm" and not hasattr(model, "fit"):
        name = str(model.params.get("objective", "regression"))
        return Objective(name, model.num_model_per_iteration())
    if (
        library_of(model) == "catboost"
        and model.get_all_params().get("loss_function") in _MULTILABEL
    ):
        return Objective(targets=len(model.classes_))
    return Objective()


def align(targets: Mapping[str, Target], is_chosen: bool) -> tuple[Classes, dict[str, Columns]]:
    """The classes of an output's probabilities, and where each member has them."""
    _refuse_unaligned_scores(targets)
    for uri, target in targets.items():
        if target.method == "predict_proba" and target.margin_objective:
            raise gives_margins(uri, target.margin_objective, "probabilities")
    members = {
        uri: target.classes
        for uri, target in targets.items()
        if target.method == "predict_proba"
        and (len(target.classes) > 1 or not target.is_multilabel)
    }
    aligned = [
        _aligned({uri: own[at] for uri, own in members.items() if len(own) > at}, is_chosen)
        for at in range(max(map(len, members.values()), default=0))
    ]
    columns = {uri: tuple(each[uri] for _, each in aligned if uri in each) for uri in members}
    return aligned[0][0] if len(aligned) == 1 else (), columns


def _aligned(
    members: Mapping[str, Classes], is_chosen: bool
) -> tuple[Classes, dict[str, tuple[int, ...]]]:
    answers = {uri: _as_answers(own) for uri, own in members.items()}
    if all(answers.values()):
        return (), {uri: (_position(True, own),) for uri, own in answers.items()}
    (uri, first), *others = members.items()
    classes = first
    if differing := [(other, own) for other, own in others if own != first]:
        union = {label for own in members.values() for label in own}
        widest = max(map(len, members.values()))
        is_mixed = len({isinstance(label, str) for label in union}) > 1
        if is_mixed or (widest <= 2 < len(union) and not is_chosen):
            raise _differing(uri, first, *differing[0])
        classes = tuple(sorted(union))
    if len(classes) == 1:
        raise ModelError(
            f"{uri} knows only the class {classes[0]!r}, which could be the positive class or the "
            "other. Train it on both, or with the labels 0 and 1."
        )
    given = classes[1:] if len(classes) == 2 else classes
    return given, {uri: tuple(_position(c, own) for c in given) for uri, own in members.items()}


def _as_answers(classes: Classes) -> Classes:
    """As False and True, or nothing if they are not spellings of no and yes."""
    answers = [MEANS_YES.get(str(label).lower()) for label in classes]
    known = tuple(answer for answer in answers if answer is not None)
    return known if len(set(known)) == len(classes) else ()


def _position(label: Label, classes: Classes) -> int:
    return classes.index(label) if label in classes else ABSENT


def _refuse_unaligned_scores(targets: Mapping[str, Target]) -> None:
    """A class that a member never saw has no logarithm of a probability, and no margin."""
    scores = {
        target.classes[0]: uri
        for uri, target in targets.items()
        if target.classes and target.method not in _GIVES
    }
    if len(scores) > 1:
        (classes, uri), (other_classes, other), *_ = scores.items()
        raise _differing(uri, classes, other, other_classes)


def _differing(uri: str, classes: Classes, other: str, other_classes: Classes) -> ModelError:
    return ModelError(
        f"{uri} has the classes {some_of(classes)}, and {other} has {some_of(other_classes)}, so "
        "their numbers would stand for different things in one column. Train them with the same "
        "labels, or give them products of their own."
    )


def _kind(model: Any) -> Kind | None:
    if objective := objective_of(model).name:
        return "classifier" if objective.startswith(_CLASSIFYING_OBJECTIVES) else "regressor"
    with suppress(Exception):  # a home-made estimator need not have tags
        stated = getattr(model, "_estimator_type", None) or model.__sklearn_tags__().estimator_type
        return stated if stated in ("classifier", "regressor") else None
    held = (each for each in getattr(model, "__dict__", {}).values() if hasattr(each, "predict"))
    kinds = {_kind(each) for each in held if library_of(each) != library_of(model)}
    return kinds.pop() if len(kinds) == 1 else None
