"""How often the gate blocks real dates, and how often it blocks the faults that it is there for.

The days are 2013's flights from New York, with the weather and the calendar among the inputs. Each
carrier is a product. The checks are the run's own, on profiles of the same rows, so no model is
needed. Nothing is accepted, and a blocked date does not join its product's baseline.
"""

import argparse
import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterator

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
    table = pa.Table.from_pandas(rows[INPUTS], preserve_index=False)
    inputs = {name: profile_input(table[name]) for name in INPUTS}
    null_rates = {name: table[name].null_count / max(len(rows), 1) for name in INPUTS}
    inputs = {name: each for name, each in inputs.items() if each}
    return Profile(rows=len(rows), percentiles=[], null_rates=null_rates, inputs=inputs)


def verdict(date: dt.date, profile: Profile, baseline: list[Published]) -> tuple[str, bool]:
    """Give the message that blocks the date, if any, and whether a check warns."""
    earlier = {each.date: each.profile for each in baseline if each.profile}
    all_null = [name for name, rate in profile.null_rates.items() if rate == 1]
    checks = [
        rows_as_expected("flights", date, profile.rows, baseline, 0),
        inputs_present("flights", [], all_null, profile.rows, earlier),
        inputs_stable("flights", input_moves(date, profile, earlier)),
    ]
    blocking = would_block(checks, {})
    message = " ".join(check.description for check in checks if check.name in blocking)
    return message, not all(check.passed for check in checks)


def days_of(
    rows: pd.DataFrame, first: dt.date
) -> Iterator[tuple[dt.date, pd.DataFrame, list[Published], str, bool]]:
    """Yield each day of one product, with the baseline that it met and its verdict."""
    published: list[Published] = []
    own = rows[(rows.date >= first) & (rows.date < first + dt.timedelta(DAYS))]
    for date, day in own.groupby("date"):
        baseline, profile = published[-Quality().baseline_dates :], profile_of(day)
        message, warns = verdict(date, profile, baseline)
        yield date, day, baseline, message, warns
        if not message:
            published.append(Published(date, len(day), profile.anonymous()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one-product", action="store_true", help="All carriers as one product.")
    arguments, rows = parser.parse_args(), flights()
    products = [rows] if arguments.one_product else [own for _, own in rows.groupby("carrier")]
    tried, caught, lines = Counter[str](), Counter[str](), []
    for first in (dt.date(2013, 1, 1), dt.date(2013, 5, 1), dt.date(2013, 8, 29)):
        blocked, warned = dict[dt.date, str](), Counter[bool]()
        for date, day, baseline, message, warns in (d for p in products for d in days_of(p, first)):
            blocked |= {date: message} if message else {}
            warned[warns] += 1
            for name, (fault, word) in FAULTS.items() if len(baseline) >= LEARNING_DAYS else ():
                tried[name] += 1
                caught[name] += word in verdict(date, profile_of(fault(day)), baseline)[0]
        lines.append([first, len(blocked), f"{warned[True] / warned.total():.1%}"])
        print(*(f"{date}: {message}" for date, message in blocked.items()), sep="\n")
    print_table(f"{DAYS} sound days", ["from", "dates blocked", "products' dates that warn"], lines)
    faults = [[name, tried[name], f"{caught[name] / tried[name]:.1%}"] for name in FAULTS]
    print_table("Faults", ["fault", "tried", "blocked, by name"], faults)


if __name__ == "__main__":
    main()
