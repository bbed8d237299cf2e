"""Dates whose files differ in type, zone or content from those that have landed."""

import pandas as pd
import pyarrow as pa
import pytest

from inference_assets.errors import DataError
from inference_assets_tests.project import DAY, NEXT_DAY, collected, feature_rows

pytestmark = pytest.mark.both_engines


def write_csv(project, *lines, **options):
    (project.folder / "rows.csv").write_text("\n".join(["id,line,half,day,x,y", *lines]))
    source = {"format": "csv", "path": "rows.csv", "options": options}
    project.settings["features"]["source"] = source


def line(date, x, key=1):
    return f"{key},A,low,{date},{x},0.5"


@pytest.mark.slow_on_spark
def test_a_wider_type_on_a_later_date_is_scored_and_reported(project):
    write_csv(project, line(DAY, 3))
    project.score()
    write_csv(project, line(NEXT_DAY, 2.5, key=2**40))
    assert "was int, and is now double" in " ".join(project.features(NEXT_DAY).warnings)
    project.score(NEXT_DAY)
    landed = project.read("features")
    assert (landed.id.tolist(), landed.x.tolist()) == ([1, 2**40], [3, 2.5])
    project.assert_predicted(landed)
    if project.spark:
        layout = project.table("features_liquid_salted")._detail()
        assert layout.clusteringColumns == ["day", "half", "line"]


@pytest.mark.slow
@pytest.mark.one_engine
def test_a_partitioned_layout_that_is_widened_keeps_its_partitions(project):
    project.settings["layout"]["scenario"] = "partitioned_salted"
    for date, x in ((DAY, 3), (NEXT_DAY, 2.5)):
        write_csv(project, line(date, x))
        project.lay_out(date)
    layout = project.table("features_partitioned_salted")
    assert layout._detail().partitionColumns == ["day", "half", "line"]
    assert project.read("features_partitioned_salted", "day").x.tolist() == [3, 2.5]


@pytest.mark.slow
def test_a_table_is_not_widened_where_a_value_would_be_rounded(project):
    write_csv(project, line(DAY, 2**53 + 1))
    project.features()
    write_csv(project, line(NEXT_DAY, 2.5))
    with pytest.raises(DataError, match=r"'x'.*a double would round"):
        project.features(NEXT_DAY)
    assert project.read("features").x.tolist() == [2**53 + 1]


@pytest.mark.slow
def test_a_column_that_landed_as_text_becomes_numbers_once_it_is_mended(project):
    lines = line(DAY, "?"), line(DAY, 1.5, 2), line(NEXT_DAY, "?", 3), line(NEXT_DAY, 4, 4)
    write_csv(project, *lines)
    assert "nullValue" in project.features().warnings[0]
    for date in (DAY, NEXT_DAY):
        project.lay_out(date) if project.spark else project.features(date)
    write_csv(project, *lines, nullValue="?")
    assert project.score().rows == 2
    assert project.read("features").x.fillna(-1).tolist() == [-1, 1.5, -1, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "landed"),
    [("", 2.5, [None, 2.5]), ("A1", "2.50", ["A1", "2.50"]), ("true", "", [True, None])],
)
def test_a_day_that_shows_no_type_or_another_leaves_the_first_whole(project, first, second, landed):
    project.settings["features"]["keep"] = ["x"]
    project.members({"model": project.model, "inputs": {"x": "y"}})
    for date, x in ((DAY, first), (NEXT_DAY, second)):
        write_csv(project, line(date, x))
        project.score(date)
    for name in ["features", "predictions_a"] + ["features_liquid_salted"] * bool(project.spark):
        assert collected(project.table(name).read()).sort_by("day")["x"].to_pylist() == landed


@pytest.mark.parametrize("is_landed", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow_on_spark
def test_an_older_date_of_a_source_without_dates_keeps_its_rows(project, is_landed):
    project.settings["features"]["date_column"] = None
    project.settings["layout"]["scenario"] = "none"
    write = project.write_parquet if is_landed else project.write
    for date, count in ((DAY, 3), (NEXT_DAY, 5)):
        write(feature_rows(count, products="A").drop(columns="day"))
        project.score(date)
    for report in (project.features(), project.features(force=True)):
        assert report.rows == 3
        assert "--land-again" in report.warnings[0]
    report = project.score()
    assert (report.rows, report.metadata["outcome"]) == (3, "unchanged")
    assert project.features(land_again=True).rows == 5
    report = project.features()
    assert (report.rows, report.warnings) == (5, [])


@pytest.mark.slow
def test_dates_and_models_see_the_configured_zone(project, registry):
    at = pd.to_datetime(["2026-01-01 09:00", "2026-01-02 08:00"]).tz_localize("Asia/Tokyo")
    rows = feature_rows(2, products="A").assign(day=at, at=at)
    project.write_parquet(rows)
    example = rows[["at"]].assign(at=at.tz_localize(None))
    project.members(registry.add_function(lambda f: f["at"].dt.hour, example=example))
    project.settings["layout"]["scenario"] = "none"
    assert "`features.timezone: Asia/Tokyo`" in project.features().warnings[0]
    project.score()
    assert project.read("predictions_a").prediction.tolist() == [0, 23]
    project.settings["features"]["timezone"] = "Asia/Tokyo"
    assert not project.features().warnings
    project.score()
    assert project.read("predictions_a").prediction.tolist() == [9]


@pytest.mark.slow
def test_a_null_that_moves_within_an_array_is_scored_again(project, registry):
    example = pd.DataFrame({"v": [[1.0]]})
    project.members(registry.add_function(lambda f: [int(v[0] == 5) for v in f.v], example=example))
    for values, expected in (([5.0, None], 1), ([None, 5.0], 0)):
        project.write(pa.table(feature_rows(1)).append_column("v", pa.array([values])))
        project.score()
        assert project.read("predictions_a").prediction.tolist() == [expected]


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_equal_counts_of_another_engine_never_stand_for_a_version_that_is_gone(project):
    project.settings["layout"]["scenario"] = "none"
    del project.settings["features"]["date_column"]
    for seed, date in enumerate((DAY, NEXT_DAY)):
        project.write(feature_rows(seed=seed).drop(columns="day"))
        project.score(date)
    source = pytest.importorskip("deltalake").DeltaTable(project.folder / "source")
    source.vacuum(0, dry_run=False, enforce_retention_duration=False)
    project.censuses[DAY]["hashing"] = "spark"
    with pytest.raises(DataError, match="no longer holds the rows"):
        project.features(DAY)
