"""The columns that partition folders such as month=03 stand for, on either engine."""

import re
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.engine.changes import Change, Parse, Replace
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types, is_numeric
from inference_assets.models.inputs.readings import is_reading, text_of, value_of
from inference_assets.sources import text_kinds as kinds
from inference_assets.sources.text_columns import TextColumn, merged

# How Hive and Spark, and how DuckDB and Snowflake, name the folder of a null.
NULL_FOLDERS = ("", "__HIVE_DEFAULT_PARTITION__", "NULL")
NULL_FOLDER = Parse(pa.string(), steps=(Replace("^NULL$", None),))
_TEXT_RULES = "text rules 2"
_ZERO_PADDED = re.compile(r"0\d+")


def parse_folders(folders: Iterable[str]) -> dict[str, str]:
    """Return the column and the text that each folder such as month=03 stands for."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): unquote(text) for name, text in pairs}


def folder_values(paths: Iterable[str], names: Collection[str]) -> dict[str, set[str]]:
    """Return the text that the paths' folders give each of these columns, if they give any."""
    found = dict[str, set[str]]()
    for folder in {path.rpartition("/")[0] for path in paths}:
        for name, text in parse_folders(folder.split("/")).items():
            if name in names:
                found.setdefault(name, set()).add(text)
    return found


def with_text_rules(
    version: tuple[object, ...], features: Features, folders: Mapping[str, Collection[str]]
) -> tuple[object, ...]:
    """Marks the version of files whose text earlier releases read otherwise, so they land again."""
    has_readings = any(map(is_reading, folder_changes(folders, features, "UTC")))
    has_nulls = any("NULL" in values for values in folders.values())
    is_affected = features.source.format == "csv" or has_readings or has_nulls
    return (*version, _TEXT_RULES) if is_affected else version


def folder_changes(
    values: Mapping[str, Collection[str]],
    features: Features,
    zone: str | None,
    as_text: Container[str] = (),
) -> dict[str, Change]:
    """Returns what makes typed columns, and their other readings, of the folders' text.

    If any value has a leading zero, every folder stays text, since keys have been stored so.
    """
    given = {name: sorted(set(own).difference(NULL_FOLDERS)) for name, own in values.items()}
    is_padded = any(_ZERO_PADDED.fullmatch(text) for own in given.values() for text in own)
    date = ColumnNames(values).resolve(features.date_column or "")

    def changes_of(name: str, texts: list[str]) -> dict[str, Change]:
        column = TextColumn(name, kinds.survey_of(pa.array(texts, pa.string())))
        # A program named these folders, and wrote no marks between thousands.
        if any(kind.is_marked for kind in column.found):
            column = replace(column, found={kinds.WORDS: ""})
        dtype = column.own_type(zone)
        stays_text = is_padded or name in as_text or dtype in (pa.string(), pa.bool_())
        if stays_text or _would_change(column, dtype, texts):
            return column.as_text()
        changes = column.typed(column.parse(dtype))
        if name == date:  # the run's own date is stamped on the rows
            changes.pop(text_of(name), None)
        return changes

    return merged(map(changes_of, given, given.values()))


def folder_casts(rows: Frame, landed: Types, features: Features) -> dict[str, Change]:
    """Folders that landed as numbers stay so when one such as month=01 makes text of them all.

    That is unless it would change a value of a key or a carried column.
    """
    own, changes = rows.types, dict[str, Change]()
    names = [n for n in own if value_of(n) in own and is_numeric(landed.get(n, pa.null()))]
    for name, found in rows.survey(names).items() if names else ():
        column = TextColumn(name, found)
        parse = column.parse(landed[name])
        may_change = name not in features.output_columns or column.is_plain_whole
        if may_change and rows.where_unparsed(name, parse).is_empty():
            changes |= column.typed(parse) | {value_of(name): pa.scalar(None, pa.string())}
    return changes


def _would_change(column: TextColumn, dtype: pa.DataType, texts: list[str]) -> bool:
    """As numbers, v=1.1 and v=1.10 would be one, and so would v=NA and a null."""
    if column.has_codes or kinds.MISSING in column.found:
        return True
    is_inexact = pa.types.is_floating(dtype)
    return is_inexact and len(set(map(float, texts))) < len(texts)
