import os

os.environ |= {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # East of UTC, where a careless midnight falls on the day before.
    "TZ": "Asia/Singapore",
}
for variable in ("DAGSTER_HOME", "INFERENCE_CONFIG"):
    os.environ.pop(variable, None)

import signal  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402

import pytest  # noqa: E402

time.tzset()
# A background job ignores SIGINT. Dagster copies that to SIGTERM, and servers would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Short runs end before the JVM's optimizing compiler, or its check of Spark's classes, pays off.
QUICK_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
QUICK_JVM = {
    "spark.driver.extraJavaOptions": QUICK_JVM_OPTIONS,
    # A heap grows to its limit however few the rows are, and several JVMs run at once.
    "spark.driver.memory": "3g",
    # Outside UTC, Delta would list a table's files twice in each commit to check itself.
    "spark.databricks.delta.allFilesInCrc.verificationMode.forceOnNonUTC.enabled": "false",
}


def pytest_addoption(parser):
    parser.addoption("--require-java", action="store_true", help="Fail, and not skip, without it.")


def pytest_configure(config):
    from inference_assets.config.java import INSTALL_JAVA, has_java
    from inference_assets_tests.without_java import WithoutJava

    if not has_java():
        if config.getoption("--require-java"):
            raise pytest.UsageError(f"--require-java allows no skipped tests. {INSTALL_JAVA}")
        config.pluginmanager.register(WithoutJava())


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if "both_engines" in marks and "one_engine" not in marks:
        slow = [pytest.mark.slow] if "slow_on_spark" in marks else []
        metafunc.parametrize("kind", [pytest.param("spark", marks=slow), "arrow"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("kind") == "arrow":
            item.add_marker("on_arrow")


@pytest.fixture(autouse=True)
def files_are_at_rest(monkeypatch):
    """A test runs as soon as it has written its files, and need not wait for more."""
    monkeypatch.setattr("inference_assets.sources.settling.QUIET_SECONDS", 0)


@pytest.fixture
def kind():
    return "spark"


@pytest.fixture
def engine(kind, request, tmp_path_factory):
    from inference_assets_tests.project import engine_on

    spark = request.getfixturevalue("spark") if kind == "spark" else None
    return engine_on(spark, tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from inference_assets.config.compute import Local
    from inference_assets.spark.starting import local_session

    return local_session(Local(cores=2, spark_config=QUICK_JVM), tmp_path_factory.mktemp("spark"))


@pytest.fixture(scope="session")
def shared_registry(tmp_path_factory):
    from inference_assets_tests.registry import Registry

    return Registry(tmp_path_factory.mktemp("mlflow"))


@pytest.fixture
def registry(shared_registry, monkeypatch, tmp_path):
    import mlflow

    mlflow.set_tracking_uri(shared_registry.uri)
    monkeypatch.setattr(
        "inference_assets.models.bundle.loading.user_cache", lambda: tmp_path / "cache"
    )
    return shared_registry


@pytest.fixture
def project(engine, registry, tmp_path):
    from inference_assets_tests.project import Project

    return Project(engine, registry, tmp_path / "my project")


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process, which shares the tests' Spark session."""
    from inference_assets import cli

    # Configuring logging closes every handler, and TensorFlow's would close pytest's own stream.
    if absl := sys.modules.get("absl.logging"):
        monkeypatch.setattr(absl.PythonHandler, "close", lambda _: None)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["inference-assets", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def service():
    from inference_assets_tests.service import Service

    yield (started := Service())
    started.close()


@pytest.fixture
def billing():
    from inference_assets_tests.billing import BillingService

    yield (started := BillingService())
    started.close()


@pytest.fixture
def nothing_is_small(monkeypatch):
    """So that a test's few rows are timed, spread and cut into chunks as many would be."""
    monkeypatch.setattr("inference_assets.spark.scoring.chunking._SMALL", 0)
    monkeypatch.setattr("inference_assets.arrow.scoring.tasks.BATCH_ROWS", 100)
    monkeypatch.setattr("inference_assets.arrow.scoring.products.MOST_TASK_ROWS", 100)
    monkeypatch.setattr("inference_assets.arrow.scoring.staging_writer.SHORTEST_CHUNK_SECONDS", 0)
    monkeypatch.setattr("inference_assets.arrow.scoring.staging_writer.CHUNK_SHARE", 0)
