import errno
import threading
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from inference_assets.errors import DataError
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster
from inference_assets_tests.ui import wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


def two_dates():
    return pd.concat([feature_rows(40, day) for day in (DAY, NEXT_DAY)], ignore_index=True)


def files(project):
    found = (project.folder / "warehouse").rglob("*")
    return {path: path.stat().st_size for path in found if "_locks" not in path.parts}


def test_only_what_is_named_is_deleted_and_a_date_can_be_made_again(project, prune, registry):
    project.write_parquet(rows := two_dates())
    project.members(registry.add(train_booster(seed=1)), product="B")
    project.score(product="B")
    del project.settings["products"]["B"]
    for day in (DAY, NEXT_DAY):
        project.score(day)
    project.write(rows, to="warehouse/predictions_theirs")
    project.write(rows, to="warehouse/scratch_staging_theirs_20251231")
    project.table("scratch_staging_a_20251231").create_scratch(project.table("features").read())
    (mine := Path(project.config.state_dir, "models", "mine")).mkdir()
    (unused := mine.with_name("0123456789abcdef")).mkdir()
    (unused / "model").write_bytes(b"x" * 10**5)

    before, said = files(project), prune("--before", NEXT_DAY)
    assert files(project) == before and unused.exists()
    assert (
        "scratch_staging_a_20251231" in said
        and "left the config: predictions_b, rejected_b." in said
    )
    prune("--before", NEXT_DAY, "--yes")
    assert not unused.exists() and mine.exists()
    assert not (project.folder / "warehouse/scratch_staging_a_20251231").exists()
    if project.spark:
        assert set(project.read("features_liquid_salted").day) == {NEXT_DAY}
        layout = Path(project.table("features_liquid_salted").location)
        assert sum(pq.read_metadata(each).num_rows for each in layout.glob("*.parquet")) == 40
    assert len(project.read("features")) == 80 and len(project.read("ensembles", "pin")) == 3
    project.assert_predicted(rows)
    assert project.score().metadata["outcome"] == "unchanged"

    assert "--also predictions" in prune("--before", NEXT_DAY, "--also", "pins", code=1)
    prune(
        "--before", NEXT_DAY, "--yes", *(f"--also={n}" for n in ("pins", "predictions", "features"))
    )
    project.assert_predicted(rows[rows.day == NEXT_DAY])
    assert set(project.read("features").day) == set(project.read("ensembles", "pin").run_date)
    for theirs in ("predictions_theirs", "scratch_staging_theirs_20251231"):
        assert len(project.read(theirs)) == 80
    assert project.score().metadata["outcome"] == "scored"
    project.assert_predicted(rows)


def test_a_pruned_date_of_a_source_without_dates_gets_no_later_rows(project, prune):
    project.settings["layout"]["scenario"] = "none"
    del project.settings["features"]["date_column"]
    for seed, day in enumerate((DAY, NEXT_DAY)):
        project.write_parquet(feature_rows(20, seed=seed, products="A").drop(columns="day"))
        project.score(day)
    prune("--before", NEXT_DAY, "--also", "features", "--yes")
    with pytest.raises(DataError, match="no longer holds the rows of 2026-01-01"):
        project.features()


def test_what_could_not_be_removed_is_not_reported_as_removed(project, prune, monkeypatch):
    def on_a_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.settings["layout"]["scenario"] = "none"
    project.write_parquet(two_dates())
    project.score()
    for write in ("_delete", "_erase"):
        monkeypatch.setattr(type(project.table("features")), write, on_a_full_disk)
    for options in (["--before", NEXT_DAY, "--also=features"], ["--key", "id=4"]):
        said = prune(*options, "--yes", code=1)
        assert "No space left" in said and "It is not finished" in said
        assert "Removed" not in said and "No row has" not in said
    assert len(project.read("features")) == 40


def test_a_running_date_is_left_alone(project, prune, registry):
    started, go = project.folder / "started", project.folder / "go"

    def waiting(frame):
        # Only the first task waits, since `prune` needs a core of the same Spark session.
        if len(frame) > 20:
            with suppress(FileExistsError):
                started.touch(exist_ok=False)
                while not go.exists():
                    time.sleep(0.05)
        return frame.x

    project.write_parquet(rows := feature_rows(products="A"))
    project.members(registry.add_function(waiting))
    (run := threading.Thread(target=project.score)).start()
    try:
        wait_for(started.exists, 200, 0.05)
        assert "A date is running" in prune("--before", NEXT_DAY, "--also", "features", "--yes")
        assert "nothing was erased" in prune("--key", "id=1", "--yes", code=1)
    finally:
        go.touch()
        run.join()
    assert project.read("predictions_a").prediction.tolist() == rows.x.tolist()
    assert len(project.read("features")) == len(rows)
