"""What `std`, and a challenger that replaces one model, add to a whole `run` on Arrow."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np

from benchmarks import hardware, workload
from benchmarks.case import Case
from benchmarks.price_grid import published_predictions, query
from benchmarks.project import print_table, registered_demand_models, registered_models
from benchmarks.turns import line, on_new_dates

CHECKED_ROWS = 200


def require_the_spread_of(boosters: list[lightgbm.Booster], case: Case) -> None:
    first_rows = f'WHERE "Id" < {CHECKED_ROWS} ORDER BY "Id"'
    inputs = query(case, f"SELECT {', '.join(workload.FEATURES)} FROM source {first_rows}")
    own = [booster.predict(inputs.to_pandas()) for booster in boosters]
    published = query(case, f"SELECT prediction_std FROM predictions {first_rows}")
    np.testing.assert_allclose(published["prediction_std"], np.std(own, axis=0), 1e-6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--turns", type=int, default=1, help="Report the median of so many.")
    arguments = parser.parse_args()
    rows, members = arguments.rows, registered_demand_models(arguments.models)
    product_keys: dict[str, dict[str, object]] = {
        "std": {"ensemble": {"members": members, "std": True}},
        "plain": {},
        "replace": {"challengers": {"next": {"replace": {"demand0": registered_models(1)[0]}}}},
    }
    with TemporaryDirectory(dir=workload.CACHE) as folder:
        cases = with_std, plain, challenged = [
            Case(Path(folder, name), rows, [members], product_keys=keys)
            for name, keys in product_keys.items()
        ]
        std, alone, replace = on_new_dates(cases, Case.on_arrow, arguments.turns)
        expected = published_predictions(plain)
        for case in (with_std, challenged):
            np.testing.assert_allclose(published_predictions(case), expected, 1e-12)
        require_the_spread_of(workload.train_demand(arguments.models), with_std)
        if "scored with the champion" not in challenged.said:
            raise SystemExit(f"The challenger took a pass of its own:\n{challenged.said}")
    title = f"`run` with `std`, {rows:,} rows and {arguments.models} models"
    print_table(
        f"Whole commands on Arrow, in seconds, on {hardware.describe()}",
        ["command", "ours", "against", "theirs", "ratio", "at most"],
        [
            line(title, std, "without it", alone, 1.1),
            line("with a challenger that replaces one of them", replace, "without it", alone),
        ],
    )


if __name__ == "__main__":
    main()
