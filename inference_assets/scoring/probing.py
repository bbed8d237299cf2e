"""Find the type of an ensemble's predictions, by calling it on a few rows if need be."""

from contextlib import suppress
from functools import partial

import pyarrow as pa

from inference_assets.engine.frame import Frame
from inference_assets.errors import ModelError
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.output import Output
from inference_assets.models.pyfunc.output_types import refuse_what_delta_lacks, storable
from inference_assets.scoring.timing import first_inputs
from inference_assets.scoring.worker import call_models

_MOST_ROWS = 256
_ROWS_A_TRY = 16
_CONDITIONS_TRIED = 50


def output_type(rows: Frame, ensemble: Ensemble, stored: pa.DataType | None = None) -> pa.DataType:
    """`stored` is the type of the predictions that these will join."""
    dtype = ensemble.prediction_type(partial(_found_type, rows, ensemble), stored)
    refuse_what_delta_lacks(dtype)
    return dtype


def _found_type(
    rows: Frame, ensemble: Ensemble, output: Output, stored: pa.DataType | None
) -> pa.DataType:
    seen: list[pa.Array] = []
    if not rows.is_streaming:
        binding, position = ensemble.bind(rows.columns), ensemble.outputs.index(output)
        candidates = [rows]
        if conditions := _conditions(output, binding):
            candidates.append(rows.where_any(conditions))
        for candidate in candidates:
            sample = first_inputs(candidate, ensemble, _MOST_ROWS)
            if seen := call_models(ensemble, partial(_values, sample, binding, position, stored)):
                break
    return storable(output.found_type(seen, stored), unknown=pa.string())


def _is_settled(dtype: pa.DataType) -> bool:
    """Later rows may show a named output that these lack, or a fraction in place of a count."""
    return not pa.types.is_struct(dtype) and storable(dtype, unknown=pa.string()) == dtype


def _values(
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    position: int,
    stored: pa.DataType | None,
    ensemble: Ensemble,
) -> list[pa.Array]:
    """Call one output's members on a few rows at a time, until its type is settled."""
    output, seen = ensemble.outputs[position], []
    faults = Faults(tolerated=2 * _MOST_ROWS)
    size = min(_ROWS_A_TRY, ensemble.batch_size or _ROWS_A_TRY)
    with suppress(ModelError):  # Scoring will meet it too, and say more.
        for first in range(0, len(sample), size):
            batch = Batch(sample.slice(first, size), binding)
            applied = output.applied(ensemble.router(batch))
            values = output.values(ensemble.begin(batch, faults), applied, None)
            if values.null_count < len(values):
                seen.append(values)
                if _is_settled(output.found_type(seen, stored)):
                    break
    return seen


def _conditions(
    output: Output, binding: dict[Input, str]
) -> list[dict[str, tuple[str | None, ...]]]:
    return [
        {binding[Input(name)]: texts[:_CONDITIONS_TRIED] for name, texts in route.when.items()}
        for route in output.routes[:_CONDITIONS_TRIED]
        if route.when
    ]
