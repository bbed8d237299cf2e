"""The checks that run where a step would: the storage, the source and the models."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa

from inference_assets.advice.doctor.findings import Caution, Unchecked, finding
from inference_assets.advice.doctor.members import member_findings
from inference_assets.advice.doctor.predictions import PredictionsTrial
from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError
from inference_assets.models.bundle.store import BundleStore
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.readings import is_reading
from inference_assets.models.registry.manifest import Manifest
from inference_assets.scoring.timing import first_inputs
from inference_assets.scoring.worker import call_models
from inference_assets.sources.columns import with_configured_columns
from inference_assets.sources.dates import reject_bad_dates, with_run_date
from inference_assets.steps.engine import Engine
from inference_assets.steps.evaluation.segments import segment_column
from inference_assets.steps.messages import DoctorRequest, Report
from inference_assets.steps.predictions.labels import label_column

_ROWS_TRIED = 8
_CANNOT_WRITE = "Check `storage`, and the right to create tables there."


def examine(engine: Engine, request: DoctorRequest) -> Report:
    config, visit = request.config, _Visit(engine, request)
    is_a_job = config.compute.kind == "databricks"
    found = [
        finding("storage", visit.storage, _CANNOT_WRITE),
        finding("source", visit.source, "Correct features.source."),
        # A job of `doctor` lacks the models' libraries.
        *member_findings(config, config.mlflow, None if is_a_job else visit.models),
        *(each for trial in visit.trials for each in trial.findings()),
    ]
    if is_a_job or config.compute.kind == "spark":
        from inference_assets.advice.doctor.cluster import cluster_findings

        found += cluster_findings(engine, config)
    return Report(result={"findings": [each.model_dump() for each in found]})


class _Visit:
    def __init__(self, engine: Engine, request: DoctorRequest) -> None:
        self._engine, self._config, self._date = engine, request.config, request.date
        self._rows: Frame | None = None
        # One for each product whose models fit the source.
        self.trials: list[PredictionsTrial] = []

    def storage(self) -> str:
        storage = self._engine.storage(self._config)
        if storage.ensembles.is_local:  # where a table would leave its folders and its lock
            folder = Path(str(self._config.storage))
            TemporaryFile(dir=next(filter(Path.exists, (folder, *folder.parents)))).close()
            return f"{folder} can be written."
        with storage.temporary("doctor") as table:
            table.append(table.prepare(table.rows_of(pa.table({"id": [1]}))))
        return "A table was made, written and dropped."

    def source(self) -> str:
        config, reader = self._config, self._engine.reader(self._config.features)
        try:
            rows = with_configured_columns(reader.open_for_models(self._date), config.features)
        except DataError:
            if config.sample:
                raise Unchecked("`demo` makes it.") from None
            raise
        reject_bad_dates(rows, config.features)
        if config.features.source.dates_sql:
            reader.open_dates(self._date)  # Otherwise only the sensor would find a mistake in it.
        self._rows = with_run_date(rows, config.features, self._date)
        for label in {config.for_product(name).features.label for name in config.products} - {None}:
            label_column(rows, str(label))
        for segment in {name for product in config.products for name in config.segments(product)}:
            segment_column(self._rows.types, segment)
        if warnings := list(filter(None, [*reader.notes, reader.type_warning(rows, {})])):
            raise Caution(" ".join(warnings))
        count = sum(not is_reading(name) for name in rows.columns)
        return f"It has {count:,} columns, with those that the config names."

    def models(self, product: str, manifest: Manifest) -> str:
        store = BundleStore(Path(self._config.state_dir), self._config.mlflow)
        scoring = self._config.products[product].scoring
        ensemble = Ensemble(store.folder(manifest, scoring), 1, scoring)
        ensemble.reject_lost_labels()
        if self._rows is not None:
            ensemble.bind(self._rows.columns)
            about = self._engine, self._config, self._date, product
            self.trials.append(PredictionsTrial(*about, self._rows, ensemble))
            _try_out(ensemble, self._rows)
        if found := ensemble.bundle.warnings + self._engine.environment_warnings(ensemble.bundle):
            raise Caution(" ".join(found))
        packed = sum(runner.runs_on == "kernel" for runner in ensemble.bundle.runners)
        inputs = " The source has their inputs." if self._rows is not None else ""
        return f"All {len(manifest.models):,} load, and {packed:,} run on the kernel.{inputs}"


def _try_out(ensemble: Ensemble, rows: Frame) -> None:
    """Every member gets the first rows, which may be another product's, so this only warns."""
    sample, binding = first_inputs(rows, ensemble, _ROWS_TRIED), ensemble.bind(rows.columns)
    if len(sample) and (reason := call_models(ensemble, partial(_first_failure, sample, binding))):
        raise Caution(f"None of the source's first rows can be scored. {reason}")


def _first_failure(
    sample: pa.RecordBatch, binding: dict[Input, str], ensemble: Ensemble
) -> str | None:
    """Find a route whose members fail on every row, and return the first row's reason."""
    batch = Batch(sample, binding)
    for route in ensemble.routes:
        ensemble.try_route(batch, route, faults := Faults(tolerated=_ROWS_TRIED))
        if faults.failed.all():
            return faults.reasons[0]
    return None
