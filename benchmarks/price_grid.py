"""A whole `run` with `what_if` against a `run` on the crossed table, both on Arrow."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, QueryBuilder

from benchmarks import hardware, workload
from benchmarks.case import Case
from benchmarks.project import print_table, registered_demand_models
from benchmarks.turns import line, on_new_dates

PRICES = workload.price_grid(21)
WHAT_IF = {"what_if": {"column": workload.PRICE, "values": PRICES}}
PRODUCTS = 4
_ITEMS_A_CROSSED_FILE = 25_000


class CrossedCase(Case):
    """The same items, with a row for each price. Its ids follow the items, and then the prices."""

    def _tables(self, rows: int) -> Iterator[pa.Table]:
        for table in super()._tables(rows):
            for first in range(0, len(table), _ITEMS_A_CROSSED_FILE):
                items = table.slice(first, _ITEMS_A_CROSSED_FILE)
                crossed = workload.crossed(items, np.tile(PRICES, (len(items), 1)))
                ids = np.add.outer(items["Id"].to_numpy() * len(PRICES), np.arange(len(PRICES)))
                yield crossed.set_column(0, "Id", [ids.ravel()])


def query(case: Case, sql: str) -> pa.Table:
    """Run SQL on the last date's `source`, and the `predictions` of all its products."""
    tables = QueryBuilder().register("every_date", DeltaTable(case.folder / "source"))
    products = [name.lower() for name in case.members]
    for name in products:
        tables = tables.register(name, DeltaTable(case.folder / f"arrow/predictions_{name}"))

    def last_date(table: str) -> str:
        return f"""SELECT * FROM {table} WHERE "RunDate" = DATE '{case.date}'"""

    source, predictions = last_date("every_date"), " UNION ALL ".join(map(last_date, products))
    views = f"WITH source AS ({source}), predictions AS ({predictions})"
    return pa.table(tables.execute(f"{views} {sql}"))


def published_predictions(case: Case) -> np.ndarray:
    return query(case, 'SELECT prediction FROM predictions ORDER BY "Id"')["prediction"].to_numpy()


def published_curves(case: Case, condition: str = "true") -> np.ndarray:
    """Return the predictions as items by prices, once their prices are known to be the grid's."""
    rows = query(case, f'SELECT what_if FROM predictions WHERE {condition} ORDER BY "Id"')
    prices, predictions = pc.list_flatten(rows["what_if"]).flatten()
    np.testing.assert_array_equal(prices, np.tile(PRICES, len(rows)))
    return predictions.to_numpy().reshape(len(rows), len(PRICES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="How many items to score.")
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--turns", type=int, default=1, help="Report the median of so many.")
    arguments = parser.parse_args()
    rows, members = arguments.rows, [registered_demand_models(arguments.models)] * PRODUCTS
    with TemporaryDirectory(dir=workload.CACHE) as folder:
        items = Case(Path(folder, "items"), rows, members, product_keys=WHAT_IF)
        crossed = CrossedCase(Path(folder, "crossed"), rows, members)
        ours, theirs = on_new_dates([items, crossed], Case.on_arrow, arguments.turns)
        expected = published_predictions(crossed).reshape(rows, len(PRICES))
        np.testing.assert_array_equal(published_curves(items), expected)
    title = f"`run` with `what_if`, {rows:,} items, {len(PRICES)} prices, {arguments.models} models"
    print_table(
        f"Whole commands on Arrow, in seconds, on {hardware.describe()}",
        ["command", "ours", "against", "theirs", "ratio", "at most"],
        [line(title, ours, "`run` on the crossed table", theirs, 1 / 3)],
    )


if __name__ == "__main__":
    main()
