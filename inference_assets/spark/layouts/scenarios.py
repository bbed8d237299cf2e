"""The layout that each `scenario` and `salt` stands for."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.config.schema import Config
from inference_assets.engine.notes import Note
from inference_assets.lake.slices import BUCKET, Slice
from inference_assets.layouts.salt import (
    MIN_ROWS_PER_FILE,
    proportional_buckets,
)
from inference_assets.layouts.variants import Shape, every_variant
from inference_assets.spark.columns import column
from inference_assets.spark.layouts.layout import Layout
from inference_assets.spark.layouts.placement import look_up, place
from inference_assets.spark.session import configured
from inference_assets.spark.table import SparkTable
from inference_assets.spark.tally import slice_of


def layout_of(config: Config, **changes: str) -> Layout:
    """The config's layout, or one with another `scenario` or `salt`."""
    settings = config.layout.model_copy(update=changes)
    if settings.is_salted:
        kind: type[Layout] = Balanced if settings.salt == "balanced" else Proportional
    else:
        kind = Layout if settings.scenario == "none" else Unsalted
    return kind(settings, config.features)


def every_layout(config: Config) -> list[Layout]:
    """The six that have a table."""
    variants = (each for each in every_variant(config.layout) if each.has_table)
    return [layout_of(config, scenario=each.name, salt=each.settings.salt) for each in variants]


class Unsalted(Layout):
    def arrange(self, rows: DataFrame, shape: Shape) -> DataFrame:
        return place(rows, slice_of(self.features), self.spans(shape), self.features.key)


class Balanced(Layout):
    def write(self, table: SparkTable, rows: DataFrame, shape: Shape, note: Note) -> None:
        # Parquet tries a dictionary on a file's first 20,000 rows, which doubles their cost.
        is_small = max(shape.rows.values()) <= 2 * MIN_ROWS_PER_FILE
        with configured(table.spark, {"parquet.enable.dictionary": "false"} if is_small else {}):
            super().write(table, rows, shape, note)

    def arrange(self, rows: DataFrame, shape: Shape) -> DataFrame:
        placed = place(rows, slice_of(self.features), self.spans(shape), self.features.key)
        return placed.withColumn(BUCKET, F.spark_partition_id())


class Proportional(Layout):
    def arrange(self, rows: DataFrame, shape: Shape) -> DataFrame:
        salt = self.settings.proportional
        counts = {s: {"_buckets": n} for s, n in proportional_buckets(shape.rows, salt).items()}
        salted = look_up(rows, slice_of(self.features), counts).withColumn(
            "_salt", (F.rand(salt.seed) * F.col("_buckets")).cast("int")
        )
        keys = map(column, reversed(self.features.slice_columns))
        return salted.repartition(salt.partitions, *keys, "_salt").drop("_buckets", "_salt")


def proportional_partitions(
    rows: DataFrame, config: Config, counts: Mapping[Slice, int]
) -> dict[Slice, list[int]]:
    """The partition that each bucket of the proportional salt lands in, by Spark's own hash."""
    features, layout = config.features, config.layout
    buckets = [
        {**each._asdict(), "salt": salt}
        for each, count in proportional_buckets(counts, layout.proportional).items()
        for salt in range(count)
    ]
    schema = pa.schema({"product": pa.string(), "split": pa.string(), "salt": pa.int32()})
    roles = {"split": features.split_column, "product": features.product_column}
    keys = [F.col(role).cast(rows.schema[name].dataType) for role, name in roles.items() if name]
    partition = F.pmod(F.hash(*keys, "salt"), F.lit(layout.proportional.partitions))
    frame = rows.sparkSession.createDataFrame(pa.Table.from_pylist(buckets, schema))
    landed: dict[Slice, list[int]] = {each: [] for each in counts}
    for product, split, number in frame.select("product", "split", partition).collect():
        landed[Slice(product, split)].append(number)
    return landed
