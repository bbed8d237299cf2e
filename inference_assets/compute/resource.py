"""What an asset needs from the place where its step runs."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import dagster as dg
from pydantic import PrivateAttr

from inference_assets.steps.messages import PredictionsRequest, Report, Request

# Neither is an Exception. Within a step, Dagster raises the second for Ctrl-C and for Terminate.
INTERRUPTS = KeyboardInterrupt, dg.DagsterExecutionInterruptedError


class ComputeResource(dg.ConfigurableResource):
    _at_the_end: list[Callable[[], None]] = PrivateAttr(default_factory=list)

    @abstractmethod
    def run(self, request: Request, context: dg.AssetExecutionContext | None = None) -> Report:
        """Serve the request. A sensor and `plan` have no context."""

    def submit(
        self, request: Request, context: dg.AssetExecutionContext | None = None
    ) -> Future[Report]:
        """Start on the request. Where work cannot overlap, it is done when this returns."""
        future = Future[Report]()
        try:
            future.set_result(self.run(request, context))
        except Exception as error:
            future.set_exception(error)
        return future

    def submit_together(
        self, requests: Sequence[PredictionsRequest], context: dg.AssetExecutionContext
    ) -> list[Future[Report]]:
        """Start on several products of a date, in one scan if they run in one process."""
        return [self.submit(request, context) for request in requests]

    def stop(self) -> None:
        """End what was submitted and is still running, within a few seconds."""

    def call_at_the_end(self, function: Callable[[], None]) -> None:
        """Have a function called when the run is over and its work has stopped."""
        self._at_the_end.append(function)

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        while self._at_the_end:
            self._at_the_end.pop()()
