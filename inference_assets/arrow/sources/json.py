"""JSON files, with an object a line or one array a file, in the types that Spark would infer."""

import datetime as dt
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import duckdb
import pyarrow as pa

from inference_assets.arrow.database import Session, spill_folder
from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.sources.format import Files
from inference_assets.arrow.sources.listing import File
from inference_assets.arrow.stream import Batches, Scan, batch_of
from inference_assets.arrow.types import conformed, stored_type
from inference_assets.errors import DataError, first_line
from inference_assets.sources.columns import reject_duplicate_columns
from inference_assets.sources.files import reading

# A type's name, an array's one item, or an object's fields, as DuckDB's JSON functions have it.
Structure = str | list["Structure"] | dict[str, "Structure"]

_CHARACTERS_A_BATCH = 8 * 2**20
_BETWEEN_VALUES = " \t\r\n,"
_VALUE = re.compile(f"[^{_BETWEEN_VALUES}]")
_NUMBERS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")
_SPARKS_TYPES = {"UBIGINT": "BIGINT", "HUGEINT": "BIGINT", "JSON": "VARCHAR", "NULL": "VARCHAR"}
_RECORDS = "SELECT line::JSON AS record FROM lines"
# An empty object tells as little of a column's type as a null, but DuckDB would take it for text.
_WITHOUT_EMPTY_OBJECTS = r"regexp_replace(record, '([:,\[]\s*)\{\s*\}', '\1null', 'g')"
# DuckDB would round a whole number beyond 64 bits to a double, so one is looked for, outside text.
_SURVEY = rf"""
    SELECT json_group_structure({_WITHOUT_EMPTY_OBJECTS}::JSON),
    max(CASE WHEN regexp_matches(record, '\d{{19}}') THEN
        list_filter(
            regexp_extract_all(record, '"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)', 1),
            lambda n: regexp_full_match(n, '-?\d+') AND try_cast(n AS BIGINT) IS NULL
        )[1] END)
    FROM ({_RECORDS})
"""


class Json(Files):
    def _open(self, date: dt.date) -> ArrowFrame:
        with _database() as database:
            structure = self._structure(database)
        if not structure:
            return ArrowFrame.of(pa.table({}))
        with _database() as database:
            empty = _typed(database, pa.table({"line": pa.array([], pa.string())}), structure)
        types = {field.name: stored_type(field.type, self.zone) for field in empty.schema}
        return self.listing.stream(self.listing.files, types, partial(self._read, structure, types))

    def _structure(self, database: duckdb.DuckDBPyConnection) -> dict[str, Structure]:
        """Look at every record, since a column or a fraction may first appear in the last.

        Each batch has a query of its own, as DuckDB keeps all that one survey has parsed.
        """
        structure: Structure = "NULL"
        for lines in (batch for file in self.listing.files for batch in self._lines(file)):
            try:
                ((found, too_long),) = (
                    database.register("lines", pa.table(lines)).execute(_SURVEY).fetchall()
                )
            except (duckdb.DataError, duckdb.InvalidInputException) as error:
                raise self._not_json(first_line(error)) from error
            if too_long:
                raise DataError(
                    f"{self.source.path} holds {too_long}, which is too long for a 64-bit integer. "
                    "Save it in quotes, or run on Spark."
                )
            structure = _merged(structure, json.loads(found))
        structure = {} if structure == "NULL" else _as_on_spark(structure)
        if not isinstance(structure, dict):
            raise self._not_json("Some of its records are not objects, or none has a field")
        return structure

    def _read(
        self,
        structure: Mapping[str, Structure],
        types: Mapping[str, pa.DataType],
        file: File,
        scan: Scan,
    ) -> Batches:
        wanted = {name: structure[name] for name in scan.names or list(structure)[:1]}
        with _database() as database:
            for lines in self._lines(file):
                for batch in _typed(database, pa.table(lines), wanted).to_batches():
                    yield batch_of(scan, [conformed(batch[n], types[n]) for n in scan.names], batch)

    def _lines(self, file: File) -> Iterator[pa.RecordBatch]:
        """Yield the text of each record. An array is cut up, so that DuckDB never holds it all."""
        with reading(file.path), self.listing.system.open_input_stream(file.path) as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig")
            while chunk := text.readlines(_CHARACTERS_A_BATCH):
                lines = list(filter(None, (line.strip(_BETWEEN_VALUES) for line in chunk)))
                if lines and lines[0].startswith("[") and not lines[0].endswith("]"):
                    lines = ["".join([*chunk, text.read()]).strip()]
                records = [record for line in lines for record in self._records_in(line)]
                step = len(records) * _CHARACTERS_A_BATCH // (sum(map(len, records)) + 1) + 1
                for start in range(0, len(records), step):
                    texts = pa.array(records[start : start + step], pa.string())
                    yield batch_of(Scan(["line"]), [texts], pa.record_batch({}))

    def _records_in(self, line: str) -> list[str]:
        if not line.startswith("["):
            return [line]
        records, decoder, end = [], json.JSONDecoder(), 1
        try:
            while not line.startswith("]", start := _after_gap(line, end)):
                _, end = decoder.raw_decode(line, start)
                records.append(line[start:end])
        except json.JSONDecodeError as error:
            raise self._not_json(str(error)) from error
        if _after_gap(line, start + 1) < len(line):
            raise self._not_json("More follows the end of its array")
        return records

    def _not_json(self, cause: str) -> DataError:
        return DataError(
            f"{self.source.path} is not valid JSON as one value a line, or one array a file: "
            f"{cause[:300].rstrip('.')}. Mend it, and save it as UTF-8."
        )


@contextmanager
def _database() -> Iterator[duckdb.DuckDBPyConnection]:
    """It is private, because it alone must keep the rows in their order."""
    with Session(spill_folder()).cursor(is_private=True) as database:
        yield database.execute("SET preserve_insertion_order = true")


def _after_gap(text: str, position: int) -> int:
    found = _VALUE.search(text, position)
    return found.start() if found else len(text)


def _typed(
    database: duckdb.DuckDBPyConnection, lines: pa.Table, structure: Mapping[str, Structure]
) -> pa.Table:
    database.register("lines", lines)
    query = f"SELECT unnest(json_transform(record, ?)) FROM ({_RECORDS})"
    return database.sql(query, params=[json.dumps(structure)]).to_arrow_table()


def _merged(one: Structure, other: Structure) -> Structure:
    """Return the structure that holds the values of both."""
    if one == other or "NULL" in (one, other):
        return other if one == "NULL" else one
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _merged(one.get(key, "NULL"), other.get(key, "NULL")) for key in one | other}
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(one[0], other[0])]
    if one in _NUMBERS and other in _NUMBERS:
        return "DOUBLE" if "DOUBLE" in (one, other) else "BIGINT"
    return "JSON"


def _as_on_spark(structure: Structure) -> Structure:
    """Fields are in the order of their names, and values of mixed kinds or only nulls are text."""
    if isinstance(structure, dict):
        reject_duplicate_columns(list(structure))
        return {name: _as_on_spark(structure[name]) for name in sorted(structure)}
    if isinstance(structure, list):
        return list(map(_as_on_spark, structure))
    return _SPARKS_TYPES.get(structure, structure)
