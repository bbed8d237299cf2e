"""List and remove the files of a storage, with the same credentials that write its tables."""

import re
import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem, PyFileSystem


class Store(ABC):
    """Every location is a whole path or URI."""

    @abstractmethod
    def listing(self, folder: str) -> dict[str, float]:
        """Map the names in a folder to the times of their last change, in seconds.

        A folder that does not exist is empty.
        """

    def touch(self, location: str) -> None:
        """Write an empty file, or write it again. Only the stores that hold leases need this."""
        raise NotImplementedError

    @abstractmethod
    def remove(self, location: str) -> None:
        """Remove a file or a whole folder, if it exists."""


class LocalStore(Store):
    def listing(self, folder: str) -> dict[str, float]:
        found = {}
        for path in Path(folder).glob("*"):
            with suppress(FileNotFoundError):
                found[path.name] = path.stat().st_mtime
        return found

    def remove(self, location: str) -> None:
        with suppress(FileNotFoundError):
            path = Path(location)
            shutil.rmtree(path) if path.is_dir() else path.unlink()


class DeltalakeStore(Store):
    """Goes through `deltalake`'s client, since PyArrow's takes other credentials."""

    def __init__(self, location: str) -> None:
        self._files = deltalake_files(location)

    def listing(self, folder: str) -> dict[str, float]:
        selector = FileSelector(path_in_bucket(folder), allow_not_found=True)
        found = self._files.get_file_info_selector(selector)
        return {each.base_name: (each.mtime_ns or 0) / 1e9 for each in found}

    def touch(self, location: str) -> None:
        self._files.open_output_stream(path_in_bucket(location)).close()

    def remove(self, location: str) -> None:
        (found,) = self._files.get_file_info([path := path_in_bucket(location)])
        with suppress(FileNotFoundError):
            if found.type == FileType.File:
                self._files.delete_file(path)
            elif found.type == FileType.Directory:
                self._files.delete_dir(path)


def store_at(location: str) -> Store:
    """Reach a location from this process, without Spark."""
    return DeltalakeStore(location) if ":/" in location else LocalStore()


def file_system(location: str) -> tuple[FileSystem, str]:
    """Return a file system that reaches the location as `deltalake` does, and its path there."""
    if ":/" not in location:
        return LocalFileSystem(), location
    return PyFileSystem(deltalake_files(location)), path_in_bucket(location)


def deltalake_files(uri: str) -> Any:
    """Open the URI's bucket or container, as the handler of a PyArrow file system."""
    from deltalake.fs import DeltaStorageHandler  # A cluster does not have this package.

    scheme, bucket, _ = _parts(uri)
    return DeltaStorageHandler(f"{scheme}://{bucket or ''}/")


def path_in_bucket(uri: str) -> str:
    return unquote(_parts(uri)[2]).strip("/")


def _parts(uri: str) -> list[str]:
    """Split a URI into its scheme, its bucket and its path."""
    return re.split(r":(?://([^/]*)|(?=/))", uri, maxsplit=1)
