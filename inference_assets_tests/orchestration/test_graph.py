import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

from inference_assets.config.loading import load_config
from inference_assets.orchestration.graph import build_definitions
from inference_assets.spark.layouts.scenarios import Balanced
from inference_assets.spark.local_table import LocalTable
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import train_booster

ROOT = Path(__file__).parents[2]


def names(keys):
    return {key.to_user_string() for key in keys}


def test_the_definitions_load_without_spark_or_mlflow():
    script = """
import sys, dagster, pyspark
from inference_assets.definitions import defs
dagster.Definitions.validate_loadable(defs)
print("mlflow" in sys.modules, pyspark.SparkContext._gateway)"""
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=ROOT, text=True).split() == ["False", "None"]


def test_the_sample_has_the_reference_clusters_and_a_daily_job_of_one_scenario():
    definitions = build_definitions(load_config(ROOT / "inference_assets/sample/inference.yaml"))
    clusters = [definitions.resources[f"cluster_{name}"] for name in "abcd"]
    assert [(c.workers, c.cores) for c in clusters] == [(1, 14), (1, 14), (5, 70), (35, 420)]
    everything = names(definitions.resolve_all_asset_keys())
    daily = names(definitions.resolve_job_def("daily").asset_layer.executable_asset_keys)
    other_layouts = {"features_liquid", "features_partitioned", "features_partitioned_salted"}
    assert everything - daily == {"compare", "source", "registry", *other_layouts}
    assert {"sample_rows", "features", "ensemble_d", "predictions_d"} <= daily


def test_no_asset_has_a_backfill_policy_which_would_hide_the_date_from_its_checks(project):
    assets = build_definitions(project.config).resolve_asset_graph().asset_nodes
    assert {asset.backfill_policy for asset in assets} == {None}


def test_a_users_config_has_no_sample(project):
    assert not [
        n
        for n in names(build_definitions(project.config).resolve_all_asset_keys())
        if "sample" in n
    ]


@pytest.mark.slow
def test_later_runs_read_the_version_that_features_pinned(project, run_job):
    project.write(feature_rows(products="A"))
    run_job("features")
    project.write(feature_rows(seed=1, products="A"))
    result = run_job("features_liquid_salted", "ensemble_a", "predictions_a")
    project.assert_predicted(feature_rows(products="A"))
    checks = result.get_asset_check_evaluations()
    assert [(check.passed, check.partition) for check in checks] == [(True, "2026-01-01")] * 13
    assert all(check.target_materialization_data for check in checks)
    ensemble, made = result.asset_materializations_for_node("products")
    assert {ensemble.tags["dagster/data_version"]} == set(project.read("predictions_a").ensemble_id)
    assert made.metadata["dagster/partition_row_count"].value == 300
    assert made.metadata["members"].records[0].data["engine"] == "kernel"

    run_job("features")  # the same keys with other values, which the layout does not have yet
    (failure,) = run_job("predictions_a").get_step_failure_events()
    assert "holds older rows" in failure.step_failure_data.user_failure_data.description


@pytest.mark.slow
def test_a_layout_over_the_cap_is_neither_materialized_nor_scored(project, run_job, monkeypatch):
    project.write(feature_rows(products="A"))
    project.settings["layout"]["max_rows_per_file"] = 100
    replace = LocalTable.replace
    monkeypatch.setattr(
        LocalTable, "replace", lambda *given, **_: replace(*given)
    )  # without the cap
    monkeypatch.setattr(Balanced, "arrange", lambda _, rows, __: rows.coalesce(1))
    result = run_job()
    made = names(event.asset_key for event in result.get_asset_materialization_events())
    assert made == {"features"}  # The ensemble shares the predictions' step, which never starts.
    cap = next(c for c in result.get_asset_check_evaluations() if c.check_name == "files_under_cap")
    assert (cap.passed, cap.severity) == (False, dg.AssetCheckSeverity.ERROR)
    (failure,) = run_job("ensemble_a", "predictions_a").get_step_failure_events()
    assert "the cap is 100" in failure.step_failure_data.user_failure_data.description


def test_only_what_failed_or_changed_is_scored_again(project, run_job, registry):
    def outcomes(**options):
        events = run_job(**options).get_asset_materialization_events()
        return {
            event.asset_key.path[0][-1].upper(): event.materialization.metadata["outcome"].value
            for event in events
            if event.asset_key.path[0].startswith("predictions")
        }

    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows())
    project.members("models:/not_there@champion", product="A")
    project.members(project.model, product="B")
    assert outcomes() == {"B": "scored"}

    project.members(registry.add(train_booster(seed=1)), product="A")
    assert outcomes() == {"A": "scored", "B": "unchanged"}

    project.members(project.model, product="A")
    written = project.table("predictions_b").version
    assert outcomes() == {"A": "scored", "B": "unchanged"}
    assert project.table("predictions_b").version == written
    project.assert_predicted(rows)

    forced = {"ops": {"products": {"config": {"predictions_b": {"force": True}}}}}
    assert outcomes(run_config=forced) == {"A": "unchanged", "B": "scored"}
    project.assert_predicted(rows, "B", "predictions_b")


def test_an_ensemble_is_refreshed_alone_and_the_registry_is_listed_once(
    project, run_job, registry, monkeypatch
):
    page_tokens, search = [], SqlAlchemyStore.search_registered_models
    for product in "AB":
        registry.add(project.booster, f"listed_{product}")
        project.members(f"models:/listed_{product}*@champion", product=product)
    project.write_parquet(feature_rows(20))
    with monkeypatch.context() as patch:
        patch.setattr(
            SqlAlchemyStore,
            "search_registered_models",
            lambda *arguments: page_tokens.append(arguments[-1]) or search(*arguments),
        )
        run_job("ensemble_a", "ensemble_b")
    # A listing starts without a token, and the registry that the tests share may fill many pages.
    assert page_tokens.count(None) == 1
    for product in "AB":
        registry.add(train_booster(seed=1), f"listed_{product}")
    refresh = {"ops": {"products": {"config": {"ensemble_b": {"refresh_models": True}}}}}
    run_job("ensemble_a", "ensemble_b", run_config=refresh)
    pins = project.read("ensembles", ["product", "pin"])[["product", "model_version"]]
    assert pins.to_numpy().tolist() == [["A", "1"], ["B", "1"], ["B", "2"]]
