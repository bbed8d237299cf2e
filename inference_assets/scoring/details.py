"""The columns that a scored row may get besides its prediction: a std, reasons and a curve."""

import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from inference_assets.config.features import PREDICTION, PREDICTION_STD, REASONS, WHAT_IF
from inference_assets.config.what_if import WhatIf
from inference_assets.models import explaining
from inference_assets.models.batch_scorer import Scores
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.curves import task_curves
from inference_assets.scoring.verdicts import null_where_failed

# A batch is cut so that its curves take about this much memory.
_CURVE_BYTES_A_BATCH = 16 * 2**20


@dataclass(frozen=True)
class Details:
    # How many reasons each prediction gets.
    top: int | None = None
    what_if: WhatIf | None = None
    # Whether each prediction gets the standard deviation of its members.
    std: bool = False

    @property
    def names(self) -> list[str]:
        return list(self.types_for(pa.null()))

    def types_for(self, output: pa.DataType) -> dict[str, pa.DataType]:
        """Return the columns that go with a prediction of the type `output`."""
        types = {PREDICTION_STD: output} if self.std else {}
        types |= {REASONS: explaining.REASONS} if self.top else {}
        return types | ({WHAT_IF: _curve_type(_grid_values(self.what_if))} if self.what_if else {})

    @property
    def curve_length(self) -> int:
        return len(self.what_if.grid) if self.what_if else 0

    @property
    def most_rows(self) -> int:
        """The most rows to score or hold at once, so that a longer grid takes no more memory."""
        if not self.what_if:
            return sys.maxsize
        row_bytes = _grid_values(self.what_if).nbytes + 8 * self.curve_length
        return max(1, _CURVE_BYTES_A_BATCH // row_bytes)

    def columns(
        self,
        ensemble: Ensemble,
        batch: Batch,
        scores: Scores,
        faults: Faults | None,
        output: pa.DataType,
    ) -> list[pa.Array]:
        """Make the added columns. A curve may reject its row, or add to its unseen labels."""
        std, curves, reasons = [], [], []
        if self.what_if:
            drawn = task_curves(ensemble, self.what_if, batch, faults, output)
            scores.unseen_labels.add(drawn.unseen_labels)
            failed = np.zeros(len(batch), bool) if faults is None else faults.failed
            curves = [_as_lists(_grid_values(self.what_if), drawn.values, failed)]
        if self.top:
            reasons = [ensemble.explainer.contributions(batch, faults).largest(self.top)]
        if scores.std is not None:  # This comes last, since the others may reject more rows.
            std = [null_where_failed(scores.std, faults)]
        return [*std, *reasons, *curves]


def _grid_values(what_if: WhatIf) -> pa.Array:
    """Whole numbers are doubles too, so that the column keeps its type when a fraction is added."""
    given = pa.array([float(each) if type(each) is int else each for each in what_if.grid])
    return given.cast(pa.float64()) if pa.types.is_null(given.type) else given


def _curve_type(grid: pa.Array) -> pa.ListType:
    return pa.list_(pa.struct([("value", grid.type), (PREDICTION, pa.float64())]))


def _as_lists(grid: pa.Array, predictions: np.ndarray, failed: np.ndarray) -> pa.Array:
    """Pair each row's predictions with the grid. A row that failed gets null."""
    dtype, kept = _curve_type(grid), predictions[~failed] if failed.any() else predictions
    values = grid.take(np.tile(np.arange(len(grid), dtype=np.int16), len(kept)))
    points = pa.StructArray.from_arrays([values, kept.ravel()], fields=list(dtype.value_type))
    offsets = np.append(0, np.cumsum(~failed) * len(grid)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, points, dtype, mask=pa.array(failed))
