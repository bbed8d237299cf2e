"""Follows docs/how-to/recipes.md, and checks each result against the models themselves."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inference_assets_tests.project import DAY, NEXT_DAY
from inference_assets_tests.registry import train_booster

PAGE = (Path(__file__).parents[2] / "docs/how-to/recipes.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"(?s)(?:this as `(\S+)`:\s+)?```(\w+)\n(.*?)```", PAGE)


def follow_the_page(command):
    """Return the variables of its Python, and what its commands printed."""
    variables, printed = {}, ""
    for name, language, text in BLOCKS:
        if name:
            Path(name).write_text(text)
        elif language == "python":
            exec(text, variables)
        else:
            code, said, errors = command(*shlex.split(text)[1:])
            assert code == 0 and "Warning" not in said, said + errors
            printed += said
    return variables, printed


@pytest.mark.on_arrow
def test_each_recipe_gives_what_it_says(registry, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.uri)
    random = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(60), "region": ["north", "south"] * 30, "cost": 4.0})
    items = items.assign(price=random.uniform(8, 12, 60), stock=random.uniform(0, 50, 60))
    pd.concat([items.assign(day=day) for day in (DAY, NEXT_DAY)]).to_parquet("items.parquet")
    seen = pd.DataFrame(random.uniform([6, 0, 0], [14, 90, 50], (400, 3)))
    seen.columns = ["price", "sales", "stock"]
    sales = {
        region: train_booster(seen[["price"]], target=120 - slope * seen.price, learning_rate=0.5)
        for region, slope in {"north": 8, "south": 7}.items()
    }
    reorder = train_booster(seen[["sales", "stock"]], target=seen.sales - seen.stock)
    for name in ("north", "south", "south"):
        registry.add(sales[name], f"sales_{name}")
    registry.add(reorder, "reorder")

    found, printed = follow_the_page(command)

    grid = items.merge(pd.DataFrame({"percent": [-10, -5, 0, 5, 10]}), how="cross")
    grid["price"] *= 1 + grid.percent / 100
    north, south = (model.predict(grid[["price"]]) for model in sales.values())
    grid["sales"] = np.where(grid.region == "north", north, south)
    best = grid.loc[((grid.price - grid.cost) * grid.sales).groupby(grid.item).idxmax()]
    assert best.percent.nunique() > 1
    chosen = found["best"].sort_values("item").best_price
    assert chosen.tolist() == pytest.approx(best.price.tolist())

    models = {"north": ["sales_north", "1"], "south": ["sales_south", "2"]}
    expected = [[row.item, *models[row.region]] for row in items.itertuples()]
    assert sorted(found["versions"].to_numpy().tolist()) == expected
    assert re.search(r"sales_south\S* +2 ", printed) and "sales_north" not in printed

    exported = pd.read_csv("orders-2026-01-02.csv").sort_values("item")
    orders = reorder.predict(grid.query("percent == 0")[["sales", "stock"]])
    assert exported.prediction.tolist() == pytest.approx(orders)
    code, _, errors = command("run", "--config", "orders.yaml", "--date", "2026-01-03")
    assert (code, "no rows for 2026-01-03" in errors) == (1, True)
