"""`prune` drops the answers that no recent date used, and an erasure takes the person's too."""

import datetime as dt
import hashlib
import shutil
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from inference_assets.engine.table import Table
from inference_assets.lake.answers import ANSWER_PARTITIONS, PROPERTIES
from inference_assets.lake.in_use import in_use
from inference_assets.steps.pruning import step
from inference_assets_tests.project import DAY, NEXT_DAY, collected, feature_rows
from inference_assets_tests.traces import files_with

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
LATER, MUCH_LATER = DAY + dt.timedelta(20), DAY + dt.timedelta(60)


def hash_of(inputs):
    """It is text, so that a search of the files finds it."""
    return hashlib.sha256(inputs.encode()).hexdigest()[:20]


def append(project, name, rows, partition_by):
    table = project.engine.storage(project.config).table(name)
    rows = table.rows_of(pa.Table.from_pylist(rows))
    table.append(table.prepare(rows, partition_by, properties=PROPERTIES))


def store_uses(project, date, inputs_by_id, members=("m1",), days_ago=100):
    used_at = int((time.time() - days_ago * 24 * 3600) * 1e6)
    shared = {"line": "A", "half": "low", "day": date, "_used_at": used_at}
    rows = [
        {"id": id_, **shared, "_member": member, "_input_hash": hash_of(inputs).encode()}
        for id_, inputs in inputs_by_id.items()
        for member in members
    ]
    append(project, "answer_uses", rows, ["day"])


def store_answers(project, *inputs, member="m1", asked_at=1, failed=False):
    rows = [
        {"_member": member, "_failed": failed, "_input_hash": hash_of(each).encode()}
        | {"_asked_at": asked_at, "answer": {"text": f"{each} at {asked_at}"}}
        for each in inputs
    ]
    append(project, "answers", rows, ANSWER_PARTITIONS)


def answers(project):
    rows = collected(project.table("answers").read()).to_pylist()
    return sorted(row["answer"]["text"] for row in rows)


def traces(project, *inputs):
    texts = [*(f"{each} at" for each in inputs), *map(hash_of, inputs)]
    return files_with(texts, project.folder / "warehouse", project.config.state_dir)


def with_dates(project, *dates):
    project.settings["layout"]["scenario"] = "none"
    project.write(pd.concat([feature_rows(8, date) for date in dates], ignore_index=True))


def test_only_the_newest_answers_that_recent_dates_used_are_kept(project, prune):
    with_dates(project, DAY, LATER)
    for date in DAY, LATER:
        project.score(date)
    store_uses(project, DAY, {1: "old", 2: "steady"})
    store_uses(project, LATER, {1: "forced", 2: "steady", 3: "failed"})
    store_answers(project, "old", "steady", "forced", "ownerless")
    store_answers(project, "steady")
    store_answers(project, "steady", member="retired")
    store_answers(project, "forced", asked_at=2)
    store_answers(project, "failed", failed=True)
    before = answers(project)

    with in_use(project.config, LATER):
        assert "no recent date" not in prune("--yes")
    for options in (), ("--yes",):
        assert answers(project) == before
        said = prune(*options)
        assert "answers: 6 rows that no recent date needs" in said
        assert "answer_uses: 2 rows that no recent date needs" in said
    assert answers(project) == ["forced at 2", "steady at 1"]
    assert set(project.read("answer_uses").day) == {LATER}
    assert traces(project, "old", "ownerless") == {}

    def files():
        return sorted(Path(project.table("answers").location).glob("_member=*/*/*.parquet"))

    kept = files()
    assert "no recent date" not in prune("--yes") and files() == kept
    store_answers(project, "failed")
    assert "no recent date" not in prune("--yes") and len(files()) == len(kept) == 1


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_each_product_keeps_the_answers_of_its_own_last_dates(project, prune):
    backfilled, recent = DAY + dt.timedelta(5), LATER - dt.timedelta(1)
    dates = {"seldom": DAY, "old": NEXT_DAY, "backfilled": backfilled}
    dates |= {"recent": recent, "newest": LATER, "killed": MUCH_LATER}
    with_dates(project, *dates.values())
    project.members(project.model, product="B")
    project.score(DAY, "B")
    for name, date in dates.items():
        if name in ("old", "recent", "newest"):
            project.score(date)
        elif name != "seldom":
            project.pin(date)
        store_uses(project, date, {1: name}, days_ago=100 if name == "killed" else 0)
    store_answers(project, *dates)

    def kept_after(*options):
        prune(*options, "--yes")
        return {text.removesuffix(" at 1") for text in answers(project)}

    assert kept_after() == set(dates) - {"old"}
    assert kept_after("--before", MUCH_LATER) == {"seldom", "newest", "killed"}
    del project.settings["products"]["B"]
    assert kept_after() == {"seldom", "newest", "killed"}
    assert kept_after("--before", NEXT_DAY) == {"newest", "killed"}


def with_a_person(project):
    """Person 1 was corrected, and shares a row with 2. Only the uses know of person 77."""
    with_dates(project, DAY)
    project.score()
    store_uses(project, DAY, {1: "mistyped", 3: "other"}, ["m1", "m2"])
    store_uses(project, DAY, {1: "corrected", 3: "other"})
    store_uses(project, NEXT_DAY, {1: "shared", 2: "shared", 77: "blocked"})
    store_answers(project, "mistyped", "corrected", "shared", "other", "blocked", "ownerless")
    store_answers(project, "mistyped", "other", member="m2")
    store_answers(project, "corrected", failed=True)
    return "mistyped", "corrected", "shared", "blocked", "ownerless"


def test_an_erasure_takes_every_answer_that_the_person_used(project, prune):
    inputs = with_a_person(project)
    written = next(project.folder.glob("warehouse/answers/_member=m2/*/*.parquet"))
    for killed in ("killed.parquet", "killed.parquet#1"):
        shutil.copy(written, written.with_name(killed))
    assert traces(project, *inputs)
    for options in (), ("--yes",):
        said = prune("--key=id=1", "--key=id=77", *options)
        assert "answers: 6 rows with the key, 1 rows that" in said and "No row has" not in said
        assert "answer_uses: 5 rows with the key" in said
        assert not any(hash_of(each) in said for each in inputs)
    assert traces(project, *inputs) == {}
    assert answers(project) == ["other at 1"] * 2
    assert set(project.read("answer_uses").id) == {3}
    erasures = project.engine.storage(project.config).erasures
    assert erasures.rows_left(DAY) == {"A": 5} and not erasures.rows_left(NEXT_DAY)

    shutil.rmtree(project.table("answer_uses").location)
    prune("--key=id=3", "--yes")
    assert traces(project, "other") == {} and not answers(project)


@pytest.mark.slow
@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize(
    ("owner", "name"), [(Table, "overwrite"), (Table, "erase"), (step, "remove_traces")]
)
def test_an_erasure_that_is_cut_short_is_finished_by_the_next(
    project, prune, monkeypatch, owner, name
):
    def fail(*_):
        raise OSError("The disk is gone.")

    inputs = with_a_person(project)
    with monkeypatch.context() as patched:
        patched.setattr(owner, name, fail)
        prune("--key=id=1", "--key=id=77", "--yes", code=1)
    prune("--key=id=1", "--key=id=77", "--yes")
    assert traces(project, *inputs) == {} and answers(project) == ["other at 1"] * 2


@pytest.mark.slow
@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_what_a_run_stored_is_erased_after_the_config_has_lost_reuse(project, prune, registry):
    rows = feature_rows(20, products="A").fillna(0.5)
    model = registry.add_function(lambda frame: frame.y * 2, output=rows.y.to_numpy())
    project.settings["layout"]["scenario"] = "none"
    project.members({"model": model, "reuse": True})
    project.write(rows)
    project.score()
    uses = project.read("answer_uses")
    hashed = uses.loc[uses.id == 4, "_input_hash"].item()
    # A search finds a Parquet file's values as Python spells them.
    texts, storage = [repr(hashed), repr(float(rows.y[4] * 2))], project.folder / "warehouse"
    assert texts in files_with(texts, storage / "answers").values()

    project.members(model)
    assert "answers: 1 rows with the key" in prune("--key=id=4", "--key=line=A", "--yes")
    assert files_with(texts, storage, project.config.state_dir) == {}
    assert len(project.read("answers", "_asked_at")) == len(project.read("answer_uses")) == 19
