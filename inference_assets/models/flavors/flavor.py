"""What a flavor that we call ourselves has to give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Classifier:
    """A model as scikit-learn would show it, which is what a member's `predict` chooses from."""

    classes_: np.ndarray
    predict: Callable[[pd.DataFrame], Any]
    # None for a classifier that has only margins.
    predict_proba: Callable[[pd.DataFrame], Any] | None


class Flavor(ABC):
    """The types and labels are keyed by the model's own names for its columns."""

    # The columns that the model reads, if it says, for a model without a signature.
    columns: tuple[str, ...] | None = None
    # MLflow's name for each type that the model insists on.
    types: Mapping[str, str] = {}
    labels: Mapping[str, Sequence[Any]] = {}

    @abstractmethod
    def predict(self, frame: pd.DataFrame) -> Any:
        """Returns the model's output, in the order of the frame's rows."""

    def classifier(self) -> Classifier | None:
        return None
