"""XGBoost boosters and estimators, read from the model's JSON form."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost
from scipy.special import xlogy

from inference_assets.trees.forest import (
    DeclaredInputs,
    Forest,
    LostLabels,
    Nodes,
    UnsupportedModel,
)
from inference_assets.trees.links import Link
from inference_assets.trees.model import Head, TreeModel
from inference_assets.trees.readers.requirements import output_of, require_type
from inference_assets.trees.readers.splits import (
    band_cuts,
    build_tree,
    float32_at_most,
    float32_below,
    interval_cuts,
)

MODEL_TYPES = (
    xgboost.Booster,
    xgboost.XGBRegressor,
    xgboost.XGBClassifier,
    xgboost.XGBRanker,
    xgboost.XGBRFRegressor,
    xgboost.XGBRFClassifier,
)
LINKS = {
    "reg:squarederror": Link.IDENTITY,
    "reg:squaredlogerror": Link.IDENTITY,
    "reg:pseudohubererror": Link.IDENTITY,
    "reg:absoluteerror": Link.IDENTITY,
    "reg:quantileerror": Link.IDENTITY,
    "binary:logitraw": Link.IDENTITY,
    "rank:pairwise": Link.IDENTITY,
    "rank:ndcg": Link.IDENTITY,
    "rank:map": Link.IDENTITY,
    "count:poisson": Link.EXP,
    "reg:gamma": Link.EXP,
    "reg:tweedie": Link.EXP,
    "survival:cox": Link.EXP,
    "survival:aft": Link.EXP,
    "reg:logistic": Link.SIGMOID,
    "binary:logistic": Link.SIGMOID,
    "multi:softprob": Link.SOFTMAX,
    "multi:softmax": Link.SOFTMAX,
}

# XGBoost's numbers for the types of integer labels.
LABEL_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))

Json = dict[str, Any]


def read(model: Any, method: str) -> TreeModel:
    require_type(model, MODEL_TYPES)
    learner = _learner(model)
    if learner is None:
        raise UnsupportedModel("it has not been trained")
    settings, objective = learner["learner_model_param"], learner["objective"]["name"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise UnsupportedModel("it is a linear model")
    if objective not in LINKS:
        raise UnsupportedModel(f"its objective, {objective}, is not one that the kernel knows")
    if any(_labels(stored) is None for stored in _stored_labels(learner).values()):
        raise LostLabels("XGBoost did not store its non-ASCII category labels whole")

    link, targets = LINKS[objective], int(settings.get("num_target", 1))
    gives = output_of(
        method,
        is_classifier=isinstance(model, xgboost.XGBClassifier) or objective == "multi:softmax",
        has_classes=link in (Link.SIGMOID, Link.SOFTMAX),
    )
    if targets > 1 and gives == "label":
        raise UnsupportedModel("it gives several labels a row")

    ensemble, count = _tree_ensemble(learner), max(targets, int(settings["num_class"]))
    trees = ensemble["trees"]
    # An estimator stops at its best iteration. A booster uses every tree.
    best = learner["attributes"].get("best_iteration")
    if best is not None and not isinstance(model, xgboost.Booster):
        trees = trees[: ensemble["iteration_indptr"][int(best) + 1]]
    weights = learner["gradient_booster"].get("weight_drop", [1.0] * len(trees))
    missing = getattr(model, "missing", None)
    missing = math.nan if missing is None else missing
    names, categories = _declared_inputs(learner)
    read_trees = [_read_tree(tree, weights[n], missing) for n, tree in enumerate(trees)]
    if read_trees and read_trees[0].value.ndim > 1:
        nodes = Nodes.join(read_trees).by_column()
    else:
        grouped = list(zip(read_trees, ensemble["tree_info"], strict=False))
        nodes = [Nodes.join([tree for tree, at in grouped if at == n]) for n in range(count)]
    scores = np.array(settings["base_score"].strip("[]").split(","), np.float32)
    like = Forest(
        library="xgboost",
        feature_count=int(settings["num_feature"]),
        feature_names=names,
        categories=categories,
        accepts_missing=True,
        # A DMatrix refuses infinity, and an estimator predicts without one.
        accepts_infinite=not isinstance(model, xgboost.Booster),
        nodes=nodes[0],
        adds_in_float32=True,
    )
    by_margin = objective == "multi:softmax"
    head = Head(gives, link, in_float32=True, decides_by="margin" if by_margin else "response")
    bases = [_base_margin(score, link) for score in np.broadcast_to(scores, count)]
    return TreeModel.of(like, nodes, bases, head)


def declared_inputs(model: Any) -> DeclaredInputs:
    learner = _learner(model)
    return (None, {}) if learner is None else _declared_inputs(learner)


def label_types(model: Any) -> dict[int, str]:
    """The NumPy type of each feature's integer labels. XGBoost refuses any other width."""
    learner = _learner(model)
    stored = {} if learner is None else _stored_labels(learner)
    return {at: LABEL_TYPES[s["type"]] for at, s in stored.items() if s.get("type") in LABEL_TYPES}


def unlabelled_categories(model: Any) -> list[str]:
    """Named categorical features with no labels, as every version before 3.1 saves pandas' own."""
    learner = _learner(model)
    if learner is None:
        return []
    labelled = _stored_labels(learner)
    typed = zip(learner.get("feature_names", ()), learner.get("feature_types", ()), strict=False)
    return [name for at, (name, kind) in enumerate(typed) if kind == "c" and at not in labelled]


def _learner(model: Any) -> Json | None:
    if isinstance(model, xgboost.XGBModel) and model.__sklearn_is_fitted__():
        model = model.get_booster()
    if not isinstance(model, xgboost.Booster):
        return None
    try:
        learner: Json = json.loads(model.save_raw("json"))["learner"]
    except xgboost.core.XGBoostError:  # an empty booster cannot be saved
        return None
    return learner


def _tree_ensemble(learner: Json) -> Json:
    booster = learner["gradient_booster"]
    ensemble: Json = booster.get("gbtree", booster)["model"]
    return ensemble


def _declared_inputs(learner: Json) -> DeclaredInputs:
    names = tuple(learner.get("feature_names", ()))
    labels = {position: _labels(stored) for position, stored in _stored_labels(learner).items()}
    return names or None, {at: found for at, found in labels.items() if found}


def _stored_labels(learner: Json) -> dict[int, Json]:
    encodings = _tree_ensemble(learner).get("cats", {}).get("enc", [])
    return {position: stored for position, stored in enumerate(encodings) if stored["values"]}


def _labels(stored: Json) -> tuple[object, ...] | None:
    if "offsets" not in stored:
        return tuple(stored["values"])
    text = bytes(byte & 0xFF for byte in stored["values"])
    # XGBoost measures labels in characters but cuts them in bytes, which garbles wider ones.
    if not text.isascii():
        return None
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))


def _base_margin(score: np.float32, link: Link) -> float:
    if link == Link.EXP:
        return _log_in_float32(score)
    if link == Link.SIGMOID:
        score = np.clip(score, np.float32(1e-6), 1 - np.float32(1e-6))
        return -_log_in_float32(1 / score - 1)
    return float(score)


def _log_in_float32(value: np.float32) -> float:
    """SciPy calls the C library's `logf`, as XGBoost does, which may round the last bit wrongly."""
    return float(xlogy(np.float32(1), value))


def _read_tree(tree: Json, weight: float, missing: float) -> Nodes:
    left = np.array(tree["left_children"])
    conditions = np.array(tree["split_conditions"], np.float32)
    missing_right = np.array(tree["default_left"]) == 0
    threshold = float32_below(conditions)

    values = conditions
    if (width := int(tree["tree_param"].get("size_leaf_vector", 1))) > 1:
        if "leaf_weights" not in tree:
            raise UnsupportedModel("its leaves are vectors, as an XGBoost before 3.2 stores them")
        # A leaf's right child says which vector is its own.
        vectors = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)
        values = vectors[np.where(left < 0, tree["right_children"], 0)]
        threshold = np.where(left < 0, 0, threshold)

    sets = {}
    if not math.isnan(missing):
        if tree["categories_nodes"]:
            raise UnsupportedModel("it has both categories and its own marker for missing values")
        marker = np.array([missing], np.float32)
        low, high = float32_below(marker)[0], float32_at_most(marker)[0]
        for node in np.flatnonzero(left >= 0).tolist():
            sets[node] = band_cuts(threshold[node], low, high, missing_right[node])
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        if left[node] >= 0:
            codes = np.array(tree["categories"][start : start + size], np.float32)
            sets[node] = interval_cuts(float32_below(codes), float32_below(codes + 1))
    return build_tree(
        left=left,
        right=np.array(tree["right_children"]),
        feature=np.array(tree["split_indices"]),
        threshold=threshold,
        missing_right=missing_right,
        value=values * np.float32(weight),
        cover=np.array(tree.get("sum_hessian", ()), np.float32),
        sets=sets,
    )
