"""Which dates a date is compared with, and when they are enough to tell what is normal."""

import datetime as dt
from collections.abc import Sequence

_FEWEST_DATES = 3
_SATURDAY = 5
_DATES_IN_A_WEEK = 7


def baseline_dates(date: dt.date, published: Sequence[dt.date], count: int) -> list[dt.date]:
    """Take the last dates before it, of those in order.

    A backfill may have few or none, so later dates make them up to a week.
    """
    earlier = [day for day in published if day < date][-count:]
    lacking = max(0, min(count, _DATES_IN_A_WEEK) - len(earlier))
    return earlier + [day for day in published if day > date][:lacking]


def knows_what_is_normal(date: dt.date, baseline: Sequence[dt.date]) -> bool:
    """A project's first weekdays say nothing of its first weekend.

    While this is false, only these block: a missing input, under a tenth of the expected rows, a
    date that shrinks, unseen labels, and a 40-fold change of scale.
    """
    if len(baseline) < _FEWEST_DATES:
        return False
    span = max(date, *baseline) - min(date, *baseline)
    return date.weekday() < _SATURDAY or span >= dt.timedelta(weeks=1)
