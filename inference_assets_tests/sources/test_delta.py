"""Delta tables as other writers leave them."""

import pandas as pd
import pytest

from inference_assets_tests.project import DAY, engine_on, feature_rows


def test_a_deletion_vector_on_only_one_file_is_read_by_every_command(
    project, spark, command, monkeypatch
):
    rows, source = feature_rows(40, products="A"), project.folder / "source"
    for part in (rows[:20], rows[20:]):
        writer = (
            project.frame(part).native.coalesce(1).write.option("delta.enableDeletionVectors", True)
        )
        writer.save(str(source), "delta", "append")
    spark.sql(f"DELETE FROM delta.`{source}` WHERE id = 3")
    assert len(list(source.glob("deletion_vector*"))) == 1
    rows = rows[rows.id != 3]
    project.use(engine_on(None, project.folder))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.registry.uri)

    output = project.folder / "scored.parquet"
    assert command("score", source, "--model", project.model, "--output", output)[0] == 0
    scored = pd.read_parquet(output).sort_values("id").prediction
    assert scored.tolist() == pytest.approx(project.booster.predict(rows[["x", "y"]]))
    assert command("init", source, "--config", project.folder / "new.yaml")[0] == 0
    project.score()
    project.assert_predicted(rows)
    spark.sql(f"DELETE FROM delta.`{source}` WHERE id = 4")
    code, _, errors = command("prune", "--key", "id=4", "--yes", "--config", project.path)
    assert code == 0, errors
    project.assert_predicted(rows[rows.id != 4])
    assert project.read("predictions_a").day.eq(DAY).all()
