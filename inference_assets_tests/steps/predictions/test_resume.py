from dataclasses import replace
from pathlib import Path

import pytest
from deltalake import DeltaTable

from inference_assets.errors import DataError
from inference_assets.scoring.chunks import Cut
from inference_assets.spark.scoring import chunking, scorer
from inference_assets.steps.predictions import staging
from inference_assets_tests.project import DAY, feature_rows

pytestmark = pytest.mark.both_engines

# Six buckets under a cap of 100, and so three waves.
ROWS = feature_rows(products="A").assign(half="low")


@pytest.fixture
def stop_after_two_chunks(project, monkeypatch, nothing_is_small):
    def interrupt():
        raise KeyboardInterrupt

    def adding(own, cut, chunk, scored):
        return real(own, cut, chunk, scored) if chunk < 2 else interrupt

    def note(own, cut, chunk, ranges):
        """Arrow asks for it when a chunk's files are written, and are about to be committed."""
        return real_note(own, cut, chunk, ranges) if chunk < 2 else interrupt()

    def stop():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(staging.Staging, *("adding", adding) if project.spark else ("note", note))
            patch.setattr(scorer, "_CHUNKS_IN_FLIGHT", 1)
            project.score()

    real, real_note = staging.Staging.adding, staging.Staging.note
    project.settings["layout"]["max_rows_per_file"] = 100
    return stop


def staged_row_count(project):
    """Tasks differ in size and end in any order, so two chunks hold no fixed number of rows."""
    return project.read("scratch_staging_a_20260101").prediction.count()


@pytest.mark.one_engine
def test_a_balanced_layout_resumes_by_bucket_and_reads_only_their_files(
    project, stop_after_two_chunks, monkeypatch
):
    files_read, real = [], chunking.Chunking.rows_of

    def counting(self, chunk):
        files_read.append(len(real(self, chunk).inputFiles()))
        return real(self, chunk)

    project.write(ROWS)
    stop_after_two_chunks()
    monkeypatch.setattr(chunking.Chunking, "rows_of", counting)
    metadata = project.predict().metadata
    assert (metadata["outcome"], metadata["chunks"], files_read) == ("resumed", 3, [2])
    assert 150 < metadata["rows_kept_from_staging"] < 250
    project.assert_predicted(ROWS)
    assert not list((project.folder / "warehouse").glob("scratch*"))


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_arrow_resumes_after_the_rows_that_it_staged(project, stop_after_two_chunks):
    for first in range(0, 600, 50):
        project.write(feature_rows(600)[first : first + 50], mode="append")
    stop_after_two_chunks()
    staged, metadata = staged_row_count(project), project.predict().metadata
    assert metadata["outcome"] == "resumed" and 0 < metadata["rows_kept_from_staging"] == staged
    project.assert_predicted(feature_rows(600))


@pytest.mark.slow_on_spark
@pytest.mark.parametrize("source", ["delta", "parquet", "parquet with a repeated key"])
def test_fewer_cores_keep_the_staged_work(project, stop_after_two_chunks, source, monkeypatch):
    rows = ROWS.assign(id=ROWS.id.clip(1)) if "repeated" in source else ROWS
    project.settings["quality"]["checks"] = {"keys_unique": "warn"}
    project.write(rows) if source == "delta" else project.write_parquet(rows)
    stop_after_two_chunks()
    staged = staged_row_count(project)
    project.settings["compute"]["cores"] = 1
    if project.spark:  # The tests' one session keeps its cores.
        monkeypatch.setattr("inference_assets.spark.layouts.step.task_slots", lambda _: 7)
    else:
        project.engine = type(project.engine)(project.folder / "state", 1)
    if source == "delta":
        project.censuses.clear()  # Without Dagster's history, the features step counts again.
    metadata = project.score().metadata
    assert metadata["outcome"] == "resumed" and 0 < metadata["rows_kept_from_staging"] == staged
    assert sorted(project.read("predictions_a").id) == sorted(rows.id)


@pytest.mark.one_engine
@pytest.mark.slow
def test_spread_rows_resume_by_key_and_only_for_the_same_work(
    project, registry, stop_after_two_chunks, monkeypatch
):
    monkeypatch.setattr(chunking, "time_routes", lambda *_: [1.0])
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(600, seed=1))
    stop_after_two_chunks()
    project.write(feature_rows(600))
    stop_after_two_chunks()
    # Left to itself, this run would neither spread nor make several chunks.
    monkeypatch.setattr(chunking, "time_routes", lambda *_: [0.0])
    metadata = project.predict().metadata
    assert (metadata["outcome"], metadata["chunks"]) == ("resumed", 3)
    project.assert_predicted(feature_rows(600))


@pytest.mark.slow
def test_staging_that_is_damaged_or_from_other_models_is_not_used(
    project, registry, stop_after_two_chunks
):
    project.write(ROWS)
    project.members(registry.add_function(lambda frame: frame.x))
    stop_after_two_chunks()
    project.members(project.model)
    stop_after_two_chunks()
    scratch = project.table("scratch_staging_a_20260101")
    assert not scratch.has_rows("prediction < 3")
    # The interrupted chunk can leave a file that no commit names, whose loss would be no damage.
    committed = DeltaTable(scratch.location).get_add_actions().column("path").to_pylist()
    Path(scratch.location, next(name for name in committed if name.startswith("scored"))).unlink()
    assert project.predict().metadata["rows_kept_from_staging"] == 0
    project.assert_predicted(ROWS)


@pytest.mark.slow
def test_a_creation_that_was_killed_is_made_again(project):
    for name in ("features_liquid_salted", "predictions_a"):
        (log := project.folder / "warehouse" / name / "_delta_log").mkdir(parents=True)
        (log / ".00000000000000000000.json.1234.tmp").touch()
    project.write(ROWS)
    project.score()
    project.assert_predicted(ROWS)


def test_chunks_that_another_machine_staged_are_never_published(project):
    ours = staging.Staging(project.engine.storage(project.config).scratch("ours"), DAY, "our work")
    cut, rows = Cut(by="key", chunks=2), project.frame(ROWS[:1])
    ours.adding(cut, 0, rows)()
    replace(ours, work_id="their work").adding(cut, 1, rows)()
    with pytest.raises(DataError, match="Another run is staging"):
        ours.read()
