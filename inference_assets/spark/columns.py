"""Column expressions in which a user's names and values stay text."""

import re
from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, StructType, UserDefinedType

from inference_assets.engine.sql import quote

# Marks both ends of our message within Spark's.
REFUSED = "<refused>"


def column(name: str) -> Column:
    return F.col(quote(name))


def selected(rows: DataFrame, names: Iterable[str]) -> DataFrame:
    """As SQL, since a Column for each of a thousand names takes thousands of calls to the JVM."""
    return rows.selectExpr(*map(quote, names))


def with_columns(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    return frame.withColumns(columns) if columns else frame  # Spark Connect refuses none


def without_user_types(frame: DataFrame) -> DataFrame:
    """Give Spark ML's vectors as the structs that store them, a type that every table has."""
    names = [each.name for each in frame.schema if isinstance(each.dataType, UserDefinedType)]
    return with_columns(frame, {name: F.unwrap_udt(column(name)) for name in names})


def as_text(name: str | None) -> Column:
    return (column(name) if name else F.lit(None)).cast("string")


def as_json(names: Iterable[str]) -> Column:
    """A row's key, for a message."""
    return F.to_json(F.struct(*map(column, names)), {"ignoreNullFields": "false"})


def typed_literal(text: str, frame: DataFrame, name: str) -> Column:
    return F.lit(text).try_cast(frame.schema[name].dataType)


def literal_path(path: str) -> str:
    """Or Spark reads it as a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def refusal(message: str) -> Column:
    """Stops the job that reaches it, which `explained` turns into a DataError."""
    return F.raise_error(F.lit(f"{REFUSED}{message}{REFUSED}"))


def row_hash(frame: DataFrame, names: Iterable[str]) -> Column:
    """Independent of the columns' order, and of columns that are null in the row."""
    types, parts = {field.name: field.dataType for field in frame.schema}, []
    for name in sorted(names):
        value = quote(name)
        # Spark's hash skips nulls, so without the name (1, null) would equal (null, 1).
        parts += [f"IF({value} IS NULL, NULL, xxhash64(X'{name.encode().hex()}'))"]
        parts += _hashable(value, types[name])
    return F.expr(f"xxhash64({', '.join(parts)})")


def _hashable(value: str, dtype: DataType) -> list[str]:
    """Spark hashes a nested value as the run of its leaves, blind to nulls and to where arrays end.

    The shape is added only where it is in doubt, so that other values keep their stored hashes.
    """
    text = dtype.simpleString()
    if re.search("^variant$|map<", text):
        # JSON cuts a time to milliseconds.
        return [f"to_json({value})", *([f"string({value})"] if "timestamp" in text else [])]
    if not isinstance(dtype, ArrayType | StructType):
        return [value]
    in_doubt = "true" if text.count("array<") > 1 else _holds_a_null(value, dtype)
    return [value, f"IF({value} IS NOT NULL AND {in_doubt}, {_shape(value, dtype)}, NULL)"]


def _holds_a_null(value: str, dtype: DataType) -> str:
    # Not a chain of ORs, which overflows Spark's stack for a struct of many fields.
    return _fold_nulls(value, dtype, "exists", "array_contains(array({}), true)")


def _shape(value: str, dtype: DataType) -> str:
    return _fold_nulls(value, dtype, "transform", "xxhash64({})")


def _fold_nulls(value: str, dtype: DataType, over_items: str, joined: str) -> str:
    """SQL that joins, at each depth, whether the value is null with the same of what it holds."""
    inner = []
    if isinstance(dtype, ArrayType):
        item = _fold_nulls("item", dtype.elementType, over_items, joined)
        inner = [f"{over_items}({value}, item -> {item})"]
    elif isinstance(dtype, StructType):
        inner = [
            _fold_nulls(f"{value}.{quote(field.name)}", field.dataType, over_items, joined)
            for field in dtype
        ]
    is_null = f"{value} IS NULL"
    return joined.format(", ".join([is_null, *inner])) if inner else is_null


def hash_fraction(hashed: Column) -> Column:
    """Evenly from 0 up to, but never, 1."""
    return F.pmod(hashed, F.lit(2**30)) / 2**30
