import pytest

from inference_assets.engine.notes import Note
from inference_assets.engine.sql import is_date
from inference_assets.errors import DataError
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.storage import table_at
from inference_assets.spark.table import SparkTable
from inference_assets_tests.project import DAY, NEXT_DAY


@pytest.mark.parametrize(
    ("folder", "value"),
    [
        ("a b=é", "id"),
        ("a [b] {c} 100%", "id"),
        ("collated", "cast('a' AS string COLLATE UTF8_BINARY)"),
    ],
)
def test_a_local_table_reads_alike_whether_or_not_deltalake_can_open_it(
    spark, tmp_path, folder, value
):
    table = table_at(spark, str(tmp_path / folder), tmp_path / "lock", is_local=True)
    assert (table.exists, table.notes) == (False, [])
    rows = SparkFrame(spark.range(3).selectExpr(f"{value} AS value"))
    table.create_scratch(rows, first := Note(date=DAY, attempt_id="one"))
    stamp = table.stamp(DAY)
    table.append(rows, second := Note(date=NEXT_DAY, attempt_id="two"))
    assert (table.notes, table.stamp(DAY), table.read().native.count()) == (
        [second, first],
        stamp,
        6,
    )
    table.append(rows)  # as another writer would, who may have touched any date
    assert table.stamp(DAY) != stamp


def dated_rows(spark, date, first, count=3):
    columns = (
        f"DATE '{date}' AS day",
        "id",
        "string(id) AS name",
        "timestamp_micros(id * 1000003 - 4e15::bigint) AS seen",
        "(id / 7)::decimal(20, 3) AS price",
        "named_struct('sizes', array(id, NULL), 'tags', map('k', double('nan'))) AS nested",
    )
    return SparkFrame(spark.range(first, first + count).selectExpr(*columns))


def as_text(rows):
    return rows.types, sorted(rows.native.toJSON().collect())


def test_sparks_delta_reads_what_was_written_without_it(spark, tmp_path):
    table = table_at(spark, str(tmp_path / "t"), tmp_path / "lock", is_local=True)
    for date, first in [(DAY, 0), (NEXT_DAY, 10), (DAY, 20)]:
        rows = table.prepare(dated_rows(spark, date, first), ["day"])
        table.replace(rows, is_date("day", date), Note(date=date, attempt_id=str(first)))
    expected = dated_rows(spark, DAY, 20).union(dated_rows(spark, NEXT_DAY, 10))
    through_delta = SparkTable(spark, table.location, table.lock_file)
    assert as_text(table.read()) == as_text(through_delta.read()) == as_text(expected)
    assert table.notes == through_delta.notes and table.last_note(DAY).attempt_id == "20"
    assert as_text(table.read(1)) == as_text(dated_rows(spark, DAY, 0))
    assert as_text(table.where("day < DATE '2000-01-01'")) == (expected.types, [])

    with pytest.raises(DataError, match="do not belong"):
        table.replace(expected, is_date("day", DAY))
    assert as_text(table.read()) == as_text(expected)


def test_a_local_table_with_deletion_vectors_is_left_to_sparks_delta(spark, tmp_path):
    table = table_at(spark, str(tmp_path / "t"), tmp_path / "lock", is_local=True)
    table.append(table.prepare(dated_rows(spark, DAY, 0, count=8), ["day"]))
    table.execute(f"ALTER TABLE {table.sql} SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    table.delete("id > 0 AND id < 7")
    assert list((tmp_path / "t").glob("deletion_vector*"))
    table.replace(dated_rows(spark, NEXT_DAY, 10, count=1), is_date("day", NEXT_DAY))
    assert sorted(row.id for row in table.read().native.collect()) == [0, 7, 10]
