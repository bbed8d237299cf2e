"""Tell Dagster when the predictions are due, so that its UI can show them as late."""

import datetime as dt
from itertools import pairwise

import dagster as dg

from inference_assets.config.calendar import calendar_dates, due_at
from inference_assets.config.schema import Config

_DAY = dt.timedelta(days=1)
# Without this, the predictions would be late every day while their run is going.
_TIME_TO_RUN = dt.timedelta(hours=1)


def freshness_policy(config: Config) -> dg.FreshnessPolicy | None:
    """A config that names no time of day may be run only by hand, and so is never late."""
    if "at" not in config.automation.model_fields_set:
        return None
    due = due_at(config, first := config.start_date)
    deadline = due + _TIME_TO_RUN
    if config.dates and deadline.date() != first:
        # No cron expression says "two days after the last of a month", so limit the age instead.
        dates = calendar_dates(config, first, first + 800 * _DAY)
        longest_gap = max((later - earlier for earlier, later in pairwise(dates)), default=_DAY)
        return dg.FreshnessPolicy.time_window(longest_gap + _TIME_TO_RUN)
    days = config.dates.split(maxsplit=2)[2] if config.dates else "* * *"
    # All of that day counts, since the schedule skips a date that was scored before its tick.
    since_midnight = min(deadline - due.replace(hour=0, minute=0), _DAY)
    cron = f"{deadline.minute} {deadline.hour} {days}"
    return dg.FreshnessPolicy.cron(cron, since_midnight, config.automation.timezone)
