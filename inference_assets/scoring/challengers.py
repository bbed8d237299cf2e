"""Challengers that are scored on the champion's batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from inference_assets.errors import first_line
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.scoring.verdicts import verdicts


@dataclass(frozen=True)
class InlineChallenger:
    """It is wholly on the kernel, so it runs no code of its own and cannot hang or crash."""

    folder: Path
    archive: Path | None
    binding: dict[Input, str]
    output: pa.DataType
    # Finds the bundle, where the worker cannot see the folder.
    shipped: Callable[[], Path] | None = None
    # The ids of its kernel members' forests. The champion keeps the sums of those that it has too.
    forest_ids: frozenset[str] = frozenset()

    def score(self, champions: Batch, faults: Faults) -> tuple[pa.Array, pa.Array]:
        """Give each row of a batch that the champion has scored a prediction or a reason.

        It never raises.
        """
        rows = champions.rows
        try:
            ensemble = _loaded(self.shipped() if self.shipped else self.folder)
            batch = Batch(rows, self.binding)
            batch.recall_from = champions.keep_in
            return verdicts(ensemble.score(batch, faults, self.output), faults)
        except Exception as error:
            return pa.nulls(len(rows), self.output), pa.repeat(first_line(error), len(rows))


def challenger_columns(position: int) -> tuple[str, str]:
    """Name the columns of a challenger's prediction and reason in the staged rows."""
    return f"_prediction_{position}", f"_reason_{position}"


@lru_cache(maxsize=8)
def _loaded(folder: Path) -> Ensemble:
    return Ensemble(folder, threads=1)
