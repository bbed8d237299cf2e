"""The one step that the products share: each is recorded as it is published, and fails alone."""

import signal
import time
from contextlib import suppress
from threading import Thread

import dagster as dg
import pytest
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run

from inference_assets.compute.resource import INTERRUPTS
from inference_assets.orchestration.graph import build_definitions
from inference_assets.steps.attempts import Attempts
from inference_assets.stopping import is_stopping
from inference_assets_tests.faults.misbehaving import add_misbehaving, version_of
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.ui import wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
ROWS = feature_rows(products=("A", "B", "C"))


@pytest.fixture(autouse=True)
def rows(project):
    project.settings["layout"] = {"scenario": "none", "spread": False}
    project.write(ROWS)


def recorded(instance, name):
    records = instance.fetch_materializations(dg.AssetKey(name), limit=9).records
    return [record.asset_materialization for record in records]


def test_a_quick_product_is_recorded_while_a_slow_one_before_it_scores(
    project, registry, run_job, instance, tmp_path
):
    def slow(frame):
        deadline = time.monotonic() + 120
        while not go_on.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return frame.x

    def release_the_slow_one():
        wait_for(lambda: recorded(instance, "predictions_b"), 120, 0.1)
        go_on.touch()

    go_on = tmp_path / "go on"
    project.members(registry.add_function(slow, output=[0.5]))
    project.members(project.model, product="B")
    Thread(target=release_the_slow_one, daemon=True).start()
    result = run_job()
    made = [event.asset_key.path[0] for event in result.get_asset_materialization_events()]
    assert result.success and made[-2:] == ["predictions_b", "predictions_a"]
    checks = result.get_asset_check_evaluations()
    assert all(
        check.partition == str(DAY) and check.target_materialization_data for check in checks
    )


@pytest.mark.slow
def test_products_whose_models_exit_are_named_and_the_other_is_published(
    project, registry, command, tmp_path
):
    (switch := tmp_path / "misbehave").touch()
    project.members(exits := add_misbehaving(registry, "os._exit", switch, output=[0.5]))
    project.members(
        unloadable := add_misbehaving(registry, "sys.exit", switch, "loading"), product="B"
    )
    project.members(registry.add_function(lambda frame: frame.x), product="C")
    project.save()
    code, said, errors = command("run", "--date", DAY, "--config", project.path)
    assert code == 1 and "predictions_c: done" in said and "predictions_a: failed" in said
    of_b, of_a = (line for line in errors.splitlines() if line.startswith("Error: "))
    assert of_a.startswith("Error: predictions_a: ") and version_of(exits) in of_a
    assert of_b.startswith("Error: ensemble_b: ") and version_of(unloadable) in of_b
    assert project.read("predictions_c").prediction.tolist() == ROWS[ROWS.line == "C"].x.tolist()
    assert not project.table("predictions_a").exists


@pytest.mark.parametrize("trouble", ["a full disk", pytest.param("a stop", marks=pytest.mark.slow)])
def test_what_is_published_is_recorded_whatever_comes_just_after_its_commit(
    project, run_job, instance, monkeypatch, trouble
):
    def add(*_):
        if trouble == "a full disk":
            raise OSError("No space left on device")
        signal.raise_signal(signal.SIGINT)
        wait_for(is_stopping, 10, 0.01)
        raise KeyboardInterrupt

    monkeypatch.setattr(Attempts, "add", add)
    with suppress(*INTERRUPTS):
        assert run_job().success == (trouble == "a full disk")
    (made,) = recorded(instance, "predictions_a")
    assert (
        made.metadata["attempt_id"].value
        == project.table("predictions_a").last_note(DAY).attempt_id
    )
    assert (
        made.partition == str(DAY) and "just after publishing" in made.metadata["warnings"].value[0]
    )
    project.assert_predicted(ROWS)


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_check_is_not_run_without_its_asset(project, instance):
    definitions = build_definitions(project.config)
    checks = dg.AssetSelection.checks_for_assets("predictions_a")
    job = dg.Definitions.merge(
        definitions, dg.Definitions(jobs=[dg.define_asset_job("checks", checks)])
    ).resolve_job_def("checks")
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    (failure,) = result.get_step_failure_events()
    assert "Materialize predictions_a" in failure.step_failure_data.user_failure_data.description


@pytest.mark.slow
@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_teams_asset_can_follow_the_product_that_was_published(project, instance):
    project.members("models:/not_there@champion")
    project.members(project.model, product="B")
    ours = build_definitions(project.config)
    partitions = ours.resolve_assets_def("features").partitions_def
    theirs = [
        dg.asset(name=f"after_{name}", deps=[f"predictions_{name}"], partitions_def=partitions)(
            lambda: None
        )
        for name in "ab"
    ]
    selection = dg.AssetSelection.assets("features", "ensemble_a", "ensemble_b").downstream()
    selection -= dg.AssetSelection.groups("features") - dg.AssetSelection.assets("features")
    job = dg.define_asset_job("all", selection)
    job = dg.Definitions.merge(ours, dg.Definitions(theirs, jobs=[job])).resolve_job_def("all")
    executor = {"step_dependency_config": {"require_upstream_step_success": False}}
    run = instance.create_run_for_job(
        job, run_config={"execution": {"config": executor}}, tags={"dagster/partition": str(DAY)}
    )
    execute_run(InMemoryJob(job), run, instance)
    assert [len(recorded(instance, f"after_{name}")) for name in "ab"] == [0, 1]
