import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from inference_assets.orchestration.graph import build_definitions
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster


def observe(run_job, asset):
    result = run_job(asset, job="observe", date=None)
    assert result.success
    return [
        event.event_specific_data.asset_observation
        for event in result.get_asset_observation_events()
    ]


@pytest.mark.parametrize("format", ["delta", pytest.param("parquet", marks=pytest.mark.slow)])
def test_a_rewritten_date_is_stale_and_an_appended_one_disturbs_no_other(
    project, instance, run_job, format
):
    def write(date, seed=0):
        rows = feature_rows(20, date, seed)
        if format == "parquet":
            return project.write_parquet(rows, str(date))
        writer = project.frame(rows).native.write.option("replaceWhere", f"day = '{date}'")
        writer.save(str(project.folder / "source"), "delta", "overwrite")

    def statuses(*dates):
        """As the UI works them out."""
        graph = build_definitions(project.config).resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return [resolver.get_status(dg.AssetKey("features"), str(date)).value for date in dates]

    write(DAY)
    run_job("features")
    write(NEXT_DAY)
    run_job("features", date=str(NEXT_DAY))
    assert len(observe(run_job, "source")) == 2
    assert statuses(DAY, NEXT_DAY) == ["FRESH", "FRESH"]

    write(DAY, seed=1)
    observe(run_job, "source")
    assert statuses(DAY, NEXT_DAY) == ["STALE", "FRESH"]
    run_job("features")
    assert statuses(DAY) == ["FRESH"]

    write(DAY, seed=2)  # and read by a run before any observation has seen it
    run_job("features")
    assert run_job("source", job="observe").success
    assert statuses(DAY) == ["FRESH"]


def test_the_registry_shows_an_alias_that_moved_since_the_newest_pin(project, registry, run_job):
    project.members(registry.add(train_booster(), "watched"))
    project.members("models:/not_there@champion", product="B")
    project.write_parquet(feature_rows(20))
    run_job("ensemble_a")
    (before,) = observe(run_job, "registry")
    assert before.metadata["models_moved"].value == 0
    assert before.metadata["problems"].value[0].startswith("Product B:")

    registry.add(train_booster(seed=1), "watched")
    (after,) = observe(run_job, "registry")
    assert after.data_version != before.data_version
    assert after.metadata["moved"].value == [
        "A on 2026-01-01: watched is pinned at version 1, and is now 2"
    ]
