import json
import os
import subprocess
import sys
import time
from contextlib import nullcontext

import pandas as pd
import pytest

from inference_assets.advice.forecast import command as forecasting
from inference_assets.advice.forecast import on_spark
from inference_assets.spark.columns import literal_path
from inference_assets.spark.frame import SparkFrame
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows

TELLING_OF_SPARK = """
import atexit, sys
from inference_assets.cli import main
atexit.register(lambda: print("imported PySpark:", "pyspark" in sys.modules, file=sys.stderr))
main()"""


@pytest.fixture
def plan(project, command, monkeypatch):
    monkeypatch.setattr(forecasting, "ROWS_A_CORE", 50)

    def run(*options, date=DAY):
        project.save()
        code, said, errors = command("plan", "--date", date, "--config", project.path, *options)
        assert code == 0, errors
        return json.loads(said) if "--json" in options else said

    return run


def files_in(folder):
    return {path: path.stat().st_mtime for path in folder.rglob("*") if path.is_file()}


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_the_whole_command_is_forecast_and_nothing_is_left_behind(project, plan):
    halves = ({"model": project.model, "when": {"half": half}} for half in ("low", "high"))
    project.members(*halves, product="B")
    # None of these may stop the rehearsal, and its metrics must not be logged.
    project.settings["products"]["A"]["checks"] = {"many": {"aggregate": "count(*) > 1000"}}
    project.settings["features"]["label"] = "x"
    project.settings["quality"]["experiment"] = "of a plan"
    project.write(feature_rows(2000))
    found = plan("--json", "--rows", 3000, "--deadline", "1h")
    whole = found["command"]
    assert (found["rows"], whole["earlier_dates"], whole["shortfalls"]) == (3000, 0, [])
    assert 400 <= whole["sample_rows"] <= 602
    assert whole["seconds"] == pytest.approx(sum(whole["parts"].values()))
    assert (whole["parts"]["layout"] > 0) == (project.config.engine == "spark")
    own = [each for each in found["totals"] if each["scenario"] == project.config.layout.scenario]
    assert own[-1]["seconds"] == pytest.approx(whole["seconds"])
    assert (len(found["layouts"]), found["recommendation"]["workers"]) == (7, {"A": 1, "B": 1})
    state = project.folder / ".inference"
    assert not files_in(project.folder / "warehouse")
    assert not [*(state / "spill").iterdir(), *state.glob("dagster")]
    assert project.registry.client.get_experiment_by_name("of a plan") is None


@pytest.mark.slow
def test_spark_times_the_sources_own_files_if_they_have_enough_rows(spark, tmp_path, monkeypatch):
    folder = tmp_path / "a b=[é] 100%"
    spark.range(0, 1000, 1, 3).write.parquet(str(folder))
    rows = SparkFrame(spark.read.parquet(literal_path(str(folder))))
    assert on_spark.read_seconds(rows, nullcontext) == 0
    monkeypatch.setattr(on_spark, "_FEWEST_ROWS_A_SLOT", 500)
    assert on_spark.read_seconds(rows, nullcontext) > 0


@pytest.mark.parametrize("kind", ["arrow"])
def test_only_an_earlier_date_that_scored_every_row_with_these_models_counts(project, plan):
    project.write(pd.concat([feature_rows(400), feature_rows(400, NEXT_DAY)]))
    project.score()
    stored = files_in(project.folder / "warehouse")
    said = plan("--deadline", "0.001s", date=NEXT_DAY)
    assert "the scoring of 1 earlier date." in said
    assert "not enough" in said and "would miss the deadline" in said
    assert files_in(project.folder / "warehouse") == stored


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_model_off_the_kernel_gets_few_rows_however_many_are_forecast(
    project, registry, plan, tmp_path
):
    def predict(frame, calls=tmp_path / "calls"):
        with calls.open("a") as file:
            print(len(frame), file=file)
        time.sleep(len(frame) / 10_000)  # So the forecast is hours, however quick the machine is.
        return frame["x"].to_numpy()

    paid = registry.add_function(predict)
    project.members(paid, product="B")
    project.challenge(paid=paid, trees=project.model)
    project.write(feature_rows(40_000))
    (tmp_path / "calls").write_text("")
    assert plan("--json", "--rows", 10**9)["command"]["seconds"] > 100
    assert 0 < sum(map(int, (tmp_path / "calls").read_text().split())) < 3000


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_csv_source_in_order_of_product_is_forecast_without_java(project):
    project.members(project.model, product="B")
    (project.folder / "files").mkdir()
    rows = feature_rows(120_000, products=["A"] * 119_990 + ["B"] * 10)
    rows.to_csv(project.folder / "files" / "rows.csv", index=False)
    project.settings["features"]["source"] = {"format": "csv", "path": "files"}
    project.save()
    words = [sys.executable, "-c", TELLING_OF_SPARK, "plan", "--date", str(DAY), "--json"]
    about = {"cwd": project.folder, "env": os.environ | {"PATH": "", "JAVA_HOME": ""}, "text": True}
    ended = subprocess.run(words, capture_output=True, check=False, **about)
    assert (ended.returncode, ended.stderr.splitlines()[-1]) == (0, "imported PySpark: False")
    found = json.loads(ended.stdout)
    assert (found["rows"], found["command"]["sample_rows"]) == (120_000, 120_000)
    assert {each["product"] for each in found["forecasts"]} == {"A", "B"}
