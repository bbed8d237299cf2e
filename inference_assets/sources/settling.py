"""Read a source's files only while nobody is writing them."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from inference_assets.config.features import Source
from inference_assets.errors import DataError

# Files that were written this recently are given until then to change again.
QUIET_SECONDS = 2.0
_LOOKS = 6


def read_while_unchanged(
    source: Source, look: Callable[[], object], read: Callable[[object], None]
) -> None:
    """Call `read` with a version of the files, until they are the same after it as before.

    `look` lists the files anew, and gives None for a source that cannot be listed.
    """
    tables = (source, *source.tables.values())
    paths = [each.path for each in tables if each.path and each.format != "delta"]
    version, wait = look(), max(map(_seconds_until_quiet, paths), default=0.0)
    for _ in range(_LOOKS):
        before = version
        if wait > 0 and before is not None:
            time.sleep(wait)
            version = look()
        if version == before:
            try:
                read(before)
            except Exception:  # A file that is cut or gone can fail in any way.
                if before is None or (version := look()) == before:
                    raise
            else:
                if before is None or (version := look()) == before:
                    return
        wait = QUIET_SECONDS
    raise StillChanging(
        f"The files at {', '.join(paths) or source.sql} keep changing while they are read, so "
        "nothing was published. Run the date again once they are written."
    )


class StillChanging(DataError):
    """A source's files never stayed the same for long enough to be read."""


def _seconds_until_quiet(path: str) -> float:
    """A rename keeps a file's time, but changes that of its folder."""
    if ":/" in path:
        return 0.0
    root = Path(path) if Path(path).exists() else Path(re.split(r"[][{}*?]", path)[0] + "_").parent
    with suppress(OSError):
        inside = list(root.iterdir()) if root.is_dir() else []
        changed_at = max(each.stat().st_ctime for each in [root, *inside])
        return min(changed_at + QUIET_SECONDS - time.time(), QUIET_SECONDS)
    return 0.0
