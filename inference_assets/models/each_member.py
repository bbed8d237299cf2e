"""Each member's own predictions, as the columns of a frame."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from inference_assets.models.batch_scorer import BatchScorer, MemberScores
from inference_assets.models.inputs.binding import Input
from inference_assets.models.parallel import ROWS_A_BATCH
from inference_assets.models.pyfunc.output_types import conform
from inference_assets.models.registry.manifest import PinnedModel

if TYPE_CHECKING:
    import pandas as pd


def members_of_piece(
    binding: dict[Input, str], ensemble: BatchScorer, table: pa.Table
) -> list[MemberScores]:
    batches = ensemble.batches(table.to_batches(ROWS_A_BATCH), binding)
    return [ensemble.score_members(batch) for batch in batches]


def members_frame(
    ensemble: BatchScorer, frame: Any, parts: Sequence[MemberScores]
) -> "pd.DataFrame":
    """Join the batches' values into a column for each model, with the index of `frame`."""
    models, outputs = ensemble.bundle.manifest.models, {o.plan.name: o for o in ensemble.outputs}
    columns = []
    for member, model in enumerate(models):
        output = outputs[model.output]
        seen = [part.values[member] for part in parts if member in part.values]
        dtype = output.known_type() or output.found_type(seen, None)
        own = (part.values.get(member, pa.nulls(part.row_count)) for part in parts)
        columns.append(pa.chunked_array([conform(each, dtype) for each in own], dtype))
    result = pa.table(columns, _column_names(models)).to_pandas(integer_object_nulls=True)
    return result.set_axis(frame.index) if hasattr(frame, "iloc") else result


def _column_names(models: Sequence[PinnedModel]) -> list[str]:
    """Use each model's name, or its URI if the name repeats, with a number if that does too."""
    names, uris = Counter(model.name for model in models), Counter(model.uri for model in models)
    columns, uses = [], Counter[str]()
    for model in models:
        uses[model.uri] += 1
        number = f" #{uses[model.uri]}" if uris[model.uri] > 1 else ""
        columns.append(model.name if names[model.name] == 1 else model.uri + number)
    return columns
