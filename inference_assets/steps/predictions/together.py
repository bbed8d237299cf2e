"""Keep the products of one pass apart: each has its own thread, lock and outcome."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Semaphore
from typing import Self

from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PredictionsRequest, Report
from inference_assets.steps.predictions.job import ScoringJob
from inference_assets.steps.predictions.scoring import DateInputs
from inference_assets.steps.predictions.step import PredictionsStep
from inference_assets.stopping import result_of

# What a product does before and after the pass mostly waits for small queries and commits.
_PRODUCTS_AT_ONCE = 4

# This is called once for each product, as soon as it has an outcome and holds no lock.
Deliver = Callable[[PredictionsRequest, Report | BaseException], None]
_Work = Callable[[PredictionsStep], Report | ScoringJob | None]


class ProductSteps:
    """Within `with`, a product that has not ended holds the lock on its date.

    A lock belongs to the thread that took it, which is why a product keeps to one thread.
    """

    def __init__(
        self, engine: Engine, requests: Sequence[PredictionsRequest], deliver: Deliver
    ) -> None:
        inputs = DateInputs(engine, requests[0])
        self._steps = {each.product: PredictionsStep(inputs, each) for each in requests}
        self._threads = {product: engine.threads(1) for product in self._steps}
        self._deliver, self._places = deliver, Semaphore(_PRODUCTS_AT_ONCE)

    def __enter__(self) -> Self:
        for product in sorted(self._steps):  # Two runs that lock in one order cannot deadlock.
            result_of(self.start(product, PredictionsStep.lock))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """An error of the pass itself fails the products that were still waiting for it."""
        if error:
            for product, thread in self._threads.items():
                thread.submit(self._end, product, error)
        for thread in self._threads.values():
            thread.shutdown()

    def jobs(self, prepare: _Work) -> list[ScoringJob]:
        started = [self.start(product, prepare) for product in self._threads]
        return [job for job in map(result_of, started) if job]

    def start(self, product: str, work: _Work) -> Future[ScoringJob | None]:
        """A report or an error ends the product, and it does no more work."""

        def run() -> ScoringJob | None:
            if product not in self._steps:
                return None
            try:
                with self._places:
                    result = work(self._steps[product])
            except BaseException as error:
                self._end(product, error)
                return None
            if isinstance(result, Report):
                self._end(product, result)
                return None
            return result

        return self._threads[product].submit(run)

    def _end(self, product: str, outcome: Report | BaseException) -> None:
        if step := self._steps.pop(product, None):
            try:
                step.close(outcome if isinstance(outcome, BaseException) else None)
            except BaseException as error:
                outcome = error
            self._deliver(step.request, outcome)
