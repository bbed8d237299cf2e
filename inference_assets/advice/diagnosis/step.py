"""Diagnose one product's date. Only scratch tables are written."""

from statistics import mean

import numpy as np
from pyspark.sql import DataFrame

from inference_assets.advice.diagnosis import scoring_faults
from inference_assets.advice.diagnosis.key_faults import key_findings
from inference_assets.advice.diagnosis.members import costliest_members
from inference_assets.advice.diagnosis.source_faults import read_source, source_findings
from inference_assets.advice.diagnosis.trials import Trials, rows_per_second
from inference_assets.advice.forecast.measuring import CountedDate, date_rows
from inference_assets.advice.forecast.on_spark import forecaster, measure_workload
from inference_assets.advice.reports.diagnosis import Diagnosis
from inference_assets.errors import DataError, ThrottledError
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.spread import TaskLoad
from inference_assets.scoring.task import Overrides
from inference_assets.scoring.timing import time_routes
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.layouts.layout import a_task_a_file
from inference_assets.spark.layouts.scenarios import layout_of
from inference_assets.spark.sampling import rows_that_fit
from inference_assets.spark.scoring.spreading import survey
from inference_assets.spark.session import task_slots
from inference_assets.spark.storage import spark_storage
from inference_assets.steps.feature_table import no_rows
from inference_assets.steps.messages import DiagnoseRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.rows import input_rows, product_rows

_SECONDS_A_TRIAL = 2.0
_FEWEST_ROWS_A_SLOT = 8
_MOST_ROWS_A_SLOT = 250_000
_MOST_BYTES_A_SLOT = 256_000_000
# A shorter pass over the source is mostly the start of its job.
_TELLING_SECONDS = 3.0


def diagnose(engine: SparkEngine, request: DiagnoseRequest) -> Report:
    examination = Examination(engine, request)
    try:
        examination.look_at_tasks()
        examination.time_a_sample()
    except ThrottledError as error:
        about = examination.slots, request.config, request.product
        examination.result.findings.append(scoring_faults.refused(str(error), *about))
    return Report(result=examination.result.model_dump())


class Examination:
    def __init__(self, engine: SparkEngine, request: DiagnoseRequest) -> None:
        """This finds the faults that show without calling a model."""
        self.spark, self.request = engine.spark, request
        config, product, cores = request.config, request.product, task_slots(self.spark)
        self.config, self.product, self.layout = config, product, layout_of(config)
        self.ensemble = Ensembles(engine, config, request.date).packed(product)
        self.slots = self.ensemble.scoring.usable(cores)
        day, self.table = date_rows(engine, config, request.date)
        self.day = dataframe(day)
        self.rows = dataframe(input_rows(day, config.features, product, self.ensemble))
        self.seen = survey(self.rows, self.ensemble)
        if not (count := int(self.seen.rows.sum())):
            raise no_rows(request.date) if self.day.isEmpty() else _no_rows_of(request)
        self.read = None if self.table else read_source(self.day, config)
        self.source_faults = (
            source_findings(self.day, self.read, config, cores) if self.read else []
        )
        own = dataframe(product_rows(day, config.features, product))
        findings = [
            *self.source_faults,
            *key_findings(own, count, config.features, self.slots),
            *scoring_faults.off_fast_path(self.ensemble.bundle),
        ]
        self.result = Diagnosis(product=product, rows=count, slots=self.slots, findings=findings)
        self._row_seconds = np.zeros(len(self.seen.rows))

    def look_at_tasks(self) -> None:
        self._row_seconds = self.seen.row_seconds(
            self.ensemble, time_routes(SparkFrame(self.rows), self.ensemble)
        )
        if self.source_faults and not self.layout.has_table:
            return  # the same fault, under its better name
        about = len(self.rows.columns), self.config, self.slots
        self.result.findings += scoring_faults.few_tasks(self._task_loads(), *about)

    def time_a_sample(self) -> None:
        storage, result = spark_storage(self.spark, self.config), self.result
        with (
            storage.temporary("diagnose") as copy,
            storage.temporary("diagnose") as scored,
        ):
            copy.append(copy.prepare(SparkFrame(self._sample())))
            sample = dataframe(copy.read())
            output, result.sample_rows = output_type(copy.read(), self.ensemble), sample.count()
            about = self.config, self.product, self.ensemble, output
            trials = Trials(sample, result.sample_rows, self.slots, *about)
            with a_task_a_file(self.spark):
                trials.warm_up()
                real, trivial = trials.write(scored), trials.run(Overrides(is_trivial=True))
                rates = {
                    "input": self._input_rate(rows_per_second(trivial)),
                    "model": rows_per_second(real, [task.model_seconds for task in real]),
                    "output": trials.output_rate(scored),
                }
                throttled = scoring_faults.throttled(real, self.config, self.product)
                result.findings += throttled
                result.bottleneck = min(rates, key=rates.__getitem__)
                result.rows_per_second = rates | {
                    "ensemble": rows_per_second(real),
                    "trivial_model": rows_per_second(trivial),
                }
                if readings := [task.gpu_use for task in real if task.gpu_use is not None]:
                    result.gpu_utilization = mean(readings)
                if not throttled:  # or they would time the waiting
                    result.trials = trials.settings()
                    result.members = costliest_members(sample, self.ensemble, self.seen)

    def _task_loads(self) -> list[TaskLoad]:
        """As the feature table is scanned, or as the layout would be."""
        layout, seen = self.layout, self.seen
        if not layout.has_table:
            seconds = seen.by_task(seen.rows * self._row_seconds)
            return list(map(TaskLoad, seen.by_task(seen.rows), seconds))
        day, ensembles = SparkFrame(self.day), {self.product: self.ensemble}
        counted = CountedDate(day, self.config, self.request.date, ensembles)
        workload = measure_workload(counted, self.table, self.config.features)
        return forecaster(day, self.config, workload).loads_here(layout, self.product)

    def _sample(self) -> DataFrame:
        """Rows at random, in one equal task a slot."""
        count, wanted = self.result.rows, self.request.rows
        if wanted is None:
            seconds = self.seen.rows @ self._row_seconds / count
            a_slot = int(_SECONDS_A_TRIAL / (seconds + RowCosts(len(self.rows.columns)).feed))
            a_slot = rows_that_fit(self.rows, min(a_slot, _MOST_ROWS_A_SLOT), _MOST_BYTES_A_SLOT)
            wanted = self.slots * max(a_slot, _FEWEST_ROWS_A_SLOT)
        return self.rows.sample(min(1.0, wanted / count), seed=0).repartition(self.slots)

    def _input_rate(self, feed: float) -> float:
        """A source that is landed has to be read first."""
        if self.read is None or self.read.seconds < _TELLING_SECONDS:
            return feed
        return 1 / (1 / feed + self.read.seconds / self.read.rows)


def _no_rows_of(request: DiagnoseRequest) -> DataError:
    return DataError(f"{request.product!r} has no rows for {request.date}. Choose another date.")
