"""Reading a Delta table's files directly gives what `deltalake`'s own reader gives."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from inference_assets.arrow import parquet_file, stream
from inference_assets.arrow.table import ArrowTable
from inference_assets.errors import DataError
from inference_assets_tests.project import DAY, NEXT_DAY, collected

pytestmark = pytest.mark.on_arrow
LATE = dt.datetime(2026, 1, 1, 20, tzinfo=dt.UTC)
ROWS = pa.table(
    {
        "id": [1, 2, 3, 2**53 + 1],
        "a.b c": ["50% a/b=c", "it's", None, "z" * 100],
        "day": [DAY, NEXT_DAY, None, DAY],
        "at": [LATE, LATE - dt.timedelta(hours=12), None, LATE],
        "local": [LATE.replace(tzinfo=None)] * 4,
        "price": [Decimal("1.50"), Decimal("2.25"), None, Decimal("1.50")],
        "is_new": [True, False, None, True],
        "nested": [{"at": LATE, "items": [1.0]}, None, {"at": None, "items": []}, None],
    }
)


def assert_read_alike(location, *selections):
    table = ArrowTable(str(location), zone="Asia/Singapore")
    for select in [lambda rows: rows, *selections]:
        direct, queried = (collected(select(rows)) for rows in (table.read(), table.where("true")))
        assert len(direct) and direct.sort_by("id").equals(queried.sort_by("id"))


@pytest.mark.parametrize(
    "partition_by", [None, ["a.b c", "day"], ["at", "price", "is_new"], ["id"]]
)
def test_partitions_added_columns_and_skipped_files(tmp_path, partition_by):
    for place in range(len(ROWS)):
        rows = ROWS.slice(place, 1)
        if place == 3:
            rows = rows.append_column("later", pa.array([1.5]))
        options = {"mode": "append", "schema_mode": "merge", "partition_by": partition_by}
        write_deltalake(tmp_path / "my rows", rows, **options)
    assert_read_alike(
        tmp_path / "my rows",
        lambda rows: rows.where_date_between("day", DAY, DAY),
        lambda rows: rows.where_date_between("at", NEXT_DAY, NEXT_DAY),
        lambda rows: rows.where_text_equals("id", str(2**53 + 1)),
        lambda rows: rows.where_text_equals("a.b c", "z" * 100),
        lambda rows: rows.where_text_equals("a.b c", "50% a/b=c"),
        lambda rows: rows.where_null("day").select(["id", "later"]),
    )
    rows = ArrowTable(str(tmp_path / "my rows")).read()
    watched, counts = rows.watch_date("day", DAY, refuses_times=False)
    assert (len(collected(watched)), counts()["undated"]) == (2, 1)
    assert sum(map(len, rows.batches([]))) == len(ROWS)


def test_sparks_instants_are_not_taken_for_local_times(tmp_path):
    write_deltalake(tmp_path, rows := ROWS.select(["id", "at", "nested"]))
    (path,) = DeltaTable(tmp_path).file_uris()
    pq.write_table(
        rows.rename_columns(["ID", "at", "nested"]), path, flavor="spark", store_schema=False
    )
    found = collected(ArrowTable(str(tmp_path), zone="Asia/Singapore").read())
    assert found.to_pylist() == rows.to_pylist()


@pytest.mark.parametrize("is_direct", [True, False])
def test_a_batch_is_sized_by_its_bytes_in_memory(tmp_path, monkeypatch, is_direct):
    monkeypatch.setattr(stream, "BATCH_BYTES", 2**20)
    write_deltalake(tmp_path, pa.table({"id": range(3000), "text": ["again " * 1000] * 3000}))
    table = ArrowTable(str(tmp_path))
    rows = table.read() if is_direct else table.where("true")
    batches = [(len(batch), batch.nbytes) for batch in rows.batches()]
    assert sum(count for count, _ in batches) == 3000
    assert max(size for _, size in batches) <= 2**20
    assert len(list(rows.batches(["id"]))) == 1


def test_a_wide_row_group_is_read_in_stripes_whose_rows_stay_together(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_file, "_STRIPE_BYTES", 1)
    monkeypatch.setattr(stream, "BATCH_BYTES", 2**14)
    rows = ROWS.take([0, 1, 2, 3] * 250).set_column(0, "id", pa.array(range(1000)))
    write_deltalake(tmp_path, rows)
    assert_read_alike(tmp_path)


def test_a_missing_file_is_explained_once(tmp_path):
    write_deltalake(tmp_path, ROWS)
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(DataError) as raised:
        collected(ArrowTable(str(tmp_path)).read())
    assert str(raised.value).count("cannot be read") == 1
