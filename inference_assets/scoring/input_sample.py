"""A small random sample of the models' inputs, which tasks take from the rows that they score.

It travels in the tasks' records, so profiling the inputs costs no pass over the rows.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.models.inputs.to_text import is_text

# Its key in a task's record.
INPUT_SAMPLE = "input_sample"

_MOST_ROWS, _FEWEST_ROWS = 2000, 500
# A product with hundreds of inputs gets fewer rows.
_MOST_VALUES = 200_000
_LONGEST_TEXT = 60


class InputSampler:
    """Takes one task's share of the sample of a product that has `product_rows` rows."""

    def __init__(self, columns: Iterable[str], product_rows: int) -> None:
        self._columns = list(dict.fromkeys(columns))
        wanted = np.clip(_MOST_VALUES // max(len(self._columns), 1), _FEWEST_ROWS, _MOST_ROWS)
        self._share = min(1.0, wanted / product_rows) if product_rows else 0.0
        self._flat: list[str] | None = None
        self._taken: list[pa.RecordBatch] = []

    def add(self, batch: pa.RecordBatch) -> None:
        if not (self._share and len(batch)):
            return
        # The seed comes from the first row's key, so that a rerun of the task takes the same rows.
        firsts = map(batch.column, range(min(2, batch.num_columns)))
        first_key = str([column[0] for column in firsts if _is_flat(column.type)])
        random = np.random.default_rng(zlib.crc32(first_key.encode()))
        count = min(len(batch), int(self._share * len(batch) + random.random()))
        if self._flat is None:
            self._flat = [name for name in self._columns if _is_flat(batch.schema.field(name).type)]
        if count and self._flat:
            chosen = random.choice(len(batch), count, replace=False)
            self._taken.append(batch.select(self._flat).take(chosen))

    def encoded(self) -> str:
        """Give the sample as text that fits in a task's record."""
        if not self._taken:
            return ""
        rows = pa.concat_batches(self._taken)
        rows = pa.record_batch(list(map(_shortened, rows.columns)), names=rows.column_names)
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
            writer.write(rows)
        return b64encode(sink.getvalue()).decode()


def joined_sample(encoded: Iterable[str]) -> pa.Table:
    parts = [pa.ipc.open_stream(b64decode(text)).read_all() for text in encoded if text]
    return pa.concat_tables(parts, promote_options="permissive") if parts else pa.table({})


def _is_flat(dtype: pa.DataType) -> bool:
    """Dates and times move with the calendar, and arrays have no one distribution."""
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return is_text(dtype) or any(is_kind(dtype) for is_kind in kinds)


def _shortened(values: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(values, 0, _LONGEST_TEXT) if is_text(values.type) else values
