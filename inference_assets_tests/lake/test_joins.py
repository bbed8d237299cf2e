"""The frames' joins, and their way through Python, are the same on both engines."""

import datetime as dt
from decimal import Decimal
from importlib import import_module
from operator import itemgetter, methodcaller

import numpy as np
import pyarrow as pa
import pytest

from inference_assets.errors import DataError
from inference_assets_tests.project import DAY, collected

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

ROWS = pa.table(
    {
        "row id": range(6),
        "a.member": ["x", "x", "y", "x", "y", "y"],
        "a hash": [b"\0a", b"\0a", b"\0a", b"\xff", b"", b""],
        "tags": pa.array([[("k", n)] for n in range(6)], pa.map_(pa.string(), pa.int64())),
    }
)
ANSWERS = pa.table(
    {
        "a.member": ["x", "z", "x", "x"],
        "a hash": [b"\0a", b"\0a", b"\xff", b"unused"],
        "the answer": [
            {"text": "é", "vector": [0.1, None, float("inf")], "is.set": True, "raw": b"\0"},
            {"text": None, "vector": [], "is.set": None, "raw": None},
            None,
            {"text": "", "vector": None, "is.set": False, "raw": b""},
        ],
    }
)


def listed(rows, by="row id"):
    return sorted(collected(rows).to_pylist(), key=itemgetter(by))


def test_every_type_comes_back_from_python_as_it_went(project):
    moment = dt.datetime(2026, 3, 29, 1, 30, 0, 1)
    values = {
        "a.b": pa.array([2**62 + 1, None]),
        "small one": pa.array([-1, None], pa.int8()),
        "single": pa.array([0.1, None], pa.float32()),
        "price": pa.array([Decimal("1.230"), None], pa.decimal128(20, 3)),
        "day": pa.array([DAY, None]),
        "instant": pa.array([moment, None], pa.timestamp("us", "UTC")),
        "local": pa.array([moment, None], pa.timestamp("us")),
        "nested": pa.array([{"x.y": [1.5, None], "raw": b"\0"}, None]),
        "tags": pa.array([[("k", None)], None], pa.map_(pa.string(), pa.bool_())),
    }
    rows = project.frame(pa.table({"row id": [0, 1], **values}))
    types = dict(reversed(rows.types.items()))
    mapped = rows.map_batches(methodcaller("slice", 0), types)
    assert (mapped.columns, mapped.types, listed(mapped)) == (list(types), types, listed(rows))
    twice = rows.map_batches(lambda batch: pa.concat_batches([batch, batch]), types)
    assert listed(twice.select(["row id"])) == [{"row id": n} for n in (0, 0, 1, 1)]
    assert rows.map_batches(methodcaller("slice", 0, 0), types).is_empty()


def test_one_row_is_kept_for_each_key_that_the_other_lacks(project):
    rows, on = project.frame(ROWS), ["a.member", "a hash"]
    missing = rows.unmatched(project.frame(ANSWERS), on)
    first, second = listed(missing)
    assert first == ROWS.to_pylist()[2] and second in ROWS.to_pylist()[4:]
    assert listed(missing.select(["a.member"]), "a.member") == [{"a.member": "y"}] * 2
    assert len(collected(rows.unmatched(None, on))) == 4
    assert rows.unmatched(rows, on).is_empty()


def test_each_row_gets_all_its_matches_and_stays_one_row(project):
    joined = project.frame(ROWS).with_matches(project.frame(ANSWERS), "a hash", "its.answers")
    assert listed(joined.drop("its.answers")) == ROWS.to_pylist()
    found = [row["its.answers"] for row in listed(joined.select(["its.answers", "row id"]))]
    answers = ANSWERS.drop_columns("a hash").to_pylist()
    assert [each and sorted(each, key=itemgetter("a.member")) for each in found] == [
        *[answers[:2]] * 3,
        [answers[2]],
        None,
        None,
    ]


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_rows_keep_their_order_across_batches_that_large_matches_cut(project, monkeypatch):
    monkeypatch.setattr("inference_assets.arrow.joins.BATCH_BYTES", 100_000)
    keys = np.random.default_rng(0).integers(0, 30_000, 100_000)
    known = np.arange(20_000).repeat(np.arange(20_000) % 4)
    rows = project.frame(pa.table({"position": range(len(keys)), "key": keys}))
    other = project.frame(pa.table({"key": known, "twice": 2 * known}))

    joined = collected(rows.with_matches(other, "key", "matches"))
    assert joined["position"].to_pylist() == list(range(len(keys)))
    expected = [[{"twice": 2 * key}] * (key % 4 * (key < 20_000)) or None for key in keys.tolist()]
    assert joined["matches"].to_pylist() == expected

    distinct, firsts = np.unique(keys, return_index=True)
    missing = collected(rows.unmatched(other, ["key"]).select(["position"]))
    assert missing["position"].to_pylist() == sorted(firsts[~np.isin(distinct, known)])


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("second_read", [[2, 1, 3], [1, 2]])
def test_rows_that_change_between_the_two_reads_get_no_match_of_another(project, second_read):
    def changing():
        reads = iter([[1, 2, 3], second_read])
        frame = import_module("inference_assets.arrow.frame").ArrowFrame
        return frame({"key": pa.int64()}, lambda _: iter([pa.record_batch({"key": next(reads)})]))

    other = project.frame(pa.table({"key": [1, 2, 3], "answer": ["a", "b", "c"]}))
    for rows in changing().with_matches(other, "key", "found"), changing().unmatched(None, ["key"]):
        with pytest.raises(DataError, match="changed between two reads"):
            collected(rows)
