"""Spreading on real scans. The members' costs are given, so that no test depends on a clock."""

import time

import numpy as np
import pytest
from pyspark.sql import functions as F

from inference_assets import load_ensemble
from inference_assets.lake.tally import tally
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.timing import time_routes
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.scoring import chunking, spreading
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import train_booster

SLOTS = 8


@pytest.fixture
def spread(spark, registry, tmp_path):
    """The predicted work of each task after spreading, where a `high` row costs 21 times more."""
    members = [
        registry.add(train_booster()),
        {"model": registry.add(train_booster(seed=1)), "when": {"half": "high"}},
    ]
    ensemble = load_ensemble(members)

    def task_work(files):
        for number, rows in enumerate(files):
            rows.to_parquet(tmp_path / f"{number}.parquet")
        rows = spark.read.parquet(*map(str, tmp_path.glob("*.parquet")))
        seen = spreading.survey(rows, ensemble)
        seconds = seen.row_seconds(ensemble, [1e-3, 2e-2])
        loads = seen.by_task(seen.rows), seen.by_task(seen.rows * seconds)
        tasks = spreading.tasks_if_spread(*loads, SLOTS, RowCosts(len(rows.columns)), cap=10**6)
        placed = spreading.spread(rows, seen, seconds, tasks)
        assert tally(SparkFrame(placed).select(rows.columns)) == tally(SparkFrame(rows))
        work = F.sum(F.when(F.col("half") == "high", 21).otherwise(1))
        return np.array([w for _, w in placed.groupBy(F.spark_partition_id()).agg(work).collect()])

    return task_work


ROWS = feature_rows(30_000)


@pytest.mark.parametrize(
    "files",
    [
        [ROWS],
        [ROWS[ROWS.half == "low"], ROWS[ROWS.half == "high"]],
        [ROWS.assign(id=7, half="high")],
        pytest.param(
            [ROWS[:20_000], *(ROWS[start : start + 5] for start in range(20_000, 30_000, 5))],
            marks=pytest.mark.slow,
        ),
    ],
    ids=["one row group", "a few files", "one hot key", "thousands of tiny files"],
)
def test_a_poor_scan_becomes_tasks_of_equal_work(spread, files):
    work = spread(files)
    assert len(work) == SLOTS
    assert work.max() < 1.1 * work.mean()


@pytest.mark.slow
def test_the_step_spreads_unless_it_is_switched_off(project, monkeypatch, nothing_is_small):
    monkeypatch.setattr(chunking, "time_routes", lambda *_: [1.0])
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows())
    metadata = project.score().metadata
    assert (metadata["outcome"], metadata["tasks"]) == ("spread and scored", 2)
    project.assert_predicted(feature_rows())
    project.settings["layout"]["spread"] = False
    assert project.predict(force=True).metadata["tasks"] == 1


def test_timing_sees_a_slow_member(spark, registry):
    slow = registry.add_function(lambda frame: time.sleep(len(frame) / 500) or frame.x)
    rows = SparkFrame(spark.createDataFrame(feature_rows(64)))
    (seconds,) = time_routes(rows, load_ensemble([slow]))
    assert seconds >= 1 / 500  # a sleep never ends early
