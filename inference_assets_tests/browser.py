"""Headless Chromium, driven through ChromeDriver's own protocol, and kept off the network."""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self, port, folder):
        self._port, self._path = port, "/session"
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Root cannot have the sandbox.
        flags = [*_FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * is_root]
        options = {"binary": shutil.which("chromium"), "args": flags}
        started = self.call("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})
        self._path += f"/{started['sessionId']}"

    def open(self, file, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", **size)
        self.call("/url", url=file.as_uri())

    def ask(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def click(self, selector):
        (element,) = self.call("/element", using="css selector", value=selector).values()
        self.call(f"/element/{element}/click")

    def screenshot(self, file):
        width, height = self.ask("[innerWidth, document.documentElement.scrollHeight]")
        whole = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        taken = self._devtools("Page.captureScreenshot", clip=whole, captureBeyondViewport=True)
        file.write_bytes(base64.b64decode(taken["data"]))

    def call(self, path, method="POST", **body):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=120)
        connection.request(method, self._path + path, json.dumps(body))
        with connection.getresponse() as response:
            answer = json.load(response)["value"]
        assert response.status == 200, answer
        return answer

    def _devtools(self, command, **params):
        return self.call("/goog/cdp/execute", cmd=command, params=params)


@contextmanager
def chromium(folder):
    found = shutil.which("chromium") and shutil.which("chromedriver")
    assert found, "This test needs chromium and chromedriver on PATH."
    with subprocess.Popen([found, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            said = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            browser = Browser(int(next(filter(None, said))[1]), folder)
            try:
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            driver.terminate()
