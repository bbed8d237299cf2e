"""What the steps need from Spark, or from Arrow on one machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from inference_assets.config.features import Features
from inference_assets.config.schema import Config
from inference_assets.engine.frame import Frame
from inference_assets.lake.census import Census
from inference_assets.lake.storage import Storage
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.bundle.environment import mismatch
from inference_assets.sources.format import SourceFormat
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.job import (
    AskingJob,
    ProductInput,
    ScoringJob,
    ScoringModels,
    Staged,
)


class Engine(ABC):
    # Tallies can be compared only where this is equal.
    hashing: str
    # What its libraries raise for a table whose files or version are gone.
    errors: tuple[type[Exception], ...]

    @abstractmethod
    def storage(self, config: Config) -> Storage[Any]: ...

    @abstractmethod
    def table_names(self, config: Config) -> list[str]:
        """List whatever may be a table in the storage, ours or not."""

    @abstractmethod
    def reader(self, features: Features) -> SourceFormat: ...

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
    def ask(self, job: AskingJob) -> None:
        """Ask each question once, and commit the answers as they come, so a kill loses few."""

    @abstractmethod
    def stage(self, jobs: Sequence[ScoringJob]) -> Iterator[tuple[ScoringJob, Staged | Exception]]:
        """Score and commit the chunks that were not kept, and yield each job as it ends.

        One job's failure is yielded, and does not stop the others.
        """

    @abstractmethod
    def serving(self, features: Features, given: dict[str, str]) -> AbstractContextManager[None]:
        """Wrap a step in settings, except the `given` ones, and make errors name a remedy."""

    def threads(self, count: int) -> ThreadPoolExecutor:
        """Make threads on which a step can use the engine."""
        return ThreadPoolExecutor(count)

    def reading(self, rows: Frame) -> AbstractContextManager[None]:
        """Wrap a pass over every column in the settings that suit so many."""
        return nullcontext()

    def environment_warnings(self, bundle: Bundle) -> list[str]:
        return list(filter(None, [mismatch(bundle.requirements())]))
