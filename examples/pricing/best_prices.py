"""Choose each item's most profitable price from its published curve, and plot a few curves."""

from pathlib import Path

import duckdb
import pandas as pd
from matplotlib.figure import Figure

from inference_assets import read_predictions

HERE = Path(__file__).resolve().parent
SHOWN_STORE = 5
SHOWN_BRANDS = ["Tropicana Premium 64 oz", "Minute Maid 64 oz", "Dominick's 64 oz"]

# A model can only judge prices like those it has seen, so each item stays in its last year's range.
CANDIDATES = """
    SELECT store, brand, usual_price, usual_price * point.value AS price,
        point.prediction AS cartons, (price - cost) * point.prediction AS profit
    FROM predictions, unnest(what_if) AS curve(point)
    WHERE price BETWEEN lowest_price AND highest_price
    ORDER BY store, brand, price
"""


def plot(candidates: pd.DataFrame, best: pd.DataFrame) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    demand, profit = figure.subplots(1, 2, sharex=True)
    for brand in SHOWN_BRANDS:
        curve = candidates[(candidates.store == SHOWN_STORE) & (candidates.brand == brand)]
        demand.plot(curve.price, curve.cartons, ".-")
        profit.plot(curve.price, curve.profit, ".-", label=brand)
    chosen = best[(best.store == SHOWN_STORE) & best.brand.isin(SHOWN_BRANDS)]
    profit.plot(chosen.price, chosen.profit, "ko", markersize=10, fillstyle="none", label="best")
    for axes, label in ((demand, "cartons"), (profit, "gross profit, $")):
        axes.set(xlabel="price of a carton, $", ylabel=label, ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    profit.legend(frameon=False, loc="lower right")
    figure.suptitle(f"A week's predicted sales and profit in store {SHOWN_STORE}")
    return figure


def main() -> None:
    predictions = read_predictions(HERE / "inference.yaml", "latest")
    candidates = duckdb.sql(CANDIDATES).df()
    best = candidates.loc[candidates.groupby(["store", "brand"]).profit.idxmax()]
    best.to_csv(HERE / "data/best_prices.csv", index=False)
    plot(candidates, best).savefig(HERE / "data/curves.png")

    items = predictions.to_pandas()
    errors = items[["prediction", "usual_cartons"]].sub(items.cartons, axis=0).abs().mean()
    print(
        f"At the prices that were charged, the models miss by {errors.prediction:.0f} cartons an "
        f"item, and the usual sales by {errors.usual_cartons:.0f}.\n"
        f"The best prices of {len(best):,} items are in data/best_prices.csv, and a plot is in "
        f"data/curves.png. In store {SHOWN_STORE}:\n"
    )
    shown = best[best.store == SHOWN_STORE].drop(columns="store")
    print(shown.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
