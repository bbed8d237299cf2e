"""Settle a date's types with those that other dates landed with."""

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Change
from inference_assets.engine.table import Table
from inference_assets.engine.types import Types, changed_types, type_changed, wider
from inference_assets.sources.file_groups import cannot_share_a_column
from inference_assets.sources.format import SourceFormat


def retypings(
    table: Table, types: Types, on_date: str, reader: SourceFormat
) -> tuple[dict[str, Change], set[str]]:
    """Of the columns that cannot widen, return how the table can convert some, and the rest.

    The date's own landed rows do not count, since they are about to be replaced.
    """
    changes, stuck = dict[str, Change](), set[str]()
    others = ColumnNames(types).rename(table.where(f"NOT ({on_date})"))
    for name, (was, now) in changed_types(types, table.types).items():
        if not cannot_share_a_column(name, was, now, reader.features):
            continue
        if reread := reader.reread(others, name, was, now):
            changes |= reread
        elif others.where_null(name, False).is_empty():
            changes[name] = pa.scalar(None, now)
        elif wider(was, now) is None:
            stuck.add(name)
        else:
            raise type_changed(name, was, now, table.location)
    return changes, stuck
