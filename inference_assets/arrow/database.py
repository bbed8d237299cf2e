"""Run SQL over a stream of batches in DuckDB, which uses every core and spills to disk."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np
import pyarrow as pa

from inference_assets.engine.dialect import DUCKDB
from inference_assets.engine.frame import ExpressionError
from inference_assets.engine.types import Types
from inference_assets.errors import first_line

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MEGABYTES_A_CORE, _FEWEST_MEGABYTES = 64, 512
# Work on each key is done in rounds of about this many rows, which bounds its memory.
ROWS_A_ROUND = 4_000_000
_HASHES_A_SORT = 2**20


@dataclass(eq=False)
class Session:
    """The settings of a step's queries, and the database that they share."""

    # Without one, the system's temporary folder is used.
    spill: Path | None = None
    zone: str = "UTC"

    @cached_property
    def database(self) -> "DuckDBPyConnection":
        return self.open_database()

    def open_database(self) -> "DuckDBPyConnection":
        import duckdb  # `score` runs no query, and so need not wait for this.

        cores = pa.cpu_count()
        settings = {
            "threads": str(cores),
            "memory_limit": f"{max(_FEWEST_MEGABYTES, _MEGABYTES_A_CORE * cores)}MB",
            # DuckDB makes this folder only if it spills, and removes it on closing.
            "temp_directory": str(Path(self.spill or gettempdir(), uuid4().hex)),
            "preserve_insertion_order": "false",
            "autoinstall_known_extensions": "false",
        }
        database = duckdb.connect(config={**settings})
        return database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")

    @contextmanager
    def cursor(
        self, in_zone: bool = False, is_private: bool = False
    ) -> Iterator["DuckDBPyConnection"]:
        """Times are in UTC unless `in_zone`. A private database shares no tables and no memory."""
        with self.open_database() if is_private else self.database.cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            if in_zone:
                # DuckDB refuses a bare offset, and drops the minutes of one that follows "UTC".
                zone = f"GMT{self.zone}" if self.zone.startswith(("+", "-")) else self.zone
                cursor.execute(f"SET SESSION TimeZone = {DUCKDB.literal(zone)}")
            yield cursor


_sessions: list[Session] = []


@contextmanager
def session(spill: Path, zone: str) -> Iterator[None]:
    """Within this, the queries of all threads use these settings and one database."""
    _sessions.append(own := Session(spill, zone))
    try:
        yield
    finally:
        _sessions.remove(own)


def run(rows: pa.RecordBatchReader, sql: str, has_user_sql: bool) -> pa.Table:
    """The query reads the table `rows`."""
    import duckdb

    with _current().cursor(in_zone=has_user_sql) as cursor:
        try:
            # A relation would bind the query several times, which costs more than a small date.
            _register(cursor, rows).execute(f"CREATE TEMPORARY TABLE found AS {sql}")
            return cursor.table("found").to_arrow_table()
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            if has_user_sql:
                raise ExpressionError(first_line(error)) from error
            raise


def run_in_rounds(rows: pa.RecordBatchReader, keys: str, per_key: str, then: str) -> pa.Table:
    """Group the rows by key into the table `results`, which the query `then` reads."""
    with _current().cursor(in_zone=True, is_private=True) as cursor:
        _register(cursor, rows).execute("CREATE TABLE kept AS FROM rows")
        group_in_rounds(cursor, keys, per_key)
        return cursor.sql(then).to_arrow_table()


def group_in_rounds(cursor: "DuckDBPyConnection", keys: str, per_key: str) -> None:
    """Group the table `kept` into the table `results`, one part of the keys at a time.

    DuckDB spills an aggregate's groups in a fixed number of parts, each of which must fit.
    """
    ((count,),) = cursor.sql("SELECT count(*) FROM kept").fetchall()
    rounds = count // ROWS_A_ROUND + 1
    first, *others = (
        f"SELECT {per_key} FROM kept WHERE hash({keys}) % {rounds} = {n} GROUP BY {keys}"
        for n in range(rounds)
    )
    cursor.execute(f"CREATE {'TABLE' if others else 'VIEW'} results AS {first}")
    for each in others:
        cursor.execute(f"INSERT INTO results {each}")


@contextmanager
def joining(
    rows: pa.RecordBatchReader, others: pa.RecordBatchReader
) -> Iterator["DuckDBPyConnection"]:
    """Open a private database with the tables `rows` and `others`, which can be read once."""
    with _current().cursor(is_private=True) as cursor:
        # Without this, a sorted result may be streamed out of order.
        cursor.execute("SET preserve_insertion_order = true")
        yield _register(_register(cursor, rows), others, "others")


def has_equal_hashes(rows: pa.RecordBatchReader, row_hash: str, count: int) -> bool:
    """Sort the hashes of `count` rows, which takes a fraction of the work of grouping them.

    Each range of hashes goes to a file of its own, and is sorted by itself.
    """
    rounds, own = count // ROWS_A_ROUND + 1, _current()
    starts = np.array([2**64 * n // rounds for n in range(1, rounds)], np.uint64)
    with own.cursor() as cursor, ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile(dir=own.spill)) for _ in range(rounds)]
        hashed = _register(cursor, rows).sql(f"SELECT {row_hash} FROM rows")
        for batch in hashed.to_arrow_reader(_HASHES_A_SORT):
            hashes = np.sort(batch.column(0).to_numpy())
            if _has_equal_neighbours(hashes):  # One key on every row would fill one file.
                return True
            for file, part in zip(
                files, np.split(hashes, hashes.searchsorted(starts)), strict=True
            ):
                file.write(part.data)
        for file in files:
            file.seek(0)
            if _has_equal_neighbours(np.sort(np.frombuffer(file.read(), np.uint64))):
                return True
    return False


def result_type(sql: str, types: Types, is_aggregate: bool) -> str:
    import duckdb

    with _current().cursor() as cursor:
        rows = cursor.from_arrow(pa.schema(types).empty_table())
        try:
            if is_aggregate:
                return str(rows.aggregate(f"{sql}, count(*)", "()").types[0])
            return str(rows.filter(f"{sql} IS NULL").project(sql).types[0])
        except duckdb.Error as error:
            raise ExpressionError(first_line(error)) from error


def spill_folder() -> Path | None:
    return _current().spill


def _current() -> Session:
    return next(reversed(_sessions), None) or Session()


def _register(
    cursor: "DuckDBPyConnection", rows: pa.RecordBatchReader, name: str = "rows"
) -> "DuckDBPyConnection":
    # Given the reader itself, DuckDB would read ahead without bound.
    return cursor.register(name, cursor.from_arrow(rows.__arrow_c_stream__()))


def _has_equal_neighbours(values: np.ndarray) -> bool:
    return bool((values[1:] == values[:-1]).any())
