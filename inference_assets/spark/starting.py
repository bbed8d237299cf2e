"""Start Spark with Delta in this process, or reach a cluster."""

import os
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import RLock, Thread

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from inference_assets.config.compute import Local, SparkCluster
from inference_assets.config.java import require_java
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError, SetupError
from inference_assets.spark.class_archive import ClassArchive
from inference_assets.spark.java import delta_jars, package_jars
from inference_assets.spark.session import EMBEDDED
from inference_assets.spark.settings import USERS_JARS, spark_settings

_PORTS = {"spark": 7077, "sc": 15002}
_JAVA_OPTIONS = "spark.driver.defaultJavaOptions"
_launching = RLock()

# PySpark would print each failed query as JSON, beside the error that we word ourselves.
for _name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
    PySparkLogger.getLogger(_name).setLevel("CRITICAL")  # importing MLflow undoes `disabled`


def prepare_session(settings: Mapping[str, str], state: Path, packages: Sequence[str] = ()) -> None:
    """Start the JVM with its output in a file. Sessions made afterwards attach to it."""
    if packages and "spark.remote" in settings:
        raise ConfigError(
            "A Spark Connect client cannot add features.source.packages to its server. Start the "
            f"server with --packages {','.join(packages)}, and remove them from the config."
        )
    _require_an_answer(settings.get("spark.remote") or settings["spark.master"])
    with _launching:
        if "spark.remote" not in settings and SparkContext._gateway is None:
            _launch(settings, state, packages)


def start_early(config: Config) -> list[ClassArchive]:
    """Start local Spark on a thread, beside the caller's imports. The list gets its archive."""
    archives: list[ClassArchive] = []

    def start(compute: Local, state: Path) -> None:
        settings = spark_settings(compute, state)
        # The step that needs Spark meets the same error, and reports it.
        with _launching, suppress(Exception):
            if SparkContext._gateway is None:
                # Other memory or options may rule recording out, and stop the JVM.
                is_plain = not any(key.startswith("spark.driver.") for key in compute.spark_config)
                archives.append(_launch(settings, state, config.features.source.packages, is_plain))
                SparkSession.builder.config(map=dict(settings)).getOrCreate()

    if isinstance(config.compute, Local):
        Thread(target=start, args=(config.compute, Path(config.state_dir)), daemon=True).start()
    return archives


def _launch(
    settings: Mapping[str, str], state: Path, packages: Sequence[str], may_record: bool = False
) -> ClassArchive:
    java_version = require_java()
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    jars = delta_jars(settings)
    classpath = [*map(str, jars), settings.get("spark.driver.extraClassPath", "")]
    conf.set("spark.driver.extraClassPath", os.pathsep.join(filter(None, classpath)))
    if added := package_jars(packages, settings):
        # JDBC finds only drivers on the class path. This is its end, so Spark's own jars win.
        last = [os.environ.get("SPARK_DIST_CLASSPATH", ""), *map(str, added)]
        os.environ["SPARK_DIST_CLASSPATH"] = os.pathsep.join(filter(None, last))
        jars += added
    archive = ClassArchive(java_version, jars)
    conf.set(_JAVA_OPTIONS, f"{settings[_JAVA_OPTIONS]} {archive.java_option(may_record)}")
    if EMBEDDED.fullmatch(settings["spark.master"]):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        jars = []
    elif python := settings.get("spark.pyspark.python"):
        os.environ["PYSPARK_PYTHON"] = python  # PySpark reads only the variable
    if shipped := list(filter(None, [*map(Path.as_uri, jars), settings.get(USERS_JARS)])):
        conf.set("spark.jars", ",".join(shipped))
    state.mkdir(parents=True, exist_ok=True)
    log = state / "spark.log"
    with log.open("ab") as output:
        try:
            gateway = launch_gateway(conf, {"stdout": output, "stderr": output})
        except PySparkRuntimeError as error:
            raise SetupError(
                f"Spark did not start. Check compute.spark_config; the cause ends {log}."
            ) from error
    SparkContext._ensure_initialized(gateway=gateway)
    return archive


def local_session(compute: Local | SparkCluster, state: Path) -> SparkSession:
    settings = spark_settings(compute, state)
    prepare_session(settings, state)
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def _require_an_answer(url: str) -> None:
    """Spark would retry in silence for minutes."""
    if address := re.fullmatch(r"(spark|sc)://([\w.-]+)(?::(\d{1,5}))?(?:/.*)?", url):
        scheme, host, port = address.groups()
        try:
            socket.create_connection((host, port or _PORTS[scheme]), timeout=20).close()
        except OSError as error:
            raise SetupError(
                f"Nothing answers at {url}: {error}. Start the cluster, or correct `compute`."
            ) from error
