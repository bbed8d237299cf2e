"""The curves of a product or of `score`: checked before any task starts, and drawn in each."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa

from inference_assets.config.features import WHAT_IF
from inference_assets.config.what_if import WhatIf
from inference_assets.errors import ConfigError, some_of
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.crossed import Crossing
from inference_assets.models.unseen import UnseenLabels, known_to_none
from inference_assets.models.what_if import Curves, check_columns_and_type, check_grid, draw_curves

T = TypeVar("T")


def check_what_if(
    ensemble: Ensemble,
    what_if: WhatIf,
    binding: dict[Input, str],
    columns: Sequence[str],
    prediction_type: pa.DataType | None,
) -> None:
    """Refuse what would fail, or mislead, on every row. No model is called."""
    crossing = Crossing(what_if, columns)
    check_columns_and_type(crossing, columns, prediction_type)
    check_grid(crossing, binding)
    for name in () if crossing.is_scaled else crossing.varied:
        readers = {each: own for each, own in binding.items() if own == name}
        grid = Batch(pa.record_batch([crossing.sorted_grid], [name]), readers)
        inputs = [each for each in ensemble.bundle.inputs if each in readers]
        if unknown := known_to_none(grid, inputs):
            raise ConfigError(
                f"what_if gives {name!r} the values {some_of(unknown)}, which no member was "
                "trained on. Spell and type them as in training, or take them out of the grid."
            )


def task_curves(
    ensemble: Ensemble,
    what_if: WhatIf,
    batch: Batch,
    faults: Faults | None,
    dtype: pa.DataType | None,
) -> Curves:
    """Return the curves of a batch that was just scored, and reject the rows whose curve fails."""
    crossing = Crossing(what_if, batch.rows.schema.names)
    curves = draw_curves(ensemble, crossing, batch, faults, dtype)
    if faults is not None:
        varied = {each.name for each, name in batch.binding.items() if name in crossing.varied}
        curves.unseen_labels = _named_apart(curves.unseen_labels, varied)
    return curves


def _named_apart(unseen: UnseenLabels, varied: Collection[str]) -> UnseenLabels:
    """Count the grid's labels under names of their own, or they would dilute the rows' shares."""

    def renamed(by_name: Mapping[str, T]) -> dict[str, T]:
        return {f"{WHAT_IF}.{name}": each for name, each in by_name.items() if name in varied}

    counts, rows = Counter(renamed(unseen.counts)), Counter(renamed(unseen.rows))
    return UnseenLabels(counts, rows, renamed(unseen.examples))
