"""One set of credentials serves a store, for its tables and for its other files."""

import subprocess
import sys
from base64 import b64encode

import pytest
from pyarrow.fs import FileSelector

from inference_assets.engine.store import path_in_bucket, store_at
from inference_assets.sources.files import file_system

# It runs in a process of its own, since deltalake holds the GIL while it waits for an answer.
EMPTY_CONTAINER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with open(sys.argv[1], "a") as log:
            print(self.headers.get("Authorization"), file=log)
        self.send_response(200 if self.command == "GET" else 404)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(b"<EnumerationResults><Blobs/></EnumerationResults>")
    do_HEAD = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def signatures(monkeypatch, tmp_path):
    """Gives the Authorization headers that an Azure container on loopback has received."""
    command = [sys.executable, "-c", EMPTY_CONTAINER, log := tmp_path / "headers"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        port = int(server.stdout.readline())
        for name, value in {
            "AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/tester",
            "AZURE_STORAGE_ACCOUNT_NAME": "tester",
            "AZURE_STORAGE_ACCOUNT_KEY": b64encode(b"only-for-loopback").decode(),
            "AZURE_ALLOW_HTTP": "true",
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        yield lambda: log.read_text().splitlines()
        server.kill()


def test_an_account_key_lists_sources_and_drops_scratch_tables(signatures):
    system, path = file_system("az://lake/rows")
    assert system.type_name.startswith("py::")  # PyArrow's own client would look for an identity.
    assert system.get_file_info(FileSelector(path, allow_not_found=True)) == []
    listings = len(signatures())
    store_at("az://lake").remove("az://lake/warehouse/scratch_staging_a_20260101")
    assert 0 < listings < len(signatures())
    assert all(each.startswith("SharedKey tester:") for each in signatures())


@pytest.mark.parametrize(
    "uri", ["s3a://lake/my rows/", "abfss://lake@a.dfs.core.windows.net/my%20rows", "file:/my rows"]
)
def test_a_uri_gives_its_path_within_the_bucket(uri):
    assert path_in_bucket(uri) == "my rows"
