"""Which of Spark's patterns fit dates that are not written like 2026-01-31."""

import datetime as dt
from collections.abc import Sequence
from itertools import product

from inference_assets.config.date_patterns import in_strptime
from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.sources.options import with_option

_ORDERS = ("d M yyyy", "M d yyyy", "yyyy M d", "d M yy", "M d yy", "yy M d")
_DATES = (
    *(order.replace(" ", mark) for order in _ORDERS for mark in "/.-"),
    *("d MMM yyyy", "d-MMM-yyyy", "d-MMM-yy", "d MMMM yyyy", "MMM d, yyyy", "MMMM d, yyyy"),
    "yyyyMMdd",
)
_TIMES = ("", " H:mm", " H:mm:ss", " h:mm a", " h:mm:ss a")
_MOST_TRIED = 2000


def fitting_patterns(rows: Frame, name: str) -> list[str]:
    """More than one if the column is ambiguous, as 01/02/2026 is."""
    texts = rows.distinct_texts(name, _MOST_TRIED)
    values = [text.strip() for text in texts if text and text.strip()]
    patterns = map("".join, product(_DATES, _TIMES))
    return [pattern for pattern in patterns if values and _fits(pattern, values)]


def with_date_pattern(rows: Frame, features: Features, column: str | None = None) -> Features:
    """Adds the option that reads a column of dates, if it is unread and only one pattern fits.

    The column is the date column unless another is named.
    """
    spelt = {name.casefold(): name for name in rows.types}
    name = spelt.get((column or features.date_column or "").casefold())
    if name is None or type_name(rows.types[name]) not in ("string", "int", "bigint"):
        return features
    patterns = fitting_patterns(rows, name)
    if len(patterns) != 1 or patterns[0].startswith("yyyy-"):  # which is read as it is
        return features
    return with_option(features, _option_for(patterns[0]), patterns[0])


def _option_for(pattern: str) -> str:
    return "timestampFormat" if ":" in pattern else "dateFormat"


def how_to_read(patterns: Sequence[str]) -> str:
    """The remedy for a date column that was not understood."""
    if not patterns:
        setting = "dateFormat, such as dd/MM/yyyy, and spell every date alike"
    else:
        setting = f"{_option_for(patterns[0])} to {' or '.join(map(repr, patterns))}"
    doubt = "The order of day and month is ambiguous. " if len(patterns) > 1 else ""
    return (
        f"{doubt}For CSV, set features.source.options.{setting}; otherwise convert it in a SQL "
        "source."
    )


def _fits(pattern: str, values: Sequence[str]) -> bool:
    spelling = in_strptime(pattern)
    try:
        for value in values:
            dt.datetime.strptime(value, spelling)
    except ValueError:
        return False
    # strptime would take 202611 for the first of January.
    return pattern != "yyyyMMdd" or all(len(value) == len(pattern) for value in values)
