"""Score one product's rows in Spark jobs, from its layout if it has one."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from inference_assets.config.features import ENSEMBLE_ID, REASON, Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import FILE_PREFIX
from inference_assets.errors import DataError
from inference_assets.lake.census import Census
from inference_assets.lake.slices import BUCKET
from inference_assets.lake.tally import tally
from inference_assets.scoring.challengers import InlineChallenger
from inference_assets.scoring.chunks import Cut
from inference_assets.scoring.feeds import OwnFiles
from inference_assets.scoring.task import TASK_RECORD, ScoringTask
from inference_assets.spark.columns import column, selected, typed_literal
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.jobs import run_together
from inference_assets.spark.layouts.checks import files_under_cap
from inference_assets.spark.layouts.read_back import read_back
from inference_assets.spark.layouts.scenarios import layout_of
from inference_assets.spark.scoring.chunking import Chunking, ProductRows
from inference_assets.spark.scoring.frames import audited_task, run_audited
from inference_assets.spark.session import configured, interpreted_if_wide, setting, task_slots
from inference_assets.spark.settings import NO_CROSS_CHECK
from inference_assets.spark.storage import spark_storage
from inference_assets.spark.table import SparkTable
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.job import ProductInput, ScoringJob, ScoringModels, Staged
from inference_assets.steps.predictions.rows import input_rows, lay_out_again, staged_columns
from inference_assets.steps.predictions.staging import SCORED

# Enough to keep cores busy behind a straggler. A commit that does need a job waits for no more.
_CHUNKS_IN_FLIGHT = 4
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


class SparkScorer(ProductInput):
    def __init__(
        self,
        spark: SparkSession,
        request: PredictionsRequest,
        census: Census,
        models: ScoringModels,
        from_features: Callable[[], Frame],
    ) -> None:
        self.spark, self.request, self.census = spark, request, census
        self.models, self.ensemble = models, models.ensemble
        self.layout, config = layout_of(request.config), request.config
        self._value = config.product_value(request.product)
        self._about = census.keys(self._value).rows, config.features.identity
        # The slots that the layout was sized for.
        self._sized_for: int | None = None
        self._table: SparkTable | None = None
        if self.layout.has_table:
            self._given = self._from_layout(from_features)
        else:
            self._given = ProductRows(dataframe(from_features()), *self._about)
        super().__init__(SparkFrame(self._given.rows), sorted(self._given.buckets.items()))

    def stage(self, job: ScoringJob) -> Staged:
        spark, ensemble, given = self.spark, self.ensemble, self._given
        found = task_slots(spark)
        slots = ensemble.scoring.usable(max(found, self._sized_for or 0))
        with self.layout.scanning(spark):
            about = self.layout.settings, slots, job.kept.cut, job.answers
            chunking = Chunking(given, self.models, *about)
            task = task_of(job)
            scored = {
                n: run_audited(chunking.rows_of(n), task, self._own_files(chunking.buckets_of(n)))
                for n in range(chunking.cut.chunks)
                if n not in job.kept.chunks
            }
            with interpreted_if_wide(spark, len(given.rows.columns), self.census.keys().rows):
                self.add_chunks(job, chunking.cut, scored)
        warnings = []
        if self._sized_for not in (None, found):
            warnings.append(
                f"The layout was sized for {self._sized_for:,} task slots, but {found:,} are "
                "there. Unless the cluster is still growing, make its `cores` say what it has, and "
                "materialize the layout again."
            )
        return Staged(chunking.cut.chunks, chunking.spreads, warnings)

    def add_chunks(self, job: ScoringJob, cut: Cut, scored: Mapping[int, DataFrame]) -> None:
        staging, chunks = job.staging, {n: self._as_staged(job, rows) for n, rows in scored.items()}
        if len(chunks) > 1 and not staging.table.exists:  # Their writes would race to create it.
            staging.table.create_scratch(SparkFrame(chunks[min(chunks)].limit(0)))
        at_once = 1 if self.ensemble.scoring.max_tasks else _CHUNKS_IN_FLIGHT
        with configured(self.spark, NO_CROSS_CHECK):
            adding = [staging.adding(cut, n, SparkFrame(rows)) for n, rows in chunks.items()]
            run_together(self.spark, adding, at_once)

    def _as_staged(self, job: ScoringJob, scored: DataFrame) -> DataFrame:
        request = self.request
        rows = _with_constants(
            scored, self._given.rows, request.config, request.product, request.date
        )
        if not job.staging.table.is_local:
            return rows
        # With these, the scored rows get files of their own, which can be published as they are.
        is_scored = F.col(REASON).isNull() & F.col(TASK_RECORD).isNull()
        prefix = F.when(is_scored, SCORED).otherwise("other")
        return rows.withColumns({ENSEMBLE_ID: F.lit(self.ensemble.id), FILE_PREFIX: prefix})

    def _own_files(self, buckets: Sequence[int]) -> OwnFiles | None:
        """Find the layout's files of these buckets, if PyArrow reads them just as Spark would."""
        if not (buckets and self._table):
            return None
        features, date, types = self.layout.features, self.request.date, self.rows.types
        wanted = {
            features.date: pa.array([date]),
            BUCKET: pa.array(buckets, pa.int32()),
        }
        if name := features.product_column:
            if not (types[name] == pa.string() or pa.types.is_integer(types[name])):
                return None
            wanted[name] = pa.array([self.request.product])
        in_buckets = f"{BUCKET} IN ({', '.join(map(str, buckets))})"
        paths = self._table.files(f"{is_date(features.date, date)} AND {in_buckets}")
        if not paths or not all(map(_is_simple, types.values())):
            return None
        for schema in map(pq.read_schema, paths):
            if not types.items() <= dict(zip(schema.names, schema.types, strict=True)).items():
                return None  # Spark fills in a column that a file lacks, or derives a label.
        return OwnFiles(paths, wanted, int(setting(self.spark, _BATCH_ROWS) or 10_000))

    def _from_layout(self, from_features: Callable[[], Frame]) -> ProductRows:
        """The rows, if they are fit to be scored."""
        request, layout, features = self.request, self.layout, self.layout.features
        date, product, remedy = request.date, request.product, lay_out_again(request)
        self._table = table = spark_storage(self.spark, request.config).layout(layout.name)
        if not table.exists:
            raise DataError(f"{table.location} does not exist yet. {remedy}")
        # The layout's own check stops only its own run, and files can be rewritten after it.
        found = read_back(table, features, date, request.read_back)
        if layout.cap_blocks and not (cap := files_under_cap(found.files, layout)).passed:
            raise DataError(f"{table.location} is not scored. {cap.description}")
        on_date = table.where(is_date(features.date, date))
        extras = self.models.extra_columns
        rows = dataframe(input_rows(on_date, features, product, self.ensemble, extras))
        facts = note.facts if (note := table.last_note(date)) else {}
        is_current = facts.get("fingerprint") == self.census.fingerprint()
        if not is_current and not _same_values(rows.drop(BUCKET), dataframe(from_features())):
            raise DataError(f"{table.location} holds older rows, or none, for the date. {remedy}")
        if not (by_file := found.rows_by_file(self._value)):
            raise DataError(f"The layout lacks {product!r}. {remedy}")
        self._sized_for = facts.get("slots", {}).get(product)
        by_task = by_file if layout.cap_blocks else ()
        return ProductRows(rows, *self._about, by_task, found.rows_by_bucket(self._value))


def task_of(job: ScoringJob) -> ScoringTask:
    rows, config = dataframe(job.input.rows), job.request.config
    task = _task(rows, config, job.models, job.row_count, job.output, job.challengers)
    columns = [*task.columns, *job.answers.columns]
    return replace(task, columns=columns, lookups=job.answers.lookups, shared=job.staging.shared)


def scored_rows(
    rows: DataFrame,
    config: Config,
    product: str,
    date: dt.date,
    models: ScoringModels,
    count: int,
    output: pa.DataType,
) -> DataFrame:
    """`rows` may be only a part of the product's, of which there are `count`."""
    scored = run_audited(rows, _task(rows, config, models, count, output))
    return _with_constants(scored, rows, config, product, date)


def _task(
    rows: DataFrame,
    config: Config,
    models: ScoringModels,
    count: int,
    output: pa.DataType,
    challengers: Sequence[InlineChallenger] = (),
) -> ScoringTask:
    copied, tolerated = copied_columns(config.features), config.quality.most_rejected(count)
    extras = {"members": models.members, "details": models.details, "product_rows": count}
    return audited_task(rows, models.ensemble, copied, tolerated, output, challengers, **extras)


def _with_constants(
    scored: DataFrame, rows: DataFrame, config: Config, product: str, date: dt.date
) -> DataFrame:
    """Add the date and the product, in the types that they have in `rows`."""
    features = config.features
    constants = {features.date: F.lit(date)}
    if features.product_column:
        constants[features.product_column] = typed_literal(product, rows, features.product_column)
    added = scored.columns[len(copied_columns(features)) :]
    return selected(scored.withColumns(constants), [*staged_columns(features), *added])


def _is_simple(dtype: pa.DataType) -> bool:
    """Times and nested values have several forms in Parquet, and bytes can make a batch huge."""
    is_number = pa.types.is_integer(dtype) or pa.types.is_floating(dtype)
    return is_number or dtype in (pa.bool_(), pa.string(), pa.date32())


def copied_columns(features: Features) -> list[str]:
    """The date and the product are the same in every row, so they need not cross to Python."""
    return [
        n for n in staged_columns(features) if n not in (features.date, features.product_column)
    ]


def _same_values(rows: DataFrame, original: DataFrame) -> bool:
    """Equal keys would not show changed values."""
    typed = [column(field.name).cast(field.dataType).alias(field.name) for field in rows.schema]
    return tally(SparkFrame(original.select(typed))) == tally(SparkFrame(rows))
