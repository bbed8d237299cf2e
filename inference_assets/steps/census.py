"""Take a date's census: each slice's rows and checksums, and the keys that repeat."""

from collections import Counter

import pyarrow as pa

from inference_assets.config.features import Features
from inference_assets.engine.changes import Copy
from inference_assets.engine.dialect import as_json
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_names
from inference_assets.lake.census import Census, SliceCount
from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally
from inference_assets.steps.engine import Engine

_REPEATS_SHOWN = 5
# Repeated keys fall into this many lots a slice, and the worst of each is a possible example.
_LOTS = 128


def take_census(
    engine: Engine, rows: Frame, features: Features, version: int, watched: Frame | None = None
) -> Census:
    """Read every column once, and then only the keys.

    Grouping by key is costly, so it is done only if two of the keys have the same hash. If the
    rows are also given as `watched`, which check their dates, the first pass reads those.
    """
    counts = _count_slices(watched or rows, features)
    keys, total = rows.select(features.identity), sum(each.keys.rows for each in counts)
    repeated_rows, examples = Counter[Slice](), list[str]()
    if total > 1 and keys.has_equal_hashes(total):
        repeated_rows, examples = _find_repeats(keys, features)
    return Census(
        version=version,
        hashing=engine.hashing,
        columns=type_names(rows),
        slices=[each._replace(repeated_rows=repeated_rows[each.slice]) for each in counts],
        repeats=examples,
    )


def _count_slices(rows: Frame, features: Features) -> list[SliceCount]:
    dialect, (sliced, product, split) = rows.dialect, _with_slices(rows, features)
    found = sliced.aggregate(
        ["count(*)", dialect.checksum("of_key"), dialect.checksum("of_row")],
        by=["product", "split"],
        columns=[
            f"{product} AS product",
            f"{split} AS split",
            f"{rows.row_hash(features.identity)} AS of_key",
            f"{rows.row_hash()} AS of_row",
        ],
    )
    counts = [
        SliceCount(Slice(*names), Tally.of(count, of_keys), Tally.of(count, of_rows))
        for *names, count, of_keys, of_rows in found
    ]
    return sorted(counts, key=lambda each: str(each.slice))


def _find_repeats(keys: Frame, features: Features) -> tuple[Counter[Slice], list[str]]:
    """Count each slice's rows that have an earlier row's key, and describe the worst keys."""
    sliced, product, split = _with_slices(keys, features)
    per_key = {
        "_product": product,
        "_split": split,
        "_times": "count(*)",
        "_lot": f"CASE WHEN count(*) > 1 THEN {keys.row_hash()} % {_LOTS} END",
        "_example": f"CASE WHEN count(*) > 1 THEN {keys.dialect.record(keys.columns)} END",
    }
    totals = ["sum(_times - 1)", "max(_times)", "max_by(_example, _times)"]
    lots = sliced.aggregate_by_key(sliced.columns, per_key, totals, ["_product", "_split", "_lot"])
    repeated_rows, examples = Counter[Slice](), []
    for *names, _, repeated, times, example in lots:
        if repeated:
            repeated_rows[Slice(*names)] += int(repeated)
            examples.append((times, as_json(example)))
    worst = sorted(examples, reverse=True)[:_REPEATS_SHOWN]
    return repeated_rows, [f"{key} {times:,} times" for times, key in worst]


def _with_slices(rows: Frame, features: Features) -> tuple[Frame, str, str]:
    """Return rows that hold the product and the split as text, and the SQL for those two."""
    texts = []
    for role, name in ("product", features.product_column), ("split", features.split_column):
        if name and rows.types[name] != pa.string():
            copy = f"_text_of_{role}"
            rows, name = rows.with_columns({copy: Copy(name, pa.string())}), copy
        texts.append(rows.dialect.quote(name) if name else "CAST(NULL AS STRING)")
    return rows, texts[0], texts[1]
