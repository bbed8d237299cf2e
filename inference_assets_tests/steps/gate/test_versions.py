"""A date's model versions change only when someone asks, and never without a word."""

import shutil

import pandas as pd
import pytest
from deltalake import DeltaTable

from inference_assets.errors import DataError
from inference_assets.steps import messages
from inference_assets_tests.project import NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


@pytest.fixture
def promote(project, registry, request):
    """Registers the next version of a model, whose name is this test's own."""
    project.settings["layout"]["scenario"] = "none"
    project.write(pd.concat([feature_rows(40), feature_rows(40, NEXT_DAY)]))
    prefix = f"{abs(hash(request.node.name))}"
    return lambda name: registry.add(train_booster(), f"{name}_{prefix}")


def versions(report):
    return [member["model"].rsplit("/", 1)[1] for member in report.metadata["members"]]


def test_a_published_date_whose_pins_are_gone_stops(project, promote):
    project.members(promote("demand"))
    project.score()
    shutil.rmtree(project.folder / "warehouse" / "ensembles")
    assert project.score().metadata["outcome"] == "unchanged"  # The alias has not moved.
    DeltaTable(project.folder / "warehouse" / "ensembles").delete()
    promote("demand")
    with pytest.raises(DataError, match=r"no longer has that pin.*--refresh-models"):
        project.pin()
    assert versions(project.pin(refresh_models=True)) == ["2"]


def test_it_stops_too_if_a_kill_kept_the_date_out_of_attempts(project, promote):
    project.members(promote("demand"))
    project.score()
    project.score(NEXT_DAY)
    for name in ("attempts", "ensembles"):
        DeltaTable(project.folder / "warehouse" / name).delete(f"run_date = '{NEXT_DAY}'")
    promote("demand")
    with pytest.raises(DataError, match="no longer has that pin"):
        project.pin(NEXT_DAY)


def test_changing_one_member_leaves_a_rolled_back_version_as_it_is(project, promote):
    project.members(demand := promote("demand"), trend := promote("trend"))
    first = project.score().metadata["ensemble_id"]
    promote("demand")
    (change,) = project.pin(refresh_models=True).metadata["version_changes"]
    assert change.endswith("is now version 2, and was 1 on 2026-01-01")
    project.step(messages.EnsembleRequest, products=["A"], restored={"A": first})
    promote("trend")
    project.members(demand, {"model": trend, "weight": 3})
    report = project.pin()
    assert (versions(report), report.metadata["members"][1]["weight"]) == (["1", "1"], 3)
    assert "version_changes" not in report.metadata
    project.members(demand, {"model": trend.replace("@champion", "/latest"), "weight": 3})
    assert versions(project.pin()) == ["1", "2"]


def test_an_unchanged_pattern_gains_no_model(project, promote):
    pattern, trend = promote("segment_a").replace("_a_", "_*_"), promote("trend")
    project.members(pattern, trend)
    project.score()
    promote("segment_b")
    project.members(pattern, {"model": trend, "weight": 2})
    assert project.pin().metadata["models"] == 2
    assert project.pin(refresh_models=True).metadata["models"] == 3


def test_a_pin_without_its_members_keeps_its_versions_too(project, promote):
    project.members(demand := promote("demand"), trend := promote("trend"))
    project.score()
    DeltaTable(project.folder / "warehouse" / "ensembles").update({"members": "NULL"})
    promote("demand")
    project.members(demand, {"model": trend, "weight": 3})
    assert versions(project.pin()) == ["1", "1"]


def test_run_prints_a_version_that_differs_from_the_previous_dates(project, promote, command):
    project.members(promote("demand"))
    project.score()
    promote("demand")
    status, printed, _ = command("run", "--date", NEXT_DAY, "--config", project.path)
    assert status == 0 and "is now version 2, and was 1 on 2026-01-01" in printed
