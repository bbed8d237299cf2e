"""What every layout does. The subclasses in `scenarios` differ in how they arrange the rows."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import is_date, quote
from inference_assets.errors import DataError
from inference_assets.lake.slices import BUCKET
from inference_assets.layouts.variants import Shape, Variant
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.session import configured, refused_by
from inference_assets.spark.settings import OPEN_COST
from inference_assets.spark.table import SparkTable

_LARGER_THAN_ANY_FILE = str(2**40)


@dataclass(frozen=True)
class Layout(Variant):
    features: Features

    def arrange(self, rows: DataFrame, shape: Shape) -> DataFrame:
        """The rows in the partitions that will each write a file, or several."""
        raise NotImplementedError

    def scanning(self, spark: SparkSession) -> AbstractContextManager[None]:
        return a_task_a_file(spark) if self.cap_blocks else nullcontext()

    def write(self, table: SparkTable, rows: DataFrame, shape: Shape, note: Note) -> None:
        """Replace the note's date."""
        rows = self.arrange(self.prepare(table, rows, shape), shape)
        cap = str(self.settings.max_rows_per_file if self.cap_blocks else 0)
        on_date = is_date(self.features.date, note.date)
        table.replace(SparkFrame(rows), on_date, note, maxRecordsPerFile=cap)
        if self.settings.optimize and self.is_clustered:
            with configured(table.spark, {"spark.sql.files.maxRecordsPerFile": cap}):
                table.execute(f"OPTIMIZE {table.sql}")

    def prepare(self, table: SparkTable, rows: DataFrame, shape: Shape) -> DataFrame:
        keys = [self.features.date, *reversed(self.features.slice_columns)]
        if BUCKET in ColumnNames(rows.columns):
            raise DataError(
                f"A layout has its own column {BUCKET!r}. Drop the source's, or rename it."
            )
        # The keys go first, since Delta keeps statistics for, and clusters on, the first columns.
        first = [*map(quote, keys), *([f"0 AS {BUCKET}"] if self.has_buckets else [])]
        rows = rows.selectExpr(*first, *(quote(name) for name in rows.columns if name not in keys))
        # Statistics of the others would be slow to collect, and alike in every bucket.
        indexed = {"delta.dataSkippingNumIndexedCols": str(len(first))} if self.has_buckets else {}
        if self.is_clustered:
            types = dict(rows.dtypes)
            keys = [name for name in keys if types[name] != "boolean"]
            return dataframe(table.prepare(SparkFrame(rows), (), keys, indexed, "empty"))
        if any("" in each for each in shape.rows):
            raise DataError(
                "A product or split is empty text, which a partitioned table would turn into null. "
                "Use a liquid scenario, or replace that value in the source."
            )
        return dataframe(table.prepare(SparkFrame(rows), keys, (), indexed, "empty"))


@contextmanager
def a_task_a_file(spark: SparkSession) -> Iterator[None]:
    """Within this, Spark neither cuts files nor packs them together."""
    with configured(spark, {OPEN_COST: _LARGER_THAN_ANY_FILE}):
        # Serverless compute takes only this one, which alone would pack every file into one task.
        largest = {"spark.sql.files.maxPartitionBytes": _LARGER_THAN_ANY_FILE}
        with configured(spark, {} if OPEN_COST in refused_by(spark) else largest):
            yield
