"""The hash of a row's inputs, and the form in which an answer is stored."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from inference_assets.models.answers.encoding import decoded, encoded
from inference_assets.models.answers.hashing import input_hashes
from inference_assets.models.pyfunc.finite import unsound_rows
from inference_assets.models.pyfunc.outputs import MAIN_OUTPUT, as_column

NOON = dt.datetime(2026, 1, 1, 12)
DIFFERENT_VALUES = {
    "doubles": pa.array([None, np.nan, 0.0, -0.0, 1.0, np.nextafter(1, 2), np.inf]),
    "longs": pa.array([None, 0, -1, 2**53, 2**53 + 1]),
    "booleans": pa.array([None, False, True]),
    "text": pa.array([None, "", " ", "a", "A", "null", "\0"]),
    "bytes": pa.array([None, b"", b"\0", b"\xff\xff\xff\xff"]),
    "times": pa.array([None, NOON, NOON + dt.timedelta(microseconds=1)]),
    "decimals": pa.array([None, Decimal("0.00"), Decimal("0.01")]),
    "lists": pa.array([None, [], [None], [0.0], [0.0, None], [None, 0.0]]),
    "lists of text": pa.array([["a", "b"], ["ab"], ["ab", ""], ["", "ab"]]),
    "nested lists": pa.array([[[1], [2]], [[1, 2]], [[1, 2], []], [None, [1, 2]], [[]], []]),
    "structs": pa.array([None, {"a": None, "b": None}, {"a": 1, "b": None}, {"a": None, "b": 1}]),
    "maps": pa.array(
        [None, [], [("a", 1)], [("a", None)], [("b", 1)]], pa.map_(pa.string(), pa.int64())
    ),
}


def hashes(**columns):
    return input_hashes(pa.record_batch(columns), tuple((name,) for name in columns)).to_pylist()


@pytest.mark.parametrize("values", DIFFERENT_VALUES.values(), ids=DIFFERENT_VALUES)
def test_a_hash_tells_values_apart_and_ignores_their_place_in_a_batch(values):
    whole = hashes(x=values)

    assert len(set(whole)) == len(values)
    assert [hashes(other=values[row : row + 1])[0] for row in range(len(values))] == whole


def test_a_hash_tells_columns_and_types_apart():
    assert len(set(hashes(a=["ab", "a", None, "ab"], b=["", "b", "ab", None]))) == 4
    assert hashes(x=pa.array([0], pa.int64())) != hashes(x=pa.array([0], pa.float64()))


def test_a_reading_counts_only_where_it_has_a_value():
    rows = pa.record_batch({"x": [7, 7], "text": [None, "007"]})

    without, given = (input_hashes(rows, (("x", name),)).to_pylist() for name in (None, "text"))

    assert given[0] == without[0] == without[1] != given[1]


def test_the_recipe_of_stored_hashes_stays():
    assert (
        hashes(x=[1.5], y=["a"], z=[[1, 2]])[0].hex() == "1dd9bbc96725101dd69eeee7c977d466143794dd"
    )


def read_back(output, count):
    answers = encoded(output, as_column(output, count, "m", None), "m")
    return list(decoded(answers))


@pytest.mark.parametrize(
    "output",
    [
        np.array([0.1, np.nan]),
        np.array([0.1, 3], np.float32),
        np.array([2**60 + 1, -1]),
        np.array([True, False]),
        ["cat", None],
        [NOON, NOON],
        np.array([[0.1, 0.9], [0.2, 0.8]], np.float32),
        pd.DataFrame({"label": ["a", "b"], "score": [0.5, 0.25]}),
    ],
    ids=lambda output: str(as_column(output, 2, "m", None).type),
)
def test_an_answer_comes_back_in_its_own_type(output):
    [(places, values, main)] = read_back(output, 2)

    expected = as_column(output, 2, "m", None)
    assert (places.tolist(), values.type, main) == ([0, 1], expected.type, None)
    assert repr(values.to_pylist()) == repr(expected.to_pylist())


def test_an_answer_keeps_its_main_output():
    frame = pd.DataFrame({"yhat": [1.0], "yhat_lower": [0.0]})
    frame.attrs[MAIN_OUTPUT] = "yhat"

    assert [main for _, _, main in read_back(frame, 1)] == ["yhat"]


def test_a_field_that_a_row_left_out_is_not_taken_for_a_missing_number():
    output = [{"a": 1.0, "b": 2.0}, {"a": 1.0}, {"a": 1.0, "b": None}]
    dtype, unsound = as_column(output, 3, "m", None).type, np.zeros(3, bool)

    for places, values, _ in read_back(output, 3):
        unsound[places] = unsound_rows(values, as_column(values, len(values), "m", dtype), ())

    assert unsound.tolist() == [False, False, True]
