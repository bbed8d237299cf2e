"""How Spark asks members with `reuse` in chunks, and scores the rows with their answers."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from inference_assets.spark.scoring import asking, chunking, scorer
from inference_assets.spark.scoring.asking import paced_chunks
from inference_assets.steps.predictions.staging import Staging
from inference_assets_tests.project import NEXT_DAY, failed, feature_rows


def chunks_of(first_share, work_seconds, commit_seconds, loading_seconds=0):
    """Return each chunk's share of the questions, and how many of the chunks ran alone."""
    alone = []

    def timed(start, stop):
        alone.append((start, stop))
        return (stop - start) * work_seconds + commit_seconds + (0 if start else loading_seconds)

    rest = paced_chunks(first_share, timed)
    chunks = [*alone, *rest]
    assert (chunks[0][0], chunks[-1][1]) == (0, 1)
    assert all(one[1] == other[0] for one, other in pairwise(chunks))
    return [stop - start for start, stop in chunks], len(alone)


@pytest.mark.parametrize("first_share", [0.7, 1, 40])
def test_a_few_questions_are_one_chunk(first_share):
    assert chunks_of(first_share, 100, 3) == ([1], 1)


@pytest.mark.parametrize(("loading_seconds", "most_chunks"), [(0, 3), (60, 4)])
def test_quick_answers_take_few_commits(loading_seconds, most_chunks):
    assert len(chunks_of(0.05, 2, 3, loading_seconds)[0]) <= most_chunks


def test_a_kill_loses_seconds_of_a_short_run():
    assert max(chunks_of(0.05, 150, 3)[0]) * 150 < 20


def test_a_kill_loses_a_twentieth_of_a_long_run_whose_chunks_overlap():
    assert chunks_of(0.05, 10_000, 10) == (pytest.approx([0.05] * 20), 2)


def noting_its_tasks(registry, path):
    """Add a model that doubles x, and writes the id of its Spark task once for each row."""

    def predict(frame):
        from pyspark import TaskContext

        if task := TaskContext.get():
            with path.open("a") as log:
                log.write(f"{task.taskAttemptId()}\n" * len(frame))
        return 2 * frame.x

    return registry.add_function(predict)


def assert_doubled(project, rows):
    published = project.read("predictions_a", ["day", "id"])
    assert published.id.tolist() == rows.id.tolist()
    np.testing.assert_allclose(published.prediction, 2 * rows.x, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["none", "liquid_salted"])
def test_all_cores_ask_and_score_although_most_rows_are_equal(
    project, registry, billing, tmp_path, scenario
):
    other = noting_its_tasks(registry, tmp_path / "tasks")
    project.members({"model": billing.model(registry), "reuse": True}, other)
    project.settings["layout"]["scenario"] = scenario
    first = feature_rows(3000, products="A")
    first.loc[400:, ["x", "y"]] = 0.5
    second = first.assign(day=NEXT_DAY, x=first.x + (first.id < 12))
    project.write(rows := pd.concat([first, second]))

    assert failed(project.score()) == []
    assert billing.bill() == sorted(set(first.x))
    # Each task of each chunk writes one file.
    files = (project.folder / "warehouse" / "answers").glob("_member=*/*/*.parquet")
    asked = [pq.read_metadata(file).num_rows for file in files]
    assert len(asked) >= 4 and max(asked) < 200
    scored = Counter((tmp_path / "tasks").read_text().split())
    assert max(scored.values()) < 0.6 * len(first)

    assert failed(project.score(NEXT_DAY)) == []
    assert billing.bill() == sorted(second.x[:12])
    assert_doubled(project, rows)


@pytest.mark.slow
def test_asking_and_scoring_both_resume_after_their_last_chunks(
    project, registry, billing, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    def only_the_first_range(job, start, *others):
        return interrupt() if start else real_answers(job, start, *others)

    def only_the_first_chunk(staging, cut, chunk, rows):
        return interrupt if chunk else real_adding(staging, cut, chunk, rows)

    real_answers, real_adding = asking._answers, Staging.adding
    project.members({"model": billing.model(registry), "reuse": True})
    project.settings["layout"] |= {"scenario": "none", "max_rows_per_file": 100}
    project.write(rows := feature_rows(400, products="A"))
    monkeypatch.setattr(chunking, "time_routes", lambda *_: [1.0])
    monkeypatch.setattr(scorer, "_CHUNKS_IN_FLIGHT", 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(asking, "_answers", only_the_first_range)
        project.score()
    before = billing.bill()

    # Chunks that take long do not grow, and so the later ones run side by side.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(asking, "_CHUNK_SECONDS", 0)
        patch.setattr(Staging, "adding", only_the_first_chunk)
        project.predict()
    assert 0 < len(before) < 100 and sorted([*before, *billing.bill()]) == sorted(rows.x)

    metadata = project.predict().metadata
    assert (metadata["outcome"], metadata["chunks"], billing.bill()) == ("resumed", 2, [])
    assert_doubled(project, rows)
