import datetime as dt

import dagster as dg
import pandas as pd
import pytest

from inference_assets.errors import ConfigError
from inference_assets.orchestration.graph import build_definitions
from inference_assets_tests.project import NEXT_DAY, feature_rows


def mark_scored(instance, date, product="a"):
    event = dg.AssetMaterialization(f"predictions_{product}", partition=date)
    instance.report_runless_asset_event(event)


def test_nothing_runs_until_it_is_switched_on(project):
    definitions = build_definitions(project.config)
    triggers = [*definitions.schedules, *definitions.sensors]
    assert {each.name: each.default_status.value for each in triggers} == dict.fromkeys(
        ["score_daily", "observe_daily", "score_new_dates"], "STOPPED"
    )


def test_the_schedule_asks_for_its_zones_date_unless_that_is_dealt_with(project, instance):
    project.settings["automation"] = {"at": "5:30", "timezone": "Asia/Tokyo", "days_back": 1}
    project.members(project.model, product="B")
    definitions = build_definitions(project.config)
    schedule = definitions.resolve_schedule_def("score_daily")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 5 * * *", "Asia/Tokyo")

    def tick(time):
        context = dg.build_schedule_context(
            instance,
            dt.datetime.fromisoformat(time),
            repository_def=definitions.get_repository_def(),
        )
        return [request.partition_key for request in schedule.evaluate_tick(context).run_requests]

    assert tick("2025-12-31T20:30Z") == []  # before start_date
    mark_scored(instance, "2026-01-02", "a")
    assert tick("2026-01-02T20:30Z") == ["2026-01-02"]
    mark_scored(instance, "2026-01-02", "b")
    assert tick("2026-01-02T20:30Z") == []

    job = definitions.resolve_job_def("daily")
    run = instance.create_run_for_job(job, tags={"dagster/partition": "2026-01-03"})
    assert tick("2026-01-03T20:30Z") == []
    instance.report_run_failed(run)
    assert tick("2026-01-03T20:30Z") == ["2026-01-03"]


@pytest.fixture
def sense(project, instance):
    """One tick of the sensor: the dates that it asks for, or else why it asks for none."""
    cursor = None

    def tick(stored=None):
        nonlocal cursor
        cursor = stored or cursor
        definitions = build_definitions(project.config)
        with dg.build_sensor_context(
            instance, cursor, definitions=definitions, resources=definitions.resources
        ) as context:
            result = definitions.resolve_sensor_def("score_new_dates").evaluate_tick(context)
        cursor = result.cursor
        return [request.partition_key for request in result.run_requests] or result.skip_message

    return tick


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_the_sensor_asks_once_for_each_date_that_lands(project, sense, run_job):
    def land(*days, year=2026):
        for day in days:
            date = dt.date(year, 1, day)
            project.write_parquet(feature_rows(2, date), str(date))

    land(1, 8, 10)
    land(1, year=2999)
    assert sense() == "Waiting to see that the rows of 2026-01-10 have stopped changing."
    assert sense() == ["2026-01-10"]  # what is older is history, for a backfill
    assert "No date from 2026-01-04 on" in sense()
    land(2, 9, 11, 12, 13)
    assert run_job(date="2026-01-12").success
    assert "Waiting" in sense()
    assert sense() == ["2026-01-09", "2026-01-11", "2026-01-13"]
    assert "No date" in sense()


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_the_sensor_waits_for_a_whole_date_and_asks_again_when_its_rows_change(project, sense):
    rows = feature_rows(30)
    for first in (0, 10, 20):
        project.write(rows[first : first + 10], mode="append")
        assert "Waiting" in sense()
    assert sense() == ["2026-01-01"]
    project.write(feature_rows(30, NEXT_DAY), mode="append")
    assert [sense()[:7], sense()] == ["Waiting", ["2026-01-02"]]
    project.write(pd.concat([rows.assign(x=1.0), feature_rows(30, NEXT_DAY)]))
    assert [sense()[:7], sense(), sense()[:7]] == ["Waiting", ["2026-01-01"], "No date"]


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_cursor_that_only_lists_dates_is_carried_on(project, sense):
    project.write(pd.concat([feature_rows(4), feature_rows(4, NEXT_DAY)]))
    assert [sense('["2026-01-01"]')[:7], sense()] == ["Waiting", ["2026-01-02"]]


@pytest.mark.slow
def test_a_sql_source_gives_a_query_for_its_dates(project, sense):
    project.settings["features"]["source"] = source = {"sql": "rows.sql"}
    assert "Set features.source.dates_sql" in sense()

    (project.folder / "rows.sql").write_text(
        "select 1 as id, 'A' as line, 'low' as half, :run_date as day"
    )
    source["dates_sql"], query = "dates.sql", project.folder / "dates.sql"
    query.write_text("select '2026-01-01' where false")
    assert "No date" in sense()
    query.write_text("values ('2026-01-02'), ('2026-01-01 10:00'), ('2026-01-02'), (null)")
    assert [sense()[:7], sense()] == ["Waiting", ["2026-01-01", "2026-01-02"]]
    query.write_text("select timestamp '2026-01-03 23:59:00' as `the day`;")
    assert [sense()[:7], sense()] == ["Waiting", ["2026-01-03"]]
    query.write_text("select 1, 2")
    with pytest.raises(ConfigError, match="dates_sql returns 2 columns"):
        sense()


def test_the_sensor_says_so_when_the_source_has_no_dates(project, sense):
    del project.settings["features"]["date_column"]
    assert "Set features.date_column" in sense()
