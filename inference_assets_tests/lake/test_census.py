import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from inference_assets.config.features import Features
from inference_assets.lake.census import Census
from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally
from inference_assets.spark.columns import row_hash
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import SparkFrame
from inference_assets.steps.census import take_census
from inference_assets_tests.project import feature_rows

FEATURES = Features(source={"table": "unused"}, key="id", product_column="line")


def test_a_census_has_exact_sums_and_the_worst_repeats(spark):
    def exactly(rows, names):
        hashes = [value for (value,) in rows.select(row_hash(rows, names)).collect()]
        return Tally(len(hashes), sum(hashes))

    once = feature_rows(40, products=("A", None))
    rows = spark.createDataFrame(pd.concat([once, once[:20], once[3:4]]))
    counted = take_census(SparkEngine(spark), SparkFrame(rows), FEATURES, 0)
    census = Census.model_validate_json(counted.model_dump_json())
    assert census.rows == {Slice("A", None): 30, Slice(None, None): 31}
    assert census.keys() == exactly(rows, ["id", "line"])
    assert census.fingerprint("A") == exactly(rows.where(F.col("line") == "A"), rows.columns).id
    assert (census.repeated_rows(), census.repeated_rows("A"), census.repeats) == (21, 10, [])
    assert (counted.repeats[0], len(counted.repeats)) == ('{"id":3,"line":null} 3 times', 5)


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
@pytest.mark.parametrize("repeats", [0, 1])
def test_a_key_that_repeats_far_from_its_first_row_is_found(project, monkeypatch, repeats):
    """On Arrow, the two rows' hashes meet only in the file of their range."""
    if not project.spark:
        monkeypatch.setattr("inference_assets.arrow.database.ROWS_A_ROUND", 1000)
        monkeypatch.setattr("inference_assets.arrow.database._HASHES_A_SORT", 2048)
    ids = [*range(10_000), *[7] * repeats]
    rows = project.frame(pa.table({"id": ids, "line": [each % 2 for each in ids]}))
    census = take_census(project.engine, rows, FEATURES, 0)
    assert census.rows == {Slice("0", None): 5000, Slice("1", None): 5000 + repeats}
    assert census.repeats == ['{"id":7,"line":1} 2 times'] * repeats
    assert census.repeated_rows("1") == census.repeated_rows() == repeats


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_other_keys_with_the_same_hash_are_no_repeats(project, monkeypatch):
    rows = project.frame(feature_rows(40))
    monkeypatch.setattr(type(rows), "has_equal_hashes", lambda *_: True)
    census = take_census(project.engine, rows, FEATURES, 0)
    assert (census.keys().rows, census.repeated_rows(), census.repeats) == (40, 0, [])
