"""Read the dates in a column of dates, timestamps or text."""

import datetime as dt

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.parsing import parsed_as
from inference_assets.arrow.stream import Filter
from inference_assets.arrow.types import conformed
from inference_assets.sources.dates import AFTER_MIDNIGHT, TEXT_AS_DATE


def within_or_undated(name: str, dtype: pa.DataType, date: dt.date) -> Filter:
    on_date = between(name, dtype, date, date)
    return on_date._replace(keeps=lambda values: on_date.keeps(values).fill_null(True))


def between(name: str, dtype: pa.DataType, first: dt.date, last: dt.date) -> Filter:
    def keeps(values: pa.Array) -> pa.Array:
        own = dates_of(values)
        return pc.and_(pc.greater_equal(own, first), pc.less_equal(own, last))

    if not pa.types.is_temporal(dtype):
        return Filter(name, keeps)
    end = last + dt.timedelta(days=pa.types.is_timestamp(dtype))
    low, high = conformed(pa.array([first, end]), dtype)
    return Filter(name, keeps, (low, high))


def dates_of(values: pa.Array) -> pa.Array:
    """A timestamp has the date of its own zone."""
    is_text = values.type == pa.string()
    return parsed_as(values, TEXT_AS_DATE) if is_text else values.cast(pa.date32())


def has_time(values: pa.Array) -> pa.Array:
    if values.type == pa.string():
        return pc.match_substring_regex(values, AFTER_MIDNIGHT)
    if pa.types.is_date(values.type):
        return pa.repeat(False, len(values))
    local = pc.local_timestamp(values)
    return pc.not_equal(local, pc.floor_temporal(local, unit="day"))
