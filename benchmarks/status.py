"""Whole commands: `status` and `report` on a year of 40 products, against a month of 4.

Both warehouses are grown from two real dates on Arrow, as warehouse.py describes. Those have 32
inputs, a challenger, late labels and four segments, and the champion's model differs between them.
"""

import argparse
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks import hardware, workload
from benchmarks.case import PROGRAM
from benchmarks.project import DATE, TRACKING_URI, print_table, registered_models, timed
from benchmarks.turns import line
from benchmarks.warehouse import grow

# The dates and the products.
LARGE, SMALL = (365, 40), (30, 4)
TARGET = 3
ROWS = 20_000
# A year before the benchmarks' usual date, so that all the dates are past.
FIRST = DATE.replace(year=DATE.year - 1)


def command(folder: Path, *words: object) -> float:
    done, seconds = timed(
        lambda: subprocess.run([PROGRAM, *map(str, words)], cwd=folder, capture_output=True)
    )
    if done.returncode:
        raise SystemExit(f"{words} failed:\n{(done.stdout + done.stderr).decode()[-2000:]}")
    return seconds


def real_project(folder: Path) -> Path:
    folder.mkdir()
    challenger, *champions = registered_models(3)
    dates = [FIRST, FIRST.replace(day=2)]
    rows = workload.make_table(len(dates) * ROWS).to_pandas()
    ids = np.arange(len(rows))
    rows = rows.assign(Id=ids, RunDate=np.repeat(dates, ROWS), Product="P", Truth=rows.x0)
    rows["Region"] = np.resize(["North", "East", "South", "West"], len(rows))
    rows.drop(columns="Truth").to_parquet(folder / "features.parquet")
    rows[["Id", "RunDate", "Truth"]].to_parquet(folder / "labels.parquet")
    features = {"key": "Id", "product_column": "Product", "date_column": "RunDate"}
    config = {
        "storage": "warehouse",
        "start_date": FIRST,
        "compute": {"kind": "arrow"},
        "mlflow": {"tracking_uri": TRACKING_URI},
        "features": {"source": {"format": "parquet", "path": "features.parquet"}, **features},
        "labels": {"source": {"format": "parquet", "path": "labels.parquet"}, "column": "Truth"},
        "quality": {"segments": ["Region"]},
    }
    for date, champion in zip(dates, champions, strict=True):
        own = {
            "ensemble": {"members": [champion]},
            "challengers": {"next": {"members": [challenger]}},
        }
        (folder / "inference.yaml").write_text(yaml.safe_dump(config | {"products": {"P": own}}))
        command(folder, "run", "--date", date)
    command(folder, "evaluate", "--date", dates[0], "--to", dates[-1])
    return folder / "inference.yaml"


def compare(folder: Path, turns: int) -> list[list[object]]:
    real, spans, lines = real_project(folder / "real"), {}, []
    for name, size in ("large", LARGE), ("small", SMALL):
        dates, seconds = timed(lambda name=name, size=size: grow(real, folder / name, *size))
        print(f"Growing {size[0]} dates of {size[1]} products took {seconds:.0f} s.")
        spans[folder / name] = ["--date", dates[0], "--to", dates[-1]]
    for name, *options in ["status"], ["report", "--output", "report.html"]:
        words = name, *options
        times = [[command(own, *words, *spans[own]) for own in spans] for _ in range(1 + turns)]
        large, small = map(median, zip(*times[1:], strict=True))
        title = f"`{name}`, {LARGE[0]} dates of {LARGE[1]} products"
        lines.append(line(title, large, f"{SMALL[0]} of {SMALL[1]}", small, TARGET))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3, help="Report the median of so many.")
    turns = parser.parse_args().turns
    workload.CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=workload.CACHE) as folder:
        lines = compare(Path(folder), turns)
    header = ["command", "ours", "against", "theirs", "ratio", "at most"]
    print_table(f"Whole commands on Arrow, in seconds, on {hardware.describe()}", header, lines)


if __name__ == "__main__":
    main()
