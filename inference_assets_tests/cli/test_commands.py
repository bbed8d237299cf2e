import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import mlflow
import numpy as np
import pandas as pd
import pytest

from inference_assets.cli.planning import ask
from inference_assets.config.loading import load_config
from inference_assets.steps.messages import PlanRequest
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows

ROOT = Path(__file__).parents[2]


def own_predictions(rows, name):
    typed = rows.astype({"AttrC": "category"})
    model = mlflow.pyfunc.load_model(f"models:/{name}@champion")
    return model.predict(rows if name == "trend_a" else typed[model.get_raw_model().feature_name()])


def test_the_demo_gives_its_models_own_predictions_and_plans_the_reference(
    spark, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    code, said, _ = command("demo", "--rows", 5000, "--models", 12)
    assert (code, "45 of 45 checks passed" in said) == (0, True)
    mlflow.set_tracking_uri(load_config().mlflow.tracking_uri)
    features = pd.read_parquet(tmp_path / "sample_data/features/RunDate=2026-01-01")
    for product, rows in features.groupby("ProductLine"):
        name = product.lower()
        low, high = (own_predictions(rows, f"demand_{name}_{half}_000") for half in ("low", "high"))
        expected = np.where(rows.AttrB == "low", low, high)
        if product == "A":
            expected = (expected + 0.5 * own_predictions(rows, "trend_a")) / 1.5
        if product == "D":
            own = [
                own_predictions(rows, f"segment_d_{c}") * (c == rows.AttrC) for c in set(rows.AttrC)
            ]
            expected = (expected + 2 * sum(own)) / 3
        got = (
            spark.read.load(str(tmp_path / f"warehouse/predictions_{name}"), "delta")
            .sort("Id")
            .toPandas()
        )
        assert got.Id.tolist() == rows.Id.tolist()
        np.testing.assert_allclose(got.prediction, expected, 1e-9)

    # This is the layouts' part of `plan`, since its rehearsals would take a minute on Spark.
    plan = ask(PlanRequest(config=load_config(), date=DAY, rows=550_000_000, bytes_per_row=2))
    balanced = [f for f in plan["forecasts"] if (f["product"], f["salt"]) == ("D", "balanced")]
    assert [(f["tasks"], f["core_use"] >= 0.95, f["cost"]) for f in balanced] == [
        (840, True, None)
    ] * 2
    assert len(plan["layouts"]) == 7


@pytest.mark.slow
def test_a_range_goes_on_after_a_date_fails_and_is_kept_in_the_history(project, command):
    project.settings["layout"]["scenario"] = "none"
    project.members("models:/not_there@champion", product="B")
    project.write(feature_rows(date=NEXT_DAY))
    state = project.config.state_dir
    dates = ("--date", "2026-01-01", "--to", "2026-01-02")
    code, _, errors = command("run", *dates, "--product", "A", "--config", project.path)
    assert (code, "no rows for 2026-01-01" in errors, "Traceback" in errors) == (1, True, False)
    project.assert_predicted(feature_rows(date=NEXT_DAY))
    with dg.DagsterInstance.from_config(f"{state}/dagster") as history:
        assert history.get_materialized_partitions(dg.AssetKey("predictions_a")) == {"2026-01-02"}


@pytest.mark.slow
def test_compare_reports_every_layout_and_touches_no_live_table(project, command, tmp_path):
    project.settings["products"] = {}
    project.members(project.model, product="<b>$A$")
    project.settings["layout"]["proportional"] = {
        "min_buckets": 2,
        "max_buckets": 8,
        "partitions": 6,
    }
    project.write_parquet(feature_rows(3000, products=("<b>$A$", "<b>$A$", "B", "<b>$A$")))
    options = ("--date", "2026-01-01", "--config", project.path)
    assert project.config.layout.proportional.partitions == 6
    code, said, _ = command("compare", *options, "--rows", 1500, "--output", tmp_path / "page.html")
    assert (code, "differ" in said) == (0, False)
    page = (tmp_path / "page.html").read_text()
    assert 1400 < int(re.search(r"Measured: ([\d,]+) rows", page)[1].replace(",", "")) < 1600
    assert "Forecast: 3,000 rows" in page
    assert "&lt;b&gt;$A$" in page and "<b>$A$" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    skipped = dict(
        re.findall(r"(?s)<td>([a-z_() ]+)</td>(?:(?!</tr>).)*?<td>(\d+ of \d+)</td>", page)
    )
    assert len(skipped) == 6
    assert (skipped["liquid"], skipped["liquid_salted (balanced)"]) == ("0 of 1", "3 of 4")
    assert [path.name for path in (project.folder / "warehouse").iterdir()] == ["_locks"]

    said = command("plan", *options, "--deadline", "1h30m")[1]
    assert "finish in 1.5 h:\n  <b>$A$: 1" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--date", "2025-12-31"], "before start_date"),
        (["run", "--date", "2999-01-01"], "in the future"),
        (["run", "--date", "01/02/2026"], "not a date like"),
        (["run", "--date", "2026-01-02", "--to", "2026-01-01"], "is before --date"),
        (["run", "--date", "2026-01-01", "--product", "a"], "Did you mean 'A'"),
        (["plan", "--date", "2026-01-01", "--deadline", "06:00"], "not a length of time"),
        (["demo"], "your own config"),
    ],
)
def test_a_mistake_exits_with_a_short_message(project, command, arguments, message):
    assert project.config
    code, _, errors = command(*arguments, "--config", project.path)
    assert code and message in errors


def test_the_installed_command_says_when_there_is_no_config(tmp_path):
    program = Path(sys.executable).with_name("inference-assets")
    done = subprocess.run(
        [program, "run", "--date", "2026-01-01"], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"no config file" in done.stderr


def test_the_checkouts_dagster_settings_are_the_packaged_ones():
    packaged = ROOT / "inference_assets/orchestration/dagster.yaml"
    assert (ROOT / "dagster.yaml").read_text() == packaged.read_text()
