"""Files of one source whose columns differ: read those that agree together, and join by name."""

import json
from collections.abc import Collection, Mapping

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import (
    Types,
    changed_types,
    in_common_types,
    is_conflict,
    type_name,
    wider,
)
from inference_assets.errors import DataError, some_of, source_setting
from inference_assets.sources.columns import configured_columns

# In the rows of a file that lacks some of the other files' columns, their names as JSON. Without
# it, the nulls in those columns would pass for missing values of the source's.
LACKING = "__lacking_columns"
_MOST_HEADERS = 1000


def union_of_files(groups: Mapping[str, Frame], features: Features) -> tuple[Frame, list[str]]:
    """Return the rows of all, and a warning for each column that was widened.

    Each group is named by one of its files.
    """
    names = ColumnNames(configured_columns(features), *(rows.columns for rows in groups.values()))
    groups = {file: names.rename(rows) for file, rows in groups.items()}
    types, parts, warnings = _common_types(groups, features), [], {}
    for file, rows in groups.items():
        for name, (common, own) in changed_types(rows.types, types).items():
            if wider(common, own) is not None and own != pa.null():
                warnings[name] = (
                    f"The column {name!r} is {type_name(own)} in {file}, and is read as "
                    f"{type_name(common)}, which also holds the other files' values."
                )
        lacking = sorted(types.keys() - rows.types.keys())
        marks = {LACKING: pa.scalar(json.dumps(lacking))} if lacking else {}
        parts.append(in_common_types(rows, types).with_columns(marks))
    return parts[0].union(*parts[1:]), list(warnings.values())


def lacking_in(rows: Frame) -> list[str]:
    """Return the columns that are not in every file which these rows of a union come from."""
    marks = filter(None, rows.distinct_texts(LACKING, _MOST_HEADERS))
    return sorted({name for names in marks for name in json.loads(names)})


def check_headers(headers: Mapping[str, Collection[str]], features: Features) -> list[str]:
    """Return a warning for each file that lacks some of the others' columns.

    A file without the key or the date would lose its rows, so that is an error.
    """
    names, needed = set[str]().union(*headers.values()), set(features.output_columns)
    are_unrelated = not names.intersection(*headers.values()) and not names & needed
    warnings = []
    for file, header in headers.items():
        lacking = names.difference(header)
        if lacking & needed or are_unrelated:
            raise DataError(
                f"{file} lacks the columns {some_of(sorted(lacking & needed or lacking))}, which "
                "other files have. Give it a header that names them, or narrow "
                f"{source_setting('path')}."
            )
        if lacking:
            shown = some_of(sorted(lacking))
            warnings.append(f"{file} lacks {shown}, so no model that needs one can score its rows.")
    return warnings


def cannot_share_a_column(
    name: str, one: pa.DataType, other: pa.DataType, features: Features
) -> bool:
    """A key does not widen to a double either, since the product 7 would become 7.0."""
    would_change = name in features.identity and one != other and wider(one, other) == pa.float64()
    return would_change or is_conflict(one, other)


def _common_types(groups: Mapping[str, Frame], features: Features) -> Types:
    found: dict[str, tuple[pa.DataType, str]] = {}  # each with a file that has it, for the message
    for file, rows in groups.items():
        for name, own in rows.types.items():
            was, first = found.get(name, (own, file))
            if cannot_share_a_column(name, was, own, features):
                raise DataError(
                    f"The column {name!r} is {type_name(was)} in {first}, and "
                    f"{type_name(own)} in {file}. Save it with one type in "
                    f"every file, or narrow {source_setting('path')}."
                )
            common = wider(was, own)
            found[name] = (was, first) if common in (None, was) else (common, file)
    return {name: dtype for name, (dtype, _) in found.items()}
