"""The whole commands whose products have five XGBoost models each.

XGBoost predicts several times as fast as LightGBM, so its script and job are the harder rivals.
"""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.case import Case
from benchmarks.project import registered_xgboost_models
from benchmarks.turns import Line, in_turns, line, on_new_dates

MOST_MEGABYTES = 1200
BACKFILL_DATES = 20


def members(products: int = 4) -> list[list[str]]:
    """Each product has its own choice of five among 20 models."""
    uris = registered_xgboost_models(20)
    return [random.Random(product).sample(uris, 5) for product in range(products)]


def small(folder: Path, turns: int) -> Iterator[Line]:
    yield _against_the_script(Case(folder, 200_000, members()), turns, target=1)


def large(folder: Path, turns: int) -> Iterator[Line]:
    case = Case(folder, 10_000_000, members())
    yield _against_the_script(case, turns, target=1 / 3)
    yield _peak_memory("its peak memory, in MB", case)


def on_spark(folder: Path, turns: int) -> Iterator[Line]:
    case = Case(folder, 10_000_000, members())
    ways = {"none": case.without_a_layout, "job": partial(case.rival, "xgboost_spark_job")}
    without, job, laid_out = in_turns(case, {**ways, "default": case.run}, turns).values()
    for storage in ("plain", "warehouse"):
        case.require_the_answers_of("xgboost_spark_job", storage)
    title = "`run` on Spark, 10,000,000 rows, `scenario: none`"
    yield line(title, without, "the plain XGBoost job", job, 1)
    yield line("the same, with the default layout", laid_out, "the plain XGBoost job", job, 1.25)


def products(folder: Path, turns: int) -> Iterator[Line]:
    folder.mkdir()
    cases = [Case(folder / str(count), 1_000_000, members(count)) for count in (40, 4)]
    many, few = on_new_dates(cases, Case.on_arrow, turns)
    yield line("`run` on Arrow, 1,000,000 rows in 40 products", many, "4 products", few, 2)


def backfill(folder: Path, turns: int) -> Iterator[Line]:
    def run(dates: int) -> float:
        for _ in range(dates):
            case.add_date()
        return case.on_arrow(dates)

    case = Case(folder, 20_000, members(), warms_up=False)
    case.on_arrow()
    times = [(run(BACKFILL_DATES), run(1)) for _ in range(turns)]
    many, one = map(median, zip(*times, strict=True))
    yield line(f"`run` on Arrow, {BACKFILL_DATES} dates of 20,000 rows", many, "one date", one, 5)


def unused_columns(folder: Path, turns: int) -> Iterator[Line]:
    """One turn is enough, since memory does not drift with the machine's speed."""
    folder.mkdir()
    cases = {
        "400,000 rows with an unused text of 10 kB": partial(Case, rows=400_000, text_bytes=10_000),
        "100,000 rows with 1,500 unused columns": partial(Case, rows=100_000, columns=1532),
    }
    for number, (title, make) in enumerate(cases.items()):
        case = make(folder / str(number), members=members())
        on_new_dates([case], Case.on_arrow, 1)
        yield _peak_memory(f"peak memory on Arrow, in MB: {title}", case)


def _against_the_script(case: Case, turns: int, target: float) -> Line:
    """Our run is the last of each turn, so that the case is left with its peak memory."""
    ways = {"script": partial(case.rival, "xgboost_script"), "run": case.on_arrow}
    script, ours = in_turns(case, ways, turns).values()
    case.require_the_answers_of("xgboost_script", "arrow")
    return line(f"`run` on Arrow, {case.rows:,} rows", ours, "the XGBoost script", script, target)


def _peak_memory(title: str, case: Case) -> Line:
    return line(title, case.peak_mb, "the limit", MOST_MEGABYTES, 1)


COMPARISONS = {
    "xgboost-small": small,
    "xgboost-large": large,
    "arrow-products": products,
    "arrow-backfill": backfill,
    "arrow-memory": unused_columns,
    "xgboost-spark": on_spark,
}
