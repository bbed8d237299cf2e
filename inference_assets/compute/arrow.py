"""Run steps in this process without a JVM, but for the few that only Spark can serve."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from pydantic import PrivateAttr

from inference_assets.arrow.engine import ArrowEngine
from inference_assets.compute.threaded import ThreadedCompute
from inference_assets.config.compute import Local
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import Request


class ArrowCompute(ThreadedCompute):
    """`cores` defaults to all that the process may use."""

    cores: int | None = None

    _interrupt_spark: Callable[[], None] | None = PrivateAttr(None)

    def _engine_for(self, request: Request) -> Engine:
        state = Path(request.config.state_dir)
        if not request.needs_spark:
            return ArrowEngine(state, self.cores)
        from inference_assets.compute.spark import engine_on_this_thread, interrupt_spark
        from inference_assets.spark.starting import local_session

        spark = local_session(Local(cores=self.cores), state)
        self._interrupt_spark = partial(interrupt_spark, spark)
        return engine_on_this_thread(spark)

    def _interrupt(self) -> None:
        if self._interrupt_spark:
            self._interrupt_spark()
