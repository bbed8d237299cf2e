"""`inference-assets dev` on loopback, driven through the requests that its pages send."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

_LAUNCH = """mutation($run: ExecutionParams!) {
  launchRun(executionParams: $run) {
    ... on LaunchRunSuccess { run { id } }
    ... on Error { message }
  }
}"""
_STATUS = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"
_ASSETS = """{ assetNodes { assetKey { path } isMaterializable
  assetChecksOrError { ... on AssetChecks { checks { name } } }
} }"""
_LOG = """query($id: ID!) { logsForRun(runId: $id) { ... on EventConnection { events {
  ... on MessageEvent { message }
  ... on ErrorEvent { error { message } }
} } } }"""
_TERMINATE = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"


def wait_for(condition, seconds, pause=0.5):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"No {condition.__name__} after {seconds} s."
        time.sleep(pause)
    return result


class Ui:
    def __init__(self, config):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        program = Path(sys.executable).with_name("inference-assets")
        with config.with_name("dev.log").open("wb") as log:
            self.process = subprocess.Popen(
                [program, "dev", "--config", config, "--port", str(self.port)],
                start_new_session=True,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        def assets_in_the_ui():
            assert self.process.poll() is None
            with suppress(OSError):
                return self.ask("{ assetNodes { id } }")["assetNodes"]

        try:
            wait_for(assets_in_the_ui, 300)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        with suppress(ProcessLookupError):  # a run that outlived it
            os.killpg(self.process.pid, signal.SIGKILL)

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        url = f"http://127.0.0.1:{self.port}/graphql"
        request = Request(url, body, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=120) as reply:
            return json.load(reply)["data"]

    def launch(self, date, job="daily", **selection):
        selector = {
            "repositoryLocationName": "inference_assets.definitions",
            "repositoryName": "__repository__",
            "jobName": job,
            **selection,
        }
        tags = [{"key": "dagster/partition", "value": str(date)}]
        run = {"selector": selector, "executionMetadata": {"tags": tags}}
        launched = self.ask(_LAUNCH, run=run)["launchRun"]
        assert "run" in launched, launched
        return launched["run"]["id"]

    def materialize_all(self, date):
        """The graph's page names each asset and each check that it shows."""
        nodes = [node for node in self.ask(_ASSETS)["assetNodes"] if node["isMaterializable"]]
        checks = [
            {"assetKey": node["assetKey"], "name": check["name"]}
            for node in nodes
            for check in node["assetChecksOrError"]["checks"]
        ]
        assets = [node["assetKey"] for node in nodes]
        return self.launch(date, "__ASSET_JOB", assetSelection=assets, assetCheckSelection=checks)

    def reload(self):
        self.ask("mutation { reloadWorkspace { __typename } }")

    def log_of(self, run):
        return json.dumps(self.ask(_LOG, id=run))

    def terminate(self, run):
        self.ask(_TERMINATE, id=run)

    def end_of(self, run):
        def final_status():
            status = self.ask(_STATUS, id=run)["runOrError"]["status"]
            return status in ("SUCCESS", "FAILURE", "CANCELED") and status

        return wait_for(final_status, 600)
