"""Remove the part of a Delta log that a checkpoint has replaced.

This is what Delta's own cleaning does, but Spark's spares every file of the present day.
"""

import re

from inference_assets.engine.store import Store
from inference_assets.errors import DataError

# Commits, checkpoints, their sidecars and their checksums all start with their version.
_VERSION = re.compile(r"\.?(\d{20})\.")
# A writer that is killed leaves its draft of a commit under one of these names.
_DRAFT = re.compile(r"\.tmp(\.crc)?$|#\d+$")


def remove_log_before(store: Store, table: str, version: int) -> None:
    """The oldest files go first, so that a kill leaves a log that can be read."""
    log = f"{table.rstrip('/')}/_delta_log"
    names = store.listing(log)
    if not any(re.fullmatch(rf"{version:020}\.checkpoint\..*(parquet|json)", n) for n in names):
        raise DataError(
            "Its rows are erased, but its log still has their statistics, since no new checkpoint "
            f"was found in {log}. Check that this machine can read and write there."
        )
    folders = {log: names}
    if "_sidecars" in names:
        folders[f"{log}/_sidecars"] = store.listing(f"{log}/_sidecars")
    for folder, inside in folders.items():
        for name in sorted(inside, key=lambda name: name.lstrip(".")):
            numbered = _VERSION.match(name)
            if _DRAFT.search(name) or (numbered and int(numbered[1]) < version):
                store.remove(f"{folder}/{name}")
