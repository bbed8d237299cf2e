"""Find the type of an ensemble's predictions, by calling it on a few rows if need be."""

from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from inference_assets.engine.frame import Frame
from inference_assets.errors import ModelError
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.output import Output, covered_by
from inference_assets.models.pyfunc.output_types import refuse_what_delta_lacks, storable
from inference_assets.scoring.timing import first_inputs, rows_of_routes
from inference_assets.scoring.worker import call_models

_MOST_ROWS = 256
_ROWS_A_TRY = 16
# A service may bill by the row, so it gets one row, or one in this many if that may show more.
_ROWS_FOR_EACH_TRIED = 400


def output_type(
    rows: Frame, ensemble: Ensemble, stored: pa.DataType | None = None, row_count: int = 0
) -> pa.DataType:
    """`stored` is the type of the predictions that these will join.

    The more rows will be scored, the more may be tried to see the rarer outputs. A `row_count` of
    0 says that their number is not known.
    """
    dtype = ensemble.prediction_type(partial(_found_type, rows, row_count, ensemble), stored)
    refuse_what_delta_lacks(dtype)
    return dtype


def _found_type(
    rows: Frame, row_count: int, ensemble: Ensemble, output: Output, stored: pa.DataType | None
) -> pa.DataType:
    seen: list[pa.Array] = []
    if not rows.is_streaming:
        binding, position = ensemble.bind(rows.columns), ensemble.outputs.index(output)
        candidates = [rows]
        if (own := rows_of_routes(rows, output.routes, binding)) is not None:
            candidates.append(own)
        for candidate in candidates:
            sample = first_inputs(candidate, ensemble, _MOST_ROWS)
            values = partial(_values, sample, binding, position, stored, row_count)
            if len(sample) and (seen := call_models(ensemble, values)):
                break
    return storable(output.found_type(seen, stored), unknown=pa.string())


def _values(
    sample: pa.RecordBatch,
    binding: dict[Input, str],
    position: int,
    stored: pa.DataType | None,
    row_count: int,
    ensemble: Ensemble,
) -> list[pa.Array]:
    """Call one output's members on a few rows at a time, until its type is settled."""
    output, seen = ensemble.outputs[position], list[pa.Array]()
    faults, sent = Faults(tolerated=2 * _MOST_ROWS), 0
    with suppress(ModelError):  # Scoring will meet it too, and say more.
        sample, wanted = _each_route_first(Batch(sample, binding), output, ensemble)
        while sent < min(wanted, len(sample)):
            size = min(wanted - sent, _ROWS_A_TRY, ensemble.batch_size or _ROWS_A_TRY)
            batch, sent = Batch(sample.slice(sent, size), binding), sent + size
            applied = output.applied(ensemble.router(batch))
            values = output.values(ensemble.begin(batch, faults), applied, None)
            if values.null_count < len(values):
                seen.append(values)
            if sent == wanted:
                wanted = _rows_wanted(ensemble, output, seen, stored, sent, row_count)
    return seen


def _each_route_first(
    batch: Batch, output: Output, ensemble: Ensemble
) -> tuple[pa.RecordBatch, int]:
    """Return the rows that have a member, led by one for each route, and how many lead."""
    applied = output.applied(ensemble.router(batch))
    leading = np.unique([batch.positions(rows)[0] for _, rows in applied]).astype(int)
    others = np.setdiff1d(np.flatnonzero(covered_by(applied, len(batch))), leading)
    return batch.rows.take(np.concatenate([leading, others])), len(leading)


def _rows_wanted(
    ensemble: Ensemble,
    output: Output,
    seen: list[pa.Array],
    stored: pa.DataType | None,
    sent: int,
    row_count: int,
) -> int:
    """Say how many rows to try in all, given what the first `sent` have shown."""
    dtype = output.found_type(seen, stored)
    if not seen or storable(dtype, unknown=pa.string()) != dtype:
        return 2 * sent
    # Later rows may show a named output that these lack, or a fraction in place of a count.
    may_change = pa.types.is_nested(dtype) or pa.types.is_integer(dtype)
    is_routed = any(route.when for route in output.routes)
    spare = row_count // _ROWS_FOR_EACH_TRIED if may_change and not is_routed else 0
    is_billed = any(ensemble.native.is_service(m) for r in output.routes for m in r.members)
    # A type that is too narrow rejects rows, so a doubt is worth more calls even of a service.
    is_new = dtype != output.found_type([], stored)
    is_in_doubt = is_new and (not row_count or any(map(_may_be_too_narrow, seen)))
    if is_billed and not (may_change and is_in_doubt):
        return spare
    return _MOST_ROWS if is_new and pa.types.is_struct(dtype) else max(spare, _ROWS_A_TRY)


def _may_be_too_narrow(values: pa.Array) -> bool:
    """JSON spells 1.0 as a whole number, and where one field comes and goes, others may too."""
    if pa.types.is_struct(values.type):
        fields = values.drop_null().flatten()
        return any(field.null_count or _may_be_too_narrow(field) for field in fields)
    if pa.types.is_list(values.type):
        return _may_be_too_narrow(values.flatten())
    return bool(pa.types.is_integer(values.type))
