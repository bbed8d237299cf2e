"""Call one member, and return its answers in the form in which they are stored."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from inference_assets.models.answers.encoding import ANSWER_TYPE, answers_with
from inference_assets.models.batch_scorer import BatchScorer
from inference_assets.models.combining import joined
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import ALL_ROWS, Batch, RowIndex
from inference_assets.models.routes import Route
from inference_assets.models.unseen import received_labels


def ask(
    ensemble: BatchScorer, member: int, batch: Batch, rows: RowIndex, faults: Faults
) -> pa.StructArray:
    """Return an answer for each of the batch's rows: a value, an error, or null if not asked."""
    # The batch's own list may hold what other members' encoders received.
    earlier, count = len(batch.received), len(batch)
    parts = ensemble.begin_scoring(batch, faults).answers(_route_of(ensemble, member), rows)
    values = joined(parts, count, ANSWER_TYPE)
    fields = dict(zip(ANSWER_TYPE.names, values.flatten(), strict=True))
    reasons = pa.array(faults.reasons, pa.string())
    fields["error"] = reasons.take(pa.array(faults.codes, mask=~faults.failed))
    fields |= _labels(received_labels(batch, earlier), count)
    if ensemble.native.probed.get(ensemble.bundle.manifest.models[member].label):
        fields["depends_on_batch"] = pa.repeat(True, count)
    was_asked = values.is_valid().to_numpy(False) | faults.failed
    return answers_with(count, fields).take(pa.array(np.arange(count), mask=~was_asked))


def failures_among(
    ensemble: BatchScorer,
    member: int,
    batch: Batch,
    answers: pa.StructArray,
    faults: Faults,
    dtype: pa.DataType,
) -> np.ndarray:
    """Find the answers that are null, or that scoring into a column of `dtype` would reject."""
    route = _route_of(ensemble, member)
    (output,) = (each for each in ensemble.outputs if each.plan.name == route.output)
    batch.answers = {member: answers}
    members = ensemble.begin(batch, faults)
    values = output.values(members, [(route, ALL_ROWS)], output.type_within(dtype))
    output.reject_unsound(members, values, np.ones(len(batch), bool))
    return faults.failed | values.is_null().to_numpy(False)


def _route_of(ensemble: BatchScorer, member: int) -> Route:
    return next(route for route in ensemble.routes if member in route.members).only(member)


def _labels(
    received: Iterable[tuple[str, np.ndarray, np.ndarray]], count: int
) -> dict[str, pa.Array]:
    if not (received := list(received)):
        return {}
    known, unseen = ([set[str]() for _ in range(count)] for _ in range(2))
    for name, rows, is_unseen in received:
        for row, is_new in zip(rows, is_unseen, strict=True):
            (unseen if is_new else known)[row].add(name)
    fields = {"known_labels": known, "unseen_labels": unseen}
    return {
        field: pa.array(list(map(sorted, names)), pa.list_(pa.string()))
        for field, names in fields.items()
    }
