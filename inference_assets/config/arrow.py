"""`compute` for one machine without a JVM, and the sources that it can read."""

import codecs
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveInt

from inference_assets.config.date_patterns import in_strptime
from inference_assets.config.features import Source
from inference_assets.config.section import Section

if TYPE_CHECKING:
    import pyarrow as pa

_OF_FILES = ("recursiveFileLookup", "pathGlobFilter")
_OPTIONS = {
    "delta": (),
    "parquet": _OF_FILES,
    "json": _OF_FILES,
    "csv": (
        *("sep", "delimiter", "header", "quote", "multiLine", "encoding", "charset", "nullValue"),
        *("decimal", "dateFormat", "timestampFormat", "inferSchema", "totalRow", *_OF_FILES),
    ),
}
_COLUMN = re.compile(
    r"\s*(?:`(?P<quoted>(?:[^`]|``)+)`|(?P<bare>\w+))[\s:]+(?P<type>\w+)"
    r"\s*(?:\(\s*(?P<digits>\d+)\s*(?:,\s*(?P<scale>\d+)\s*)?\))?\s*(?:,|$)"
)
_ALIASES = {
    **{"byte": "int8", "tinyint": "int8", "short": "int16", "smallint": "int16", "int": "int32"},
    **{"integer": "int32", "long": "int64", "bigint": "int64", "float": "float", "real": "float"},
    **{"double": "double", "string": "string", "boolean": "bool", "date": "date32"},
    "timestamp_ntz": "timestamp[us]",
}


class Arrow(Section):
    kind: Literal["arrow"]
    cores: PositiveInt | None = None

    @property
    def spark_config(self) -> dict[str, str]:
        """For the local Spark that `compare` and `diagnose` start."""
        return {}

    @classmethod
    def _remedy_for(cls, key: str) -> str:
        is_sparks = key in ("spark_config", "master", "remote")
        return " Only Spark has it. Remove it." if is_sparks else super()._remedy_for(key)


def beyond_arrow(source: Source, key: str = "features.source") -> Iterator[str]:
    """Yield each line of the source that only Spark can follow. Its tables are not looked at."""
    if source.packages:
        yield f"{key}.packages"
    if source.format not in _OPTIONS:
        if not source.sql:
            yield f"{key}.table" if source.table else f"{key}.format: {source.format}"
        return
    if source.ddl and not (source.format == "csv" and _is_flat(source.ddl)):
        yield f"{key}.schema"
    known = set(map(str.casefold, _OPTIONS[source.format]))
    for name in (*source.options, *source.options_from_env):
        value = source.options.get(name)
        is_default = (name.casefold(), str(value).lower()) == ("mergeschema", "true")
        if not is_default and not (name.casefold() in known and _is_plain(name.casefold(), value)):
            yield f"{key}.options.{name}"


def declared_types(ddl: str) -> dict[str, "pa.DataType"]:
    import pyarrow as pa  # here, since loading a config imports nothing slow

    types = {}
    for column in _COLUMN.finditer(ddl):
        name, kind = column["bare"] or column["quoted"].replace("``", "`"), column["type"].lower()
        if kind == "decimal":
            types[name] = pa.decimal128(int(column["digits"] or 10), int(column["scale"] or 0))
        else:
            is_instant = kind == "timestamp"
            types[name] = (
                pa.timestamp("us", "UTC") if is_instant else pa.type_for_alias(_ALIASES[kind])
            )
    return types


def _is_flat(ddl: str) -> bool:
    kinds = {column["type"].lower() for column in _COLUMN.finditer(ddl)}
    return not _COLUMN.sub("", ddl).strip() and kinds <= {*_ALIASES, "decimal", "timestamp"}


def _is_plain(option: str, value: str | None) -> bool:
    if value is None:  # it is in the environment
        return True
    try:
        if option.endswith("format"):
            in_strptime(value)
        elif option in ("encoding", "charset"):
            codecs.lookup(value)
    except (ValueError, LookupError):
        return False
    is_a_character = value == "\\t" or (len(value) <= 1 and value.isascii())
    return is_a_character or option not in ("sep", "delimiter", "quote")
