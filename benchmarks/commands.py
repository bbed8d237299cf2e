"""Whole commands, from the process's start to its exit, against what a user would write instead.

Each side first scores a date that is not timed, which makes its tables and fills its caches.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import lightgbm
import mlflow.lightgbm
import numpy as np

from benchmarks import against_xgboost, hardware, workload
from benchmarks.case import Case
from benchmarks.project import print_row, print_table, register, registered_models, timed
from benchmarks.turns import Line, in_turns, line, on_new_dates
from inference_assets_tests.ui import Ui


def on_spark(case: Case, title: str, target: float, turns: int) -> Iterator[Line]:
    rivals = {name: partial(case.rival, name) for name in ("spark_job", "script")}
    ours, rerun, job, script = in_turns(
        case, {"run": case.run, "rerun": case.run, **rivals}, turns
    ).values()
    case.require_the_answers_of("spark_job", "warehouse")
    yield line(f"`run`, {title}", ours, "the plain Spark job", job, target)
    yield line("", ours, "the short script", script)
    yield line(f"an unchanged rerun, {title}", rerun, "a cold run", ours, 0.5)
    if case.rows < 1_000_000:
        yield line(f"a second run from the UI, {title}", from_the_ui(case), "a cold run", ours, 0.5)


def on_arrow(case: Case, title: str, target: float, turns: int) -> Iterator[Line]:
    rivals = {name: partial(case.rival, name) for name in ("script", "ray_data")}
    ours, script, ray = in_turns(case, {"run": case.on_arrow, **rivals}, turns).values()
    for name in rivals:
        case.require_the_answers_of(name, "arrow")
    yield line(f"`run` on Arrow, {title}", ours, "the short script", script, target)
    yield line("", ours, "Ray Data", ray)
    # `score` takes one ensemble and every row, so both sides get a table of one date and product.
    one = Case(case.folder / "one", case.rows, [case.members["P0"]], warms_up=False)
    times = [(one.score(), one.rival("script")) for _ in range(1 + turns)][1:]
    one.require_the_answers_of("script", None)
    ours, script = map(median, zip(*times, strict=True))
    yield line(f"`score`, {title}", ours, "the short script", script, 1)


def from_the_ui(case: Case) -> float:
    """From the request that launches the run to its end, with the time in the queue."""
    with Ui(case.folder / "inference.yaml") as ui:
        for _ in range(2):
            case.add_date()
            status, seconds = timed(lambda: ui.end_of(ui.launch(case.date)))
            if status != "SUCCESS":
                raise SystemExit(f"A run from the UI ended as {status}.")
    return seconds


def with_a_challenger(folder: Path, members: list[list[str]], engine: str, turns: int) -> Line:
    """Half of the members' lists are the champions'."""
    champions, challengers = members[::2], members[1::2]
    plain = Case(folder / f"unchallenged-{engine}", 2_000_000, champions)
    challenged = Case(
        folder / f"challenged-{engine}", 2_000_000, champions, challengers=challengers
    )
    run = Case.on_arrow if engine == "Arrow" else Case.run
    ours, alone = on_new_dates([challenged, plain], run, turns)
    if challenged.said.count("scored with the champion") != len(champions):
        raise SystemExit(f"A challenger took a pass of its own:\n{challenged.said}")
    title = f"`run` on {engine}, 2,000,000 rows and 5 models, with a challenger of 5"
    return line(title, ours, "without it", alone, 1.25)


def model_of(columns: int) -> str:
    def save(folder: str) -> None:
        random = np.random.default_rng(columns)
        rows = random.normal(size=(2000, columns))
        names = [f"x{position}" for position in range(columns)]
        data = lightgbm.Dataset(rows, rows @ random.normal(size=columns), feature_name=names)
        booster = lightgbm.train({"verbose": -1}, data, workload.TREES)
        mlflow.lightgbm.save_model(booster, folder, pip_requirements=[])

    return register(f"columns{columns}", save)


# How to compare, the rows, the models a product, and the most that our time may be of the rival's.
_AGAINST_RIVALS = {
    "arrow-small": (on_arrow, 200_000, 1, 1.5),
    "arrow-large": (on_arrow, 2_000_000, 5, 1 / 3.5),
    "small": (on_spark, 200_000, 1, 2),
    "large": (on_spark, 2_000_000, 5, 1),
}


def lines(name: str, folder: Path, turns: int) -> Iterator[Line]:
    def members(products: int, models: int) -> list[list[str]]:
        uris = registered_models(products * models)
        return [uris[first::products] for first in range(products)]

    if name in against_xgboost.COMPARISONS:
        yield from against_xgboost.COMPARISONS[name](folder / name, turns)
    elif name in _AGAINST_RIVALS:
        compare, rows, models, target = _AGAINST_RIVALS[name]
        title = f"{rows:,} rows and {models} model{'s' * (models > 1)}"
        yield from compare(Case(folder / name, rows, members(4, models)), title, target, turns)
    elif name.endswith("challenger"):
        engine = "Arrow" if name.startswith("arrow") else "Spark"
        yield with_a_challenger(folder, members(8, 5), engine, turns)
    elif name == "products":
        many, few = (Case(folder / f"products-{n}", 20_000, members(n, 1)) for n in (40, 4))
        times = on_new_dates([many, few], Case.run, turns)
        yield line("`run`, 20,000 rows in 40 products", times[0], "4 products", times[1], 3)
    else:
        wide, narrow = (
            Case(folder / f"columns-{n}", 20_000, [[model_of(n)]] * 4, n) for n in (1500, 30)
        )
        times = on_new_dates([wide, narrow], Case.run, turns)
        yield line("`run`, 20,000 rows of 1,500 columns", times[0], "30 columns", times[1], 2)


def main() -> None:
    names = [*against_xgboost.COMPARISONS, *_AGAINST_RIVALS]
    names += ["arrow-challenger", "challenger", "products", "columns"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, action="append")
    parser.add_argument("--turns", type=int, default=1, help="Report the median of so many.")
    arguments = parser.parse_args()
    workload.CACHE.mkdir(parents=True, exist_ok=True)
    header = ["command", "ours", "against", "theirs", "ratio", "at most"]
    print_table(f"Whole commands, in seconds or MB, on {hardware.describe()}", header, [])
    for name in arguments.only or names:
        with TemporaryDirectory(dir=workload.CACHE) as folder:
            for each in lines(name, Path(folder), arguments.turns):
                print_row(each)


if __name__ == "__main__":
    main()
