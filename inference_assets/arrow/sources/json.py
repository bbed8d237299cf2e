"""JSON files, with an object a line or one array a file, in the types that Spark would infer."""

import datetime as dt
import io
import json
from collections.abc import Iterator, Mapping
from functools import partial

import duckdb
import pyarrow as pa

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
_SPARKS_TYPES = {"UBIGINT": "BIGINT", "HUGEINT": "BIGINT", "JSON": "VARCHAR", "NULL": "VARCHAR"}
_RECORDS = "SELECT unnest(if(line[1] = '[', line::JSON::JSON[], [line::JSON])) AS record FROM lines"
# DuckDB would round a whole number beyond 64 bits to a double, so one is looked for, outside text.
_SURVEY = rf"""
    SELECT json_group_structure(record), max(CASE WHEN regexp_matches(record, '\d{{19}}') THEN
        list_filter(
            regexp_extract_all(record, '"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)', 1),
            lambda n: regexp_full_match(n, '-?\d+') AND try_cast(n AS BIGINT) IS NULL
        )[1] END)
    FROM ({_RECORDS})
"""


class Json(Files):
    def _open(self, date: dt.date) -> ArrowFrame:
        with duckdb.connect() as database:
            structure = self._structure(database)
        if not structure:
            return ArrowFrame.of(pa.table({}))
        with duckdb.connect() as database:
            empty = _typed(database, pa.table({"line": pa.array([], pa.string())}), structure)
        types = {field.name: stored_type(field.type, self.zone) for field in empty.schema}
        return self.listing.stream(self.listing.files, types, partial(self._read, structure, types))

    def _structure(self, database: duckdb.DuckDBPyConnection) -> dict[str, Structure]:
        """Look at every record, since a column or a fraction may first appear in the last."""

        def batches() -> Batches:
            return (batch for file in self.listing.files for batch in self._lines(file))

        try:
            with ArrowFrame({"line": pa.string()}, lambda _: batches()).reader() as reader:
                database.from_arrow(reader.__arrow_c_stream__()).create_view("lines")
                ((found, too_long),) = database.sql(_SURVEY).fetchall()
        except duckdb.Error as error:
            raise self._not_json(first_line(error)) from error
        if too_long:
            raise DataError(
                f"{self.source.path} holds {too_long}, which is too long for a 64-bit integer. "
                "Save it in quotes, or run on Spark."
            )
        structure = _as_on_spark(json.loads(found)) if found else {}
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
        with duckdb.connect() as database:
            for lines in self._lines(file):
                for batch in _typed(database, pa.table(lines), wanted).to_batches():
                    yield batch_of(scan, [conformed(batch[n], types[n]) for n in scan.names], batch)

    def _lines(self, file: File) -> Iterator[pa.RecordBatch]:
        """Yield the lines that are not blank. An array that spans lines is one line."""
        with reading(file.path), self.listing.system.open_input_stream(file.path) as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig")
            while chunk := text.readlines(_CHARACTERS_A_BATCH):
                lines = list(filter(None, (line.strip(_BETWEEN_VALUES) for line in chunk)))
                if lines and lines[0].startswith("[") and not lines[0].endswith("]"):
                    lines = ["".join([*chunk, text.read()]).strip()]
                yield batch_of(Scan(["line"]), [pa.array(lines, pa.string())], pa.record_batch({}))

    def _not_json(self, cause: str) -> DataError:
        return DataError(
            f"{self.source.path} is not valid JSON as one value a line, or one array a file: "
            f"{cause[:300].rstrip('.')}. Mend it, and save it as UTF-8."
        )


def _typed(
    database: duckdb.DuckDBPyConnection, lines: pa.Table, structure: Mapping[str, Structure]
) -> pa.Table:
    database.register("lines", lines)
    query = f"SELECT unnest(json_transform(record, ?)) FROM ({_RECORDS})"
    return database.sql(query, params=[json.dumps(structure)]).to_arrow_table()


def _as_on_spark(structure: Structure) -> Structure:
    """Fields are in the order of their names, and values of mixed kinds or only nulls are text."""
    if isinstance(structure, dict):
        reject_duplicate_columns(list(structure))
        return {name: _as_on_spark(structure[name]) for name in sorted(structure)}
    if isinstance(structure, list):
        return list(map(_as_on_spark, structure))
    return _SPARKS_TYPES.get(structure, structure)
