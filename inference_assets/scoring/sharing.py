"""The answers that a champion's task stages for its challengers, as a list in each row."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import first_line
from inference_assets.lake.answers import ANSWER, ASKED_AT, INPUT_HASH, MEMBER
from inference_assets.models.answers.encoding import ANSWER_TYPE, answers_with
from inference_assets.models.answers.hashing import input_hashes
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.lookups import Lookup

SHARED_ANSWERS = "_shared_answers"
_ITEM_TYPES = {MEMBER: pa.string(), INPUT_HASH: pa.binary(), ANSWER: ANSWER_TYPE}
SHARED_TYPE = pa.list_(pa.struct(_ITEM_TYPES))
UNNESTED_TYPES = _ITEM_TYPES | {ASKED_AT: pa.int64()}


def shared_answers(ensemble: Ensemble, batch: Batch, shared: Lookup) -> pa.Array:
    """List what the members gave each row of a scored batch. It never raises."""
    try:
        return _listed(ensemble, batch, shared)
    except Exception as error:
        logging.getLogger(__name__).info(f"No answers are shared: {first_line(error)}")
        return pa.nulls(len(batch), SHARED_TYPE)


def unnested(member_ids: Sequence[str], staged: pa.RecordBatch) -> pa.RecordBatch:
    """Return a row for each answer of these members, in the form that `StoredAnswers` takes."""
    items = pa.RecordBatch.from_struct_array(staged[SHARED_ANSWERS].flatten())
    items = items.filter(pc.is_in(items[MEMBER], pa.array(member_ids)))
    items = items.append_column(ASKED_AT, pa.repeat(0, len(items)))
    return items.cast(pa.schema(UNNESTED_TYPES))


def _listed(ensemble: Ensemble, batch: Batch, shared: Lookup) -> pa.Array:
    hashes, positions, items = input_hashes(batch.rows, shared.columns), [], []
    for member, parts in batch.kept_answers.items():
        depends = ensemble.native.probed.get(ensemble.bundle.manifest.models[member].label)
        for part, answers in parts:
            positions.append(rows := batch.positions(part))
            ids = pa.repeat(shared.members[member], len(rows))
            columns = [ids, hashes.take(rows), _depending_on_batch(answers) if depends else answers]
            items.append(pa.StructArray.from_arrays(columns, names=list(_ITEM_TYPES)))
    if not items:
        return pa.nulls(len(batch), SHARED_TYPE)
    owners = np.concatenate(positions)
    offsets = np.cumsum([0, *np.bincount(owners, minlength=len(batch))], dtype=np.int32)
    by_row = pa.concat_arrays(items).take(np.argsort(owners, kind="stable"))
    return pa.ListArray.from_arrays(offsets, by_row, SHARED_TYPE)


def _depending_on_batch(answers: pa.StructArray) -> pa.StructArray:
    """Mark the answers, so that a challenger fails the check that the champion fails."""
    fields = dict(zip(ANSWER_TYPE.names, answers.flatten(), strict=True))
    return answers_with(len(answers), fields | {"depends_on_batch": pa.repeat(True, len(answers))})
