import pytest

from inference_assets.engine.notes import Note
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.table import SparkTable
from inference_assets_tests.project import DAY, NEXT_DAY


@pytest.mark.parametrize(
    "value", ["id", "cast('a' AS string COLLATE UTF8_BINARY)"], ids=["plain", "collated"]
)
def test_a_local_table_reads_alike_whether_or_not_deltalake_can_open_it(spark, tmp_path, value):
    folder = tmp_path / "a [b] {c} 100%"
    table = SparkTable(spark, str(folder), lock_file=tmp_path / "lock", is_local=True)
    assert (table.exists, table.notes) == (False, [])
    rows = SparkFrame(spark.range(3).selectExpr(f"{value} AS value"))
    table.create_scratch(rows, first := Note(date=DAY, attempt_id="one"))
    stamp = table.stamp(DAY)
    table.append(rows, second := Note(date=NEXT_DAY, attempt_id="two"))
    assert (table.notes, table.stamp(DAY), table.read_scratch().native.count()) == (
        [second, first],
        stamp,
        6,
    )
    table.append(rows)  # as another writer would, who may have touched any date
    assert table.stamp(DAY) != stamp
