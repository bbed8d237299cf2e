"""Take a date's census in one Spark job."""

from collections import Counter, defaultdict

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from inference_assets.config.features import Features
from inference_assets.lake.census import Census, SliceCount, worst_repeats
from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally
from inference_assets.spark.columns import as_json, column, row_hash
from inference_assets.spark.tally import hash_parts, slice_of, tally_of

# Repeated keys fall into this many lots a slice, and the worst of each is a possible example.
_LOTS = 64


def take_census(rows: DataFrame, features: Features, version: int) -> Census:
    """One scan. The rows are grouped by key, which shows the repeats, and then by slice."""
    keys = list(map(column, features.identity))
    hashed = rows.select(*keys, row_hash(rows, rows.columns).alias("_values"))
    by_key = hashed.groupBy(keys).agg(*_sums({"_times": "1"} | _parts("_values")))
    by_key = by_key.withColumn("_keys", row_hash(rows, features.identity))

    product, split = slice_of(features)
    repeat = F.when(F.col("_times") > 1, F.struct("_times", as_json(features.identity)))
    sums = {"_rows": "_times"} | {n: f"_times * {part}" for n, part in _parts("_keys").items()}
    sums |= {name: name for name in _parts("_values")} | {"_repeated": "_times - 1"}
    groups = product.alias("product"), split.alias("split"), repeat.alias("repeat")
    # The unique keys of a slice become one row here. The repeated ones are then cut down to a few.
    merged = by_key.groupBy(*groups).agg(*_sums(sums))
    lots = merged.groupBy("product", "split", F.expr(f"pmod(hash(repeat), {_LOTS})"))
    counted = lots.agg(F.max("repeat"), *map(F.sum, sums)).collect()

    slices, repeats = defaultdict[Slice, tuple[Tally, Tally]](lambda: (Tally(), Tally())), []
    repeated_rows = Counter[Slice]()
    for *each, _, worst, count, k0, k1, k2, v0, v1, v2, repeated in counted:
        repeated_rows[Slice(*each)] += repeated
        of_keys, of_values = slices[Slice(*each)]
        tallies = of_keys + tally_of(count, k0, k1, k2), of_values + tally_of(count, v0, v1, v2)
        slices[Slice(*each)] = tallies
        repeats += [worst] if worst else []
    return Census(
        version=version,
        columns=rows.dtypes,
        slices=[
            SliceCount(each, *slices[each], repeated_rows[each]) for each in sorted(slices, key=str)
        ],
        repeats=worst_repeats(repeats),
    )


def _parts(hashed: str) -> dict[str, str]:
    return {f"{hashed}_{place}": part for place, part in enumerate(hash_parts(hashed))}


def _sums(expressions: dict[str, str]) -> list[Column]:
    return [F.expr(f"sum({sql}) AS {name}") for name, sql in expressions.items()]
