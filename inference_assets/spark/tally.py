"""Tally rows by what only Spark knows of them, such as their file or task."""

from collections.abc import Iterable, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from inference_assets.config.features import Features
from inference_assets.engine.dialect import SPARK
from inference_assets.lake.tally import Tally
from inference_assets.spark.columns import as_text, row_hash


def tally_by(
    frame: DataFrame, groups: Sequence[Column], hashed: Iterable[str]
) -> dict[tuple, Tally]:
    named = {f"group_{position}": group for position, group in enumerate(groups)}
    rows = frame.select(
        *(g.alias(n) for n, g in named.items()), row_hash(frame, hashed).alias("hash")
    )
    counted = rows.groupBy(*named).agg(F.count("*"), F.expr(SPARK.checksum("hash"))).collect()
    return {tuple(row[: len(named)]): Tally.of(*row[len(named) :]) for row in counted}


def slice_of(features: Features) -> list[Column]:
    return [as_text(features.product_column), as_text(features.split_column)]
