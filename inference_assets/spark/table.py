"""A Delta table that Spark reads and writes, by path or in a catalog."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrameWriter, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import quote, spark_text
from inference_assets.engine.store import LocalStore, Store
from inference_assets.engine.table import (
    CHECKPOINT_INTERVAL,
    COLUMNS_WITH_STATISTICS,
    FILES_STAY,
    NO_RETENTION,
    RETENTION,
    SCRATCH,
    DateCounts,
    Table,
    retry_conflicts,
)
from inference_assets.engine.types import Types
from inference_assets.errors import SetupError
from inference_assets.spark.columns import without_user_types
from inference_assets.spark.databricks import dbutils_of
from inference_assets.spark.frame import SparkFrame, dataframe, frame_of_keys
from inference_assets.spark.session import configured, is_connect, refused_by
from inference_assets.spark.store import spark_store
from inference_assets.spark.types import spark_type

NO_SUCH_TABLE = re.compile(
    "PATH_NOT_FOUND|DELTA_PATH_DOES_NOT_EXIST|DELTA_TABLE_NOT_FOUND|DELTA_MISSING_DELTA_TABLE"
    "|TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|DELTA_TABLE_ONLY_OPERATION"
)
_ANY_RETENTION = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
_USER_METADATA = "spark.databricks.delta.commitInfo.userMetadata"
_ODD_NAME = re.compile(r"[ ,;{}()\n\t=]")


class SparkTable(Table):
    def __init__(
        self,
        spark: SparkSession,
        location: str,
        lock_file: Path | None = None,
        is_local: bool = False,
        in_catalog: bool = False,
    ) -> None:
        super().__init__(location, lock_file, is_local)
        self.spark, self.in_catalog = spark, in_catalog

    @property
    def sql(self) -> str:
        if not self.in_catalog:
            return f"delta.{quote(self.location)}"
        parts = re.findall(r"`(?:[^`]|``)+`|[^.]+", self.location)
        return ".".join(p if re.fullmatch(r"`(?:[^`]|``)+`", p) else quote(p) for p in parts)

    @property
    def is_in_catalog(self) -> bool:
        """Whether the catalog has it, as a table or a view of any format."""
        try:
            return self.spark.catalog.tableExists(self.sql)
        except AnalysisException:  # it does not know the catalog
            return False

    @cached_property
    def store(self) -> Store:
        if self.is_local:
            return LocalStore()
        return spark_store(self.spark, self._folder() or self.location)

    def where(self, predicate: str) -> SparkFrame:
        return SparkFrame(dataframe(self.read()).where(predicate))

    def files(self, predicate: str) -> list[str] | None:
        """List the files that may hold matching rows, if this process can read them as they are."""
        return None

    def literal(self, text: str) -> str:
        return spark_text(text)

    def vacuum(self, at_once: bool = False, dry_run: bool = False) -> int:
        clauses = "RETAIN 0 HOURS" * at_once + " DRY RUN" * dry_run
        with configured(self.spark, _ANY_RETENTION if at_once else {}):
            if at_once and refused_by(self.spark) & _ANY_RETENTION.keys():
                raise SetupError(
                    "Its old files stay, since this compute will not vacuum files younger than "
                    "seven days. Set compute.cluster to a name under clusters, and run this again."
                )
            files = self.spark.sql(f"VACUUM {self.sql} {clauses}").collect()
        self.refresh()
        return len(files)

    def collect(self, predicate: str, columns: Sequence[str] | None) -> list[dict[str, Any]]:
        return self.where(predicate).native.select(*columns or ["*"]).toArrow().to_pylist()

    def compact(self) -> None:
        self.execute(f"OPTIMIZE {self.sql}")

    def rows_of(self, few: pa.Table) -> SparkFrame:
        # Spark Connect does not take the types from a table that has no rows.
        schema = None if len(few) else cast(StructType, spark_type(pa.struct(few.schema)))
        return SparkFrame(self.spark.createDataFrame(few, schema).coalesce(1))

    def bytes_per_row(self) -> float:
        return self._detail()["sizeInBytes"] / max(dataframe(self.read()).count(), 1)

    @retry_conflicts
    def replace(
        self, rows: Frame, predicate: str, note: Note | None = None, **options: str
    ) -> None:
        with self.lock():
            writer = dataframe(rows).write.mode("overwrite").option("mergeSchema", True)
            self._write(writer.options(replaceWhere=predicate, **options), note)

    @retry_conflicts
    def append(self, rows: Frame, note: Note | None = None, **options: str) -> None:
        writer = dataframe(rows).write.mode("append")
        self._write(writer.options(mergeSchema=True, **options), note)

    def create_scratch(self, rows: Frame, note: Note | None = None) -> None:
        self.append(rows, note, **SCRATCH, **FILES_STAY, **_column_mapping(rows.types))

    @retry_conflicts
    def execute(self, statement: str) -> None:
        with self.lock():
            self.spark.sql(statement)
        self.refresh()

    def _commits(self) -> Iterable[Sequence[Any]]:
        # A source holds none of our notes, so only its last commit is read.
        query = f"DESCRIBE HISTORY {self.sql}{'' if self.lock_file else ' LIMIT 1'}"
        try:
            fields = "version", "unix_millis(timestamp)", "operation", "userMetadata"
            return sorted(self.spark.sql(query).selectExpr(*fields).collect(), reverse=True)
        except AnalysisException as error:
            if NO_SUCH_TABLE.search(str(error)):
                return []
            raise

    def _at(self, version: int | None) -> SparkFrame:
        reader = self.spark.read.options(**{} if version is None else {"versionAsOf": version})
        rows = reader.table(self.sql) if self.in_catalog else reader.load(self.location, "delta")
        return SparkFrame(without_user_types(rows))

    def _properties(self) -> Mapping[str, str]:
        return {
            row[0]: row[1] for row in self.spark.sql(f"SHOW TBLPROPERTIES {self.sql}").collect()
        }

    def _set_properties(self, properties: Mapping[str, str], user_metadata: str = "") -> None:
        with configured(self.spark, {_USER_METADATA: user_metadata} if user_metadata else {}):
            self.execute(f"ALTER TABLE {self.sql} SET {_properties(properties)}")

    def _checkpoint(self, properties: Mapping[str, str], user_metadata: str) -> int:
        """SQL has no statement for it, and Spark Connect has nothing but SQL."""
        self._set_properties({**properties, CHECKPOINT_INTERVAL: "1"}, user_metadata)
        return self.version

    def _folder(self) -> str | None:
        if not self.in_catalog:
            return self.location
        # Hadoop spells a path without a URI's escapes.
        return None if self._is_managed_by_databricks else unquote(self._detail()["location"])

    @property
    def _needs_a_lease(self) -> bool:
        """Databricks orders the commits of a workspace, and a Connect server is the one driver."""
        return super()._needs_a_lease and not (is_connect(self.spark) or dbutils_of(self.spark))

    @property
    def _is_managed_by_databricks(self) -> bool:
        return self.in_catalog and dbutils_of(self.spark) is not None

    def _detail(self) -> Any:
        return self.spark.sql(f"DESCRIBE DETAIL {self.sql}").collect()[0]

    def _write(self, writer: DataFrameWriter, note: Note | None) -> None:
        writer = writer.format("delta").options(**{"userMetadata": note.text} if note else {})
        writer.saveAsTable(self.sql) if self.in_catalog else writer.save(self.location)
        self.refresh()

    def _create(
        self,
        rows: Frame,
        partition_by: Sequence[str],
        cluster_by: Sequence[str],
        properties: Mapping[str, str],
    ) -> None:
        bare = StructType()  # without the source's defaults, comments and generation rules
        for each in dataframe(rows).schema.toNullable():
            bare.add(each.name, each.dataType)
        clauses = [f"CREATE TABLE IF NOT EXISTS {self.sql} ({bare.toDDL()}) USING delta"]
        for keyword, names in (("PARTITIONED BY", partition_by), ("CLUSTER BY", cluster_by)):
            if names:
                clauses.append(f"{keyword} ({', '.join(map(quote, names))})")
        if self._is_managed_by_databricks:
            # An erasure cannot clean this log, so no statistics of a person's columns enter it.
            properties = {COLUMNS_WITH_STATISTICS: str(len(cluster_by)), **properties}
        clauses.append(_properties({**_column_mapping(rows.types), **properties}))
        try:
            self.execute(" ".join(clauses))
        except AnalysisException as error:
            self._refuse_if_missing(error)

    def _allow_new_schema(self, types: Types) -> None:
        needed = _column_mapping(types)
        if _has(pa.struct(types), lambda field: field.type == pa.timestamp("us")):
            needed["delta.feature.timestampNtz"] = "supported"  # which no write turns on
        if needed:
            self.execute(f"ALTER TABLE {self.sql} SET {_properties(needed)}")

    def _rewrite(self, rows: Frame, keeps_rows: bool) -> None:
        detail = self._detail()
        writer = dataframe(rows).where(F.lit(keeps_rows)).write.mode("overwrite")
        writer = writer.option("overwriteSchema", True)
        if detail["partitionColumns"]:
            writer = writer.partitionBy(*detail["partitionColumns"])
        self._write(writer.option("partitionOverwriteMode", "static"), None)
        if keys := ", ".join(map(quote, detail["clusteringColumns"])):  # the write drops them
            self.execute(f"ALTER TABLE {self.sql} CLUSTER BY ({keys})")

    def _delete(self, predicate: str) -> None:
        self.execute(f"DELETE FROM {self.sql} WHERE {predicate}")

    def _erase(
        self, keys: pa.Table, date_column: str, counts: Mapping[dt.date, DateCounts]
    ) -> None:
        """The MERGE joins as `where_key_in` did when it counted this version's rows."""
        wanted = frame_of_keys(self.spark, keys)
        pairs = zip(keys.column_names, wanted.columns, strict=True)
        condition = " AND ".join(f"t.{quote(name)} = s.{own}" for name, own in pairs)
        wanted.createTempView(view := f"keys_{uuid4().hex}")
        try:
            merge = f"MERGE INTO {self.sql} t USING {view} s ON {condition}"
            self.execute(f"{merge} WHEN MATCHED THEN DELETE")
        finally:
            self.spark.catalog.dropTempView(view)

    def purge(self) -> None:
        if "delta.enableDeletionVectors" in self._properties():
            self.execute(f"REORG TABLE {self.sql} APPLY (PURGE)")

    def drop(self) -> None:
        spark = self.spark
        if self.in_catalog:
            if self._is_managed_by_databricks:
                self._remove_data_files()
            spark.sql(f"DROP TABLE IF EXISTS {self.sql}")
        elif not self.is_local and is_connect(spark) and not dbutils_of(spark):
            # Its client has no file system. Overwriting with no rows leaves an empty folder.
            nothing = spark.range(0).selectExpr("id", "'' AS value").write.partitionBy("id")
            nothing.option("mapreduce.fileoutputcommitter.marksuccessfuljobs", "false")
            nothing.option("partitionOverwriteMode", "static").mode("overwrite").text(self.location)
        else:
            self.store.remove(self.location)
        self.refresh()

    def _remove_data_files(self) -> None:
        """Unity Catalog keeps a dropped table's files for days, so that it can be undropped.

        Serverless compute vacuums young files only if the table's own property says so.
        """
        self.refresh()
        if self.exists:
            self._set_properties({RETENTION: NO_RETENTION})
            self.execute(f"DELETE FROM {self.sql}")
            self.execute(f"VACUUM {self.sql}")


def needs_table_features(types: Types) -> bool:
    """Tell whether a name or a type is beyond the first versions of Delta's protocol."""

    def is_special(field: pa.Field) -> bool:
        is_opaque = isinstance(field.type, pa.OpaqueType)
        return is_opaque or field.type in (pa.timestamp("us"), pa.null())

    return bool(_column_mapping(types)) or _has(pa.struct(types), is_special)


def _column_mapping(types: Types) -> dict[str, str]:
    """Map columns only where Spark needs it, since some readers cannot open such a table."""
    is_odd = _has(pa.struct(types), lambda field: bool(_ODD_NAME.search(field.name)))
    return {"delta.columnMapping.mode": "name"} if is_odd else {}


def _has(dtype: pa.DataType, is_wanted: Callable[[pa.Field], bool]) -> bool:
    """Tell whether a field at any depth is wanted."""
    fields = map(dtype.field, range(dtype.num_fields))
    return any(is_wanted(each) or _has(each.type, is_wanted) for each in fields)


def _properties(properties: Mapping[str, str]) -> str:
    return f"TBLPROPERTIES ({', '.join(f'{k!r} = {v!r}' for k, v in properties.items())})"
