"""Aggregate a stream in DuckDB, which uses every core and spills what it cannot hold."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.digest import digest
from inference_assets.engine.sql import standard_text
from inference_assets.engine.types import Types

_MEGABYTES_A_CORE, _FEWEST_MEGABYTES = 64, 512
ROWS_A_ROUND = 4_000_000


class Query:
    """SQL over `rows`, whose columns are numbered, so that no name of the user's is in it."""

    def __init__(
        self, rows: ArrowFrame, spill: Path | None, unchanged: Iterable[str] = (), zone: str = "UTC"
    ) -> None:
        self.name = {name: f"_column_{place}" for place, name in enumerate(rows.types)}
        self.name |= {name: name for name in unchanged if name in rows.types}
        self._rows, self._spill, self._zone = rows, spill, zone

    def row_hash(self, names: Iterable[str]) -> str:
        """Independent of the columns' order, and of columns that are null in the row."""
        return f"hash({_joined([self._hash(name) for name in names])})"

    def run(self, sql: str) -> pa.Table:
        with self._opened() as (_, rows):
            return rows.query("rows", sql).to_arrow_table()

    def run_in_rounds(
        self, columns: str, keys: str, sql: str, then: str = "FROM results"
    ) -> pa.Table:
        """`results` are those of `sql` over each `part` of the rows, and no two share a key.

        DuckDB spills an aggregate's groups in a fixed number of parts, each of which must fit.
        """
        with self._opened() as (database, rows):
            rows.query("rows", f"SELECT {columns} FROM rows").create("kept")
            ((count,),) = database.sql("SELECT count(*) FROM kept").fetchall()
            rounds = count // ROWS_A_ROUND + 1
            parts = (f"FROM kept WHERE hash({keys}) % {rounds} = {n}" for n in range(rounds))
            first, *others = (f"WITH part AS ({part}) {sql}" for part in parts)
            database.execute(f"CREATE {'TABLE' if others else 'VIEW'} results AS {first}")
            for each in others:
                database.execute(f"INSERT INTO results {each}")
            return database.sql(then).to_arrow_table()

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        rows = self._rows.rename(self.name)
        with rows.reader() as reader, connect(self._spill, self._zone) as database:
            # Given the reader itself, DuckDB would read ahead without bound.
            yield database, database.from_arrow(reader.__arrow_c_stream__())

    def _hash(self, name: str) -> str:
        value, dtype = self.name[name], str(self._rows.types[name])
        # A nested value's hash is blind to where an inner array ends.
        hashed = f"{value}::VARCHAR" if dtype.count("list<") + dtype.count("map<") > 1 else value
        named = f"hash(xor(hash({hashed}), {int(digest(name), 16)}::UBIGINT))"
        return f"CASE WHEN {value} IS NULL THEN 0::UBIGINT ELSE {named} END"


@contextmanager
def connect(spill: Path | None, zone: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a database whose memory is bounded, and which downloads no extension."""
    cores = pa.cpu_count()
    # DuckDB refuses a bare offset, and drops the minutes of one that follows "UTC".
    zone = f"GMT{zone}" if zone.startswith(("+", "-")) else zone
    with TemporaryDirectory(dir=spill) as folder:
        settings: dict[str, Any] = {
            "threads": cores,
            "memory_limit": f"{max(_FEWEST_MEGABYTES, _MEGABYTES_A_CORE * cores)}MB",
            "temp_directory": folder,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            database.execute(f"SET TimeZone = {standard_text(zone)}")
            yield database


def type_sql(dtype: pa.DataType) -> str:
    with duckdb.connect() as database:
        return str(database.from_arrow(pa.table({"value": pa.nulls(0, dtype)})).types[0])


def result_type(sql: str, types: Types, is_aggregate: bool = False) -> str:
    """Of an expression that may stand in a WHERE, or of an aggregate of all the rows."""
    with duckdb.connect(config={"enable_external_access": False}) as database:
        rows = database.from_arrow(pa.schema(types).empty_table())
        if is_aggregate:
            return str(rows.aggregate(f"{sql}, count(*)", "()").types[0])
        return str(rows.filter(f"{sql} IS NULL").project(sql).types[0])


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _joined(hashes: list[str]) -> str:
    """As a balanced tree, since a chain of thousands is too deep to parse."""
    if len(hashes) == 1:
        return hashes[0]
    half = len(hashes) // 2
    return f"xor({_joined(hashes[:half])}, {_joined(hashes[half:])})"
