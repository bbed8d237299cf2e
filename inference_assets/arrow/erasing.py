"""Leave the rows with certain keys out of a rewrite, which counts what it drops."""

import datetime as dt
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.keys import key_matcher
from inference_assets.arrow.stream import Batches, Scan
from inference_assets.engine.table import DateCounts
from inference_assets.errors import DataError

# A commit's rows pass through a file on this machine, so many large dates take several commits.
_ROWS_A_COMMIT, _DATES_A_COMMIT = 5_000_000, 100


def without_keys(rows: ArrowFrame, keys: pa.Table, expected: DateCounts) -> ArrowFrame:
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

    return ArrowFrame(rows.types, read)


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
