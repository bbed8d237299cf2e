"""Run steps on this process's threads, so that the products' work overlaps."""

from abc import abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import dagster as dg
from pydantic import PrivateAttr

from inference_assets.compute.resource import ComputeResource
from inference_assets.cores import stop
from inference_assets.steps.messages import Report, Request

# Small jobs mostly wait for their one thread on the driver.
_STEPS_AT_ONCE = 4


class ThreadedCompute(ComputeResource):
    """The steps end with the run."""

    _threads: ThreadPoolExecutor = PrivateAttr(
        default_factory=lambda: ThreadPoolExecutor(_STEPS_AT_ONCE)
    )
    _begun: list[tuple[Request, Future[Report]]] = PrivateAttr(default_factory=list)
    _kinds_begun: set[str] = PrivateAttr(default_factory=set)
    _futures: list[Future[Report]] = PrivateAttr(default_factory=list)

    def run(self, request: Request, context: dg.AssetExecutionContext | None = None) -> Report:
        for place, (begun, future) in enumerate(self._begun):
            if begun == request:
                del self._begun[place]  # so that a retry of the step does the work again
                return future.result()
        wait(self._futures)  # their settings would hold for this step too
        return self._submit(request).result()

    def begin(self, kind: str, requests: Iterable[Request]) -> None:
        if kind not in self._kinds_begun:
            self._kinds_begun.add(kind)
            self._begun += [(request, self._submit(request)) for request in requests]

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        """Cancels the work of a run that was interrupted or terminated."""
        stop(self._threads, self._futures, self._interrupt)

    @abstractmethod
    def _serve(self, request: Request) -> Report: ...

    @abstractmethod
    def _interrupt(self) -> None: ...

    def _submit(self, request: Request) -> Future[Report]:
        self._futures.append(self._threads.submit(self._serve, request))
        return self._futures[-1]
