"""Match rows against typed keys, and leave them out of a rewrite that counts what it drops."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.stream import Batches, Scan, Stream
from inference_assets.arrow.texts import spelt
from inference_assets.errors import DataError
from inference_assets.lake.table import DateCounts

# A commit's rows pass through a file on this machine, so many large dates take several commits.
_ROWS_A_COMMIT, _DATES_A_COMMIT = 5_000_000, 100


def key_matcher(keys: pa.Table) -> Callable[[pa.RecordBatch], pa.Array]:
    """Make a function that marks the rows with one of the keys, in time that ignores how many."""

    def comparable(values: pa.Array) -> pa.Array:
        return spelt(values) if pa.types.is_nested(values.type) else values

    def codes(batch: pa.RecordBatch | pa.Table) -> pa.Array:
        """Spell each row as the places of its values among the keys', or as null."""
        columns = (comparable(batch[name].cast(keys[name].type)) for name in distinct)
        places = map(pc.index_in, columns, distinct.values())
        return pc.binary_join_element_wise(*(each.cast(pa.string()) for each in places), ",")

    distinct = {name: comparable(keys[name]).unique() for name in keys.column_names}
    wanted = codes(keys)
    return lambda batch: pc.is_in(codes(batch), wanted)


def without_keys(rows: Stream, keys: pa.Table, expected: DateCounts) -> Stream:
    """Reading them fails at its end, and so before a commit, unless the counts are as expected."""
    has_key = key_matcher(keys)

    def read(scan: Scan) -> Batches:
        total = matched = 0
        # In the files' order, which keeps each product's rows together.
        for batch in rows.read(scan.with_names(keys.column_names)._replace(is_ordered=True)):
            mask = has_key(batch)
            total, matched = total + len(batch), matched + mask.true_count
            yield batch.filter(pc.invert(mask)).select(scan.names)
        if DateCounts(total, matched) != expected:
            raise DataError(
                f"{matched:,} of {total:,} rows have the keys now, where {expected.matched:,} of "
                f"{expected.total:,} were counted. Stop whatever else writes to it."
            )

    return replace(rows, read=read)


def in_commits(counts: Mapping[dt.date, DateCounts]) -> Iterator[tuple[list[dt.date], DateCounts]]:
    """Group the dates into commits, and add up the counts of each group."""
    dates: list[dt.date] = []
    total = matched = 0
    for date, own in counts.items():
        if dates and (total + own.total > _ROWS_A_COMMIT or len(dates) == _DATES_A_COMMIT):
            yield dates, DateCounts(total, matched)
            dates, total, matched = [], 0, 0
        dates.append(date)
        total, matched = total + own.total, matched + own.matched
    yield dates, DateCounts(total, matched)
