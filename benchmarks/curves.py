"""`ensemble.what_if` against `ensemble.predict` on crossed rows: `python -m benchmarks.curves`.

Both start from an Arrow table, and the rows are crossed before the clock starts. Every figure is
the best of a few turns, in CPU time on one thread.
"""

import argparse

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from benchmarks import hardware, workload
from benchmarks.kernel import best_seconds
from benchmarks.project import print_row, print_table, registered_demand_models
from inference_assets import load_ensemble
from inference_assets.models.ensemble import Ensemble

MODELS = 20
TURNS = 3
# The kind of grid, the grid, and how many times as fast as `predict` the curves must be.
CASES = [
    ("values", workload.price_grid(21), 3),
    ("values", workload.price_grid(61), 5),
    ("times", np.linspace(0.8, 1.2, 21).tolist(), 1),
]


def share_of_splits_on_price() -> float:
    splits = sum(model.feature_importance("split") for model in workload.train_demand(MODELS))
    return splits[workload.FEATURES.index(workload.PRICE)] / splits.sum()


def measure(
    ensemble: Ensemble, items: pa.Table, kind: str, grid: list[float], target: int
) -> list[object]:
    scale = items[workload.PRICE].to_numpy() if kind == "times" else np.ones(len(items))
    crossed = workload.crossed(items, np.outer(scale, grid))

    def curves() -> np.ndarray:
        return ensemble.what_if(items, workload.PRICE, threads=1, **{kind: grid})

    def predictions() -> np.ndarray:
        return ensemble.predict(crossed, threads=1)

    # This also warms up both sides.
    np.testing.assert_array_equal(curves(), np.reshape(predictions(), (len(items), len(grid))))
    turns = [[best_seconds(side, 1) for side in (curves, predictions)] for _ in range(TURNS)]
    ours, theirs = 1e6 * np.min(turns, axis=0) / len(items)
    ratio = theirs / ours
    verdict = f"{target}x, {'met' if ratio >= target else '**missed**'}"
    return [f"{len(grid)} `{kind}`", f"{ours:.1f}", f"{theirs:.1f}", f"{ratio:.2f}x", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="How many items to score.")
    items = workload.make_table(parser.parse_args().rows)
    ensemble = load_ensemble(registered_demand_models(MODELS))
    print_table(
        f"Microseconds an item, one thread, {len(items):,} items and {MODELS} models with "
        f"{share_of_splits_on_price():.1%} of their splits on the price. {hardware.describe()}.",
        ["grid", "`what_if`", "`predict` on crossed rows", "speed-up", "target"],
        [],
    )
    with threadpool_limits(1):
        for case in CASES:
            print_row(measure(ensemble, items, *case))


if __name__ == "__main__":
    main()
