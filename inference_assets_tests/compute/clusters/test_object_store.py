import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.fs
import pyspark
import pytest
from tenacity import retry, stop_after_delay, wait_fixed

from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.traces import files_with

KEY, SECRET = "tester", "only-for-loopback"
WAREHOUSE = "lake/my warehouse"


def rows_with_long_keys():
    return feature_rows(600).assign(id=lambda rows: rows.id + 7_770_007_000_000_000)


@pytest.fixture
def endpoint(servers):
    if not (weed := shutil.which("weed")):
        pytest.fail("This test needs SeaweedFS's `weed` on PATH; conda-forge has it as seaweedfs.")
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    identities = servers.folder / "s3.json"
    identities.write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": servers.free_port() for part in parts for kind in ("", ".grpc")}
    servers.start(
        *(weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *(f"-dir={servers.folder}", f"-s3.config={identities}", "-master.volumeSizeLimitMB=64"),
        *(f"-{name}={port}" for name, port in ports.items()),
        "-s3.port.iceberg=0",
        port=ports["s3.port"],
    )
    return f"http://127.0.0.1:{ports['s3.port']}"


@pytest.fixture
def store(endpoint):
    store = pyarrow.fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    retry(stop=stop_after_delay(60), wait=wait_fixed(1))(store.create_dir)("lake")
    return store


def run_twice_and_erase(project, rows, store, command, **variables):
    variables |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    variables |= {"AWS_EC2_METADATA_DISABLED": "true"}
    # Another machine is writing the predictions, until this run says that it waits.
    lease = f"{WAREHOUSE}/_locks/predictions_a.lease.other.1"
    store.open_output_stream(lease).close()
    project.save()
    program = [Path(sys.executable).with_name("inference-assets"), "--config", project.path]

    def start(name, *options):
        about = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        words = [program[0], name, *program[1:], *options]
        return subprocess.Popen(words, env=os.environ | variables, **about)

    with start("run", "--date", str(DAY)) as first:
        lines = []
        for line in first.stdout:
            lines.append(line)
            if "Waiting for a run on other" in line:
                break
            store.open_output_stream(lease).close()  # That machine renews it, as a live one does.
        assert "Waiting for a run on other" in lines[-1], "".join(lines)
        store.delete_file(lease)
        assert " scored" in (rest := first.stdout.read()) and first.wait() == 0, rest
    done = command("run", **variables)
    assert (done.returncode, "unchanged" in done.stdout) == (0, True), done.stderr

    person = rows.loc[rows.query("line == 'A'").id.idxmax()]
    store.open_output_stream(f"{WAREHOUSE}/predictions_a/day={DAY}/uncommitted.parquet").close()
    with start("prune", "--key", f"id={person.id}", "--yes") as erasing:
        assert "predictions_a: 1 rows" in (said := erasing.stdout.read()), said
        assert erasing.wait() == 0, said
    copy = project.folder / "warehouse"
    pyarrow.fs.copy_files(WAREHOUSE, str(copy), source_filesystem=store)
    project.assert_predicted(rows[rows.id != person.id])
    assert files_with([str(person.id), "uncommitted"], copy) == {}
    assert not list(copy.glob("scratch*")) and not list(copy.glob("_locks/*"))


@pytest.mark.slow
def test_storage_on_an_s3_server(project, endpoint, store, command):
    (hadoop,) = Path(pyspark.__file__).with_name("jars").glob("hadoop-client-api-*.jar")
    project.write_parquet(rows := rows_with_long_keys())
    project.settings["storage"] = "s3a://lake/my warehouse"
    project.settings["layout"]["max_rows_per_file"] = 200
    project.settings["compute"]["spark_config"] |= {
        "spark.jars.packages": f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rpartition('-')[2]}",
        "spark.hadoop.fs.s3a.endpoint": endpoint,
        "spark.hadoop.fs.s3a.endpoint.region": "us-east-1",
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.aws.credentials.provider": (
            "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
        ),
    }
    run_twice_and_erase(project, rows, store, command)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("stored", ["delta", "parquet", "csv"])
def test_arrow_reads_and_writes_an_s3_server(project, endpoint, store, command, stored):
    rows = rows_with_long_keys()
    project.write(rows) if stored == "delta" else (project.folder / "source").mkdir()
    if stored != "delta":
        getattr(rows, f"to_{stored}")(project.folder / f"source/rows.{stored}", index=False)
    pyarrow.fs.copy_files(str(project.folder / "source"), "lake/rows", destination_filesystem=store)
    project.settings["storage"] = "s3a://lake/my warehouse"
    project.settings["features"]["source"] = {"format": stored, "path": "s3://lake/rows"}
    place = {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "AWS_ALLOW_HTTP": "true"}
    run_twice_and_erase(project, rows, store, command, **place)
