"""Run steps on this process's threads, so that the products' work overlaps."""

import logging
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from threading import Semaphore, Thread
from typing import Any, TypeVar

import dagster as dg
from pydantic import PrivateAttr

from inference_assets import locks
from inference_assets.compute.dispatch import run_step, run_together
from inference_assets.compute.resource import INTERRUPTS, ComputeResource
from inference_assets.steps.early_outcomes import shown_as_running
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PredictionsRequest, Report, Request
from inference_assets.stopping import (
    POLL_SECONDS,
    in_background,
    raise_if_stopping,
    result_of,
    stopping,
)

T = TypeVar("T")

# Small jobs mostly wait for their one thread on the driver.
_STEPS_AT_ONCE = 4
# A step that is stuck in a library's call for longer than this is left behind.
_SECONDS_TO_STOP = 5


class ThreadedCompute(ComputeResource):
    """The steps end with the run."""

    _places: Semaphore = PrivateAttr(default_factory=lambda: Semaphore(_STEPS_AT_ONCE))
    _futures: list[Future[Any]] = PrivateAttr(default_factory=list)
    _log_handler: logging.Handler | None = PrivateAttr(None)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        if context.run and context.log:
            locks.activity = f"Dagster run {context.run.run_id}"
            self._log_handler = _ToDagster(context.log)
            locks.log.addHandler(self._log_handler)

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self.stop()
        super().teardown_after_execution(context)
        if self._log_handler:
            locks.log.removeHandler(self._log_handler)

    def run(self, request: Request, context: dg.AssetExecutionContext | None = None) -> Report:
        try:
            return result_of(self.submit(request, context))
        except INTERRUPTS:
            self.stop()  # Dagster calls the run cancelled before it tears its resources down.
            raise

    def submit(
        self, request: Request, context: dg.AssetExecutionContext | None = None
    ) -> Future[Report]:
        return self._start([request], lambda engine: run_step(engine, request))

    def submit_together(
        self, requests: Sequence[PredictionsRequest], context: dg.AssetExecutionContext
    ) -> list[Future[Report]]:
        def fail_the_rest(whole: Future[None]) -> None:
            for future in (each for each in futures.values() if not each.done()):
                future.set_exception(whole.exception())

        if len(requests) < 2:
            return super().submit_together(requests, context)
        futures = {request.product: Future[Report]() for request in requests}
        whole = self._start(requests, lambda engine: run_together(engine, requests, futures))
        whole.add_done_callback(fail_the_rest)
        return list(futures.values())

    def _start(self, requests: Sequence[Request], work: Callable[[Engine], T]) -> Future[T]:
        def serve() -> T:
            with shown_as_running(requests), self._places:
                raise_if_stopping()
                return work(self._engine_for(requests[0]))

        self._futures.append(future := Future[T]())
        in_background(serve, future)
        return future

    def stop(self) -> None:
        def hold_until_they_end() -> None:
            with request_to_stop:
                while wait(running, POLL_SECONDS).not_done:
                    self._interrupt()  # A step may start another job at any moment.

        running, self._futures = [each for each in self._futures if not each.done()], []
        if not running:
            return
        # A step that is left behind still finds the request, and so writes nothing more.
        (request_to_stop := ExitStack()).enter_context(stopping())
        (holder := Thread(target=hold_until_they_end, daemon=True)).start()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while holder.is_alive() and time.monotonic() < deadline:
            holder.join(POLL_SECONDS)

    @abstractmethod
    def _engine_for(self, request: Request) -> Engine:
        """Start the engine if need be, and make it ready for the calling thread."""

    @abstractmethod
    def _interrupt(self) -> None:
        """Cancel the work that does not look at `stopping` by itself."""


class _ToDagster(logging.Handler):
    def __init__(self, log: logging.Logger) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.log(record.levelno, record.getMessage())
