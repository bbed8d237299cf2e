"""Read a Delta table through DataFusion, which knows deletion vectors and column mapping."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, QueryBuilder

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.stream import Batches, Filter, Scan, batch_of, rows_a_batch
from inference_assets.arrow.types import conformed, stored_type
from inference_assets.engine.sql import quote, standard_text
from inference_assets.errors import DataError, first_line


@dataclass(frozen=True)
class Snapshot:
    table: DeltaTable
    location: str
    zone: str

    def rows(self, *conditions: str) -> ArrowFrame:
        return ArrowFrame(self.types, lambda scan: self._read(scan, conditions))

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        schema = pa.schema(self.table.schema().to_arrow())
        return {field.name: stored_type(field.type, self.zone) for field in schema}

    @cached_property
    def _files(self) -> pa.Table:
        # deltalake fails to flatten these where only some files have a deletion vector.
        return pa.table(self.table.get_add_actions(flatten=False)).flatten()

    def _read(self, scan: Scan, conditions: Sequence[str]) -> Batches:
        where = " AND ".join(f"({each})" for each in [*conditions, *map(self._sql, scan.hints)])
        columns = ", ".join(map(quote, scan.names)) or "1"
        settings = {
            "batch_size": rows_a_batch(self._bytes_per_row(), len(scan.names)),
            "target_partitions": 1 if scan.is_ordered else pa.cpu_count(),
        }
        query = QueryBuilder({f"datafusion.execution.{k}": str(v) for k, v in settings.items()})
        try:
            sql = f"SELECT {columns} FROM rows WHERE {where or 'true'}"
            # Read through PyArrow, which lets go of the GIL while it waits.
            found = query.register("rows", self.table).execute(sql)
            for batch in pa.RecordBatchReader.from_stream(found):
                values = map(conformed, batch.columns, map(self.types.get, scan.names))
                yield batch_of(scan, list(values), batch)
        except Exception as error:  # the library raises no one kind
            if not str(error):
                raise
            raise DataError(
                f"{self.location} cannot be read: {first_line(error).rstrip('.')}. Check that its "
                "files are whole. If it uses a feature that only Spark reads, change `compute`."
            ) from error

    def _bytes_per_row(self) -> float:
        """Of the widest file, if its rows were counted."""
        rows = pc.max_element_wise(self._files["num_records"], 100, skip_nulls=False)
        return pc.max(pc.divide(self._files["size_bytes"], rows)).as_py() or 0

    def _sql(self, hint: Filter) -> str:
        """A condition that holds for all that the hint keeps, and lets files be skipped."""
        name, dtype = quote(hint.name), self.types[hint.name]
        if hint.bounds:
            low, high = map(literal, hint.bounds)
            holds = f"{name} = {low}" if low == high else f"{name} >= {low} AND {name} <= {high}"
        elif dtype == pa.string() and f"partition.{hint.name}" in self._files.column_names:
            values = self._files[f"partition.{hint.name}"].unique().drop_null().cast(dtype)
            kept = ", ".join(map(literal, values.filter(hint.keeps(values))))
            holds = f"{name} IN ({kept})" if kept else "false"
        else:
            return "true"
        return f"{holds} OR {name} IS NULL" if hint.keeps_any(pa.nulls(1, dtype)) else holds


def literal(value: pa.Scalar) -> str:
    if pa.types.is_timestamp(value.type):
        zone = 'Some("UTC")' if value.type.tz else "None"
        return f"arrow_cast({value.value}, 'Timestamp(Microsecond, {zone})')"
    if pa.types.is_date(value.type):
        return f"DATE '{value}'"
    return standard_text(value.as_py()) if value.type == pa.string() else str(value)
