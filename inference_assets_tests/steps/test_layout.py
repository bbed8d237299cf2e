import pandas as pd
import pytest

from inference_assets.errors import DataError
from inference_assets.spark.layouts.read_back import measure_files
from inference_assets_tests.project import NEXT_DAY, failed, feature_rows


def files_of(project):
    table = project.table(f"features_{project.config.layout.scenario}")
    return measure_files(table.read().native, project.config.features).files


def test_balanced_files_hold_one_slice_and_are_even(project):
    project.settings["layout"]["max_rows_per_file"] = 20_000
    project.write(feature_rows(200_000))
    assert failed(project.lay_out()) == []
    table = project.table("features_liquid_salted")
    detail = project.spark.sql(f"DESCRIBE DETAIL {table.sql}").first()
    assert (detail.clusteringColumns, detail.partitionColumns) == (["day", "half", "line"], [])
    files = files_of(project)
    assert all(len(file.rows) == 1 for file in files)
    sizes = pd.DataFrame([(*each, n) for file in files for each, n in file.rows.items()])
    by_slice = sizes.groupby([0, 1])[2]
    assert by_slice.size()["A"].to_dict() == {"high": 4, "low": 6}
    assert (by_slice.max() <= 1.05 * by_slice.mean()).all()


def test_a_date_is_replaced_alone_and_only_when_it_changed(project):
    project.write(pd.concat([feature_rows(), feature_rows(50, NEXT_DAY)]))
    project.lay_out(NEXT_DAY)
    assert project.lay_out().metadata["written"]
    assert not project.lay_out().metadata["written"]
    project.write(feature_rows(70))
    assert project.lay_out(features_version=0).rows == 300
    assert project.lay_out().rows == 70
    with pytest.raises(DataError, match="no rows"):
        project.lay_out(NEXT_DAY)
    assert project.read("features_liquid_salted").groupby("day").size().tolist() == [70, 50]


@pytest.mark.slow
def test_a_salted_layout_that_was_compacted_is_not_scored_until_it_is_rewritten(project):
    project.settings["layout"]["max_rows_per_file"] = 100
    project.write(feature_rows())
    project.lay_out()
    project.pin()
    project.spark.sql(f"OPTIMIZE {project.table('features_liquid_salted').sql}")
    with pytest.raises(DataError, match="holds 300 rows; the cap is 100"):
        project.predict()
    assert project.lay_out().metadata["largest_file_rows"] <= 100


@pytest.mark.slow
def test_our_optimize_keeps_the_cap_and_the_check_shows_the_lost_balance(project):
    project.settings["layout"] |= {"max_rows_per_file": 280, "optimize": True}
    project.write(feature_rows(products="A"))
    report = project.lay_out()
    assert (report.metadata["largest_file_rows"], failed(report)) == (280, ["tasks_balanced"])


@pytest.mark.parametrize("scenario", ["partitioned", "liquid"])
def test_an_unsalted_layout_only_warns(project, scenario):
    project.settings["layout"] |= {"scenario": scenario, "max_rows_per_file": 100}
    project.write(feature_rows())
    report = project.lay_out()
    assert (failed(report), report.blockers) == (["files_under_cap", "tasks_balanced"], [])


def test_a_partitioned_layout_refuses_a_value_that_it_would_change(project):
    project.settings["layout"]["scenario"] = "partitioned_salted"
    project.write(feature_rows().assign(half=""))
    with pytest.raises(DataError, match="empty text"):
        project.lay_out()
