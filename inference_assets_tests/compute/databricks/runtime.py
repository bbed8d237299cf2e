"""Run a submitted file as Databricks does: in a new process, attached to a Spark that is up.

One JVM serves every task. A serverless task reaches it through Spark Connect, and a cluster's
task through Py4J. Neither can import Dagster or see the checkout.

INFERENCE_TEST_CLUSTER_PYTHON names another environment's Python, whose Spark and Delta are used.
It needs pyspark[connect], delta-spark, LightGBM, what a job installs, and the tests' MLflow.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import dagster_pipes
from pyspark import SparkConf
from pyspark.java_gateway import launch_gateway

import inference_assets
from inference_assets.config.compute import Local
from inference_assets.spark.java import JARS_VARIABLE
from inference_assets.spark.settings import SESSION_SETTINGS, spark_settings
from inference_assets_tests.conftest import QUICK_JVM

_DESCRIBE = """
import json, sysconfig
from inference_assets.spark.java import delta_jars
print(json.dumps([sysconfig.get_path("purelib"), list(map(str, delta_jars({})))]))
"""
_START = """
import importlib.util, json, os, sys
assert not any(map(importlib.util.find_spec, ["dagster", "inference_assets"]))
if "SPARK_REMOTE" not in os.environ:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession
    SparkContext._ensure_initialized()
    jvm = SparkContext._jvm
    up = jvm.org.apache.spark.SparkContext.getOrCreate()
    context = SparkContext(conf=SparkConf(_jconf=up.getConf()), jsc=jvm.JavaSparkContext(up))
    first = jvm.org.apache.spark.sql.classic.SparkSession.builder().getOrCreate()
    SparkSession(context, first.newSession())  # with the catalog that Spark Connect has
platform = {"__name__": "platform_of_databricks"}
exec(open(os.environ["PLATFORM_FILE"]).read(), platform)
sys.modules["pyspark.dbutils"] = platform["dbutils"](json.loads(os.environ["SECRETS"]), [])
if "SPARK_REMOTE" in os.environ:
    from pyspark.sql import SparkSession
    platform["as_serverless"](SparkSession.builder.getOrCreate())
del sys.argv[0]
exec(compile(open(sys.argv[0]).read(), sys.argv[0], "exec"), {"__name__": "__main__"})
"""


class Runtime:
    def __init__(self, folder):
        python = os.environ.get("INFERENCE_TEST_CLUSTER_PYTHON", sys.executable)
        packages, jars = _packages_and_jars(python)
        self.folder, self.home = folder, {"SPARK_HOME": str(Path(packages, "pyspark"))}
        self.secrets = {}
        self.python = _without_dagster(python, Path(packages), folder / "venv")
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTHONPATH", "DATABRICKS_", "MLFLOW_TRACKING", "COV_"))
        } | {"PYSPARK_PYTHON": self.python, "TMPDIR": str(folder), "SPARK_LOCAL_IP": "127.0.0.1"}
        self.environment |= self.home
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        settings = spark_settings(Local(cores=2, spark_config=QUICK_JVM), folder)
        # Left to the task, as on a cluster that someone else set up.
        settings = {key: settings[key] for key in settings.keys() - SESSION_SETTINGS.keys()} | {
            "spark.driver.extraClassPath": os.pathsep.join(jars),
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": str(self.port),
        }
        self.gateway = self._launch(settings)
        self.gateway.jvm.org.apache.spark.SparkContext.getOrCreate()

    def _launch(self, settings):
        def popen(command, env, **options):
            path = {"_PYSPARK_DRIVER_CONN_INFO_PATH": env["_PYSPARK_DRIVER_CONN_INFO_PATH"]}
            return subprocess.Popen(command, env=self.environment | path, **options)

        conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
        with (
            (self.folder / "spark.log").open("wb") as log,
            patch("pyspark.java_gateway.Popen", popen),
            patch.dict(os.environ, self.home),
        ):
            return launch_gateway(conf, {"stdout": log, "stderr": log, "cwd": self.folder})

    def close(self):
        self.gateway.close()
        self.gateway.proc.terminate()
        self.gateway.proc.wait()

    def execute(self, run):
        task, log = run.task["spark_python_task"], self.folder / f"run-{run.id}.log"
        reach = {
            "PYSPARK_GATEWAY_PORT": str(self.gateway.gateway_parameters.port),
            "PYSPARK_GATEWAY_SECRET": self.gateway.gateway_parameters.auth_token,
        }
        if "environment_key" in run.task:
            reach = {"SPARK_REMOTE": f"sc://127.0.0.1:{self.port}"}
        reach["PLATFORM_FILE"] = str(Path(__file__).with_name("platform.py"))
        reach["SECRETS"] = json.dumps(self.secrets)
        command = [self.python, "-c", _START, run.launcher, *task["parameters"]]
        with log.open("wb") as output:
            process = subprocess.Popen(
                command, env=self.environment | reach, cwd=self.folder, stdout=output, stderr=output
            )
        while process.poll() is None:
            if run.cancelled.wait(0.1):
                process.kill()
        if process.returncode:
            run.error = log.read_text()[-3000:]
            return "Workload failed, see run output for details"
        return None


def _packages_and_jars(python):
    environment = os.environ | {"PYTHONPATH": str(Path(inference_assets.__file__).parents[1])}
    if python != sys.executable:  # those jars are for this environment's Spark
        environment.pop(JARS_VARIABLE, None)
    return json.loads(subprocess.check_output([python, "-c", _DESCRIBE], env=environment))


def _without_dagster(python, packages, folder):
    """An environment of links to the packages, and to Pipes, which every job installs."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (links,) = folder.glob("lib/python*/site-packages")
    hidden = ("dagster", "inference_assets", "__editable__")
    shown = [each for each in packages.iterdir() if not each.name.startswith(hidden)]
    for package in (*shown, Path(dagster_pipes.__file__).parent):
        (links / package.name).symlink_to(package)
    return str(folder / "bin" / "python")
