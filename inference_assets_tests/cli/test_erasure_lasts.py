"""No later run brings an erased person back from what the source held before the erasure."""

import shutil

import pandas as pd
import pytest

from inference_assets.errors import DataError
from inference_assets.steps.messages import PredictionsRequest
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


@pytest.fixture(autouse=True)
def without_a_layout(project):
    project.settings["layout"]["scenario"] = "none"


def let_31_days_pass(project):
    """Delta then cleans the commits, which leaves each table's rows and nothing of its history."""
    for name in ("predictions_a", "rejected_a"):
        table = project.table(name)
        version = table._checkpoint({"delta.appendOnly": "false"}, "")
        for file in project.folder.glob(f"warehouse/{name}/_delta_log/0*"):
            if int(file.name[:20]) < version:
                file.unlink()


def two_dates_of_a_source_without_dates(project):
    del project.settings["features"]["date_column"]
    for seed, day in enumerate((DAY, NEXT_DAY)):
        project.write(rows := feature_rows(20, seed=seed, products="A").drop(columns="day"))
        project.score(day)
    project.write(rows[rows.id != 7])


def assert_that_the_old_version_is_refused(project):
    stale = {"product": "A", "census": project.censuses[DAY], "force": True}
    for step in (project.features, lambda: project.step(PredictionsRequest, **stale)):
        with pytest.raises(DataError, match="--land-again"):
            step()
    assert len(left := project.read("predictions_a").id) == 38 and 7 not in set(left)


def test_an_old_version_of_a_source_without_dates_is_refused_for_good(project, prune):
    two_dates_of_a_source_without_dates(project)
    assert project.score().metadata["outcome"] == "unchanged"
    prune("--key", "id=7", "--yes")
    let_31_days_pass(project)
    assert not failed(project.score(NEXT_DAY))
    assert_that_the_old_version_is_refused(project)
    record = project.read("erasures", "run_date").dropna(subset="run_date")
    assert record[["rows_erased", "rows_left"]].to_numpy().tolist() == [[1, 19]] * 2


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_an_erasure_by_an_earlier_release_is_remembered_too(project):
    from deltalake import CommitProperties, DeltaTable

    two_dates_of_a_source_without_dates(project)
    note = CommitProperties({"userMetadata": "erasure"})
    DeltaTable(project.table("predictions_a").location).delete("id = 7", commit_properties=note)
    project.score(NEXT_DAY)
    let_31_days_pass(project)
    assert_that_the_old_version_is_refused(project)


def test_a_delta_source_that_has_the_person_again_stops_the_date(project, prune, command, registry):
    project.write(rows := feature_rows(20, products="A"))
    project.score()
    project.members(registry.add(train_booster(seed=1)))
    project.score()
    stale = {"product": "A", "census": project.censuses[DAY]}
    prune("--key", "id=007", "--yes")
    let_31_days_pass(project)
    for step in (project.features, lambda: project.step(PredictionsRequest, **stale)):
        with pytest.raises(DataError, match="left 2026-01-01 with 19 rows, but the source has 20"):
            step()
    assert command("rollback", "--date", DAY, "--config", project.path)[0] == 1
    assert 7 not in set(project.read("predictions_a").id)
    project.write(left := rows[rows.id != 7])
    assert command("rollback", "--date", DAY, "--config", project.path)[0] == 0
    project.assert_predicted(left)


def test_old_files_are_not_landed_again(project, prune):
    project.write_parquet(rows := feature_rows(20, products="A"))
    project.score()
    prune("--key", "id=7", "--yes")
    assert "keeps its landed rows" in project.features(force=True).warnings[0]
    project.score()
    project.assert_predicted(left := rows[rows.id != 7])

    project.write_parquet(feature_rows(20, NEXT_DAY, products="A").query("id != 7"), "next")
    with pytest.raises(DataError, match="Remove them from the source"):
        project.features()
    assert len(project.read("features")) == 19

    project.write_parquet(rows := pd.concat([left, feature_rows(23, products="A")[20:]]))
    project.features(land_again=True)
    project.write_parquet(rows)
    project.score()
    project.assert_predicted(rows)


def test_a_source_that_cannot_be_opened_does_not_hold_up_an_erasure(project, prune):
    project.write(rows := feature_rows(20, products="A"))
    project.score()
    shutil.rmtree(project.folder / "source")
    prune("--key", "id=7", "--yes")
    project.assert_predicted(rows[rows.id != 7])
