"""`ensemble.explain` against LightGBM's `pred_contrib`: `python -m benchmarks.contributions`.

Each side runs once, in CPU time on one thread. Ours includes its preparation: reading and laying
out the trees, opening the bundle, compiling the kernel and making the tables.
"""

import argparse
import os
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import workload
from benchmarks.hardware import describe
from benchmarks.logged_models import Case, frame_of, logged
from inference_assets.models.ensemble import Ensemble
from inference_assets.trees import driver
from inference_assets.trees.pack_shap import save_for_shap
from inference_assets.trees.read import read_forest

ROWS = 100_000
TARGET = 20
IS_MESSY = {"LightGBM, 31 leaves": False, "the same, 10% missing, 4 categorical": True}


def measure(case: Case, folder: Path) -> str:
    bundle, (model,), rows = logged(case, folder).folder, case.models, case.frame.to_numpy("f8")
    driver._compile.cache_clear()
    began = time.process_time()
    save_for_shap([read_forest(model)], [range(rows.shape[1])], folder / "laid out")
    ours = Ensemble(bundle).explain(case.frame, threads=1)
    halfway = time.process_time()
    theirs = model.predict(rows, pred_contrib=True, num_threads=1)
    our_time, their_time = halfway - began, time.process_time() - halfway
    if (difference := np.abs(ours.to_numpy() - theirs).max()) > 1e-9:
        sys.exit(f"{case.name}: the contributions differ by {difference:.1e}")

    tracemalloc.start()
    Ensemble(bundle).explain(case.frame, threads=1)
    megabytes = (tracemalloc.get_traced_memory()[1] - theirs.nbytes) / 1e6
    tracemalloc.stop()
    ratio = their_time / our_time
    verdict = f"{case.target}x, {'met' if ratio >= case.target else '**missed**'}"
    times = f"{our_time:.2f} | {their_time:.1f} | {ratio:.0f}x | {verdict}"
    return f"| {case.name} | {times} | {difference:.0e} | {megabytes:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=ROWS)
    rows = parser.parse_args().rows
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    print(f"Seconds for {rows:,} rows and {workload.TREES} trees, one thread. {describe()}.\n")
    print("| model | ours | `pred_contrib` | speed-up | target | difference | peak MB |")
    print("|---|--:|--:|--:|---|--:|--:|")
    with TemporaryDirectory() as folder, threadpool_limits(1):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        for name, messy in IS_MESSY.items():
            frame = frame_of(workload.make_rows(rows, messy=messy))
            case = Case(name, workload.train_lightgbm(1, messy=messy), frame, TARGET)
            print(measure(case, Path(folder)), flush=True)
    print("\nPeak memory is what Python and NumPy allocate, apart from the result.")


if __name__ == "__main__":
    main()
