"""Files of one source whose columns differ: read those that agree together, and join by name."""

import json
from collections.abc import Collection, Mapping

import pyarrow as pa

from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import (
    changed_types,
    in_common_types,
    is_conflict,
    type_name,
    wider,
)
from inference_assets.errors import DataError, some_of

# In the rows of a file that lacks some of the other files' columns, their names as JSON.
LACKING = "__lacking_columns"
_MOST_HEADERS = 1000


def united(groups: Mapping[str, Frame], features: Features) -> tuple[Frame, list[str]]:
    """`groups` names each by one of its files. Also says which columns were widened."""
    found: dict[str, tuple[pa.DataType, str]] = {}
    for file, rows in groups.items():
        for name, own in rows.types.items():
            was, first = found.get(name.casefold(), (own, file))
            if cannot_share_a_column(name, was, own, features):
                raise DataError(
                    f"The column {name!r} is {type_name(was)} in {first}, and "
                    f"{type_name(own)} in {file}. Save it with one type in "
                    "every file, or narrow features.source.path."
                )
            common = wider(was, own)
            found[name.casefold()] = (was, first) if common in (None, was) else (common, file)
    types = {name: dtype for name, (dtype, _) in found.items()}
    notes = {
        name: f"The column {name!r} is {type_name(own)} in {file}, and is read as "
        f"{type_name(common)}, which also holds the other files' values."
        for file, rows in groups.items()
        for name, (common, own) in changed_types(rows.types, types).items()
        if wider(common, own) is not None and own != pa.null()
    }
    rows = joined_by_name([in_common_types(rows, types) for rows in groups.values()])
    return rows, list(notes.values())


def joined_by_name(groups: Collection[Frame]) -> Frame:
    """Notes what each group lacks, since its nulls there are not missing values of the source's."""
    every = {name.casefold(): name for rows in groups for name in rows.columns}

    def noted(rows: Frame) -> Frame:
        lacking = sorted(every[name] for name in every.keys() - map(str.casefold, rows.columns))
        return rows.with_columns({LACKING: pa.scalar(json.dumps(lacking))}) if lacking else rows

    first, *others = map(noted, groups)
    return first.union(*others)


def lacking_in(rows: Frame) -> list[str]:
    """Returns the columns that are not in every file which these noted rows come from."""
    noted = filter(None, rows.distinct_texts(LACKING, _MOST_HEADERS))
    return sorted({name for names in noted for name in json.loads(names)})


def lacking_columns(headers: Mapping[str, Collection[str]], features: Features) -> list[str]:
    """A file without the key or the date would lose its rows, so that is an error."""
    names = {name.casefold(): name for header in headers.values() for name in header}
    lacking = {
        file: [names[name] for name in names.keys() - map(str.casefold, header)]
        for file, header in headers.items()
    }
    everywhere = set(names.values()).difference(*lacking.values())
    needed = set(map(str.casefold, features.output_columns))
    for file, own in lacking.items():
        keys = sorted(name for name in own if name.casefold() in needed)
        if keys or (not everywhere and not needed & names.keys()):
            raise DataError(
                f"{file} lacks the columns {some_of(keys or sorted(own))}, which other files have. "
                "Give it a header that names them, or narrow features.source.path."
            )
    return [
        f"{file} lacks {some_of(sorted(own))}, so no model that takes one can score its rows."
        for file, own in lacking.items()
        if own
    ]


def cannot_share_a_column(
    name: str, one: pa.DataType, other: pa.DataType, features: Features
) -> bool:
    """A key does not widen to a double either, since the product 7 would become 7.0."""
    is_key = name.casefold() in map(str.casefold, features.identity)
    is_respelt = is_key and one != other and wider(one, other) == pa.float64()
    return is_respelt or is_conflict(one, other)
