"""Store a member's output for each row in one type of column, whatever the member returns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.models.pyfunc.finite import not_finite
from inference_assets.models.pyfunc.output_types import NUMBER
from inference_assets.models.pyfunc.outputs import MAIN_OUTPUT, as_column, rows_as_given

ANSWER_TYPE = pa.struct(
    {
        # One of these three holds the value. `arrow` is a serialized record batch of one row.
        "number": NUMBER,
        "text": pa.string(),
        "arrow": pa.binary(),
        # The value's serialized Arrow schema, which is null for a double.
        "type": pa.binary(),
        # Why there is no value.
        "error": pa.string(),
        # The rest is what the checks saw of the call, so that a reused answer is judged alike.
        # These name the inputs whose label an encoder inside the model knew, or did not.
        "known_labels": pa.list_(pa.string()),
        "unseen_labels": pa.list_(pa.string()),
        "depends_on_batch": pa.bool_(),
    }
)

_DOUBLES = pa.schema({"value": NUMBER})


def answers_with(count: int, fields: Mapping[str, pa.Array]) -> pa.StructArray:
    """Make answers whose other fields are null."""
    columns = [fields.get(field.name, pa.nulls(count, field.type)) for field in ANSWER_TYPE]
    return pa.StructArray.from_arrays(columns, fields=list(ANSWER_TYPE))


def encoded(output: Any, column: pa.Array, uri: str) -> pa.StructArray:
    """Return an answer for each row of an output, which `column` holds in its own type."""
    main = getattr(output, "attrs", {}).get(MAIN_OUTPUT)
    answers = in_one_column(column, {MAIN_OUTPUT: main} if main else None)
    if main or not pa.types.is_nested(column.type):
        return answers
    # In a column, a field that a row left out looks like a number that is missing. So such a row
    # is stored in a type of its own, with only the fields that it had.
    if not len(sparse := np.flatnonzero(not_finite(column, nulls_too=True))):
        return answers
    given = rows_as_given(output, len(column), sparse)
    alone = [in_one_column(as_column([row], 1, uri, None)) for row in given]
    places = np.arange(len(column))
    places[sparse] = len(column) + np.arange(len(sparse))
    return pa.concat_arrays([answers, *alone]).take(places)


def decoded(answers: pa.StructArray) -> Iterator[tuple[np.ndarray, pa.Array, str | None]]:
    """Yield, for each type among them, the answers' places, their values and the main output."""
    types = pc.dictionary_encode(answers.field("type"), null_encoding="encode")
    codes = types.indices.to_numpy()
    for code, stored in enumerate(types.dictionary):
        places = np.flatnonzero(codes == code)
        schema = pa.ipc.read_schema(stored.as_buffer()) if stored.is_valid else _DOUBLES
        (dtype,), batches = schema.types, answers.field("arrow").take(places)
        if batches.null_count < len(batches):
            read = (pa.ipc.read_record_batch(pa.py_buffer(b), schema) for b in batches.to_pylist())
            values = pa.concat_arrays([batch.column(0) for batch in read])
        else:
            field = "text" if dtype == pa.string() else "number"
            values = answers.field(field).take(places).cast(dtype)
        main = (schema.metadata or {}).get(MAIN_OUTPUT.encode())
        yield places, values, main and main.decode()


def in_one_column(column: pa.Array, metadata: dict[str, str] | None = None) -> pa.StructArray:
    """Return an answer for each value, all of them with the column's type."""
    schema, count = pa.schema({"value": column.type}, metadata), len(column)
    if column.type == NUMBER:
        return answers_with(count, {"number": column})
    fields = {"type": pa.repeat(pa.scalar(schema.serialize().to_pybytes()), count)}
    if column.type == pa.string():
        return answers_with(count, fields | {"text": column})
    if _is_exact_as_a_double(column.type):
        return answers_with(count, fields | {"number": column.cast(NUMBER)})
    batch = pa.record_batch([column], schema)
    rows = [batch.slice(row, 1).serialize().to_pybytes() for row in range(count)]
    return answers_with(count, fields | {"arrow": pa.array(rows, pa.binary())})


def _is_exact_as_a_double(dtype: pa.DataType) -> bool:
    return dtype in (pa.bool_(), pa.float32(), pa.int8(), pa.int16(), pa.int32())
