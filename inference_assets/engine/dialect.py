"""The few things that Spark's SQL and DuckDB's say differently. The steps write the rest once."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import pyarrow as pa

from inference_assets.digest import digest
from inference_assets.engine import sql
from inference_assets.engine.types import Types, type_name

# Spark sums a hash in parts of this many bits. Their sums fit a long, and decimals are slow.
CHECKSUM_BITS = 22
# What DuckDB is told to call a column whose name is empty, which it cannot quote.
NAMELESS = "_nameless_column"


class Dialect(ABC):
    """Each method returns SQL. An argument called `value` is SQL too, and a name is not."""

    # The position, in brackets, of an array's first item.
    first_index: ClassVar[int]
    # A number from 0 to 1, which is drawn for each row.
    random: ClassVar[str]

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def literal(self, text: str) -> str: ...

    @abstractmethod
    def type_sql(self, dtype: pa.DataType) -> str: ...

    @abstractmethod
    def item(self, value: str, position: int) -> str:
        """Take an array's item, counting from 1. Beyond its end, the item is null."""

    @abstractmethod
    def any_item(self, value: str, condition: str) -> str:
        """Test whether the condition holds for some `item` of an array."""

    @abstractmethod
    def record(self, names: Iterable[str]) -> str:
        """Join columns into one value that can be sorted. It comes back as JSON, or as a dict."""

    @abstractmethod
    def percentiles(self, value: str, fractions: Sequence[float]) -> str:
        """Aggregate doubles into an array of their percentiles."""

    @abstractmethod
    def row_hash(self, columns: Types) -> str:
        """Hash columns to 64 bits, whatever their order, and ignoring those that are null.

        Fingerprints and work ids are stored sums of this, so its values must never change.
        """

    @abstractmethod
    def checksum(self, value: str) -> str:
        """Aggregate hashes into the parts of their exact sum, which `Tally.of` joins."""


class SparkDialect(Dialect):
    first_index, random = 0, "rand(0)"

    def quote(self, name: str) -> str:
        return sql.quote(name)

    def literal(self, text: str) -> str:
        return sql.spark_text(text)

    def type_sql(self, dtype: pa.DataType) -> str:
        return type_name(dtype, self.quote)

    def item(self, value: str, position: int) -> str:
        return f"try_element_at({value}, {position})"

    def any_item(self, value: str, condition: str) -> str:
        return f"exists({value}, item -> {condition})"

    def record(self, names: Iterable[str]) -> str:
        columns = ", ".join(map(self.quote, names))
        return f"to_json(struct({columns}), map('ignoreNullFields', 'false'))"

    def percentiles(self, value: str, fractions: Sequence[float]) -> str:
        doubles = ", ".join(f"{each}D" for each in fractions)
        return f"percentile_approx({value}, array({doubles}), 1000)"

    def row_hash(self, columns: Types) -> str:
        parts = []
        for name in sorted(columns):
            value = self.quote(name)
            # Spark's hash skips nulls, so without the name (1, null) would equal (null, 1).
            parts += [f"IF({value} IS NULL, NULL, xxhash64(X'{name.encode().hex()}'))"]
            parts += self._hashable(value, columns[name])
        return f"xxhash64({', '.join(parts)})"

    def checksum(self, value: str) -> str:
        low, middle, high = (f"shiftright({value}, {CHECKSUM_BITS * n})" for n in range(3))
        mask = 2**CHECKSUM_BITS - 1
        return f"array(sum({low} & {mask}), sum({middle} & {mask}), sum({high}))"

    def _hashable(self, value: str, dtype: pa.DataType) -> list[str]:
        """Spark hashes a nested value as the run of its leaves, blind to nulls and to array ends.

        The shape is added only where it is in doubt, so that other values keep their hashes.
        """
        text = type_name(dtype)
        if re.search("^variant$|map<", text):
            # JSON cuts a time to milliseconds.
            return [f"to_json({value})", *([f"string({value})"] if "timestamp" in text else [])]
        if not (pa.types.is_list(dtype) or pa.types.is_struct(dtype)):
            return [value]
        # This is no chain of ORs, which overflows Spark's stack for a struct of many fields.
        holds_a_null = self._fold_nulls(value, dtype, "exists", "array_contains(array({}), true)")
        in_doubt = "true" if text.count("array<") > 1 else holds_a_null
        shape = self._fold_nulls(value, dtype, "transform", "xxhash64({})")
        return [value, f"IF({value} IS NOT NULL AND {in_doubt}, {shape}, NULL)"]

    def _fold_nulls(self, value: str, dtype: pa.DataType, over_items: str, joined: str) -> str:
        """Join, at each depth, whether the value is null with the same of what it holds."""
        inner = []
        if pa.types.is_list(dtype):
            item = self._fold_nulls("item", dtype.value_type, over_items, joined)
            inner = [f"{over_items}({value}, item -> {item})"]
        elif pa.types.is_struct(dtype):
            inner = [
                self._fold_nulls(f"{value}.{self.quote(f.name)}", f.type, over_items, joined)
                for f in dtype
            ]
        is_null = f"{value} IS NULL"
        return joined.format(", ".join([is_null, *inner])) if inner else is_null


class DuckDBDialect(Dialect):
    first_index, random = 1, "random()"

    def quote(self, name: str) -> str:
        return '"' + (name or NAMELESS).replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        return sql.standard_text(text)

    def type_sql(self, dtype: pa.DataType) -> str:
        if pa.types.is_struct(dtype):
            fields = (f"{self.quote(f.name)} {self.type_sql(f.type)}" for f in dtype)
            return f"struct({', '.join(fields)})"
        if pa.types.is_map(dtype):
            return f"map({self.type_sql(dtype.key_type)}, {self.type_sql(dtype.item_type)})"
        if pa.types.is_list(dtype):
            return f"{self.type_sql(dtype.value_type)}[]"
        others = {"timestamp": "timestamptz", "timestamp_ntz": "timestamp", "void": "varchar"}
        return others.get(name := type_name(dtype), name)

    def item(self, value: str, position: int) -> str:
        return f"({value})[{position}]"

    def any_item(self, value: str, condition: str) -> str:
        return f"list_bool_or(list_transform({value}, lambda item: {condition}))"

    def record(self, names: Iterable[str]) -> str:
        return f"struct_pack({', '.join(map(self.quote, names))})"

    def percentiles(self, value: str, fractions: Sequence[float]) -> str:
        return f"quantile_disc({value}, {list(fractions)})"

    def row_hash(self, columns: Types) -> str:
        return f"hash({_xor([self._hash(name, dtype) for name, dtype in columns.items()])})"

    def checksum(self, value: str) -> str:
        return f"[sum({value})::VARCHAR]"

    def _hash(self, name: str, dtype: pa.DataType) -> str:
        value, text = self.quote(name), str(dtype)
        # A nested value's hash is blind to where an inner array ends.
        hashed = f"{value}::VARCHAR" if text.count("list<") + text.count("map<") > 1 else value
        named = f"hash(xor(hash({hashed}), {int(digest(name), 16)}::UBIGINT))"
        return f"CASE WHEN {value} IS NULL THEN 0::UBIGINT ELSE {named} END"


def as_json(record: object) -> str:
    """Spell a nested value as Spark does. Spark's own `Dialect.record` is JSON already."""
    if isinstance(record, str):
        return record
    return json.dumps(record, ensure_ascii=False, separators=(",", ":"), default=str)


def _xor(values: list[str]) -> str:
    """Nest them as a balanced tree, since a chain of thousands is too deep to parse."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return f"xor({_xor(values[:half])}, {_xor(values[half:])})"


SPARK, DUCKDB = SparkDialect(), DuckDBDialect()
