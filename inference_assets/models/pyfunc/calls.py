"""Choose how a logged model is given its rows: as tensors, as a CatBoost pool or as a frame."""

from typing import TypeVar

from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.padding import with_known_padding
from inference_assets.models.pyfunc.contract import FrameCalls
from inference_assets.models.pyfunc.logged import Convert, LoggedModel
from inference_assets.models.pyfunc.pools import PoolCalls

T = TypeVar("T")


def predict_rows(
    model: LoggedModel, batch: Batch, inputs: tuple[Input, ...], rows: RowIndex, convert: Convert[T]
) -> list[tuple[RowIndex, T]]:
    """Return the rows in parts, each with what `convert` makes of its output."""
    if inputs and inputs[0].tensor:
        output = model.on_tensors([batch.tensor(wanted, rows) for wanted in inputs])
        return [(rows, convert(output, len(batch.positions(rows)), model.uri))]
    if inputs not in model.predictors:
        calls = PoolCalls(model, inputs) if model.takes_pools else FrameCalls(model, inputs)
        model.predictors[inputs] = calls.predict
    predict = model.predictors[inputs]
    return predict(with_known_padding(batch, inputs, rows, predict), rows, convert)
