"""Share the newest version of a local Delta table, since each opening replays its log.

This needs `deltalake`, which a cluster does not have, so it is imported only where it is used.
"""

import os
from functools import cached_property, lru_cache
from typing import Any

from deltalake import DeltaTable

_MOST_TABLES = 256


class SharedTable(DeltaTable):
    """Others may hold the same object, so nothing may move it to another version."""

    @cached_property
    def whole_history(self) -> list[dict[str, Any]]:
        return list(self.history())


def latest_snapshot(location: str) -> SharedTable:
    try:
        # This comes first, so that a commit made during the opening counts as a change.
        with os.scandir(f"{location}/_delta_log") as entries:
            log = {(e.name, e.inode(), e.stat().st_size, e.stat().st_ctime_ns) for e in entries}
    except OSError:  # It is on an object store, or is missing, or a writer has just moved a file.
        return SharedTable(location)
    slot = _last_opened(location)
    seen, table = slot[0]
    if table is None or seen != log:
        slot[0] = log, (table := SharedTable(location))
    return table


@lru_cache(_MOST_TABLES)
def _last_opened(location: str) -> list[tuple[object, SharedTable | None]]:
    return [(None, None)]
