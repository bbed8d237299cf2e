import re
import threading
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from inference_assets.errors import DataError
from inference_assets.steps.messages import PredictionsRequest
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster
from inference_assets_tests.ui import wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
PERSON = "m o'neil\\"


@pytest.fixture
def prune(project, command):
    def run(*options, code=0):
        project.save()
        ended, said, errors = command("prune", "--config", project.path, *options)
        assert ended == code, errors
        return said + errors

    return run


def two_dates():
    rows = pd.concat([feature_rows(40, day) for day in (DAY, NEXT_DAY)], ignore_index=True)
    return rows.assign(id=rows.id.map(lambda n: PERSON if n == 4 else f"{'az'[n % 2]}{n}"))


def files(project):
    found = (project.folder / "warehouse").rglob("*")
    return {path: path.stat().st_size for path in found if "_locks" not in path.parts}


def holding(project, person=PERSON):
    paths = [path for path in files(project) if path.is_file()]
    data = [path for path in paths if path.suffix == ".parquet" and "_delta_log" not in path.parts]
    found = [path for path in data if pq.read_table(path).to_pandas().eq(person).any(axis=None)]
    # Of the log, only what commits say of themselves. Statistics keep a file's extremes.
    logs = (path for path in paths if path.suffix == ".json")
    found += [path for path in logs if re.search('"commitInfo".*neil', path.read_text())]
    return {path.relative_to(project.folder / "warehouse").parts[0] for path in found}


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


def test_an_erased_key_leaves_every_file_and_reruns_stay_right(project, prune, monkeypatch):
    monkeypatch.setattr(
        "inference_assets.models.bundle.store.BundleStore.folder_within",
        lambda self, each, *_, **__: self.folder(each),
    )
    rows = two_dates()
    rows.loc[(rows.id == PERSON) & (rows.day == NEXT_DAY), "half"] = "other"
    project.write_parquet(rows)
    project.settings["quality"]["max_rejected_share"] = 0.1
    project.members({"model": project.model, "when": {"half": ["low", "high"]}})
    project.challenge(next=project.model)
    for day in (NEXT_DAY, DAY):
        project.score(day)
        project.challengers(day)
    project.predict(force=True)
    stale = {"census": project.censuses[DAY], "read_back": project.read_backs.get(DAY)}
    assert len(holding(project)) == 5 + bool(project.spark)

    assert "names a whole slice" in prune("--key", "line=A", "--yes", code=1)
    assert "does not identify a row" in prune("--key", "x=1", "--yes", code=1)
    assert "features: 2 rows with the key" in prune("--key", f"id={PERSON}")
    assert "The source is not changed" in prune("--key", f"ID={PERSON}", "--key=id=z1", "--yes")
    assert not holding(project) and not project.read("rejected_a").size
    left = rows[~rows.id.isin([PERSON, "z1"])]
    project.assert_predicted(left[left.half != "other"])

    assert not failed(project.step(PredictionsRequest, product="A", **stale))
    project.write_parquet(left)
    assert not failed(project.score()) and not failed(project.challengers())
    project.assert_predicted(left)
    assert len(project.read("challengers_a")) == len(left[left.line == "A"])


def test_a_run_of_an_earlier_census_does_not_bring_an_erased_row_back(project, prune):
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(20, products="A"))
    project.score()
    project.write(left := rows[rows.id != 7])
    prune("--key", "id=007", "--yes")
    assert not failed(project.step(PredictionsRequest, product="A", census=project.censuses[DAY]))
    project.assert_predicted(left)
    assert len(project.read("../source")) == 19


def test_an_old_version_of_a_source_without_dates_brings_no_erased_row_back(project, prune):
    project.settings["layout"]["scenario"] = "none"
    del project.settings["features"]["date_column"]
    for seed, day in enumerate((DAY, NEXT_DAY)):
        project.write(rows := feature_rows(20, seed=seed, products="A").drop(columns="day"))
        project.score(day)
    project.write(rows[rows.id != 7])
    assert project.score().metadata["outcome"] == "unchanged"
    prune("--key", "id=7", "--yes")
    for step in (project.predict, project.features):
        with pytest.raises(DataError, match="--land-again"):
            step()
    assert not failed(project.score(NEXT_DAY))
    assert len(left := project.read("predictions_a").id) == 38 and 7 not in set(left)


def test_a_pruned_date_of_a_source_without_dates_gets_no_later_rows(project, prune):
    project.settings["layout"]["scenario"] = "none"
    del project.settings["features"]["date_column"]
    for seed, day in enumerate((DAY, NEXT_DAY)):
        project.write_parquet(feature_rows(20, seed=seed, products="A").drop(columns="day"))
        project.score(day)
    prune("--before", NEXT_DAY, "--also", "features", "--yes")
    with pytest.raises(DataError, match="no longer holds the rows of 2026-01-01"):
        project.features()


def test_a_running_date_is_left_alone(project, prune, registry):
    started, go = project.folder / "started", project.folder / "go"

    def waiting(frame):
        if len(frame) > 20:
            started.touch()
            while not go.exists():
                __import__("time").sleep(0.05)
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
