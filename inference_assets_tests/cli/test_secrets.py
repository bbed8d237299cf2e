"""A secret is planted in each place that takes one, each is made to fail, and all is searched."""

import socket
import traceback

import pytest

from inference_assets.compute.clusters import cluster_resources, with_secrets
from inference_assets.compute.deployment import resources_for
from inference_assets.compute.masking import with_secrets_masked
from inference_assets.config.secrets import Secrets
from inference_assets.errors import DataError
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.traces import files_with

SECRET = "hunter2-Xq7"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:  # It is bound, but it does not listen.
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def in_the_tracking_uri(project, port, environment):
    project.settings["mlflow"]["tracking_uri"] = f"http://user:{SECRET}@127.0.0.1:{port}"


def in_a_variable_of_the_registry_uri(project, port, environment):
    environment.setenv("LOGIN", f"user:{SECRET}")
    project.settings["mlflow"]["registry_uri"] = f"http://${{LOGIN}}@127.0.0.1:{port}"


def in_the_uri_of_a_database(project, port, environment):
    project.settings["mlflow"]["tracking_uri"] = f"nosuchdb://user:{SECRET}@127.0.0.1:{port}/db"


def in_an_option_from_the_environment(project, port, environment):
    environment.setenv("FOR_THE_SOURCE", SECRET)
    (project.folder / "rows.csv").write_text("id,day\n1,2026-01-01\n")
    source = {"format": "csv", "path": "rows.csv"}
    project.settings["features"]["source"] = source | {
        "options_from_env": {"encoding": "FOR_THE_SOURCE"}
    }


def in_a_models_own_variable(project, port, environment):
    """The model quotes it for one row, whose reason is stored, and a check then blocks."""

    def call_the_service(frame):
        # The tests' Spark started without the variable. The model's file must not spell the key.
        key = __import__("os").environ.setdefault("VENDOR_API_KEY", backwards[::-1])
        if (frame.x == 12345).any():
            raise ValueError(f"The key {key} is refused.")
        return frame.x

    backwards = SECRET[::-1]
    environment.setenv("VENDOR_API_KEY", SECRET)
    rows = feature_rows(40, products="A")
    project.write(rows.assign(x=rows.x.where(rows.id != 30, 12345)))
    project.members(project.registry.add_function(call_the_service))
    project.settings["quality"]["max_rejected_share"] = 0.5
    project.score()
    assert "The key *** is refused" in project.read("rejected_a").reason[0]
    project.settings["quality"]["max_rejected_share"] = 0


def in_a_spark_setting(project, port, environment):
    environment.setenv("FOR_THE_STORE", SECRET)
    if project.spark:
        settings = project.settings["compute"]["spark_config"]
        settings["spark.hadoop.fs.s3a.secret.key"] = "${FOR_THE_STORE}"
    project.settings["clusters"] = {
        "big": {
            "workers": 1,
            "cores": 1,
            "spark_config": {"fs.azure.account.key.lake": "${FOR_THE_STORE}"},
            "new_cluster": {"spark_env_vars": {"DB_PASSWORD": "${FOR_THE_STORE}"}},
        }
    }
    project.members("models:/missing@champion")


PLACES = [
    in_the_tracking_uri,
    pytest.param(in_a_variable_of_the_registry_uri, marks=pytest.mark.slow),
    pytest.param(in_the_uri_of_a_database, marks=pytest.mark.slow),
    in_an_option_from_the_environment,
    in_a_models_own_variable,
    in_a_spark_setting,
]


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
@pytest.mark.parametrize("plant", PLACES)
def test_a_secret_is_in_no_file_and_no_output(project, command, closed_port, monkeypatch, plant):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(40, products="A"))
    plant(project, closed_port, monkeypatch)
    project.save()
    code, *output = command("run", "--date", DAY, "--config", project.path)
    _, *findings = command("doctor", "--config", project.path)
    assert code == (4 if plant is in_a_models_own_variable else 1)
    assert SECRET not in "".join(output + findings)
    assert files_with([SECRET], project.folder / "warehouse", project.config.state_dir) == {}


@pytest.mark.parametrize("kind", ["arrow"])
def test_causes_and_sparks_log_are_masked_and_the_error_keeps_its_kind(project, monkeypatch):
    def fail():
        with log.open("a") as file:
            file.write(f"Login as {SECRET} failed\n")
        raise DataError("The source cannot be read.") from OSError(f"Login as {SECRET} failed")

    monkeypatch.setenv("FOR_THE_LABELS", SECRET)
    source = {"format": "csv", "path": "a.csv", "options_from_env": {"sep": "FOR_THE_LABELS"}}
    project.settings["labels"] = {"source": source, "column": "truth"}
    (log := project.folder / ".inference/spark.log").parent.mkdir()
    log.write_text("Started\n")
    with pytest.raises(DataError, match="The source cannot be read") as caught:
        with_secrets_masked(project.config, fail)
    assert "Login as *** failed" in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
    assert log.read_text() == "Started\nLogin as *** failed\n"


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_cluster_still_gets_the_secrets_that_its_resource_lacks(project, monkeypatch):
    in_a_spark_setting(project, None, monkeypatch)
    config = project.config
    shown = resources_for(config)["cluster_big"]
    assert (shown.spark_config, shown.new_cluster) == ({}, {})
    whole = with_secrets(shown, config.clusters["big"])
    assert whole.model_dump() == cluster_resources(config)["cluster_big"].model_dump()


@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize(
    ("uri", "text", "masked"),
    [
        ("http://me:p%40ss/w0rd@host", "It refused p@ss/w0rd.", "It refused ***."),
        ("http://me:pw@host", "pw, but not upward", "***, but not upward"),
        (
            "http://me:hunter2#Xq@host",
            "The port 'hunter2' is no number",
            "The port '***' is no number",
        ),
        (
            "https://ghp_0123456789abcdef@host",
            "ghp_0123456789abcdef@host is down",
            "***@host is down",
        ),
        ("http://host:5000/a@b", "models:/m@champion at host:5000/a@b", None),
        ("http://host", "GET /rows?sv=1&sig=abc%3D failed", "GET /rows?sv=1&sig=*** failed"),
        ("http://host", "{'Authorization': 'Basic bWU6cHc='}", "{'Authorization': 'Basic ***'}"),
    ],
)
def test_each_spelling_of_a_secret_is_masked_and_nothing_else(project, uri, text, masked):
    project.settings["mlflow"]["tracking_uri"] = uri
    assert Secrets.of(project.config).mask(text) == (masked or text)


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_mistake_in_the_config_shows_no_part_of_a_password(project, command):
    project.settings["mlflow"] = f"http://u:{SECRET}@a.rather.long.name.invalid:5000"
    project.save()
    code, _, errors = command("doctor", "--config", project.path)
    assert (code, "http://u:***" in errors) == (1, True)
