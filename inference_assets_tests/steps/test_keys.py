"""An erasure deletes exactly the rows that were named, for keys of every type."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from inference_assets.config.features import Features, Source
from inference_assets.engine.changes import Copy
from inference_assets.engine.table import DateCounts
from inference_assets.errors import DataError
from inference_assets.steps.keys import typed_keys
from inference_assets.steps.pruning.erasing import find_matches
from inference_assets_tests.project import DAY, NEXT_DAY, collected

LONG = 89440000000000000017
NOON = dt.datetime(2026, 1, 1, 12, 0, 0, 1)
TICK = dt.timedelta(microseconds=1)
PAIR = pa.struct({"n": pa.int64(), "tags": pa.list_(pa.string())})
# A column's type, the key as it is typed, its value, and the value that is most like it.
KEYS = {
    "decimal": (pa.decimal128(20, 0), str(LONG), Decimal(LONG), Decimal(LONG - 17)),
    "cents": (pa.decimal128(38, 2), "1.1", Decimal("1.10"), Decimal("1.11")),
    "bigint": (pa.int64(), str(2**53 + 1), 2**53 + 1, 2**53),
    "double": (pa.float64(), "0.30000000000000004", 0.1 + 0.2, 0.3),
    "float": (pa.float32(), "0.1", 0.1, 0.10000001),
    "text": (pa.string(), "o'neil\\ ", "o'neil\\ ", "O'neil\\"),
    "binary": (pa.binary(), "0xfe00", b"\xfe\x00", b"\xff\x00"),
    "boolean": (pa.bool_(), "True", True, False),
    "date": (pa.date32(), str(DAY), DAY, NEXT_DAY),
    "instant": (pa.timestamp("us", "UTC"), "2026-01-01 21:00:00.000001", NOON, NOON - TICK),
    "local": (pa.timestamp("us"), NOON.isoformat(), NOON, NOON - TICK),
    "struct": (PAIR, '{"n": 1, "tags": ["a"]}', {"n": 1, "tags": ["a"]}, {"n": 1, "tags": []}),
}
FEATURES = Features(source=Source(table="t"), key=("id",), date_column="day", timezone="Asia/Tokyo")


def stored(project, rows):
    table = project.table("keyed")
    frame = project.frame(rows)
    if project.spark and "local" in rows.column_names:
        frame = frame.with_columns({"local": Copy("local", pa.timestamp("us"))})
    table.append(table.prepare(frame, partition_by=["day"]))
    return table


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_key_of_every_type_matches_its_own_row_and_not_its_neighbour(project):
    """The first row is the person's. Each other row differs from it in one column."""
    columns = {
        name: pa.array([near if row == name else own for row in [None, *KEYS]], dtype)
        for name, (dtype, _, own, near) in KEYS.items()
    }
    count = len(KEYS) + 1
    table = stored(project, pa.table({**columns, "row": range(count), "day": [DAY] * count}))
    matches = find_matches(table, {name: [KEYS[name][1]] for name in KEYS}, FEATURES)
    assert matches.matched_by_date == {DAY: 1}
    matches.delete()
    assert sorted(collected(table.read())["row"].to_pylist()) == list(range(1, count))


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        (pa.float64(), str(2**53 + 1)),
        (pa.float32(), "16777217"),
        (pa.int8(), "257"),
        (pa.int64(), "7.5"),
        (pa.int64(), "0x7"),
        (pa.int64(), "1_0"),
        (pa.decimal128(5, 2), "1.111"),
        (pa.date32(), "2026-01-01 08:00"),
        (pa.timestamp("us"), "2026-01-01 08:00:00.0000001"),
        (pa.timestamp("us", "UTC"), "2026-10-25 02:30"),  # Berlin's clocks show it twice.
        (PAIR, '{"n": 1, "other": 2}'),
    ],
)
def test_a_value_that_the_column_would_round_matches_nothing(dtype, text):
    assert typed_keys({"id": [text]}, {"id": dtype}, "Europe/Berlin").positions == []


def test_a_number_that_a_spreadsheet_shortened_is_refused():
    with pytest.raises(DataError, match="may have lost digits"):
        typed_keys({"id": ["8.944E+19"]}, {"id": pa.decimal128(20, 0)}, None)


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_keys_of_several_columns_are_matched_as_wholes_on_every_date(project, monkeypatch):
    if not project.spark:
        monkeypatch.setattr("inference_assets.arrow.erasing._ROWS_A_COMMIT", 5)
    rows = [{"a": a, "b": b, "day": day} for day in (DAY, NEXT_DAY) for a in (1, 2) for b in "xy"]
    table = stored(project, pa.Table.from_pylist(rows))
    keys = {"A": ["1", "none", "2", "02", "3"], "b": ["x", "x", "y", "y", "x"]}
    (matches := find_matches(table, keys, FEATURES)).delete()
    left = [(row["a"], row["b"]) for row in collected(table.read()).to_pylist()]
    assert (matches.positions, sorted(left)) == ({0, 2, 3}, [(1, "y")] * 2 + [(2, "x")] * 2)


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_nothing_is_committed_unless_the_count_holds(project):
    table = stored(project, rows := pa.table({"id": [1, 2], "day": [DAY] * 2}))
    matches = find_matches(table, {"id": ["1"]}, FEATURES)
    project.table("keyed").append(project.frame(rows))
    with pytest.raises(DataError, match="after its rows were counted"):
        matches.delete()
    if not project.spark:
        with pytest.raises(DataError, match="2 of 4 rows have the keys now, where 1 of 4"):
            table.erase(matches.keys, "day", {DAY: DateCounts(4, 1)})
    assert len(project.read("keyed")) == 4
