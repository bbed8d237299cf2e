import datetime as dt
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
from dagster.components.testing import create_defs_folder_sandbox

from inference_assets import definitions_for, read_predictions
from inference_assets.components import InferenceComponent
from inference_assets.errors import ConfigError, DataError
from inference_assets.orchestration.calendar import today
from inference_assets.orchestration.graph import build_definitions
from inference_assets_tests.project import DAY, feature_rows

ROOT = Path(__file__).parents[2]


@pytest.fixture
def kind():
    return "arrow"


def names_in(definitions):
    graph = definitions.resolve_asset_graph()
    named = [*definitions.jobs, *definitions.schedules, *definitions.sensors]
    pools = {pool for node in graph.asset_nodes for pool in node.pools or ()}
    keys = [*graph.get_all_asset_keys(), *graph.asset_check_keys]
    return {*(each.name for each in named), *definitions.resources, *pools, *keys}


def test_the_example_scores_two_configs_between_its_own_assets(tmp_path, monkeypatch, registry):
    shutil.copytree(ROOT / "examples/team", folder := tmp_path / "team")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("REGISTRY", registry.uri)
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")
    runpy.run_path(str(folder / "train.py"), run_name="__main__")
    defs = runpy.run_path(str(folder / "definitions.py"))["defs"]
    dg.Definitions.validate_loadable(defs)
    wanted = dg.AssetSelection.assets("revenue_at_risk").upstream()
    job = dg.Definitions.merge(defs, dg.Definitions(jobs=[dg.define_asset_job("all", wanted)]))
    result = job.resolve_job_def("all").execute_in_process(partition_key="2026-01-05")
    risk, spend = (read_predictions(folder / f"{n}.yaml", "2026-01-05") for n in ("churn", "spend"))
    (report,) = result.asset_materializations_for_node("revenue_at_risk")
    both = risk.to_pandas().merge(spend.to_pandas(), on="id")
    assert len(both) == 2000
    assert report.metadata["at_risk"].value == pytest.approx(both.prediction_x @ both.prediction_y)
    checks = {each.check_name: each.passed for each in result.get_asset_check_evaluations()}
    assert checks["is_a_probability"] and all(checks.values())
    node = defs.resolve_asset_graph().get(dg.AssetKey(["churn", "predictions_risk"]))
    assert node.metadata["dagster/uri"] == str(folder / "warehouse/churn/predictions_risk")
    with pytest.raises(DataError, match="no predictions for 2026-01-06"):
        read_predictions(folder / "churn.yaml", dt.date(2026, 1, 6))


@pytest.mark.parametrize("compute", ["arrow", "local", "databricks"])
def test_two_prefixes_share_no_name_and_leave_the_teams_executor(project, compute):
    volume = {"volume": "/volume", "cluster": "big"} if compute == "databricks" else {}
    project.settings |= {
        "compute": {"kind": compute, **volume},
        "clusters": {"big": {"workers": 1, "cores": 4, "node_type": "m5.xlarge"}},
        "labels": {"source": {"format": "delta", "path": "late"}, "column": "truth"},
    }
    project.challenge(next=project.model)
    project.save()
    upstream = dg.asset(name="theirs")(lambda: None)
    one, other = (definitions_for(project.path, p, [upstream]) for p in ("a-b", ["team", "c"]))
    assert names_in(one) & names_in(other) == {dg.AssetKey("theirs")}
    theirs = dg.Definitions([upstream], executor=dg.multiprocess_executor)
    dg.Definitions.validate_loadable(merged := dg.Definitions.merge(theirs, one, other))
    daily = merged.resolve_job_def("team__c__daily")
    assert {key.path[0] for key in daily.asset_layer.executable_asset_keys} == {"team"}
    assert ("in_process" in daily.executor_def.name) == (compute != "databricks")
    for prefix in ("a b", "2024"):
        with pytest.raises(ConfigError, match="cannot start a key"):
            definitions_for(project.path, prefix)
    with pytest.raises(ConfigError, match="the same `storage`"):
        definitions_for(shutil.copy(project.path, project.folder / "copy.yaml"), "copy")


def test_without_a_prefix_the_names_are_the_released_ones(project):
    project.settings["compute"] = {"kind": "local"}
    layouts = "partitioned", "partitioned_salted", "liquid", "liquid_salted"
    assets = "source", "registry", "features", "ensemble_a", "predictions_a", "compare"
    found = names_in(build_definitions(project.config))
    assert {each for each in found if not isinstance(each, dg.AssetCheckKey)} == {
        *map(dg.AssetKey, [*assets, *(f"features_{name}" for name in layouts)]),
        *("daily", "observe", "score_daily", "observe_daily", "score_new_dates", "compute"),
        "pyspark",
    }
    assert names_in(definitions_for(project.path)) == found


def test_importing_the_package_imports_no_dagster():
    script = (
        "import sys, inference_assets as i; i.read_predictions; print('dagster' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


class Automation:
    """Ticks, and runs what each asks for, as Dagster's daemon does."""

    def __init__(self, definitions, instance):
        self.definitions, self.instance, self.cursor = definitions, instance, None
        assert self.tick() == {}

    def run(self, keys, date=None):
        job = self.definitions.resolve_implicit_global_asset_job_def()
        keys = list(map(dg.AssetKey.from_user_string, keys))
        about = {"instance": self.instance, "partition_key": date, "raise_on_error": False}
        return job.execute_in_process(asset_selection=keys, **about)

    def tick(self):
        result = dg.evaluate_automation_conditions(
            self.definitions, self.instance, cursor=self.cursor
        )
        self.cursor, asked = result.cursor, {}
        for key in self.definitions.resolve_asset_graph().materializable_asset_keys:
            for date in result.get_requested_partitions(key):
                asked.setdefault(date, set()).add(key.to_user_string())
        return asked


OURS = {"p/features", "p/ensemble_a", "p/predictions_a"}


def test_automation_carries_a_date_through_and_stops_at_a_failed_check(project, instance):
    days, is_sound = dg.DailyPartitionsDefinition("2026-01-01"), [False]
    upstream = dg.asset(name="theirs", partitions_def=days)(lambda: None)

    @dg.asset_check(asset=upstream, blocking=True)
    def sound():
        return dg.AssetCheckResult(passed=is_sound[0])

    follows = dg.AutomationCondition.eager().without(dg.AutomationCondition.in_latest_time_window())
    below = {"deps": [["p", "predictions_a"]], "automation_condition": follows}
    report = dg.asset(name="report", partitions_def=days, **below)(lambda: None)
    project.write(rows := feature_rows(20, products="A"))
    project.settings["products"]["A"]["checks"] = {"never": "prediction < 0"}

    def definitions():
        project.save()
        own = dg.Definitions([upstream, report], asset_checks=[sound])
        return dg.Definitions.merge(own, definitions_for(project.path, "p", [upstream]))

    automation, date = Automation(definitions(), instance), str(DAY)
    automation.run(["theirs"], date)
    assert automation.tick() == {}
    is_sound[0] = True
    automation.run(["theirs"], "2026-01-02")
    (failure,) = automation.run(automation.tick()[date], date).get_step_failure_events()
    assert f"sound of theirs failed for {date}" in failure.step_failure_data.error.message
    assert automation.tick() == {}
    automation.run(["theirs"], date)
    assert automation.tick() == {date: OURS | {"report"}}
    result = automation.run(OURS | {"report"}, date)
    assert not result.success and not instance.get_materialized_partitions(report.key)
    assert automation.tick() == {}

    del project.settings["products"]["A"]["checks"]
    automation.definitions = definitions()
    automation.run(["theirs"], date)
    assert automation.run(automation.tick()[date], date).success
    project.write(feature_rows(20, seed=1, products="A"))
    assert automation.run(["p/source"], date).success  # An observation starts nothing.
    assert instance.get_materialized_partitions(report.key) == {date}
    project.assert_predicted(rows)
    assert automation.tick() == {}


@pytest.mark.parametrize("days_back", [0, 2])
def test_an_upstream_asset_without_dates_starts_one_date(project, instance, days_back):
    project.settings["automation"] = {"days_back": days_back}
    project.save()
    theirs = dg.Definitions([dg.asset(name="theirs")(lambda: None)])
    merged = dg.Definitions.merge(theirs, definitions_for(project.path, "p", ["theirs"]))
    (automation := Automation(merged, instance)).run(["theirs"])
    assert automation.tick() == {str(today() - dt.timedelta(days_back)): OURS}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({"dates": "0 0 * * MON"}, {}), ({}, {"timezone": "Europe/Paris", "hour_offset": 6})],
)
def test_a_daily_upstream_asset_starts_the_date_of_its_key(project, instance, ours, theirs):
    project.settings |= ours
    project.save()
    days = dg.DailyPartitionsDefinition("2026-01-01", **theirs)
    upstream = dg.asset(name="theirs", partitions_def=days)(lambda: None)
    own = dg.Definitions([upstream])
    merged = dg.Definitions.merge(own, definitions_for(project.path, "p", [upstream]))
    dg.Definitions.validate_loadable(merged)
    automation = Automation(merged, instance)
    for date in ("2026-01-05", "2026-01-06"):
        automation.run(["theirs"], date)
    assert automation.tick() == {"2026-01-05": OURS, **({} if ours else {"2026-01-06": OURS})}


def test_a_component_follows_an_asset_whose_partitions_end_a_day_sooner(project, instance):
    project.write(rows := feature_rows(20, products="A"))
    project.save()
    attributes = {"config": str(project.path), "key_prefix": "p", "deps": ["crm/theirs"]}
    contents = {"type": "inference_assets.components.InferenceComponent", "attributes": attributes}
    with create_defs_folder_sandbox() as sandbox:
        folder = sandbox.scaffold_component(InferenceComponent, defs_yaml_contents=contents)
        with sandbox.load_component_and_build_defs(folder) as (_, ours):
            days = dg.DailyPartitionsDefinition("2025-06-01")
            theirs = dg.asset(key=["crm", "theirs"], partitions_def=days)(lambda: None)
            automation = Automation(dg.Definitions.merge(dg.Definitions([theirs]), ours), instance)
            for date in (str(DAY), "2025-12-31", str(today() - dt.timedelta(1))):
                automation.run(["crm/theirs"], date)
                assert automation.tick() == ({date: OURS} if date >= str(DAY) else {})
            assert automation.run(OURS, str(DAY)).success
    project.assert_predicted(rows)
