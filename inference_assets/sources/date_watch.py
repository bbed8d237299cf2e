"""Check a source's date column within the pass that reads the date, and not in one of its own."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.sources import dates
from inference_assets.sources.dates import BAD_DATE


class DateWatch:
    """A date's `rows`. The pass that reads them also counts undated rows and times of day."""

    def __init__(self, source: Frame, features: Features, date: dt.date) -> None:
        self._about = source, features, date
        self._is_key = features.date.casefold() in map(str.casefold, features.key)
        self._seen: Callable[[], Mapping[str, int]] = dict
        rows, name = dates.with_configured_columns(source, features), features.date
        if features.date_column is not None:
            dates.require_dates(rows, name)
            rows, self._seen = rows.watch_date(name, date, self._is_key)
        self.rows = dates.stamped(rows, features, date)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A bad date stops the pass before it commits. Only then is it looked for and explained."""
        try:
            yield
        except Exception as error:  # Spark wraps it
            if BAD_DATE in str(error):
                source, features, date = self._about
                dates.count_undated(source, features)
                if self._is_key and dates.has_times(source, features, date):
                    raise dates.times_are_cut(features, "features.key") from error
            raise

    def facts(self) -> dict[str, int | bool]:
        """For the census, once the rows have been read."""
        seen = self._seen()
        return {"undated": seen.get("undated", 0), "has_times": bool(seen.get("timed"))}
