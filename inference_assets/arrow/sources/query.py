"""A file of the user's SQL, which DuckDB runs anew for each pass, streaming and spilling."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from sqlglot.errors import SqlglotError

from inference_assets.arrow.database import Session
from inference_assets.arrow.frame import ArrowFrame, arrow_frame
from inference_assets.arrow.sources.format import ArrowFormat
from inference_assets.arrow.sources.pushdown import FrameDataset
from inference_assets.arrow.sources.spark_sql import SETUP, translated
from inference_assets.arrow.stream import Batches, Scan, batch_of
from inference_assets.arrow.types import conformed, stored_type
from inference_assets.engine.dialect import DUCKDB
from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError, first_line, some_of
from inference_assets.sources.columns import reject_duplicate_columns
from inference_assets.sources.query import QueryFormat

# Few, since nothing tells how wide a result's rows are before they are read.
_BATCH_ROWS = 8192


@dataclass
class Query(QueryFormat, ArrowFormat):
    spill: Path | None

    def _run(self, key: str, text: str, tables: Mapping[str, Frame], date: dt.date) -> Frame:
        @contextmanager
        def connected() -> Iterator[duckdb.DuckDBPyConnection]:
            zone = self.zone or "UTC"
            with (
                self._explained(key),
                ExitStack() as readers,
                Session(self.spill, zone).cursor(in_zone=True, is_private=True) as database,
            ):
                database.execute(SETUP)
                database.execute("SET VARIABLE run_date = ?", [date])
                for name, rows in tables.items():
                    database.register(name, FrameDataset(arrow_frame(rows), readers))
                yield database

        def read(scan: Scan) -> Batches:
            columns = ", ".join(map(DUCKDB.quote, scan.names)) or "1"
            with connected() as database:
                result = database.sql(f"SELECT {columns} FROM ({sql}) WHERE {_on_dates(scan)}")
                for batch in result.to_arrow_reader(_BATCH_ROWS):
                    yield batch_of(scan, [conformed(batch[n], types[n]) for n in scan.names], batch)

        with connected() as database:
            result = database.sql(f"({(sql := translated(text))})")
            reject_duplicate_columns(result.columns)
            fields = zip(result.limit(0).to_arrow_table().schema, result.types, strict=True)
            types = {field.name: self._stored_type(field, str(own)) for field, own in fields}
        return ArrowFrame(types, read)

    def _stored_type(self, field: pa.Field, in_duckdb: str) -> pa.DataType:
        if pa.types.is_interval(field.type):
            raise DataError(
                f"The query's column {field.name!r} is an interval, which a table cannot hold. "
                "Make it a number, with datediff for instance."
            )
        # DuckDB sums whole numbers in 128 bits, and Spark in 64.
        return pa.int64() if in_duckdb == "HUGEINT" else stored_type(field.type, self.zone)

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except (SqlglotError, duckdb.Error, pa.ArrowException, OSError) as error:
            cause, remedy = first_line(error).rstrip("."), f"Correct features.source.{key}."
            if "Out of Memory" in cause:
                remedy = "DuckDB cannot spill this. Select fewer columns, or run it on Spark."
            elif "Table with name" in cause or "Permission Error" in cause:
                known = some_of(self.source.tables) or "none"
                remedy = f"Name each table or file under features.source.tables, which has {known}."
            elif "following parameters" in cause:
                remedy += " Its only parameter is the run's date, written as :run_date."
            elif "Referenced column" in cause:
                if similar := re.search(r"Candidate bindings: (.+)", str(error)):
                    remedy += f" The nearest columns are {similar[1]}."
                remedy += " If it is text, write it in single quotes."
            raise DataError(f"The query failed: {cause}. {remedy}") from error


def _on_dates(scan: Scan) -> str:
    """Tell DuckDB which dates the pass keeps. It hands that on to the tables where it can."""
    bounds = {DUCKDB.quote(hint.name): hint.bounds for hint in scan.hints if hint.bounds}
    conditions = [
        f"({name} BETWEEN DATE '{first}' AND DATE '{last}' OR {name} IS NULL)"
        for name, (first, last) in bounds.items()
        if first.type == pa.date32()
    ]
    return " AND ".join(conditions) or "true"
