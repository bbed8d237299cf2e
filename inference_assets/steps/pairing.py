"""Line several tables' values up by key, for `Frame.aggregate_by_key`."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Copy, Widen
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import wider


def stacked(parts: Mapping[str, tuple[Frame, str]], keys: Sequence[str]) -> tuple[Frame, list[str]]:
    """Each part's rows, with its one column under the part's name. Also the keys' new names."""
    names = [f"key_{position}" for position in range(len(keys))]
    own = []
    for part, (rows, column) in parts.items():
        stored = list(map(ColumnNames(rows.types).resolve, (*keys, column)))
        numbered = dict(zip(stored, (f"_stacked_{n}" for n in range(len(stored))), strict=True))
        rows = rows.select(stored).rename(numbered)  # a key may be called key_1
        own.append(rows.rename(dict(zip(numbered.values(), [*names, part], strict=True))))
    for name in names:
        common = _common([rows.types[name] for rows in own])
        change = {name: Copy(name, common) if common == pa.string() else Widen(common)}
        own = [rows if rows.types[name] == common else rows.with_columns(change) for rows in own]
    return own[0].union(*own[1:]), names


def the_value(name: str) -> str:
    """An aggregate, for a column in which a key has one value."""
    return f"any_value({name}) FILTER (WHERE {name} IS NOT NULL)"


def _common(types: Sequence[pa.DataType]) -> pa.DataType:
    common = types[0]
    for dtype in types[1:]:
        common = wider(common, dtype) or pa.string()
    return common
