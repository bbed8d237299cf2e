"""Write a date's rows in a layout, and check the files that result."""

from typing import cast

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from inference_assets.config.schema import Config
from inference_assets.digest import digest
from inference_assets.engine.notes import Note
from inference_assets.errors import first_line
from inference_assets.layouts.salt import slots_by_slice
from inference_assets.layouts.variants import Shape
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import dataframe
from inference_assets.spark.layouts.checks import files_under_cap, tasks_balanced
from inference_assets.spark.layouts.read_back import read_back
from inference_assets.spark.layouts.scenarios import layout_of
from inference_assets.spark.session import interpreted_if_wide, task_slots
from inference_assets.spark.table import SparkTable
from inference_assets.steps import checks
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.features import census_for
from inference_assets.steps.messages import LayoutRequest, Report


def lay_out(engine: SparkEngine, request: LayoutRequest) -> Report:
    step = LayoutStep(engine, request)
    if unchanged := step.unchanged():
        return unchanged
    step.write()  # 3. Lay out: write files that make equal tasks.
    return step.read_back()  # 4. Read back: the keys against the census, the files against the cap.


class LayoutStep:
    def __init__(self, engine: SparkEngine, request: LayoutRequest) -> None:
        config, features = request.config, request.config.features
        self.engine, self.spark, self.request = engine, engine.spark, request
        self.layout = layout_of(config, scenario=request.scenario)
        self.table = engine.storage(config).layout(request.scenario)
        self.census = census_for(engine, request, self.table)
        self.product_slots = self._slots_of_staged_work() or _scoring_slots(self.spark, config)
        self.slots = slots_by_slice(self.census.rows, config, self.product_slots)
        settings = digest(
            self.census.columns,
            features.identity,
            features.slice_columns,
            self.layout.settings.model_dump(exclude={"spread"}),
            sorted(map(str, self.slots.items())),
        )
        self.attempt, self.is_written = f"{self.census.fingerprint()}-{settings}", False

    def unchanged(self) -> Report | None:
        """The report on what an earlier run wrote, unless writing again would do better."""
        note = None if self.request.force else self.table.last_note(self.request.date)
        if note is None or note.attempt_id != self.attempt:
            return None
        report = self.read_back()
        can_balance = self.layout.has_buckets and not self.layout.settings.optimize
        is_unbalanced = any(not check.passed for check in report.checks)
        return None if report.blockers or (is_unbalanced and can_balance) else report

    def _slots_of_staged_work(self) -> dict[str, int] | None:
        """Keep the layout's sizes while a product has staged chunks, which are its buckets.

        Otherwise lowering `compute.cores` after running out of memory would lose that work.
        """
        request, storage = self.request, self.engine.storage(self.request.config)
        note = None if request.force else self.table.last_note(request.date)
        facts, products = note.facts if note else {}, request.config.products
        is_current = facts.get("fingerprint") == self.census.fingerprint()
        if not is_current or facts.get("slots", {}).keys() != products.keys():
            return None
        is_staged = any(storage.staging(product, request.date).exists for product in products)
        return facts["slots"] if is_staged else None

    def write(self) -> None:
        source = FeatureTable(self.engine, self.request.config, self.request.date)
        width = 0 if self.layout.salt else cast(SparkTable, source.table).bytes_per_row()
        slots = self.product_slots if self.layout.has_buckets else {}
        facts = {"fingerprint": self.census.fingerprint(), "slots": slots}
        note = Note(date=self.request.date, attempt_id=self.attempt, facts=facts)
        shape = Shape(self.census.rows, self.slots, width)
        with interpreted_if_wide(self.spark, len(self.census.columns), self.census.keys().rows):
            self.layout.write(self.table, dataframe(source.counted_rows(self.census)), shape, note)
        self.is_written = True

    def read_back(self) -> Report:
        request, table, layout = self.request, self.table, self.layout
        found = read_back(table, layout.features, request.date, request.read_back)
        files = found.files
        is_managed = request.config.compute.kind == "databricks" and table.in_catalog
        is_new_managed = is_managed and self.is_written
        return Report(
            data_version=self.attempt,
            rows=found.keys.rows,
            columns=dict(dataframe(table.read()).dtypes),
            metadata={
                "table": table.location,
                "delta_version": table.version,
                "salt": layout.salt or "none",
                "files": len(files),
                "largest_file_rows": int(max((file.row_count for file in files), default=0)),
                "bytes": sum(file.bytes for file in files),
                "written": self.is_written,
                "read_back": found.model_dump(mode="json"),
            },
            checks=[
                files_under_cap(files, layout),
                checks.keys_accounted_for(self.census.keys(), found.keys, "Materialize it again."),
                tasks_balanced(files, self.census.rows, self.slots, request.config, layout),
            ],
            warnings=table.retyped
            + (_decline_predictive_optimization(table) if is_new_managed else []),
        )


def _scoring_slots(spark: SparkSession, config: Config) -> dict[str, int]:
    """On Databricks, other clusters than this one do the scoring."""
    compute = config.compute
    if compute.kind != "databricks":
        declared = compute.cores if compute.kind == "spark" else None
        return dict.fromkeys(config.products, declared or task_slots(spark))
    clusters, here = {name: config.cluster_of(name) for name in config.products}, task_slots(spark)
    return {name: cluster.cores if cluster else here for name, cluster in clusters.items()}


def _decline_predictive_optimization(table: SparkTable) -> list[str]:
    try:
        table.spark.sql(f"ALTER TABLE {table.sql} DISABLE PREDICTIVE OPTIMIZATION")
    except PySparkException as error:
        return [
            f"Predictive optimization may compact {table.location}, as switching it off failed: "
            f"{first_line(error)} Disable it on the schema."
        ]
    return []
