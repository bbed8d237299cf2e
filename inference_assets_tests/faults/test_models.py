"""A model that exits, crashes or hangs fails its own work, by name, and nothing else."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from inference_assets.errors import ModelError
from inference_assets.models.workers import pool
from inference_assets.steps.messages import ExplainRequest
from inference_assets_tests.faults.misbehaving import add_misbehaving, version_of
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.ui import wait_for

slow = partial(pytest.param, marks=pytest.mark.slow)
SAID = {
    "os._exit": "exited",
    "sys.exit": r"ended by SystemExit\(0\)",
    "cancelled": r"ended by CancelledError\(\)",
    "segfault": r"crashed \(Segmentation fault\)",
    "killed": "memory may have run out",
    "hang": "stopped after 8 s .* scoring.timeout_seconds",
}


@pytest.fixture
def switch(tmp_path):
    return tmp_path / "misbehave"


@pytest.fixture
def use(project, registry, switch):
    def use_a_model_that(how, when="predicting", **signature):
        project.settings["layout"] = {"scenario": "none", "spread": False}
        project.members(uri := add_misbehaving(registry, how, switch, when, **signature))
        project.settings["products"]["A"]["scoring"] = {
            "timeout_seconds": 8 if how == "hang" else 90
        }
        project.write(feature_rows(products="A"))
        project.save()
        return version_of(uri)

    return use_a_model_that


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
@pytest.mark.parametrize("how", ["segfault", *map(slow, sorted(SAID.keys() - {"segfault"}))])
def test_a_model_that_ends_its_task_is_named_and_nothing_is_published(project, use, switch, how):
    uri = use(how, output=[0.5])
    switch.touch()
    with pytest.raises(ModelError, match=SAID[how]) as raised:
        project.score()
    assert uri in str(raised.value) and not project.table("predictions_a").exists
    assert has_ended(int(switch.with_suffix(".pid").read_text()))

    switch.unlink()
    project.predict()
    assert project.read("predictions_a").prediction.tolist() == feature_rows().x.tolist()


@pytest.mark.slow
@pytest.mark.both_engines
@pytest.mark.parametrize(
    ("how", "when"), [("sys.exit", "loading"), ("hang", "loading"), ("os._exit", "predicting")]
)
def test_so_is_one_that_is_being_packed_or_asked_for_its_type(project, use, switch, how, when):
    uri = use(how, when)
    switch.touch()
    with pytest.raises(ModelError, match=SAID[how]) as raised:
        project.score()
    assert uri in str(raised.value) and when in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("when", ["loading", "predicting"])
def test_score_and_doctor_fail_when_a_model_exits_with_0(project, use, switch, command, when):
    uri, output = use("os._exit", when), project.folder / "out.csv"
    switch.touch()
    code, _, errors = command(
        "score", project.folder / "source", "--model", uri, "--output", output
    )
    assert (code, f"{uri} was {when}" in errors, output.exists()) == (1, True, False)
    code, said, _ = command("doctor", "--config", project.path)
    assert (code, f"{uri} was {when}" in said) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_explain_survives_a_model_that_crashes(project, use, switch):
    uri = use("segfault")
    project.score()
    switch.touch()
    with pytest.raises(ModelError, match=uri):
        project.step(ExplainRequest, DAY, product="A", keys={"id": ["3"]})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plan", "diagnose"])
def test_the_commands_that_time_models_survive_one_that_crashes(
    project, use, switch, command, name
):
    uri = use("segfault")
    switch.touch()
    code, _, errors = command(name, "--date", DAY, "--config", project.path)
    assert (code, uri in errors) == (1, True)


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_few_rows_go_to_a_worker_that_sees_the_present_variables(project, registry, monkeypatch):
    def predict(frame):
        return [f"{os.getpid()} {os.environ['FLAVOR']}"] * len(frame)

    project.members(registry.add_function(predict))
    project.write(feature_rows(3))
    seen = []
    for flavor in ("sweet", "sour"):
        monkeypatch.setenv("FLAVOR", flavor)
        project.pin()
        project.predict(force=True)
        seen.append(project.read("predictions_a").prediction[0].split())
    (pid, first), (same_pid, second) = seen
    assert (first, second, same_pid) == ("sweet", "sour", pid) and int(pid) != os.getpid()


@pytest.mark.parametrize("kind", ["arrow"])
def test_packed_bare_trees_are_scored_without_a_worker(project, monkeypatch):
    project.write(rows := feature_rows())
    project.pin()
    monkeypatch.setattr(pool, "_borrowed", None)
    project.predict()
    project.assert_predicted(rows)


@pytest.mark.slow
def test_a_product_gets_a_worker_while_another_holds_them_all():
    pool.end_idle_workers()
    is_over = False

    def check_wanted():
        if is_over:
            raise TimeoutError

    with ThreadPoolExecutor(1) as threads:
        slow_job = threads.submit(
            pool.in_a_worker, partial(time.sleep, 3600), "slow", 3600, 1, check_wanted
        )
        wait_for(lambda: pool._slots, 30, 0.05)
        assert pool.in_a_worker(partial(sum, [1, 2]), "quick", 3600) == 3
        is_over = True
    assert isinstance(slow_job.exception(), TimeoutError)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a worker needs the GIL to end.")
def test_a_worker_ends_with_a_parent_that_is_killed_even_while_it_holds_the_gil(switch):
    job = f"import os, ctypes; open({str(switch)!r}, 'w', 1).write(f'{{os.getpid()}}\\n')"
    job += "; ctypes.PyDLL(None).sleep(3600)"
    script = f"""
from functools import partial
from inference_assets.models.workers.pool import in_a_worker
in_a_worker(partial(exec, {job!r}), "owner", 3600)"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            pid = int(wait_for(lambda: switch.exists() and switch.read_text(), 120))
        finally:
            parent.kill()
    wait_for(lambda: has_ended(pid), 5, 0.05)
