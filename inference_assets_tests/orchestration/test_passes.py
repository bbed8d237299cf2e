"""How often a run reads a date's rows, by Spark's own count of the rows that its scans gave."""

import pyarrow.parquet as pq
import pytest

from inference_assets.spark.scoring import scorer
from inference_assets_tests.project import NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster

ROWS = 2000


@pytest.fixture
def passes(spark, run_job, monkeypatch):
    def run_audited(rows, task, files):
        """Spark does not count the files that tasks read by themselves."""
        own_reads.extend(pq.read_metadata(path).num_rows for path in (files.paths if files else ()))
        return real(rows, task, files)

    store = spark._jsparkSession.sharedState().statusStore()
    own_reads, real = [], scorer.run_audited
    monkeypatch.setattr(scorer, "run_audited", run_audited)

    def listed(sequence):
        return [sequence.apply(place) for place in range(sequence.size())]

    def last_execution():
        spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
        executions = store.executionsList()
        return executions.last().executionId() if executions.size() else -1

    def rows_scanned(execution, column):
        values = store.executionMetrics(execution).iterator()
        said = {}
        while values.hasNext():
            pair = values.next()
            said[pair._1()] = pair._2()
        return sum(
            int(said.get(metric.accumulatorId(), "0").replace(",", ""))
            for node in listed(store.planGraph(execution).allNodes())
            if node.name().startswith("Scan parquet") and column in node.desc()
            for metric in listed(node.metrics())
            if metric.name() == "number of output rows"
        )

    def run(column=""):
        first = last_execution() + 1
        own_reads.clear()
        assert run_job().success
        executions = [
            n for n in range(first, last_execution() + 1) if store.execution(n).isDefined()
        ]
        rows = sum(rows_scanned(each, column) for each in executions) + sum(own_reads)
        return round(rows / ROWS, 1)  # less each task's record

    return run


def two_dates(project, products):
    for product in products:
        project.members(
            {"model": project.model, "when": {"half": ["low", "high"]}}, product=product
        )
    return feature_rows(ROWS, products=products), feature_rows(ROWS, NEXT_DAY, products=products)


@pytest.mark.parametrize(
    "products", [pytest.param(("A",), marks=pytest.mark.slow), ("A", "B", "C", "D")], ids=len
)
def test_a_landed_date_takes_seven_passes_and_its_rerun_one(project, passes, products):
    for number, rows in enumerate(dates := two_dates(project, products)):
        project.write_parquet(rows, f"day{number}")
    assert [passes(), passes()] == [7, 1]
    project.assert_predicted(dates[0])
    assert project.table("ensembles").version == 1  # created, and one commit for all the products


@pytest.mark.slow
def test_a_delta_source_without_a_layout_takes_four_or_with_a_survey_five(
    project, passes, nothing_is_small, monkeypatch
):
    # The timing's sample would be all of so few rows.
    monkeypatch.setattr("inference_assets.spark.scoring.chunking.time_routes", lambda *_: [1e-6])
    project.settings["layout"]["scenario"] = "none"
    first, second = two_dates(project, ("A",))
    project.write(first, files=24)
    project.write(second, mode="append")
    assert [passes(), passes()] == [5, 1]
    project.settings["layout"]["spread"] = False
    project.write(first.assign(x=first.x + 1), files=24)
    assert passes() == 4


@pytest.mark.slow
def test_a_challenger_and_a_check_add_no_pass_over_the_features(project, passes, registry):
    project.write(two_dates(project, ("A",))[0])
    project.settings["products"]["A"]["checks"] = {"sane": "prediction > 0"}
    project.challenge(next=registry.add(train_booster(seed=1)))
    assert passes("x#") == 3  # the census, the layout and the staging
    assert len(project.read("challengers_a")) == ROWS
