import json
import os

import pytest
from deltalake import DeltaTable
from pyspark.sql.connect.session import SparkSession as ConnectSession

from inference_assets.config.compute import Local
from inference_assets.config.features import Features
from inference_assets.errors import DataError
from inference_assets.spark.java import delta_jars
from inference_assets.spark.settings import spark_settings
from inference_assets_tests.conftest import QUICK_JVM
from inference_assets_tests.project import DAY, engine_on, feature_rows
from inference_assets_tests.sources.reading import example, read_day, tfrecords


@pytest.fixture
def remote(servers):
    port, local = servers.free_port(), spark_settings(Local(cores=2), servers.folder)
    static = ("master", "extensions", "spark_catalog", "driver.host", "ui.enabled", "artitions")
    settings = {key: value for key, value in local.items() if key.endswith(static)} | QUICK_JVM
    settings |= {
        "spark.driver.extraClassPath": os.pathsep.join(map(str, delta_jars({}))),
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
    }
    servers.start(
        servers.spark_bin / "spark-submit",
        *(f"--conf={key}={value}" for key, value in settings.items()),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
        port=port,
        PYSPARK_PYTHON=str(servers.python),
    )
    return f"sc://127.0.0.1:{port}"


@pytest.mark.slow
def test_the_commands_run_through_a_connect_server(project, remote, command):
    project.write_parquet(rows := feature_rows(600))
    project.settings["compute"] = {"kind": "spark", "remote": remote}
    project.settings["layout"] |= {
        "max_rows_per_file": 200,
        "proportional": {"min_buckets": 1, "max_buckets": 4, "partitions": 4},
    }
    for arguments in (["run"], ["run", "--force"]):
        done = command(*arguments)
        assert done.returncode == 0, done.stderr
    project.assert_predicted(rows)
    assert not list((project.folder / "warehouse").glob("scratch*/*"))
    assert not (project.folder / ".inference" / "spark.log").exists()  # it started no JVM
    assert {
        each["slots"] for each in json.loads(command("plan", "--json").stdout)["forecasts"]
    } == {2}
    done = command("compare")
    assert (done.returncode, "Measured" in done.stdout) == (0, True), done.stderr

    source, files = project.settings["features"]["source"], project.folder / "files"
    (project.folder / "features.sql").write_text(
        f"SELECT * EXCEPT (id, n), id * 100 + n AS id FROM parquet.`{files}` "
        "LATERAL VIEW explode(sequence(1, 50)) AS n"
    )
    project.settings["features"]["source"] = {"sql": "features.sql"}
    done = command("diagnose", "--rows", "1000")
    assert "turns 600 rows into 30,000" in done.stdout, done.stderr
    project.settings["features"]["source"] = source

    project.members(project.registry.add_function(lambda frame: frame.no_such_thing))
    done = command("run")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "raised AttributeError" in done.stderr


@pytest.mark.slow
def test_answers_are_reused_in_a_catalog_through_a_connect_server(
    project, remote, servers, command, billing
):
    project.settings["compute"] = {"kind": "spark", "remote": remote}
    project.settings["storage"] = {"schema": "spark_catalog.default"}
    project.settings["layout"]["scenario"] = "none"
    project.members({"model": billing.model(project.registry), "reuse": True})
    first = feature_rows(200, products="A")
    corrected = first.assign(x=first.x + (first.id < 5))
    for rows, new in (first, first), (corrected, corrected[:5]):
        project.write_parquet(rows)
        done = command("run")
        assert done.returncode == 0, done.stderr
        assert billing.bill() == sorted(new.x)
    published = DeltaTable(servers.folder / "spark-warehouse" / "predictions_a").to_pandas()
    assert published.sort_values("id").prediction.tolist() == (2 * corrected.x).tolist()


@pytest.mark.slow
def test_each_kind_of_file_is_read_through_a_connect_server(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # as a builder with `remote` sets it
    engine = engine_on(spark := ConnectSession(remote), tmp_path)
    for name, data, options in [
        ("csv", b"id;day;x\n1;2.1.2026;0,5", {"sep": ";", "decimal": ",", "dateFormat": "d.M.y"}),
        ("json", b'[\n{"id": 1, "day": "2026-01-02", "x": 0.5}\n]', {}),
        ("tfrecord", tfrecords(example(id=1, day=b"2026-01-02", x=0.5)), {}),
    ]:
        (path := tmp_path / name).write_bytes(data)
        assert read_day(engine, format=name, path=str(path), options=options) == [
            {"id": 1, "x": 0.5}
        ]
    with pytest.raises(DataError, match="fails its checksum"):
        read_day(engine, format="tfrecord", path=str(tmp_path / "csv"))
    (tmp_path / "a.png").write_bytes(b"pixels")
    images = Features(source={"format": "images", "path": str(tmp_path)})
    assert [tuple(row) for row in engine.reader(images).open(DAY).native.collect()] == [
        ("a.png", b"pixels")
    ]
    spark.stop()


def test_a_server_that_is_not_there_is_named_at_once(project, servers, command):
    project.settings["compute"] = {
        "kind": "spark",
        "remote": f"sc://127.0.0.1:{servers.free_port()}",
    }
    done = command("plan")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Nothing answers at sc://127.0.0.1" in done.stderr
