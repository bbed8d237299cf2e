"""Check a source's date column within the pass that reads the date, and not in one of its own."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.sources import dates
from inference_assets.sources.columns import with_configured_columns
from inference_assets.sources.dates import BAD_DATE


class DateWatch:
    """Holds a date's `rows`, whose pass also counts undated rows and times of day."""

    def __init__(self, source: Frame, features: Features, date: dt.date) -> None:
        self._about = source, features, date
        self._is_key = features.date in features.key
        self._seen: Callable[[], Mapping[str, int]] = dict
        rows, name = with_configured_columns(source, features), features.date
        if features.date_column is not None:
            dates.check_date_type(rows, name)
            rows, self._seen = rows.watch_date(name, date, self._is_key)
        self.rows = dates.with_run_date(rows, features, date)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A bad date stops the pass before it commits. Only then is it looked for and explained."""
        try:
            yield
        except Exception as error:  # Spark wraps it
            if BAD_DATE in str(error):
                source, features, date = self._about
                dates.reject_bad_dates(source, features)
                if self._is_key and dates.has_times(source, features, date):
                    raise dates.time_of_day_error(features, "features.key") from error
            raise

    def facts(self) -> dict[str, int | bool]:
        """Return what the census records. Call it once the rows have been read."""
        seen = self._seen()
        return {"undated": seen.get("undated", 0), "has_times": bool(seen.get("timed"))}
