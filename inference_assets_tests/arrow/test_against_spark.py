"""One table and one warehouse, on both engines."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inference_assets.arrow.texts import to_text
from inference_assets.errors import DataError
from inference_assets.spark.columns import as_text
from inference_assets.steps.messages import SourceRequest
from inference_assets_tests.project import DAY, NEXT_DAY, collected, engine_on, failed, feature_rows
from inference_assets_tests.registry import train_booster

ROWS = 200
MOMENTS = pd.date_range("2025-12-31 12:00", "2026-01-02 12:00", freq="h").to_pydatetime()
# The product column's values, and how the config spells the first.
PRODUCTS = [
    (pa.array(["A", "a", "A ", "", None]), "A"),
    (pa.array([7, -7, 70, None], pa.int16()), "7"),
    (pa.array([7.0, 7.5, None]), "7.0"),
    (pa.array([True, False, None]), "true"),
    (pa.array([Decimal("1.50"), Decimal("15"), None]), "1.50"),
]
DATES = [
    pa.array([*MOMENTS, None], pa.timestamp("us", "UTC")),
    pa.array([*map(str, MOMENTS), "2026-1-1", " ", None]),
    pa.array([*MOMENTS, None], pa.timestamp("ms")),
    pa.array([*(each.date() for each in MOMENTS), None]),
]
KEPT = {
    "vector": pa.array([[1.0, None], [], None]),
    "nested": pa.array([{"a": 1, "b": ["x"]}, {"a": None, "b": None}, None]),
    "pairs": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int64())),
    "small": pa.array([255, 0, None], pa.uint8()),
    "coded": pa.array(["ü", "", None]).dictionary_encode(),
    "bytes": pa.array([b"\xff", b"", None]),
    "at": pa.array([0, -1001, None], pa.timestamp("ns", "Europe/Paris")),
}


def random_table(seed):
    random = np.random.default_rng(seed)

    def some(values):
        return values.take(random.integers(len(values), size=ROWS))

    products, product = PRODUCTS[seed % len(PRODUCTS)]
    keys = pa.array(random.integers(2**62, size=ROWS // 2), mask=random.random(ROWS // 2) < 0.02)
    columns = {
        "ID": some(keys.cast(pa.string()) if seed % 2 else keys),
        "line": some(pa.concat_arrays([products, *[products[:1]] * 5])),
        "half": some(pa.array(["low", "low", "high", "high", "other", None])),
        "day": some(DATES[seed % len(DATES)]),
        "x": some(pa.array([*random.normal(size=20), 100, np.nan, np.inf, None])),
        "y": some(pa.array([*range(-3, 3), None], pa.int32())),
    }
    return pa.table(columns | {name: some(values) for name, values in KEPT.items()}), product


def switch(project, spark):
    project.use(engine_on(spark, project.folder))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]
)
def test_a_random_table_gives_the_same_rows_predictions_and_rejects(project, spark, registry, seed):
    def picky(frame):
        if (frame.x == 100).any():
            raise ValueError("x is off the scale")
        return frame.x + frame["at"].dt.hour.fillna(0)

    table, product = random_table(seed)
    pq.write_table(table, project.folder / "rows.parquet", row_group_size=50)
    zone = [None, "Asia/Tokyo", "-05:00"][seed % 3]
    source = {"format": "parquet", "path": "rows.parquet"}
    project.settings["features"] |= {"source": source, "keep": list(KEPT), "timezone": zone}
    project.settings |= {"layout": {"scenario": "none"}, "quality": {"max_rejected_share": 1}}
    project.settings["quality"]["checks"] = {"keys_unique": "warn"}
    example = pd.DataFrame({"x": [1.0], "at": pd.to_datetime([0])})
    project.settings["products"] = {}
    project.members(
        {"model": project.model, "when": {"half": ["low", "high"]}},
        {"model": registry.add_function(picky, example=example), "when": {"half": "low"}},
        product=product,
    )
    project.settings["products"][product]["name"] = "p"
    results = []
    for session in (spark, None):
        switch(project, session)
        project.settings["storage"], project.censuses = f"warehouse/{bool(session)}", {}
        counted, report = project.features(), project.score(product=product)
        assert not report.blockers
        tables = [
            project.table(f"{bool(session)}/{name}_p") for name in ("predictions", "rejected")
        ]
        rows = [
            collected(table.read()).to_pandas().drop(columns="attempt_id", errors="ignore")
            for table in tables
        ]
        results.append(
            (
                [sorted(map(str, each.to_dict("records"))) for each in rows],
                (counted.metadata["slices"], counted.columns, counted.warnings, failed(counted)),
                (report.rows, report.metadata["rejected_rows"], report.columns, failed(report)),
            )
        )
    assert results[0] == results[1]
    assert all(results[0][0])


def test_values_are_spelt_as_spark_spells_them(spark):
    numbers = [7.0, 0.1, -0.0, 1e7, 9999999.0, 1.5e-4, 0.001, np.nan, -np.inf, None]
    times = [0, 1_500_000, 1, 86_400_000_000, 10_000_000, None]
    for values in (
        pa.array(numbers),
        pa.array(numbers, pa.float32()),
        pa.array(times, pa.timestamp("us", "UTC")),
        pa.array(times, pa.timestamp("us")),
        pa.array([Decimal("0.000000010"), Decimal(100)]),
    ):
        rows = spark.createDataFrame(pa.table({"value": values})).select(as_text("value"))
        assert to_text(values).to_pylist() == [text for (text,) in rows.collect()]


@pytest.mark.parametrize("first", ["spark", pytest.param("arrow", marks=pytest.mark.slow)])
def test_each_engine_goes_on_with_the_others_warehouse(project, spark, registry, first):
    sessions = [spark, None] if first == "spark" else [None, spark]
    days = [DAY, NEXT_DAY, dt.date(2026, 1, 3)]
    rows = pd.concat(feature_rows(60, day, day.day).assign(**{"a note": "n"}) for day in days)
    project.write_parquet(rows)
    project.settings["layout"]["scenario"] = "none"
    project.settings["features"]["keep"] = ["a note"]
    project.members(registry.add(project.booster, name := f"moving_from_{first}"))
    switch(project, sessions[0])
    project.score()
    switch(project, sessions[1])
    project.score(NEXT_DAY)
    project.pin(days[2])
    registry.add(train_booster(seed=1), name)
    assert [project.score().metadata["outcome"] for _ in range(2)] == ["scored", "unchanged"]
    switch(project, sessions[0])
    report = project.score(days[2])
    assert report.checks[-1].metadata["previous_date"] == str(NEXT_DAY)
    for session in sessions:
        switch(project, session)
        project.assert_predicted(rows)
        assert project.read("ensembles", "run_date").run_date.tolist() == days


@pytest.mark.slow
def test_a_table_that_spark_mapped_gets_its_new_column_from_spark(project, spark):
    project.settings["layout"]["scenario"] = "none"
    project.write_parquet(rows := feature_rows(8).assign(**{"a note": "n"}))
    project.features()
    project.write_parquet(rows.assign(day=NEXT_DAY, more=1), "next")
    switch(project, None)
    with pytest.raises(DataError, match="Run this date once without `kind: arrow`"):
        project.features(NEXT_DAY)
    for session in (spark, None):
        switch(project, session)
        assert project.features(NEXT_DAY, force=True).rows == 8


def test_deletion_vectors_and_renamed_columns_are_read_rightly(project, spark):
    rows, source = feature_rows(), f"delta.`{project.folder}/source`"
    swapped = project.frame(rows.rename(columns={"x": "y", "y": "old x"}).astype({"day": str}))
    mapped = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    writer = swapped.native.coalesce(1).write.options(**mapped).partitionBy("day")
    writer.save(str(project.folder / "source"), "delta")
    spark.sql(f"ALTER TABLE {source} RENAME COLUMN y TO x")
    spark.sql(f"ALTER TABLE {source} RENAME COLUMN `old x` TO y")
    spark.sql(f"DELETE FROM {source} WHERE id % 7 = 0")
    assert list((project.folder / "source").rglob("deletion_vector*"))
    switch(project, None)
    report = project.score()
    project.assert_predicted(rows[rows.id % 7 > 0])
    observed = project.step(SourceRequest, dates=[DAY]).result[str(DAY)]
    assert (failed(report), observed) == ([], project.features().data_version)


def test_a_table_that_was_converted_from_parquet_is_read(project, spark):
    (source := project.folder / "source").mkdir()
    (rows := feature_rows()).to_parquet(source / "rows.parquet")
    spark.sql(f"CONVERT TO DELTA parquet.`{source}` NO STATISTICS")
    switch(project, None)
    project.score()
    project.assert_predicted(rows)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_diagnose_starts_spark_for_a_project_on_arrow(project, spark, command):
    project.write_parquet(feature_rows(3000))
    project.score()
    code, printed, errors = command("diagnose", "--date", DAY, "--config", project.path)
    assert (code, "The bottleneck of A" in printed) == (0, True), errors
