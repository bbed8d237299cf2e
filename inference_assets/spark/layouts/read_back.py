"""Read a date's keys back from a table, file by file."""

import datetime as dt

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.config.features import Features
from inference_assets.digest import digest
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.lake.read_back import FilePart, ReadBack
from inference_assets.lake.slices import BUCKET, Slice
from inference_assets.lake.tally import total
from inference_assets.spark.frame import dataframe
from inference_assets.spark.tally import slice_of, tally_by


def read_back(table: Table, features: Features, date: dt.date, known: ReadBack | None) -> ReadBack:
    """`known` is returned unless the date's files may have changed since it was read."""
    stamp = digest(table.stamp(date), features.identity, features.slice_columns, features.date)
    if known and known.stamp == stamp:
        return known
    found = measure_files(dataframe(table.where(is_date(features.date, date))), features)
    return found.model_copy(update={"stamp": stamp})


def measure_files(rows: DataFrame, features: Features) -> ReadBack:
    bucket = F.col(BUCKET) if (BUCKET, "int") in rows.dtypes else F.lit(None).cast("int")
    groups = [F.col("_metadata.file_path"), F.col("_metadata.file_size"), bucket]
    tallies = tally_by(rows, [*groups, *slice_of(features)], features.identity)
    numbers: dict[str, int] = {}
    parts = [
        FilePart(numbers.setdefault(path, len(numbers)), size, Slice(*each), number, counted.rows)
        for (path, size, number, *each), counted in tallies.items()
    ]
    return ReadBack(keys=total(tallies.values()), parts=parts)
