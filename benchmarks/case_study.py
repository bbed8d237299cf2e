"""One date of the case study's size, on Arrow: 26M items at 21 prices. It needs 20 GB of disk.

The study's own models are unknown. Here each item is scored by 100 models of 100 trees. It is the
project's first date, so the time and the memory include packing the models.
"""

import argparse
import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks import hardware, workload
from benchmarks.case import PROGRAM, Case
from benchmarks.price_grid import PRICES, WHAT_IF, published_curves, query
from benchmarks.project import print_row, print_table, registered_demand_models
from inference_assets.sample.rows import SHARES

MOST_MEGABYTES = 2000
SAMPLED_ITEMS = 200
_SECONDS_BETWEEN_SAMPLES = 0.1


class SkewedCase(Case):
    """The four products have the case study's shares, and are mixed in every file."""

    def _product_numbers(self, ids: np.ndarray) -> np.ndarray:
        return np.random.default_rng(ids[0]).choice(len(SHARES), len(ids), p=[*SHARES.values()])


def resident_megabytes_of_children() -> int:
    """A page that several of these processes share is counted for each."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss
    return total // 10**6


def gigabytes_in(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*")) / 1e9


def measure(case: Case) -> list[object]:
    """Run the date, and watch the memory and the disk meanwhile."""
    megabytes, free_bytes = [0], [shutil.disk_usage(case.folder).free]
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(case.on_arrow)
        while wait([run], _SECONDS_BETWEEN_SAMPLES).not_done:
            megabytes.append(resident_megabytes_of_children())
            free_bytes.append(shutil.disk_usage(case.folder).free)
    seconds = run.result()
    # The system's own count for the largest process catches a peak between two samples.
    peak = max(*megabytes, case.peak_mb)
    verdict = f"{MOST_MEGABYTES:,}, {'met' if peak <= MOST_MEGABYTES else 'missed'}"
    source, stored = (gigabytes_in(case.folder / name) for name in ("source", "arrow"))
    disk = (source, stored, (free_bytes[0] - min(free_bytes)) / 1e9)
    return [f"{seconds:.0f}", f"{peak:,}", verdict, *(f"{size:.1f}" for size in disk)]


def require_every_check_passed(case: Case) -> None:
    case.timed([PROGRAM, "status", "--json", "--date", case.date, "--config", "arrow.yaml"])
    outcomes = [(each["state"], each["failed_checks"]) for each in json.loads(case.said)]
    if outcomes != [("published", [])] * len(case.members):
        raise SystemExit(f"A product is not published, or failed a check:\n{case.said}")


def require_every_prediction(case: Case) -> None:
    sql = 'SELECT count(DISTINCT "Id") AS items, sum(array_length(what_if)) AS points'
    (found,) = query(case, f"{sql} FROM predictions").to_pylist()
    if found != {"items": case.rows, "points": case.rows * len(PRICES)}:
        raise SystemExit(f"Of {case.rows:,} items, the tables hold {found}.")


def require_the_curves_of_lightgbm(case: Case, models: int) -> int:
    """Compare evenly spaced items, and return how many."""
    sampled = f'"Id" % {max(case.rows // SAMPLED_ITEMS, 1)} = 0'
    items = query(case, f'SELECT * FROM source WHERE {sampled} ORDER BY "Id"')
    crossed = workload.crossed(items.select(workload.FEATURES), np.tile(PRICES, (len(items), 1)))
    expected = np.mean([model.predict(crossed) for model in workload.train_demand(models)], axis=0)
    # The mean is added up in another order, and some demands are close to zero.
    np.testing.assert_allclose(published_curves(case, sampled).ravel(), expected, 1e-9, 1e-9)
    return len(items)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=26_000_000, help="How many items to score.")
    parser.add_argument("--models", type=int, default=100)
    arguments = parser.parse_args()
    rows, models = arguments.rows, arguments.models
    members = [registered_demand_models(models)] * len(SHARES)
    disk = ["source GB", "stored GB", "peak GB written"]
    print_table(
        f"`run` on Arrow, with {len(PRICES)} prices and {models} models, on {hardware.describe()}",
        ["items", "predictions", "seconds", "peak MB", "at most", *disk],
        [],
    )
    with TemporaryDirectory(dir=workload.CACHE) as folder:
        case = SkewedCase(Path(folder, "case"), rows, members, warms_up=False, product_keys=WHAT_IF)
        print_row([f"{rows:,}", f"{rows * len(PRICES):,}", *measure(case)])
        require_every_check_passed(case)
        require_every_prediction(case)
        compared = require_the_curves_of_lightgbm(case, models)
    print(f"\nEvery check passed, no prediction is missing, and {compared} curves are LightGBM's.")


if __name__ == "__main__":
    main()
