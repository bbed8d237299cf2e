"""From what `predict_proba` returns to the probabilities of the ensemble's classes."""

from typing import Any

import numpy as np

from inference_assets.errors import ModelError

# For each target, the model's column for each class of the prediction. Empty if it names none.
Columns = tuple[tuple[int, ...], ...]
ABSENT = -1
SECOND_OF_TWO: Columns = ((1,),)
MEANS_YES = {
    **dict.fromkeys(("0", "0.0", "-1", "-1.0", "false", "no", "n"), False),
    **dict.fromkeys(("1", "1.0", "true", "yes", "y"), True),
}
_ROUNDING = 1e-3


def probabilities(output: Any, columns: Columns | None, uri: str) -> Any:
    if columns is None:
        return output
    if len(columns) > 1:
        if not isinstance(output, list):
            return output
        targets = [_picked(*each, uri) for each in zip(output, columns, strict=True)]
        if all(each.ndim == 1 for each in targets):
            return np.column_stack(targets)
        return {f"output_{position}": each for position, each in enumerate(targets)}
    if getattr(output, "ndim", 0) != 2:
        return output
    (wanted,) = columns or SECOND_OF_TWO
    fits = max(wanted) < output.shape[1] if columns else output.shape[1] == 2
    return _picked(np.asarray(output), wanted, uri) if fits else output


def _picked(values: np.ndarray, wanted: tuple[int, ...], uri: str) -> np.ndarray:
    if len(values) and (values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING):
        raise ModelError(
            f"{uri} gives numbers below 0 or above 1 as its probabilities, so they are raw scores. "
            "Calibrate it, or wrap it in a PythonModel that turns them into probabilities."
        )
    if len(wanted) == 1 and (np.abs(values.sum(axis=1) - 1) > _ROUNDING).any():
        raise ModelError(
            f"{uri} gives probabilities that do not add up to 1. They could be those of two "
            "classes, of which the second is kept, or of two independent labels. Wrap the model in "
            "a PythonModel that returns the ones that you want."
        )
    padded = np.column_stack([values, np.zeros(len(values), values.dtype)])
    return padded[:, wanted[0]] if len(wanted) == 1 else padded[:, list(wanted)]
