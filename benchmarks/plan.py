"""The whole of `plan`, and its forecast, against the whole `run` of the same date.

Each project has run a small date before. `plan` is asked before the large date's run, and again
after it, when it has that attempt to go by. On Arrow the second forecast is held against a run of
a new date. On Spark, which is slow, it is held against the same run unless `--new-dates` is given.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import hardware, workload
from benchmarks.against_xgboost import members
from benchmarks.case import PROGRAM, Case
from benchmarks.project import print_row, print_table

# The config of each engine, and the largest error that its forecast may have.
_ENGINES = {
    "arrow": ("arrow.yaml", 0.15),
    "spark": ("inference.yaml", 0.25),
    "spark-none": ("no-layout.yaml", 0.25),
}
_SIZES = {"2m": 2_000_000, "10m": 10_000_000}


def lines(case: Case, engine: str, first_only: bool, new_dates: bool) -> Iterator[list[object]]:
    def whole(command: str, *options: str) -> float:
        return case.timed([PROGRAM, command, "--date", case.date, "--config", config, *options])

    config, limit = _ENGINES[engine]
    whole("run")
    for is_first in [True] if first_only else [True, False]:
        if is_new := is_first or new_dates or engine == "arrow":
            case.add_date()
        planning = whole("plan", "--json")
        found, _ = json.JSONDecoder().raw_decode(case.said, case.said.index("{\n"))
        forecast = found["command"]
        if is_new:
            measured = whole("run")
        error = forecast["seconds"] / measured - 1
        times = (f"{seconds:.1f}" for seconds in (planning, forecast["seconds"], measured))
        verdict = f"{limit:.0%}, {'met' if abs(error) <= limit else 'missed'}"
        yield [
            engine,
            f"{case.rows:,}",
            forecast["earlier_dates"],
            *times,
            f"{error:+.0%}",
            verdict,
        ]


def main() -> None:
    cases = {f"{engine}-{size}": (engine, _SIZES[size]) for engine in _ENGINES for size in _SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(cases), action="append")
    parser.add_argument("--first-only", action="store_true", help="Skip the second forecast.")
    parser.add_argument("--new-dates", action="store_true", help="Run a second date on Spark too.")
    arguments = parser.parse_args()
    workload.CACHE.mkdir(parents=True, exist_ok=True)
    header = ["engine", "rows", "earlier dates", "`plan`", "forecast", "`run`", "error", "at most"]
    print_table(
        f"The forecast of a whole command, in seconds, on {hardware.describe()}", header, []
    )
    for engine, rows in map(cases.__getitem__, arguments.only or cases):
        with TemporaryDirectory(dir=workload.CACHE) as folder:
            case = Case(Path(folder, "project"), rows, members())
            for each in lines(case, engine, arguments.first_only, arguments.new_dates):
                print_row(each)


if __name__ == "__main__":
    main()
