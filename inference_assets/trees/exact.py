"""What an estimator's methods return, from the sums of its trees and to the last bit.

`Head.output` may differ from a library in the last bit, as NumPy's `exp` does from the C library's.
That is too much for a wrapper, whose threshold or isotonic step may lie on that very value.
"""

from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from inference_assets.trees.links import Link, to_response
from inference_assets.trees.model import Head

METHODS = ("predict", "predict_proba", "decision_function")
_XGBOOSTS_LOWEST_MARGIN = np.float32(-88.7)


def exact_output(estimator: Any, method: str, head: Head, scale: float, sums: np.ndarray) -> Any:
    """`head` is that of the estimator's `predict`, and `sums` are unscaled, forests by rows."""
    if method == "decision_function":
        return _by_row(sums)
    if method == "predict" and head.gives == "label":
        return estimator.classes_[head.output(sums * scale)]
    if loss := getattr(estimator, "_loss", None):  # Only scikit-learn's boosting has one.
        respond = loss.predict_proba if method == "predict_proba" else loss.link.inverse
        # The order in which NumPy adds up many classes depends on how they are stored.
        is_histogram = hasattr(estimator, "_predictors")
        return respond(np.asarray(_by_row(sums), order="F" if is_histogram else "C"))
    margins = (sums / head.divisor * scale).astype(np.float32 if head.in_float32 else np.float64)
    values = _response(head, margins)
    if method == "predict_proba" and len(values) == 1 and not head.has_a_forest_a_class:
        values = np.vstack([1 - values, values])
    return values.T if method == "predict_proba" else _by_row(values)


def _response(head: Head, margins: np.ndarray) -> Any:
    """Follow the steps of LightGBM and XGBoost, in the precision of `margins`."""
    if head.link == Link.SIGMOID:
        return expit(np.maximum(margins, _XGBOOSTS_LOWEST_MARGIN) if head.in_float32 else margins)
    if head.link == Link.EXP:
        return _exp(margins)
    if head.link != Link.SOFTMAX:
        return to_response(head.link, margins)
    if head.decides_by == "margin":  # For multi:softmax, XGBoost leaves the probabilities to SciPy.
        return softmax(np.ascontiguousarray(margins.T), axis=1).T
    shares = _exp(margins - margins.max(axis=0))
    return shares / reduce(np.add, shares.astype(np.float64)).astype(shares.dtype)


def _exp(values: np.ndarray) -> np.ndarray:
    """NumPy has an `exp` of its own for real numbers, but calls the C library for complex ones."""
    with np.errstate(over="ignore"):
        return np.exp(values + 0j).real


def _by_row(values: np.ndarray) -> np.ndarray:
    return values[0] if len(values) == 1 else values.T
