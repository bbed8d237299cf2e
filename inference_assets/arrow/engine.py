"""The steps' engine on this machine's cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake.exceptions import DeltaError

from inference_assets.arrow.database import session
from inference_assets.arrow.scoring.asking import ask_in_workers
from inference_assets.arrow.scoring.products import stage_jobs
from inference_assets.arrow.sources.formats import format_of
from inference_assets.arrow.table import ArrowTable
from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.cores import usable_cores
from inference_assets.engine.frame import Frame
from inference_assets.engine.store import store_at
from inference_assets.errors import DataError
from inference_assets.lake.census import Census
from inference_assets.lake.storage import Storage
from inference_assets.sources.format import SourceFormat
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.job import (
    AskingJob,
    ProductInput,
    ScoringJob,
    ScoringModels,
    Staged,
)
from inference_assets.without_spark import keep_pyspark_out_of_mlflow


class ArrowEngine(Engine):
    # DuckDB does not promise one hash across its versions.
    hashing, errors = f"duckdb {duckdb.__version__}", (DataError, DeltaError, OSError)

    def __init__(self, state: Path, cores: int | None = None) -> None:
        # Not the system's temporary folder, which is often in memory.
        self._spill, self._cores = state / "spill", cores or usable_cores()

    def storage(self, config: Config) -> Storage[ArrowTable]:
        zone = config.features.timezone or "UTC"
        return Storage(config, partial(ArrowTable, zone=zone, spill=self._spill))

    def table_names(self, config: Config) -> list[str]:
        return list(store_at(root := str(config.storage)).listing(root))

    def reader(self, features: Features) -> SourceFormat:
        return format_of(features, features.timezone or "UTC", self._spill)

    def product_input(
        self,
        request: PredictionsRequest,
        census: Census,
        models: ScoringModels,
        from_features: Callable[[], Frame],
    ) -> ProductInput:
        # The same rows in other files come in another order, and threads number them by segment.
        files = census.stamp or census.version
        return ProductInput(from_features(), (files, models.ensemble.is_on_kernel))

    def ask(self, job: AskingJob) -> None:
        ask_in_workers(job, self._cores)

    def stage(self, jobs: Sequence[ScoringJob]) -> Iterator[tuple[ScoringJob, Staged | Exception]]:
        return stage_jobs(jobs, self._cores)

    @contextmanager
    def serving(self, features: Features, given: dict[str, str]) -> Iterator[None]:
        keep_pyspark_out_of_mlflow()
        self._spill.mkdir(parents=True, exist_ok=True)
        pa.set_cpu_count(self._cores)  # scans and queries take their threads from this
        with session(self._spill, features.timezone or "UTC"):
            yield
