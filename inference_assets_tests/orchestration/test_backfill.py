"""A backfill as the UI launches it, through `inference-assets dev` and its daemon."""

import datetime as dt
import os
from collections import Counter
from itertools import pairwise

import dagster as dg
import pandas as pd
import pytest

from inference_assets.orchestration.graph import build_definitions
from inference_assets.orchestration.history import open_history
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.ui import Ui, wait_for

DATES = [DAY + dt.timedelta(days) for days in range(int(os.environ.get("BACKFILL_DATES", 30)))]
ASSETS = ["features", "features_liquid_salted", "ensemble_a", "predictions_a"]
LAUNCH = """mutation($backfill: LaunchBackfillParams!) {
  launchPartitionBackfill(backfillParams: $backfill) {
    ... on LaunchBackfillSuccess { backfillId }
    ... on Error { message }
  }
}"""


@pytest.mark.slow
def test_a_backfill_through_the_daemon_records_every_check_on_its_date(project):
    rows = pd.concat(feature_rows(100, date, products="A") for date in DATES)
    rows["id"] = range(len(rows))
    project.write(rows)
    dates = list(map(str, DATES))
    backfill = {"assetSelection": [{"path": [name]} for name in ASSETS], "partitionNames": dates}
    project.save()
    with Ui(project.path) as ui, open_history(project.config) as history:
        launched = ui.ask(LAUNCH, backfill=backfill)["launchPartitionBackfill"]
        assert "backfillId" in launched, launched

        def end_of_the_backfill():
            status = history.get_backfill(launched["backfillId"]).status.value
            return status != "REQUESTED" and status

        assert wait_for(end_of_the_backfill, 300 * (1 + len(dates))) == "COMPLETED_SUCCESS"
        runs = sorted(history.get_run_records(), key=lambda run: run.start_time)
        checks = [
            entry.dagster_event.event_specific_data
            for run in runs
            for entry in history.all_logs(
                run.dagster_run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION
            )
        ]
        graph = build_definitions(project.config).resolve_asset_graph()
        keys = [key for key in graph.asset_check_keys if key.asset_key.path[0] in ASSETS]
        stored = history.event_log_storage.get_asset_check_partition_info(keys)

    assert len(keys) == 15
    expected = [(key, date) for key in keys for date in dates]
    assert Counter((c.asset_check_key, c.partition) for c in checks) == Counter(expected)
    assert {(s.check_key, s.partition_key): s.latest_execution_status.value for s in stored} == (
        dict.fromkeys(expected, "SUCCEEDED")
    )
    assert len(runs) == len(dates)
    assert all(one.end_time <= later.start_time for one, later in pairwise(runs))
    project.assert_predicted(rows)
    print(f"{(runs[-1].end_time - runs[0].start_time) / len(runs):.0f} s a date")
