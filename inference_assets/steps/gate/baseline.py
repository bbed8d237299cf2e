"""When a baseline is long enough for more than the plainest faults to block."""

import datetime as dt
from collections.abc import Sequence

_FEWEST_DATES = 3
_SATURDAY = 5


def knows_what_is_normal(date: dt.date, baseline: Sequence[dt.date]) -> bool:
    """A project's first weekdays say nothing of its first weekend."""
    if len(baseline) < _FEWEST_DATES:
        return False
    return date.weekday() < _SATURDAY or date - min(baseline) >= dt.timedelta(weeks=1)
