"""LightGBM boosters and estimators, read from the model's text form."""

import re
from typing import Any
from weakref import WeakKeyDictionary

import lightgbm
import numpy as np

from inference_assets.trees.forest import (
    Categories,
    DeclaredInputs,
    Forest,
    LostLabels,
    Nodes,
    UnsupportedModel,
    plain_labels,
)
from inference_assets.trees.links import Link
from inference_assets.trees.model import Head, TreeModel
from inference_assets.trees.readers.lightgbm_labels import CouldHold, place_labels
from inference_assets.trees.readers.requirements import output_of, require_type
from inference_assets.trees.readers.splits import (
    band_cuts,
    build_tree,
    interval_cuts,
    just_below,
    set_bits,
)

# LightGBM reads every value in ZERO_LOW < x <= ZERO_HIGH as zero.
ZERO_HIGH = float(np.float32(1e-35))
ZERO_LOW = float(np.nextafter(-ZERO_HIGH, -np.inf))

CATEGORICAL_BIT, DEFAULT_LEFT_BIT = 1, 2
MISSING_NONE, MISSING_ZERO = 0, 1

MODEL_TYPES = (
    lightgbm.Booster,
    lightgbm.LGBMRegressor,
    lightgbm.LGBMClassifier,
    lightgbm.LGBMRanker,
)
LINKS = {
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape"], Link.IDENTITY
    ),
    **dict.fromkeys(["custom", "lambdarank", "rank_xendcg"], Link.IDENTITY),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], Link.EXP),
    **dict.fromkeys(["binary", "cross_entropy", "multiclassova"], Link.SIGMOID),
    "multiclass": Link.SOFTMAX,
    "cross_entropy_lambda": Link.SOFTPLUS,
}

# The categories of the boosters for which `settle_categories` has found one reading.
_SETTLED = WeakKeyDictionary[lightgbm.Booster, Categories]()


def read(model: Any, method: str) -> TreeModel:
    require_type(model, MODEL_TYPES)
    booster = _booster(model)
    if booster is None:
        raise UnsupportedModel("it has not been trained")
    if model is not booster and model.get_params().get("pred_early_stop"):
        raise UnsupportedModel("it stops adding trees early when it predicts")

    # Like predict, this stops at the best iteration where there is one.
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *trees = (_fields(block) for block in text.split("\nTree="))
    count = int(header["num_tree_per_iteration"])
    nodes = [Nodes.join([_read_tree(tree) for tree in trees[at::count]]) for at in range(count)]
    link, scale = _read_objective(header.get("objective", "custom"))
    gives = output_of(
        method,
        is_classifier=isinstance(model, lightgbm.LGBMClassifier),
        has_classes=link in (Link.SIGMOID, Link.SOFTMAX),
    )
    names, categories = declared_inputs(model)
    if booster.pandas_categorical and not categories:
        raise LostLabels(
            "it does not record which features its category labels belong to, which a signature "
            "and an input example could tell"
        )
    like = Forest(
        library="lightgbm",
        feature_count=booster.num_feature(),
        feature_names=names,
        categories=categories,
        accepts_missing=True,
        accepts_infinite=True,
        nodes=nodes[0],
        scale=scale,
    )
    divisor = len(trees) // count if "average_output" in header else 1
    return TreeModel.of(like, nodes, [0.0] * count, Head(gives, link, divisor))


def declared_inputs(model: Any) -> DeclaredInputs:
    booster = _booster(model)
    if booster is None:
        return None, {}
    names = tuple(booster.feature_name())
    placeholders = names == tuple(f"Column_{position}" for position in range(len(names)))
    return None if placeholders else names, _read_categories(booster)


def _booster(model: Any) -> lightgbm.Booster | None:
    if isinstance(model, lightgbm.Booster):
        return model
    if isinstance(model, lightgbm.LGBMModel) and model.__sklearn_is_fitted__():
        return model.booster_
    return None


def settle_categories(model: Any, could_hold: CouldHold) -> None:
    booster = _booster(model)
    if booster is not None and (found := _placed_labels(booster, could_hold)):
        _SETTLED[booster] = found


def _read_categories(booster: lightgbm.Booster) -> Categories:
    return _SETTLED.get(booster) or _placed_labels(booster, lambda *_: True)


def _placed_labels(booster: lightgbm.Booster, could_hold: CouldHold) -> Categories:
    if not booster.pandas_categorical:
        return {}
    text = booster.model_to_string(num_iteration=1)
    ranges = _fields(text.partition("\nTree=")[0])["feature_infos"].split()
    declared = {at for at, seen in enumerate(ranges) if seen != "none" and seen[0] != "["}
    # A column that held one value has no range, but is still named among the parameters.
    if listed := re.search(r"^\[categorical_feature: ([\d,]+)\]$", text, re.MULTILINE):
        declared.update(int(position) for position in listed[1].split(","))
    label_lists = list(map(plain_labels, booster.pandas_categorical))
    return place_labels(label_lists, ranges, declared, could_hold)


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _read_objective(objective: str) -> tuple[Link, float]:
    name, *options = objective.split()
    if name not in LINKS:
        raise UnsupportedModel(f"its objective, {name}, is not one that the kernel knows")
    if "sqrt" in options and LINKS[name] == Link.IDENTITY:
        return Link.SIGNED_SQUARE, 1.0
    settings = dict(option.split(":") for option in options if ":" in option)
    return LINKS[name], float(settings.get("sigmoid", 1.0))


def _read_tree(fields: dict[str, str]) -> Nodes:
    """Splits keep their numbers, and leaf `n` follows them as node `splits + n`."""
    if fields.get("is_linear", "0") != "0":
        raise UnsupportedModel("it has linear leaves")

    def numbers(key: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(fields.get(key, "").split(), dtype)

    decision, stored = numbers("decision_type"), numbers("threshold", np.float64)
    leaf_values = numbers("leaf_value", np.float64)
    left, right = (
        np.where(child < 0, len(decision) + ~child, child)
        for child in (numbers("left_child"), numbers("right_child"))
    )
    is_categorical = decision & CATEGORICAL_BIT != 0
    missing_type = decision >> 2 & 3
    near_zero = (stored > ZERO_LOW) & (stored <= ZERO_HIGH)
    threshold = np.where(near_zero, np.where(stored < 0, ZERO_LOW, ZERO_HIGH), stored)
    missing_right = np.where(
        missing_type == MISSING_NONE, stored < 0, decision & DEFAULT_LEFT_BIT == 0
    )

    sets = {
        node: band_cuts(threshold[node], ZERO_LOW, ZERO_HIGH, missing_right[node])
        for node in np.flatnonzero((missing_type == MISSING_ZERO) & ~is_categorical).tolist()
    }
    bounds, words = numbers("cat_boundaries"), numbers("cat_threshold")
    for node in np.flatnonzero(is_categorical).tolist():
        index = int(stored[node])
        codes = set_bits(words[bounds[index] : bounds[index + 1]]).astype(np.float64)
        # Values are truncated towards zero, so code 0 starts just above -1.
        lows = np.where(codes == 0, -1.0, just_below(codes))
        sets[node] = interval_cuts(lows, just_below(codes + 1))

    def with_leaves(at_splits: np.ndarray, filler: int = 0) -> np.ndarray:
        return np.concatenate([at_splits, np.full(len(leaf_values), filler)])

    # LightGBM sends a set's members left and cuts send them right, so those children swap.
    return build_tree(
        left=with_leaves(np.where(is_categorical, right, left), -1),
        right=with_leaves(np.where(is_categorical, left, right), -1),
        feature=with_leaves(numbers("split_feature")),
        threshold=with_leaves(threshold),
        missing_right=with_leaves(missing_right & ~is_categorical),
        value=np.concatenate([np.zeros(len(decision)), leaf_values]),
        cover=np.concatenate([numbers("internal_count"), numbers("leaf_count")]),
        sets=sets,
    )
