import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from inference_assets.compute.dispatch import run_step
from inference_assets.errors import ConfigError, DataError
from inference_assets.steps.messages import FeaturesRequest
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows

pytestmark = pytest.mark.both_engines


@pytest.mark.slow_on_spark
def test_files_land_by_date_and_a_later_column_leaves_earlier_dates_alone(project):
    project.write_parquet(feature_rows(), "first")
    first = project.features()
    project.write_parquet(feature_rows(40, NEXT_DAY).assign(**{"new column": 1.0}), "second")
    project.features(NEXT_DAY)
    assert project.features().data_version == first.data_version
    landed = project.read("features")
    assert landed.groupby("day")["new column"].agg(["size", "count"]).to_numpy().tolist() == [
        [300, 0],
        [40, 40],
    ]

    project.write_parquet(feature_rows(seed=1), "first")
    assert project.features().data_version != first.data_version

    (project.folder / "files" / "first.parquet").unlink()
    with pytest.raises(DataError, match="no rows for 2026-01-01"):
        project.features()
    assert len(project.read("features")) == 340


@pytest.mark.slow
@pytest.mark.one_engine
def test_an_earlier_date_is_scored_after_a_later_one_brought_a_column(project):
    later = feature_rows(40, NEXT_DAY).assign(extra=1.0)
    project.write(feature_rows())
    project.lay_out()
    project.write(later, mode="append")
    for date in (NEXT_DAY, DAY):
        project.score(date)
    project.assert_predicted(pd.concat([feature_rows(), later]))


@pytest.mark.slow_on_spark
def test_two_dates_can_create_the_table_at_once(project):
    project.write_parquet(pd.concat([feature_rows(30), feature_rows(20, NEXT_DAY)]))
    requests = [FeaturesRequest(config=project.config, date=date) for date in (DAY, NEXT_DAY)]
    with ThreadPoolExecutor() as pool:
        reports = pool.map(run_step, [project.engine] * 2, requests)
    assert [report.rows for report in reports] == [30, 20]
    assert project.read("features").groupby("day").size().tolist() == [30, 20]


@pytest.mark.one_engine
def test_a_missing_table_is_named(project):
    project.settings["features"]["source"] = {"table": "nowhere"}
    with pytest.raises(DataError, match=r"nowhere.*features\.source"):
        project.features()


@pytest.mark.one_engine
def test_sql_gets_the_date_and_a_source_without_one_is_stamped(project):
    query = "SELECT id, 'A' AS line, 'low' AS half, day(:run_date) AS x FROM range(3);\n"
    (project.folder / "features.sql").write_text(query, "utf-8-sig")
    project.settings["features"] |= {"source": {"sql": "features.sql"}, "date_column": None}
    project.features(NEXT_DAY)
    assert project.read("features")[["x", "RunDate"]].to_numpy().tolist() == [[2, NEXT_DAY]] * 3


def test_repeated_keys_and_unconfigured_products_are_reported(project):
    rows = feature_rows(30, products=("A", "B", None))
    project.write(pd.concat([rows, rows[:1]]))
    report = project.features()
    assert (failed(report), report.blockers) == (["keys_unique", "rows_have_a_product"], [])
    assert '"id":0' in report.checks[0].examples[0]
    assert report.checks[1].metadata["unconfigured_rows"] == 20
    assert not (project.folder / "warehouse" / "features").exists()


@pytest.mark.parametrize(
    "source",
    [
        {"format": "delta", "path": "nowhere"},
        {"format": "parquet", "path": "nowhere"},
        {"format": "csv", "path": "nowhere"},
    ],
)
def test_a_missing_source_is_named(project, source):
    project.settings["features"]["source"] = source
    with pytest.raises(DataError, match=r"nowhere.*features\.source"):
        project.features()


def test_a_source_that_would_be_misread_is_refused(project):
    features = project.settings["features"]
    project.write(
        pd.concat([feature_rows(3), feature_rows(3, NEXT_DAY)]).rename(columns={"day": "RunDate"})
    )
    query = "SELECT id, 'A' AS line, 'low' AS half, 1 / id AS x FROM range(3)"
    (project.folder / "bad.sql").write_text(query)
    for source, message in [
        ({"format": "delta", "path": "source"}, "several dates in RunDate"),
        ({"format": "parquet", "path": "source"}, "is a Delta table"),
        ({"format": "parqet", "path": "."}, "no format 'parqet'.*'parquet'"),
        ({"sql": "bad.sql"}, "DIVIDE_BY_ZERO"),
    ][: 4 if project.spark else 2]:
        features |= {"source": source, "date_column": None}
        with pytest.raises((ConfigError, DataError), match=message):
            project.features()


def test_a_partition_folder_keeps_its_leading_zeros(project):
    project.settings["features"]["source"] = {"format": "parquet", "path": "files"}
    feature_rows(2, products=("007", "12")).to_parquet(
        project.folder / "files", partition_cols=["day", "line"]
    )
    project.features()
    assert project.read("features").line.tolist() == ["007", "12"]


def test_a_table_of_the_users_is_never_landed_on(project):
    project.write(feature_rows(8), to="warehouse/features")
    project.write_parquet(feature_rows(3))
    with pytest.raises(DataError, match="a table that it did not make"):
        project.features()
    assert len(project.read("features")) == 8


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.slow_on_spark
def test_a_time_of_day_is_not_cut_from_a_key_or_an_input(project, registry, as_text):
    rows = feature_rows(4).assign(day=pd.date_range("2026-01-01", periods=4, freq="12h", tz="UTC"))
    rows = rows.drop(3).astype({"day": str} if as_text else {})
    project.write_parquet(rows)
    project.settings["features"]["key"] = ["id", "day"]
    with pytest.raises(DataError, match=r"time of day, which features\.key needs"):
        project.features()
    assert project.features(NEXT_DAY).rows == 1
    project.members(registry.add_function(lambda frame: frame.x, example=rows[["x", "day"]]))
    project.settings["features"]["key"] = ["id"]
    for _ in ("from the source", "from the census"):
        with pytest.raises(DataError, match="time of day, which a member needs"):
            project.pin()
        project.features()


@pytest.mark.slow_on_spark
def test_a_word_among_a_csvs_numbers_stops_only_its_own_date(project):
    path, text = project.folder / "rows.csv", "id,line,half,day,x.y\n1,A,low,2026-01-01,1.50\n"
    path.write_text(text)
    project.settings["features"]["source"] = {"format": "csv", "path": "rows.csv"}
    first = project.features().data_version
    path.write_text(f"{text}2,A,low,2026-01-02,soon\n")
    assert project.features().data_version == first
    with pytest.raises(DataError, match=r"holds 'soon' on this date.*nullValue"):
        project.features(NEXT_DAY)


@pytest.mark.slow
def test_numbers_with_commas_are_warned_of_as_they_first_land_as_text(project):
    (project.folder / "rows.csv").write_text('id,line,half,day,sizes\n1,A,low,2026-01-01,"1,5"\n')
    project.settings["features"]["source"] = {"format": "csv", "path": "rows.csv"}
    (warning,) = project.features().warnings
    assert "options.decimal" in warning
    assert not project.features().warnings
    assert project.read("features").sizes.tolist() == ["1,5"]


@pytest.mark.slow
@pytest.mark.one_engine
def test_a_catalog_table_is_landed_unless_it_is_delta(project):
    for kind, is_landed in (("delta", False), ("parquet", True)):
        project.frame(feature_rows(7)).native.write.format(kind).saveAsTable(
            name := f"rows_as_{kind}"
        )
        project.settings["features"]["source"] = {"table": f"spark_catalog.default.{name}"}
        assert project.features().rows == 7
        assert (project.folder / "warehouse" / "features").exists() == is_landed


@pytest.mark.slow_on_spark
def test_files_land_again_only_when_they_or_their_options_change(project):
    def commits(date=DAY, **fields):
        project.features(date, **fields)
        return project.table("features").version

    project.settings["features"]["source"] = source = {"format": "parquet", "path": "files"}
    feature_rows(8).to_parquet(files := project.folder / "files", partition_cols=["day"])
    assert commits() == commits() == 1
    feature_rows(8, NEXT_DAY).to_parquet(files, partition_cols=["day"])
    assert (commits(NEXT_DAY), commits(), commits(force=True)) == (2, 2, 3)
    source["options"] = {"pathGlobFilter": "*.parquet"}
    assert commits() == 4
    project.table("features").delete("id = 0")
    assert project.features().rows == 8
    feature_rows(2).to_parquet(files, partition_cols=["day"])
    assert project.features().rows == 10


def test_a_table_that_is_made_again_at_the_same_version_is_counted_again(project):
    project.write(feature_rows(8))
    assert project.features().rows == 8
    shutil.rmtree(project.folder / "source")
    project.write(feature_rows(5))
    assert project.features().rows == 5


@pytest.mark.parametrize("is_landed", [False, True])
def test_undated_rows_are_counted_and_text_that_is_no_date_changes_nothing(project, is_landed):
    write = project.write_parquet if is_landed else project.write
    write(feature_rows(4).assign(day=["2026-01-01", None, " ", "2026-01-02"]))
    for report in (project.features(), project.features()):
        assert (report.rows, report.warnings[0][:25]) == (1, "2 source rows have a null")
    write(feature_rows(3).assign(day=["2026-01-01", "2026-01-01", "01/01/2026"]))
    with pytest.raises(DataError, match="holds '01/01/2026'"):
        project.features()
    assert not is_landed or len(project.read("features")) == 1


@pytest.mark.slow_on_spark
def test_rows_with_a_null_product_are_not_blamed_on_the_config(project):
    rows = feature_rows(products="A")
    rows.loc[:9, "line"] = None
    project.write(rows)
    [check] = (check for check in project.features().checks if not check.passed)
    assert check.description.startswith("10 rows are not scored, because their 'line' is null.")
