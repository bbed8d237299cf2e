"""Products share one scan, a layout's tasks read their own files, and rows are written once."""

from concurrent.futures import Future

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from inference_assets.compute.dispatch import run_together
from inference_assets.spark.scoring import scorer, shared_scan
from inference_assets.steps.messages import PredictionsRequest
from inference_assets_tests.project import DAY, failed, feature_rows

ROWS = feature_rows(900, products=("A", "B", "A", "C", "unknown"))


@pytest.fixture
def predict_together(project, nothing_is_small, monkeypatch):
    def predict():
        """Return each product's report, or its error."""
        project.write(ROWS, files=2)
        project.features()
        for name in "ABC":
            project.pin(product=name)
        given = {"config": project.config, "date": DAY, "census": project.censuses[DAY]}
        futures = {name: Future() for name in "ABC"}
        requests = [PredictionsRequest(product=name, **given) for name in "ABC"]
        run_together(project.engine, requests, futures)
        return {name: future.exception() or future.result() for name, future in futures.items()}

    monkeypatch.setattr(shared_scan, "time_routes", lambda *_: [0.0])  # A busy machine is slow.
    project.settings["layout"]["scenario"] = "none"
    for name in "ABC":
        project.members(project.model, product=name)
    return predict


def test_products_that_share_files_are_scored_in_one_job(project, predict_together, monkeypatch):
    monkeypatch.delattr(scorer.SparkScorer, "stage")  # This would be a product's own scan.
    project.members({"model": project.model, "when": {"half": "low"}}, product="C")
    project.settings["quality"]["max_rejected_share"] = 0.5
    assert not any(map(failed, predict_together().values()))
    project.assert_predicted(ROWS, "A")
    project.assert_predicted(ROWS, "B", "predictions_b")
    project.assert_predicted(ROWS[ROWS.half == "low"], "C", "predictions_c")
    assert project.read("rejected_c").id.tolist() == [*ROWS.query("line + half == 'Chigh'").id]
    assert not list(project.folder.glob("warehouse/scratch*"))


@pytest.mark.slow
def test_products_that_share_a_job_keep_their_own_grids(project, predict_together):
    grids = {"A": [0.5], "B": [-1, 1]}
    for name, grid in grids.items():
        project.settings["products"][name]["what_if"] = {"column": "x", "values": grid}
    assert not any(map(failed, predict_together().values()))
    assert "what_if" not in project.read("predictions_c")
    for name, grid in grids.items():
        own = ROWS[ROWS.line == name][["x", "y"]]
        curves = project.read(f"predictions_{name.lower()}").what_if
        for place, x in enumerate(grid):
            got = [curve[place]["prediction"] for curve in curves]
            assert got == pytest.approx(project.booster.predict(own.assign(x=x)))


@pytest.mark.slow
def test_without_a_product_column_every_product_scores_every_row(project, predict_together):
    del project.settings["features"]["product_column"]
    assert not any(map(failed, predict_together().values()))
    for name in "abc":
        assert project.read(f"predictions_{name}").id.tolist() == ROWS.id.tolist()


@pytest.mark.slow
def test_a_product_that_fails_in_a_shared_scan_fails_alone(project, predict_together, monkeypatch):
    def add_chunks(self, job, *chunks):
        if job.request.product == "B":
            raise OSError("The disk is full.")
        real(self, job, *chunks)

    real = scorer.SparkScorer.add_chunks
    monkeypatch.setattr(scorer.SparkScorer, "add_chunks", add_chunks)
    assert isinstance(predict_together()["B"], OSError)
    project.assert_predicted(ROWS, "A")
    project.assert_predicted(ROWS, "C", "predictions_c")


def test_a_layouts_files_are_read_by_their_tasks_and_the_scores_are_written_once(
    project, monkeypatch
):
    def run_audited(rows, task, files):
        fed.append(files)
        return real(rows, task, files)

    fed, real = [], scorer.run_audited
    monkeypatch.setattr(scorer, "run_audited", run_audited)
    project.settings["layout"]["max_rows_per_file"] = 100
    project.write(ROWS)
    project.lay_out()
    project.pin()
    monkeypatch.setattr(type(project.table("predictions_a")), "replace", None)
    assert not failed(project.predict())
    assert sum(pq.read_metadata(path).num_rows for files in fed for path in files.paths) == 360
    project.assert_predicted(ROWS)
    location = project.table("predictions_a").location
    through_spark = project.spark.read.load(location, "delta").toArrow().sort_by("id")
    through_deltalake = DeltaTable(location).to_pyarrow_table().sort_by("id")
    expected = project.read("predictions_a").to_dict("list")
    assert through_spark.to_pydict() == through_deltalake.to_pydict() == expected
