"""Steps on a session that refuses what Databricks' does."""

import datetime as dt
import sys

import pandas as pd
import pyarrow as pa
import pytest

from inference_assets.errors import DataError
from inference_assets.sources.files import file_system, reading
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.layouts.layout import a_task_a_file
from inference_assets.spark.table import SparkTable
from inference_assets_tests.compute.databricks import platform
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.sources.reading import read_day
from inference_assets_tests.traces import files_with


@pytest.fixture
def serverless(spark, monkeypatch):
    platform.as_serverless(spark, monkeypatch.setattr)
    monkeypatch.setattr("inference_assets.spark.session._refused", {})


@pytest.fixture
def table(spark, project):
    project.settings["features"]["source"] = {"table": "governed"}
    yield "governed"
    spark.sql("DROP TABLE IF EXISTS governed")


@pytest.mark.parametrize("ending", ["parquet", "csv", "json"])
def test_a_folders_leading_zeros_stay_without_any_setting(engine, serverless, tmp_path, ending):
    rows = pd.DataFrame({"id": [1], "day": ["2026-01-02"]})
    (folder := tmp_path / "rows" / "Store=007").mkdir(parents=True)
    options = {"orient": "records", "lines": True} if ending == "json" else {"index": False}
    getattr(rows, f"to_{ending}")(folder / f"rows.{ending}", **options)
    assert read_day(engine, format=ending, path=str(folder.parent)) == [{"id": 1, "Store": "007"}]


def test_files_that_differ_still_agree_on_their_folders(engine, tmp_path):
    for store, x in (("007", 1), ("12", 0.5)):
        (folder := tmp_path / "rows" / f"Store={store}").mkdir(parents=True)
        pd.DataFrame({"id": [int(store)], "day": [NEXT_DAY], "x": [x]}).to_parquet(
            folder / "a.parquet"
        )
    rows = read_day(engine, format="parquet", path=str(folder.parent))
    assert [row["Store"] for row in rows] == ["007", "12"]


def test_the_two_settings_for_a_task_a_file_go_together(spark, serverless):
    before = spark.conf.get("spark.sql.files.maxPartitionBytes")
    with a_task_a_file(spark):
        assert spark.conf.get("spark.sql.files.maxPartitionBytes") == before


def test_a_table_that_is_not_delta_is_read_without_a_refresh(project, table, serverless):
    project.frame(feature_rows()).native.write.format("parquet").saveAsTable(table)
    assert project.features().rows == 300


def test_a_filtered_table_is_landed(project, spark, table, monkeypatch):
    project.frame(feature_rows()).native.write.format("delta").saveAsTable(table)
    platform.with_a_row_filter(spark, table, monkeypatch.setattr)
    report = project.features()
    assert (report.rows, report.metadata["table"]) == (300, project.table("features").location)


def test_a_folder_is_dropped_through_dbutils(spark, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.dbutils", platform.dbutils({}, removed := []))
    (folder := tmp_path / "scratch").mkdir()
    for _ in range(2):  # the second time it is gone
        SparkTable(spark, str(folder), tmp_path / "lock").drop()
    assert (removed, folder.exists()) == ([str(folder)] * 2, False)


@pytest.mark.slow
def test_a_table_in_unity_catalog_has_no_statistics_and_is_emptied_before_it_is_dropped(
    spark, tmp_path, monkeypatch, serverless
):
    """As in Unity Catalog, the files of this table outlive its DROP."""
    monkeypatch.setitem(sys.modules, "pyspark.dbutils", platform.dbutils({}, []))
    spark.sql(f"CREATE SCHEMA undroppable LOCATION '{tmp_path}/schema'")
    table = SparkTable(spark, "undroppable.scratch", tmp_path / "lock", in_catalog=True)
    table.append(table.prepare(SparkFrame(spark.sql("SELECT 'Zuleika' AS name"))))
    holding = files_with(["Zuleika"], tmp_path / "schema")
    assert holding and not any("_delta_log" in path for path in holding)
    assert table.cut_log(without_facts=())
    run = type(spark).sql
    with monkeypatch.context() as patch:
        patch.setattr(type(spark), "sql", lambda s, text: "DROP" in text or run(s, text))
        table.drop()
    assert files_with(["Zuleika"], tmp_path / "schema") == {}
    spark.sql("DROP SCHEMA undroppable CASCADE")


def test_python_reads_a_volume_by_either_name_and_says_so_of_other_places(monkeypatch):
    assert file_system("dbfs:/Volumes/c/s/v/a b.jpg")[1] == "/Volumes/c/s/v/a b.jpg"
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    with pytest.raises(DataError, match="only the files in a Volume"), reading("s3://photos"):
        raise OSError("Access denied")


def test_a_first_time_without_a_zone_and_a_new_fields_odd_name_are_let_in(project):
    table, at = project.table("grows"), dt.datetime(2026, 1, 1, 9)
    for row in (
        {"id": 1, "of": {"a": 1}},
        {"id": 2, "at": at},
        {"id": 3, "of": {"a": 1, "b c": 2}},
    ):
        rows = project.frame(pa.Table.from_pylist([row])).native
        rows = rows.withColumn("at", rows["at"].cast("timestamp_ntz")) if "at" in row else rows
        table.append(table.prepare(SparkFrame(rows)))
    assert table.read().native.where("at IS NOT NULL OR of.`b c` = 2").count() == 2


@pytest.mark.slow
def test_a_version_that_delta_refuses_is_replaced_only_by_the_same_rows(
    project, spark, monkeypatch
):
    # A cluster reads through Spark's Delta. Local Spark would read the files, which are all there.
    monkeypatch.setattr("inference_assets.spark.sources.tables.table_at", SparkTable)
    project.settings["layout"]["scenario"], source = "none", f"delta.`{project.folder}/source`"
    project.write(rows := feature_rows())
    census = project.features().metadata["census"]
    project.pin()
    retention = "delta.deletedFileRetentionDuration = 'interval 0 hours'"
    spark.sql(f"ALTER TABLE {source} SET TBLPROPERTIES ({retention})")
    project.upstream_metadata = lambda date: {"census": census}
    project.predict()
    project.assert_predicted(rows)
    project.write(rows.assign(x=0.0))
    with pytest.raises(
        DataError, match=f"can no longer be read, and the latest has other rows for {DAY}"
    ):
        project.predict(force=True)
