"""Know a source's files by their names, and open them from Python."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from inference_assets.engine.store import deltalake_files, path_in_bucket
from inference_assets.errors import (
    DataError,
    first_line,
    some_of,
    source_option,
    source_setting,
    timezone_setting,
)

ENDINGS = {
    "parquet": r"\.(parquet|pq)",
    "orc": r"\.orc",
    "csv": r"\.(csv|tsv)(\.gz|\.bz2)?",
    "json": r"\.(json|jsonl|ndjson)(\.gz|\.bz2)?",
    "tfrecord": r"\.tfrec(ords?)?(-\d+-of-\d+)?(\.gz)?",
}
# Hadoop leaves such an empty object on S3 for each folder.
FOLDER_MARKER = "_$folder$"
# The notes that macOS keeps beside a file, and folders such as .ipynb_checkpoints.
_HIDDEN = re.compile(r"(^|/)\.(_|[^/]*/)")
# By a URI's scheme, the names of the environment variables.
_ACCOUNT_KEYS = {
    **dict.fromkeys(("az", "abfs", "abfss"), r"AZURE_STORAGE_(\w+_KEY|SAS_TOKEN|TOKEN)"),
    "gs": r"GOOGLE_SERVICE_ACCOUNT\w*",
}
_UTC = (None, "UTC", "Etc/UTC", "+00:00")


def is_image(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg", ".png")) and not _HIDDEN.search(name)


def format_by_name(name: str) -> str | None:
    fits = (kind for kind, ending in ENDINGS.items() if re.search(f"{ending}$", name.lower()))
    return "images" if is_image(name) else next(fits, None)


def read_subfolders() -> str:
    return f"set {source_option('recursiveFileLookup')} to true"


def skipped_files(in_subfolders: Collection[str], marked: Collection[str]) -> list[str]:
    """Warn of files that look like a source's rows, and that Spark's rules leave out."""
    warnings = []
    if in_subfolders:
        shown = some_of(sorted(in_subfolders), 3)
        warnings += [f"Subfolders are not read: {shown}. To read them, {read_subfolders()}."]
    if marked:
        warnings += [f"Files that start with _ are not read. Rename {some_of(sorted(marked), 3)}."]
    return warnings


def file_system(path: str) -> tuple[fs.FileSystem, str]:
    """Return the file system, and the path within it."""
    if ":/" not in path:  # not as a URI, in which % and ? would have a meaning
        return fs.LocalFileSystem(), path
    if _needs_deltalakes_client(path):
        return fs.PyFileSystem(deltalake_files(path)), path_in_bucket(path)
    uri = re.sub("^s3a:", "s3:", re.sub("^dbfs:(?=/Volumes/)", "file:", path))
    return fs.FileSystem.from_uri(quote(uri, safe=":/@?=&%"))


def _needs_deltalakes_client(uri: str) -> bool:
    """PyArrow ignores an account key in the environment, with which `deltalake` writes tables."""
    variables = _ACCOUNT_KEYS.get(uri.partition(":")[0])
    has_key = variables and any(re.fullmatch(variables, name.upper()) for name in os.environ)
    return bool(has_key and find_spec("deltalake"))


@contextmanager
def reading(location: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        is_on_databricks = "DATABRICKS_RUNTIME_VERSION" in os.environ
        raise DataError(
            f"{location!r} cannot be read: {first_line(error).rstrip('.')}. Check that it is "
            f"whole, and that {source_setting('path')} can be opened where the step runs."
            + is_on_databricks
            * " Unity Catalog gives Python only the files in a Volume."
        ) from error


def nanoseconds_in_a_key(name: str) -> str:
    return (
        f"The key column {name!r} has nanoseconds, and a table keeps only microseconds, so two "
        "keys could become one. Save it as text or a whole number."
    )


def other_zone(stored: Iterable[pa.Field]) -> str | None:
    """Warn a config without `timezone` if pandas or Arrow stored a zone with a column."""
    for field in stored:
        if (zone := getattr(field.type, "tz", None)) not in _UTC:
            return (
                f"The column {field.name!r} was saved in the time zone {zone}, but dates and "
                f"models see it in UTC. Set {timezone_setting(zone)} for its local times, or "
                "`UTC` to keep these."
            )
    return None
