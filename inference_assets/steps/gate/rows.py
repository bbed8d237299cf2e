"""The check `rows_as_expected`: whether a product has about as many rows as it usually has."""

import datetime as dt
import math
from collections.abc import Sequence
from statistics import median, median_low

from inference_assets.steps.checks import ROWS_AS_EXPECTED
from inference_assets.steps.gate.baseline import knows_what_is_normal
from inference_assets.steps.gate.profile import Published
from inference_assets.steps.messages import Check

# The least share of the expected rows that passes. Public holidays stay above the first.
_OF_A_STEADY_BASELINE = 0.6
_OF_ANY_BASELINE = 0.1
_OF_THE_SAME_DATE = 0.8
# The first is lowered to so many typical deviations of the baseline's own dates.
_DEVIATIONS = 5
_RECENT_DATES = 3
_REMEDY = "Check that the source is whole for the date, and run it again."


def rows_as_expected(
    product: str, today: Published, baseline: Sequence[Published], published_rows: int
) -> Check:
    """`published_rows` are those that readers have for the same date now."""
    date, rows = today.date, today.rows
    expected, floor = _expected(today, baseline), _least_share(date, baseline)

    def verdict(passed: bool, description: str, is_minor: bool = False) -> Check:
        figures = {"rows": rows} | ({"expected_rows": round(expected)} if baseline else {})
        about = {"description": description, "metadata": figures, "is_minor": is_minor}
        return Check(name=ROWS_AS_EXPECTED, passed=passed, **about)

    counted = f"{product!r} has {f'{rows:,}' if rows else 'no'} rows for {date}"
    against_the_date = f"{counted}, where {published_rows:,} are published for it."
    against_the_baseline = f"{counted}, where its baseline has {expected:,.0f}."
    remedy = _REMEDY if rows else "Check that the source has them, and how it spells the product."
    if _is_below(rows, published_rows, _OF_THE_SAME_DATE) or (published_rows and not rows):
        return verdict(False, f"{against_the_date} {remedy}")
    if not rows and not _may_be_empty(date, baseline):
        return verdict(False, f"{against_the_baseline if expected else f'{counted}.'} {remedy}")
    if rows and _is_below(rows, expected, floor):
        is_a_holiday = rows >= floor * expected * _holiday_share(today, baseline)
        return verdict(False, f"{against_the_baseline} {remedy}", is_minor=is_a_holiday)
    if _is_below(rows, published_rows, 1):
        return verdict(False, f"{against_the_date} {remedy}", is_minor=True)
    if not baseline:
        return verdict(True, "There is no other date to compare with.")
    if _is_below(rows, expected, max(math.sqrt(floor), 0.55)):
        return verdict(False, f"{against_the_baseline} {remedy}", is_minor=True)
    if _is_below(max(each.rows for each in baseline), rows, 0.75):
        remedy = "Check that the source repeats no rows."
        return verdict(False, f"{against_the_baseline} {remedy}", is_minor=True)
    return verdict(True, against_the_baseline)


def _may_be_empty(date: dt.date, baseline: Sequence[Published]) -> bool:
    """It may if this weekday last was, or if the product has just stopped having rows."""

    def was_empty_a_week_before(day: dt.date) -> bool:
        earlier = (each for each in reversed(baseline) if each.date < day)
        return next((not e.rows for e in earlier if e.date.weekday() == day.weekday()), False)

    has_stopped = bool(baseline) and not baseline[-1].rows
    return was_empty_a_week_before(date) or (
        has_stopped and not was_empty_a_week_before(baseline[-1].date)
    )


def _is_below(rows: float, expected: float, share: float) -> bool:
    """A small count varies by about its square root, by chance alone."""
    return rows < share * expected and expected - rows > 3 * math.sqrt(expected)


def _expected(today: Published, baseline: Sequence[Published]) -> float:
    """Take the weekday's usual rows, or the newest dates' lower level if the date is like them."""
    if not baseline:
        return 0
    recent, usual = baseline[-_RECENT_DATES:], _usual(today.date, baseline)
    levels = [_level(each, baseline) for each in recent]
    # A person has called such a date right, so one is enough to set a new normal.
    is_accepted = any(ROWS_AS_EXPECTED in each.accepted for each in recent)
    lowered = usual * min(1.0, median(levels), levels[-1] if is_accepted else 1.0)
    return lowered if today.rows * _OF_A_STEADY_BASELINE <= lowered else usual


def _holiday_share(today: Published, baseline: Sequence[Published]) -> float:
    """A holiday lowers most of the other products too, and none by as much as a fault would."""
    shares = []
    for product, rows in today.other_rows.items():
        known = (each for each in baseline if product in each.other_rows)
        theirs = [each._replace(rows=each.other_rows[product]) for each in known]
        if theirs and (usual := _usual(today.date, theirs)):
            shares.append(rows / usual)
    return min(median(shares), 1.0) if shares and min(shares) > _OF_A_STEADY_BASELINE else 1.0


def _usual(date: dt.date, baseline: Sequence[Published]) -> float:
    counts = [each.rows for each in baseline]
    same_weekday = [each.rows for each in baseline if each.date.weekday() == date.weekday()]
    if not same_weekday:
        return min(filter(None, counts), default=0)
    # One date alone may have been a peak, or have held rows twice.
    return median_low(same_weekday) if same_weekday[1:] else min(same_weekday[0], median(counts))


def _level(one: Published, baseline: Sequence[Published]) -> float:
    """Give a date's rows as a share of what the baseline's other dates suggest for it."""
    others = [each for each in baseline if each.date != one.date]
    usual = _usual(one.date, others) if others else 0
    # One date without rows is no reason to expect none the day after.
    return one.rows / usual if usual and one.rows else 1.0


def _least_share(date: dt.date, baseline: Sequence[Published]) -> float:
    if not knows_what_is_normal(date, [each.date for each in baseline]):
        return _OF_ANY_BASELINE
    deviation = median(abs(math.log(_level(each, baseline))) for each in baseline)
    return min(max(math.exp(-_DEVIATIONS * deviation), _OF_ANY_BASELINE), _OF_A_STEADY_BASELINE)
