import datetime as dt

import dagster as dg
import pandas as pd
import pytest

from inference_assets.errors import ConfigError
from inference_assets.orchestration.calendar import partitions_of
from inference_assets.orchestration.graph import build_definitions
from inference_assets_tests.project import feature_rows


@pytest.fixture
def kind():
    return "arrow"


def tick(project, instance, name, date):
    definitions = build_definitions(project.config)
    time = dt.datetime.fromisoformat(f"{date}T06:00Z")
    context = dg.build_schedule_context(
        instance, time, repository_def=definitions.get_repository_def()
    )
    requests = definitions.resolve_schedule_def(name).evaluate_tick(context).run_requests
    return [request.partition_key for request in requests]


@pytest.mark.parametrize(
    ("cron", "first"),
    [
        ("30 6 * * MON", ["2026-01-05", "2026-01-12"]),
        ("@monthly", ["2026-01-01", "2026-02-01"]),
        ("0 0 L * *", ["2026-01-31", "2026-02-28"]),
        ("0 0 * * 1-5", ["2026-01-01", "2026-01-02", "2026-01-05"]),
    ],
)
def test_the_partitions_are_the_crons_days(project, cron, first):
    """This fails if DailyPartitionsDefinition stops heeding its undocumented `cron_schedule`."""
    project.settings["dates"] = cron
    assert partitions_of(project.config).get_partition_keys()[: len(first)] == first


@pytest.mark.parametrize("cron", ["0 * * * *", "weekly", "0 0 * * FUN", "0 0 30 2 *"])
def test_another_expression_is_refused(project, cron):
    project.settings["dates"] = cron
    with pytest.raises(ConfigError, match=r"dates: .* is no cron expression"):
        partitions_of(project.config)


def test_a_range_runs_only_the_dates_and_a_missing_one_fails(project, command, instance):
    project.settings["dates"] = "0 0 * * MON"
    rows = pd.concat([feature_rows(9, dt.date(2026, 1, day), products="A") for day in (5, 12)])
    project.write(rows)
    project.save()

    def run(first, last):
        dates = "--date", f"2026-01-{first:02}", "--to", f"2026-01-{last:02}"
        return command("run", *dates, "--config", project.path)

    assert run(1, 18)[0] == 0
    project.assert_predicted(rows)
    code, _, said = run(13, 19)
    assert code == 1 and "no rows for 2026-01-19" in said
    code, _, said = run(6, 6)
    assert code == 1 and "The nearest: 2026-01-05, 2026-01-12" in said
    ticks = [tick(project, instance, "score_daily", f"2026-01-{day}") for day in (19, 20)]
    assert ticks == [["2026-01-19"], []]


def test_a_scored_date_is_evaluated_once_its_labels_are_due(project, instance):
    source = {"format": "delta", "path": "late"}
    project.settings["labels"] = {"source": source, "column": "truth", "delay_days": 3}
    made = {"predictions_a": ["01", "02", "03", "04"], "evaluation_a": ["02"]}
    for asset, days in made.items():
        for day in days:
            event = dg.AssetMaterialization(asset, partition=f"2026-01-{day}")
            instance.report_runless_asset_event(event)
    assert tick(project, instance, "evaluate_daily", "2026-01-03") == []
    assert tick(project, instance, "evaluate_daily", "2026-01-06") == ["2026-01-01", "2026-01-03"]
    assert tick(project, instance, "evaluate_daily", "2026-01-13") == ["2026-01-04"]
