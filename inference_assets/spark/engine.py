"""The steps' engine on a Spark session, of any kind."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.lake.census import Census
from inference_assets.lake.storage import Storage
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.bundle.environment import mismatch
from inference_assets.spark.jobs import process_tag, tag_jobs
from inference_assets.spark.scoring.asking import ask_in_chunks
from inference_assets.spark.scoring.scorer import SparkScorer
from inference_assets.spark.scoring.shared_scan import shared_scans, stage_together
from inference_assets.spark.session import configured, interpreted_if_wide, is_connect, is_embedded
from inference_assets.spark.sources.failures import explained
from inference_assets.spark.sources.format import SparkFormat
from inference_assets.spark.sources.formats import format_of
from inference_assets.spark.storage import spark_storage, table_names
from inference_assets.spark.table import SparkTable
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.job import (
    AskingJob,
    ProductInput,
    ScoringJob,
    ScoringModels,
    Staged,
)
from inference_assets.stopping import raise_if_stopping

# With this, the error of a task whose Python worker died says which model it was running.
_CRASH_LOGS = {"spark.sql.execution.pyspark.udf.faulthandler.enabled": "true"}
_PRODUCTS_AT_ONCE = 4


class SparkEngine(Engine):
    hashing, errors = "spark", (PySparkException, Py4JJavaError)

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def storage(self, config: Config) -> Storage[SparkTable]:
        return spark_storage(self.spark, config)

    def table_names(self, config: Config) -> list[str]:
        return table_names(self.spark, config)

    def reader(self, features: Features) -> SparkFormat:
        return format_of(self.spark, features)

    def product_input(
        self,
        request: PredictionsRequest,
        census: Census,
        models: ScoringModels,
        from_features: Callable[[], Frame],
    ) -> ProductInput:
        return SparkScorer(self.spark, request, census, models, from_features)

    def ask(self, job: AskingJob) -> None:
        with explained():  # The step must tell a model's error from Spark's own.
            ask_in_chunks(self.spark, job)

    def stage(self, jobs: Sequence[ScoringJob]) -> Iterator[tuple[ScoringJob, Staged | Exception]]:
        def staged(job: ScoringJob) -> tuple[ScoringJob, Staged | Exception]:
            try:
                if job in failed_together:  # Its rows may be staged, but not those of the others.
                    job.staging.table.drop()
                with explained():  # The step must tell a model's error from Spark's own.
                    return job, cast(SparkScorer, job.input).stage(job)
            except Exception as error:
                return job, error

        alone, failed_together = list(jobs), list[ScoringJob]()
        for group in shared_scans(self.spark, jobs):
            try:
                stage_together(self.spark, group)
            except Exception:  # Only a pass of its own shows which product is at fault.
                raise_if_stopping()
                failed_together += group
            else:
                alone = [job for job in alone if job not in group]
                yield from ((job, Staged(chunks=1)) for job in group)
        with self.threads(_PRODUCTS_AT_ONCE) as threads:
            yield from threads.map(staged, alone) if len(alone) > 1 else map(staged, alone)

    def threads(self, count: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(count, initializer=self.adopt_thread)

    def adopt_thread(self) -> None:
        """Let the calling thread use the session, in jobs that a stop can cancel."""
        if is_connect(self.spark):  # PySpark looks for each thread's own active session.
            cast(Any, self.spark)._set_default_and_active_session(self.spark)
        tag_jobs(self.spark, process_tag(os.getpid()))

    @contextmanager
    def serving(self, features: Features, given: dict[str, str]) -> Iterator[None]:
        wanted = _CRASH_LOGS | self.reader(features).spark_settings
        settings = {key: value for key, value in wanted.items() if key not in given}
        if features.timezone:
            settings["spark.sql.session.timeZone"] = features.timezone
        with configured(self.spark, settings), explained():
            yield

    def reading(self, rows: Frame) -> AbstractContextManager[None]:
        return interpreted_if_wide(self.spark, len(rows.columns))

    def environment_warnings(self, bundle: Bundle) -> list[str]:
        found, on_executors = (
            super().environment_warnings(bundle),
            bundle.requirements(of_originals=True),
        )
        if any(on_executors.values()) and not is_embedded(self.spark):
            warning = mismatch(on_executors, _executor_versions(self.spark), "on the executors")
            found += filter(None, [warning])
        return found


def _executor_versions(spark: SparkSession) -> dict[str, str]:
    def look(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Sent by value, since the executors do not have this package yet."""
        from importlib.metadata import distributions

        found = [(each.name, each.version) for each in distributions() if each.name]
        yield pa.record_batch(list(map(list, zip(*found, strict=True))), ["name", "version"])

    rows = spark.range(1, numPartitions=1).mapInArrow(look, "name string, version string")
    return dict(map(tuple, reversed(rows.collect())))
