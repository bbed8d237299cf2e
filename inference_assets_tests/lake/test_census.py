import pandas as pd
from pyspark.sql import functions as F

from inference_assets.config.features import Features
from inference_assets.lake.census import Census
from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally
from inference_assets.spark.census import take_census
from inference_assets.spark.columns import row_hash
from inference_assets_tests.project import feature_rows

FEATURES = Features(source={"table": "unused"}, key="id", product_column="line")


def test_one_scan_gives_exact_sums_and_the_worst_repeats(spark):
    def exactly(rows, names):
        hashes = [value for (value,) in rows.select(row_hash(rows, names)).collect()]
        return Tally(len(hashes), sum(hashes))

    once = feature_rows(40, products=("A", None))
    rows = spark.createDataFrame(pd.concat([once, once[:20], once[3:4]]))
    counted = take_census(rows, FEATURES, 0)
    census = Census.model_validate_json(counted.model_dump_json())
    assert census.rows == {Slice("A", None): 30, Slice(None, None): 31}
    assert census.keys() == exactly(rows, ["id", "line"])
    assert census.fingerprint("A") == exactly(rows.where(F.col("line") == "A"), rows.columns).id
    assert (census.repeated_rows(), census.repeated_rows("A"), census.repeats) == (21, 10, [])
    assert (counted.repeats[0], len(counted.repeats)) == ('{"id":3,"line":null} 3 times', 5)
