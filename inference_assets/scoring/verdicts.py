"""For each row, a prediction or the reason that it has none."""

import numpy as np
import pyarrow as pa

from inference_assets.models.batch_scorer import Scores
from inference_assets.models.faults import NO_MEMBER, Faults


def verdicts(scores: Scores, faults: Faults | None) -> tuple[pa.Array, pa.Array]:
    if faults is not None:
        faults.reject(~scores.covered, NO_MEMBER)
    if faults is None or not faults.reasons:
        nothing = pa.nulls(len(scores.values), pa.string())
        return scores.values, nothing
    reasons = pa.array(faults.reasons).take(pa.array(faults.codes, mask=~faults.failed))
    return null_where_failed(scores.values, faults), reasons


def null_where_failed(column: pa.Array, faults: Faults | None) -> pa.Array:
    if faults is None or not faults.reasons:
        return column
    return column.take(pa.array(np.arange(len(column)), mask=faults.failed))
