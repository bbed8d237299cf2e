import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from inference_assets.errors import DataError
from inference_assets.spark.table import SparkTable
from inference_assets.steps.predictions import step as predictions
from inference_assets.steps.predictions.staging import Staging
from inference_assets_tests.project import NEXT_DAY, collected, failed, feature_rows

pytestmark = pytest.mark.both_engines


@pytest.fixture
def published(project):
    """A good result for a date, read straight from the feature table."""
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows())
    project.score()
    return project


@pytest.mark.one_engine
def test_a_salted_layout_is_scored_a_task_a_file_one_date_at_a_time(project):
    project.settings["layout"]["max_rows_per_file"] = 100
    rows = pd.concat([feature_rows(), feature_rows(50, NEXT_DAY, seed=1)])
    project.write(rows)
    report = project.score()
    layout = project.table("features_liquid_salted").read().native
    assert report.metadata["tasks"] == len(layout.where("line = 'A'").inputFiles()) > 2
    project.score(NEXT_DAY)
    again, forced = project.predict().metadata, project.predict(force=True).metadata
    assert (again["outcome"], forced["outcome"]) == ("unchanged", "scored")
    assert report.metadata["attempt_id"] == again["attempt_id"] != forced["attempt_id"]
    project.assert_predicted(rows)
    got = project.read("predictions_a")
    assert list(got) == ["id", "line", "half", "day", "prediction", "ensemble_id"]
    assert set(got.ensemble_id) == set(project.read("ensembles", "pin").ensemble_id)
    assert not list((project.folder / "warehouse").glob("scratch*"))

    project.write(feature_rows(seed=5))
    with pytest.raises(DataError, match="holds older rows"):
        project.predict()
    project.assert_predicted(rows)


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("kind", "scenario"),
    [
        ("spark", "liquid_salted"),
        pytest.param("spark", "partitioned", marks=pytest.mark.slow),
        ("arrow", "none"),
    ],
)
def test_names_and_values_stay_data(project, scenario):
    product, key, line = 'Men\'s "XL"/Größe', "the `key`", "product.line"
    rows = pa.table(
        {
            key: [2**53 + 1, None, 3, 4],
            line: [product, product, product, None],
            "half": ["a/b'", None, "100%", "low"],
            "day": ["2026-01-01"] * 4,
            "prix_€": [[1], None, [2, 3], []],
            "x": [0.1, None, 0.3, 0.4],
            "y": [1, 2, 3, 4],
        }
    )
    project.write_parquet(rows.to_pandas(types_mapper=pd.ArrowDtype))
    project.settings["features"] |= {"key": key, "product_column": line, "keep": ["prix_€"]}
    project.settings |= {"products": {}, "layout": {"scenario": scenario}}
    project.members(project.model, product=product)
    project.features()
    assert project.score(product=product).rows == 3
    got = collected(project.table("predictions_men_s__xl__gr__e").read())
    copied = [key, line, "half", "prix_€"]
    assert (
        got.sort_by(key).select(copied).to_pylist()
        == rows[:3].sort_by(key).select(copied).to_pylist()
    )


def test_a_bad_run_leaves_the_good_result(published, monkeypatch):
    def spoil(name, value):
        """The first row, on its way into staging."""

        def adding(staging, cut, chunk, scored):
            return real(staging, cut, chunk, project.frame(spoilt(collected(scored))))

        def write_table(rows, *given, **options):
            return real_write(
                spoilt(rows) if "prediction" in rows.column_names else rows, *given, **options
            )

        def spoilt(rows):
            values = pc.if_else(pc.equal(rows["id"], 0), value, rows[name])
            return rows.set_column(rows.column_names.index(name), name, values)

        with monkeypatch.context() as patch:
            patch.setattr(Staging, "adding", adding)
            patch.setattr(pq, "write_table", write_table)
            return failed(project.predict(force=True))

    project, real, real_write = published, Staging.adding, pq.write_table
    assert spoil("id", 6) == ["keys_accounted_for"]  # one lost, and one doubled
    assert spoil("prediction", float("nan")) == ["predictions_finite"]

    project.write(feature_rows(products="B"))
    assert failed(project.predict()) == ["rows_as_expected"]
    with pytest.raises(DataError, match="has published predictions"):
        project.predict(accept=["rows_as_expected"])
    project.assert_predicted(feature_rows())


@pytest.mark.slow_on_spark
def test_a_retry_publishes_what_was_staged_but_only_for_the_same_rows(published, monkeypatch):
    def fail_to_publish():
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(predictions.Attempt, "publish", lambda *_, **__: 1 / 0)
            project.predict()

    project = published
    project.write(feature_rows(seed=1))
    fail_to_publish()
    project.assert_predicted(feature_rows())
    project.write(feature_rows(seed=2))
    assert project.predict().metadata["outcome"] == "scored"
    project.assert_predicted(feature_rows(seed=2))
    project.write(feature_rows(seed=1))
    fail_to_publish()
    assert project.predict().metadata["outcome"] == "published from staging"
    project.assert_predicted(feature_rows(seed=1))


@pytest.mark.slow_on_spark
def test_an_all_null_input_and_idle_members_are_pointed_out(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows())
    project.write(feature_rows(date=NEXT_DAY).drop(columns="y"), mode="append")
    typo = {"model": registry.add(project.booster, "typo"), "when": {"half": "lwo"}}
    registry.add(project.booster, "partial_low")
    project.members(project.model, typo, "models:/partial_{half}@champion")
    warnings = project.score(NEXT_DAY).warnings
    assert project.predict(NEXT_DAY).warnings == warnings  # It is unchanged, and they are recalled.
    assert warnings == [
        "Every row has a null 'y'. Check the source.",
        "The `when` of models:/typo@champion holds for no row. Check its values.",
        "models:/partial_{half}@champion has no model for 'high', so it has no part in 75 of the "
        "rows. Check the values, or register the models.",
    ]


def test_a_product_without_rows_can_be_only_a_warning(project):
    project.settings["quality"]["checks"] = {"rows_as_expected": "warn"}
    project.write(feature_rows(products="B"))
    report = project.score()
    assert (report.rows, report.blockers) == (0, [])
    assert "has no rows" in report.warnings[0]


@pytest.mark.one_engine
@pytest.mark.slow
def test_catalog_tables_and_a_single_product(project):
    project.spark.sql("CREATE SCHEMA scores")
    rows = feature_rows()
    project.frame(rows.drop(columns="day")).native.write.format("delta").saveAsTable(
        "scores.source"
    )
    project.settings["storage"] = {"schema": "spark_catalog.scores"}
    project.settings["features"] = {"source": {"table": "scores.source"}, "key": "id"}
    assert project.features().metadata["table"] == "scores.source"
    project.score()
    got = (
        SparkTable(project.spark, "scores.predictions_a", in_catalog=True).read().native.toPandas()
    )
    assert list(got) == ["id", "RunDate", "prediction", "ensemble_id"]
    expected = project.booster.predict(rows[["x", "y"]])
    np.testing.assert_allclose(got.sort_values("id").prediction, expected, 1e-9)


@pytest.mark.slow
def test_a_restored_table_is_not_taken_for_what_was_written_last(published):
    project, table = published, published.table("predictions_a")
    before = table.version
    project.write(feature_rows(seed=1))
    project.predict()
    DeltaTable(table.location).restore(before)
    assert project.predict().metadata["outcome"] == "scored"
    project.assert_predicted(feature_rows(seed=1))


@pytest.mark.slow_on_spark
def test_a_date_is_scored_again_after_its_table_was_deleted(published):
    before = published.read("predictions_a")
    shutil.rmtree(published.table("predictions_a").location)
    assert published.predict().metadata["outcome"] == "scored"
    assert published.read("predictions_a").equals(before)
