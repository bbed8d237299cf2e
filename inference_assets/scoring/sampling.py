"""Bring a few rows to the driver, to try the models on."""

import pyarrow as pa
from pyspark.sql import DataFrame

from inference_assets.lake.columns import column
from inference_assets.models.ensemble import Ensemble

_MOST_BYTES = 64_000_000
_ROWS_TO_WEIGH = 16


def first_inputs(rows: DataFrame, ensemble: Ensemble, count: int) -> pa.RecordBatch:
    """The columns that the members read. Images and documents give fewer rows than `count`."""
    needed = rows.select(*map(column, dict.fromkeys(ensemble.bind(rows.columns).values())))
    return first_rows(needed, rows_that_fit(needed, count, _MOST_BYTES))


def rows_that_fit(rows: DataFrame, count: int, most_bytes: int) -> int:
    if not any(dtype.startswith(("binary", "array", "string")) for _, dtype in rows.dtypes):
        return count
    few = first_rows(rows, _ROWS_TO_WEIGH)
    return max(1, min(count, most_bytes * len(few) // max(few.nbytes, 1)))


def first_rows(rows: DataFrame, count: int) -> pa.RecordBatch:
    table = rows.limit(count).toArrow()
    return pa.record_batch([each.combine_chunks() for each in table.columns], table.column_names)
