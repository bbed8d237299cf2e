"""Follows examples/pricing, and compares its curves and best prices with LightGBM's own."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from inference_assets import read_predictions

FOLDER = Path(__file__).parents[2] / "examples" / "pricing"
KEY = ["store", "brand"]
GRID = np.arange(80, 121, 2) / 100


def run_script(name):
    return subprocess.run([sys.executable, name], check=True, stdout=subprocess.PIPE, text=True)


def crossed_and_scored_by_lightgbm():
    """Return the last week's items at every price of the grid, with the models' mean."""
    prepare = runpy.run_path(str(Path("prepare.py").resolve()))
    features = prepare["read_features"]()
    items = features[features.week == pd.Timestamp("1992-10-01")]
    rows = items.drop(columns="relative_price").merge(
        pd.Series(GRID, name="relative_price"), how="cross"
    )
    models = [lightgbm.Booster(model_file=file) for file in Path("mlruns").rglob("model.lgb")]
    assert len(models) == prepare["MODELS"]
    demand = np.mean([model.predict(rows[prepare["INPUTS"]]) for model in models], axis=0)
    return rows.assign(demand=demand, price=rows.usual_price * rows.relative_price)


@pytest.mark.slow
@pytest.mark.on_arrow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba fetches the data")
def test_the_example_finds_each_items_best_price(command, tmp_path, monkeypatch):
    made = shutil.ignore_patterns(".inference", "data", "warehouse", "ml*")
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "pricing", ignore=made))
    run_script("prepare.py")
    code, _, errors = command("run", "--date", "1992-10-01", "--refresh-models")
    assert code == 0, errors
    printed = run_script("best_prices.py").stdout

    crossed = crossed_and_scored_by_lightgbm()
    published = read_predictions("inference.yaml", "1992-10-01").to_pandas().sort_values(KEY)
    points = pd.DataFrame(list(published.what_if.explode()))
    np.testing.assert_array_equal(points.value, crossed.relative_price)
    np.testing.assert_allclose(points.prediction, crossed.demand, rtol=1e-9)

    seen = crossed.query("lowest_price <= price <= highest_price")
    profits = seen.eval("profit = (price - cost) * demand").groupby(KEY, observed=True).profit
    best = pd.read_csv("data/best_prices.csv")
    assert len(best) == len(published)
    np.testing.assert_allclose(best.profit, profits.max(), rtol=1e-9)

    assert Image.open("data/curves.png").size == (900, 360)
    assert printed in (FOLDER / "README.md").read_text(encoding="utf-8")
