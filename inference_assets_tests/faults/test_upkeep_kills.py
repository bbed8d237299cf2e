"""Kill `rollback` and `prune` at a seeded moment, read the tables, and run the command again."""

import os
import random
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from inference_assets_tests.faults.test_kills import copy_of, wait_for_changes
from inference_assets_tests.project import DAY, NEXT_DAY, Project, engine_on, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.slow, pytest.mark.both_engines]
ROWS = pd.concat([feature_rows(60, day, products="A") for day in (DAY, NEXT_DAY)])
# The command, and how many files each engine is sure to touch in these tables.
COMMANDS = {
    "rollback": (["rollback", "--date", DAY, "--to", NEXT_DAY], {"spark": 8, "arrow": 6}),
    "prune": (
        ["prune", "--yes", "--before", NEXT_DAY, "--also=features", "--also=predictions"],
        {"spark": 16, "arrow": 6},
    ),
    "erase": (["prune", "--yes", "--key", "id=7"], {"spark": 24, "arrow": 10}),
}
TABLES = ["ensembles", "features", "predictions_a"]
POINTS = 3


@pytest.fixture(scope="module")
def promoted(request, shared_registry, tmp_path_factory):
    @cache
    def on(kind):
        folder = tmp_path_factory.mktemp("promoted")
        spark = request.getfixturevalue("spark") if kind == "spark" else None
        project = Project(engine_on(spark, folder), shared_registry, folder / "project")
        project.write_parquet(ROWS)
        for booster in (project.booster, train_booster(seed=1)):
            project.members(shared_registry.add(booster, f"promoted_{kind}"))
            for day in (DAY, NEXT_DAY):
                project.pin(day, refresh_models=True)
                project.score(day)
        return project

    return on


def seen(project):
    """Each table's rows, by date."""
    return {
        (name, day): project.read(name).query("day == @day").to_numpy().tolist()
        for name in TABLES[1:]
        for day in (DAY, NEXT_DAY)
    }


@pytest.mark.parametrize("seed", range(POINTS))
@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_leaves_each_date_whole_and_the_command_ends_it(
    promoted, kind, name, seed, tmp_path, command
):
    project, (arguments, changes) = copy_of(promoted(kind), tmp_path / "struck"), COMMANDS[name]
    project.save()
    arguments, before = [*map(str, arguments), "--config", str(project.path)], seen(project)
    point = 1 + int((seed + random.Random(f"{name} {seed}").random()) / POINTS * changes[kind])
    program = Path(sys.executable).with_name("inference-assets")
    with subprocess.Popen([program, *arguments], start_new_session=True) as process:
        try:
            folders = [project.table(each).location for each in TABLES]
            wait_for_changes(SimpleNamespace(process=process), folders, point, kind == "arrow")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    between = seen(project)

    code, _, errors = command(*arguments)
    assert code == 0, errors
    after = seen(project)
    assert all(between[each] in (before[each], after[each]) for each in between)
    if name == "rollback":
        project.assert_predicted(ROWS)
        return
    left = ROWS[ROWS.id != 7] if name == "erase" else ROWS[ROWS.day == NEXT_DAY]
    for table in TABLES[1:]:
        files = Path(project.table(table).location).glob("day=*/*.parquet")
        on_disk = pd.concat(map(pd.read_parquet, files))
        assert sorted(project.read(table).id) == sorted(on_disk.id) == sorted(left.id)
