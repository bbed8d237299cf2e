"""`released/` is a project as commit 8a7a067 left it after one run, with its downloaded models."""

import shutil
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
import yaml

from inference_assets_tests.project import NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def released(project):
    shutil.copytree(RELEASED / "tables", project.folder / "warehouse")
    shutil.copytree(RELEASED / "models", project.folder / ".inference" / "models")
    shutil.copytree(RELEASED / "files", project.folder / "files")
    settings = yaml.safe_load((RELEASED / "inference.yaml").read_text())
    project.settings = settings | {key: project.settings[key] for key in ("mlflow", "compute")}
    return project


def outcomes(result):
    said = {
        event.asset_key.path[0]: event.materialization.metadata
        for event in result.get_asset_materialization_events()
    }
    keys = ("outcome", "newly_pinned", "written")
    return {name: said[name][key].value for name in said for key in keys if key in said[name]}


def test_a_published_date_is_unchanged_with_the_same_pins_and_a_new_one_follows(
    released, run_job, registry
):
    tables = {
        "predictions_a": "id",
        "predictions_b": "id",
        "rejected_a": "id",
        "ensembles": "product",
    }
    before = {name: released.read(name, by) for name, by in tables.items()}
    assert sorted(before["ensembles"].format_version) == [1, 2]
    for name in ("released_a", "released_b"):  # the aliases have moved since
        registry.add(released.booster, name)
    assert outcomes(run_job()) == {
        "ensemble_a": False,
        "ensemble_b": False,
        "features_liquid_salted": False,
        "predictions_a": "unchanged",
        "predictions_b": "unchanged",
    }
    for name, by in tables.items():
        pd.testing.assert_frame_equal(released.read(name, by), before[name])

    filled = released.read("attempts", ["product", "recorded_at"]).drop_duplicates("product")
    assert filled[["product", "state"]].to_numpy().tolist() == [[p, "published"] for p in "AB"]
    assert filled.ensemble_id.tolist() == [before[f"predictions_{p}"].ensemble_id[0] for p in "ab"]

    released.write_parquet(rows := feature_rows(40, NEXT_DAY, seed=1), "next")
    result = run_job(date=str(NEXT_DAY))
    compared = [each.metadata.get("previous_date") for each in result.get_asset_check_evaluations()]
    assert (result.success, dg.MetadataValue.text("2026-01-01") in compared) == (True, True)
    scored = released.read("predictions_a").query("day == @NEXT_DAY")
    expected = released.booster.predict(rows.query("line == 'A'")[["x", "y"]])
    assert scored.prediction.tolist() == pytest.approx(expected)


def test_a_version_that_the_release_pinned_is_still_the_one_that_is_read(
    released, run_job, instance
):
    released.write_parquet(feature_rows(40, seed=5), "2026-01-01")
    released.features()  # other rows, which Dagster does not hear of
    pinned = dg.AssetMaterialization(
        "features", partition="2026-01-01", metadata={"delta_version": 1}
    )
    instance.report_runless_asset_event(pinned)
    assert outcomes(run_job("predictions_a")) == {"predictions_a": "unchanged"}


@pytest.mark.one_engine
@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_arrow_scores_the_date_again_with_the_pinned_models_and_a_new_one_follows(
    released, run_job, registry
):
    """Spark wrote these tables, and Arrow hashes rows in another way."""
    tables = {"predictions_a": "id", "predictions_b": "id", "ensembles": "product"}
    before = {name: released.read(name, by) for name, by in tables.items()}
    for name in ("released_a", "released_b"):  # the aliases have moved since
        registry.add(moved := train_booster(seed=3), name)
    assert run_job().success
    for name, by in tables.items():
        pd.testing.assert_frame_equal(released.read(name, by), before[name])

    released.write_parquet(rows := feature_rows(40, NEXT_DAY, seed=1), "next")
    assert run_job(date=str(NEXT_DAY)).success
    scored = released.read("predictions_a").query("day == @NEXT_DAY")
    expected = moved.predict(rows.query("line == 'A'")[["x", "y"]])
    assert scored.prediction.tolist() == pytest.approx(expected)
