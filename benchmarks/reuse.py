"""Whole `run` commands on Arrow, with and without `reuse` on a member that takes 1 ms a row."""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
from mlflow.models import infer_signature

from benchmarks import hardware, workload
from benchmarks.case import Case
from benchmarks.price_grid import published_predictions
from benchmarks.project import DATE, print_table, register
from benchmarks.turns import line

SECONDS_A_ROW = 0.001
CHANGED_SHARE = 0.03
# The member answers at once while this variable is set, which saves minutes on the first date.
NO_WAIT = "BENCHMARK_NO_WAIT"


class SteadyCase(Case):
    """Each later date has the first date's rows, with one input changed in a few of them."""

    def _tables(self, rows: int) -> Iterator[pa.Table]:
        inputs, random = workload.make_rows(rows), np.random.default_rng(self.date.toordinal())
        if self.date != DATE:
            changed = random.choice(rows, round(CHANGED_SHARE * rows), replace=False)
            inputs[changed, 0] = random.normal(size=len(changed))
        table = {"Id": np.arange(rows), "Product": pa.repeat("P0", rows)}
        table |= {"RunDate": pa.repeat(self.date, rows)}
        yield pa.table(table | dict(zip(workload.FEATURES, inputs.T, strict=True)))


def slow_model() -> str:
    class Slow(mlflow.pyfunc.PythonModel):
        def predict(self, context: object, model_input: pd.DataFrame, params: object = None):
            if NO_WAIT not in os.environ:
                time.sleep(SECONDS_A_ROW * len(model_input))
            return np.hypot(model_input.x0, model_input.x31).to_numpy()

    def save(folder: str) -> None:
        signature = infer_signature(workload.make_table(2).to_pandas(), np.zeros(2))
        mlflow.pyfunc.save_model(
            folder, python_model=Slow(), signature=signature, pip_requirements=[]
        )

    return register("slow", save)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    rows, model = parser.parse_args().rows, slow_model()
    reusing = {"ensemble": {"members": [{"model": model, "reuse": True}]}}
    with TemporaryDirectory(dir=workload.CACHE) as folder:
        cases = [
            SteadyCase(Path(folder, name), rows, [[model]], warms_up=False, product_keys=keys)
            for name, keys in {"reusing": reusing, "plain": {}}.items()
        ]
        os.environ[NO_WAIT] = "1"
        first, plain_first = (case.on_arrow() for case in cases)
        del os.environ[NO_WAIT]
        later, plain_later = (case.add_date() or case.on_arrow() for case in cases)
        np.testing.assert_array_equal(*map(published_predictions, cases))
    first_title = f"`run` with `reuse`, a first date of {rows:,} rows, if the member took no time"
    later_title = f"the next date, with {CHANGED_SHARE:.0%} changed, at 1 ms a row"
    print_table(
        f"Whole commands on Arrow, in seconds, on {hardware.describe()}",
        ["command", "ours", "against", "theirs", "ratio", "at most"],
        [
            line(first_title, first, "without it", plain_first),
            line(later_title, later, "without it", plain_later, 1 / 8),
        ],
    )


if __name__ == "__main__":
    main()
