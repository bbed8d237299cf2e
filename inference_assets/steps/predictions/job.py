"""What a step hands to an engine to have one product's rows scored, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from inference_assets.config.ensemble import Member
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.lake.census import Census
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.asking import AskingTask
from inference_assets.scoring.challengers import InlineChallenger
from inference_assets.scoring.details import Details
from inference_assets.scoring.lookups import StoredAnswers
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.staging import Kept, Staging


@dataclass(frozen=True)
class ScoringModels:
    ensemble: Ensemble
    # These are the config's, unless the ensemble was pinned from other ones.
    members: Sequence[Member] = ()
    details: Details = field(default_factory=Details)
    # The inline challengers' inputs are read in the same pass.
    extra_columns: Sequence[str] = ()


@dataclass
class ProductInput:
    """One product's rows, in only the columns that are scored or copied."""

    rows: Frame
    # This decides which rows fall in which chunk. Staging is resumed only while it holds.
    arrangement: object


class ReusedRows(NamedTuple):
    """A row counts once for each member with `reuse` that applies to it."""

    reused: int
    asked: int

    @property
    def metadata(self) -> dict[str, int]:
        return {"reused_rows": self.reused, "asked_rows": self.asked}


@dataclass(frozen=True, eq=False)
class ScoringJob:
    request: PredictionsRequest
    census: Census
    models: ScoringModels
    input: ProductInput
    # This opens the feature table's rows of the date, of all the products.
    date_rows: Callable[[], Frame]
    # The predictions are to have this type.
    output: pa.DataType
    staging: Staging
    kept: Kept
    challengers: Sequence[InlineChallenger] = ()
    # The engine attaches these to the rows, and gives its tasks their lookups.
    answers: StoredAnswers = field(default_factory=StoredAnswers)
    reused: ReusedRows | None = None

    @property
    def row_count(self) -> int:
        return self.census.keys(self.request.config.product_value(self.request.product)).rows

    @property
    def rows_left(self) -> int:
        """Count the rows that no earlier run has staged."""
        return max(self.row_count - self.kept.audit.keys.rows, 0)


@dataclass(frozen=True)
class AskingJob:
    """Questions for members that have `reuse`, whose answers the engine appends to a table."""

    ensemble: Ensemble
    # They are in a scratch table, and none repeats. There is at least one.
    questions: Frame
    count: int
    task: AskingTask
    # It exists, and the caller holds its lock.
    answers: Table


class Staged(NamedTuple):
    chunks: int
    is_spread: bool = False
    warnings: Sequence[str] = ()
