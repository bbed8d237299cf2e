"""Partition folders, and the files that other tools leave in them."""

import datetime as dt
import shutil

import pandas as pd
import pytest

from inference_assets_tests.project import feature_rows
from inference_assets_tests.sources.reading import DAY, read_day
from inference_assets_tests.values.saving import use_source

NEXT_DAY = DAY + dt.timedelta(days=1)

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


def write(root, *folders, name="part.parquet", day=DAY):
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        pd.DataFrame({"id": [number], "day": [day]}).to_parquet(root / folder / name)


def test_markers_of_folders_and_files_without_an_ending_change_nothing(engine, tmp_path):
    write(tmp_path, "year=2026/store=7", "year=2026/store=NULL", name="000000_0")
    for marker in ("year=2026", "year=2026/store=7", "year=2026/store=NULL"):
        (tmp_path / f"{marker}_$folder$").touch()
    assert read_day(engine, format="parquet", path=str(tmp_path)) == [
        {"id": 0, "year": 2026, "store": 7},
        {"id": 1, "year": 2026, "store": None},
    ]


@pytest.mark.parametrize(
    "values", [("03", "10"), ("1.1", "1.10"), ("True", "False"), ("NA", "7"), ("1,5", "2")]
)
def test_a_folder_keeps_a_value_that_a_type_would_change(engine, tmp_path, values):
    write(tmp_path, *(f"v={each}" for each in values))
    rows = read_day(engine, format="parquet", path=str(tmp_path))
    assert tuple(row["v"] for row in rows) == values


@pytest.mark.slow
@pytest.mark.parametrize("months", [("12", "01"), ("09", "10")])
def test_a_folder_keeps_the_type_that_it_landed_with(project, registry, months):
    model = registry.add_function(lambda f: f.month, example=pd.DataFrame({"month": [1]}))
    use_source(project, {"format": "parquet", "path": "rows"}, model)
    for month, day in zip(months, (DAY, NEXT_DAY), strict=True):
        shutil.rmtree(project.folder / "rows", ignore_errors=True)
        write(project.folder / "rows", f"month={month}", day=day)
        project.score(day)
    assert project.read("predictions_a", "day").prediction.tolist() == list(map(int, months))


def test_a_run_warns_of_skipped_files_and_blocks_if_a_file_lacks_an_input(project):
    project.settings["layout"]["scenario"] = "none"
    rows = feature_rows(products="A")
    (project.folder / "files" / "late").mkdir(parents=True)
    for name in ("rows", "late/rows", "_rows"):
        project.write_parquet(rows, name)
    warnings = " ".join(project.features().warnings)
    assert "late/rows.parquet" in warnings and "/_rows.parquet" in warnings
    project.write_parquet(rows[:5].assign(id=rows.id + 1000).drop(columns="y"), "more")
    assert [check.name for check in project.score().blockers] == ["inputs_present"]


def test_a_date_whose_file_has_none_of_a_models_optional_inputs_is_blocked(project, registry):
    example = pd.DataFrame({"x": [1.0, None], "y": [None, 2.0]})
    project.members(registry.add_function(lambda frame: frame.sum(axis=1), example=example))
    project.settings["layout"]["scenario"] = "none"
    project.write_parquet(feature_rows(date=DAY, products="A"))
    project.write_parquet(
        feature_rows(date=NEXT_DAY, products="A").drop(columns=["x", "y"]), "next"
    )
    assert [check.name for check in project.score(NEXT_DAY).blockers] == ["inputs_present"]
    assert project.score(DAY).rows == 300
