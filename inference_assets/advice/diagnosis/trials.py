"""Score one sample in several ways, through the path that a run takes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.advice.reports.diagnosis import Trial, config_line
from inference_assets.config.features import REASON
from inference_assets.config.schema import Config
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.records import TaskRecord
from inference_assets.scoring.task import TASK_RECORD, Overrides
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.sampling import rows_that_fit
from inference_assets.spark.scoring.frames import score_audited
from inference_assets.spark.scoring.scorer import copied_columns
from inference_assets.spark.session import configured, refused_by, setting
from inference_assets.spark.table import SparkTable
from inference_assets.steps.predictions.audit import audit

_ARROW_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_SPARKS_ARROW_ROWS = 10_000
_ARROW_SIZES = (512, 2048, 8192, 32768)
_THREADS = (2, 4)
# Enough for the writing to outweigh its commit.
_WRITTEN_ROWS_A_SLOT = 500_000
_WRITTEN_BYTES_A_SLOT = 64_000_000


def rows_per_second(tasks: Sequence[TaskRecord], seconds: Sequence[float] = ()) -> float:
    """Of tasks that run side by side, by their own clocks, which leave out the job's start."""
    return sum(task.rows for task in tasks) / mean(seconds or [task.seconds for task in tasks])


@dataclass(frozen=True)
class Trials:
    # Read as one task a slot.
    sample: DataFrame
    rows: int
    slots: int
    config: Config
    product: str
    ensemble: Ensemble
    output: pa.DataType

    def run(self, overrides: Overrides, rows: DataFrame | None = None) -> list[TaskRecord]:
        scored = self._scored(self.sample if rows is None else rows, overrides)
        return audit(SparkFrame(scored), [REASON]).tasks

    def warm_up(self) -> None:
        """Start each worker, and load its models."""
        share = min(1.0, max(0.05, 16 * self.slots / self.rows))
        self.run(Overrides(), self.sample.sample(share, seed=0))

    def write(self, table: SparkTable) -> list[TaskRecord]:
        scored = self._scored(self.sample, Overrides(watches_gpu=True))
        table.create_scratch(SparkFrame(scored))
        return audit(table.read(), [REASON]).tasks

    def output_rate(self, table: SparkTable) -> float:
        """Write what `write` left in the table again, many times over."""
        scored = dataframe(table.read()).where(F.col(TASK_RECORD).isNull())
        fit = rows_that_fit(scored.drop(REASON), _WRITTEN_ROWS_A_SLOT, _WRITTEN_BYTES_A_SLOT)
        copies = max(1, fit * self.slots // self.rows)
        many = scored.withColumn("_copy", F.explode(F.sequence(F.lit(1), F.lit(copies))))
        seconds = []
        for rows in (scored.where(F.rand(0) < self.slots / self.rows), many.drop("_copy")):
            began = time.perf_counter()
            table.append(SparkFrame(rows))
            seconds.append(time.perf_counter() - began)
        commit, whole = seconds
        # A run writes each row twice: to staging, and to the predictions.
        return copies * self.rows / (2 * max(whole - commit, whole / 4))

    def settings(self) -> list[Trial]:
        """None writes its rows, so the first is the one to compare the others with."""
        unchanged = _trial(self.run(Overrides()), "# the settings as they are")
        return [unchanged, *self._arrow_sizes(), *self._batch_sizes(), *self._thread_counts()]

    def _arrow_sizes(self) -> list[Trial]:
        """Sizes above a task's rows all do the same work."""
        spark, a_task = self.sample.sparkSession, self.rows / self.slots
        tried, trials = {min(int(setting(spark, _ARROW_ROWS) or _SPARKS_ARROW_ROWS), a_task)}, []
        for size in _ARROW_SIZES:
            if min(size, a_task) not in tried:
                tried.add(min(size, a_task))
                with configured(spark, {_ARROW_ROWS: str(size)}):
                    if _ARROW_ROWS in refused_by(spark):
                        break
                    trials.append(_trial(self.run(Overrides()), _spark_setting(_ARROW_ROWS, size)))
        return trials

    def _batch_sizes(self) -> list[Trial]:
        now = self.ensemble.batch_size
        sizes = dict.fromkeys((max(now // 4, 1), now * 4) if now else ())
        path = "products", self.product, "scoring", "batch_size"
        return [
            _trial(self.run(Overrides(batch_size=n)), config_line(*path, value=n)) for n in sizes
        ]

    def _thread_counts(self) -> list[Trial]:
        """The same cores, as fewer tasks with more threads each."""
        cpus = int(setting(self.sample.sparkSession, "spark.task.cpus") or 1)
        trials = []
        for threads in (count for count in _THREADS if cpus < count <= self.slots * cpus):
            fewer = self.sample.coalesce(self.slots * cpus // threads)
            tasks = self.run(Overrides(threads=threads), fewer)
            trials.append(_trial(tasks, _spark_setting("spark.task.cpus", threads)))
        return trials

    def _scored(self, rows: DataFrame, overrides: Overrides) -> DataFrame:
        copied = copied_columns(self.config.features)
        return score_audited(
            rows, self.ensemble, copied, self.rows, self.output, overrides=overrides
        )


def _trial(tasks: Sequence[TaskRecord], setting: str) -> Trial:
    return Trial(setting=setting, rows_per_second=rows_per_second(tasks))


def _spark_setting(key: str, value: int) -> str:
    return config_line("compute", "spark_config", key, value=value)
