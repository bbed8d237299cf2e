"""Which of Spark's patterns fit dates that are not written like 2026-01-31."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from itertools import product

from inference_assets.config.date_patterns import in_strptime
from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.errors import source_option
from inference_assets.sources.options import with_option

_ORDERS = ("d M yyyy", "M d yyyy", "yyyy M d", "d M yy", "M d yy", "yy M d")
_DATES = (
    *(order.replace(" ", mark) for order in _ORDERS for mark in "/.-"),
    *("d MMM yyyy", "d-MMM-yyyy", "d-MMM-yy", "d MMMM yyyy", "MMM d, yyyy", "MMMM d, yyyy"),
    "yyyyMMdd",
)
_TIMES = ("", " H:mm", " H:mm:ss", " h:mm a", " h:mm:ss a")
_MOST_TRIED = 2000


def time_parser(pattern: str) -> Callable[[str], dt.datetime | None]:
    """Return what reads text as Spark does with this pattern, and gives None if it does not fit."""
    spelling, has_no_marks = in_strptime(pattern), re.fullmatch("[yMdHms]+", pattern)

    def parse(text: str) -> dt.datetime | None:
        if has_no_marks and len(text) != len(pattern):  # strptime would take 202611 for 1 January.
            return None
        try:
            moment = dt.datetime.strptime(text, spelling)
        except ValueError:
            return None
        # Spark has every year of two digits in this century.
        return moment.replace(year=2000 + moment.year % 100) if "%y" in spelling else moment

    return parse


def fitting_patterns(rows: Frame, name: str) -> list[str]:
    """Several patterns fit if the column is ambiguous, as 01/02/2026 is."""
    texts = rows.distinct_texts(name, _MOST_TRIED)
    values = [text.strip() for text in texts if text and text.strip()]
    patterns = map("".join, product(_DATES, _TIMES))
    return [pattern for pattern in patterns if values and all(map(time_parser(pattern), values))]


def with_date_pattern(rows: Frame, features: Features, column: str | None = None) -> Features:
    """Adds the option that reads a column of dates, if it is unread and only one pattern fits.

    The column is the date column unless another is named.
    """
    name = column or features.date
    if name not in rows.types or type_name(rows.types[name]) not in ("string", "int", "bigint"):
        return features
    patterns = fitting_patterns(rows, name)
    if len(patterns) != 1 or patterns[0].startswith("yyyy-"):  # which is read as it is
        return features
    return with_option(features, _option_for(patterns[0]), patterns[0])


def _option_for(pattern: str) -> str:
    return "timestampFormat" if ":" in pattern else "dateFormat"


def how_to_read(patterns: Sequence[str]) -> str:
    """Return the remedy for a date column that was not understood."""
    if not patterns:
        setting = "dateFormat, such as dd/MM/yyyy, and spell every date alike"
    else:
        setting = f"{_option_for(patterns[0])} to {' or '.join(map(repr, patterns))}"
    ambiguity = "The order of day and month is ambiguous. " if len(patterns) > 1 else ""
    return (
        f"{ambiguity}For CSV, set {source_option(setting)}; otherwise convert it in a SQL source."
    )
