"""How often the gate blocks real dates, and how often it blocks the faults that it is there for.

The days are 2013's flights from New York, with the weather and the calendar among the inputs.
The checks are the run's own, on profiles of the same rows, so no model is
needed. Nothing is accepted, and a blocked date does not join its product's baseline.
"""

import datetime as dt
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.project import print_table
from examples.flights.prepare import FEATURES, read_flights
from inference_assets.config.quality import Quality
from inference_assets.steps.gate.inputs import input_moves, inputs_present, inputs_stable
from inference_assets.steps.gate.profile import Profile, Published, profile_input
from inference_assets.steps.gate.rows import rows_as_expected
from inference_assets.steps.levels import would_block

INPUTS = [*FEATURES, "month", "week"]
DAYS = 120
FIRST_DAYS = dt.date(2013, 1, 1), dt.date(2013, 5, 1), dt.date(2013, 9, 3)
# Faults are tried on the days that have at least so many published dates before them.
LEARNING_DAYS = 7

Fault = Callable[[pd.DataFrame], pd.DataFrame]


def scaled(name: str) -> Fault:
    return lambda rows: rows.assign(**{name: rows[name] * 100})


def respelt(name: str) -> Fault:
    return lambda rows: rows.assign(**{name: rows[name].str.lower()})


# Each with the word that the message must hold.
FAULTS: dict[str, tuple[Fault, str]] = {
    "an input is all null": (lambda rows: rows.assign(distance=np.nan), "'distance'"),
    "half of an input is null": (
        lambda rows: rows.assign(distance=rows.distance.where(np.arange(len(rows)) % 2 > 0)),
        "'distance'",
    ),
    "half of the rows are missing": (lambda rows: rows[::2], "rows"),
    "the file is cut at 1%": (lambda rows: rows[: len(rows) // 100], "rows"),
    "`distance` times 100": (scaled("distance"), "'distance'"),
    "`dep_delay` times 100": (scaled("dep_delay"), "'dep_delay'"),
    "`temp` times 100": (scaled("temp"), "'temp'"),
    "`origin` is spelt anew": (respelt("origin"), "'origin'"),
    "`dest` is spelt anew": (respelt("dest"), "'dest'"),
    "an input is stuck at zero": (lambda rows: rows.assign(distance=0), "'distance'"),
}


def flights() -> pd.DataFrame:
    rows = read_flights()
    days = pd.to_datetime(rows.date)
    return rows.assign(month=days.dt.month, week=days.dt.isocalendar().week.astype(int))


def profile_of(rows: pd.DataFrame) -> Profile:
    columns = {name: pa.chunked_array([pa.array(rows[name])]) for name in INPUTS}
    inputs = {name: found for name in INPUTS if (found := profile_input(columns[name]))}
    null_rates = {name: columns[name].null_count / max(len(rows), 1) for name in INPUTS}
    return Profile(rows=len(rows), percentiles=[], null_rates=null_rates, inputs=inputs)


def verdict(today: Published, baseline: list[Published]) -> tuple[str, bool]:
    """Give the message that blocks the date, if any, and whether a check fails at all."""
    date, profile = today.date, today.profile
    earlier = {each.date: each.profile for each in baseline if each.profile}
    all_null = [name for name, rate in profile.null_rates.items() if rate == 1]
    checks = [
        rows_as_expected("flights", today, baseline, 0),
        inputs_present("flights", [], all_null, profile.rows, earlier),
        inputs_stable("flights", input_moves(date, profile, earlier)),
    ]
    blocking = would_block(checks, {})
    message = " ".join(check.description for check in checks if check.name in blocking)
    return message, not all(check.passed for check in checks)


@dataclass
class Rates:
    # The message of each sound date that was blocked.
    blocked: dict[dt.date, str] = field(default_factory=dict)
    # How many of the products' sound dates there were, and how many of them failed a check.
    dates: int = 0
    warned: int = 0
    tried: Counter[str] = field(default_factory=Counter)
    caught: Counter[str] = field(default_factory=Counter)


def measure(rows: pd.DataFrame, first: dt.date, by_carrier: bool, every: int = 5) -> Rates:
    """Go through the days from `first`, and try the faults on one in `every`."""
    rows = rows[(rows.date >= first) & (rows.date < first + dt.timedelta(DAYS))]
    rates, counts = Rates(), rows.groupby(["date", "carrier"]).size()
    for own in [own for _, own in rows.groupby("carrier")] if by_carrier else [rows]:
        published: list[Published] = []
        for number, (date, day) in enumerate(own.groupby("date")):
            baseline = published[-Quality().baseline_dates :]
            others = counts[date].drop(day.carrier.unique())
            today = Published(date, len(day), profile_of(day), other_rows=others.to_dict())
            message, has_failed = verdict(today, baseline)
            rates.dates, rates.warned = rates.dates + 1, rates.warned + has_failed
            if message:
                rates.blocked[date] = message
            else:
                published.append(today._replace(profile=today.profile.anonymous()))
            if number < LEARNING_DAYS or number % every:
                continue
            for name, (fault, word) in FAULTS.items():
                # The fault strikes the other products alike.
                count = len(faulty := fault(day))
                theirs = (others * count // len(day)).to_dict()
                struck = Published(date, count, profile_of(faulty), (), theirs)
                rates.tried[name] += 1
                rates.caught[name] += word in verdict(struck, baseline)[0]
    return rates


def main() -> None:
    rows, sound, faults = flights(), [], {name: [name] for name in FAULTS}
    for title, by_carrier in (("one product", False), ("a product a carrier", True)):
        found = [measure(rows, first, by_carrier) for first in FIRST_DAYS]
        warned = sum(each.warned for each in found) / sum(each.dates for each in found)
        sound.append([title, *(len(each.blocked) for each in found), f"{warned:.1%}"])
        for name, line in faults.items():
            share = sum(e.caught[name] for e in found) / sum(e.tried[name] for e in found)
            line.append(f"{share:.0%}")
        for date, message in (pair for each in found for pair in each.blocked.items()):
            print(f"{title}, {date}: {message}")
    header = ["config", *(f"blocked from {first}" for first in FIRST_DAYS), "fail any check"]
    print_table(f"{DAYS} sound days", header, sound)
    header = ["fault", "one product", "a product a carrier"]
    print_table("Faults that are blocked by name", header, list(faults.values()))


if __name__ == "__main__":
    main()
