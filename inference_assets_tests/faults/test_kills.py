"""The fault harness. Each case strikes a driver at a seeded moment, then runs the date again."""

import os
import random
import resource
import shutil
import signal
import time
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd
import psutil
import pytest

from inference_assets_tests.driver import Driver
from inference_assets_tests.project import DAY, NEXT_DAY, Project, engine_on, feature_rows

STAGING = "scratch_staging_a_20260101"
# The step that runs, the tables to watch, and how many files each engine is sure to touch in them.
PHASES = {
    "layout": ("layout", ["features_liquid_salted"], {"spark": 16}),
    "scoring": ("predictions", [STAGING], {"spark": 24, "arrow": 40}),
    "scoring on threads": ("predictions", [STAGING], {"arrow": 40}),
    "scoring in one chunk": ("predictions", [STAGING], {"spark": 12, "arrow": 2}),
    "publishing": ("predictions", ["rejected_a", "predictions_a"], {"spark": 12, "arrow": 4}),
}


def kill_the_driver(driver, chance):
    """With its JVM, as when a machine is lost, or alone, as by the kernel for lack of memory."""
    driver.kill() if chance.random() < 0.5 else driver.process.kill()


def kill_the_python_workers(driver, _):
    """Until the driver gives up: the first may have been idle, or not yet started."""
    process = psutil.Process(driver.process.pid)
    while driver.process.poll() is None:
        for child in process.children(recursive=True):
            # Hadoop starts a `chmod` for each file, and one that has ended must not save a worker.
            with suppress(psutil.Error):
                is_ours = "workers.serving" in " ".join(child.cmdline())
                if is_ours or "pyspark.daemon" in psutil.Process(child.ppid()).cmdline():
                    child.kill()
        driver.process.send_signal(signal.SIGCONT)
        time.sleep(0.02)


def fill_the_disk(driver, _):
    process = psutil.Process(driver.process.pid)
    for writer in [process, *(child for child in process.children() if child.name() == "java")]:
        writer.rlimit(resource.RLIMIT_FSIZE, (0, 0))
    process.resume()


def cases(strike, phases, count, in_ci=()):
    for phase, seed in product(phases, range(count)):
        for kind in PHASES[phase][2]:
            marks = () if (kind, phase, seed) in in_ci else pytest.mark.slow
            yield pytest.param(kind, strike, phase, seed, count, marks=marks)


def rows_of(seed):
    """A few rows have no member, and other ones for each seed."""
    rows = feature_rows(seed=seed, products="A").assign(half="low")
    rows.loc[seed::100, "half"] = "high"
    return rows


def seen_by_a_reader(project, date=DAY):
    attempt = project.table("predictions_a").last_note(date).attempt_id
    rejected = project.read("rejected_a").query(f"attempt_id == '{attempt}'")
    predictions = project.read("predictions_a").query("day == @date")
    return predictions.to_numpy().tolist(), rejected.to_numpy().tolist()


def laid_out(project):
    if not project.spark:
        return None
    return project.read("features_liquid_salted", ["day", "id"]).to_numpy().tolist()


def copy_of(project, folder):
    copy = Project(project.engine, project.registry, folder)
    shutil.copytree(project.folder, folder, dirs_exist_ok=True)
    copy.settings = project.settings
    return copy


@pytest.fixture(scope="module")
def stages(request, shared_registry, tmp_path_factory):
    @cache
    def on(kind):
        folder = tmp_path_factory.mktemp("stages")
        spark = request.getfixturevalue("spark") if kind == "spark" else None
        return three_stages(Project(engine_on(spark, folder), shared_registry, folder / "old"))

    return on


def three_stages(old):
    """A published date whose rows then changed: before the layout, before scoring, and after."""
    folder = old.folder.parent
    old.settings["layout"] |= {"max_rows_per_file": 100, "spread": False}
    old.settings["quality"]["max_rejected_share"] = 0.05
    old.members({"model": old.model, "when": {"half": "low"}})
    other_date = feature_rows(20, NEXT_DAY, products="A").assign(half="low")
    old.write(pd.concat([rows_of(0), other_date]))
    old.score(NEXT_DAY)
    old.score()
    old.write(pd.concat([rows_of(1), other_date]))
    between = copy_of(old, folder / "between")
    between.lay_out() if old.spark else None
    new = copy_of(between, folder / "new")
    new.predict()
    old.assert_predicted(pd.concat([rows_of(0), other_date]).query("half == 'low'"))
    return old, between, new


def wait_for_changes(driver, folders, count, in_steps):
    """Until so many files have come or gone. The driver's own end would be a point missed.

    `in_steps` holds the driver still between looks, as local commits are milliseconds apart.
    After the first change it always is.
    """

    def files():
        return {Path(top, name) for f in folders for top, _, names in os.walk(f) for name in names}

    before, changed = files(), set()
    while len(changed) < count:
        assert driver.process.poll() is None, f"the driver ended after {len(changed)} changes"
        driver.process.send_signal(signal.SIGCONT)
        time.sleep(0.0003 if in_steps else 0.002)
        driver.process.send_signal(signal.SIGSTOP if in_steps else signal.SIGCONT)
        changed |= files() ^ before
        in_steps = in_steps or bool(changed)


@pytest.mark.parametrize(
    ("kind", "strike", "phase", "seed", "of"),
    [
        *cases(kill_the_driver, ["layout", "publishing"], 7, in_ci=[("arrow", "publishing", 2)]),
        *cases(kill_the_driver, ["scoring", "scoring on threads"], 5),
        *cases(kill_the_driver, ["scoring in one chunk"], 2),
        *cases(kill_the_python_workers, ["scoring"], 2),
        *cases(fill_the_disk, ["layout", "scoring", "scoring on threads", "publishing"], 1),
    ],
)
def test_a_reader_sees_a_whole_result_and_the_next_run_ends_it(
    stages, tmp_path, kind, strike, phase, seed, of
):
    old, between, new = stages(kind)
    step, watched, changes = *PHASES[phase][:2], PHASES[phase][2][kind]
    project = copy_of(old if step == "layout" else between, tmp_path / "struck")
    # The points of a phase take one stretch of it each. A file is first written by a scoring task
    # after the few of the table's creation.
    chance, first = random.Random(f"{strike.__name__} {phase} {seed}"), 0
    if strike is not kill_the_driver:
        first, changes = 4 * (phase == "scoring"), changes // 2
    point = first + 1 + int((seed + chance.random()) / of * (changes - first))
    in_chunks, in_workers = phase in ("scoring", "scoring on threads"), phase == "scoring"
    with Driver(NOTHING_IS_SMALL="1" * in_chunks, IN_WORKERS="1" * in_workers) as driver:
        driver.start(project, DAY, [step])
        driver.process.stdin.close()
        folders = [project.table(name).location for name in watched]
        wait_for_changes(driver, folders, point, in_steps=kind == "arrow")
        strike(driver, chance)
        assert driver.finish() is None
    result, layout = seen_by_a_reader(project), laid_out(project)
    assert result in (seen_by_a_reader(old), seen_by_a_reader(new))
    assert layout in (laid_out(old), laid_out(new))

    if step == "layout":
        project.lay_out()
    outcome = project.predict().metadata["outcome"]
    for name in ("predictions_a", "rejected_a"):
        assert project.read(name, ["day", "id"]).equals(new.read(name, ["day", "id"]))
    assert not project.table(STAGING).exists
    seen = "new" if result == seen_by_a_reader(new) else "old"
    print(f"\n{strike.__name__}, {phase}, change {point}: the {seen} result, then {outcome}")


@pytest.mark.slow
@pytest.mark.both_engines
def test_a_kill_at_80_percent_loses_only_the_chunks_in_flight(project, registry):
    calls, rows = project.folder / "calls", feature_rows(185_000, products="A").assign(half="low")

    def counting(frame):
        time.sleep(len(frame) * 3e-4)
        with calls.open("ab") as log:
            log.write(b"." * len(frame))
        return frame.x

    project.settings["layout"]["max_rows_per_file"] = 10_000
    project.write(rows)
    project.members(registry.add_function(counting))
    if project.spark:
        batches = {"spark.sql.execution.arrow.maxRecordsPerBatch": "1000"}
        project.settings["compute"]["spark_config"] |= batches
        assert project.lay_out().metadata["files"] == 20
    project.pin()
    calls.write_bytes(b"")
    with Driver() as driver:
        driver.start(project, DAY, ["predictions"])
        while calls.stat().st_size < 0.8 * len(rows):
            assert driver.process.poll() is None
            time.sleep(0.01)
    calls.write_bytes(b"")
    assert project.predict().metadata["outcome"] == "resumed"
    again = calls.stat().st_size / len(rows)
    print(f"\nKilled at 80%: the next run scored {again:.1%} of the rows")
    assert again <= 0.35
    assert project.read("predictions_a").prediction.tolist() == rows.x.tolist()
