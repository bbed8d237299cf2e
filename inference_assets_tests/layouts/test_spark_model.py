"""Our arithmetic about Spark, against Spark."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from inference_assets.lake.slices import DataFile, Slice
from inference_assets.lake.tally import tally
from inference_assets.layouts.scan import default_scan, rows_of
from inference_assets.layouts.tokens import partition_tokens
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.layouts.layout import a_task_a_file
from inference_assets.spark.session import configured


def test_tokens_land_in_their_partitions(spark):
    tokens = spark.createDataFrame(
        pa.table({"token": pa.array(partition_tokens(1232), pa.int32())})
    )
    landed = tokens.select(F.pmod(F.hash("token"), F.lit(1232))).collect()
    assert [row[0] for row in landed] == list(range(1232))


@pytest.mark.parametrize(
    "sizes",
    [[3_000_000], [900_000, 2_000_000, 10, 400_000], [500] * 150],
    ids=["one", "mixed", "tiny"],
)
def test_forecast_tasks_equal_sparks_own(spark, tmp_path, sizes):
    files = []
    for number, rows in enumerate(sizes):
        path = tmp_path / f"{number}.parquet"
        pq.write_table(pa.table({"x": np.random.default_rng(0).random(rows)}), path, rows)
        files.append(DataFile(path.stat().st_size, {Slice(None, None): rows}))
    for slots in (2, 16, 420):
        with configured(spark, {"spark.sql.files.minPartitionNum": str(slots)}):
            frame, forecast = spark.read.parquet(str(tmp_path)), default_scan(files, slots)
            assert frame.rdd.getNumPartitions() == len(forecast)
            counts = frame.groupBy(F.spark_partition_id()).count().collect()
        assert sorted(n for _, n in counts) == sorted(rows_of(t, None) for t in forecast if t)
    with a_task_a_file(spark):
        assert spark.read.parquet(str(tmp_path)).rdd.getNumPartitions() == len(sizes)


def test_a_checksum_sees_what_a_count_misses(spark):
    def of(*rows):
        table = pa.table(list(zip(*rows, strict=True)), ["a", "b"])
        return tally(SparkFrame(spark.createDataFrame(table)))

    assert of((1, None), (2, 5), (3, 6)) == of((3, 6), (1, None), (2, 5))
    assert of((1, None), (2, 5), (3, 6)) != of((None, 1), (2, 5), (3, 6))
    assert of((1, 1), (2, 5), (2, 5)) != of((1, 1), (3, 6), (3, 6))
