"""When Dagster's daemon finds the predictions late."""

import asyncio
import datetime as dt

import dagster as dg
import pytest
from dagster._core.definitions.freshness_evaluator import FRESHNESS_EVALUATORS_BY_POLICY_TYPE
from dagster._core.loader import LoadingContextForTest
from dagster._core.test_utils import freeze_time

from inference_assets.orchestration.graph import build_definitions

PREDICTIONS = dg.AssetKey("predictions_a")
PARIS = {"at": "06:00", "timezone": "Europe/Paris"}


@pytest.fixture
def kind():
    return "arrow"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def at(time):
    return freeze_time(dt.datetime.fromisoformat(f"2026-{time}+01:00"))


def test_predictions_without_a_time_of_day_are_never_late(project):
    graph = build_definitions(project.config).resolve_asset_graph()
    assert {node.freshness_policy for node in graph.asset_nodes} == {None}


@pytest.mark.parametrize(
    ("dates", "automation", "scored", "in_time", "late"),
    [
        (None, PARIS, "01-05T06:10", "01-06T06:30", "01-06T07:30"),
        (None, PARIS | {"days_back": 1}, "01-05T02:00", "01-06T06:30", "01-06T07:30"),
        (None, PARIS | {"at": "23:30"}, "01-05T23:40", "01-06T23:50", "01-07T01:00"),
        (
            None,
            PARIS | {"at": "00:00", "days_back": 1},
            "01-05T00:10",
            "01-06T00:30",
            "01-06T02:00",
        ),
        ("0 0 * * MON", PARIS, "01-05T06:10", "01-12T06:30", "01-12T07:30"),
        ("0 0 L * *", PARIS, "01-31T06:10", "02-28T06:30", "02-28T07:30"),
        ("0 0 L * *", PARIS | {"days_back": 2}, "03-02T06:10", "04-02T06:30", "04-03T06:00"),
    ],
)
def test_they_are_late_once_the_next_date_is_due(
    project, instance, dates, automation, scored, in_time, late
):
    project.settings |= {"automation": automation} | ({"dates": dates} if dates else {})
    node = build_definitions(project.config).resolve_asset_graph().get(PREDICTIONS)
    evaluator = FRESHNESS_EVALUATORS_BY_POLICY_TYPE[type(node.freshness_policy)]()

    def state(time):
        with at(time):
            return asyncio.run(evaluator.evaluate_freshness(LoadingContextForTest(instance), node))

    with at(scored):
        instance.report_runless_asset_event(dg.AssetMaterialization(PREDICTIONS))
    assert [state(time).value for time in (in_time, late)] == ["PASS", "FAIL"]
