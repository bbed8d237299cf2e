"""How long the scoring of earlier dates took, according to `attempts`."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from inference_assets.lake.storage import Storage
from inference_assets.steps.attempts import AttemptsTable, Row

_MOST_DATES = 5


class ScoredDate(BaseModel):
    # These are summed over the products.
    rows: int
    # From the start of the first product's step to the end of the last one's audit.
    seconds: float


def scored_dates(
    storage: Storage, ensemble_ids: Mapping[str, str], hashing: str | None = None
) -> list[ScoredDate]:
    """Find the dates on which just these ensembles most recently scored every row.

    An attempt that resumed, or found its date unchanged, is left out. With `hashing`, so is one
    of another engine's.
    """
    table = AttemptsTable(storage, ["seconds", "resumed_rows"])
    by_date = defaultdict[dt.date, dict[str, Row]](dict)
    for product, ensemble_id in ensemble_ids.items():
        # A later row may repeat an attempt's outcome, but only the first has its time.
        firsts = {row["attempt_id"]: row for row in reversed(table.index(product))}
        for row in sorted(firsts.values(), key=lambda row: row["recorded_at"]):
            is_alike = row["ensemble_id"] == ensemble_id and hashing in (None, row["hashing"])
            if is_alike and row["resumed_rows"] == 0:
                by_date[row["run_date"]][product] = row
    whole = [own.values() for own in by_date.values() if len(own) == len(ensemble_ids)]
    whole.sort(key=lambda own: max(row["recorded_at"] for row in own))
    return [
        ScoredDate(rows=sum(row["rows"] for row in own), seconds=_seconds_in_all(own))
        for own in whole[-_MOST_DATES:]
    ]


def _seconds_in_all(rows: Iterable[Row]) -> float:
    """Products overlap, so count each second in which any of them was at work, once."""
    ends = ((row["recorded_at"].timestamp(), row["seconds"]) for row in rows)
    seconds, counted_until = 0.0, 0.0
    for start, end in sorted((end - length, end) for end, length in ends):
        seconds += max(0.0, end - max(start, counted_until))
        counted_until = max(counted_until, end)
    return seconds
