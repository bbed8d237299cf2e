"""What the steps need from Spark, or from Arrow on one machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from inference_assets.config.conditions import Condition
from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.lake.census import Census
from inference_assets.lake.storage import Storage
from inference_assets.lake.tally import Tally
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.bundle.environment import mismatch
from inference_assets.sources.format import SourceFormat
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.audit import Audit, Profiling
from inference_assets.steps.predictions.job import ProductInput, ScoringJob, ScoringModels, Staged
from inference_assets.steps.predictions.measures import Dialect


class Engine(ABC):
    # Tallies can be compared only where this is equal.
    hashing: str
    # What its libraries raise for a table whose files or version are gone.
    errors: tuple[type[Exception], ...]
    dialect: Dialect

    @abstractmethod
    def storage(self, config: Config) -> Storage[Any]: ...

    @abstractmethod
    def table_names(self, config: Config) -> list[str]:
        """Of whatever may be a table in the storage, ours or not."""

    @abstractmethod
    def reader(self, features: Features) -> SourceFormat: ...

    @abstractmethod
    def census(self, rows: Frame, features: Features, version: int) -> Census: ...

    @abstractmethod
    def tally(self, rows: Frame) -> Tally:
        """Of every column, as the census's fingerprint is."""

    @abstractmethod
    def product_input(
        self,
        request: PredictionsRequest,
        census: Census,
        models: ScoringModels,
        from_features: Callable[[], Frame],
    ) -> ProductInput:
        """Open the rows that a product scores, in the feature table or in a layout of it."""

    @abstractmethod
    def stage(self, jobs: Sequence[ScoringJob]) -> Iterator[tuple[ScoringJob, Staged | Exception]]:
        """Score and commit the chunks that were not kept, and yield each job as it ends.

        One job's failure is yielded, and does not stop the others.
        """

    @abstractmethod
    def audit(
        self,
        stored: Frame,
        hashed: Sequence[str],
        profiling: Profiling | None = None,
        conditions: Mapping[str, Condition] = {},
    ) -> Audit:
        """With `profiling`, it also finds percentiles and errors."""

    @abstractmethod
    def validate_checks(self, rows: Frame, conditions: Mapping[str, Condition]) -> None:
        """Refuse a product's own check that cannot run on these columns. No row is read."""

    @abstractmethod
    def summarize(
        self, rows: Frame, keys: Sequence[str], per_key: Mapping[str, str], totals: Sequence[str]
    ) -> list[Any]:
        """Group the rows into the `per_key` columns, and aggregate those. All names are ours."""

    @abstractmethod
    def serving(self, features: Features, given: dict[str, str]) -> AbstractContextManager[None]:
        """Around a step: settings, other than the `given` ones, and errors that name a remedy."""

    def threads(self, count: int) -> ThreadPoolExecutor:
        """Make threads on which a step can use the engine."""
        return ThreadPoolExecutor(count)

    def reading(self, rows: Frame) -> AbstractContextManager[None]:
        """Around a pass over every column."""
        return nullcontext()

    def environment_warnings(self, bundle: Bundle) -> list[str]:
        return list(filter(None, [mismatch(bundle.requirements())]))
