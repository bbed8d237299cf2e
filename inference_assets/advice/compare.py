"""Write and score every layout of a date in scratch tables, with spreading off."""

import time
from contextlib import nullcontext

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, FloatType, StructField, StructType

from inference_assets.advice.forecast.measuring import CountedDate, date_rows
from inference_assets.advice.forecast.on_spark import forecaster, measure_workload
from inference_assets.advice.reports.comparison import (
    Comparison,
    MeasuredLayout,
    MeasuredScoring,
    Task,
)
from inference_assets.config.features import PREDICTION
from inference_assets.digest import digest
from inference_assets.engine.notes import Note
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.lake.tally import Tally
from inference_assets.layouts.salt import slots_by_slice
from inference_assets.layouts.variants import Shape
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.probing import output_type
from inference_assets.spark.columns import (
    column,
    hash_fraction,
    row_hash,
    typed_literal,
)
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.layouts.layout import Layout, a_task_a_file
from inference_assets.spark.layouts.read_back import measure_files
from inference_assets.spark.layouts.scenarios import every_layout
from inference_assets.spark.scoring.scorer import scored_rows
from inference_assets.spark.session import is_connect, task_slots
from inference_assets.spark.storage import spark_storage
from inference_assets.spark.tally import slice_of, tally_by
from inference_assets.steps import checks
from inference_assets.steps.messages import CompareRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.audit import audit
from inference_assets.steps.predictions.job import ScoringModels
from inference_assets.steps.predictions.rows import input_rows, product_rows

# Another seed than the salt's, or the sample would fall in only some of the buckets.
_SAMPLE_SEED = 1


def compare(engine: SparkEngine, request: CompareRequest) -> Report:
    config, date = request.config, request.date
    rows, table = date_rows(engine, config, date, request.features_version)
    day, models = dataframe(rows), Ensembles(engine, config, date)
    ensembles = {product: models.packed(product) for product in config.products}
    workload = measure_workload(CountedDate(rows, config, date, ensembles), table, config.features)
    share = request.most_rows / sum(workload.rows.values())
    chance = hash_fraction(F.xxhash64(row_hash(day, config.features.identity), F.lit(_SAMPLE_SEED)))
    # Copied once, so that every layout gets the same rows and none is timed on a cold JVM.
    with engine.storage(config).temporary("compare") as copy:
        copy.append(copy.prepare(SparkFrame(day.where(chance < share))))
        trial = _Trial(dataframe(copy.read()), request, ensembles, workload.bytes_per_row)
        result = Comparison(
            date=date,
            rows=sum(trial.shape.rows.values()),
            slots=trial.slots,
            cap=config.layout.max_rows_per_file,
            layouts=[trial.measure(variant) for variant in every_layout(config)],
            plan=forecaster(rows, config, workload).plan(),
        )
    differing = [product for product, seen in trial.answers.items() if len(seen) > 1]
    return Report(
        data_version=digest(result.model_dump(mode="json")),
        metadata={"rows": result.rows, "slots": result.slots},
        checks=[checks.predictions_identical(differing)],
        result=result.model_dump(mode="json"),
    )


def _in_single_precision(dtype: DataType) -> DataType:
    if isinstance(dtype, ArrayType):
        return ArrayType(_in_single_precision(dtype.elementType))
    if isinstance(dtype, StructType):
        return StructType([StructField(f.name, _in_single_precision(f.dataType)) for f in dtype])
    return FloatType() if isinstance(dtype, DoubleType) else dtype


class _Trial:
    def __init__(
        self,
        rows: DataFrame,
        request: CompareRequest,
        ensembles: dict[str, Ensemble],
        bytes_per_row: float,
    ) -> None:
        self.rows, self.ensembles, self.spark = rows, ensembles, rows.sparkSession
        self.config, self.date = request.config, request.date
        self.features, self.slots = self.config.features, task_slots(self.spark)
        slices = {
            Slice(*s): t
            for s, t in tally_by(rows, slice_of(self.features), self.features.key).items()
        }
        self.shape = Shape(
            rows={each: counted.rows for each, counted in slices.items()},
            slots=slots_by_slice(slices, self.config, dict.fromkeys(self.ensembles, self.slots)),
            bytes_per_row=bytes_per_row,
        )
        self.answers: dict[str, set[Tally]] = {p: set() for p in self.ensembles if self._slices(p)}
        self._warm_up_rows = {product: self._a_few_rows(product) for product in self.answers}
        self._outputs = {
            p: output_type(product_rows(SparkFrame(rows), self.features, p), ensembles[p])
            for p in self.answers
        }

    def measure(self, variant: Layout) -> MeasuredLayout:
        with spark_storage(self.spark, self.config).temporary("compare") as table:
            began = time.perf_counter()
            variant.write(table, self.rows, self.shape, Note(date=self.date, attempt_id="compare"))
            seconds, stored = time.perf_counter() - began, dataframe(table.read())
            files = measure_files(stored, self.features).files
            return MeasuredLayout(
                scenario=variant.name,
                salt=variant.salt,
                files=len(files),
                write_seconds=seconds,
                products=[self._score(stored, files, variant, name) for name in self.answers],
            )

    def _score(
        self, stored: DataFrame, files: list[DataFile], variant: Layout, product: str
    ) -> MeasuredScoring:
        ensemble, value = self.ensembles[product], self.config.product_value(product)
        # Loading the models would otherwise count against whichever layout comes first.
        self._scored(self._warm_up_rows[product], product).count()
        with a_task_a_file(self.spark) if variant.has_buckets else nullcontext():
            rows = dataframe(input_rows(SparkFrame(stored), self.features, product, ensemble))
            scored = self._scored(rows, product)
            # In single precision, since a library's own last bit can depend on the batch.
            single = _in_single_precision(scored.schema[PREDICTION].dataType)
            scored = scored.withColumn(PREDICTION, F.col(PREDICTION).cast(single))
            audited = audit(SparkFrame(scored), [*self.features.identity, PREDICTION])
            # A Connect client cannot see the tasks that got no rows.
            scan_tasks = (
                len(audited.tasks) if is_connect(self.spark) else rows.rdd.getNumPartitions()
            )
        self.answers[product].add(audited.keys)
        first = audited.tasks[0].start
        return MeasuredScoring(
            product=product,
            file_rows=[int(f.row_count) for f in files if any(s.product == value for s in f.rows)],
            scan_tasks=scan_tasks,
            tasks=[
                Task(rows=t.rows, start=t.start - first, end=t.end - first) for t in audited.tasks
            ],
            files_skipped=len(files) - self._files_read(stored, self._slices(product)[0]),
        )

    def _scored(self, rows: DataFrame, product: str) -> DataFrame:
        count = sum(self.shape.rows[each] for each in self._slices(product))
        ensemble, output = self.ensembles[product], self._outputs[product]
        models = ScoringModels(ensemble)
        return scored_rows(rows, self.config, product, self.date, models, count, output)

    def _a_few_rows(self, product: str) -> DataFrame:
        ensemble = self.ensembles[product]
        rows = dataframe(input_rows(SparkFrame(self.rows), self.features, product, ensemble))
        few = self.spark.createDataFrame(rows.limit(20 * self.slots).toArrow(), rows.schema)
        return few.repartition(self.slots)

    def _slices(self, product: str) -> list[Slice]:
        """Largest first."""
        own = [s for s in self.shape.rows if s.product == self.config.product_value(product)]
        return sorted(own, key=lambda each: (-self.shape.rows[each], str(each)))

    def _files_read(self, stored: DataFrame, wanted: Slice) -> int:
        names = (self.features.product_column, self.features.split_column)
        for name, text in zip(names, wanted, strict=True):
            if name and text is None:
                stored = stored.where(column(name).isNull())
            elif name and text is not None:
                stored = stored.where(column(name) == typed_literal(text, stored, name))
        return len(stored.inputFiles())
