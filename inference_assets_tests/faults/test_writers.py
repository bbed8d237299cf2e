import copy
import datetime as dt
import time
from contextlib import ExitStack

import pandas as pd
import pytest

from inference_assets.config.schema import SCENARIOS
from inference_assets.orchestration.features import layout_name
from inference_assets_tests.driver import Driver
from inference_assets_tests.project import engine_on, feature_rows

DATES = [dt.date(2026, 1, day) for day in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def drivers():
    with ExitStack() as stack:
        yield [stack.enter_context(Driver()) for _ in range(5)]


@pytest.fixture(autouse=True)
def small_heaps(project):
    """Five drivers with the usual heap would take 10 GB beside the tests' own sessions."""
    if project.spark:
        project.settings["compute"]["spark_config"]["spark.driver.memory"] = "600m"


@pytest.mark.parametrize(
    ("kind", "scenario"),
    [*(pytest.param("spark", s, marks=pytest.mark.slow) for s in SCENARIOS), ("arrow", "none")],
)
def test_four_dates_at_once_on_new_tables_and_one_of_them_twice(project, drivers, scenario):
    rows = pd.concat(feature_rows(date=date, seed=date.day) for date in DATES)
    project.write_parquet(rows)
    project.settings["layout"]["scenario"] = scenario
    # The model is packed once here, for another storage, so that no driver starts a worker.
    project.settings["storage"] = "elsewhere"
    project.pin()
    project.settings["storage"] = "warehouse"
    for driver, date in zip(drivers, [*DATES, DATES[0]], strict=True):
        driver.start(project, date)
    assert None not in [driver.finish() for driver in drivers]
    project.assert_predicted(rows)
    for name in {"features", layout_name(scenario)}:
        stored = project.read(name, ["day", "id"])[rows.columns]
        assert stored.to_numpy().tolist() == rows.to_numpy().tolist()
    assert project.read("ensembles", "run_date").run_date.tolist() == DATES


@pytest.mark.slow
def test_a_writer_of_each_engine_loses_nothing(project, drivers):
    dates = [dt.date(2026, 1, day) for day in range(1, 31)]
    rows = pd.concat(feature_rows(30, date, date.day) for date in dates)
    project.write_parquet(rows)
    project.settings["layout"]["scenario"] = "none"
    project.save()
    on_arrow = copy.copy(project)
    on_arrow.settings, on_arrow.path = {**project.settings}, project.folder / "arrow.yaml"
    on_arrow.use(engine_on(None, project.folder))
    spark, arrow = drivers[:2]
    for date in dates[:3]:
        spark.start(project, date)
    # Spark's dates last long enough for Arrow's commits to fall among theirs.
    for date in [*dates[3:], dates[0]]:
        arrow.start(on_arrow, date)
        assert arrow.finish() is not None
        time.sleep(1)
    assert None not in [spark.finish() for _ in dates[:3]]
    for reader in (project, on_arrow):
        reader.assert_predicted(rows)
        assert len(reader.read("features")) == len(rows)
        assert reader.read("ensembles", "run_date").run_date.tolist() == dates
