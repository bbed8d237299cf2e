"""Read the keys to erase from a file, so that they stay out of the shell's history."""

import datetime as dt
import json
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.frame import ArrowFrame, arrow_frame
from inference_assets.arrow.sources.format import ArrowFormat
from inference_assets.arrow.sources.formats import format_of
from inference_assets.arrow.stream import Derived
from inference_assets.cli.arguments import key_columns
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features, Source
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError, InferenceError
from inference_assets.sources.files import format_by_name

# Every task of a Spark job gets all of them.
_MOST_KEYS = 1_000_000


def read_keys(config: Config, path: Path) -> dict[str, list[str]]:
    """Each row is one key, and the header names its columns."""
    table = _read(config, path)
    if not len(table):
        raise ConfigError(f"--keys: {path} holds no key. Put one in each row below the header.")
    keys = {}
    for name, values in zip(
        key_columns(config, table.column_names, "--keys"), table.columns, strict=True
    ):
        if values.null_count:
            row = values.to_pylist().index(None) + 1
            raise ConfigError(
                f"--keys: key {row:,} of {path} has no {name!r}, so nothing was erased. Fill it in."
            )
        keys[name] = [_as_text(value, values.type) for value in values.to_pylist()]
    return keys


def _read(config: Config, path: Path) -> pa.Table:
    if (kind := format_by_name(path.name)) not in ("csv", "parquet"):
        raise ConfigError("--keys takes a file whose name ends in .csv or .parquet.")
    if not path.exists():
        raise ConfigError(f"--keys: there is no file {path}. Correct the name.")
    identity = config.features.identity
    # Keyed by the date alone, the reader expects no particular column, and accepts a single one.
    options = {"totalRow": "keep"} if kind == "csv" else {}
    source = Source(format=kind, path=str(path.absolute()), options=options)
    features = Features(source=source, key=("RunDate",))
    reader = replace(format_of(features, None), as_text=ColumnNames(identity))
    try:
        rows, batches, count = arrow_frame(reader.open(dt.date.today())), [], 0
        if kind == "csv" and config.features.source.format != "csv":
            rows = _with_their_spaces(reader, rows)
        for batch in rows.batches(is_ordered=True):
            batches.append(batch.cast(pa.schema(rows.types)))
            if (count := count + len(batch)) > _MOST_KEYS:
                raise ConfigError(f"It has over {_MOST_KEYS:,} keys. Erase them in several parts.")
    except InferenceError as error:
        raise type(error)(f"--keys: {path} cannot be used. {error}") from error
    return pa.Table.from_batches(batches, pa.schema(rows.types))


def _with_their_spaces(reader: ArrowFormat, rows: ArrowFrame) -> ArrowFrame:
    """Only a CSV source loses the spaces around its keys. Elsewhere "a " and "a" are two people."""
    written, copies = reader.as_written(rows)
    restored = {
        name: Derived(pa.string(), copy, lambda text: pc.if_else(pc.equal(text, ""), None, text))
        for name, copy in copies.items()
    }
    return written.derive(restored).select(rows.types)


def _as_text(value: Any, dtype: pa.DataType) -> str:
    """Spell a value as it would be typed after --key."""
    if pa.types.is_nested(dtype):
        return json.dumps(value, default=lambda inner: _as_text(inner, pa.null()))
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, float):
        number = dtype.to_pandas_dtype()(value)
        # From here on a float stands for several whole numbers, and the exponent says so.
        if np.spacing(abs(number)) > 1:
            return np.format_float_scientific(number, trim="0")
        return np.format_float_positional(number, trim="0")
    return str(value)
