"""Run steps in this process: on embedded Spark, as a cluster's driver, or as a Connect client."""

import os
from pathlib import Path
from threading import Lock
from typing import Any, cast

import dagster as dg
from dagster_pyspark import LazyPySparkResource
from pydantic import PrivateAttr
from pyspark.sql import SparkSession

from inference_assets.compute.masking import with_secrets_masked
from inference_assets.compute.threaded import ThreadedCompute
from inference_assets.config.compute import Local, SparkCluster
from inference_assets.config.schema import Config
from inference_assets.config.secrets import public_settings, secret_settings
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.jobs import cancel_jobs, process_tag
from inference_assets.spark.settings import spark_settings
from inference_assets.spark.starting import prepare_session
from inference_assets.spark.warm import warm_session
from inference_assets.steps.messages import Request


class SparkCompute(ThreadedCompute):
    """The session starts when it is first needed."""

    pyspark: LazyPySparkResource

    _may_share: bool = PrivateAttr(False)
    _spark: Any = PrivateAttr(None)
    _starting: Any = PrivateAttr(default_factory=Lock)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        super().setup_for_execution(context)
        # A sensor's process lives on, and could not change to a Spark of its own.
        self._may_share = context.run is not None

    def _engine_for(self, request: Request) -> SparkEngine:
        with self._starting:  # On the main thread, PySpark would take over Dagster's interrupts.
            if self._spark is None:
                config = request.config
                self._spark = with_secrets_masked(config, lambda: self._session(config))
        return engine_on_this_thread(self._spark)

    def _interrupt(self) -> None:
        if self._spark is not None:
            interrupt_spark(self._spark)

    def _session(self, config: Config) -> SparkSession:
        declared = spark_settings(
            cast(Local | SparkCluster, config.compute), Path(config.state_dir)
        )
        settings = secret_settings(declared) | self.pyspark.spark_config
        if self._may_share and (shared := warm_session(settings, config)):
            return shared
        prepare_session(settings, Path(config.state_dir), config.features.source.packages)
        SparkSession.builder.config(map=dict(settings)).getOrCreate()
        return self.pyspark.spark_session


def engine_on_this_thread(spark: SparkSession) -> SparkEngine:
    (engine := SparkEngine(spark)).adopt_thread()
    return engine


def interrupt_spark(spark: SparkSession) -> None:
    cancel_jobs(spark, process_tag(os.getpid()))


def spark_resources(compute: Local | SparkCluster, state: Path) -> dict[str, object]:
    """The settings that hold a secret stay out of the resource, which Dagster stores."""
    pyspark = LazyPySparkResource(spark_config=public_settings(spark_settings(compute, state)))
    return {"pyspark": pyspark, "compute": SparkCompute(pyspark=pyspark)}
