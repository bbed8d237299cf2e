"""The files that a path names, and the columns that their folders stand for, by Spark's rules."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import Batches, Filter, Scan, batch_of
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.errors import DataError, source_setting
from inference_assets.sources.columns import configured_columns
from inference_assets.sources.files import (
    FOLDER_MARKER,
    file_system,
    format_by_name,
    read_subfolders,
    reading,
    skipped_files,
)
from inference_assets.sources.folders import NULL_FOLDERS, folder_changes, parse_folders
from inference_assets.sources.format import SourceFormat

_WILDCARD = re.compile(r"[][{}*?]")


class File(NamedTuple):
    path: str
    size: int
    modified: int | None
    # For day=2026-01-01, an array of that one value.
    folders: dict[str, pa.Array]

    def may_hold(self, hints: Iterable[Filter]) -> bool:
        return all(h.keeps_any(self.folders[h.name]) for h in hints if h.name in self.folders)


@dataclass(frozen=True)
class Listing:
    system: fs.FileSystem
    files: list[File]
    folder_types: dict[str, pa.DataType]
    # For each column that folders give, the text of each file's folder.
    folder_texts: dict[str, list[str]]

    def stream(
        self,
        files: Sequence[File],
        types: Mapping[str, pa.DataType],
        read_file: Callable[[File, Scan], Batches],
    ) -> ArrowFrame:
        """Read files that have the same columns. A folder's value wins over a file's."""
        in_folders = ColumnNames(self.folder_types)
        own = {name: name for name in types if name not in in_folders}

        def read(scan: Scan) -> Batches:
            for file in (file for file in files if file.may_hold(scan.hints)):
                with reading(file.path):
                    for batch in read_file(file, scan.through(own)):
                        columns = [
                            batch[n] if n in own else pa.repeat(file.folders[n][0], len(batch))
                            for n in scan.names
                        ]
                        yield batch_of(scan, columns, batch)

        return ArrowFrame({name: types[name] for name in own} | self.folder_types, read)


def list_files(reader: SourceFormat, zone: str | None) -> Listing:
    path, options = str(reader.source.path), reader.options
    is_recursive = options.get("recursivefilelookup", "").lower() == "true"
    with reading(path):
        system, inner = file_system(path)
        found = [each for root in _matches(system, inner) for each in _below(system, root)]
    wanted = options.get("pathglobfilter", "*")
    found = [(file, folders) for file, folders in found if _fits(file.base_name, wanted)]
    marked = {f.path for f, _ in found if _is_marker(f.base_name) and f.path != inner}
    read = [(f, [] if is_recursive else folders) for f, folders in found if f.path not in marked]
    skipped = [file.path for file, folders in read if not all("=" in name for name in folders)]
    read = [(file, folders) for file, folders in read if all("=" in name for name in folders)]
    if not read:
        more = f", or for those in its subfolders, {read_subfolders()}" if skipped else ""
        raise DataError(f"There are no files at {path}. Correct {source_setting('path')}{more}.")
    reader.warn(*skipped_files(skipped, marked))
    texts = _folder_texts([folders for _, folders in read], reader.features)
    columns = _folder_columns(texts, reader, zone) if texts else {}
    files = [
        File(file.path, file.size, file.mtime_ns, {n: v[at : at + 1] for n, v in columns.items()})
        for at, (file, _) in enumerate(read)
    ]
    return Listing(system, files, {n: v.type for n, v in columns.items()}, texts)


def _matches(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    """A name that exists is no pattern."""
    place = PurePosixPath(path)
    if (info := system.get_file_info(str(place))).type != fs.FileType.NotFound:
        return [info]
    if not _WILDCARD.search(path):
        return []
    parents = (each.path for each in _matches(system, str(place.parent)) if not each.is_file)
    inside = (each for parent in parents for each in system.get_file_info(fs.FileSelector(parent)))
    found = (e for e in inside if _fits(e.base_name, place.name) and not _is_hidden(e.base_name))
    return sorted(found, key=lambda each: each.path)


def _fits(name: str, pattern: str) -> bool:
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        return any(_fits(name, pattern.replace(choice[0], one, 1)) for one in choice[1].split(","))
    return fnmatchcase(name, pattern)


def _below(system: fs.FileSystem, root: fs.FileInfo) -> list[tuple[fs.FileInfo, list[str]]]:
    """Return each file, with the folders that lead to it."""
    if root.is_file:
        return [(root, [])]
    inside = system.get_file_info(fs.FileSelector(root.path, recursive=True))
    files = sorted((each for each in inside if each.is_file), key=lambda each: each.path)
    ways = ((file, file.path[len(root.path) :].strip("/").split("/")) for file in files)
    return [(file, way[:-1]) for file, way in ways if not any(map(_is_hidden, way))]


def _is_hidden(name: str) -> bool:
    """A marker that is named like data is found, so that it can be reported."""
    if name.startswith(".") or name.endswith(FOLDER_MARKER):
        return True
    return _is_marker(name) and not format_by_name(name)


def _is_marker(name: str) -> bool:
    return name.startswith("_") and "=" not in name


def _folder_texts(ways: Sequence[list[str]], features: Features) -> dict[str, list[str]]:
    values = list(map(parse_folders, ways))
    if len({tuple(each) for each in values}) > 1:
        raise DataError(
            f"The files at {features.source.path} are not all in folders for the same columns. "
            f"Move them so that they are, or narrow {source_setting('path')}."
        )
    texts = {name: [each[name] for each in values] for name in values[0]}
    return ColumnNames(configured_columns(features)).rekey(texts)


def _folder_columns(
    texts: Mapping[str, list[str]], reader: SourceFormat, zone: str | None
) -> dict[str, pa.Array]:
    given = {
        n: [None if text in NULL_FOLDERS else text for text in own] for n, own in texts.items()
    }
    folders = ArrowFrame.of(pa.table(given, pa.schema(dict.fromkeys(given, pa.string()))))
    typed = folders.with_columns(folder_changes(texts, reader.features, zone, reader.as_text))
    return dict(zip(typed.types, pa.concat_batches(list(typed.batches())).columns, strict=True))
