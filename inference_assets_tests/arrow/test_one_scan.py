"""Products on the kernel share one scan of the features, and their rows are written once."""

from collections import Counter
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from inference_assets.arrow import delta_scan
from inference_assets.arrow.scoring.staging_writer import StagingWriter
from inference_assets.compute.dispatch import run_together
from inference_assets.steps.messages import PredictionsRequest, PruneRequest
from inference_assets.steps.predictions.staging import Staging
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows

pytestmark = pytest.mark.on_arrow
ROWS = feature_rows(900, products=("A", "B", "A", "C", "unknown"))


@pytest.fixture
def kind():
    return "arrow"


@pytest.fixture
def products(project):
    for product in "ABC":
        project.members(project.model, product=product)
    return project


def predict_together(project, names="ABC"):
    """Return each product's report, or its error."""
    project.features()
    for name in names:
        project.pin(product=name)
    given = {"config": project.config, "date": DAY, "census": project.censuses[DAY]}
    futures = {name: Future() for name in names}
    run_together(project.engine, [PredictionsRequest(product=n, **given) for n in names], futures)
    return {name: future.exception() or future.result() for name, future in futures.items()}


def assert_predicted(project, names="ABC"):
    for name in names:
        project.assert_predicted(ROWS, name, f"predictions_{name.lower()}")


def test_a_run_reads_the_features_once_for_the_census_and_once_for_all_products_and_challengers(
    products, command, monkeypatch
):
    def counting(parquet, number, names, scan, convert):
        for batch in real(parquet, number, names, scan, convert):
            rows_read.update({name: len(batch) for name in names})
            yield batch

    rows_read, real = Counter(), delta_scan.read_row_group
    monkeypatch.setattr(delta_scan, "read_row_group", counting)
    products.write(ROWS.assign(unused=1.0, answer=ROWS.x))
    products.challenge(next=products.model)
    products.settings["products"]["B"]["label"] = "answer"
    products.save()
    assert command("run", "--date", DAY, "--config", products.path)[0] == 0
    assert (rows_read["x"], rows_read["unused"]) == (2 * len(ROWS), len(ROWS))
    assert_predicted(products)
    assert len(products.read("challengers_a")) == (ROWS.line == "A").sum()
    for file in (products.folder / "warehouse").glob("predictions_*/day=*/*.parquet"):
        assert pq.read_schema(file).names == ["id", "line", "half", "prediction", "ensemble_id"]


def test_each_product_of_a_scan_has_its_own_grid_in_small_tasks(products, monkeypatch):
    def add(self, batches, ranges):
        task_bytes.append(sum(batch.nbytes for batch in batches[:-1]))
        real(self, batches, ranges)

    task_bytes, real = [], StagingWriter.add
    monkeypatch.setattr(StagingWriter, "add", add)
    monkeypatch.setattr("inference_assets.scoring.details._CURVE_BYTES_A_BATCH", 2**20)
    products.write(ROWS)
    grids = {"A": [n / 500 - 1 for n in range(1000)], "B": [0.5]}
    for name, grid in grids.items():
        products.settings["products"][name]["what_if"] = {"column": "x", "values": grid}
    predict_together(products)
    assert_predicted(products)
    assert max(task_bytes) < 2**20 and "what_if" not in products.read("predictions_c")
    for name, grid in grids.items():
        crossed = ROWS[ROWS.line == name][["y"]].merge(pd.DataFrame({"x": grid}), how="cross")
        points = products.read(f"predictions_{name.lower()}").what_if.explode().str["prediction"]
        np.testing.assert_allclose([*points], products.booster.predict(crossed[["x", "y"]]), 1e-9)


def test_the_published_files_are_the_audited_ones_and_readers_can_skip_them(project):
    project.write(pd.concat([ROWS, feature_rows(date=NEXT_DAY)]))
    project.score(NEXT_DAY)
    project.settings["products"]["A"]["checks"] = {"never": "prediction < -1000"}
    assert project.score().blockers
    (staged,) = Path(project.table("scratch_staging_a_20260101").location).glob("scored*")
    inode = staged.stat().st_ino
    assert not project.predict(accept=["never"]).blockers
    table = DeltaTable(project.table("predictions_a").location)
    (published,) = table.file_uris(file_pruning_predicate="id > 800")
    assert Path(published).stat().st_ino == inode and not staged.exists()
    project.assert_predicted(pd.concat([ROWS, feature_rows(date=NEXT_DAY)]))


def test_a_constraint_that_someone_added_to_the_predictions_still_holds(project):
    project.write(ROWS)
    project.score()
    DeltaTable(project.table("predictions_a").location).alter.add_constraint({"few": "id < 900"})
    project.write(ROWS.assign(id=ROWS.id + 10))
    with pytest.raises(Exception, match="failed validation"):
        project.predict()
    project.assert_predicted(ROWS)


def test_an_erasure_finds_files_that_were_never_committed(project, monkeypatch):
    def files_with_the_key():
        files = (project.folder / "warehouse").glob("[ps]*/**/*.snappy.parquet")
        return [file for file in files if 5 in pq.read_table(file, columns=["id"])["id"].to_numpy()]

    def fail_to_commit(_):
        raise OSError("The machine was lost.")

    project.write(ROWS)
    project.pin()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="lost"):
        patch.setattr("inference_assets.engine.files.commit_properties", fail_to_commit)
        project.predict()
    assert {file.name[:4] for file in files_with_the_key()} == {"scor", "part"}
    report = project.step(PruneRequest, keys={"id": ["5"]}, deletes=True)
    assert not report.result["problems"] and not files_with_the_key()


@pytest.mark.parametrize("partition_by", [None, "line"])
def test_a_product_that_fails_in_the_scan_stops_no_other(products, monkeypatch, partition_by):
    def add(writer, batches, ranges):
        if batches[0].column(1)[0].as_py() == "B":
            raise OSError("No space left on device")
        real(writer, batches, ranges)

    real = StagingWriter.add
    monkeypatch.setattr(StagingWriter, "add", add)
    write_deltalake(products.folder / "source", ROWS, partition_by=partition_by)
    assert isinstance(predict_together(products)["B"], OSError)
    assert_predicted(products, "AC")
    assert products.read("attempts", "product").state.tolist() == [
        "published",
        "failed",
        "published",
    ]


def test_a_stopped_scan_is_resumed_with_other_products_and_other_tasks(
    products, nothing_is_small, monkeypatch
):
    def note(staging, cut, chunk, ranges):
        if chunk == 3:
            raise KeyboardInterrupt
        return real(staging, cut, chunk, ranges)

    products.write(ROWS)  # It is one row group, which the threads must share.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        real = Staging.note
        patch.setattr(Staging, "note", note)
        predict_together(products)
    monkeypatch.setattr("inference_assets.arrow.scoring.products.MOST_TASK_ROWS", 77)
    reports = [products.predict(product="C"), *predict_together(products, "AB").values()]
    for report in reports:
        assert report.metadata["outcome"] == "resumed"
        assert 0 < report.metadata["rows_kept_from_staging"] < report.rows
    assert_predicted(products)


def test_files_are_staged_and_committed_through_a_stores_client_too(project):
    project.settings["storage"] = (project.folder / "warehouse").as_uri()
    project.write(ROWS)
    project.score()
    project.assert_predicted(ROWS)
    (published,) = DeltaTable(project.table("predictions_a").location).file_uris()
    assert pq.read_metadata(published).created_by.startswith("parquet-cpp")
