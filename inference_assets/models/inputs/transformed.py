"""The kernel's columns from what a pipeline's transformers give, as its estimator would read it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from inference_assets.models.bundle.contents import Reading

_CELLS_A_BLOCK = 4_000_000
# Few enough that the rows stay in cache while their columns are copied out.
_ROWS_A_COPY = 512
# LightGBM takes this value for zero in a dense matrix, as the kernel does, but not in a sparse one.
_ZERO_ONLY_IF_DENSE = float(np.float32(-1e-35))


class Unreadable(Exception):
    """Only the estimator's own library knows what to make of these features."""


class FeatureMatrix:
    def __init__(self, given: Any, rows: int, reading: Reading) -> None:
        if getattr(given, "shape", None) != (rows, reading.count):
            raise Unreadable
        self._reading, self.is_sparse = reading, hasattr(given, "tocsr")
        if hasattr(given, "iloc"):
            self._values: Any = _of_a_frame(given, reading)
        elif reading.categories or not (self.is_sparse or type(given) is np.ndarray):
            raise Unreadable
        else:
            self._values = _as_floats(given.tocsr() if self.is_sparse else given, reading)
            is_lightgbms = self.is_sparse and reading.library == "lightgbm"
            if is_lightgbms and (self._values.data == _ZERO_ONLY_IF_DENSE).any():
                raise Unreadable

    def missing_and_infinite(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows with each, in any feature."""
        values = self._values
        with np.errstate(over="ignore"):
            single = (values.data if self.is_sparse else values).astype(np.float32)
        masks = np.zeros((2, values.shape[0]), bool)
        if not np.isfinite(single).all():
            for mask, found in zip(masks, (np.isnan(single), np.isinf(single)), strict=True):
                at = found.nonzero()[0]
                mask[np.searchsorted(values.indptr, at, "right") - 1 if self.is_sparse else at] = 1
        return masks[0], masks[1]

    def blocks(self) -> Iterator[list[np.ndarray]]:
        """Only the features that are split on, for some rows at a time."""
        used = list(self._reading.used)
        size = max(1, _CELLS_A_BLOCK // len(used))
        for first in range(0, self._values.shape[0], size):
            block = self._values[first : first + size]
            if self.is_sparse:
                stored = block[:, used].tocoo()
                absent = np.nan if self._reading.library == "xgboost" else 0.0
                columns: Any = np.full(stored.shape[::-1], absent)
                columns[stored.col, stored.row] = stored.data
            elif block.strides[0] == block.itemsize:
                columns = [block[:, at] for at in used]
            else:
                columns = np.empty((len(used), len(block)))
                for row in range(0, len(block), _ROWS_A_COPY):
                    columns[:, row : row + _ROWS_A_COPY] = block[row : row + _ROWS_A_COPY].T[used]
            yield list(columns)


def _as_floats(values: Any, reading: Reading) -> Any:
    if values.dtype.kind == "f":
        return values
    if values.dtype.kind not in "biuO":
        raise Unreadable
    rounds = reading.library == "lightgbm" and values.dtype.kind != "O"
    try:
        return values.astype(np.float32 if rounds else np.float64)
    except (TypeError, ValueError) as error:
        raise Unreadable from error


def _of_a_frame(frame: Any, reading: Reading) -> np.ndarray:
    # LightGBM reads by position, and the others refuse names that they were not trained on.
    names = reading.names if reading.library != "lightgbm" else None
    if names is not None and tuple(map(str, frame.columns)) != names:
        raise Unreadable
    if not reading.categories and (frame.dtypes == np.dtype(np.float64)).all():
        return np.asarray(frame)  # which usually needs no copy
    columns = np.empty(frame.shape[::-1])
    for at, (_, column) in enumerate(frame.items()):
        columns[at] = _numbers(column, reading.categories.get(at), reading.library)
    return columns.T


def _numbers(column: Any, labels: tuple[object, ...] | None, library: str) -> Any:
    import pandas as pd

    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if library != "sklearn" and is_category != (labels is not None):
        raise Unreadable
    if labels is not None:
        own = column.astype("category").cat
        codes = pd.Index(labels, dtype=object).get_indexer(own.categories.astype(object))
        if library == "xgboost" and (codes < 0).any():  # which it refuses
            raise Unreadable
        return np.append(np.where(codes < 0, np.nan, codes), np.nan)[own.codes.to_numpy()]
    if (column.cat.categories if is_category else column).dtype.kind not in "biuf":
        raise Unreadable
    return column.astype(np.float64, copy=False).to_numpy()
