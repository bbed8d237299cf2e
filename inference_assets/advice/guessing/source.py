"""Guess `features.source` from the name of a file, a folder or a table."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from inference_assets.config.features import Source
from inference_assets.errors import ConfigError, some_of
from inference_assets.sources.files import ENDINGS, FOLDER_MARKER, format_by_name

_PARQUET_START = b"PAR1"
_TABLE_NAME = re.compile(r"([\w-]+|`[^`]+`)(\.([\w-]+|`[^`]+`)){0,2}")


def guess_source(name: str) -> Source:
    path = Path(name).absolute()
    if ":/" in name:
        raise ConfigError(
            "init reads only this machine's files and catalog. Run it on a local copy of a few "
            "rows, and then point features.source at the original."
        )
    if not name or not path.exists():
        if _TABLE_NAME.fullmatch(name) and not format_by_name(name):
            return Source(table=name)
        raise ConfigError(f"There is no file or folder {name!r}. Correct the name.")
    if (path / "_delta_log").is_dir():
        return Source(format="delta", path=str(path))
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    if any("_delta_log" in file.parts for file in files):
        raise ConfigError(f"{name} holds Delta tables, or is inside one. Name one table's folder.")
    files = [file for file in files if not file.name.endswith(FOLDER_MARKER)]
    kinds = {file: format_by_name(file.name) or _format_by_content(file) for file in files}
    formats = Counter(filter(None, kinds.values()))
    if not formats:
        raise ConfigError(
            f"{name} has no file whose ending names one of {some_of(ENDINGS)}, or a JPG "
            "or PNG image. Rename it, or write features.source as docs/reference/sources.md shows."
        )
    ((kind, _),) = formats.most_common(1)
    # Spark would read every file of the folder but its own markers.
    others = [f.name for f in files if kinds[f] != kind and f.name[0] not in "._"]
    if others and kind != "images":
        raise ConfigError(
            f"Beside its {kind} files, {name} holds {some_of(others, 3)}. Name one file, or a "
            "folder that holds only the data."
        )
    if kind in ("images", "tfrecord"):  # which list their own files
        return Source(format=kind, path=str(path))
    data = [file for file in files if kinds[file]]
    if skipped := [file.name for file in data if file.name.startswith("_")]:
        raise ConfigError(f"A file whose name starts with _ is skipped. Rename {skipped[0]!r}.")
    # Spark enters only folders such as day=2026-01-01, which are a column.
    folders = {
        part for file in data if file != path for part in file.parent.relative_to(path).parts
    }
    is_nested = folders and not any("=" in folder for folder in folders)
    options = {"recursiveFileLookup": "true"} if is_nested else {}
    return Source(format=kind, path=str(path), options=options)


def _format_by_content(file: Path) -> str | None:
    """Athena, Hive, Redshift and BigQuery write Parquet files without an ending."""
    if file.name.startswith((".", "_")):  # such as _metadata, which is Parquet without rows
        return None
    with suppress(OSError), file.open("rb") as stream:
        return "parquet" if stream.read(len(_PARQUET_START)) == _PARQUET_START else None
    return None
