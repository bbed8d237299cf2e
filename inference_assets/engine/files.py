"""Commit Parquet files that exist already to a Delta table, in place of writing their rows again.

This needs `deltalake`, which a cluster does not have, so it is imported only where it is used.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from inference_assets.engine.notes import Note
from inference_assets.engine.store import file_system
from inference_assets.engine.table import COLUMNS_WITH_STATISTICS, Table, retry_conflicts
from inference_assets.engine.types import Types

if TYPE_CHECKING:
    from deltalake import CommitProperties, DeltaTable
    from deltalake.transaction import AddAction

# Any other feature, such as column mapping or a constraint, asks more of a writer than a file.
_PLAIN_FEATURES = {"appendOnly", "invariants", "timestampNtz"}
# Delta's own writers cut longer text short in the log.
_LONGEST_STATISTIC = 32
# `deltalake` itself writes a checkpoint only after 100.
_COMMITS_A_CHECKPOINT = 10


def data_files(table: Table, prefix: str) -> dict[str, pq.FileMetaData]:
    """Map the paths that start with `prefix`, in the version that was read, to their footers."""
    from deltalake import DeltaTable

    from inference_assets.engine.snapshots import latest_snapshot

    system, folder = file_system(table.location)
    delta: DeltaTable = latest_snapshot(table.location)
    if delta.version() != table.version:
        delta = DeltaTable(table.location, table.version)
    paths = delta.get_add_actions().column("path").to_pylist()
    wanted = (f"{folder}/{unquote(path)}" for path in paths if path.startswith(prefix))
    return {path: pq.read_metadata(path, filesystem=system) for path in wanted}


@retry_conflicts
def replace_with_files(
    table: Table, files: Mapping[str, pq.FileMetaData], types: Types, date_column: str, note: Note
) -> bool:
    """Replace the note's date with another table's files in one commit, if the table can take them.

    The files stay in that other table too. A kill before the commit leaves only files that the log
    does not name, which a vacuum removes.
    """
    from inference_assets.engine.snapshots import latest_snapshot

    system, root = file_system(table.location)
    # A folder's name means nothing to Delta, so one that would need escapes is not worth them.
    is_simple = re.fullmatch(r"\w+", date_column, re.ASCII)
    folder = f"{date_column if is_simple else 'date'}={note.date}"
    partition, actions = {date_column: str(note.date)}, []
    with table.lock():
        delta = latest_snapshot(table.location)
        if delta.version() != table.version:  # Another date was published meanwhile.
            table.refresh()
        is_by_date = delta.metadata().partition_columns == [date_column]
        if not (is_by_date and is_a_list_of_files(delta) and types.items() <= table.types.items()):
            return False
        indexed = indexed_types(table.types, [date_column], delta.metadata().configuration)
        system.create_dir(f"{root}/{folder}")
        for source, footer in files.items():
            target = f"{root}/{(path := f'{folder}/part-{uuid4().hex}.snappy.parquet')}"
            system.copy_file(source, target) if ":/" in table.location else _link(source, target)
            size = system.get_file_info(target).size
            actions.append(add_action(path, size, partition, statistics(footer, indexed)))
        commit_files(delta, actions, note, replaced_date=str(note.date))
        table.refresh()
        checkpoint_if_due(table.location, delta.version() + 1)
    return True


def commit_files(
    delta: "DeltaTable",
    actions: Sequence["AddAction"],
    note: Note | None,
    replaced_date: str | None = None,
) -> None:
    """Add the files to a table. Only one that a date alone partitions can have a date replaced."""
    from deltalake import CommitProperties

    columns = delta.metadata().partition_columns
    properties = commit_properties(note) if note else CommitProperties()
    if replaced_date:
        # deltalake would commit after another writer's rows of the date, and keep those too.
        properties.max_commit_retries = 0
    delta.create_write_transaction(
        [*actions],
        "overwrite" if replaced_date else "append",
        delta.schema(),
        partition_by=columns,
        partition_filters=[(columns[0], "=", replaced_date)] if replaced_date else None,
        commit_properties=properties,
    )


def add_action(
    path: str, size: int, partition: Mapping[str, str], statistics: Mapping[str, object]
) -> "AddAction":
    from deltalake.transaction import AddAction

    return AddAction(path, size, partition, time.time_ns() // 10**6, True, json.dumps(statistics))


def commit_properties(note: Note) -> "CommitProperties":
    from deltalake import CommitProperties

    return CommitProperties({"userMetadata": note.text})


def checkpoint_if_due(location: str, version: int) -> None:
    """An opening replays the commits since the last checkpoint, so write one every few commits."""
    from deltalake import DeltaTable

    if version % _COMMITS_A_CHECKPOINT == 0:
        DeltaTable(location).create_checkpoint()


def is_a_list_of_files(delta: "DeltaTable") -> bool:
    """Tell whether the table needs nothing of a reader or a writer but its Parquet files."""
    protocol = delta.protocol()
    # A field that has metadata, or refuses nulls, may have rules. Nested fields count too.
    has_rules = re.search(r'"metadata":\{"|ull(able)?":false', delta.schema().to_json())
    return (
        protocol.min_writer_version in (1, 2, 7)
        and {*(protocol.writer_features or ())} <= _PLAIN_FEATURES
        and not has_rules
    )


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links, and none has them to another.
        shutil.copyfile(source, target)
    os.utime(target)  # A vacuum takes an old file that the log does not name yet for garbage.


def indexed_types(types: Types, partitions: Sequence[str], properties: Mapping[str, str]) -> Types:
    """Choose the columns of which a table with these properties keeps statistics."""
    count = int(properties.get(COLUMNS_WITH_STATISTICS, 32))
    names = [name for name in types if name not in partitions]
    return {name: types[name] for name in names[: None if count < 0 else count]}


def statistics(footer: pq.FileMetaData, types: Types) -> dict[str, object]:
    """Give the bounds of whole numbers and short text, by which readers skip to a key.

    A footer's bounds of a double leave NaN out, where Delta's do not, so those are not copied.
    """
    least, greatest, nulls = {}, {}, {}
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    for place, column in enumerate(footer.schema):
        dtype = types.get(column.name) if column.path == column.name else None
        if dtype is None or not (pa.types.is_integer(dtype) or dtype == pa.string()):
            continue
        seen = [group.column(place).statistics for group in groups]
        if seen and all(each and each.has_min_max and each.has_null_count for each in seen):
            bounds = min(each.min for each in seen), max(each.max for each in seen)
            nulls[column.name] = sum(each.null_count for each in seen)
            if all(len(str(bound)) <= _LONGEST_STATISTIC for bound in bounds):
                least[column.name], greatest[column.name] = bounds
    return {
        "numRecords": footer.num_rows,
        "minValues": least,
        "maxValues": greatest,
        "nullCount": nulls,
    }
