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
    expected, floor = _expected(date, baseline), _least_share(date, baseline)

    def failed(finding: str, remedy: str = _REMEDY, is_minor: bool = False) -> Check:
        return verdict(False, f"{product!r} has {finding}. {remedy}", is_minor)

    def verdict(passed: bool, description: str, is_minor: bool = False) -> Check:
        figures = {"rows": rows} | ({"expected_rows": round(expected)} if baseline else {})
        about = {"description": description, "metadata": figures, "is_minor": is_minor}
        return Check(name=ROWS_AS_EXPECTED, passed=passed, blocking=True, **about)

    usual = f"its baseline has {expected:,.0f}" if baseline else "some are expected"
    if published_rows:
        usual = f"{published_rows:,} are published for it"
    if not rows and (published_rows or expected or not baseline):
        spelling = "Check that the source has them, and how it spells the product."
        return failed(f"no rows for {date}, where {usual}", spelling)
    if _is_below(rows, published_rows, _OF_THE_SAME_DATE):
        return failed(f"{rows:,} rows for {date}, where {usual}")
    if not baseline:
        return verdict(True, "There is no earlier date to compare with.")
    finding = f"{rows:,} rows for {date}, where its baseline has {expected:,.0f}"
    if _is_below(rows, expected, floor * _holiday_share(today, baseline)):
        return failed(finding)
    if _is_below(rows, expected, max(math.sqrt(floor), 0.55)):
        return failed(finding, "Check that the source is whole for the date.", is_minor=True)
    if _is_below(max(each.rows for each in baseline), rows, 0.75):
        return failed(finding, "Check that the source repeats no rows.", is_minor=True)
    return verdict(True, f"{product!r} has {finding}.")


def _is_below(rows: float, expected: float, share: float) -> bool:
    """A small count varies by about its square root, by chance alone."""
    return rows < share * expected and expected - rows > 3 * math.sqrt(expected)


def _expected(date: dt.date, baseline: Sequence[Published]) -> float:
    """Take the weekday's usual rows, lowered if the newest dates are all lower than usual."""
    if not baseline:
        return 0
    recent = baseline[-_RECENT_DATES:]
    levels = [_level(each, baseline) for each in recent]
    # A person has called such a date right, so one is enough to set a new normal.
    is_accepted = any(ROWS_AS_EXPECTED in each.accepted for each in recent)
    level = min(levels[-1], median(levels)) if is_accepted else median(levels)
    return _usual(date, baseline) * min(1.0, level)


def _holiday_share(today: Published, baseline: Sequence[Published]) -> float:
    """A holiday lowers the other products too, though less than a fault in all of them would."""
    others = [each._replace(rows=each.other_rows) for each in baseline if each.other_rows]
    share = today.other_rows / _expected(today.date, others) if others else 1.0
    return share if _OF_A_STEADY_BASELINE < share < 1 else 1.0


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
