"""Take a date's census in one pass."""

from collections import Counter, defaultdict
from pathlib import Path

import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.queries import Query
from inference_assets.arrow.texts import as_json, spelt
from inference_assets.arrow.types import conformed
from inference_assets.config.features import Features
from inference_assets.engine.types import type_names
from inference_assets.lake.census import REPEATS_SHOWN, Census, SliceCount, worst_repeats
from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally


def take_census(rows: ArrowFrame, features: Features, version: int, spill: Path | None) -> Census:
    """The rows are grouped by key, which shows the repeats, and then by slice."""
    query, identity = Query(rows, spill), features.identity
    keys = ", ".join(query.name[name] for name in identity)
    roles = features.product_column, features.split_column
    product, split = (query.name[name] if name else "NULL::VARCHAR" for name in roles)
    counted = query.run_in_rounds(
        f"{keys}, {query.row_hash(rows.types)} AS of_row",
        keys,
        f"""
        SELECT {product} AS product, {split} AS split, sum(times)::BIGINT AS count,
            sum(times * {query.row_hash(identity)}::HUGEINT)::VARCHAR AS of_keys,
            sum(of_values)::VARCHAR AS of_values, sum(times - 1)::BIGINT AS repeated_rows,
            max(struct_pack(times, {keys}), {REPEATS_SHOWN}) FILTER (times > 1) AS repeats
        FROM (SELECT {keys}, count(*) AS times, sum(of_row) AS of_values FROM part GROUP BY {keys})
        GROUP BY 1, 2
        """,
    )

    def texts(role: str, name: str | None) -> list[str | None]:
        dtype = rows.types[name] if name else pa.string()
        values = counted[role].combine_chunks()
        return spelt(values if pa.types.is_null(dtype) else conformed(values, dtype)).to_pylist()

    slices = defaultdict[Slice, tuple[Tally, Tally]](lambda: (Tally(), Tally()))
    repeats, repeated_rows = [], Counter[Slice]()
    named = map(Slice, *map(texts, ("product", "split"), roles))
    for each, row in zip(named, counted.to_pylist(), strict=True):
        of_keys, of_values = (Tally(row["count"], int(row[n])) for n in ("of_keys", "of_values"))
        slices[each] = slices[each][0] + of_keys, slices[each][1] + of_values
        repeated_rows[each] += row["repeated_rows"]
        for times, *key in map(dict.values, row["repeats"] or ()):
            repeats.append((times, as_json(dict(zip(identity, key, strict=True)))))
    return Census(
        version=version,
        columns=type_names(rows),
        slices=[
            SliceCount(each, *slices[each], repeated_rows[each]) for each in sorted(slices, key=str)
        ],
        repeats=worst_repeats(repeats),
    )


def tally(rows: ArrowFrame, spill: Path | None) -> Tally:
    query = Query(rows, spill)
    counted = query.run(f"SELECT count(*), sum({query.row_hash(rows.types)})::VARCHAR FROM rows")
    return Tally(counted[0][0].as_py(), int(counted[1][0].as_py() or 0))
