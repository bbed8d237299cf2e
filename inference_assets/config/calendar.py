"""The config's dates, and when each is due, without the wait for Dagster's import."""

import datetime as dt
from zoneinfo import ZoneInfo

from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError


def calendar_dates(config: Config, first: dt.date, last: dt.date) -> list[dt.date]:
    """List the project's dates from `first` to `last`, in order."""
    first = max(first, config.start_date)
    if config.dates is None or last < first:
        return [first + dt.timedelta(days) for days in range((last - first).days + 1)]
    from croniter import CroniterError, croniter_range  # Most calendars have every day.

    try:
        bounds = (dt.datetime.combine(date, dt.time()) for date in (first, last))
        return [tick.date() for tick in croniter_range(*bounds, config.dates)]
    except CroniterError as error:
        raise ConfigError(
            f'dates: {config.dates!r} is no cron expression. Write one such as "0 0 * * MON".'
        ) from error


def due_at(config: Config, date: dt.date) -> dt.datetime:
    """Return the time at which the schedule starts the date's run."""
    settings = config.automation
    day = date + dt.timedelta(settings.days_back)
    return dt.datetime.combine(day, settings.time, ZoneInfo(settings.timezone))
