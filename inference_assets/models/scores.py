"""What an ensemble gives for one batch."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from inference_assets.models.unseen import UnseenLabels


@dataclass(frozen=True)
class Scores:
    # Null where no member applies.
    values: pa.Array
    covered: np.ndarray
    unseen_labels: UnseenLabels
    # Named output -> rows that have a prediction, but no member for it.
    unserved: Counter[str]
    # The members that the probe has found to change their answers with the batch.
    row_dependent: list[str]
